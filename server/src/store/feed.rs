//! Reads the narrow rows that changed, on a connection of its own.
//!
//! Each row bears the id of the transaction that wrote it. Unlike a sequence number, that can be tested against the
//! snapshot of the last read, so a write that commits late is not missed.

use std::time::Duration;

use futures_util::TryStreamExt;
use gpufleet_compat::{NodeId, NodeSet, Plan, Profile, Stack, Timestamp};
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::Query;
use sqlx::types::Json;
use sqlx::{PgConnection, Postgres, Row};

use super::columns::{ContentKey, optional_timestamp, timestamp};
use super::connection::{Store, configure, within};
use super::error::StoreResult;
use super::feed_rows::{CredentialRow, NodeRow, SharedContents, credential_row, log_entry, node_row};
use super::heartbeats::LogEntry;
use super::history;
use crate::secret::Salt;

/// The longest silence before Postgres counts as unreachable.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// For a statement that may go through every node before it says anything.
const FULL_READ_TIMEOUT: Duration = Duration::from_secs(60);

/// The rows that the last read did not see.
macro_rules! is_unseen {
    () => {
        "(changed_by >= $1::text::xid8 OR changed_by = ANY($2::text[]::xid8[]))"
    };
}

macro_rules! select_nodes {
    ($($rest:tt)+) => {
        concat!(
            "SELECT id, retired_at IS NOT NULL AS retired, class_key, stack_key, report_digest, claim, claimed_id,
                    (reported_labels || imported_labels || operator_labels)::text AS labels, retirement_held,
                    date_part('epoch', last_seen) AS last_seen,
                    id IN (SELECT claimed_id FROM nodes WHERE claimed_id IS NOT NULL AND retired_at IS NULL) AS is_claimed
             FROM nodes WHERE ",
            $($rest)+
        )
    };
}

/// The transactions whose writes a read did not see, and which tables it read.
#[derive(Default)]
struct FeedPosition {
    first_unseen: i64,
    /// The lowest of `in_progress` and `first_unseen`.
    oldest_unseen: i64,
    in_progress: Vec<String>,
    /// A restore makes the tables anew, empties them or deletes from them. It is null until the triggers are back,
    /// which a restore does last, so that half a fleet is never read.
    tables: Option<String>,
}

/// What a read knows when it begins.
pub(crate) struct ReadStart {
    /// It will give all the rows that there are.
    pub(crate) is_whole: bool,
    /// The last transaction that wrote a node.
    pub(crate) newest_write: i64,
    /// The database is a restored dump, and no server has noted that yet.
    pub(crate) is_new_restore: bool,
    pub(crate) restored_at: Option<Timestamp>,
    pub(crate) salt: Salt,
    position: FeedPosition,
    /// These two spare most reads a statement.
    has_credentials: bool,
    has_heartbeats: bool,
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
    /// All that is read until `end` is of one snapshot.
    pub(crate) async fn begin(&mut self) -> StoreResult<ReadStart> {
        let start = self.take_snapshot().await?;
        if start.position.tables == self.position.tables {
            return Ok(start);
        }
        self.execute("COMMIT", READ_TIMEOUT).await?;
        // Rows restored from another cluster can bear ids that this one has not reached, and would be read again on
        // every poll. The trigger stamps them anew.
        let restamp = "WITH reached AS (SELECT pg_snapshot_xmax(pg_current_snapshot()) AS id), of_nodes AS (
                           UPDATE nodes SET changed_by = changed_by WHERE changed_by >= (SELECT id FROM reached)
                       ), of_heartbeats AS (
                           UPDATE heartbeats SET changed_by = DEFAULT WHERE changed_by >= (SELECT id FROM reached))
                       UPDATE credentials SET changed_by = changed_by WHERE changed_by >= (SELECT id FROM reached)";
        self.execute(restamp, FULL_READ_TIMEOUT).await?;
        self.position = FeedPosition::default();
        Ok(ReadStart { is_whole: true, ..self.take_snapshot().await? })
    }

    pub(crate) async fn end(&mut self, start: ReadStart) -> StoreResult<()> {
        self.execute("COMMIT", READ_TIMEOUT).await?;
        self.position = start.position;
        Ok(())
    }

    async fn execute(&mut self, statement: &'static str, timeout: Duration) -> sqlx::Result<()> {
        within(timeout, sqlx::query(statement).execute(&mut self.connection)).await.map(drop)
    }

    async fn take_snapshot(&mut self) -> sqlx::Result<ReadStart> {
        self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", READ_TIMEOUT).await?;
        let query = sqlx::query(
            "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint AS first_unseen,
                    pg_snapshot_xmin(pg_current_snapshot())::text::bigint AS oldest_unseen,
                    ARRAY(SELECT pg_snapshot_xip(pg_current_snapshot())::text) AS in_progress,
                    (SELECT string_agg(pg_relation_filenode(tgrelid)::text, ' ' ORDER BY tgrelid) || ' ' || (SELECT count FROM deletions WHERE only_row)
                     FROM pg_trigger WHERE tgrelid IN ('nodes'::regclass, 'credentials'::regclass) AND tgname = 'stamp_change'
                     HAVING count(*) = 2) AS tables,
                    coalesce((SELECT changed_by FROM nodes ORDER BY changed_by DESC LIMIT 1)::text::bigint, 0) AS newest_write,
                    xmin::text::bigint <> written_by::text::bigint % 4294967296 AS is_new_restore,
                    date_part('epoch', restored_at) AS restored_at, salt,
                    coalesce((SELECT changed_by FROM credentials ORDER BY changed_by DESC LIMIT 1)::text::bigint, -1) AS newest_credential,
                    coalesce((SELECT changed_by FROM heartbeats ORDER BY changed_by DESC LIMIT 1)::text::bigint, -1) AS newest_heartbeat
             FROM installation WHERE only_row",
        );
        let row = within(READ_TIMEOUT, query.fetch_one(&mut self.connection)).await?;
        let position = FeedPosition {
            first_unseen: row.try_get("first_unseen")?,
            oldest_unseen: row.try_get("oldest_unseen")?,
            in_progress: row.try_get("in_progress")?,
            tables: row.try_get("tables")?,
        };
        if position.tables.is_none() {
            return Err(sqlx::Error::Protocol("the database is being restored".into()));
        }
        Ok(ReadStart {
            is_whole: false,
            newest_write: row.try_get("newest_write")?,
            is_new_restore: row.try_get("is_new_restore")?,
            restored_at: optional_timestamp(&row, "restored_at")?,
            salt: Salt(row.try_get("salt")?),
            position,
            has_credentials: row.try_get::<i64, _>("newest_credential")? >= self.position.oldest_unseen,
            has_heartbeats: row.try_get::<i64, _>("newest_heartbeat")? >= self.position.oldest_unseen,
        })
    }

    fn of_unseen(&self, statement: &'static str) -> Query<'static, Postgres, PgArguments> {
        sqlx::query(statement)
            .bind(self.position.first_unseen.to_string())
            .bind(self.position.in_progress.clone())
    }

    async fn for_each(
        &mut self,
        query: Query<'static, Postgres, PgArguments>,
        mut take: impl FnMut(&PgRow) -> sqlx::Result<()>,
    ) -> StoreResult<()> {
        let timeout = if self.position.tables.is_some() { READ_TIMEOUT } else { FULL_READ_TIMEOUT };
        let mut rows = query.fetch(&mut self.connection);
        while let Some(row) = within(timeout, rows.try_next()).await? {
            take(&row)?;
        }
        Ok(())
    }

    async fn nodes(&mut self, query: Query<'static, Postgres, PgArguments>) -> StoreResult<Vec<NodeRow>> {
        let mut contents = SharedContents::new();
        let mut nodes = Vec::new();
        self.for_each(query, |row| node_row(row, &mut contents).map(|node| nodes.push(node))).await?;
        Ok(nodes)
    }

    pub(crate) async fn changed_nodes(&mut self) -> StoreResult<Vec<NodeRow>> {
        self.nodes(self.of_unseen(select_nodes!(is_unseen!()))).await
    }

    /// The next nodes by id, retired ones too; none at the end. A page at a time keeps a large fleet's load small.
    pub(crate) async fn nodes_after(&mut self, id: Option<&NodeId>) -> StoreResult<Vec<NodeRow>> {
        let query = sqlx::query(select_nodes!("id > $1 ORDER BY id LIMIT 10000"));
        self.nodes(query.bind(id.map(NodeId::to_string).unwrap_or_default())).await
    }

    pub(crate) async fn credentials(
        &mut self,
        start: &ReadStart,
        mut take: impl FnMut(CredentialRow),
    ) -> StoreResult<()> {
        if !start.has_credentials {
            return Ok(());
        }
        let query = self.of_unseen(concat!(
            "SELECT id, hash, role, writes_artifacts, node_id, revoked_at IS NOT NULL AS revoked FROM credentials WHERE ",
            is_unseen!()
        ));
        self.for_each(query, |row| credential_row(row).map(&mut take)).await
    }

    pub(crate) async fn heartbeats(
        &mut self,
        start: &ReadStart,
        mut take: impl FnMut(LogEntry),
    ) -> StoreResult<()> {
        if !start.has_heartbeats {
            return Ok(());
        }
        let query = self.of_unseen(concat!(
            "SELECT id, date_part('epoch', heard_at) AS heard_at, node_ids FROM heartbeats WHERE ",
            is_unseen!()
        ));
        self.for_each(query, |row| log_entry(row).map(&mut take)).await
    }

    /// Tells every replica that the database was restored just now. Not within a read.
    pub(crate) async fn note_restore(&mut self) -> StoreResult<Timestamp> {
        let query = sqlx::query_scalar(
            "UPDATE installation SET written_by = DEFAULT, restored_at = now() RETURNING date_part('epoch', restored_at)",
        );
        Ok(timestamp(within(READ_TIMEOUT, query.fetch_one(&mut self.connection)).await?))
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
