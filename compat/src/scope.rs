//! The one rule for which nodes take part in a plan or a check. Whatever it leaves out, it warns of.

use itertools::Itertools;

use crate::code::Code;
use crate::finding::{Findings, Fix, Note};
use crate::fleet::{Census, NodeGroup, NodeGroupId};
use crate::gpu::Vendor;
use crate::node::Profile;
use crate::value::{HostArch, Period};

/// The same nodes take part in both, but a node with faults is told of in two ways.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Question {
    /// The node keeps its targets, for the day that it works again, and gets the warning `node_degraded`.
    Plan,
    /// There is no warning. Faults that break the GPUs give the result `node_broken`, and the others nothing.
    Check,
    /// As in a plan.
    Suggestion,
}

/// The part of a query that chooses nodes, once the census has applied its selector.
pub(crate) struct Scope<'a> {
    pub(crate) question: Question,
    pub(crate) vendor: Option<Vendor>,
    pub(crate) host_arch: Option<&'a HostArch>,
    pub(crate) seen_within: Option<Period>,
}

impl Scope<'_> {
    pub(crate) fn includes(&self, vendor: Vendor) -> bool {
        self.vendor.is_none_or(|wanted| wanted == vendor)
    }

    pub(crate) fn participants<'c>(
        &self,
        census: &'c Census,
        warnings: &mut Findings,
    ) -> Vec<(NodeGroupId, &'c NodeGroup<'c>)> {
        let mut participants = Vec::new();
        for (id, group) in census.groups.iter().enumerate() {
            if !self.is_about(group.profile()) {
                continue;
            }
            if let Some(reason) = self.exclusion(group) {
                warnings.add(reason, [&id]);
                continue;
            }
            if let Some(note) = self.silence(group) {
                warnings.add(note, [&id]);
            }
            if group.status.is_contested {
                let message = format!("Several hosts claim one id, and each is {}", self.consequence());
                warnings.add(Note::new(Code::IdentityConflict, message).fix(Fix::GiveOwnIds), [&id]);
            }
            if let Some(note) = self.degradation(group.profile()) {
                warnings.add(note, [&id]);
            }
            participants.push((id, group));
        }
        participants
    }

    /// Nobody asked about the other nodes, so they need no warning.
    fn is_about(&self, profile: &Profile) -> bool {
        profile.may_have_gpu(self.vendor) && self.host_arch.is_none_or(|arch| *arch == profile.arch)
    }

    fn exclusion(&self, group: &NodeGroup) -> Option<Note> {
        let left_out = match self.question {
            Question::Plan => "Left out of the plan",
            Question::Check => "Left out of the check",
            Question::Suggestion => "Left out of the suggestion",
        };
        if group.status.is_ignored() {
            return Some(Note::new(Code::NodeIgnored, format!("{left_out} by the label gpufleet/ignore")));
        }
        let period = self.seen_within.filter(|_| group.status.is_unseen)?;
        Some(Note::new(Code::NodeUnseen, format!("{left_out}: not heard from within {period}")))
    }

    fn consequence(&self) -> &'static str {
        match self.question {
            Question::Plan | Question::Suggestion => "still planned for",
            Question::Check => "checked as last reported",
        }
    }

    fn silence(&self, group: &NodeGroup) -> Option<Note> {
        let consequence = self.consequence();
        if group.status.is_retirement_held() {
            let message = format!(
                "Many nodes fell silent together, as when a network is cut, so they are not retired but {consequence}"
            );
            return Some(Note::new(Code::RetirementHeld, message).fix(Fix::ConfirmRetirement));
        }
        let message = || format!("Not heard from for over {}, and {consequence}", Period::SILENCE);
        group.status.is_silent.then(|| Note::new(Code::NodeSilent, message()).fix(Fix::RestartAgent))
    }

    /// A node whose GPUs have never been readable is uncovered instead, as is one with a gap in its imported file.
    fn degradation(&self, profile: &Profile) -> Option<Note> {
        let faults = profile.faults_of_host().join(", ");
        if self.question == Question::Check || faults.is_empty() || profile.is_unreadable() {
            return None;
        }
        let message = format!(
            "The latest report could not see everything ({faults}); known GPUs are still planned for"
        );
        Some(Note::new(Code::NodeDegraded, message).fix(Fix::ResolveReportedProblems))
    }
}
