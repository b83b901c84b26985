//! Who a request is from, once its token or key is known.

use gpufleet_api::Role;
use gpufleet_compat::NodeId;

/// A row of `credentials`. A later one has a higher id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub(crate) struct CredentialId(pub(crate) i64);

#[derive(Clone)]
pub(crate) enum Caller {
    Token(Role),
    /// A token of the role `read` that may also write artifacts.
    Pipeline,
    Node(NodeId, CredentialId),
}
