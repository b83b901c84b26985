//! Which toolkits each kind of NVIDIA node admits, and the fewest builds that follow.

use std::ops::RangeInclusive;

use super::PlanQuery;
use super::compiler::Compiler;
use super::findings::Cohorts;
use crate::load::{CudaDriver, Runs};
use crate::node::HostArch;
use crate::tables::tables;
use crate::target::Capability;

/// What no build can cross.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Platform {
    pub(super) tegra: bool,
    pub(super) arch: HostArch,
}

/// All that the planner reads of an NVIDIA node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Kind {
    pub(super) platform: Platform,
    /// Ascending.
    pub(super) devices: Vec<Capability>,
    pub(super) driver: Option<CudaDriver>,
}

/// Nodes of one kind, with the toolkits that they admit.
pub(super) struct Admitted<'a> {
    /// Narrowed to the devices that can be served.
    pub(super) kind: Kind,
    pub(super) cohorts: &'a Cohorts,
    /// How the worst-off device runs under each admitted toolkit, at worst.
    pub(super) bar: Runs,
    /// Indices into `Toolkits::all`.
    pub(super) range: RangeInclusive<usize>,
}

/// The toolkits to choose from.
pub(super) struct Toolkits<'a> {
    /// Every released toolkit, ascending, then the query's if it is newer.
    pub(super) all: Vec<Compiler<'a>>,
    /// The index of the query's toolkit.
    pub(super) given: Option<usize>,
    pub(super) query: &'a PlanQuery,
}

impl<'a> Toolkits<'a> {
    pub(super) fn new(query: &'a PlanQuery) -> Self {
        let unreleased = query.toolkit.filter(|toolkit| tables().toolkit(*toolkit).is_none());
        let all: Vec<_> = tables().toolkits().chain(unreleased).map(|t| Compiler::new(t, query)).collect();
        let given = all.iter().position(|compiler| Some(compiler.toolkit) == query.toolkit);
        Self { all, given, query }
    }

    /// Those that a plan may use.
    pub(super) fn candidates(&self) -> &[Compiler<'a>] {
        self.given.map_or(&self.all, |given| &self.all[given..=given])
    }

    /// How `device` runs, as far as the query tells ways apart.
    pub(super) fn grade(
        &self,
        index: usize,
        device: Capability,
        driver: Option<&CudaDriver>,
    ) -> Option<Runs> {
        match self.all[index].serve(device, driver).ok()?.runs {
            Runs::Compatible if self.query.is_minimal() => Some(Runs::Native),
            runs => Some(runs),
        }
    }

    /// How the kind's worst-off device runs under each toolkit.
    pub(super) fn grades(&self, kind: &Kind) -> Vec<Option<Runs>> {
        let worst = |index| {
            let grade = |device: &Capability| self.grade(index, *device, kind.driver.as_ref());
            kind.devices.iter().map(grade).collect::<Option<Vec<_>>>()?.into_iter().max()
        };
        (0..self.all.len()).map(worst).collect()
    }

    /// The toolkits around `anchor` that serve the kind's worst-off device as well as `anchor` does. With no
    /// anchor, those that serve it best. They form one run, since each cause of a worse way holds from some
    /// toolkit on, or up to one.
    pub(super) fn range(&self, kind: &Kind, anchor: Option<usize>) -> Option<(Runs, RangeInclusive<usize>)> {
        let grades = self.grades(kind);
        let bar = match anchor {
            Some(anchor) => grades[anchor]?,
            None => *grades.iter().flatten().min()?,
        };
        let anchor = anchor.or_else(|| grades.iter().rposition(|grade| *grade == Some(bar)))?;
        let admits = |index: &usize| grades[*index].is_some_and(|grade| grade <= bar);
        let lowest = (0..=anchor).rev().take_while(admits).last()?;
        let highest = (anchor..grades.len()).take_while(admits).last()?;
        Some((bar, lowest..=highest))
    }

    /// The query's toolkit, or the newest in `range` that no driver is older than, or else the lowest.
    pub(super) fn choose(&self, range: &RangeInclusive<usize>, members: &[Admitted]) -> usize {
        let oldest = members.iter().filter_map(|member| member.kind.driver.as_ref()).map(|d| d.level).min();
        let no_driver_is_older =
            |index: &usize| oldest.is_none_or(|level| self.all[*index].toolkit.level() <= level);
        self.given.or_else(|| range.clone().rfind(no_driver_is_older)).unwrap_or(*range.start())
    }
}

/// Splits one platform's nodes into the fewest sets that each share a toolkit, newest first: take the highest
/// lower bound and every node that admits it, and repeat.
pub(super) fn split(mut rest: Vec<Admitted>) -> Vec<(RangeInclusive<usize>, Vec<Admitted>)> {
    let mut sets = Vec::new();
    while let Some(lowest) = rest.iter().map(|member| *member.range.start()).max() {
        let members: Vec<_> = rest.extract_if(.., |member| member.range.contains(&lowest)).collect();
        let highest = members.iter().map(|member| *member.range.end()).min().unwrap_or(lowest);
        sets.push((lowest..=highest, members));
    }
    sets
}
