//! Applies a policy's acceptances, and finds its entries that match nothing.

use super::{Package, Part, Policy};
use crate::code::Code;
use crate::finding::{Note, RequestFix};
use crate::gpu::GpuCapability;
use crate::value::Text;

pub(super) struct PolicyUse<'a> {
    policy: &'a Policy,
    is_acceptance_used: Vec<bool>,
    is_part_used: Vec<bool>,
}

impl<'a> PolicyUse<'a> {
    pub(super) fn new(policy: &'a Policy) -> Self {
        Self {
            policy,
            is_acceptance_used: vec![false; policy.accept.len()],
            is_part_used: vec![false; policy.part.len()],
        }
    }

    pub(super) fn accepts_nothing(&self) -> bool {
        self.policy.accept.is_empty()
    }

    /// The reason of the first entry that accepts a finding.
    pub(super) fn accept(
        &mut self,
        package: Option<&Package>,
        path: &str,
        code: &str,
        device: Option<&GpuCapability>,
    ) -> Option<Text> {
        let index = self.policy.accept.iter().position(|entry| entry.matches(package, path, code, device))?;
        self.is_acceptance_used[index] = true;
        Some(self.policy.accept[index].reason.clone())
    }

    pub(super) fn mark_used(&mut self, part: &Part) {
        if let Some(index) = self.policy.part.iter().position(|own| std::ptr::eq(own, part)) {
            self.is_part_used[index] = true;
        }
    }

    pub(super) fn unused(&self) -> Vec<Note> {
        let parts = self.policy.part.iter().map(|part| &part.reason);
        let acceptances = self.policy.accept.iter().map(|entry| &entry.reason);
        let mut notes = unused_entries("part", "file", parts, &self.is_part_used);
        notes.extend(unused_entries("accept", "finding", acceptances, &self.is_acceptance_used));
        notes
    }
}

fn unused_entries<'a>(
    kind: &str,
    subject: &str,
    reasons: impl Iterator<Item = &'a Text>,
    is_used: &[bool],
) -> Vec<Note> {
    let unused = reasons.enumerate().filter(|(index, _)| !is_used[*index]);
    let note = |(index, reason): (usize, &Text)| {
        let message = format!("The policy's {kind} {} matches no {subject}: {reason}", index + 1);
        Note::new(Code::PolicyUnused, message).fix(RequestFix::CorrectPolicy)
    };
    unused.map(note).collect()
}
