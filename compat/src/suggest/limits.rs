//! Says why newer variants do not run, and what a driver upgrade would allow.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::hosts::HostNodes;
use crate::catalog::{Host, Obstacle, Prebuilt, Variant};
use crate::code::Code;
use crate::finding::{Findings, Fix, Note};
use crate::gpu::tables;

impl Obstacle {
    fn code(&self) -> Code {
        match self {
            Self::NoBuildFor(_) | Self::NotForJetson => Code::WrongHostArch,
            Self::NoCode(_) => Code::NoKernelImage,
            Self::CannotCompile(_) => Code::CompilerLacksDevice,
            Self::Dependency(..) => Code::LibraryHazard,
            Self::DriverTooOld | Self::DriverTooOldForDependency(_) => Code::DriverTooOld,
        }
    }

    /// What is wrong with some variants, as the words before their list.
    fn problem(&self) -> String {
        match self {
            Self::NoBuildFor(arch) => format!("These builds are not known for {arch} hosts"),
            Self::NotForJetson => "These builds are not for this Jetson".to_owned(),
            Self::NoCode(device) => format!("These builds have no code for compute capability {device}"),
            Self::CannotCompile(device) => {
                format!("These builds cannot compile for compute capability {device}")
            }
            Self::Dependency(name, device) => {
                format!("These builds bring a {name} that fails on compute capability {device}")
            }
            Self::DriverTooOld => "These builds need a newer driver".to_owned(),
            Self::DriverTooOldForDependency(name) => {
                format!("These builds bring a {name} that needs a newer driver")
            }
        }
    }
}

/// `better` are the variants that were not chosen although they come first.
pub(super) fn limits(better: &'static [Variant], hosts: &[HostNodes<'_>]) -> Findings {
    let mut limits = Findings::default();
    for (host, groups) in hosts {
        for (obstacle, message) in refusals(better, host) {
            limits.add(Note::new(obstacle.code(), message), *groups);
        }
    }
    limits
}

/// Each obstacle that some of `variants` have on `host`, with a sentence that lists them.
fn refusals(variants: &'static [Variant], host: &Host) -> BTreeMap<Obstacle, String> {
    let mut refused = BTreeMap::<_, Vec<_>>::new();
    for variant in variants {
        if let Err(obstacle) = variant.fit(host) {
            refused.entry(obstacle).or_default().push(variant);
        }
    }
    let with_sentence = |(obstacle, own): (Obstacle, Vec<_>)| {
        let sentence = format!("{}: {}", obstacle.problem(), as_ranges(&own, variants));
        (obstacle, sentence)
    };
    refused.into_iter().map(with_sentence).collect()
}

/// As `2.12.1 to 2.16.0 for cu132; 2.11.0 for cu128`. `listed` are some of `all`, and a range has no gap in `all`.
fn as_ranges(listed: &[&Variant], all: &[Variant]) -> String {
    let flavour = |variant: &Variant| (!variant.is_image()).then(|| variant.flavour());
    let is_listed = |variant: &Variant| listed.iter().any(|own| std::ptr::eq(*own, variant));
    let mut ranges = Vec::new();
    for name in listed.iter().map(|variant| flavour(variant)).unique() {
        let releases = all.iter().filter(|variant| flavour(variant) == name).collect_vec();
        let suffix = name.map(|name| format!(" for {name}")).unwrap_or_default();
        for run in releases.split(|variant| !is_listed(variant)).filter(|run| !run.is_empty()) {
            let ends = [run.last(), run.first()].into_iter().flatten().map(|variant| &variant.version);
            ranges.push(format!("{}{suffix}", ends.dedup().join(" to ")));
        }
    }
    ranges.join("; ")
}

/// For the best of `better` that only drivers stand in the way of.
pub(super) fn upgrades(better: &'static [Variant], hosts: &[HostNodes<'_>]) -> Findings {
    let upgrades_for = |variant: &'static Variant| {
        let refusing =
            hosts.iter().filter_map(|(host, groups)| Some((variant.fit(host).err()?, host, groups)));
        let refusing = refusing.collect_vec();
        if refusing.iter().any(|(obstacle, ..)| !obstacle.is_of_driver()) {
            return None;
        }
        let mut upgrades = Findings::default();
        for (_, host, groups) in refusing {
            upgrades.add(allowing(variant, host)?, *groups);
        }
        Some(upgrades)
    };
    better.iter().find_map(upgrades_for).unwrap_or_default()
}

fn allowing(variant: &'static Variant, host: &Host) -> Option<Note> {
    let note = Note::new(Code::DriverTooOld, format!("{variant} needs a newer driver"));
    Some(note.fix(Fix::UpgradeDriver(variant.least_driver(host)?)))
}

/// For a host on which no variant runs.
pub(super) fn why_uncovered(package: Prebuilt, host: &Host) -> Note {
    let variants = package.variants();
    let nearest = refusals(variants, host).pop_last().map(|(_, sentence)| sentence).unwrap_or_default();
    let message = format!("No build in gpufleet's table runs there. {nearest}");
    if let Some(upgrade) = variants.iter().filter_map(|variant| variant.least_driver(host)).min() {
        return Note::new(Code::DriverTooOld, message).fix(Fix::UpgradeDriver(upgrade));
    }
    if let Some(device) = host.devices.iter().find(|device| tables().target(device.plain()).is_none()) {
        let message =
            format!("Compute capability {device} is not in gpufleet's tables, so no build is known for it");
        return Note::new(Code::TablesOutdated, message).fix(Fix::UpgradeGpufleet);
    }
    let runs_alone = |device| {
        let alone = Host { devices: vec![device], ..host.clone() };
        variants.iter().any(|variant| variant.runs_on(&alone))
    };
    if host.devices.iter().copied().all(runs_alone) {
        let devices = host.devices.iter().join(" and ");
        let message = format!("No one build in gpufleet's table runs on compute capability {devices}");
        return Note::new(Code::NoPrebuilt, message).fix(Fix::SeparateGpus);
    }
    Note::new(Code::NoPrebuilt, message).fix(Fix::SetNodesAside)
}
