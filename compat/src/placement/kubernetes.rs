//! A pod's affinity for the admitted nodes: by labels where those tell, and else by names.

use itertools::Itertools;
use serde_json::Value;

use super::affinity::{Affinity, Expression, Term, size};
use super::candidates::{Candidate, Candidates, Steering, node_set};
use super::labelled::{Drivers, LabelledKind, LabelledKinds};
use crate::check::CheckError;
use crate::code::Code;
use crate::finding::{Finding, Note};

/// The start of the driver's labels, and the end of the one for the third number. GPU feature discovery has renamed
/// them, and its old releases write only the second.
const DRIVER_LABELS: [(&str, &str); 2] =
    [("nvidia.com/cuda.driver-version", "revision"), ("nvidia.com/cuda.driver", "rev")];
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
    mut labelled: LabelledKinds,
    own: Option<&Value>,
) -> Result<Steering, CheckError> {
    let mut affinity = own.map(Affinity::read).transpose()?.unwrap_or_default();
    // The API server refuses a pod that names any other.
    let (named, unnamed): (Vec<_>, Vec<_>) = candidates.iter().partition(|(name, _)| is_node_name(name));
    // A node that must be kept out, and cannot be named, leaves only names for the nodes that are like it.
    let unnameable = unnamed
        .iter()
        .filter(|(_, candidate)| !candidate.is_admitted)
        .flat_map(|(_, candidate)| &candidate.hosts);
    labelled.0.retain(|kind| !unnameable.clone().any(|(_, profile)| kind.may_match(profile)));
    let admitted = named.iter().filter(|(_, candidate)| candidate.is_admitted).collect_vec();
    let mut selection = Selection::new(&named, &labelled);
    if size(&selection.terms) > MANY_EXPRESSIONS.max(admitted.len()) {
        selection = Selection::new(&named, &LabelledKinds::default());
    }
    affinity.require(std::mem::take(&mut selection.terms))?;

    let unnamed = unnamed.into_iter().filter(|(_, candidate)| candidate.is_admitted).collect_vec();
    let remarks = [
        (
            Code::PlacedByName,
            selection.added,
            "Admitted by name, so similar nodes that join later are not admitted",
        ),
        (
            Code::PlacedByName,
            selection.excepted,
            "Kept out by name, since their labels may be those of nodes that pass. That works only if Kubernetes has exactly these names",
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
            let alternatives = DRIVER_LABELS.into_iter().flat_map(|labels| of_drivers(&kind.drivers, labels));
            terms.extend(alternatives.map(|of_driver| Term {
                match_expressions: [of_hardware(kind), of_driver].concat(),
                match_fields: match_fields.clone(),
            }));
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

fn of_hardware(kind: &LabelledKind) -> Vec<Expression> {
    vec![
        Expression::new("kubernetes.io/arch", "In", [kind.arch_label]),
        Expression::new("nvidia.com/gpu.compute.major", "In", [kind.major]),
        Expression::new("nvidia.com/gpu.compute.minor", "In", &kind.minors),
    ]
}

/// Alternatives. `Gt` compares whole numbers, and matches no node that lacks the label.
fn of_drivers(drivers: &Drivers, (stem, revision): (&str, &str)) -> Vec<Vec<Expression>> {
    let at_least =
        |part: &str, first: u32| Expression::new(&format!("{stem}.{part}"), "Gt", [i64::from(first) - 1]);
    let of_branches = |branches: &[u32]| Expression::new(&format!("{stem}.major"), "In", branches);
    match drivers {
        Drivers::FromBranch(first) => vec![vec![at_least("major", *first)]],
        Drivers::Branches(branches) => vec![vec![of_branches(branches)]],
        Drivers::RestOfBranch(first) => vec![
            vec![of_branches(&[first.branch()]), at_least("minor", first.minor() + 1)],
            vec![
                of_branches(&[first.branch()]),
                at_least("minor", first.minor()),
                at_least(revision, first.revision()),
            ],
        ],
    }
}

/// A DNS subdomain. `name` is a node's id in lower case.
fn is_node_name(name: &str) -> bool {
    let is_label = |label: &str| {
        let is_within = label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_within && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    name.split('.').all(is_label)
}
