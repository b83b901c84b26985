//! A result without its binary and its nodes.

use itertools::Itertools;

use super::Verdict;
use crate::code::Code;
use crate::finding::{Fix, Fixes, Note};
use crate::gpu::AnyTarget;
use crate::value::Text;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Judgement {
    pub(super) verdict: Verdict,
    /// `None` for a verdict that needs no cause.
    pub(super) code: Option<Code>,
    pub(super) message: String,
    pub(super) fixes: Fixes,
    pub(super) image: Option<AnyTarget>,
    /// The cause without what is particular to one file, if that is not `message`. Packages that share it are listed
    /// together.
    pub(super) summary: Option<String>,
    /// The policy's reason.
    pub(super) accepted: Option<Text>,
}

impl Judgement {
    pub(super) fn new(verdict: Verdict, message: impl Into<String>, image: Option<AnyTarget>) -> Self {
        Self {
            verdict,
            code: None,
            message: message.into(),
            fixes: Fixes::default(),
            image,
            summary: None,
            accepted: None,
        }
    }

    pub(super) fn of_note(verdict: Verdict, note: Note) -> Self {
        Self { code: Some(note.code), fixes: note.fixes, ..Self::new(verdict, note.message, None) }
    }

    pub(super) fn fails(code: Code, message: impl Into<String>) -> Self {
        Self::of_note(Verdict::Fails, Note::new(code, message))
    }

    pub(super) fn unknown(code: Code, message: impl Into<String>) -> Self {
        Self::of_note(Verdict::Unknown, Note::new(code, message))
    }

    pub(super) fn fix(self, fix: impl Into<Fix>) -> Self {
        self.fixes([fix.into()])
    }

    /// Any one of `alternatives` is enough.
    pub(super) fn fixes(self, alternatives: impl IntoIterator<Item = Fix>) -> Self {
        Self { fixes: Fixes::any_of(alternatives), ..self }
    }

    pub(super) fn summarized(self, summary: impl Into<String>) -> Self {
        Self { summary: Some(summary.into()), ..self }
    }

    /// Its code, and all that decides whether it passes.
    pub(super) fn without_words(&self) -> Self {
        Self { code: self.code, accepted: self.accepted.clone(), ..Self::new(self.verdict, "", None) }
    }

    /// What a policy knows it by.
    pub(super) fn code_or_verdict(&self) -> String {
        self.code.map_or_else(|| self.verdict.to_string(), |code| code.to_string())
    }

    /// The worst of this and `others`. All that are as bad are told, so that one run shows everything to fix.
    pub(super) fn and(&self, others: &[Self]) -> Self {
        let verdict = others.iter().map(|other| other.verdict).fold(self.verdict, Ord::max);
        let all = std::iter::once(self).chain(others);
        let worst = all.filter(|judgement| judgement.verdict == verdict).collect_vec();
        let mut fixes = Fixes::default();
        for judgement in &worst {
            fixes.add(&judgement.fixes);
        }
        Self {
            verdict,
            code: worst.first().and_then(|first| first.code),
            message: worst.iter().map(|judgement| &judgement.message).join(". "),
            fixes,
            image: self.image.clone(),
            summary: None,
            accepted: worst.iter().find_map(|judgement| judgement.accepted.clone()),
        }
    }
}
