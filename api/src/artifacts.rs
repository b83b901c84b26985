//! Stored artifacts, and the request for a placement.

use gpufleet_compat::{
    ArtifactName, ArtifactOptions, Check, CheckRequest, NodeCounts, NodeSet, PlaceOptions, Text, Timestamp,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Something that was shipped, and its verdict on the fleet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Artifact {
    /// Its name.
    pub name: ArtifactName,
    /// Whether the verdict is current, and the check passes.
    pub ok: bool,
    /// Whether the verdict is for the fleet as it is now.
    pub is_current: bool,
    /// The reason for `ok`, for a person.
    pub message: String,
    /// The chosen nodes, by how they fare. If the verdict is not current, as they last did; null if it has had none.
    pub nodes: Option<NodeCounts>,
    /// When it was added, or last replaced.
    pub added_at: Timestamp,
    /// How it is checked.
    pub options: ArtifactOptions,
    /// Its container images, as they were when it was added.
    pub images: Vec<ArtifactImage>,
    /// The size of its description.
    pub description_bytes: u64,
    /// The whole check. Absent in a list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
}

impl Artifact {
    /// With no verdict yet.
    pub fn new(name: ArtifactName, added_at: Timestamp, options: ArtifactOptions) -> Self {
        Self {
            name,
            ok: false,
            is_current: false,
            message: String::new(),
            nodes: None,
            added_at,
            options,
            images: Vec::new(),
            description_bytes: 0,
            check: None,
        }
    }
}

/// A container image of an artifact.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ArtifactImage {
    /// Its reference or its path.
    pub name: Text,
    /// The digest that it had; null if it has none.
    pub digest: Option<Text>,
}

impl ArtifactImage {
    /// With these fields.
    pub fn new(name: Text, digest: Option<Text>) -> Self {
        Self { name, digest }
    }
}

/// One page of artifacts, by name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ArtifactPage {
    /// The artifacts.
    pub items: Vec<Artifact>,
    /// The `cursor` for the next page; null on the last.
    pub next: Option<ArtifactName>,
}

/// One change of an artifact, or of its verdict.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ArtifactChange {
    /// When it was stored or noticed.
    pub at: Timestamp,
    /// `added`, `replaced` or `removed`; `fails` or `passes` when `ok` turned; `changed` when it fails on other kinds of
    /// node than before. An open set.
    pub kind: String,
    /// Whether its check passed from then on; null when it was removed.
    pub ok: Option<bool>,
    /// The verdict, and the change of the fleet that caused it, for a person.
    pub message: String,
    /// The nodes whose change caused it. Where there is none or it is unknown, the nodes that it fails on.
    pub nodes: NodeSet,
}

/// One page of an artifact's changes, newest first.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ArtifactHistory {
    /// The changes.
    pub items: Vec<ArtifactChange>,
    /// The `cursor` for the next page; null on the last.
    pub next: Option<String>,
}

/// What to place, and how. It has either `check` or `artifact`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `options`, and `check` or `artifact`")]
#[non_exhaustive]
pub struct PlaceRequest {
    /// The format, and what goes with it.
    pub options: PlaceOptions,
    /// What the job runs, as `POST /fleet/check` takes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckRequest>,
    /// A stored artifact that the job runs. It is checked with its own options, and a `selector` narrows its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifact: Option<ArtifactName>,
}

impl PlaceRequest {
    /// With nothing to place yet.
    pub fn new(options: PlaceOptions) -> Self {
        Self { options, check: None, artifact: None }
    }
}
