//! Runs a placement: checks, and has the admitted nodes written in a scheduler's form.

use itertools::Itertools;

use super::answer::{PlaceFormat, PlaceOptions, Placement};
use super::candidates::{Candidates, Steering, admits, candidates, node_set, verdicts};
use super::labelled::LabelledKinds;
use super::{kubernetes, slurm};
use crate::check::{Cause, Check, CheckError, CheckQuery, CheckRequest, KindChecker};
use crate::fleet::{Fleet, KindIndex};
use crate::value::Timestamp;

/// On which nodes of `fleet` a job with what `request` describes may run. `now` decides which agents are silent.
pub fn place(
    fleet: &Fleet,
    request: &CheckRequest,
    query: &CheckQuery,
    options: &PlaceOptions,
    now: Timestamp,
) -> Result<Placement, CheckError> {
    options.validate()?;
    let check = fleet.check(request, query, now)?;
    let mut fleet = fleet.clone();
    let now = match &request.what_if {
        Some(change) => change.apply(&mut fleet, now).map_err(|error| CheckError(error.to_string()))?,
        None => now,
    };
    let checker = KindChecker::new(request, query)?;
    let index = KindIndex::new(&fleet, now, checker.uses_stacks());
    let scope = query.node_scope();
    let verdicts = verdicts(&checker, &index, scope);
    let is_admitted =
        verdicts.into_iter().map(|verdict| admits(verdict, options.allow_unknown)).collect_vec();
    let named = |name_of: fn(&str) -> String| candidates(&index, scope, &is_admitted, name_of);
    let steering = match options.format {
        PlaceFormat::Nodes => list(&named(str::to_owned)),
        PlaceFormat::SlurmExclude => {
            slurm::exclude(&fleet, &named(str::to_owned), options.slurm_nodes.as_deref())?
        }
        PlaceFormat::K8sAffinity => {
            // The kubelet names a node after its host, in lower case.
            let candidates = named(str::to_ascii_lowercase);
            let labelled = if options.by_name {
                LabelledKinds::default()
            } else {
                LabelledKinds::passing(&checker, &index, scope)
            };
            kubernetes::affinity(&candidates, &labelled, options.affinity.as_ref())?
        }
    };
    Ok(placement(check, steering))
}

fn list(candidates: &Candidates<'_>) -> Steering {
    let admitted = candidates.iter().filter(|(_, candidate)| candidate.is_admitted);
    Steering {
        value: admitted.clone().map(|(name, _)| name).join("\n"),
        admitted: node_set(admitted.map(|(_, candidate)| candidate)),
        warnings: Vec::new(),
    }
}

fn placement(check: Check, Steering { value, admitted, mut warnings }: Steering) -> Placement {
    let ok = admitted.count > 0;
    let message = match (admitted.count, check.node_count) {
        (0, _) => format!("No node is admitted. {}", check.message),
        (count, 1) => format!("It may run on {count} of 1 node"),
        (count, checked) => format!("It may run on {count} of {checked} nodes"),
    };
    warnings.extend(check.warnings);
    let causes = check.causes.into_iter().filter(Cause::is_open).collect();
    Placement { ok, message, value: ok.then_some(value), nodes: admitted, causes, warnings }
}
