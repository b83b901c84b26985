//! Gathers the nodes that share a finding.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Finding, Fix, Fixes, RequestFix};
use crate::code::Code;
use crate::fleet::{Census, Fleet, NodeGroupId, NodeGroups, Selector};
use crate::node::Profile;

/// A finding without its nodes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Note {
    pub(crate) code: Code,
    pub(crate) message: String,
    pub(crate) fixes: Fixes,
}

impl Note {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), fixes: Fixes::default() }
    }

    pub(crate) fn fix(self, fix: impl Into<Fix>) -> Self {
        self.fixes([fix.into()])
    }

    /// Any one of `alternatives` is enough.
    pub(crate) fn fixes(self, alternatives: impl IntoIterator<Item = Fix>) -> Self {
        Self { fixes: Fixes::any_of(alternatives), ..self }
    }

    /// For a selector that matches nothing because it needs labels that no node has.
    pub(crate) fn of_missing_labels(fleet: &Fleet, selector: Option<&Selector>) -> Option<Self> {
        let keys = fleet.missing_labels(selector);
        if keys.is_empty() {
            return None;
        }
        let message = format!("No node has the label {}", keys.iter().join(" or "));
        Some(Self::new(Code::NoNodes, message).fix(Fix::KeepLabels(keys)))
    }

    /// For a question that no node with a GPU takes part in.
    pub(crate) fn of_no_nodes(fleet: &Fleet, selector: Option<&Selector>) -> Self {
        Self::of_missing_labels(fleet, selector).unwrap_or_else(|| {
            let fix = if fleet.is_empty() { Fix::AddNodes } else { RequestFix::ReviewFilters.into() };
            Self::new(Code::NoNodes, "No node with a GPU matches").fix(fix)
        })
    }

    /// As `unknown_capability`, unless no report has listed the node's GPUs at all.
    pub(crate) fn unknown_gpus(profile: &Profile) -> Self {
        if !profile.is_unreadable() || profile.has_import_gap() {
            return Self::unknown_capability(profile);
        }
        let message =
            format!("The node's GPUs have never been readable ({})", profile.faults.iter().join(", "));
        Self::new(Code::DeviceUnknown, message).fixes([Fix::ResolveReportedProblems, Fix::SetNodesAside])
    }

    /// For a node with a GPU whose capability no report has stated.
    pub(crate) fn unknown_capability(profile: &Profile) -> Self {
        if profile.has_import_gap() {
            let message =
                format!("The imported file leaves GPUs unknown ({})", profile.import_gaps().join(", "));
            return Self::new(Code::DeviceUnknown, message)
                .fixes([Fix::ResolveReportedProblems, Fix::SetNodesAside]);
        }
        Self::new(Code::DeviceUnknown, "A GPU's capability is unknown")
            .fixes([Fix::ReportCapability, Fix::SetNodesAside])
    }
}

#[derive(Default)]
pub(crate) struct Findings(BTreeMap<Note, NodeGroups>);

impl Findings {
    pub(crate) fn add<'a>(&mut self, note: Note, groups: impl IntoIterator<Item = &'a NodeGroupId>) {
        self.0.entry(note).or_default().extend(groups);
    }

    pub(crate) fn append(&mut self, other: Self) {
        for (note, groups) in other.0 {
            self.add(note, &groups);
        }
    }

    /// Keeps each finding for the groups that `is_wanted` accepts, if there are any.
    pub(crate) fn retain(&mut self, is_wanted: impl Fn(Code, NodeGroupId) -> bool) {
        self.0.retain(|note, groups| {
            groups.retain(|id| is_wanted(note.code, *id));
            !groups.is_empty()
        });
    }

    /// By code, then by message.
    pub(crate) fn finish(self, census: &Census) -> Vec<Finding> {
        let finding = |(note, groups): (Note, NodeGroups)| {
            let fixes = note.fixes.for_devices(census.nvidia_capabilities(&groups));
            Finding::new(Note { fixes, ..note }, census.nodes(&groups))
        };
        self.0.into_iter().map(finding).collect()
    }
}
