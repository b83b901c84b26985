//! Sorts the nodes that take part into the kinds that the planner works on, and says what is only half known.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::PlanQuery;
use super::amd::Processors;
use super::findings::PlanFindings;
use crate::code::Code;
use crate::finding::{Fix, Note, RequestFix, driver_mismatch, wrong_kernel_module};
use crate::fleet::{Census, NodeGroupId, NodeGroups};
use crate::gpu::{Capability, CudaDriver, CudaLevel, GpuCapability, Llvm, Ptx, Vendor, tables};
use crate::node::Profile;
use crate::toolchain::{Features, NvidiaHost, common_ptx};
use crate::value::HostArch;

/// What no build can cross.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Platform {
    pub(super) is_tegra: bool,
    pub(super) arch: HostArch,
}

/// All that the planner reads of an NVIDIA node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NodeKind {
    pub(super) platform: Platform,
    /// Ascending.
    pub(super) devices: Vec<Capability>,
    pub(super) driver: Option<CudaDriver>,
}

impl NodeKind {
    pub(super) fn driver_level(&self) -> Option<CudaLevel> {
        self.driver.as_ref().map(|driver| driver.level)
    }

    pub(super) fn host(&self) -> NvidiaHost<'_> {
        NvidiaHost { devices: &self.devices, driver: self.driver.as_ref(), is_tegra: self.platform.is_tegra }
    }
}

#[derive(Default)]
pub(super) struct NodeKinds {
    pub(super) node_count: u64,
    pub(super) nvidia: BTreeMap<NodeKind, NodeGroups>,
    pub(super) amd: BTreeMap<HostArch, Processors>,
    /// Some node has, or may have, an NVIDIA GPU that is in no kind.
    lacks_nvidia_gpus: bool,
}

impl NodeKinds {
    pub(super) fn sort(census: &Census, query: &PlanQuery, findings: &mut PlanFindings) -> Self {
        let mut kinds = Self::default();
        let scope = query.scope();
        for (id, group) in scope.participants(census, &mut findings.warnings) {
            let profile = group.profile();
            kinds.node_count += group.count;
            if profile.has_unknown_gpu(query.vendor) {
                findings.uncovered.add(Note::unknown_gpus(profile), [&id]);
            }
            if scope.includes(Vendor::Nvidia) {
                kinds.add_nvidia(id, profile, query, findings);
            }
            if scope.includes(Vendor::Amd) {
                kinds.add_amd(id, profile, findings);
            }
        }
        kinds
    }

    fn add_nvidia(
        &mut self,
        id: NodeGroupId,
        profile: &Profile,
        query: &PlanQuery,
        findings: &mut PlanFindings,
    ) {
        self.lacks_nvidia_gpus |= profile.has_unknown_gpu(Some(Vendor::Nvidia));
        if let Some(note) = wrong_kernel_module(profile) {
            findings.warnings.add(note, [&id]);
        }
        let driver = profile.driver();
        let mut devices = profile.nvidia_capabilities();
        let is_tegra = devices.iter().any(|device| device.is_tegra());
        if let Some(driver) = &driver {
            devices = as_named_by(driver, &devices, id, findings);
            devices = self.drivable(profile, driver, &devices, id, findings);
        }
        if devices.is_empty() {
            return;
        }
        let kind = NodeKind { platform: Platform { is_tegra, arch: profile.arch.clone() }, devices, driver };
        for note in doubts(profile, &kind, query) {
            findings.warnings.add(note, [&id]);
        }
        self.nvidia.entry(kind).or_default().insert(id);
    }

    /// Without the devices that an assumed driver cannot drive. A real node in that state is broken or mislisted,
    /// and keeps its targets.
    fn drivable(
        &mut self,
        profile: &Profile,
        driver: &CudaDriver,
        devices: &[Capability],
        id: NodeGroupId,
        findings: &mut PlanFindings,
    ) -> Vec<Capability> {
        let mut kept = Vec::new();
        for &device in devices {
            match driver_mismatch(driver, device) {
                Some(note) if profile.driver_assumed => {
                    findings.uncovered.add(note, [&id]);
                    self.lacks_nvidia_gpus = true;
                }
                Some(note) => {
                    findings.warnings.add(note, [&id]);
                    kept.push(device);
                }
                None => kept.push(device),
            }
        }
        kept
    }

    fn add_amd(&mut self, id: NodeGroupId, profile: &Profile, findings: &mut PlanFindings) {
        for target in profile.capabilities().filter_map(GpuCapability::amd) {
            // A feature left out fits either setting, so the bare processor serves all its devices.
            let processor = target.processor();
            if tables().amd_processor(&processor).is_none() {
                findings
                    .warnings
                    .add(outdated(&processor.to_string(), "it is planned under that name"), [&id]);
            }
            let processors = self.amd.entry(profile.arch.clone()).or_default();
            processors.entry(processor).or_default().insert(id);
        }
    }

    pub(super) fn has_unknown_driver(&self) -> bool {
        self.nvidia.keys().any(|kind| kind.driver.is_none())
    }

    pub(super) fn portable_ptx(&self, query: &PlanQuery) -> Option<Ptx> {
        if self.lacks_nvidia_gpus {
            return None;
        }
        let with_isas = self.nvidia.keys().flat_map(|kind| {
            let isa = kind.driver.as_ref().and_then(CudaDriver::highest_isa);
            kind.devices.iter().map(move |device| (*device, isa))
        });
        let devices = with_isas.sorted().dedup().collect_vec();
        common_ptx(&devices, query.toolkit, query.llvm, Features::Baseline)
    }
}

/// The capabilities that `driver` reports for `devices`, ascending.
fn as_named_by(
    driver: &CudaDriver,
    devices: &[Capability],
    id: NodeGroupId,
    findings: &mut PlanFindings,
) -> Vec<Capability> {
    let mut named = Vec::new();
    for &listed in devices {
        let device = driver.name_for(listed);
        if device != listed {
            let message = format!(
                "Under this driver Thor is compute capability {device}, not {listed}, and is planned for as such"
            );
            findings.warnings.add(Note::new(Code::DeviceRenamed, message), [&id]);
        }
        named.push(device);
    }
    named.sort_unstable();
    named.dedup();
    named
}

const AS_NEWEST: &str = "it is treated as the newest known one";

fn outdated(what: &str, consequence: &str) -> Note {
    let message = format!("{what} is not in gpufleet's tables; {consequence}");
    Note::new(Code::TablesOutdated, message).fix(Fix::UpgradeGpufleet)
}

/// What the inventory or the tables leave open about a node's NVIDIA side.
fn doubts(profile: &Profile, kind: &NodeKind, query: &PlanQuery) -> Vec<Note> {
    let mut notes = Vec::new();
    for &device in &kind.devices {
        if tables().target(device.plain()).is_none() {
            notes.push(outdated(&format!("Compute capability {device}"), "it gets the best older image"));
        }
    }
    match kind.driver_level() {
        Some(level) => {
            notes.extend(driver_beyond_tables(profile, level));
            notes.extend(contradiction_of_self_test(profile, level));
        }
        None => notes.push(unknown_driver(query)),
    }
    if let Some(toolkit) = query.toolkit.filter(|toolkit| tables().toolkit(*toolkit).is_none()) {
        notes.push(outdated(
            &format!("CUDA {toolkit}"),
            "it is assumed to build the same targets as the newest known toolkit",
        ));
    }
    if let Some(llvm) = query.llvm.filter(|llvm| Some(*llvm) > Llvm::newest_known()) {
        notes.push(outdated(&format!("LLVM {llvm}"), AS_NEWEST));
    }
    notes
}

fn unknown_driver(query: &PlanQuery) -> Note {
    if query.toolkit.is_some() {
        let message = "The driver is unknown, and is assumed to run this toolkit's cubins";
        return Note::new(Code::DriverUnknown, message).fix(Fix::ReportDriver);
    }
    Note::new(Code::DriverUnknown, "The driver is unknown, so the toolkit is a guess")
        .fixes([Fix::ReportDriver, RequestFix::StateToolkit.into()])
}

fn driver_beyond_tables(profile: &Profile, level: CudaLevel) -> Option<Note> {
    if !tables().knows_level(level) {
        return Some(outdated(&format!("A driver that provides CUDA {level}"), "only known ISAs are used"));
    }
    let version = profile.driver_version.as_ref().filter(|_| profile.level_is_a_floor())?;
    Some(outdated(&format!("Driver branch {}", version.branch()), AS_NEWEST))
}

fn contradiction_of_self_test(profile: &Profile, level: CudaLevel) -> Option<Note> {
    let measured = profile.measured_isa?;
    let expected = tables().highest_isa(level, None)?;
    let may_read_more = !tables().knows_level(level);
    if measured == expected || (measured > expected && may_read_more) {
        return None;
    }
    let message = format!(
        "A driver that provides CUDA {level} reads PTX up to ISA {expected} by gpufleet's tables, \
         but up to {measured} in the self-test, which is what counts"
    );
    Some(Note::new(Code::TablesContradicted, message).fix(Fix::CheckJitCompiler))
}
