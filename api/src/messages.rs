//! Bodies of requests and responses.

use std::collections::BTreeMap;

use gpufleet_compat::{LabelKey, LabelValue, Node, NodeId, Text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Every error's body, as `application/problem+json` (RFC 9457).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ProblemDocument {
    /// Always `about:blank`; `code` tells errors apart.
    pub r#type: String,
    /// The name of the HTTP status.
    pub title: String,
    /// The HTTP status.
    pub status: u16,
    /// What kind of error it is; stable, and an open set.
    pub code: String,
    /// The field, the value and the fix, for a person.
    pub detail: String,
}

/// Says that a report is committed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Receipt {
    /// Names the report. Quote it in heartbeats.
    pub digest: String,
}

/// Says that a node is alive and unchanged.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "a heartbeat: an object with `digest`")]
#[non_exhaustive]
pub struct Heartbeat {
    /// The digest from the receipt of the node's last report.
    pub digest: String,
}

/// What an import did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Imported {
    /// Nodes whose report was stored.
    pub stored: u64,
    /// Nodes that took the labels and kept their agent's report, which is live or no older than the import's.
    pub kept_live: u64,
}

/// Which imported nodes to retire.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `sources` and `keep`")]
#[non_exhaustive]
pub struct Prune {
    /// The sources to prune, as their imports named them.
    pub sources: Vec<Text>,
    /// The nodes that they still list.
    pub keep: Vec<NodeId>,
    /// Go ahead although `keep` is empty or the plan changes.
    #[serde(default)]
    pub force: bool,
}

/// What a prune did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Pruned {
    /// The nodes that it retired, ascending.
    pub retired: Vec<NodeId>,
}

/// One page of nodes, by id.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct NodePage {
    /// The nodes.
    pub items: Vec<Node>,
    /// The `cursor` for the next page; null on the last.
    pub next: Option<NodeId>,
}

/// A change to a node's labels.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `labels`")]
#[non_exhaustive]
pub struct LabelPatch {
    /// A string sets a label and null removes it. Labels that are not named stay.
    #[schema(value_type = BTreeMap<String, Option<String>>)]
    pub labels: BTreeMap<LabelKey, Option<LabelValue>>,
}

/// A health check that passed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Health {
    /// Always `ok`.
    pub status: String,
    /// The server's version.
    pub version: String,
}
