//! Holds a list of targets to what Spack or Nixpkgs takes, by `data/format-limits.csv`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use itertools::Itertools;
use serde::Deserialize;

use super::concerned::{describe_targets, groups_of};
use super::writer::Writer;
use super::{Format, Refusal};
use crate::code::Code;
use crate::finding::{Fix, Note, RequestFix};
use crate::gpu::{Capability, Target, Toolkit, rows};
use crate::plan::{Build, Group};

/// A tool that has its own list of capabilities, and of the toolkits for each.
pub(super) struct PackageManager {
    format: Format,
    /// With the version that the table was read at.
    pub(super) name: &'static str,
}

pub(super) const SPACK: PackageManager =
    PackageManager { format: Format::Spack, name: "Spack, as of its packages v2026.06.0," };
pub(super) const NIXPKGS: PackageManager =
    PackageManager { format: Format::Nix, name: "Nixpkgs, as of mid-2026," };

/// The fix for nodes that the tool takes, but not in one build.
pub(super) const SPLIT_BUILD: &str = "Give these nodes builds of their own, each with a selector";

/// Which of a tool's releases know a capability.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Listed {
    All,
    Recent,
    None,
}

#[derive(Deserialize)]
struct LimitRow {
    format: Format,
    capability: Capability,
    listed: Listed,
    first_toolkit: Option<Toolkit>,
    last_toolkit: Option<Toolkit>,
}

impl LimitRow {
    fn takes(&self, toolkit: Toolkit) -> bool {
        self.first_toolkit.is_none_or(|first| first <= toolkit)
            && self.last_toolkit.is_none_or(|last| toolkit <= last)
    }

    /// The end of the range that `toolkit` is beyond.
    fn bound_against(&self, toolkit: Toolkit) -> String {
        match (self.first_toolkit, self.last_toolkit) {
            (Some(first), _) if toolkit < first => format!("CUDA {first} or later"),
            (_, last) => format!("CUDA {} or earlier", last.unwrap_or(toolkit)),
        }
    }
}

/// The targets of one capability, and the tool's row for it.
struct Limited {
    row: &'static LimitRow,
    targets: Vec<Target>,
}

impl PackageManager {
    pub(super) fn check(
        &self,
        writer: &mut Writer,
        build: &Build,
        targets: &BTreeSet<Target>,
    ) -> Result<(), Refusal> {
        let limited = self.limited(targets);
        self.check_listed(writer, build, &limited)?;
        self.check_toolkit(writer, build, &limited)
    }

    fn limited(&self, targets: &BTreeSet<Target>) -> Vec<Limited> {
        static ROWS: LazyLock<Vec<LimitRow>> =
            LazyLock::new(|| rows(include_str!("../../data/format-limits.csv")));
        let limited = ROWS.iter().filter(|row| row.format == self.format).map(|row| {
            let of_row = targets.iter().filter(|target| target.capability == row.capability);
            Limited { row, targets: of_row.copied().collect() }
        });
        limited.filter(|limited| !limited.targets.is_empty()).collect()
    }

    fn check_listed(&self, writer: &mut Writer, build: &Build, limited: &[Limited]) -> Result<(), Refusal> {
        let lacks = |listed: Listed| {
            let lacking = limited.iter().filter(|limited| limited.row.listed == listed);
            let lacking = lacking.map(|limited| describe_targets(build, &limited.targets)).join(" or ");
            (!lacking.is_empty()).then(|| format!("{} does not know {lacking}", self.name))
        };
        if let Some(cause) = lacks(Listed::None) {
            let refusal = Refusal::new(Code::TargetUnspellable, format!("{cause}."));
            return Err(refusal.fix(RequestFix::ChooseOtherToolkit));
        }
        if let Some(cause) = lacks(Listed::Recent) {
            writer.warn(Code::ToolMayReject, format!("{cause}; use a later one"));
        }
        Ok(())
    }

    /// The value names no toolkit, so it stands if the tool takes it with another that the user may have.
    fn check_toolkit(&self, writer: &mut Writer, build: &Build, limited: &[Limited]) -> Result<(), Refusal> {
        let Some((toolkit, range)) = build.toolkit.zip(build.toolkit_range) else { return Ok(()) };
        let rejected = limited.iter().filter(|limited| !limited.row.takes(toolkit)).collect_vec();
        if rejected.is_empty() {
            return Ok(());
        }
        let describe = |limited: &&Limited| {
            let bound = limited.row.bound_against(toolkit);
            format!("{} only with {bound}", describe_targets(build, &limited.targets))
        };
        let bounds = rejected.iter().map(describe).join(", and ");
        let cause = format!("{} takes {bounds}, but the build is for CUDA {toolkit}", self.name);
        let refusal = Refusal::new(Code::TargetUnspellable, format!("{cause}."));

        let serves_build = |other: &Toolkit| (range.min..=range.max).contains(other);
        let is_taken = |other: &Toolkit| limited.iter().all(|limited| limited.row.takes(*other));
        let Some((first, last)) =
            Toolkit::released().filter(serves_build).filter(is_taken).minmax().into_option()
        else {
            return Err(match toolkit_beyond_drivers(build, &rejected) {
                Some(needed) => refusal.fixes_on(&build.groups, [Fix::UseDriverFrom(needed.level())]),
                None => {
                    let holders = holders(build, &rejected, toolkit);
                    Refusal::new(Code::TargetUnspellable, format!("{cause}.{holders} {SPLIT_BUILD}."))
                }
            });
        };
        let fix = Fix::Rebuild(first..=last, None);
        if writer.query.toolkit.is_some() {
            return Err(refusal.fix(fix));
        }
        writer.note(Note::new(Code::ToolMayReject, cause).fix(fix));
        Ok(())
    }
}

/// A sentence for each set of nodes that keeps the build from the toolkits that the tool wants.
fn holders(build: &Build, rejected: &[&Limited], toolkit: Toolkit) -> String {
    let wants_newer = rejected.iter().any(|limited| limited.row.first_toolkit > Some(toolkit));
    let bound = if wants_newer { "max" } else { "min" };
    let findings = build.limits.iter().filter(|limit| limit.bound == bound).map(|limit| &limit.finding);
    findings.map(|finding| format!(" {} ({}).", finding.message, finding.nodes)).join("")
}

/// The toolkit that the tool wants for some nodes whose own driver is of an older CUDA major.
fn toolkit_beyond_drivers(build: &Build, rejected: &[&Limited]) -> Option<Toolkit> {
    let beyond_drivers = |limited: &&Limited| {
        let first = limited.row.first_toolkit?;
        let is_too_old = |group: &Group| group.driver_cuda.is_some_and(|level| level.major < first.major);
        groups_of(build, &limited.targets).into_iter().any(is_too_old).then_some(first)
    };
    rejected.iter().filter_map(beyond_drivers).max()
}
