//! Whether a variant runs on a host, and if not, what stands in the way.

use super::host::Host;
use super::variant::{Contents, Variant, Wheel};
use crate::gpu::{Capability, CudaDriver, Toolkit, load};
use crate::libraries::lacks_target;
use crate::toolchain::DriverUpgrade;
use crate::value::HostArch;

/// How a variant runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    /// Also under a driver that is unknown, if some driver would do.
    OnOwnDriver,
    /// An image that admits an older driver, and brings a newer libcuda.
    ThroughCudaCompat,
}

/// Why it does not run. The later in this list, the nearer it is to running.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Obstacle {
    NoBuildFor(HostArch),
    NotForJetson,
    NoCode(Capability),
    /// PyTorch and JAX compile some kernels at run time with their own CUDA, and an image is there to compile with.
    CannotCompile(Capability),
    Dependency(&'static str, Capability),
    DriverTooOld,
    DriverTooOldForDependency(&'static str),
}

impl Obstacle {
    pub(crate) fn is_of_driver(&self) -> bool {
        matches!(self, Self::DriverTooOld | Self::DriverTooOldForDependency(_))
    }
}

impl Variant {
    pub(crate) fn fit(&'static self, host: &Host) -> Result<Fit, Obstacle> {
        let build = self.build_for(&host.arch).ok_or_else(|| Obstacle::NoBuildFor(host.arch.clone()))?;
        match &build.contents {
            Contents::Wheel(wheel) => {
                let obstacle =
                    |device: &Capability| wheel.obstacle(self.toolkit, *device, host.driver.as_ref());
                host.devices.iter().filter_map(obstacle).min().map_or(Ok(Fit::OnOwnDriver), Err)
            }
            Contents::Image { exempt_branches } => fit_of_image(self.toolkit, exempt_branches, host),
        }
    }

    pub(crate) fn runs_on(&'static self, host: &Host) -> bool {
        self.fit(host).is_ok()
    }

    /// Whether it runs on all of `hosts` without cuda-compat.
    pub(crate) fn runs_on_own_drivers<'h>(&'static self, hosts: impl IntoIterator<Item = &'h Host>) -> bool {
        hosts.into_iter().all(|host| self.fit(host) == Ok(Fit::OnOwnDriver))
    }

    /// The oldest driver from which on it runs there without cuda-compat.
    pub(crate) fn least_driver(&'static self, host: &Host) -> Option<DriverUpgrade> {
        DriverUpgrade::least(host.nvidia(), self.toolkit, |devices, driver| {
            let upgraded = Host { devices: devices.to_vec(), driver: Some(driver.clone()), ..host.clone() };
            self.runs_on_own_drivers([&upgraded])
        })
    }
}

impl Wheel {
    fn obstacle(
        &'static self,
        toolkit: Toolkit,
        device: Capability,
        driver: Option<&CudaDriver>,
    ) -> Option<Obstacle> {
        // The load rule tells of an old driver first, but no driver would give the wheel code that it lacks.
        let newest = Toolkit::newest_known().map(|newest| CudaDriver::of_level(newest.level()));
        if load(&self.images, None, device, newest.as_ref()).is_err() {
            return Some(Obstacle::NoCode(device));
        }
        if lacks_target(toolkit, device) {
            return Some(Obstacle::CannotCompile(device));
        }
        let limit = self.limits.iter().find(|limit| limit.device == device);
        if let Some(limit) = limit.filter(|limit| limit.ends_at.is_none()) {
            return Some(Obstacle::Dependency(&limit.dependency, device));
        }
        let driver = driver?;
        if load(&self.images, Some(toolkit), device, Some(driver)).is_err() {
            return Some(Obstacle::DriverTooOld);
        }
        let unmet = limit.filter(|limit| Some(driver.level) < limit.ends_at)?;
        Some(Obstacle::DriverTooOldForDependency(&unmet.dependency))
    }
}

fn fit_of_image(toolkit: Toolkit, exempt_branches: &[u32], host: &Host) -> Result<Fit, Obstacle> {
    // From CUDA 13 on, Thor uses the toolkit and the images of Arm servers.
    if host.is_tegra() && host.devices != [Capability::THOR_13] {
        return Err(Obstacle::NotForJetson);
    }
    if let Some(device) = host.devices.iter().find(|device| lacks_target(toolkit, **device)) {
        return Err(Obstacle::CannotCompile(*device));
    }
    let Some(driver) = host.driver.as_ref().filter(|driver| driver.level < toolkit.level()) else {
        return Ok(Fit::OnOwnDriver);
    };
    let is_exempt = host.is_for_data_centre
        && driver.version.as_ref().is_some_and(|version| exempt_branches.contains(&version.branch()));
    let cuda_compat = CudaDriver::of_level(toolkit.level());
    let has_gpus = host.devices.iter().all(|device| cuda_compat.dropped_after(*device).is_none());
    // Apptainer does not turn cuda-compat on, so the host's own driver must run the toolkit's cubins too.
    if is_exempt && has_gpus && driver.runs(toolkit) {
        Ok(Fit::ThroughCudaCompat)
    } else {
        Err(Obstacle::DriverTooOld)
    }
}
