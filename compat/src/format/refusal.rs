//! Why a plan cannot be written in a format.

use crate::code::Code;
use crate::finding::{Finding, Fix, Fixes, Phrase, RequestFix};
use crate::plan::Group;

/// Why a plan cannot be written in a format.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
#[non_exhaustive]
pub struct Refusal {
    /// What kind it is; an open set.
    pub code: &'static str,
    /// The nodes, and the parameter that settles it.
    pub detail: String,
    phrase: Phrase,
}

impl Refusal {
    /// The code for an answer from a snapshot that is too old.
    pub const EXPIRED: &str = Code::SnapshotExpired.as_str();
    /// The code when no node with a GPU matches.
    pub const NO_NODES: &str = Code::NoNodes.as_str();
    /// The code when the plan is not complete.
    pub const INCOMPLETE: &str = Code::PlanIncomplete.as_str();

    /// The refusal that `warnings` call for, if they are those of an expired snapshot and that is not allowed.
    pub fn of_expired(warnings: &[Finding], allow_stale: Option<bool>) -> Option<Self> {
        if allow_stale == Some(true) {
            return None;
        }
        let expired = warnings.iter().find(|warning| warning.has_code(Code::SnapshotExpired))?;
        Some(Self::of_phrase(Code::SnapshotExpired, expired.phrase()).fix(RequestFix::AllowStale))
    }

    /// `detail`, with the parameters that it names as data.
    #[doc(hidden)]
    pub fn phrase(&self) -> &Phrase {
        &self.phrase
    }

    /// `cause` is whole sentences.
    pub(super) fn new(code: Code, cause: impl Into<String>) -> Self {
        Self::of_phrase(code, Phrase::of(cause))
    }

    pub(super) fn of_phrase(code: Code, phrase: Phrase) -> Self {
        Self { code: code.as_str(), detail: phrase.to_string(), phrase }
    }

    pub(super) fn fix(self, fix: impl Into<Fix>) -> Self {
        self.fixes([fix.into()])
    }

    /// Any one of `alternatives` is enough.
    pub(super) fn fixes(self, alternatives: impl IntoIterator<Item = Fix>) -> Self {
        self.followed_by(&Fixes::any_of(alternatives))
    }

    /// As `fixes`, where one of them is a newer driver for the nodes of `groups`.
    pub(super) fn fixes_on<'a>(
        self,
        groups: impl IntoIterator<Item = &'a Group>,
        alternatives: impl IntoIterator<Item = Fix>,
    ) -> Self {
        let devices = groups.into_iter().filter_map(|group| group.capability.nvidia());
        self.followed_by(&Fixes::any_of(alternatives).for_devices(devices))
    }

    fn followed_by(self, fixes: &Fixes) -> Self {
        let phrase = self.phrase.text(" ").then(fixes.phrase()).text(".");
        Self { code: self.code, detail: phrase.to_string(), phrase }
    }
}
