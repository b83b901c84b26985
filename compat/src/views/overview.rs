//! Every answer about a fleet at once, for the cost of one pass over its nodes.

use super::{Matrix, Problems, Summary};
use crate::catalog::Prebuilt;
use crate::fleet::{Census, Fleet, Grouping};
use crate::libraries::{Libraries, LibraryQuery};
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
        Overview {
            plan,
            chart,
            summary: Summary::of(&census),
            matrix: Matrix::of(&census),
            problems: Problems::of(&with_stacks, &census),
            libraries: Libraries::of(&with_stacks, &LibraryQuery { selector: None, environment }),
            suggestions: packages.map(|package| suggest(self, &census, package, &of_nodes)).into(),
        }
    }
}
