//! What one toolkit can offer one device. The load rule decides; this only says which images exist.

use std::fmt::{self, Display};

use super::{Features, TargetSet};
use crate::gpu::{
    Capability, CudaDriver, Image, Llvm, LoadError, Loaded, Ptx, PtxIsa, Target, Toolkit, load, tables,
};

/// Why a toolchain cannot serve a device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// It has no target old enough.
    DeviceDropped,
    /// It has no target with the wanted instructions.
    FeatureUnavailable,
    /// Only PTX would do, and the build is to have none.
    NoCubin,
    DriverTooOld,
    /// Only PTX would do, and the driver is not known to read it.
    PtxTooNew,
    /// Only PTX would do, and the driver is unknown.
    DriverUnknown,
}

/// A toolkit, as an LLVM back end and the features asked for narrow it.
pub(crate) struct Toolchain {
    pub(crate) toolkit: Toolkit,
    llvm: Option<Llvm>,
    features: Features,
    may_embed_ptx: bool,
    /// Unknown for a toolkit that is newer than the tables.
    isa: Option<PtxIsa>,
    targets: TargetSet,
}

impl Toolchain {
    pub(crate) fn new(toolkit: Toolkit, llvm: Option<Llvm>, features: Features) -> Self {
        let highest = tables().highest_isa(toolkit.level(), llvm);
        let targets = match highest {
            Some(_) => TargetSet::of(Some(toolkit), llvm, highest),
            None => TargetSet::default(),
        };
        let isa = highest.filter(|_| llvm.is_some() || tables().knows_level(toolkit.level()));
        Self { toolkit, llvm, features, may_embed_ptx: true, isa, targets }
    }

    pub(crate) fn without_ptx(self) -> Self {
        Self { may_embed_ptx: false, ..self }
    }

    /// `target`'s plain PTX.
    pub(crate) fn ptx(&self, target: Target) -> Ptx {
        Ptx { target: target.capability.plain().ptx(), isa: self.isa }
    }

    /// The best image that it can build for `device`.
    pub(crate) fn serve(&self, device: Capability, driver: Option<&CudaDriver>) -> Result<Loaded, Obstacle> {
        let features = self.features;
        let offered: Vec<_> = self.targets.offered_to(&[device], features).collect();
        let images: Vec<_> = if offered.iter().any(|target| target.loads_on(device)) {
            offered.into_iter().map(Image::Cubin).collect()
        } else if features.need_suffix_on(device) {
            return Err(Obstacle::FeatureUnavailable);
        } else if !offered.iter().any(|target| target.ptx().compiles_for(device)) {
            return Err(Obstacle::DeviceDropped);
        } else if !self.may_embed_ptx {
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

    pub(crate) fn serves_all(&self, devices: &[Capability], driver: Option<&CudaDriver>) -> bool {
        devices.iter().all(|device| self.serve(*device, driver).is_ok())
    }
}

impl Display for Toolchain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CUDA {}", self.toolkit)?;
        match self.llvm {
            Some(llvm) => write!(f, " with LLVM {llvm}"),
            None => Ok(()),
        }
    }
}

/// Each released toolkit that can serve `device`, ascending, with the best image that it has for it.
pub(crate) fn best_images(
    features: Features,
    device: Capability,
    driver: Option<&CudaDriver>,
) -> Vec<(Toolkit, Loaded)> {
    let best_of = |toolkit| {
        let toolchain = Toolchain::new(toolkit, None, features);
        // Kernels that need more than the baseline do not compile for a plain target.
        let toolchain = if features == Features::Baseline { toolchain } else { toolchain.without_ptx() };
        let loaded = toolchain.serve(device, driver).ok()?;
        Some((toolkit, loaded))
    };
    tables().toolkits().filter_map(best_of).collect()
}
