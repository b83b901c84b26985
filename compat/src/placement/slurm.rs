//! The value of `sbatch --exclude`. Slurm refuses a job whose list has a name that it does not know, and runs a job
//! on any node that the list lacks.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::candidates::{Candidate, Candidates, Steering, node_set};
use crate::check::CheckError;
use crate::code::Code;
use crate::finding::{Finding, Fix, Note, RequestFix};
use crate::fleet::{Fleet, NodeSet, Selector};
use crate::node::LabelKey;
use crate::value::{NodeId, Text};

/// The labels that an import from Slurm gives.
const PARTITION_PREFIX: &str = "partition/";

pub(super) fn exclude(
    fleet: &Fleet,
    candidates: &Candidates<'_>,
    selector: Option<&Selector>,
    slurm_nodes: Option<&[Text]>,
) -> Result<Steering, CheckError> {
    match slurm_nodes {
        Some(names) => among_slurms_nodes(candidates, names),
        None => among_likely_nodes(fleet, candidates, selector),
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

fn partitions<'f>(fleet: &'f Fleet, candidate: &Candidate<'_>) -> Vec<&'f LabelKey> {
    let labels =
        candidate.hosts.iter().filter_map(|(id, _)| fleet.node(id)).flat_map(|node| node.labels.iter());
    labels.map(|(key, _)| key).filter(|key| key.as_str().starts_with(PARTITION_PREFIX)).collect()
}

/// The selector's labels and ids have to say which nodes are the cluster's. A GPU or a driver says nothing of that, and
/// a partition says that all its nodes are.
fn among_likely_nodes(
    fleet: &Fleet,
    candidates: &Candidates<'_>,
    selector: Option<&Selector>,
) -> Result<Steering, CheckError> {
    let of_cluster = selector.map(Selector::without_facts);
    let selected: HashSet<_> = fleet.matching(of_cluster.as_ref()).map(|node| node.id).collect();
    let is_selected =
        |candidate: &&Candidate<'_>| candidate.hosts.iter().any(|(id, _)| selected.contains(id));
    let own_partitions: HashSet<_> =
        candidates.values().filter(is_selected).flat_map(|candidate| partitions(fleet, candidate)).collect();
    let is_in_partition = |candidate: &Candidate<'_>| {
        partitions(fleet, candidate).iter().any(|key| own_partitions.contains(key))
    };

    let doubtful =
        node_set(candidates.values().filter(is_selected).filter(|candidate| !is_in_partition(candidate)));
    if doubtful.count > 0 && !own_partitions.is_empty() {
        return Err(CheckError(format!(
            "some nodes are in a Slurm partition, and others may be of another cluster ({doubtful}). \
             Give Slurm's own list of nodes, or a selector on labels that chooses one cluster"
        )));
    }
    let (inside, outside): (Vec<_>, Vec<_>) =
        candidates.iter().partition(|(_, candidate)| is_selected(candidate) || is_in_partition(candidate));
    let (admitted, excluded): (Vec<_>, Vec<_>) =
        inside.into_iter().partition(|(_, candidate)| candidate.is_admitted);

    let warning = |message: &str, nodes| {
        Finding::new(Note::new(Code::ClusterUnknown, message).fix(RequestFix::ListSlurmNodes), nodes)
    };
    let mut warnings = vec![warning(
        "Slurm's own list of nodes was not given. It refuses the job if an excluded node is of another cluster, \
         and may use any node that the fleet lacks",
        NodeSet::default(),
    )];
    if !outside.is_empty() {
        let nodes = node_set(outside.into_iter().map(|(_, candidate)| candidate));
        warnings.push(warning(
            "NOT excluded: they are outside the selector, and so are assumed to be in another cluster",
            nodes,
        ));
    }
    Ok(Steering {
        value: excluded.into_iter().map(|(name, _)| name).join(","),
        admitted: node_set(admitted.into_iter().map(|(_, candidate)| candidate)),
        warnings,
    })
}
