//! A check's verdict on each kind of node by itself, so that it can be kept while the fleet changes around it.

use itertools::Itertools;

use super::pools::Outcome;
use super::results::Detail;
use super::subjects::{Judged, Subjects, planned_binary};
use super::{Binary, Cause, CheckError, CheckQuery, CheckRequest};
use crate::finding::Findings;
use crate::fleet::{Census, NodeKind, NodeSample};
use crate::gpu::Vendor;
use crate::value::short_hash;

#[derive(Clone, Copy)]
pub(crate) struct KindVerdict {
    /// `None` if the check is not about such nodes, as when they have no GPU.
    pub(crate) outcome: Option<Outcome>,
    /// A hash of the codes with which it fails.
    pub(crate) codes_hash: u64,
    /// A strict check fails whatever the nodes.
    pub(crate) is_barred: bool,
    /// A check with only unknown results does not pass.
    is_decided: bool,
    /// For each of `Vendor::ALL`: an installed framework needs some node with its GPUs, and this is none.
    lacks_vendor: [bool; Vendor::ALL.len()],
}

impl KindVerdict {
    /// The `ok` of a check on nodes of just these kinds.
    pub(crate) fn all_pass(verdicts: &[Self]) -> bool {
        let has_vendor = |vendor: usize| verdicts.iter().any(|verdict| !verdict.lacks_vendor[vendor]);
        verdicts.iter().all(|verdict| verdict.outcome != Some(Outcome::Fails) && !verdict.is_barred)
            && verdicts.iter().any(|verdict| verdict.is_decided)
            && (0..Vendor::ALL.len()).all(has_vendor)
    }

    fn of_groups(
        Judged { state, outcomes, served, strict_obstacle, .. }: &Judged<'_>,
        count: usize,
    ) -> Vec<Self> {
        let unjudged = Self {
            outcome: None,
            codes_hash: 0,
            is_barred: strict_obstacle.is_some(),
            is_decided: false,
            lacks_vendor: Vendor::ALL.map(|vendor| served.requires(vendor)),
        };
        let mut verdicts = vec![unjudged; count];
        for gpus in &state.nodes.gpus {
            let verdict = &mut verdicts[gpus.group_id];
            verdict.outcome = outcomes.of(gpus.group_id);
            verdict.is_decided = state.has_subject && state.results.decided.contains(&gpus.group_id);
            for (lacks, vendor) in verdict.lacks_vendor.iter_mut().zip(Vendor::ALL) {
                *lacks &= vendor != gpus.vendor;
            }
        }
        for (group, codes) in &state.results.refusals {
            verdicts[*group].codes_hash =
                short_hash(&codes.iter().flatten().map(|code| code.as_str()).sorted().join(" "));
        }
        verdicts
    }
}

/// Judges one request on kinds of node. It applies no selector, and no `what_if`.
pub(crate) struct KindChecker<'a> {
    request: &'a CheckRequest,
    planned: Option<Binary>,
    query: &'a CheckQuery,
}

impl<'a> KindChecker<'a> {
    pub(crate) fn new(request: &'a CheckRequest, query: &'a CheckQuery) -> Result<Self, CheckError> {
        request.validate()?;
        Ok(Self { request, planned: planned_binary(request)?, query })
    }

    fn subjects(&self) -> Subjects<'_> {
        Subjects::new(self.request, self.planned.as_ref(), self.query)
    }

    /// Whether the kinds that it is given must have their stacks.
    pub(crate) fn uses_stacks(&self) -> bool {
        self.subjects().uses_stacks()
    }

    /// One for each of `kinds`.
    pub(crate) fn verdicts(&self, kinds: &[&NodeKind]) -> Vec<KindVerdict> {
        let none = NodeSample::default();
        let census = Census::of_kinds(kinds.iter().map(|kind| (*kind, &none)));
        let finish = |judged: Judged<'_>| KindVerdict::of_groups(&judged, kinds.len());
        self.subjects().judge(&census, Findings::default(), Detail::Outcomes, finish)
    }

    /// Those that fail or are unknown on these nodes, and are not accepted.
    pub(crate) fn open_causes<'k>(
        &self,
        nodes: impl IntoIterator<Item = (&'k NodeKind, &'k NodeSample)>,
    ) -> Vec<Cause> {
        let census = Census::of_kinds(nodes);
        let causes = self.subjects().judge(&census, Findings::default(), Detail::Causes, |mut judged| {
            judged.state.results.causes.close(&census);
            judged.state.results.causes.finish(&census, None)
        });
        causes.into_iter().filter(Cause::is_open).collect_vec()
    }
}
