//! The fewest nodes to upgrade or retire so that a fleet can use the toolkit that was asked for.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Advice;
use super::node_kinds::NodeKind;
use crate::finding::{Fix, last_branches};
use crate::fleet::{Census, NodeGroups};
use crate::gpu::Capability;
use crate::toolchain::{DriverUpgrade, Toolchain};

/// Only the nodes that `toolchain` cannot serve are touched, and only those that no driver helps are retired.
pub(super) fn to_use(
    toolchain: &Toolchain,
    kinds: &BTreeMap<NodeKind, NodeGroups>,
    census: &Census,
) -> Vec<Advice> {
    let mut steps = BTreeMap::<Option<DriverUpgrade>, NodeGroups>::new();
    for (kind, groups) in kinds {
        if !toolchain.serves_all(&kind.devices, kind.driver.as_ref()) {
            let upgrade = DriverUpgrade::to_use(kind.host(), toolchain);
            steps.entry(upgrade).or_default().extend(groups);
        }
    }
    let newest_first = steps.into_iter().rev();
    newest_first.map(|(upgrade, groups)| step(toolchain, upgrade, &groups, census)).collect()
}

fn step(
    toolchain: &Toolchain,
    upgrade: Option<DriverUpgrade>,
    groups: &NodeGroups,
    census: &Census,
) -> Advice {
    let nodes = census.nodes(groups);
    match upgrade {
        Some(upgrade) => Advice {
            action: "upgrade_driver".to_owned(),
            driver: upgrade.version().cloned(),
            driver_cuda: Some(upgrade.level()),
            message: upgrade_message(toolchain, upgrade, census.nvidia_capabilities(groups)),
            nodes,
        },
        None => Advice {
            action: "retire".to_owned(),
            driver: None,
            driver_cuda: None,
            message: format!(
                "To use {toolchain}, retire or leave out the nodes that no known driver would help"
            ),
            nodes,
        },
    }
}

fn upgrade_message(
    toolchain: &Toolchain,
    upgrade: DriverUpgrade,
    devices: impl Iterator<Item = Capability>,
) -> String {
    let advice = format!("To use {toolchain}, {}", Fix::UpgradeDriver(upgrade).phrase());
    let cautions = last_branches(devices).map(|caution| caution.phrase().capitalised().to_string());
    [advice].into_iter().chain(cautions).join(". ")
}
