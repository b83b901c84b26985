//! All that the choice of a prebuilt package reads of a node.

use itertools::Itertools;

use crate::gpu::{Brand, Capability, CudaDriver, Vendor};
use crate::node::Profile;
use crate::toolchain::NvidiaHost;
use crate::value::{HostArch, Text};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Host {
    pub(crate) arch: HostArch,
    /// Ascending, and as the driver names them.
    pub(crate) devices: Vec<Capability>,
    pub(crate) driver: Option<CudaDriver>,
    /// Whether every GPU is known to be of a brand for data centres.
    pub(crate) is_for_data_centre: bool,
}

impl Host {
    /// `None` unless the node has an NVIDIA GPU whose capability is known.
    pub(crate) fn of(profile: &Profile) -> Option<Self> {
        let driver = profile.driver();
        let as_named = |device| driver.as_ref().map_or(device, |driver| driver.name_for(device));
        let devices = profile.nvidia_capabilities().into_iter().map(as_named).sorted().dedup().collect_vec();
        let of_nvidia = profile.gpus.iter().filter(|gpus| gpus.vendor != Some(Vendor::Amd));
        let mut brands = of_nvidia.flat_map(|gpus| {
            Brand::candidates(gpus.brand.as_ref().map(Text::as_str), gpus.name.as_ref().map(Text::as_str))
        });
        let is_for_data_centre = brands.all(Brand::is_for_data_centre);
        (!devices.is_empty()).then(|| Self {
            arch: profile.arch.clone(),
            devices,
            driver,
            is_for_data_centre,
        })
    }

    pub(super) fn is_tegra(&self) -> bool {
        self.devices.iter().any(|device| device.is_tegra())
    }

    pub(super) fn nvidia(&self) -> NvidiaHost<'_> {
        NvidiaHost { devices: &self.devices, driver: self.driver.as_ref(), is_tegra: self.is_tegra() }
    }
}
