//! Names the nodes that hold a build's toolkit where it is.

use std::ops::RangeInclusive;

use super::admission::{Admitted, Toolkits};
use super::compiler::Obstacle;
use super::findings::{Findings, Note};
use super::upgrade::Upgrade;
use super::{Limit, explain};
use crate::census::Census;
use crate::load::Runs;
use crate::target::Capability;

pub(super) fn of_build(
    range: &RangeInclusive<usize>,
    chosen: usize,
    members: &[Admitted],
    toolkits: &Toolkits,
    census: &Census,
) -> Vec<Limit> {
    let [mut max, mut min, mut choice] = <[Findings; 3]>::default();
    let above = Some(range.end() + 1).filter(|index| *index < toolkits.all.len());
    let below = range.start().checked_sub(1);
    for member in members {
        let falls_short = |index: usize, device: Capability| {
            toolkits.grade(index, device, member.kind.driver.as_ref()).is_none_or(|grade| grade > member.bar)
        };
        for &device in &member.kind.devices {
            if let Some(above) = above.filter(|index| falls_short(*index, device)) {
                max.add(upper_end(member, device, above, toolkits), member.cohorts);
            }
            if below.is_some_and(|index| falls_short(index, device)) {
                min.add(lower_end(member, device, *range.start(), toolkits), member.cohorts);
            }
        }
        if toolkits.given.is_none()
            && chosen < *range.end()
            && let Some(note) = oldest_driver(member, chosen + 1, *range.end(), toolkits)
        {
            choice.add(note, member.cohorts);
        }
    }
    let limits = |(bound, findings): (&'static str, Findings)| {
        findings.finish(census).into_iter().map(move |finding| Limit { bound: bound.to_owned(), finding })
    };
    [("max", max), ("min", min), ("toolkit", choice)].into_iter().flat_map(limits).collect()
}

fn lower_end(member: &Admitted, device: Capability, oldest: usize, toolkits: &Toolkits) -> Note {
    let needed = match member.bar {
        _ if toolkits.query.features().need_suffix_on(device) => "target with the features asked for",
        Runs::Native if !toolkits.query.is_minimal() => "native target",
        Runs::Jit => "usable PTX",
        _ => "cubin",
    };
    let oldest = toolkits.all[oldest].toolkit;
    Note::new(
        "device_too_new",
        format!("CUDA before {oldest} has no {needed} for compute capability {device}"),
    )
}

fn upper_end(member: &Admitted, device: Capability, above: usize, toolkits: &Toolkits) -> Note {
    let (kind, compiler) = (&member.kind, &toolkits.all[above]);
    // A toolkit that still serves the device, but in a worse way, has dropped its target.
    let cause = compiler.serve(device, kind.driver.as_ref()).err().unwrap_or(Obstacle::DeviceDropped);
    let step = match Upgrade::to_use(kind, compiler) {
        Some(upgrade) => upgrade.step(),
        None => "retire these nodes or give them a build of their own".to_owned(),
    };
    explain::obstacle(cause, kind, device, compiler).fix(format!("To use CUDA {}, {step}", compiler.toolkit))
}

/// The note for a member whose driver is older than the toolkit at `next`.
fn oldest_driver(member: &Admitted, next: usize, newest: usize, toolkits: &Toolkits) -> Option<Note> {
    let (next, newest) = (toolkits.all[next].toolkit, toolkits.all[newest].toolkit);
    let level =
        member.kind.driver.as_ref().map(|driver| driver.level).filter(|level| *level < next.level())?;
    let upgrade = Upgrade::to_match(&member.kind, next);
    let upgrade = upgrade.map(|upgrade| format!("for CUDA {next}, {}", upgrade.step()));
    let cubins_only = format!("ask for a toolkit up to {newest}, of which these nodes load cubins only");
    let message = format!("The driver provides CUDA {level}, which is older than CUDA {next}");
    Some(Note::new("oldest_driver", message).fixes(upgrade.into_iter().chain([cubins_only])))
}
