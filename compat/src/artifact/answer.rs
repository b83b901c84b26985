//! What is served of artifacts.

use std::fmt::{self, Display};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::{Cause, CheckQuery, Outcome, Pool};
use crate::finding::Finding;
use crate::fleet::{NodeSet, Selector};
use crate::gpu::Vendor;
use crate::toolchain::Features;
use crate::value::{ArtifactName, HostArch, Period, Text, with_open_keywords};

/// The parameters of a check that are stored with an artifact.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ArtifactOptions {
    /// It is checked only on the nodes that match.
    pub selector: Option<Selector>,
    /// It is checked only on this vendor's GPUs.
    pub vendor: Option<Vendor>,
    /// It is checked only on hosts of this architecture.
    pub host_arch: Option<HostArch>,
    /// Nodes whose agent has been silent for longer are left out.
    pub seen_within: Option<Period>,
    /// The instructions that its kernels need.
    pub features: Option<Features>,
    /// Whether only `native` and `compatible` pass.
    pub strict: bool,
    /// Where on the nodes its libraries are sought.
    pub environment: Option<Text>,
}

impl From<&CheckQuery> for ArtifactOptions {
    fn from(query: &CheckQuery) -> Self {
        let CheckQuery {
            selector,
            vendor,
            host_arch,
            seen_within,
            features,
            strict,
            environment,
            allow_stale: _,
            by: _,
        } = query.clone();
        Self { selector, vendor, host_arch, seen_within, features, strict: strict == Some(true), environment }
    }
}

impl From<&ArtifactOptions> for CheckQuery {
    fn from(options: &ArtifactOptions) -> Self {
        let ArtifactOptions { selector, vendor, host_arch, seen_within, features, strict, environment } =
            options.clone();
        let strict = strict.then_some(true);
        Self {
            selector,
            vendor,
            host_arch,
            seen_within,
            features,
            strict,
            environment,
            allow_stale: None,
            by: None,
        }
    }
}

/// The nodes of a check, by how they fare. Each is counted once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct NodeCounts {
    /// The nodes on which every result passes, and none is unknown.
    pub runs: u64,
    /// Those with a result that does not pass.
    pub fails: u64,
    /// The others with a result that is unknown.
    pub unknown: u64,
    /// Those with GPUs that nothing is for.
    pub not_served: u64,
}

impl From<&Pool> for NodeCounts {
    fn from(&Pool { runs, fails, unknown, not_served, .. }: &Pool) -> Self {
        Self { runs, fails, unknown, not_served }
    }
}

/// `fails on 2, runs on 5`, or `runs` if that is all.
impl Display for NodeCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            (self.fails, "fails"),
            (self.unknown, "unknown"),
            (self.runs, "runs"),
            (self.not_served, "not served"),
        ];
        let words = |(count, word): (u64, &str)| {
            if count == self.total() { word.to_owned() } else { format!("{word} on {count}") }
        };
        f.write_str(&counts.into_iter().filter(|(count, _)| *count > 0).map(words).join(", "))
    }
}

impl NodeCounts {
    /// All of them.
    pub fn total(&self) -> u64 {
        self.runs + self.fails + self.unknown + self.not_served
    }

    pub(super) fn add(&mut self, outcome: Outcome, count: u64) {
        match outcome {
            Outcome::Runs => self.runs += count,
            Outcome::Fails => self.fails += count,
            Outcome::Unknown => self.unknown += count,
            Outcome::NotServed => self.not_served += count,
        }
    }
}

/// What a change of the fleet would do to the artifacts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Impact {
    /// Whether `newly_failing` is empty.
    pub ok: bool,
    /// The conclusion, for a person.
    pub message: String,
    /// How many artifacts were judged.
    pub artifact_count: u64,
    /// How many of them are judged on none of the added nodes, since their selectors match none. 0 if none is added.
    pub unconcerned_count: u64,
    /// Those that would fail on a node on which they do not fail today, or would cease to pass.
    pub newly_failing: Vec<ArtifactImpact>,
    /// Those whose verdict would become unknown on a node on which it is not today.
    pub newly_unknown: Vec<ArtifactImpact>,
    /// Those that would run on a node on which they fail today, or would begin to pass.
    pub newly_passing: Vec<ArtifactImpact>,
    /// What is worth knowing about the server's data.
    pub warnings: Vec<Finding>,
}

/// What a change would do to one artifact.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ArtifactImpact {
    /// The artifact.
    pub name: ArtifactName,
    /// Whether its check passes today.
    pub ok_today: bool,
    /// Whether it would after the change.
    pub ok_after: bool,
    /// What would happen, and the change of the nodes that does it, for a person.
    pub message: String,
    /// The nodes whose change does it.
    pub nodes: NodeSet,
    /// Why it would fail or be unknown there. Under `newly_passing`, why it fails there today.
    #[serde(deserialize_with = "with_open_keywords")]
    pub causes: Vec<Cause>,
}
