//! Every answer about a fleet at once, for the cost of one pass over its nodes.

use super::{Matrix, Problems, Summary};
use crate::catalog::Prebuilt;
use crate::finding::{Findings, driver_mismatch};
use crate::fleet::{Census, Fleet, Grouping, NodeGroups, NodeSet};
use crate::libraries::{Libraries, LibraryQuery};
use crate::node::Profile;
use crate::plan::{Chart, Plan, PlanQuery, plan_and_chart};
use crate::suggest::{SuggestQuery, Suggestion, suggest};
use crate::value::{Text, Timestamp};

/// What a dashboard shows. Each part equals the answer to its own question.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overview {
    /// What to build.
    pub plan: Plan,
    /// Why its toolkits are what they are.
    pub chart: Chart,
    /// The head count.
    pub summary: Summary,
    /// The nodes by capability and driver.
    pub matrix: Matrix,
    /// What needs attention.
    pub problems: Problems,
    /// The library floors.
    pub libraries: Libraries,
    /// For PyTorch, JAX and the CUDA base image.
    pub suggestions: Vec<Suggestion>,
    /// The nodes that the plan is for.
    pub planned: NodeSet,
    /// Those of them that have a problem of the severity `broken`.
    pub broken: NodeSet,
}

impl Overview {
    /// Each set of nodes in it, so that a page can lead from a count to its nodes.
    #[doc(hidden)]
    pub fn node_sets(&self) -> Vec<&NodeSet> {
        let Self { plan, chart, summary: _, matrix, problems, libraries, suggestions, planned, broken } =
            self;
        let mut sets = vec![planned, broken, &matrix.without_gpu, &problems.unreported];
        sets.extend(plan.uncovered.iter().chain(&plan.warnings).map(|finding| &finding.nodes));
        sets.extend(plan.advice.iter().map(|step| &step.nodes));
        for build in &plan.builds {
            sets.extend(build.groups.iter().map(|group| &group.nodes));
            sets.extend(build.limits.iter().map(|limit| &limit.finding.nodes));
        }
        for suggestion in suggestions {
            sets.extend(suggestion.builds.iter().map(|build| &build.nodes));
            let of_builds =
                suggestion.builds.iter().flat_map(|build| build.limits.iter().chain(&build.upgrades));
            let findings = of_builds.chain(&suggestion.uncovered).chain(&suggestion.warnings);
            sets.extend(findings.map(|finding| &finding.nodes));
        }
        sets.extend(chart.bars.iter().map(|bar| &bar.nodes));
        sets.extend(matrix.rows.iter().flat_map(|row| row.cells.iter().chain([&row.nodes])));
        sets.extend(problems.problems.iter().map(|problem| &problem.nodes));
        sets.extend(libraries.floors.iter().flat_map(|floor| [&floor.nodes, &floor.missing, &floor.unknown]));
        sets.extend([&libraries.unreported, &libraries.ignored]);
        sets.extend([&libraries.safe_cuda.nodes, &libraries.safe_cuda.unknown]);
        sets
    }
}

fn is_broken(profile: &Profile) -> bool {
    let has_wrong_driver = profile.driver().is_some_and(|driver| {
        let mut devices = profile.nvidia_capabilities().into_iter();
        devices.any(|device| driver_mismatch(&driver, driver.name_for(device)).is_some())
    });
    has_wrong_driver || profile.lacks_open_module || profile.breaking_faults().next().is_some()
}

impl Fleet {
    /// Of `query`, the suggestions take all that chooses nodes, and the other parts beside the plan and its chart take
    /// only the selector. `environment` narrows the libraries.
    pub fn overview(&self, query: &PlanQuery, environment: Option<Text>, now: Timestamp) -> Overview {
        let with_stacks =
            Census::take(self, Grouping::ByClassAndStack, query.selector.as_ref(), query.seen_within, now);
        let census = with_stacks.without_stacks();
        let (plan, chart) = plan_and_chart(self, &census, query);
        let of_nodes = SuggestQuery {
            selector: query.selector.clone(),
            vendor: query.vendor,
            host_arch: query.host_arch.clone(),
            seen_within: query.seen_within,
        };
        let packages = [Prebuilt::Torch, Prebuilt::Jax, Prebuilt::CudaImage];
        let participants = query.scope().participants(&census, &mut Findings::default());
        let planned: NodeGroups = participants.into_iter().map(|(id, _)| id).collect();
        let broken = planned.iter().copied().filter(|id| is_broken(census.groups[*id].profile())).collect();
        Overview {
            plan,
            chart,
            summary: Summary::of(&census),
            matrix: Matrix::of(&census),
            problems: Problems::of(&with_stacks, &census),
            libraries: Libraries::of(&with_stacks, &LibraryQuery { selector: None, environment }),
            suggestions: packages.map(|package| suggest(self, &census, package, &of_nodes)).into(),
            planned: census.nodes(&planned),
            broken: census.nodes(&broken),
        }
    }
}
