//! The narrow rows that the feed reads.

use std::collections::HashMap;
use std::sync::Arc;

use gpufleet_compat::{Labels, NodeId, Timestamp};
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::columns::{
    ContentKey, ShortDigest, claim, optional_parsed, optional_text, optional_timestamp, parsed, short_digest,
    timestamp,
};
use super::heartbeats::{LogEntry, LogEntryId};
use super::labels::mark_as_held;
use crate::caller::{Caller, CredentialId};
use crate::secret;

pub(crate) struct NodeRow {
    pub(crate) id: NodeId,
    /// `None` for a retired node.
    pub(crate) content: Option<Arc<NodeContent>>,
    pub(crate) agent: Option<AgentState>,
}

impl NodeRow {
    pub(crate) fn removed(id: NodeId) -> Self {
        Self { id, content: None, agent: None }
    }
}

pub(crate) struct NodeContent {
    pub(crate) class: ContentKey,
    pub(crate) stack: ContentKey,
    pub(crate) labels: Labels,
    /// The id that this node and another both claim.
    pub(crate) contested_id: Option<NodeId>,
}

#[derive(Clone, Copy)]
pub(crate) struct AgentState {
    /// `None` if the report is wanted again.
    pub(crate) digest: Option<ShortDigest>,
    pub(crate) claim: Option<CredentialId>,
    pub(crate) is_displaced: bool,
    pub(crate) is_retirement_held: bool,
    pub(crate) last_seen: Timestamp,
}

impl AgentState {
    /// Its key, if it is kept under another id than the one that it reports as.
    pub(crate) fn displaced_claim(self) -> Option<CredentialId> {
        if self.is_displaced { self.claim } else { None }
    }
}

pub(crate) struct CredentialRow {
    pub(crate) hash: secret::Hash,
    /// `None` if it is revoked, or of a role that this release does not know.
    pub(crate) caller: Option<Caller>,
}

/// A `NodeContent` with its labels still as JSON.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct ContentColumns {
    class: ContentKey,
    stack: ContentKey,
    labels: String,
    is_retirement_held: bool,
    contested_id: Option<NodeId>,
}

impl ContentColumns {
    fn parse(&self) -> sqlx::Result<NodeContent> {
        let mut labels =
            serde_json::from_str(&self.labels).map_err(|error| sqlx::Error::Decode(error.into()))?;
        if self.is_retirement_held {
            mark_as_held(&mut labels);
        }
        Ok(NodeContent {
            class: self.class,
            stack: self.stack,
            labels,
            contested_id: self.contested_id.clone(),
        })
    }
}

/// Like nodes share their content, which is parsed once.
pub(super) type SharedContents = HashMap<ContentColumns, Arc<NodeContent>>;

pub(super) fn node_row(row: &PgRow, contents: &mut SharedContents) -> sqlx::Result<NodeRow> {
    let id: NodeId = parsed(row.try_get("id")?)?;
    if row.try_get("retired")? {
        return Ok(NodeRow::removed(id));
    }
    let claimed_id: Option<NodeId> = optional_parsed(row, "claimed_id")?;
    let agent = agent_state(row, claimed_id.is_some())?;
    let is_claimed: bool = row.try_get("is_claimed")?;
    let columns = ContentColumns {
        class: row.try_get("class_key")?,
        stack: row.try_get("stack_key")?,
        labels: row.try_get("labels")?,
        is_retirement_held: row.try_get("retirement_held")?,
        contested_id: claimed_id.or(is_claimed.then(|| id.clone())),
    };
    let content = match contents.get(&columns) {
        Some(content) => Arc::clone(content),
        None => {
            let content = Arc::new(columns.parse()?);
            contents.insert(columns, Arc::clone(&content));
            content
        }
    };
    Ok(NodeRow { id, content: Some(content), agent })
}

/// `None` for an imported node.
fn agent_state(row: &PgRow, is_displaced: bool) -> sqlx::Result<Option<AgentState>> {
    let Some(last_seen) = optional_timestamp(row, "last_seen")? else { return Ok(None) };
    let digest = optional_text(row, "report_digest")?.and_then(short_digest);
    let is_retirement_held = row.try_get("retirement_held")?;
    Ok(Some(AgentState { digest, claim: claim(row)?, is_displaced, is_retirement_held, last_seen }))
}

pub(super) fn credential_row(row: &PgRow) -> sqlx::Result<CredentialRow> {
    let caller = if row.try_get("revoked")? {
        None
    } else if let Some(node) = optional_parsed(row, "node_id")? {
        Some(Caller::Node(node, CredentialId(row.try_get("id")?)))
    } else if row.try_get("writes_artifacts")? {
        Some(Caller::Pipeline)
    } else {
        let role: &str = row.try_get("role")?;
        role.parse().ok().map(Caller::Token)
    };
    Ok(CredentialRow { hash: row.try_get("hash")?, caller })
}

pub(super) fn log_entry(row: &PgRow) -> sqlx::Result<LogEntry> {
    let ids: &str = row.try_get("node_ids")?;
    Ok(LogEntry {
        id: LogEntryId(row.try_get("id")?),
        heard_at: timestamp(row.try_get("heard_at")?),
        nodes: ids.split(' ').map(parsed).collect::<Result<_, _>>()?,
    })
}
