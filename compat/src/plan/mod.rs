//! The planner. docs/planning.md states its rules.

mod admission;
mod amd;
mod answer;
mod chart;
mod compiler;
mod explain;
mod findings;
mod intake;
mod limits;
mod mends;
mod nvidia;
mod outline;
mod portable;
mod query;
mod upgrade;

use self::admission::Toolkits;
pub use self::answer::{Advice, Build, Finding, Group, HostCompilers, Limit, Plan, ToolkitRange};
pub use self::chart::{Bar, Chart, Fit};
pub(crate) use self::compiler::Targets;
pub(crate) use self::explain::SET_ASIDE;
pub(crate) use self::findings::{Cohorts, Findings, Note};
use self::intake::Intake;
pub(crate) use self::intake::mismatch;
pub(crate) use self::mends::{best_images, driver_upgrade};
pub use self::outline::{BuildOutline, Outline};
pub(crate) use self::portable::common_ptx;
pub(crate) use self::query::switch;
pub use self::query::{Coverage, Features, PlanQuery, PtxChoice};
use crate::census::Census;
use crate::fleet::Fleet;
use crate::time::Timestamp;

/// What every stage of planning adds to.
struct Draft<'a> {
    census: &'a Census<'a>,
    uncovered: Findings,
    warnings: Findings,
}

impl Fleet {
    /// What to build for the nodes that `query` chooses. `now` decides which agents are silent.
    pub fn plan(&self, query: &PlanQuery, now: Timestamp) -> Plan {
        let census = Census::take(self, query.selector.as_ref(), query.seen_within, now);
        self.plan_then(&census, query, |_| ()).0
    }

    /// The census has applied the query's selector. `last` may draw the chart, while its sources are still there.
    pub(crate) fn plan_then<T>(
        &self,
        census: &Census,
        query: &PlanQuery,
        last: fn(&dyn Fn() -> Chart) -> T,
    ) -> (Plan, T) {
        let mut draft = Draft { census, uncovered: Findings::default(), warnings: Findings::default() };
        let intake = Intake::new(query, &mut draft);
        let toolkits = Toolkits::new(query);

        let (mut builds, members) = nvidia::builds(&intake.nvidia, &toolkits, &mut draft);
        builds.extend(
            intake.amd.iter().map(|(arch, processors)| amd::build(arch, processors, query, &mut draft)),
        );
        if intake.node_count == 0 {
            let fix = if self.members.is_empty() {
                "Run gpufleet-agent on a GPU host, or import an inventory"
            } else {
                "Check selector, vendor, host_arch and seen_within against the list of nodes"
            };
            draft.warnings.add(Note::new("no_nodes", "No node with a GPU matches").fix(fix), []);
        }

        let uncovered = draft.uncovered.finish(census);
        let toolkit_is_a_guess = query.toolkit.is_none() && intake.has_unknown_driver();
        let advice =
            toolkits.given.map(|given| upgrade::advice(&intake.nvidia, &toolkits.all[given], census));
        let mut plan = Plan {
            complete: intake.node_count > 0 && uncovered.is_empty() && !toolkit_is_a_guess,
            digest: String::new(),
            node_count: intake.node_count,
            builds,
            portable_ptx: intake.portable_ptx(query),
            uncovered,
            warnings: draft.warnings.finish(census),
            advice: advice.unwrap_or_default(),
        };
        plan.digest = crate::json::digest(&plan.outline());
        let extra = last(&|| Chart::new(&plan.builds, &members, &intake.nvidia, &toolkits, census));
        (plan, extra)
    }
}
