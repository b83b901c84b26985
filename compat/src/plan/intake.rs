//! Sorts cohorts into what the planner works on, and says why any is set aside or half known.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::admission::{Kind, Platform};
use super::amd::Processors;
use super::explain::SET_ASIDE;
use super::findings::{Cohorts, Note};
use super::{Draft, PlanQuery, common_ptx};
use crate::census::{Cohort, CohortId};
use crate::load::CudaDriver;
use crate::node::{HostArch, Profile};
use crate::tables::tables;
use crate::target::{Capability, GpuCapability, Ptx, Vendor};
use crate::time::Period;
use crate::version::Llvm;

#[derive(Default)]
pub(super) struct Intake {
    pub(super) node_count: u64,
    pub(super) nvidia: BTreeMap<Kind, Cohorts>,
    pub(super) amd: BTreeMap<HostArch, Processors>,
    /// Some node has, or may have, an NVIDIA GPU that is in no kind.
    lacks_nvidia_gpus: bool,
}

fn outdated(what: String, answer: &str) -> Note {
    Note::new("tables_outdated", format!("{what} is not in gpufleet's tables; {answer}"))
        .fix("Upgrade gpufleet")
}

impl Intake {
    pub(super) fn new(query: &PlanQuery, draft: &mut Draft) -> Self {
        let mut intake = Self::default();
        for (id, cohort) in draft.census.cohorts.iter().enumerate() {
            let profile = cohort.profile();
            let in_scope = profile.may_have_gpu(query.vendor)
                && query.host_arch.as_ref().is_none_or(|arch| *arch == profile.arch);
            if in_scope && takes_part(id, cohort, query, draft) {
                intake.node_count += cohort.count;
                if query.includes(Vendor::Nvidia) {
                    intake.add_nvidia(id, profile, query, draft);
                }
                if query.includes(Vendor::Amd) {
                    intake.add_amd(id, profile, draft);
                }
            }
        }
        intake
    }

    fn add_nvidia(&mut self, id: CohortId, profile: &Profile, query: &PlanQuery, draft: &mut Draft) {
        self.lacks_nvidia_gpus |= profile.has_unknown_gpu(Some(Vendor::Nvidia));
        let driver = profile.driver();
        let mut devices = profile.nvidia_capabilities();
        let platform = Platform { tegra: devices.iter().any(|d| d.is_tegra()), arch: profile.arch.clone() };
        if let Some(driver) = &driver {
            for device in devices.iter_mut().filter(|device| driver.name_for(**device) != **device) {
                let listed = std::mem::replace(device, driver.name_for(*device));
                let message = format!(
                    "Under this driver Thor is compute capability {device}, not {listed}, and is planned for as such"
                );
                draft.warnings.add(Note::new("device_renamed", message), [&id]);
            }
            devices.sort_unstable();
            devices.dedup();
            devices.retain(|device| {
                let Some(note) = mismatch(driver, *device) else { return true };
                // A real node in this state is broken or mislisted, and keeps its targets.
                let findings =
                    if profile.driver_assumed { &mut draft.uncovered } else { &mut draft.warnings };
                findings.add(note, [&id]);
                self.lacks_nvidia_gpus |= profile.driver_assumed;
                !profile.driver_assumed
            });
        }
        if devices.is_empty() {
            return;
        }
        for note in doubts(profile, &devices, driver.as_ref(), query) {
            draft.warnings.add(note, [&id]);
        }
        self.nvidia.entry(Kind { platform, devices, driver }).or_default().insert(id);
    }

    fn add_amd(&mut self, id: CohortId, profile: &Profile, draft: &mut Draft) {
        for capability in profile.capabilities() {
            let GpuCapability::Amd(target) = capability else { continue };
            // A feature left out fits either setting, so the bare processor serves all its devices.
            let processor = target.processor();
            if tables().amd_processor(&processor).is_none() {
                draft.warnings.add(outdated(processor.to_string(), "it is planned under that name"), [&id]);
            }
            self.amd.entry(profile.arch.clone()).or_default().entry(processor).or_default().insert(id);
        }
    }

    pub(super) fn has_unknown_driver(&self) -> bool {
        self.nvidia.keys().any(|kind| kind.driver.is_none())
    }

    pub(super) fn portable_ptx(&self, query: &PlanQuery) -> Option<Ptx> {
        let pairs = |kind: &Kind| {
            let level = kind.driver.as_ref().map(|driver| driver.level);
            kind.devices.iter().map(|device| (*device, level)).collect_vec()
        };
        let devices = self.nvidia.keys().flat_map(pairs).unique().collect_vec();
        common_ptx(&devices, query.toolkit, query.llvm, super::Features::Baseline)
            .filter(|_| !self.lacks_nvidia_gpus)
    }
}

/// Why `driver` cannot drive `device` at all.
pub(crate) fn mismatch(driver: &CudaDriver, device: Capability) -> Option<Note> {
    if let Some(last) = driver.dropped_after(device) {
        let message = format!("Drivers after branch {last} do not support compute capability {device}");
        return Some(
            Note::new("driver_dropped_device", message).fix(format!("Use a driver of branch {last}")),
        );
    }
    let first = driver.predates(device)?;
    let message =
        format!("The driver is older than compute capability {device}, which came with CUDA {first}");
    Some(
        Note::new("driver_predates_device", message)
            .fix(format!("Use a driver that provides CUDA {first} or later")),
    )
}

/// Records a cohort's standing. False if it is set aside.
fn takes_part(id: CohortId, cohort: &Cohort, query: &PlanQuery, draft: &mut Draft) -> bool {
    let profile = cohort.profile();
    let mut warn = |note| draft.warnings.add(note, [&id]);
    if cohort.standing.is_ignored() {
        warn(Note::new("node_ignored", "Left out of the plan by the label gpufleet/ignore"));
        return false;
    }
    if let Some(period) = query.seen_within.filter(|_| cohort.standing.unseen) {
        warn(Note::new("node_unseen", format!("Left out of the plan: not heard from within {period}")));
        return false;
    }
    if cohort.standing.silent {
        let message = format!("Not heard from for over {}, and still planned for", Period::SILENCE);
        warn(Note::new("node_silent", message).fix("Restart the agent, or retire the node if it is gone"));
    }
    let faults = profile.faults.iter().join(", ");
    if profile.is_unreadable() {
        let note =
            Note::new("device_unknown", format!("The node's GPUs have never been readable ({faults})"));
        draft.uncovered.add(note.fixes(["mend the node's problems".to_owned(), SET_ASIDE.to_owned()]), [&id]);
        return true;
    }
    if !faults.is_empty() {
        let message = format!(
            "The latest report could not see everything ({faults}); known GPUs are still planned for"
        );
        warn(Note::new("node_degraded", message).fix("Mend the problems that the node's report lists"));
    }
    if profile.has_unknown_gpu(query.vendor) {
        let note = Note::new("device_unknown", "A GPU's capability is unknown");
        draft.uncovered.add(note.fixes(["report its capability".to_owned(), SET_ASIDE.to_owned()]), [&id]);
    }
    true
}

/// What the inventory or the tables leave open about a node's NVIDIA side.
fn doubts(
    profile: &Profile,
    devices: &[Capability],
    driver: Option<&CudaDriver>,
    query: &PlanQuery,
) -> Vec<Note> {
    let mut notes = Vec::new();
    for &device in devices {
        if tables().target(device.plain()).is_none() {
            notes.push(outdated(format!("Compute capability {device}"), "it gets the best older image"));
        }
    }
    let as_newest = "it is treated as the newest that is";
    match (driver, &profile.driver_version) {
        (None, _) if query.toolkit.is_some() => notes.push(
            Note::new("driver_unknown", "The driver is unknown, and is assumed to run this toolkit's cubins")
                .fix("Report the driver's version"),
        ),
        (None, _) => notes.push(
            Note::new("driver_unknown", "The driver is unknown, so the toolkit is a guess")
                .fix("Report the driver's version, or state the toolkit"),
        ),
        (Some(driver), _) if !tables().knows_level(driver.level) => {
            notes.push(outdated(
                format!("A driver that provides CUDA {}", driver.level),
                "only known ISAs are used",
            ));
        }
        (_, Some(version)) if profile.level_is_a_floor() => {
            notes.push(outdated(format!("Driver branch {}", version.branch()), as_newest));
        }
        _ => {}
    }
    if let Some((driver, measured)) = driver.zip(profile.measured_isa)
        && let Some(expected) = tables().highest_isa(driver.level, None)
        && (measured < expected || (measured > expected && tables().knows_level(driver.level)))
    {
        let message = format!(
            "A driver that provides CUDA {} reads PTX up to ISA {expected} by gpufleet's tables, but up to {measured} in the self-test",
            driver.level
        );
        let fix = "Check that libnvidia-ptxjitcompiler is of the driver's version; if so, upgrade gpufleet";
        notes.push(Note::new("tables_contradicted", message).fix(fix));
    }
    if let Some(toolkit) = query.toolkit.filter(|toolkit| tables().toolkit(*toolkit).is_none()) {
        notes.push(outdated(
            format!("CUDA {toolkit}"),
            "it is taken to build what the newest known toolkit does",
        ));
    }
    if let Some(llvm) = query.llvm.filter(|llvm| Some(*llvm) > Llvm::newest_known()) {
        notes.push(outdated(format!("LLVM {llvm}"), as_newest));
    }
    notes
}
