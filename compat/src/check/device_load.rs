//! What one device under one driver makes of one fatbin: the load rule, and what only a built file can get wrong.

use std::cell::OnceCell;

use itertools::Itertools;

use super::{BuiltImage, Compression, Fatbin};
use crate::gpu::{
    AmdTarget, AnyTarget, Capability, CudaDriver, CudaLevel, GpuCapability, Image, LoadError, Loaded, Ptx,
    Runs, Suffix, Toolkit, choose, load, orin_may_load,
};
use crate::toolchain::{Features, best_images};

/// Drivers unpack zstd from this level on, which branch 550 provides.
const FIRST_WITH_ZSTD: CudaLevel = CudaLevel { major: 12, minor: 4 };

/// The image that loads.
#[derive(Clone)]
pub(super) struct LoadedImage {
    pub(super) runs: Runs,
    pub(super) target: AnyTarget,
}

/// Why a fatbin does not load, most telling first; or why that is unknown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LoadFailure {
    RuntimeTooNew(Toolkit),
    CubinTooNew(Toolkit),
    Compression,
    PtxTooNew(Ptx),
    /// This image loads, without the instructions that were asked for.
    LacksFeatures(Image),
    NoImage,
    Unknown(Doubt),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    Driver,
    Toolkit,
    /// The only image that might do is neither machine code nor PTX.
    Form,
    /// The fatbin states a feature of an AMD device, and the node does not.
    AmdFeature,
    /// Whether an Orin under this driver loads a lower minor's cubin.
    Orin,
    Tables,
}

/// One capability under one driver.
#[derive(Clone)]
pub(super) struct CheckedDevice {
    pub(super) capability: GpuCapability,
    pub(super) driver: Option<CudaDriver>,
    pub(super) features: Features,
    /// For each of `Features`.
    best_images: [OnceCell<Vec<(Toolkit, Loaded)>>; 3],
}

impl CheckedDevice {
    pub(super) fn new(capability: GpuCapability, driver: Option<CudaDriver>, features: Features) -> Self {
        Self { capability, driver, features, best_images: Default::default() }
    }

    /// `runtime` is the toolkit of the host code around the fatbin.
    pub(super) fn load(&self, fatbin: &Fatbin, runtime: Option<Toolkit>) -> Result<LoadedImage, LoadFailure> {
        let loaded = match &self.capability {
            GpuCapability::Nvidia(device) => self.load_nvidia(fatbin, runtime, *device),
            GpuCapability::Amd(device) => load_amd(fatbin, device),
            GpuCapability::Unrecognized(_) => Err(LoadFailure::Unknown(Doubt::Tables)),
        };
        let might_do = |image: &BuiltImage| match (&image.target, self.capability.nvidia()) {
            _ if image.loadable().is_some() => false,
            (Some(AnyTarget::Ptx(target)), Some(device)) => target.compiles_for(device),
            _ => true,
        };
        match loaded {
            Err(LoadFailure::NoImage) if fatbin.images.iter().any(might_do) => {
                Err(LoadFailure::Unknown(Doubt::Form))
            }
            other => other,
        }
    }

    fn load_nvidia(
        &self,
        fatbin: &Fatbin,
        runtime: Option<Toolkit>,
        device: Capability,
    ) -> Result<LoadedImage, LoadFailure> {
        let driver = self.driver.as_ref();
        let is_too_new = |toolkit: &Toolkit| driver.is_some_and(|driver| !driver.runs(*toolkit));
        if let Some(toolkit) = runtime.filter(is_too_new) {
            return Err(LoadFailure::RuntimeTooNew(toolkit));
        }
        let images = fatbin.nvidia_images();
        let chosen = choose(&images, device, driver);
        let cubin_toolkit = match chosen {
            Some(cubin @ Image::Cubin(_)) => toolkit_of(cubin, fatbin),
            _ => None,
        };
        if let Some(toolkit) = cubin_toolkit.filter(is_too_new) {
            return Err(LoadFailure::CubinTooNew(toolkit));
        }
        if let Some(image) = chosen.filter(|image| !self.has_features(*image, device)) {
            return Err(LoadFailure::LacksFeatures(image));
        }
        let failure = |error| match (error, chosen) {
            (LoadError::PtxTooNew, Some(Image::Ptx(ptx))) => LoadFailure::PtxTooNew(ptx),
            (LoadError::NoKernelImage, _) => LoadFailure::NoImage,
            _ if driver.is_none() => LoadFailure::Unknown(Doubt::Driver),
            _ if orin_may_load(&images, device, driver) => LoadFailure::Unknown(Doubt::Orin),
            _ => LoadFailure::Unknown(Doubt::Tables),
        };
        let Loaded { runs, image } = load(&images, runtime, device, driver).map_err(failure)?;
        let level = driver.ok_or(LoadFailure::Unknown(Doubt::Driver))?.level;
        // A driver unpacks only the image that it takes. cuBLAS 12.8 has zstd for Blackwell alone, and supports driver 525.
        let mut copies = fatbin.images.iter().filter(|built| built.nvidia() == Some(image));
        if level < FIRST_WITH_ZSTD && copies.any(|built| built.compression == Some(Compression::Zstd)) {
            return Err(LoadFailure::Compression);
        }
        if runs != Runs::Jit && cubin_toolkit.or(runtime).is_none() {
            return Err(LoadFailure::Unknown(Doubt::Toolkit));
        }
        Ok(LoadedImage { runs, target: image.into() })
    }

    fn has_features(&self, image: Image, device: Capability) -> bool {
        let suffix = match image {
            Image::Cubin(target) => target.suffix,
            Image::Ptx(ptx) => ptx.target.0.suffix,
        };
        let least = if self.features == Features::Arch { Suffix::Arch } else { Suffix::Family };
        !self.features.need_suffix_on(device) || suffix >= least
    }

    /// The targets that the driver would turn to, whether or not they then load.
    pub(super) fn uses(&self, fatbin: &Fatbin) -> Vec<AnyTarget> {
        match &self.capability {
            GpuCapability::Nvidia(device) => {
                let chosen = choose(&fatbin.nvidia_images(), *device, self.driver.as_ref());
                chosen.into_iter().map(AnyTarget::from).collect()
            }
            GpuCapability::Amd(device) => {
                device.settings().filter_map(|device| Some(choose_amd(fatbin, &device)?.target)).collect()
            }
            GpuCapability::Unrecognized(_) => Vec::new(),
        }
    }

    /// Each released toolkit that can serve this NVIDIA device, ascending, with the best image that it has for it.
    pub(super) fn best_images(&self, features: Features) -> &[(Toolkit, Loaded)] {
        let compute =
            || self.capability.nvidia().map(|device| best_images(features, device, self.driver.as_ref()));
        self.best_images[features as usize].get_or_init(|| compute().unwrap_or_default())
    }
}

/// The newest toolkit behind the fatbin's copies of `cubin`.
fn toolkit_of(cubin: Image, fatbin: &Fatbin) -> Option<Toolkit> {
    let copies = fatbin.images.iter().filter(|image| image.nvidia() == Some(cubin));
    copies.filter_map(|image| image.toolkit).max()
}

fn choose_amd(fatbin: &Fatbin, device: &AmdTarget) -> Option<LoadedImage> {
    let fitting = fatbin.images.iter().filter_map(|image| match image.loadable()? {
        AnyTarget::Amd(target) if target.loads_on(device) => Some(target),
        _ => None,
    });
    let target = fitting.min_by_key(|target| target.is_generic())?;
    let runs = if target.is_generic() { Runs::Compatible } else { Runs::Native };
    Some(LoadedImage { runs, target: AnyTarget::Amd(target.clone()) })
}

/// It must load however the features that the node does not state are set.
fn load_amd(fatbin: &Fatbin, device: &AmdTarget) -> Result<LoadedImage, LoadFailure> {
    let chosen = device.settings().map(|device| choose_amd(fatbin, &device)).collect_vec();
    match chosen.iter().flatten().max_by_key(|chosen| chosen.runs) {
        None => Err(LoadFailure::NoImage),
        Some(worst) if chosen.iter().all(Option::is_some) => Ok(worst.clone()),
        Some(_) => Err(LoadFailure::Unknown(Doubt::AmdFeature)),
    }
}
