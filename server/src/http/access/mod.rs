//! Who may call: holders of a token or a node's key or, where there are no tokens, this machine's own programs.

mod authenticator;
mod guard;
mod permission;
mod session;

pub(crate) use self::authenticator::Authenticator;
pub(super) use self::guard::{OwnNode, guard};
pub(super) use self::permission::Permission;
