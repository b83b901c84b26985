//! How much a code matters.

use crate::value::keyword_enum;

keyword_enum! {
    /// How much a problem matters, worst first.
    Severity {
        /// GPUs are unusable.
        Broken = "broken",
        /// Some jobs will fail, or give wrong results.
        Hazard = "hazard",
        /// Something is unknown or out of date.
        Notice = "notice",
        .. Unrecognized
    }
}

/// A [`Severity`], or the mark of a code that says nothing about the fleet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CodeSeverity {
    /// GPUs are unusable.
    Broken,
    /// Some jobs will fail, or give wrong results.
    Hazard,
    /// Something is unknown, left out or out of date.
    Notice,
    /// A request was refused.
    Error,
}

impl CodeSeverity {
    /// `None` for an error, which no list of problems holds.
    pub(crate) const fn of_problem(self) -> Option<Severity> {
        match self {
            Self::Broken => Some(Severity::Broken),
            Self::Hazard => Some(Severity::Hazard),
            Self::Notice => Some(Severity::Notice),
            Self::Error => None,
        }
    }
}
