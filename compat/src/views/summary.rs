//! A fleet's head count.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::fleet::{Census, Fleet, Grouping, Selector};
use crate::gpu::{CudaLevel, DriverVersion, GpuCapability, Vendor};
use crate::value::Timestamp;

/// How many nodes and GPUs a fleet has, and of which kinds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Summary {
    /// All nodes, with or without GPUs.
    pub node_count: u64,
    /// All GPUs.
    pub gpu_count: u64,
    /// Nodes whose agent has not been heard for 15 minutes.
    pub silent_count: u64,
    /// Nodes whose latest report could not see everything.
    pub degraded_count: u64,
    /// Nodes set aside by the label `gpufleet/ignore`.
    pub ignored_count: u64,
    /// GPUs by capability.
    pub capabilities: Vec<CapabilityCount>,
    /// Nodes with NVIDIA GPUs, by driver.
    pub drivers: Vec<DriverCount>,
}

/// The GPUs of one capability.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct CapabilityCount {
    /// The capability; null for unknown GPUs.
    pub capability: Option<GpuCapability>,
    /// Nodes that have one or more.
    pub node_count: u64,
    /// GPUs.
    pub gpu_count: u64,
}

/// The nodes on one driver.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct DriverCount {
    /// The driver's version; null if unknown.
    pub version: Option<DriverVersion>,
    /// The newest CUDA that it provides; null if unknown.
    pub cuda: Option<CudaLevel>,
    /// Nodes.
    pub node_count: u64,
}

impl Fleet {
    /// Counts the nodes that `selector` chooses.
    pub fn summary(&self, selector: Option<&Selector>, now: Timestamp) -> Summary {
        Summary::of(&Census::take(self, Grouping::ByClass, selector, None, now))
    }
}

impl Summary {
    pub(crate) fn of(census: &Census) -> Self {
        let mut summary = Self::default();
        let mut capabilities = BTreeMap::new();
        let mut drivers = BTreeMap::new();
        for group in &census.groups {
            let profile = group.profile();
            let nodes = group.count;
            summary.node_count += nodes;
            summary.silent_count += nodes * u64::from(group.status.is_silent);
            summary.degraded_count += nodes * u64::from(!profile.faults.is_empty());
            summary.ignored_count += nodes * u64::from(group.status.is_ignored());
            for (capability, models) in &profile.gpus.iter().chunk_by(|gpus| &gpus.capability) {
                let gpus = nodes * models.map(|gpus| u64::from(gpus.count)).sum::<u64>();
                let new = || CapabilityCount { capability: capability.clone(), node_count: 0, gpu_count: 0 };
                let row = capabilities.entry(capability).or_insert_with(new);
                row.node_count += nodes;
                row.gpu_count += gpus;
                summary.gpu_count += gpus;
            }
            if profile.may_have_gpu(Some(Vendor::Nvidia)) {
                let level = profile.driver().map(|driver| driver.level);
                *drivers.entry((profile.driver_version.clone(), level)).or_default() += nodes;
            }
        }
        summary.capabilities = capabilities.into_values().collect();
        summary.drivers = drivers
            .into_iter()
            .map(|((version, cuda), node_count)| DriverCount { version, cuda, node_count })
            .collect();
        summary
    }
}
