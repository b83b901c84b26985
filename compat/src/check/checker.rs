//! Runs a check: has the request judged on the chosen nodes, and draws the conclusion.

use super::pools::pools;
use super::replacements::Replacements;
use super::results::{Conclusion, Detail};
use super::subjects::{Judged, Subjects, planned_binary};
use super::{Check, CheckError, CheckQuery, CheckRequest};
use crate::finding::{Findings, Note};
use crate::fleet::{Census, Fleet};
use crate::node::LabelKey;
use crate::value::Timestamp;

impl Fleet {
    /// Whether what `request` describes will load on the nodes that `query` chooses. `now` decides which agents are
    /// silent.
    pub fn check(
        &self,
        request: &CheckRequest,
        query: &CheckQuery,
        now: Timestamp,
    ) -> Result<Check, CheckError> {
        request.validate()?;
        let Some(change) = &request.what_if else { return check(self, request, query, now) };
        let mut imagined = self.clone();
        let now = change.apply(&mut imagined, now).map_err(|error| CheckError(error.to_string()))?;
        check(&imagined, request, query, now)
    }
}

fn check(
    fleet: &Fleet,
    request: &CheckRequest,
    query: &CheckQuery,
    now: Timestamp,
) -> Result<Check, CheckError> {
    let planned = planned_binary(request)?;
    let subjects = Subjects::new(request, planned.as_ref(), query);
    let census = Census::take(fleet, subjects.grouping(), query.selector.as_ref(), query.seen_within, now);
    let mut warnings = Findings::default();
    if let Some(note) = Note::of_missing_labels(fleet, query.selector.as_ref()) {
        warnings.add(note, []);
    }
    let count_by = |key: &LabelKey| census.count_by_label(fleet, key.as_str(), query.seen_within, now);
    Ok(subjects.judge(&census, warnings, Detail::Everything, |judged| {
        let outcomes = &judged.outcomes;
        let node_count =
            census.count(&outcomes.runs) + census.count(&outcomes.fails) + census.count(&outcomes.unknown);
        let mut conclusion = conclusion(&judged, node_count);
        let Judged { mut state, outcomes, images, strict_obstacle, .. } = judged;
        if let Some(obstacle) = strict_obstacle.filter(|_| conclusion.ok) {
            conclusion = Conclusion::fails(&format!(": it is strict, and {obstacle}"));
        }
        let packages = state.results.causes.close(&census);
        let pools = pools(
            query.by.as_ref().map(count_by).unwrap_or_default(),
            &outcomes,
            &state.results.causes.codes_by_group(),
        );
        state.notes.retain(|_, group| !outcomes.fails.contains(&group));
        state.warnings.append(state.notes);
        let (results, causes) = state.results.finish(&Replacements::new(state.nodes));
        Check {
            ok: conclusion.ok,
            message: conclusion.message,
            node_count,
            results,
            no_gpu_code: subjects
                .binaries()
                .filter(|binary| !binary.has_gpu_code())
                .map(|binary| binary.name.clone())
                .collect(),
            unused: state.unused,
            warnings: state.warnings.finish(&census),
            runs_on: census.nodes(&outcomes.runs),
            fails_on: census.nodes(&outcomes.fails),
            unknown_on: census.nodes(&outcomes.unknown),
            causes,
            packages,
            not_judged: state.not_judged,
            unread: request.unread.clone(),
            pools,
            images,
        }
    }))
}

/// `KindVerdict::all_pass` draws the same conclusion from the verdicts on single kinds of node.
fn conclusion(Judged { state, served, .. }: &Judged<'_>, node_count: u64) -> Conclusion {
    const NO_VENDOR: &str = ": no node has a GPU of the vendor that the code is for";
    let has_nodes = |vendor| state.nodes.gpus.iter().any(|gpus| gpus.vendor == vendor);
    if !state.has_subject && state.not_judged.is_empty() {
        Conclusion::fails(": no GPU code was found")
    } else if !state.has_subject {
        Conclusion::fails(": the environment loads none of its GPU code")
    } else if state.nodes.gpus.is_empty() {
        Conclusion::fails(": no node with a GPU matches")
    } else if let Some(cause) = served.why_none(has_nodes) {
        Conclusion::fails(&format!("{NO_VENDOR}; {cause}"))
    } else if state.results.is_empty() && state.has_passed_over {
        Conclusion::fails(": none of the GPU code is loaded on these nodes")
    } else if state.results.is_empty() {
        let cause = served.why_not_others().map(|cause| format!("; {cause}")).unwrap_or_default();
        Conclusion::fails(&format!("{NO_VENDOR}{cause}"))
    } else {
        state.results.conclusion(node_count)
    }
}
