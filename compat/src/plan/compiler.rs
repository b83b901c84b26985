//! What one toolkit can offer one device. The load rule decides; this only says which images exist.

use std::fmt::{self, Display};

use super::{Features, PlanQuery, PtxChoice};
use crate::load::{CudaDriver, Image, LoadError, Loaded, load};
use crate::tables::{TargetRow, tables};
use crate::target::{Capability, Ptx, Suffix, Target};
use crate::version::{Llvm, PtxIsa, Toolkit};

/// The targets that some tools can name.
pub(crate) struct Targets(Vec<&'static TargetRow>);

impl Targets {
    /// `None` constrains nothing. Tools newer than the tables are taken to name what the newest known ones do.
    pub(crate) fn of(toolkit: Option<Toolkit>, llvm: Option<Llvm>, isa: Option<PtxIsa>) -> Self {
        let nameable = |row: &&TargetRow| {
            toolkit.is_none_or(|toolkit| row.in_toolkit(toolkit))
                && llvm.is_none_or(|llvm| row.in_llvm(llvm))
                && isa.is_none_or(|isa| row.min_ptx_isa <= isa)
        };
        Self(tables().targets.iter().filter(nameable).collect())
    }

    pub(crate) fn contains(&self, target: Target) -> bool {
        self.0.iter().any(|row| row.target == target)
    }

    /// Those with the wanted instructions. A Tegra target is only for that very device.
    pub(super) fn offered_to(
        &self,
        devices: &[Capability],
        features: Features,
    ) -> impl Iterator<Item = Target> {
        let needs_suffix = devices.iter().any(|device| features.need_suffix_on(*device));
        let usable = self.0.iter().filter(|row| !row.tegra || devices.contains(&row.target.capability));
        usable.map(|row| row.target).filter(move |target| match target.suffix {
            Suffix::Plain => !needs_suffix,
            Suffix::Family => needs_suffix && features == Features::Family,
            Suffix::Arch => {
                let family = Target { suffix: Suffix::Family, ..*target };
                needs_suffix && (features == Features::Arch || !self.contains(family))
            }
        })
    }
}

/// Why a compiler cannot serve a device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// It has no target old enough.
    DeviceDropped,
    /// It has no target with the wanted instructions.
    FeatureUnavailable,
    /// Only PTX would do, and the query forbids PTX.
    NoCubin,
    DriverTooOld,
    /// Only PTX would do, and the driver is not known to read it.
    PtxTooNew,
    /// Only PTX would do, and the driver is unknown.
    DriverUnknown,
}

/// A toolkit, as the query's LLVM, features and PTX choice narrow it.
pub(super) struct Compiler<'a> {
    pub(super) toolkit: Toolkit,
    /// Unknown for a toolkit that is newer than the tables.
    isa: Option<PtxIsa>,
    targets: Targets,
    query: &'a PlanQuery,
}

impl<'a> Compiler<'a> {
    pub(super) fn new(toolkit: Toolkit, query: &'a PlanQuery) -> Self {
        let highest = tables().highest_isa(toolkit.level(), query.llvm);
        let targets = match highest {
            Some(_) => Targets::of(Some(toolkit), query.llvm, highest),
            None => Targets(Vec::new()),
        };
        let isa = highest.filter(|_| query.llvm.is_some() || tables().knows_level(toolkit.level()));
        Self { toolkit, isa, targets, query }
    }

    /// `target`'s plain PTX.
    pub(super) fn ptx(&self, target: Target) -> Ptx {
        Ptx { target: target.capability.plain().ptx(), isa: self.isa }
    }

    /// The best image that it can build for `device`.
    pub(super) fn serve(&self, device: Capability, driver: Option<&CudaDriver>) -> Result<Loaded, Obstacle> {
        let features = self.query.features();
        let offered: Vec<_> = self.targets.offered_to(&[device], features).collect();
        let images: Vec<_> = if offered.iter().any(|target| target.loads_on(device)) {
            offered.into_iter().map(Image::Cubin).collect()
        } else if features.need_suffix_on(device) {
            return Err(Obstacle::FeatureUnavailable);
        } else if !offered.iter().any(|target| target.ptx().compiles_for(device)) {
            return Err(Obstacle::DeviceDropped);
        } else if self.query.ptx() == PtxChoice::None {
            return Err(Obstacle::NoCubin);
        } else {
            offered.into_iter().map(|target| Image::Ptx(self.ptx(target))).collect()
        };
        load(&images, Some(self.toolkit), device, driver).map_err(|error| match error {
            LoadError::DriverTooOld => Obstacle::DriverTooOld,
            _ if driver.is_none() => Obstacle::DriverUnknown,
            _ => Obstacle::PtxTooNew,
        })
    }

    pub(super) fn serves_all(&self, devices: &[Capability], driver: Option<&CudaDriver>) -> bool {
        devices.iter().all(|device| self.serve(*device, driver).is_ok())
    }
}

impl Display for Compiler<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CUDA {}", self.toolkit)?;
        self.query.llvm.map_or(Ok(()), |llvm| write!(f, " with LLVM {llvm}"))
    }
}
