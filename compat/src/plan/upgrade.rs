//! The oldest driver that lets a node use a toolkit, and the advice that follows for a fleet.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Advice;
use super::admission::Kind;
use super::compiler::Compiler;
use super::findings::Cohorts;
use crate::census::Census;
use crate::load::CudaDriver;
use crate::tables::tables;
use crate::target::Capability;
use crate::version::{DriverVersion, Toolkit};

/// A driver to move to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Upgrade {
    driver: CudaDriver,
    tegra: bool,
}

impl Upgrade {
    /// The oldest newer driver that still supports the kind's GPUs and passes `enough`. If `toolkit` is newer than
    /// the tables, the last one tried is its own driver, of which only the level is known.
    pub(super) fn least(
        kind: &Kind,
        toolkit: Toolkit,
        enough: impl Fn(&[Capability], &CudaDriver) -> bool,
    ) -> Option<Self> {
        let versions = tables().toolkit_rows.iter().flat_map(|row| [&row.driver, &row.min_driver]).flatten();
        let drivers = versions.sorted().dedup().filter_map(|version| CudaDriver::new(Some(version), None));
        let beyond =
            (!tables().knows_level(toolkit.level())).then(|| CudaDriver::new(None, Some(toolkit.level())));
        let suits = |driver: &CudaDriver| {
            let devices: Vec<_> = kind.devices.iter().map(|device| driver.name_for(*device)).collect();
            kind.driver.as_ref().is_none_or(|current| current.level <= driver.level)
                && devices.iter().all(|device| {
                    driver.predates(*device).is_none() && driver.dropped_after(*device).is_none()
                })
                && enough(&devices, driver)
        };
        drivers.chain(beyond.flatten()).find(suits).map(|driver| Self { driver, tegra: kind.platform.tegra })
    }

    /// To a driver that is no older than `toolkit`.
    pub(super) fn to_match(kind: &Kind, toolkit: Toolkit) -> Option<Self> {
        Self::least(kind, toolkit, |_, driver| toolkit.level() <= driver.level)
    }

    pub(super) fn to_use(kind: &Kind, compiler: &Compiler) -> Option<Self> {
        Self::least(kind, compiler.toolkit, |devices, driver| compiler.serves_all(devices, Some(driver)))
    }

    /// Jetson drivers have their own numbers, and come only with JetPack.
    fn version(&self) -> Option<&DriverVersion> {
        self.driver.version.as_ref().filter(|_| !self.tegra)
    }

    /// The step, as a clause.
    pub(super) fn step(&self) -> String {
        match self.version() {
            Some(version) => format!("upgrade the driver to {version} or later"),
            None if !self.tegra => format!("upgrade to a driver that provides CUDA {}", self.driver.level),
            None => {
                format!("move to a JetPack with CUDA {} or later, if the module has one", self.driver.level)
            }
        }
    }
}

/// Only the nodes that `compiler` cannot serve are touched, and only those that no driver helps are retired.
pub(super) fn advice(kinds: &BTreeMap<Kind, Cohorts>, compiler: &Compiler, census: &Census) -> Vec<Advice> {
    let mut steps: BTreeMap<_, Cohorts> = BTreeMap::new();
    for (kind, cohorts) in kinds {
        if !compiler.serves_all(&kind.devices, kind.driver.as_ref()) {
            steps.entry(Upgrade::to_use(kind, compiler)).or_default().extend(cohorts);
        }
    }
    let advice = |(upgrade, cohorts): (Option<Upgrade>, Cohorts)| Advice {
        action: if upgrade.is_some() { "upgrade_driver" } else { "retire" }.to_owned(),
        driver: upgrade.as_ref().and_then(Upgrade::version).cloned(),
        driver_cuda: upgrade.as_ref().map(|upgrade| upgrade.driver.level),
        message: match upgrade {
            Some(upgrade) => format!("To use {compiler}, {}", upgrade.step()),
            None => {
                format!("To use {compiler}, retire or leave out the nodes that no known driver would help")
            }
        },
        nodes: census.nodes(&cohorts),
    };
    steps.into_iter().rev().map(advice).collect()
}
