//! A suggestion, as it is served.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::finding::Finding;
use crate::fleet::NodeSet;
use crate::gpu::{LibraryVersion, Toolkit};

/// Which build of a prebuilt package to install for some nodes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Suggestion {
    /// The package that was asked about.
    pub package: String,
    /// Whether every node has a build that is known to run there. False too when no node matches.
    pub complete: bool,
    /// The conclusion, for a person.
    pub message: String,
    /// The chosen nodes, covered or not. Ignored nodes and those without a GPU do not count.
    pub node_count: u64,
    /// One, unless no single build runs on all nodes. The newest comes first, and no node is in two.
    pub builds: Vec<SuggestedBuild>,
    /// The nodes with a GPU that no build in the table runs on.
    pub uncovered: Vec<Finding>,
    /// What the answer rests on, and what else is worth knowing.
    pub warnings: Vec<Finding>,
}

/// The newest release and variant that runs on some nodes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SuggestedBuild {
    /// The package, its release and its variant, for a person.
    pub title: String,
    /// The release.
    pub version: LibraryVersion,
    /// Such as `cu126` or `cuda12`; of an image, its tag.
    pub variant: String,
    /// The CUDA that it is built with.
    pub toolkit: Toolkit,
    /// The nodes that it is for.
    pub nodes: NodeSet,
    /// Whether its facts were measured from the real files. If not, they were read, and a warning says where.
    pub is_measured: bool,
    /// The lines of a requirements file; empty for an image.
    pub requirements: Vec<String>,
    /// The index that has them; null for PyPI, and for an image.
    pub index_url: Option<String>,
    /// The shell line for pip; null for an image.
    pub pip: Option<String>,
    /// The shell line for uv; null for an image.
    pub uv: Option<String>,
    /// The oldest Python that it has wheels for; null for an image.
    pub oldest_python: Option<LibraryVersion>,
    /// The newest Python that it has wheels for; null for an image.
    pub newest_python: Option<LibraryVersion>,
    /// The image's reference; null for wheels.
    pub image: Option<String>,
    /// The variables that make uv and conda choose the CUDA for these nodes on a builder with no GPU. They do not choose
    /// the release.
    pub variables: BTreeMap<String, String>,
    /// Why each newer build does not run, with the nodes.
    pub limits: Vec<Finding>,
    /// The driver upgrades that together allow a newer build for the same nodes.
    pub upgrades: Vec<Finding>,
}
