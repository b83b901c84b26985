//! The oldest driver that lets a node use a toolkit.

use std::sync::LazyLock;

use itertools::Itertools;

use super::Toolchain;
use crate::gpu::{Capability, CudaDriver, CudaLevel, DriverVersion, Toolkit, tables};

/// What decides which drivers a node can move to.
#[derive(Clone, Copy)]
pub(crate) struct NvidiaHost<'a> {
    pub(crate) devices: &'a [Capability],
    pub(crate) driver: Option<&'a CudaDriver>,
    pub(crate) is_tegra: bool,
}

/// A driver to move to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DriverUpgrade {
    driver: CudaDriver,
    pub(crate) is_tegra: bool,
}

impl DriverUpgrade {
    /// The oldest newer driver that still supports the host's GPUs and passes `is_enough`.
    pub(crate) fn least(
        host: NvidiaHost,
        toolkit: Toolkit,
        is_enough: impl Fn(&[Capability], &CudaDriver) -> bool,
    ) -> Option<Self> {
        let suits = |driver: &CudaDriver| {
            if !host.driver.is_none_or(|current| may_improve_on(driver, current)) {
                return false;
            }
            let devices = host.devices.iter().map(|device| driver.name_for(*device)).collect_vec();
            let supports = |device: &Capability| {
                driver.predates(*device).is_none() && driver.dropped_after(*device).is_none()
            };
            devices.iter().all(supports) && is_enough(&devices, driver)
        };
        let driver = candidate_drivers(toolkit).find(suits)?;
        Some(Self { driver, is_tegra: host.is_tegra })
    }

    /// To a driver that is no older than `toolkit`.
    pub(crate) fn to_match(host: NvidiaHost, toolkit: Toolkit) -> Option<Self> {
        Self::least(host, toolkit, |_, driver| toolkit.level() <= driver.level)
    }

    pub(crate) fn to_use(host: NvidiaHost, toolchain: &Toolchain) -> Option<Self> {
        Self::least(host, toolchain.toolkit, |devices, driver| toolchain.serves_all(devices, Some(driver)))
    }

    pub(crate) fn level(&self) -> CudaLevel {
        self.driver.level
    }

    /// Jetson drivers have their own numbers, and come only with JetPack.
    pub(crate) fn version(&self) -> Option<&DriverVersion> {
        self.driver.version.as_ref().filter(|_| !self.is_tegra)
    }
}

/// The tables are known to be wrong about the level of a driver that read less than they say.
fn may_improve_on(candidate: &CudaDriver, current: &CudaDriver) -> bool {
    if current.reads_less_than_expected() {
        current.level < candidate.level
    } else {
        current.level <= candidate.level
    }
}

/// Ascending. If `toolkit` is newer than the tables, the last is its own driver, of which only the level is known.
fn candidate_drivers(toolkit: Toolkit) -> impl Iterator<Item = CudaDriver> {
    static KNOWN: LazyLock<Vec<CudaDriver>> = LazyLock::new(|| {
        let versions = tables().toolkit_rows.iter().flat_map(|row| [&row.driver, &row.min_driver]).flatten();
        versions.sorted().dedup().filter_map(|version| CudaDriver::new(Some(version), None)).collect()
    });
    let is_beyond_tables = !tables().knows_level(toolkit.level());
    let beyond = is_beyond_tables.then(|| CudaDriver::of_level(toolkit.level()));
    KNOWN.iter().cloned().chain(beyond)
}
