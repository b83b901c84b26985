//! Runs a placement: checks, and has the admitted nodes written in a scheduler's form.

use itertools::Itertools;

use super::answer::{PlaceFormat, PlaceOptions, Placement};
use super::candidates::{Candidates, Steering, admits, candidates, node_set, verdicts};
use super::labelled::LabelledKinds;
use super::{kubernetes, slurm};
use crate::check::{Cause, Check, CheckError, CheckQuery, CheckRequest, KindChecker};
use crate::fleet::{Fleet, KindIndex, selected_label_keys};
use crate::value::{Timestamp, counted};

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
            slurm::exclude(&fleet, &named(str::to_owned), scope.selector, options.slurm_nodes.as_deref())?
        }
        PlaceFormat::K8sAffinity => {
            // The kubelet names a node after its host, in lower case.
            let candidates = named(str::to_ascii_lowercase);
            // Nothing says that the fleet's labels are those of Kubernetes, so later nodes cannot be held to them.
            let is_by_name = options.by_name
                || scope.selector.is_some_and(|selector| selected_label_keys(selector).next().is_some());
            let labelled = if is_by_name {
                LabelledKinds::default()
            } else {
                LabelledKinds::passing(&checker, &index, scope)
            };
            kubernetes::affinity(&candidates, labelled, options.affinity.as_ref())?
        }
    };
    Ok(placement(check, steering, options))
}

fn list(candidates: &Candidates<'_>) -> Steering {
    let admitted = candidates.iter().filter(|(_, candidate)| candidate.is_admitted);
    Steering {
        value: admitted.clone().map(|(name, _)| name).join("\n"),
        admitted: node_set(admitted.map(|(_, candidate)| candidate)),
        warnings: Vec::new(),
    }
}

fn placement(
    check: Check,
    Steering { value, admitted, mut warnings }: Steering,
    options: &PlaceOptions,
) -> Placement {
    let ok = admitted.count > 0;
    let nodes = counted(check.node_count, "node");
    let own_rules = if options.affinity.is_some() { ", before your own affinity" } else { "" };
    let message = match admitted.count {
        0 if check.runs_on.count > 0 && !warnings.is_empty() => {
            format!("No node is admitted, though it runs on {} of {nodes}", check.runs_on.count)
        }
        0 => format!("No node is admitted. {}", check.message),
        count => format!("It may run on {count} of {nodes}{own_rules}"),
    };
    warnings.extend(check.warnings);
    let causes = check.causes.into_iter().filter(Cause::is_open).collect();
    Placement { ok, message, value: ok.then_some(value), nodes: admitted, causes, warnings }
}
