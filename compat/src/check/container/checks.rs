//! Puts an image to the nodes: its platforms, what the runtime makes of it, and then its environments.

use itertools::Itertools;

use super::contents::ContainerContents;
use super::description::{CheckedImage, ContainerImage};
use super::forward_compatibility::LibcudaEffect;
use super::host::{ContainerHost, ContainerRuntime};
use super::requirement::Requirement;
use super::sorting::place_on_path;
use crate::check::Verdict;
use crate::check::causes::Subject;
use crate::check::checked_nodes::{CheckedNodes, Surroundings, VendorGpus};
use crate::check::contents::EnvironmentContents;
use crate::check::explain::FixesWanted;
use crate::check::file_checks::FileChecker;
use crate::check::hosts::BuiltHosts;
use crate::check::judge::judge;
use crate::check::judgement::Judgement;
use crate::check::package_checks::check_packages;
use crate::check::results::BinaryResults;
use crate::check::state::{CheckState, GpusId};
use crate::code::Code;
use crate::finding::{ContainerFix, Fix, Note, RequestFix};
use crate::fleet::{Census, NodeGroups};
use crate::gpu::Vendor;

/// What the runtime does on one group of nodes.
struct Start {
    gpus_id: GpusId,
    obstacles: Vec<Judgement>,
    remarks: Vec<Note>,
}

/// One platform of an image, with the nodes as a job in it sees them.
pub(in crate::check) struct ContainerCheck<'a> {
    contents: &'a ContainerContents<'a>,
    nodes: CheckedNodes<'a>,
    starts: Vec<Start>,
}

impl<'a> ContainerCheck<'a> {
    pub(in crate::check) fn new(contents: &'a ContainerContents<'a>, bare: &CheckedNodes<'a>) -> Self {
        let mut nodes = bare.within(&contents.platform.host_arch, Surroundings::of_image(&contents.stack));
        let requirements = Requirement::all_of(&contents.platform.variables);
        let is_for_nvidia = contents.is_for(Vendor::Nvidia);
        let of_nvidia = nodes.reached().filter(|(_, gpus)| is_for_nvidia && gpus.vendor == Vendor::Nvidia);
        let mut starts = Vec::new();
        for gpus_id in of_nvidia.map(|(gpus_id, _)| gpus_id).collect_vec() {
            let gpus = &nodes.gpus[gpus_id];
            let host = ContainerHost::of(gpus.group, contents.image.is_sif);
            let is_needed = || fails_under_own_driver(contents, &nodes, gpus);
            let effect = contents.libcuda.as_ref().map(|libcuda| libcuda.effect(&host, is_needed));
            let LibcudaEffect { driver, obstacle, remark } = effect.unwrap_or_default();
            let mut start = Start { gpus_id, obstacles: Vec::new(), remarks: Vec::new() };
            for unmet in requirements.iter().filter_map(|requirement| requirement.judge(&host)) {
                match host.runtime {
                    ContainerRuntime::Legacy => start.obstacles.push(unmet),
                    runtime => start.remarks.extend(unenforced(unmet, runtime)),
                }
            }
            let is_refused = start.obstacles.iter().any(|unmet| unmet.verdict == Verdict::Fails);
            start.remarks.extend(remark.filter(|_| !is_refused));
            start.obstacles.extend(obstacle);
            starts.push(start);
            if let Some(driver) = driver {
                nodes.replace_driver(gpus_id, &driver);
            }
        }
        Self { contents, nodes, starts }
    }

    pub(in crate::check) fn run(&'a self, state: &mut CheckState<'a>) {
        let environments = &self.contents.environments;
        let bare = state.enter(&self.nodes);
        self.record_starts(state);
        let hosts = BuiltHosts::of(environments);
        for contents in environments {
            let failures_before = state.results.failure_count();
            FileChecker::check_all(state, contents, &hosts);
            check_packages(state, contents, &hosts);
            if state.results.failure_count() > failures_before {
                self.warn_if_off_path(state, contents);
            }
        }
        for warning in &self.contents.warnings {
            state.warnings.add(warning.clone(), []);
        }
        state.enter(bare);
    }

    fn record_starts(&self, state: &mut CheckState<'a>) {
        let subject = subject_of(self.contents.image);
        let mut results = BinaryResults::default();
        for Start { gpus_id, obstacles, remarks } in &self.starts {
            let gpus = &self.nodes.gpus[*gpus_id];
            for remark in remarks {
                let is_news = remark.code == Code::CudaCompatUsed;
                let findings = if is_news { &mut state.notes } else { &mut state.warnings };
                findings.add(remark.clone(), [&gpus.group_id]);
            }
            if !obstacles.is_empty() {
                state.checked.insert(*gpus_id);
                let oldest = gpus.devices.iter().map(|id| &self.nodes.devices[*id].capability).min();
                state.results.record(&mut results, subject, oldest, gpus.group_id, obstacles.clone());
            }
        }
        state.results.add(subject, results);
    }

    /// An entry point may activate any environment, so all are judged. This says how to leave one out.
    fn warn_if_off_path(&self, state: &mut CheckState<'a>, contents: &EnvironmentContents<'a>) {
        let platform = self.contents.platform;
        let is_on_path = |contents: &EnvironmentContents<'_>| {
            contents.environment.folder.and_then(|folder| place_on_path(folder, platform)).is_some()
        };
        let has_rival = self.contents.environments.iter().any(|other| other.uses_gpus() && is_on_path(other));
        let folder = contents.environment.folder.and_then(|folder| platform.path_of(folder.as_str()));
        if let Some(folder) = folder.filter(|folder| has_rival && !folder.is_empty() && !is_on_path(contents))
        {
            let message = format!("The environment {folder} fails, and is not on the image's PATH");
            let note =
                Note::new(Code::EnvironmentOffPath, message).fix(ContainerFix::Exclude(folder.to_owned()));
            state.warnings.add(note, []);
        }
    }
}

fn subject_of(image: &ContainerImage) -> Subject<'_> {
    Subject { name: &image.name, package: None, is_own: true }
}

fn fails_under_own_driver(
    contents: &ContainerContents<'_>,
    nodes: &CheckedNodes<'_>,
    gpus: &VendorGpus<'_>,
) -> bool {
    gpus.devices.iter().map(|id| &nodes.devices[*id]).any(|device| {
        let files = contents.loaded_files().filter(|file| file.binary.has_code_for(Vendor::Nvidia));
        let of_files = files.map(|file| judge(file.binary, file.loading(), device, FixesWanted::Obvious));
        let compilers = contents.environments.iter().flat_map(|contents| &contents.compilers);
        let of_compilers = compilers.filter_map(|compiler| compiler.judge(device, gpus.surroundings));
        of_files.chain(of_compilers).any(|judgement| {
            matches!(
                judgement.code,
                Some(Code::DriverTooOld | Code::PtxTooNew | Code::CompressionUnsupported)
            )
        })
    })
}

/// `None` for a requirement that is only in doubt.
fn unenforced(unmet: Judgement, runtime: ContainerRuntime) -> Option<Note> {
    let name = if runtime == ContainerRuntime::Cdi { "CDI" } else { "Apptainer" };
    let message = format!("{name} starts the image, but other runtimes would not. {}", unmet.message);
    (unmet.verdict == Verdict::Fails).then(|| Note::new(Code::RequirementUnmet, message))
}

/// Gives a result to the nodes that an image has no platform for: none at all, none that was read, or none with
/// GPU code.
pub(in crate::check) fn check_platforms<'a>(
    state: &mut CheckState<'a>,
    census: &Census<'_>,
    image: &'a ContainerImage,
    containers: &[ContainerContents<'_>],
) -> Vec<CheckedImage> {
    let read = containers.iter().filter(|contents| std::ptr::eq(contents.image, image)).collect_vec();
    // Those with GPU code say which vendor the image is for. An image that has none fails for that.
    let with_code = read.iter().filter(|contents| contents.uses_gpus()).collect_vec();
    let is_for = |vendor| match &with_code[..] {
        [] => read.is_empty(),
        some => some.iter().any(|contents| contents.is_for(vendor)),
    };
    let subject = subject_of(image);
    let mut results = BinaryResults::default();
    for (gpus_id, gpus) in state.nodes.reached().filter(|(_, gpus)| is_for(gpus.vendor)) {
        let arch = &gpus.group.profile().arch;
        let judgement = match image.platforms.iter().find(|platform| platform.host_arch == *arch) {
            Some(_) if with_code.iter().any(|contents| contents.platform.host_arch == *arch) => continue,
            Some(platform) if platform.root.is_some() => {
                let Some(other) = with_code.first().map(|contents| &contents.platform.host_arch) else {
                    continue;
                };
                // As when pip gives an Arm builder the PyTorch for processors.
                let message =
                    format!("Its platform for {arch} hosts has no GPU code, though that for {other} has");
                let fixes =
                    [Fix::InstallForHost(arch.clone()), RequestFix::OnlyHostsOf(other.clone()).into()];
                Judgement::fails(Code::WrongHostArch, message).fixes(fixes)
            }
            Some(_) => Judgement::unknown(
                Code::PlatformUnread,
                format!("Its platform for {arch} hosts was not read"),
            )
            .fix(ContainerFix::ReadPlatform),
            None => {
                let archs = || image.platforms.iter().map(|platform| &platform.host_arch);
                let message = format!("It has no platform for {arch} hosts, only for {}", archs().join(", "));
                let narrow = archs().next().map(|own| Fix::from(RequestFix::OnlyHostsOf(own.clone())));
                let fixes = [Fix::AddHostBuild(arch.clone())].into_iter().chain(narrow);
                Judgement::fails(Code::WrongHostArch, message).fixes(fixes)
            }
        };
        state.has_subject = true;
        state.checked.insert(gpus_id);
        state.results.record(&mut results, subject, None, gpus.group_id, vec![judgement]);
    }
    state.results.add(subject, results);

    let platforms = image.platforms.iter().map(|platform| {
        let of_arch = state.nodes.gpus.iter().filter(|gpus| gpus.group.profile().arch == platform.host_arch);
        let groups: NodeGroups = of_arch.map(|gpus| gpus.group_id).collect();
        CheckedImage {
            name: image.name.clone(),
            digest: image.digest.clone(),
            host_arch: platform.host_arch.clone(),
            is_read: platform.root.is_some(),
            nodes: census.nodes(&groups),
        }
    });
    platforms.collect()
}
