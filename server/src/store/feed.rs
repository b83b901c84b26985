//! Reads the narrow rows that changed, on a connection of its own.
//!
//! Each row bears the id of the transaction that wrote it. Unlike a sequence number, that can be tested against the
//! snapshot of the last read, so a write that commits late is not missed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use gpufleet_compat::{Labels, NodeId, NodeSet, Plan, Profile, Stack, Timestamp};
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{PgConnection, Row};

use super::columns::{
    ContentKey, claim, digest_key, optional_parsed, optional_text, optional_timestamp, parsed,
};
use super::connection::{Store, configure, within};
use super::error::StoreResult;
use super::history;
use crate::caller::{Caller, CredentialId};
use crate::secret;

/// The longest silence before Postgres counts as unreachable.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// For a statement that may go through every node before it says anything.
const FULL_READ_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct ChangedRows {
    /// These are all the rows that there are.
    pub(crate) is_whole: bool,
    pub(crate) nodes: Vec<NodeRow>,
    pub(crate) credentials: Vec<CredentialRow>,
}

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

#[derive(Hash)]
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
    pub(crate) digest: Option<ContentKey>,
    pub(crate) claim: Option<CredentialId>,
    pub(crate) is_displaced: bool,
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

/// The transactions whose writes a read did not see, and which tables it read.
#[derive(Default)]
struct FeedPosition {
    first_unseen: i64,
    in_progress: Vec<String>,
    /// A restore makes the tables anew, empties them or deletes from them. It is null until the triggers are back,
    /// which a restore does last, so that half a fleet is never read.
    tables: Option<String>,
}

pub(crate) struct Feed {
    connection: PgConnection,
    position: FeedPosition,
}

impl Store {
    pub(crate) async fn feed(&self) -> StoreResult<Feed> {
        let mut connection = self.connect().await?;
        within(READ_TIMEOUT, configure(&mut connection)).await?;
        Ok(Feed { connection, position: FeedPosition::default() })
    }
}

impl Feed {
    pub(crate) async fn changes(&mut self) -> StoreResult<ChangedRows> {
        let mut position = self.begin().await?;
        let is_whole = position.tables != self.position.tables;
        if is_whole {
            self.execute("COMMIT", READ_TIMEOUT).await?;
            // Rows restored from another cluster can bear ids that this one has not reached, and would be read again
            // on every poll. The trigger stamps them anew.
            let restamp = "WITH reached AS (SELECT pg_snapshot_xmax(pg_current_snapshot()) AS id), restamped AS (
                               UPDATE nodes SET changed_by = changed_by WHERE changed_by >= (SELECT id FROM reached))
                           UPDATE credentials SET changed_by = changed_by WHERE changed_by >= (SELECT id FROM reached)";
            self.execute(restamp, FULL_READ_TIMEOUT).await?;
            position = self.begin().await?;
            self.position = FeedPosition::default();
        }
        let mut contents = HashMap::new();
        let nodes = self.changed(
            "SELECT id, retired_at IS NOT NULL AS retired, class_key, stack_key, report_digest, claim, claimed_id,
                    (reported_labels || imported_labels || operator_labels)::text AS labels,
                    date_part('epoch', last_seen) AS last_seen,
                    id IN (SELECT claimed_id FROM nodes WHERE claimed_id IS NOT NULL AND retired_at IS NULL) AS is_claimed
             FROM nodes WHERE changed_by >= $1::text::xid8 OR changed_by = ANY($2::text[]::xid8[])",
            |row| node_row(row, &mut contents),
        );
        let nodes = nodes.await?;
        let credentials = self.changed(
            "SELECT id, hash, role, node_id, revoked_at IS NOT NULL AS revoked
             FROM credentials WHERE changed_by >= $1::text::xid8 OR changed_by = ANY($2::text[]::xid8[])",
            credential_row,
        );
        let credentials = credentials.await?;
        self.execute("COMMIT", READ_TIMEOUT).await?;
        self.position = position;
        Ok(ChangedRows { is_whole, nodes, credentials })
    }

    async fn execute(&mut self, statement: &'static str, timeout: Duration) -> sqlx::Result<()> {
        within(timeout, sqlx::query(statement).execute(&mut self.connection)).await.map(drop)
    }

    /// The position and the rows must come from one snapshot.
    async fn begin(&mut self) -> sqlx::Result<FeedPosition> {
        self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", READ_TIMEOUT).await?;
        let query = sqlx::query_as(
            "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint AS first_unseen,
                    ARRAY(SELECT pg_snapshot_xip(pg_current_snapshot())::text) AS in_progress,
                    (SELECT string_agg(pg_relation_filenode(tgrelid)::text, ' ' ORDER BY tgrelid) || ' ' || (SELECT count FROM deletions WHERE only_row)
                     FROM pg_trigger WHERE tgrelid IN ('nodes'::regclass, 'credentials'::regclass) AND tgname = 'stamp_change'
                     HAVING count(*) = 2) AS tables",
        );
        let (first_unseen, in_progress, tables) =
            within(READ_TIMEOUT, query.fetch_one(&mut self.connection)).await?;
        let position = FeedPosition { first_unseen, in_progress, tables };
        match position.tables {
            Some(_) => Ok(position),
            None => Err(sqlx::Error::Protocol("the database is being restored".into())),
        }
    }

    async fn changed<T>(
        &mut self,
        query: &'static str,
        mut read: impl FnMut(&PgRow) -> sqlx::Result<T>,
    ) -> sqlx::Result<Vec<T>> {
        let timeout = if self.position.tables.is_some() { READ_TIMEOUT } else { FULL_READ_TIMEOUT };
        let query =
            sqlx::query(query).bind(self.position.first_unseen.to_string()).bind(&self.position.in_progress);
        let mut rows = query.fetch(&mut self.connection);
        let mut items = Vec::new();
        while let Some(row) = within(timeout, rows.try_next()).await? {
            items.push(read(&row)?);
        }
        Ok(items)
    }

    /// Fails unless each of `keys`, which are distinct, has one.
    pub(crate) async fn profiles(&mut self, keys: &[ContentKey]) -> StoreResult<Vec<(ContentKey, Profile)>> {
        let query = sqlx::query_as("SELECT key, profile FROM classes WHERE key = ANY($1)").bind(keys);
        let rows = within(READ_TIMEOUT, query.fetch_all(&mut self.connection)).await?;
        ensure_all_found(keys, rows.len())?;
        Ok(rows.into_iter().map(|(key, Json(profile))| (key, profile)).collect())
    }

    /// Fails unless each of `keys`, which are distinct, has one.
    pub(crate) async fn stacks(&mut self, keys: &[ContentKey]) -> StoreResult<Vec<(ContentKey, Stack)>> {
        let query = sqlx::query_as(
            "SELECT key, (SELECT libraries FROM library_sets WHERE key = library_set_key), compilers, problems
             FROM stacks WHERE key = ANY($1)",
        );
        let stack = |(key, libraries, Json(compilers), Json(problems)): (_, Option<Json<_>>, _, _)| {
            let mut stack = Stack::default();
            stack.libraries = libraries.map(|Json(libraries)| libraries);
            stack.compilers = compilers;
            stack.problems = problems;
            (key, stack)
        };
        let rows = within(FULL_READ_TIMEOUT, query.bind(keys).fetch_all(&mut self.connection)).await?;
        ensure_all_found(keys, rows.len())?;
        Ok(rows.into_iter().map(stack).collect())
    }

    /// `plan` must be that of the fleet as of the last read.
    pub(crate) async fn record_plan(&mut self, plan: &Plan, causes: NodeSet) -> StoreResult<()> {
        let completed = self.position.first_unseen - self.position.in_progress.len() as i64;
        let record = history::record_plan(&mut self.connection, plan, causes, completed);
        Ok(within(READ_TIMEOUT, record).await?)
    }
}

fn ensure_all_found(keys: &[ContentKey], found: usize) -> sqlx::Result<()> {
    if found == keys.len() { Ok(()) } else { Err(sqlx::Error::RowNotFound) }
}

/// A `NodeContent` with its labels still as JSON.
#[derive(PartialEq, Eq, Hash)]
struct ContentColumns {
    class: ContentKey,
    stack: ContentKey,
    labels: String,
    contested_id: Option<NodeId>,
}

impl ContentColumns {
    fn parse(&self) -> sqlx::Result<NodeContent> {
        let labels = serde_json::from_str(&self.labels).map_err(|error| sqlx::Error::Decode(error.into()))?;
        Ok(NodeContent {
            class: self.class,
            stack: self.stack,
            labels,
            contested_id: self.contested_id.clone(),
        })
    }
}

/// Like nodes share their content, which is parsed once.
type SharedContents = HashMap<ContentColumns, Arc<NodeContent>>;

fn node_row(row: &PgRow, contents: &mut SharedContents) -> sqlx::Result<NodeRow> {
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
    let digest = optional_text(row, "report_digest")?.and_then(digest_key);
    Ok(Some(AgentState { digest, claim: claim(row)?, is_displaced, last_seen }))
}

fn credential_row(row: &PgRow) -> sqlx::Result<CredentialRow> {
    let caller = if row.try_get("revoked")? {
        None
    } else if let Some(node) = optional_parsed(row, "node_id")? {
        Some(Caller::Node(node, CredentialId(row.try_get("id")?)))
    } else {
        let role: &str = row.try_get("role")?;
        role.parse().ok().map(Caller::Token)
    };
    Ok(CredentialRow { hash: row.try_get("hash")?, caller })
}
