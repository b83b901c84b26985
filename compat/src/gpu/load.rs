//! The load rule: which image a driver takes for a device. Everything that judges or plans a build asks here.
//!
//! docs/compatibility.md gives each rule with its evidence.

use super::any_vendor::AnyTarget;
use super::tables::tables;
use super::target::{Capability, Ptx, PtxTarget, Suffix, Target};
use super::version::{CudaLevel, DriverVersion, PtxIsa, Toolkit};
use crate::value::keyword_enum;

/// From this driver on, an Orin is reported to load the cubins of 8.0 and 8.6. NVIDIA does not promise it.
const ORIN_LOADS_LOWER_MINORS: CudaLevel = CudaLevel { major: 13, minor: 2 };
/// From this one up to that, the reports disagree.
const ORIN_MAY_LOAD_LOWER_MINORS: CudaLevel = CudaLevel { major: 13, minor: 0 };

keyword_enum! {
    /// How a device runs a build, best first.
    Runs {
        /// Machine code built for this very device.
        Native = "native",
        /// Machine code of a lower minor, or of an AMD generic target.
        Compatible = "compatible",
        /// PTX that the driver compiles at start-up.
        Jit = "jit",
        .. Unrecognized
    }
}

/// One piece of GPU code in a fatbin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Image {
    /// Machine code.
    Cubin(Target),
    /// PTX.
    Ptx(Ptx),
}

impl From<Image> for AnyTarget {
    fn from(image: Image) -> Self {
        match image {
            Image::Cubin(target) => Self::Cubin(target),
            Image::Ptx(ptx) => Self::Ptx(ptx.target),
        }
    }
}

/// The image that a driver takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loaded {
    /// How it runs.
    pub runs: Runs,
    /// Which image.
    pub image: Image,
}

/// Why nothing loads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// CUDA error 35.
    #[error("CUDA driver version is insufficient for CUDA runtime version")]
    DriverTooOld,
    /// CUDA error 209.
    #[error("no kernel image is available for execution on the device")]
    NoKernelImage,
    /// CUDA error 222.
    #[error("the provided PTX was compiled with an unsupported toolchain")]
    PtxTooNew,
    /// It depends on something that the inventory or the tables do not say.
    #[error("it is unknown whether the code loads")]
    Unknown,
}

/// An NVIDIA driver whose CUDA level is known.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CudaDriver {
    pub(crate) level: CudaLevel,
    pub(crate) version: Option<DriverVersion>,
    /// The highest ISA that it loaded in a self-test, unless the tables say the same.
    pub(crate) measured_isa: Option<PtxIsa>,
}

impl CudaDriver {
    /// A stated level wins; otherwise it follows from the version. `None` if neither tells.
    pub fn new(version: Option<&DriverVersion>, level: Option<CudaLevel>) -> Option<Self> {
        let level = level.or_else(|| tables().level_of_branch(version?.branch()))?;
        Some(Self { level, version: version.cloned(), measured_isa: None })
    }

    pub(crate) fn of_level(level: CudaLevel) -> Self {
        Self { level, version: None, measured_isa: None }
    }

    /// A measurement wins over the tables.
    pub(crate) fn with_measured_isa(self, measured: Option<PtxIsa>) -> Self {
        let is_as_expected = tables().knows_level(self.level) && measured == self.expected_isa();
        Self { measured_isa: measured.filter(|_| !is_as_expected), ..self }
    }

    fn expected_isa(&self) -> Option<PtxIsa> {
        tables().highest_isa(self.level, None)
    }

    /// The highest ISA that it is known to read.
    pub(crate) fn highest_isa(&self) -> Option<PtxIsa> {
        self.measured_isa.or_else(|| self.expected_isa())
    }

    pub(crate) fn reads_less_than_expected(&self) -> bool {
        self.highest_isa() < self.expected_isa()
    }

    /// It, as the reader of PTX in a message.
    pub(crate) fn as_ptx_reader(&self) -> String {
        match self.measured_isa {
            Some(isa) => format!("a driver that read PTX up to ISA {isa} in the self-test"),
            None => format!("a driver that provides CUDA {}", self.level),
        }
    }

    /// The newest CUDA that it provides.
    pub fn level(&self) -> CudaLevel {
        self.level
    }

    /// The capability that it reports for `device`: Thor's depends on the stack.
    pub(crate) fn name_for(&self, device: Capability) -> Capability {
        match device {
            Capability::THOR_12 | Capability::THOR_13 if self.level.major < 13 => Capability::THOR_12,
            Capability::THOR_12 => Capability::THOR_13,
            other => other,
        }
    }

    /// The last branch that supports `device`, if this driver is past it.
    pub(crate) fn dropped_after(&self, device: Capability) -> Option<u32> {
        let last = tables().last_driver_branch(device)?;
        let past = match &self.version {
            Some(version) => version.branch() > last,
            None => Some(self.level) > tables().level_of_branch(last),
        };
        past.then_some(last)
    }

    /// The level that introduced `device`, if this driver is older.
    pub(crate) fn predates(&self, device: Capability) -> Option<CudaLevel> {
        let first = tables().target(device.plain())?.first_toolkit.level();
        (self.level < first).then_some(first)
    }

    pub(crate) fn runs(&self, toolkit: Toolkit) -> bool {
        if toolkit.level() <= self.level {
            return true;
        }
        // A toolkit newer than the tables has the floor of its major.
        let row = tables().toolkit_rows.iter().rfind(|row| row.toolkit <= toolkit);
        let Some(floor) = row.and_then(|row| row.min_driver.as_ref()) else { return false };
        // Only the floor's own branch is compared: under cuda-compat the module's version is older than the level.
        let is_of_floors_branch =
            |version: &&DriverVersion| version.branch() == floor.branch() && !version.is_bare_branch();
        let below_floor =
            self.version.as_ref().filter(is_of_floors_branch).is_some_and(|version| version < floor);
        toolkit.major == self.level.major && !below_floor
    }

    /// Whether it reads PTX of `isa`, which is unknown when `toolkit` is newer than the tables.
    pub(crate) fn reads(&self, isa: Option<PtxIsa>, toolkit: Option<Toolkit>) -> Result<(), LoadError> {
        let reads_less = self.reads_less_than_expected();
        let readable = match isa {
            Some(isa) => Some(isa) <= self.highest_isa(),
            None => !reads_less && toolkit.is_some_and(|toolkit| toolkit.level() <= self.level),
        };
        let knows_limit = self.measured_isa.is_some() || tables().knows_level(self.level);
        if readable {
            Ok(())
        } else if isa.is_some() && knows_limit {
            Err(LoadError::PtxTooNew)
        } else {
            Err(LoadError::Unknown)
        }
    }
}

impl Target {
    /// Whether a cubin of this target loads on `device`.
    pub fn loads_on(self, device: Capability) -> bool {
        let built = self.capability;
        // Tegra parts are outside the promise of binary compatibility, both ways.
        built == device
            || (self.suffix != Suffix::Arch
                && built.major == device.major
                && built < device
                && !built.is_tegra()
                && !device.is_tegra())
    }

    /// Whether `device` is an Orin, and would load this cubin if it were no Tegra part.
    pub(crate) fn is_lower_minor_for_orin(self, device: Capability) -> bool {
        device == Capability::ORIN && self.capability.major == device.major && self.capability < device
    }
}

impl PtxTarget {
    /// Whether a driver that reads the ISA can compile PTX of this target for `device`.
    pub fn compiles_for(self, device: Capability) -> bool {
        match self.0.suffix {
            Suffix::Plain => self.0.capability <= device,
            _ => {
                self.0.loads_on(device)
                    || (self.0.capability, device) == (Capability::THOR_12, Capability::THOR_13)
            }
        }
    }
}

/// Which of a fatbin's `images`, built by `toolkit`, runs on `device` under `driver`.
///
/// An unknown driver or toolkit is taken to allow cubins; an unknown driver is never trusted with PTX.
pub fn load(
    images: &[Image],
    toolkit: Option<Toolkit>,
    device: Capability,
    driver: Option<&CudaDriver>,
) -> Result<Loaded, LoadError> {
    if driver.zip(toolkit).is_some_and(|(driver, toolkit)| !driver.runs(toolkit)) {
        return Err(LoadError::DriverTooOld);
    }
    let compiled = match choose(images, device, driver) {
        Some(image @ Image::Cubin(target)) => {
            let runs = if target.capability == device { Runs::Native } else { Runs::Compatible };
            return Ok(Loaded { runs, image });
        }
        Some(image @ Image::Ptx(ptx)) => {
            let read = driver.ok_or(LoadError::Unknown).and_then(|driver| driver.reads(ptx.isa, toolkit));
            read.map(|()| Loaded { runs: Runs::Jit, image })
        }
        None => Err(LoadError::NoKernelImage),
    };
    // Whether a Thor loads a cubin built under its other name is not established.
    let thor = [Capability::THOR_12, Capability::THOR_13];
    let is_for_thor =
        |image: &Image| matches!(image, Image::Cubin(target) if thor.contains(&target.capability));
    let has_other_thor_name = thor.contains(&device) && images.iter().any(is_for_thor);
    let is_in_doubt = has_other_thor_name || orin_may_load(images, device, driver);
    compiled.map_err(|error| if is_in_doubt { LoadError::Unknown } else { error })
}

/// Whether `device` is an Orin whose driver may take a lower minor's cubin among `images`.
pub(crate) fn orin_may_load(images: &[Image], device: Capability, driver: Option<&CudaDriver>) -> bool {
    let is_lower_minor =
        |image: &Image| matches!(image, Image::Cubin(target) if target.is_lower_minor_for_orin(device));
    driver.is_none_or(|driver| driver.level >= ORIN_MAY_LOAD_LOWER_MINORS)
        && images.iter().any(is_lower_minor)
}

/// The image that a driver turns to: the highest cubin that fits, or else the highest PTX. A driver that cannot
/// read that PTX does not fall back to a lower one.
pub(crate) fn choose(images: &[Image], device: Capability, driver: Option<&CudaDriver>) -> Option<Image> {
    let is_lenient = driver.is_some_and(|driver| driver.level >= ORIN_LOADS_LOWER_MINORS);
    let fitting = images.iter().filter(|image| match image {
        Image::Cubin(target) => {
            target.loads_on(device) || (is_lenient && target.is_lower_minor_for_orin(device))
        }
        Image::Ptx(ptx) => ptx.target.compiles_for(device),
    });
    fitting.max_by_key(|image| (matches!(image, Image::Cubin(_)), **image)).copied()
}
