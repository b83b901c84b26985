//! What can be asked of a placement, and its answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::check::{Cause, CheckError};
use crate::finding::Finding;
use crate::fleet::NodeSet;
use crate::value::{Text, keyword_enum, with_open_keywords};

keyword_enum! {
    /// The form in which a scheduler takes the nodes that a job may run on.
    PlaceFormat {
        /// Their ids, one on each line.
        Nodes = "nodes",
        /// The other nodes, for `sbatch --exclude`.
        SlurmExclude = "slurm-exclude",
        /// A pod's `affinity`, as JSON.
        K8sAffinity = "k8s-affinity",
    }
}

/// How to place a job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `format`")]
#[non_exhaustive]
pub struct PlaceOptions {
    /// The form of the value.
    pub format: PlaceFormat,
    /// Also admit the nodes whose verdict is unknown.
    #[serde(default)]
    pub allow_unknown: bool,
    /// For `slurm-exclude`: every node of the Slurm cluster. All that do not pass are excluded, and no others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slurm_nodes: Option<Vec<Text>>,
    /// For `k8s-affinity`: the pod's own affinity, or its whole manifest. The value admits only nodes that this admits too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub affinity: Option<Value>,
    /// For `k8s-affinity`: name each node, and use no labels.
    #[serde(default)]
    pub by_name: bool,
}

impl PlaceOptions {
    /// With no other option.
    pub fn new(format: PlaceFormat) -> Self {
        Self { format, allow_unknown: false, slurm_nodes: None, affinity: None, by_name: false }
    }

    pub(super) fn validate(&self) -> Result<(), CheckError> {
        let given = [
            ("a list of Slurm's nodes", self.slurm_nodes.is_some(), PlaceFormat::SlurmExclude),
            ("an affinity", self.affinity.is_some(), PlaceFormat::K8sAffinity),
            ("placing by name", self.by_name, PlaceFormat::K8sAffinity),
        ];
        match given.into_iter().find(|(_, is_given, format)| *is_given && *format != self.format) {
            Some((name, _, format)) => Err(CheckError(format!("{name} is only for the format {format}"))),
            None => Ok(()),
        }
    }
}

/// Where a job may run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Placement {
    /// Whether some node is admitted.
    pub ok: bool,
    /// The conclusion, for a person.
    pub message: String,
    /// What to give the scheduler. Null unless `ok`, since an empty value would mean "anywhere".
    pub value: Option<String>,
    /// The nodes of the fleet that it admits.
    pub nodes: NodeSet,
    /// Why it fails or is unknown on other nodes, as in a check.
    #[serde(deserialize_with = "with_open_keywords")]
    pub causes: Vec<Cause>,
    /// The check's warnings, and what the value cannot promise.
    pub warnings: Vec<Finding>,
}
