//! Puts each file of an environment to the GPUs that it is for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::amd_workarounds::amd_workarounds;
use super::causes::Subject;
use super::checked_nodes::{DeviceId, VendorGpus};
use super::contents::EnvironmentContents;
use super::device_load::CheckedDevice;
use super::environment::{FileUse, MissingLibrary, is_known_prebuilt};
use super::explain::{FixesWanted, orin_warning};
use super::hosts::BuiltHosts;
use super::judge::judge;
use super::judgement::Judgement;
use super::prebuilt::for_prebuilt;
use super::results::{BinaryResults, Detail};
use super::state::{CheckState, wrong_host_arch};
use super::{Binary, Loading, NotJudged, UnusedTarget, Verdict};
use crate::code::Code;
use crate::finding::Note;
use crate::gpu::{AnyTarget, Vendor};
use crate::toolchain::Features;
use crate::value::HostArch;

/// The files of one environment, on their way through the nodes.
pub(super) struct FileChecker<'a, 's> {
    state: &'s mut CheckState<'a>,
    contents: &'s EnvironmentContents<'a>,
    hosts: &'s BuiltHosts<'a>,
    /// `None` unless a framework decides them.
    vendors: Option<BTreeSet<Vendor>>,
    /// The environment's, if it is installed.
    arch: Option<&'a HostArch>,
    /// How each file, by its index, loads on each device.
    loads: HashMap<(usize, DeviceId), Judgement>,
}

impl<'a, 's> FileChecker<'a, 's> {
    pub(super) fn check_all(
        state: &'s mut CheckState<'a>,
        contents: &'s EnvironmentContents<'a>,
        hosts: &'s BuiltHosts<'a>,
    ) {
        let (vendors, arch) = (contents.environment.vendors(), contents.environment.host_arch());
        let mut checker = Self { state, contents, hosts, vendors, arch, loads: HashMap::new() };
        for (index, file) in contents.files.iter().enumerate() {
            if let Some(part) = file.part {
                checker.state.results.policy.mark_used(part);
            }
            let has_gpu_code = file.binary.has_gpu_code();
            match &file.unloaded {
                Some(reason) if has_gpu_code => checker.leave_unjudged(file, reason.clone()),
                None if has_gpu_code || !contents.missing_libraries[index].is_empty() => {
                    checker.state.has_subject = true;
                    checker.check_file(index)
                }
                None if Vendor::ALL.into_iter().any(|vendor| checker.seeks_linked(index, vendor)) => {
                    checker.check_file(index)
                }
                _ => {}
            }
        }
    }

    fn leave_unjudged(&mut self, file: &FileUse<'_>, reason: String) {
        self.state.not_judged.push(NotJudged { binary: file.binary.name.clone(), reason });
    }

    /// With the preset `linked`, a file outside an environment needs its libraries even if it has no kernels.
    fn seeks_linked(&self, index: usize, vendor: Vendor) -> bool {
        self.contents.environment.folder.is_none()
            && self.state.requirements.seeks_linked(self.contents.files[index].binary, vendor)
    }

    fn is_for_vendor(&self, index: usize, vendor: Vendor) -> bool {
        let binary = self.contents.files[index].binary;
        let is_served = binary.environment.is_none()
            || self.vendors.as_ref().is_none_or(|vendors| vendors.contains(&vendor));
        let needs_its_library = || {
            self.contents.missing_libraries[index].iter().any(|library| library.vendor() == vendor)
                || self.seeks_linked(index, vendor)
        };
        is_served && (binary.has_code_for(vendor) || (!binary.has_gpu_code() && needs_its_library()))
    }

    fn check_file(&mut self, index: usize) {
        let file = &self.contents.files[index];
        let (binary, nodes) = (file.binary, self.state.nodes);
        let subject = subject_of(file);
        let (built, unchecked) = self.state.requirements.of(binary);
        for soname in unchecked {
            let message = format!("Agents do not look for {soname}, so it is not checked");
            self.state.warnings.add(Note::new(Code::LibraryUnchecked, message), []);
        }
        let mut results = BinaryResults::default();
        let mut judged_devices = BTreeSet::new();
        let mut is_passed_over = false;
        let mut knows_every_gpu = true;
        // A package's lone fatbin is of no use where the rest of the package does not run.
        let own_arch = binary.host_arch.as_ref().or(self.arch.filter(|_| !subject.is_own));
        for (gpus_id, gpus) in nodes.reached() {
            let arch = &gpus.group.profile().arch;
            let other_host = own_arch.filter(|own| *own != arch);
            let has_own_build = match file.package {
                Some(package) if package.is_installed => self.hosts.has_environment_for(arch),
                _ => self.hosts.has_file_for(gpus.vendor, arch),
            };
            if !self.is_for_vendor(index, gpus.vendor) || (other_host.is_some() && has_own_build) {
                continue;
            }
            if let Some(own) = other_host {
                self.state.checked.insert(gpus_id);
                let found = vec![wrong_host_arch(own, arch, subject.is_own)];
                self.state.results.record(&mut results, subject, None, gpus.group_id, found);
                continue;
            }
            let mut obstacles = self.state.obstacles_on_node(gpus_id, &built);
            let of_linking = self.judge_linking(index, gpus);
            for &id in &gpus.devices {
                let found =
                    self.judge_on_device(index, id, gpus).into_iter().chain(of_linking.clone()).collect_vec();
                if !self.counts_on_device(index, id, &found, gpus) {
                    is_passed_over = true;
                } else if !found.is_empty()
                    || (!obstacles.is_empty() && self.seeks_linked(index, gpus.vendor))
                {
                    judged_devices.insert(id);
                    self.state.checked.insert(gpus_id);
                    let found = found.into_iter().chain(obstacles.iter().cloned()).collect();
                    self.state.results.record(
                        &mut results,
                        subject,
                        Some(&nodes.devices[id].capability),
                        gpus.group_id,
                        found,
                    );
                }
            }
            if gpus.has_unknown_gpu && binary.has_gpu_code() {
                knows_every_gpu = false;
                self.state.checked.insert(gpus_id);
                obstacles.insert(
                    0,
                    Judgement::of_note(Verdict::Unknown, Note::unknown_capability(gpus.group.profile())),
                );
                self.state.results.record(&mut results, subject, None, gpus.group_id, obstacles);
            }
        }
        if let Some(part) = file.part.filter(|_| is_passed_over) {
            self.state.has_passed_over = true;
            let place = if results.is_empty() { "" } else { "on some GPUs: " };
            self.leave_unjudged(file, format!("{place}{}", part.reason));
        } else if results.is_empty()
            && nodes.reached().next().is_some()
            && subject.is_own
            && binary.has_gpu_code()
        {
            let message =
                format!("{} is for none of the nodes, by its GPU vendor or host architecture", binary.name);
            self.state.warnings.add(Note::new(Code::BinaryUnchecked, message), []);
        }
        if knows_every_gpu && may_be_own(file) && self.state.results.detail == Detail::Everything {
            self.list_unused(binary, judged_devices);
        }
        self.state.results.add(subject, results);
    }

    /// Its summary names all that the package lacks, since only one file speaks for a package.
    fn judge_linking(&self, index: usize, gpus: &VendorGpus<'_>) -> Option<Judgement> {
        let on_node = |libraries: &[MissingLibrary<'_>]| {
            let of_vendor = libraries.iter().copied().filter(|library| library.vendor() == gpus.vendor);
            MissingLibrary::judge(&of_vendor.collect_vec(), gpus.surroundings)
        };
        let own = on_node(&self.contents.missing_libraries[index])?;
        let of_package = on_node(&self.contents.missing_of_package(self.contents.files[index].package));
        match of_package.filter(|all| all.code == own.code && all.fixes == own.fixes) {
            Some(all) => Some(own.summarized(all.message)),
            None => Some(own),
        }
    }

    /// How a file's own code loads, whatever the node's other GPUs.
    fn load(&mut self, index: usize, id: DeviceId) -> &Judgement {
        let file = &self.contents.files[index];
        let device = &self.state.nodes.devices[id];
        self.loads.entry((index, id)).or_insert_with(|| {
            if let Some(failure) = file.limit_on(&device.capability) {
                return failure;
            }
            // The features that a query asks for are those of the user's own kernels.
            let plain =
                CheckedDevice::new(device.capability.clone(), device.driver.clone(), Features::Baseline);
            let device = if may_be_own(file) { device } else { &plain };
            let results = &self.state.results;
            let needs_words = results.detail != Detail::Outcomes;
            let fixes = if needs_words && may_be_own(file) { FixesWanted::All } else { FixesWanted::Obvious };
            let judgement = judge(file.binary, file.loading(), device, fixes);
            // A package's failure may get another code with its words, and a policy may accept that one.
            if subject_of(file).is_own || (!needs_words && results.policy.accepts_nothing()) {
                judgement
            } else {
                for_prebuilt(judgement, file, device, may_be_own(file))
            }
        })
    }

    /// `None` for a file that only needs libraries.
    fn judge_on_device(&mut self, index: usize, id: DeviceId, gpus: &VendorGpus<'_>) -> Option<Judgement> {
        let binary = self.contents.files[index].binary;
        if !binary.has_gpu_code() {
            return None;
        }
        let devices = &self.state.nodes.devices;
        let mut judgement = self.load(index, id).clone();
        if judgement.verdict != Verdict::Fails {
            if let Some(note) = orin_warning(binary, &devices[id]) {
                let note = if subject_of(&self.contents.files[index]).is_own { note } else { note.fixes([]) };
                self.state.warnings.add(note, [&gpus.group_id]);
            }
        } else if let Some(failed) = devices[id].capability.amd() {
            let of_node = gpus.devices.iter().map(|id| &devices[*id]).collect_vec();
            judgement.fixes.add_alternatives(amd_workarounds(binary, failed, &of_node));
        }
        Some(judgement)
    }

    /// Whether the package depends on the file there. If an optional one does not run, that is noted.
    fn counts_on_device(
        &mut self,
        index: usize,
        id: DeviceId,
        found: &[Judgement],
        gpus: &VendorGpus<'_>,
    ) -> bool {
        let file = &self.contents.files[index];
        let is_for_device = file.is_for(&self.state.nodes.devices[id].capability);
        let runs = is_for_device && found.iter().all(|judgement| judgement.verdict < Verdict::Unknown);
        if let Some(part) = file.part.filter(|_| file.loading() == Loading::Optional && !runs) {
            let owner = file.package.map_or_else(|| file.binary.name.to_string(), |package| package.title());
            let is_certain =
                !is_for_device || found.iter().any(|judgement| judgement.verdict == Verdict::Fails);
            let is_not = if is_certain { "is not" } else { "may not be" };
            let message = format!("An optional part of {owner} {is_not} available: {}", part.reason);
            self.state.notes.add(Note::new(Code::OptionalPart, message), [&gpus.group_id]);
            return false;
        }
        is_for_device && (!file.is_alternative || self.best_alternative(index, id, gpus) == Some(index))
    }

    /// Among like ones the last, which is built with the newest toolkit.
    fn best_alternative(&mut self, index: usize, id: DeviceId, gpus: &VendorGpus<'_>) -> Option<usize> {
        let files = &self.contents.files;
        let is_rival = |other: &FileUse<'_>| {
            other.is_alternative
                && other.unloaded.is_none()
                && other.choice() == files[index].choice()
                && other.binary.host_arch == files[index].binary.host_arch
                && other.binary.has_code_for(gpus.vendor)
        };
        let rivals = files.iter().positions(is_rival).collect_vec();
        rivals.into_iter().rev().min_by_key(|rival| self.load(*rival, id).verdict)
    }

    fn list_unused(&mut self, binary: &Binary, devices: BTreeSet<DeviceId>) {
        let devices = devices.into_iter().map(|id| &self.state.nodes.devices[id]).collect_vec();
        let vendors: BTreeSet<_> = devices.iter().map(|device| device.capability.vendor()).collect();
        let fatbins = vendors.into_iter().flat_map(|vendor| binary.code_for(vendor)).collect_vec();
        let pairs = devices.iter().cartesian_product(&fatbins);
        let used: BTreeSet<_> = pairs.flat_map(|(device, fatbin)| device.uses(fatbin)).collect();
        let mut sizes = BTreeMap::<&AnyTarget, u64>::new();
        for image in fatbins.iter().flat_map(|fatbin| &fatbin.images) {
            if let Some(target) = image.loadable().filter(|target| !used.contains(target)) {
                let size = sizes.entry(target).or_default();
                *size = size.saturating_add(image.bytes);
            }
        }
        self.state.unused.extend(sizes.into_iter().map(|(target, bytes)| UnusedTarget {
            binary: binary.name.clone(),
            target: target.clone(),
            bytes: (bytes > 0).then_some(bytes),
        }));
    }
}

fn subject_of<'a>(file: &FileUse<'a>) -> Subject<'a> {
    let is_own = file.package.is_none_or(|package| package.is_local);
    Subject { name: &file.binary.name, package: file.package, is_own }
}

/// A wheel that is not installed may come from the user's own pipeline.
fn may_be_own(file: &FileUse<'_>) -> bool {
    file.package.is_none_or(|package| {
        package.is_local || !(package.is_installed || package.is_conda || is_known_prebuilt(package))
    })
}
