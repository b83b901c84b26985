//! The picture of why: what each toolkit can do for each group of NVIDIA nodes.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::admission::{Admitted, Kind, Toolkits};
use super::findings::Cohorts;
use super::{Build, ToolkitRange};
use crate::census::{Census, NodeSet};
use crate::load::Runs;
use crate::node::Text;
use crate::target::Capability;
use crate::version::{CudaLevel, Toolkit};

/// Groups of NVIDIA nodes, across the toolkits.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chart {
    /// Every released toolkit, ascending, then the query's if it is newer.
    pub toolkits: Vec<Toolkit>,
    /// By build, then by capability and driver.
    pub bars: Vec<Bar>,
}

/// The nodes of one build that have the same capabilities and can use the same toolkits.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bar {
    /// The build's name; `None` if no build serves all their GPUs.
    pub build: Option<String>,
    /// Their GPUs' capabilities, ascending.
    pub capabilities: Vec<Capability>,
    /// The first ten names of those GPUs.
    pub models: Vec<Text>,
    /// From the oldest of their drivers to the newest; `None` if unknown.
    pub drivers: Option<RangeInclusive<CudaLevel>>,
    /// Whether some of those are beyond the tables, and so may provide more.
    pub drivers_may_be_newer: bool,
    /// The toolkits that they admit; `None` if none serves all their GPUs.
    pub range: Option<ToolkitRange>,
    /// What each of the chart's toolkits does for the worst-off of them; `None` where it cannot serve them.
    pub fits: Vec<Option<Fit>>,
    /// The nodes.
    pub nodes: NodeSet,
}

/// How well a toolkit serves some nodes, best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Fit {
    /// It builds the cubins that the query's `coverage` asks for, and their drivers know all that it writes.
    Full,
    /// It builds those cubins, but a driver is older, and loads nothing else of it.
    CubinsOnly,
    /// It builds those cubins, but the drivers are unknown.
    DriverUnknown,
    /// It has only a lower minor's cubin, or PTX.
    Fallback,
}

/// What puts kinds of nodes into one bar. Drivers do not, or a large fleet would have a bar for each.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness<'a> {
    devices: &'a [Capability],
    is_driver_unknown: bool,
    range: Option<(usize, usize)>,
    grades: Vec<Option<Runs>>,
}

/// A kind of node, its cohorts, and the toolkits that it admits.
type Entry<'a> = (&'a Kind, &'a Cohorts, Option<RangeInclusive<usize>>);

impl Chart {
    /// `members` has an entry for each of the first `builds`, which are NVIDIA's.
    pub(super) fn new(
        builds: &[Build],
        members: &[Vec<Admitted>],
        kinds: &BTreeMap<Kind, Cohorts>,
        toolkits: &Toolkits,
        census: &Census,
    ) -> Self {
        let mut all = Vec::new();
        for (build, members) in builds.iter().zip(members) {
            let entries =
                members.iter().map(|member| (&member.kind, member.cohorts, Some(member.range.clone())));
            all.extend(bars(Some(build), entries, toolkits, census));
        }
        // With the toolkits that they could use instead.
        let uncovered = kinds.iter().filter(|(kind, _)| toolkits.range(kind, toolkits.given).is_none());
        let entries = uncovered
            .map(|(kind, cohorts)| (kind, cohorts, toolkits.range(kind, None).map(|(_, range)| range)));
        all.extend(bars(None, entries, toolkits, census));
        Self { toolkits: toolkits.all.iter().map(|compiler| compiler.toolkit).collect(), bars: all }
    }
}

fn bars<'a>(
    build: Option<&Build>,
    entries: impl Iterator<Item = Entry<'a>>,
    toolkits: &Toolkits,
    census: &Census,
) -> Vec<Bar> {
    let mut groups = BTreeMap::<_, (Cohorts, Vec<CudaLevel>)>::new();
    for (kind, cohorts, range) in entries {
        let likeness = Likeness {
            devices: &kind.devices,
            is_driver_unknown: kind.driver.is_none(),
            range: range.map(RangeInclusive::into_inner),
            grades: toolkits.grades(kind),
        };
        let (members, levels) = groups.entry(likeness).or_default();
        members.extend(cohorts);
        levels.extend(kind.driver.as_ref().map(|driver| driver.level));
    }
    let toolkit = |index: usize| toolkits.all[index].toolkit;
    let bar = |(likeness, (cohorts, levels)): (Likeness, (Cohorts, Vec<CudaLevel>))| {
        let (oldest, newest) = (levels.iter().min().copied(), levels.iter().max().copied());
        let fit = |(index, grade): (usize, &Option<Runs>)| {
            grade.map(|grade| match (grade, oldest) {
                (Runs::Native, None) => Fit::DriverUnknown,
                (Runs::Native, Some(level)) if level < toolkit(index).level() => Fit::CubinsOnly,
                (Runs::Native, _) => Fit::Full,
                _ => Fit::Fallback,
            })
        };
        Bar {
            build: build.map(|build| build.name.clone()),
            capabilities: likeness.devices.to_vec(),
            models: census.models(&cohorts, |capability| {
                capability
                    .is_some_and(|c| c.nvidia().is_some_and(|device| likeness.devices.contains(&device)))
            }),
            drivers: oldest.zip(newest).map(|(oldest, newest)| oldest..=newest),
            drivers_may_be_newer: cohorts.iter().any(|id| census.cohorts[*id].profile().level_is_a_floor()),
            range: likeness.range.map(|(min, max)| ToolkitRange { min: toolkit(min), max: toolkit(max) }),
            fits: likeness.grades.iter().enumerate().map(fit).collect(),
            nodes: census.nodes(&cohorts),
        }
    };
    groups.into_iter().map(bar).collect()
}
