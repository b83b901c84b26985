//! The stages of planning, in their order.

use super::findings::PlanFindings;
use super::node_kinds::NodeKinds;
use super::nvidia::BuildNodes;
use super::toolkit_ranges::Toolkits;
use super::{Chart, Plan, PlanQuery, advice, amd, nvidia};
use crate::code::{Code, Subject};
use crate::finding::{Finding, Note};
use crate::fleet::{Census, Fleet, Grouping};
use crate::node::Profile;
use crate::value::{Timestamp, digest};

impl Fleet {
    /// What to build for the nodes that `query` chooses. `now` decides which agents are silent.
    pub fn plan(&self, query: &PlanQuery, now: Timestamp) -> Plan {
        let census = Census::take(self, Grouping::ByClass, query.selector.as_ref(), query.seen_within, now);
        Planned::new(self, &census, query).plan
    }
}

/// The census has applied the query's selector.
pub(crate) fn plan_and_chart(fleet: &Fleet, census: &Census, query: &PlanQuery) -> (Plan, Chart) {
    let Planned { plan, kinds, toolkits, nvidia_nodes } = Planned::new(fleet, census, query);
    let chart = Chart::new(&plan.builds, &nvidia_nodes, &kinds.nvidia, &toolkits, census);
    (plan, chart)
}

/// The findings of the default plan that are about nodes, without the work of choosing its builds.
pub(crate) fn node_findings(census: &Census) -> Vec<Finding> {
    let query = PlanQuery::default();
    let mut findings = PlanFindings::default();
    let kinds = NodeKinds::sort(census, &query, &mut findings);
    // An unknown driver also leaves a device uncovered if only PTX would do for it.
    if kinds.has_unknown_driver() {
        let toolkits = Toolkits::new(&query);
        for (kind, groups) in kinds.nvidia.iter().filter(|(kind, _)| kind.driver.is_none()) {
            nvidia::served_devices(kind, groups, &toolkits, &mut findings);
        }
    }
    let mut found = Vec::new();
    for mut list in [findings.uncovered, findings.warnings] {
        list.retain(|code, id| {
            code.subject() == Subject::Node && !is_explained(code, census.groups[id].profile())
        });
        found.extend(list.finish(census));
    }
    found
}

/// Whether a problem of the node's own report is the cause of a finding, and so tells it better.
fn is_explained(finding: Code, profile: &Profile) -> bool {
    match finding {
        Code::DeviceUnknown => profile.has_import_gap(),
        Code::DriverUnknown => profile.import_gaps().any(|gap| gap == Code::QueryFailed),
        _ => false,
    }
}

/// A plan, and what it was made from.
struct Planned<'a> {
    plan: Plan,
    kinds: NodeKinds,
    toolkits: Toolkits<'a>,
    /// An entry for each of the plan's first builds, which are NVIDIA's.
    nvidia_nodes: Vec<BuildNodes>,
}

impl<'a> Planned<'a> {
    fn new(fleet: &Fleet, census: &Census, query: &'a PlanQuery) -> Self {
        let mut findings = PlanFindings::default();
        let kinds = NodeKinds::sort(census, query, &mut findings);
        if kinds.node_count == 0 {
            findings.warnings.add(Note::of_no_nodes(fleet, query.selector.as_ref()), []);
        }

        let toolkits = Toolkits::new(query);
        let nvidia_nodes = nvidia::split_into_builds(&kinds.nvidia, &toolkits, &mut findings);
        let mut builds = nvidia::builds(&nvidia_nodes, &toolkits, census, &mut findings);
        for (arch, processors) in &kinds.amd {
            builds.push(amd::build(arch, processors, query, census, &mut findings.warnings));
        }

        let uncovered = findings.uncovered.finish(census);
        let toolkit_is_a_guess = query.toolkit.is_none() && kinds.has_unknown_driver();
        let advice = match toolkits.given {
            Some(given) => advice::to_use(&toolkits.all[given], &kinds.nvidia, census),
            None => Vec::new(),
        };
        let mut plan = Plan {
            complete: kinds.node_count > 0 && uncovered.is_empty() && !toolkit_is_a_guess,
            digest: String::new(),
            node_count: kinds.node_count,
            builds,
            portable_ptx: kinds.portable_ptx(query),
            uncovered,
            warnings: findings.warnings.finish(census),
            advice,
        };
        plan.digest = digest(&plan.outline());
        Self { plan, kinds, toolkits, nvidia_nodes }
    }
}
