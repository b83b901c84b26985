//! Judges what is no file's: the compilers that packages use at run time, variants that they lack, and hazards.

use super::causes::Subject;
use super::checked_nodes::VendorGpus;
use super::contents::EnvironmentContents;
use super::environment::{MissingVariant, RunTimeCompiler};
use super::hosts::BuiltHosts;
use super::judgement::Judgement;
use super::results::BinaryResults;
use super::state::{CheckState, GpusId, wrong_host_arch};
use super::{Package, Verdict};
use crate::code::Code;
use crate::finding::{LibraryFix, Note};
use crate::gpu::Vendor;
use crate::value::HostArch;

pub(super) fn check_packages<'a>(
    state: &mut CheckState<'a>,
    contents: &EnvironmentContents<'a>,
    hosts: &BuiltHosts<'_>,
) {
    let arch = contents.environment.host_arch();
    for compiler in &contents.compilers {
        check_compiler(state, compiler, arch, hosts);
    }
    for variant in &contents.missing_variants {
        fail_variant(state, variant, arch);
    }
    check_hazards(state, contents, arch);
    if let Some((torch, "cpu", _)) = contents.environment.torch() {
        let message = format!("{} is built for CPUs only, and uses no GPU", torch.title());
        let fix = LibraryFix::Install("its build for CUDA or ROCm, if it should use a GPU".to_owned());
        state.warnings.add(Note::new(Code::CpuBuild, message).fix(fix), []);
    }
}

fn subject_of(package: &Package) -> Subject<'_> {
    Subject { name: &package.name, package: Some(package), is_own: false }
}

/// Those of a vendor on hosts of `arch`.
fn gpus_of<'a>(
    state: &CheckState<'a>,
    vendor: Vendor,
    arch: Option<&HostArch>,
) -> Vec<(GpusId, &'a VendorGpus<'a>)> {
    let all = state.nodes.reached();
    all.filter(|(_, gpus)| {
        gpus.vendor == vendor && arch.is_none_or(|arch| *arch == gpus.group.profile().arch)
    })
    .collect()
}

fn check_compiler<'a>(
    state: &mut CheckState<'a>,
    compiler: &RunTimeCompiler<'a>,
    arch: Option<&HostArch>,
    hosts: &BuiltHosts<'_>,
) {
    let subject = subject_of(compiler.package);
    let mut results = BinaryResults::default();
    state.has_subject = true;
    for (gpus_id, gpus) in gpus_of(state, Vendor::Nvidia, None) {
        let profile = gpus.group.profile();
        let mut found_by_device = Vec::new();
        if let Some(own) = arch.filter(|own| **own != profile.arch) {
            if hosts.has_environment_for(&profile.arch) {
                continue;
            }
            found_by_device.push((None, wrong_host_arch(own, &profile.arch, false)));
        } else {
            for device in gpus.devices.iter().map(|id| &state.nodes.devices[*id]) {
                let judgement = compiler.judge(device, gpus.surroundings);
                found_by_device.extend(judgement.map(|judgement| (Some(&device.capability), judgement)));
            }
            let unknown = gpus.has_unknown_gpu.then(|| Note::unknown_capability(profile));
            found_by_device.extend(unknown.map(|note| (None, Judgement::of_note(Verdict::Unknown, note))));
        }
        for (device, judgement) in found_by_device {
            if compiler.is_optional() && device.is_some() && judgement.verdict == Verdict::Fails {
                let message = format!(
                    "An optional part of {} is not available. {}",
                    compiler.package.title(),
                    judgement.message
                );
                state.notes.add(
                    Note { fixes: judgement.fixes, ..Note::new(Code::OptionalPart, message) },
                    [&gpus.group_id],
                );
                continue;
            }
            state.checked.insert(gpus_id);
            let found = [judgement].into_iter().chain(gpus.breakage.iter().cloned()).collect();
            state.results.record(&mut results, subject, device, gpus.group_id, found);
        }
    }
    state.results.add(subject, results);
}

fn fail_variant<'a>(state: &mut CheckState<'a>, variant: &MissingVariant<'a>, arch: Option<&HostArch>) {
    let MissingVariant { package, vendor, wanted } = variant;
    let message = format!("It has no library for {wanted}, which the environment's PyTorch is built for");
    let fix = LibraryFix::Install(format!(
        "a release of {} that has one, or a PyTorch for a version that it has",
        package.name
    ));
    let judgement = Judgement::fails(Code::VariantMissing, message).fix(fix);
    let mut results = BinaryResults::default();
    state.has_subject = true;
    for (gpus_id, gpus) in gpus_of(state, *vendor, arch) {
        state.checked.insert(gpus_id);
        state.results.record(&mut results, subject_of(package), None, gpus.group_id, vec![judgement.clone()]);
    }
    state.results.add(subject_of(package), results);
}

fn check_hazards<'a>(
    state: &mut CheckState<'a>,
    contents: &EnvironmentContents<'a>,
    arch: Option<&HostArch>,
) {
    for (gpus_id, gpus) in gpus_of(state, Vendor::Nvidia, arch) {
        if !state.checked.contains(&gpus_id) {
            continue;
        }
        let (failures, notes) = contents.hazards.on(gpus.group.profile());
        for (package, mut note) in notes {
            let path = package.map_or("", |package| package.name.as_str());
            let mut devices = gpus.devices.iter().map(|id| &state.nodes.devices[*id].capability);
            let reason = devices.find_map(|device| {
                state.results.policy.accept(package, path, note.code.as_str(), Some(device))
            });
            if let Some(reason) = reason {
                note = Note::new(note.code, format!("{}. The policy accepts it: {reason}", note.message));
            }
            state.warnings.add(note, [&gpus.group_id]);
        }
        // A hazard may come of any of a node's GPUs, so it is put to the oldest.
        let device = gpus.devices.iter().map(|id| &state.nodes.devices[*id].capability).min();
        for (name, package, judgement) in failures {
            let subject = package.map_or(Subject { name, package, is_own: true }, subject_of);
            let mut results = BinaryResults::default();
            state.results.record(&mut results, subject, device, gpus.group_id, vec![judgement]);
            state.results.add(subject, results);
        }
    }
}
