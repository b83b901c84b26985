//! What the kernel, NVML and CUDA each say of the GPUs, and what follows about the driver.

use gpufleet_compat::{Device, Driver, DriverVersion, Text, Vendor};

use crate::bindings::cuda::CudaView;
use crate::bindings::nvml::NvmlView;
use crate::child::ChildFailure;
use crate::paths::path_text;
use crate::survey::HostSurvey;

// Results of `cuInit`.
pub(super) const STUB_LIBRARY: u32 = 34;
pub(super) const NO_DEVICE: u32 = 100;
pub(super) const SYSTEM_NOT_READY: u32 = 802;
pub(super) const DRIVER_MISMATCH: u32 = 803;
pub(super) const COMPAT_NOT_SUPPORTED: u32 = 804;

/// A library is `None` when the loader finds none.
pub(super) struct DriverViews<'a> {
    pub(super) survey: &'a HostSurvey,
    pub(super) nvml: Option<Result<NvmlView, ChildFailure>>,
    pub(super) cuda: Option<Result<CudaView, ChildFailure>>,
    /// What `cuInit` of the survey's other libcuda returned.
    pub(super) other_init: Option<u32>,
}

impl DriverViews<'_> {
    /// `None` unless NVML answered.
    pub(super) fn nvml_view(&self) -> Option<&NvmlView> {
        self.nvml.as_ref()?.as_ref().ok()
    }

    /// `None` unless CUDA answered.
    fn cuda_view(&self) -> Option<&CudaView> {
        self.cuda.as_ref()?.as_ref().ok()
    }

    pub(super) fn nvml_devices(&self) -> &[Device] {
        self.nvml_view().map_or(&[], |view| &view.devices)
    }

    pub(super) fn cuda_devices(&self) -> &[Device] {
        self.cuda_view().map_or(&[], |view| &view.devices)
    }

    fn init_result(&self) -> Option<u32> {
        self.cuda_view().map(|view| view.init_result)
    }

    /// Whether GPUs that the driver does not show may just be another job's.
    pub(super) fn is_confined(&self) -> bool {
        let driver_works = self.cuda.is_none() || matches!(self.init_result(), Some(0 | NO_DEVICE));
        let is_denied_some = self.nvml_view().is_some_and(|view| view.has_hidden);
        driver_works && (self.survey.kernel.is_in_job || self.survey.is_in_container || is_denied_some)
    }

    /// Driver packages or a stub on a host without a GPU, as on many build machines, do not count.
    pub(super) fn shows_nvidia(&self) -> bool {
        let kernel = &self.survey.kernel;
        let cuda_finds_none =
            self.cuda.is_none() || matches!(self.init_result(), Some(STUB_LIBRARY | NO_DEVICE));
        let nvml_finds_none =
            matches!(self.nvml, None | Some(Err(ChildFailure::Refused(_) | ChildFailure::Untrusted)));
        let on_bus = kernel.pci_gpus.iter().any(|gpu| gpu.vendor == Some(Vendor::Nvidia));
        on_bus || kernel.module.is_some() || !cuda_finds_none || !nvml_finds_none
    }

    pub(super) fn driver(&self) -> Driver {
        let mut driver = Driver::default();
        driver.version = self.driver_version().cloned();
        driver.flavour = self.driver_flavour().map(Text::lossy);
        if let Some(libcuda) = self.survey.libcudas.first() {
            driver.libcuda_path = (!self.survey.is_in_container).then(|| path_text(&libcuda.real));
            driver.libcuda_version = libcuda.version_in_name();
        }
        if let Some(view) = self.cuda_view() {
            driver.init_result = Some(view.init_result);
            // A stub or a mismatched libcuda answers with a level that says nothing of the real driver.
            let is_the_modules_own = driver.version.is_some() && driver.libcuda_version == driver.version;
            if view.init_result == 0 || is_the_modules_own {
                driver.cuda = view.level;
            }
        }
        driver
    }

    fn driver_version(&self) -> Option<&DriverVersion> {
        let of_module = self.survey.kernel.module.as_ref().and_then(|module| module.version.as_ref());
        let of_nvml = self.nvml_view().and_then(|view| view.driver_version.as_ref());
        of_module.or(of_nvml)
    }

    fn driver_flavour(&self) -> Option<&'static str> {
        let kernel = &self.survey.kernel;
        match &kernel.module {
            Some(module) if module.is_open => Some("open"),
            Some(_) => Some("proprietary"),
            None => kernel.is_wsl.then_some("wsl"),
        }
    }
}
