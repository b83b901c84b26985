//! The value of `sbatch --exclude`. Slurm refuses a job whose list has a name that it does not know, and runs a job
//! on any node that the list lacks.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::candidates::{Candidate, Candidates, Steering, node_set};
use crate::check::CheckError;
use crate::code::Code;
use crate::finding::{Finding, Fix, Note, RequestFix};
use crate::fleet::{Fleet, NodeSet};
use crate::value::{NodeId, Text};

/// The labels that an import from Slurm gives.
const PARTITION_PREFIX: &str = "partition/";

pub(super) fn exclude(
    fleet: &Fleet,
    candidates: &Candidates<'_>,
    slurm_nodes: Option<&[Text]>,
) -> Result<Steering, CheckError> {
    match slurm_nodes {
        Some(names) => among_slurms_nodes(candidates, names),
        None => among_chosen_nodes(fleet, candidates),
    }
}

fn among_slurms_nodes(candidates: &Candidates<'_>, names: &[Text]) -> Result<Steering, CheckError> {
    let parse =
        |name: &Text| name.as_str().parse().map_err(|error| CheckError(format!("slurm_nodes: {error}")));
    let names: BTreeSet<NodeId> = names.iter().map(parse).try_collect()?;
    let admitted = |name: &NodeId| candidates.get(name.as_str()).filter(|candidate| candidate.is_admitted);
    let is_listed = |candidate: &&Candidate<'_>| candidate.hosts.iter().any(|(id, _)| names.contains(*id));

    let mut warnings = Vec::new();
    let strangers: BTreeSet<_> =
        names.iter().filter(|name| !candidates.contains_key(name.as_str())).collect();
    if !strangers.is_empty() {
        let note = Note::new(Code::NodeUnlisted, "Excluded, since the fleet has no node of that name");
        let nodes = NodeSet { selector: None, ..NodeSet::of_ids(strangers) };
        warnings.push(Finding::new(note.fix(Fix::AddNodes), nodes));
    }
    let elsewhere =
        node_set(candidates.values().filter(|candidate| candidate.is_admitted && !is_listed(candidate)));
    if elsewhere.count > 0 {
        let note = Note::new(Code::NodeUnlisted, "It runs there, but Slurm has no node of that name");
        warnings.push(Finding::new(note, elsewhere));
    }
    Ok(Steering {
        value: names.iter().filter(|name| admitted(name).is_none()).join(","),
        admitted: node_set(names.iter().filter_map(admitted)),
        warnings,
    })
}

/// The query's selector has to say which nodes are the cluster's.
fn among_chosen_nodes(fleet: &Fleet, candidates: &Candidates<'_>) -> Result<Steering, CheckError> {
    let is_of_partition = |candidate: &Candidate<'_>| {
        let mut labels =
            candidate.hosts.iter().filter_map(|(id, _)| fleet.node(id)).flat_map(|node| node.labels.iter());
        labels.any(|(key, _)| key.as_str().starts_with(PARTITION_PREFIX))
    };
    let chosen = candidates.iter().filter(|(_, candidate)| candidate.is_selected).collect_vec();
    let others = node_set(
        chosen.iter().map(|(_, candidate)| *candidate).filter(|candidate| !is_of_partition(candidate)),
    );
    if others.count > 0 && chosen.iter().any(|(_, candidate)| is_of_partition(candidate)) {
        return Err(CheckError(format!(
            "some chosen nodes are in a Slurm partition, and others may be of another cluster ({others}). \
             Give Slurm's own list of nodes, or a selector that chooses one cluster"
        )));
    }
    let message = "Slurm's own list of nodes was not given, so the chosen nodes are taken for the whole cluster. \
        Slurm may use any node that is not among them";
    let note = Note::new(Code::ClusterUnknown, message).fix(RequestFix::ListSlurmNodes);
    let (admitted, excluded): (Vec<_>, Vec<_>) =
        chosen.into_iter().partition(|(_, candidate)| candidate.is_admitted);
    Ok(Steering {
        value: excluded.into_iter().map(|(name, _)| name).join(","),
        admitted: node_set(admitted.into_iter().map(|(_, candidate)| candidate)),
        warnings: vec![Finding::new(note, NodeSet::default())],
    })
}
