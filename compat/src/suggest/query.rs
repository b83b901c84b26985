//! Which nodes a suggestion is for.

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::fleet::Selector;
use crate::gpu::Vendor;
use crate::scope::{Question, Scope};
use crate::value::{HostArch, Period};

/// The parameters of a suggestion. All are optional.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SuggestQuery {
    /// Only the nodes that match.
    pub selector: Option<Selector>,
    /// Only this vendor's GPUs.
    pub vendor: Option<Vendor>,
    /// Only hosts of this architecture.
    pub host_arch: Option<HostArch>,
    /// Leave out nodes whose agent has been silent for longer.
    pub seen_within: Option<Period>,
}

impl SuggestQuery {
    pub(super) fn scope(&self) -> Scope<'_> {
        Scope {
            question: Question::Suggestion,
            vendor: self.vendor,
            host_arch: self.host_arch.as_ref(),
            seen_within: self.seen_within,
        }
    }
}
