//! Tokens, and nodes' keys.

use gpufleet_compat::{NodeId, Text, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a token allows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Every question about the fleet; no change.
    #[default]
    Read,
    /// Only `POST /enrol`.
    Enrol,
    /// Everything.
    Admin,
}

impl Role {
    /// Its word in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Enrol => "enrol",
            Self::Admin => "admin",
        }
    }
}

impl std::str::FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_meant = |role: &Self| role.as_str().eq_ignore_ascii_case(text.trim());
        [Self::Read, Self::Enrol, Self::Admin]
            .into_iter()
            .find(is_meant)
            .ok_or("expected read, enrol or admin".into())
    }
}

/// A token to create.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `role`")]
#[non_exhaustive]
pub struct NewToken {
    /// What it allows.
    pub role: Role,
    /// What it is for, to tell it by in the list.
    pub name: Option<Text>,
    /// With the role `read`: it may also add, replace and remove artifacts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub writes_artifacts: bool,
}

/// A token. The server keeps only a hash of its secret.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Token {
    /// Names it, for revoking.
    pub id: i64,
    /// What it allows.
    pub role: Role,
    /// Whether it may also add, replace and remove artifacts. Absent if it may not, or is an admin's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub writes_artifacts: bool,
    /// What it is for.
    pub name: Option<Text>,
    /// When it was created.
    pub created_at: Timestamp,
    /// When it was revoked; null while it works.
    pub revoked_at: Option<Timestamp>,
    /// The secret to send as a bearer token. Only the answer that creates it has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

/// All tokens, oldest first.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TokenList {
    /// The tokens, revoked ones too.
    pub items: Vec<Token>,
    /// Always null: there is one page.
    #[schema(example = "7")]
    pub next: Option<String>,
}

/// Asks for a node's key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an object with `id`")]
#[non_exhaustive]
pub struct Enrolment {
    /// The node.
    pub id: NodeId,
}

/// A key that can report one node, and send its heartbeats.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct NodeKey {
    /// The node.
    pub id: NodeId,
    /// The secret to send as a bearer token.
    pub key: String,
}

impl NodeKey {
    /// The key of the node `id`.
    pub fn new(id: NodeId, key: String) -> Self {
        Self { id, key }
    }
}
