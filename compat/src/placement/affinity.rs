//! A pod's `affinity`, as far as it must be understood to add a requirement to it.

use itertools::{Itertools, iproduct};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::check::CheckError;

/// A pod with more expressions would near the 1.5 MB that Kubernetes stores of one object.
const MAX_EXPRESSIONS: usize = 10_000;

/// In a Pod, in a Job or a Deployment and the like, and in a CronJob.
const POD_SPECS: [&str; 3] = ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];

/// A field that is not known is refused: a typing error would silently drop one of the user's rules.
#[derive(Default, Serialize, Deserialize)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a pod's affinity: an object with `nodeAffinity`"
)]
pub(super) struct Affinity {
    node_affinity: Option<NodeAffinity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod_affinity: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod_anti_affinity: Option<Value>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeSelector>,
    #[serde(
        rename = "preferredDuringSchedulingIgnoredDuringExecution",
        skip_serializing_if = "Option::is_none"
    )]
    preferred: Option<Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NodeSelector {
    node_selector_terms: Vec<Term>,
}

/// A node must meet all expressions of any one term. A term without any matches no node.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Term {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) match_expressions: Vec<Expression>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) match_fields: Vec<Expression>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Expression {
    key: String,
    operator: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
}

impl Expression {
    pub(super) fn new(key: &str, operator: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let values = values.into_iter().map(|value| value.to_string()).collect();
        Self { key: key.to_owned(), operator: operator.to_owned(), values }
    }
}

impl Term {
    fn len(&self) -> usize {
        self.match_expressions.len() + self.match_fields.len()
    }

    fn and(&self, other: &Self) -> Self {
        Self {
            match_expressions: [&self.match_expressions[..], &other.match_expressions].concat(),
            match_fields: [&self.match_fields[..], &other.match_fields].concat(),
        }
    }
}

pub(super) fn size(terms: &[Term]) -> usize {
    terms.iter().map(Term::len).sum()
}

impl Affinity {
    /// `given` is a manifest with one pod in it, or an affinity with the key `affinity` or without.
    pub(super) fn read(given: &Value) -> Result<Self, CheckError> {
        let mut pods = POD_SPECS.iter().filter_map(|pointer| given.pointer(pointer));
        let within = match pods.find(|spec| spec.get("containers").is_some()) {
            Some(pod) if pod["affinity"].is_null() => return Ok(Self::default()),
            Some(pod) => pod.get("affinity"),
            None if given.get("kind").is_some() => {
                return Err(CheckError(
                    "affinity: no pod was found in this manifest; give only the pod's affinity".into(),
                ));
            }
            None => given.get("affinity").filter(|_| given.as_object().is_some_and(|keys| keys.len() == 1)),
        };
        serde_path_to_error::deserialize(within.unwrap_or(given))
            .map_err(|error| CheckError(format!("affinity: {error}")))
    }

    /// Terms are alternatives, so appending would widen the user's rule. Each of theirs is joined with each of `ours`.
    pub(super) fn require(&mut self, ours: Vec<Term>) -> Result<(), CheckError> {
        let required = &mut self.node_affinity.get_or_insert_default().required;
        let theirs = match required.take() {
            Some(own) => own.node_selector_terms.into_iter().filter(|term| term.len() > 0).collect_vec(),
            None => vec![Term::default()],
        };
        if theirs.is_empty() {
            return Err(CheckError(
                "affinity: its nodeSelectorTerms are empty, so it matches no node".into(),
            ));
        }
        let expressions =
            size(&theirs).saturating_mul(ours.len()).saturating_add(size(&ours).saturating_mul(theirs.len()));
        if expressions > MAX_EXPRESSIONS {
            return Err(CheckError(format!(
                "the affinity would have {expressions} expressions, over the limit of {MAX_EXPRESSIONS}. \
                 Narrow the selector, or label the nodes that the format nodes lists"
            )));
        }
        let node_selector_terms = iproduct!(&theirs, &ours).map(|(theirs, ours)| theirs.and(ours)).collect();
        *required = Some(NodeSelector { node_selector_terms });
        Ok(())
    }
}
