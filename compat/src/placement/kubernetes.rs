//! A pod's affinity for the admitted nodes: by labels where those tell, and else by names.

use itertools::Itertools;
use serde_json::Value;

use super::affinity::{Affinity, Expression, Term, size};
use super::candidates::{Candidate, Candidates, Steering, node_set};
use super::labelled::{Drivers, LabelledKind, LabelledKinds};
use crate::check::CheckError;
use crate::code::Code;
use crate::finding::{Finding, Note};

/// GPU feature discovery has renamed these. Its old releases write only the second.
const DRIVER_LABELS: [&str; 2] = ["nvidia.com/cuda.driver-version", "nvidia.com/cuda.driver"];
const NAME: &str = "metadata.name";
/// With more exceptions, naming each admitted node may be shorter.
const MANY_EXPRESSIONS: usize = 2000;

type Named<'c, 'a> = (&'c String, &'c Candidate<'a>);

/// The terms, and the nodes that they name.
struct Selection<'c, 'a> {
    terms: Vec<Term>,
    added: Vec<Named<'c, 'a>>,
    excepted: Vec<Named<'c, 'a>>,
}

pub(super) fn affinity(
    candidates: &Candidates<'_>,
    labelled: &LabelledKinds,
    own: Option<&Value>,
) -> Result<Steering, CheckError> {
    let mut affinity = own.map(Affinity::read).transpose()?.unwrap_or_default();
    // The API server refuses a pod that names any other.
    let (named, unnamed): (Vec<_>, Vec<_>) = candidates.iter().partition(|(name, _)| is_node_name(name));
    let admitted = named.iter().filter(|(_, candidate)| candidate.is_admitted).collect_vec();
    let mut selection = Selection::new(&named, labelled);
    if size(&selection.terms) > MANY_EXPRESSIONS.max(admitted.len()) {
        selection = Selection::new(&named, &LabelledKinds::default());
    }
    affinity.require(std::mem::take(&mut selection.terms))?;

    let unnamed = unnamed.into_iter().filter(|(_, candidate)| candidate.is_admitted).collect_vec();
    let remarks = [
        (Code::PlacedByName, selection.added, "Admitted by name, so like nodes that arrive later are not"),
        (
            Code::PlacedByName,
            selection.excepted,
            "Kept out by name, since their labels may be those of nodes that pass",
        ),
        (Code::NodeUnlisted, unnamed, "It runs there, but no Kubernetes node can have that name"),
    ];
    let warning = |(code, nodes, message): (Code, Vec<Named<'_, '_>>, &str)| {
        let nodes = node_set(nodes.into_iter().map(|(_, candidate)| candidate));
        (nodes.count > 0).then(|| Finding::new(Note::new(code, message), nodes))
    };
    Ok(Steering {
        value: serde_json::to_string(&affinity).map_err(|error| CheckError(error.to_string()))?,
        admitted: node_set(admitted.into_iter().map(|(_, candidate)| *candidate)),
        warnings: remarks.into_iter().filter_map(warning).collect(),
    })
}

impl<'c, 'a> Selection<'c, 'a> {
    fn new(nodes: &[Named<'c, 'a>], labelled: &LabelledKinds) -> Self {
        let (admitted, refused): (Vec<Named<'c, 'a>>, Vec<_>) =
            nodes.iter().partition(|(_, candidate)| candidate.is_admitted);
        let mut terms = Vec::new();
        let mut excepted = Vec::new();
        for kind in &labelled.0 {
            let may_match = |(_, candidate): &&Named<'c, 'a>| {
                candidate.hosts.iter().any(|(_, profile)| kind.may_match(profile))
            };
            let exceptions = refused.iter().filter(may_match).copied().collect_vec();
            let match_fields =
                exceptions.iter().map(|(name, _)| Expression::new(NAME, "NotIn", [name])).collect_vec();
            let term = |stem| Term {
                match_expressions: expressions(kind, stem),
                match_fields: match_fields.clone(),
            };
            terms.extend(DRIVER_LABELS.map(term));
            excepted.extend(exceptions);
        }
        let is_labelled = |(_, candidate): &Named<'c, 'a>| {
            candidate.hosts.iter().all(|(_, profile)| labelled.surely_match(profile))
        };
        let added = admitted.into_iter().filter(|node| !is_labelled(node)).collect_vec();
        // An expression on a field takes one value.
        let term_of_name = |(name, _): &Named<'c, 'a>| Term {
            match_expressions: Vec::new(),
            match_fields: vec![Expression::new(NAME, "In", [name])],
        };
        terms.extend(added.iter().map(term_of_name));
        Self { terms, added, excepted }
    }
}

/// `Gt` compares whole numbers, and matches no node that lacks the label.
fn expressions(kind: &LabelledKind, driver_label: &str) -> Vec<Expression> {
    let (branch, minor) = (format!("{driver_label}.major"), format!("{driver_label}.minor"));
    let at_least = |key: &str, first: u32| Expression::new(key, "Gt", [i64::from(first) - 1]);
    let mut expressions = vec![
        Expression::new("kubernetes.io/arch", "In", [kind.arch_label]),
        Expression::new("nvidia.com/gpu.compute.major", "In", [kind.major]),
        Expression::new("nvidia.com/gpu.compute.minor", "In", &kind.minors),
    ];
    match &kind.drivers {
        Drivers::FromBranch(first) => expressions.push(at_least(&branch, *first)),
        Drivers::Branches(branches) => expressions.push(Expression::new(&branch, "In", branches)),
        Drivers::PartOfBranch(own, first) => {
            expressions.extend([Expression::new(&branch, "In", [own]), at_least(&minor, *first)]);
        }
    }
    expressions
}

/// A DNS subdomain. `name` is a node's id in lower case.
fn is_node_name(name: &str) -> bool {
    let is_label = |label: &str| {
        let is_within = label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_within && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    name.split('.').all(is_label)
}
