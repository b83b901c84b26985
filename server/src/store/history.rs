//! The changes of nodes, and of the default plan.

use std::time::Duration;

use gpufleet_api::{NodeChange, NodeHistory, PlanChange, PlanHistory};
use gpufleet_compat::{NodeId, NodeSet, Outline, Plan};
use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::types::Json;
use sqlx::{Connection, PgConnection, Postgres};

use super::columns::timestamp;
use super::connection::Store;
use super::error::StoreResult;
use super::locks::LOCK_SPACE;
use super::node_changes::NodeEvent;

/// Lines for the history of many nodes, by column.
#[derive(Default)]
pub(super) struct NodeEvents {
    ids: Vec<String>,
    kinds: Vec<&'static str>,
    messages: Vec<String>,
}

impl NodeEvents {
    pub(super) fn add(&mut self, id: &NodeId, events: impl IntoIterator<Item = NodeEvent>) {
        for NodeEvent { kind, message } in events {
            self.ids.push(id.to_string());
            self.kinds.push(kind);
            self.messages.push(message);
        }
    }

    /// Binds three lists of text: the nodes, the kinds and the messages.
    pub(super) fn bind_to(self, query: Query<'_, Postgres, PgArguments>) -> Query<'_, Postgres, PgArguments> {
        query.bind(self.ids).bind(self.kinds).bind(self.messages)
    }
}

/// Records a plan unless it is the last recorded one, or another replica has recorded a later view. `completed`
/// counts the transactions that had ended in the view that gave it.
pub(super) async fn record_plan(
    connection: &mut PgConnection,
    plan: &Plan,
    causes: NodeSet,
    completed: i64,
) -> sqlx::Result<()> {
    let mut transaction = connection.begin().await?;
    sqlx::query("SELECT pg_advisory_xact_lock($1::bigint + 1)")
        .bind(LOCK_SPACE)
        .execute(&mut *transaction)
        .await?;
    // A count that this cluster has not reached was restored from another.
    let last = sqlx::query_as(
        "SELECT outline, completed > $1 AND completed <= pg_snapshot_xmax(pg_current_snapshot())::text::bigint
         FROM plan_history ORDER BY id DESC LIMIT 1",
    );
    let last: Option<(Json<Outline>, bool)> = last.bind(completed).fetch_optional(&mut *transaction).await?;
    let outline = plan.outline();
    let is_news = match &last {
        Some((Json(recorded), is_later)) => !is_later && *recorded != outline,
        None => plan.node_count > 0,
    };
    if is_news {
        let before = last.map(|(recorded, _)| recorded.facts()).unwrap_or_default();
        let after = outline.facts();
        let mut change = PlanChange::default();
        change.digest = plan.digest.clone();
        change.nodes = causes;
        change.added = after.difference(&before).cloned().collect();
        change.removed = before.difference(&after).cloned().collect();
        let insert = sqlx::query("INSERT INTO plan_history (completed, outline, change) VALUES ($1, $2, $3)");
        insert.bind(completed).bind(Json(outline)).bind(Json(change)).execute(&mut *transaction).await?;
    }
    transaction.commit().await
}

/// Up to `limit` entries before the one numbered `before`.
#[derive(Clone, Copy)]
pub(crate) struct HistoryPage {
    pub(crate) before: i64,
    pub(crate) limit: u16,
}

impl HistoryPage {
    /// The items, and the cursor of the next page. One more is read than is shown, to tell whether there is one.
    pub(super) fn cut<T>(self, mut rows: Vec<(i64, T)>) -> (Vec<T>, Option<String>) {
        let has_more = rows.len() > self.limit.into();
        rows.truncate(self.limit.into());
        let next = if has_more { rows.last().map(|(id, _)| id.to_string()) } else { None };
        let items = rows.into_iter().map(|(_, item)| item).collect();
        (items, next)
    }
}

impl Store {
    /// `None` if there has never been such a node.
    pub(crate) async fn node_history(
        &self,
        id: &NodeId,
        page: HistoryPage,
    ) -> StoreResult<Option<NodeHistory>> {
        let mut connection = self.pool().acquire().await?;
        let exists = sqlx::query("SELECT FROM nodes WHERE id = $1").bind(id.as_str());
        if exists.fetch_optional(&mut *connection).await?.is_none() {
            return Ok(None);
        }
        let query = sqlx::query_as(
            "SELECT id, date_part('epoch', at), kind, message FROM node_history
             WHERE node_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3 + 1",
        );
        let rows = query
            .bind(id.as_str())
            .bind(page.before)
            .bind(i32::from(page.limit))
            .fetch_all(&mut *connection)
            .await?;
        let entry = |(id, at, kind, message)| {
            let mut change = NodeChange::default();
            change.at = timestamp(at);
            change.kind = kind;
            change.message = message;
            (id, change)
        };
        let mut history = NodeHistory::default();
        (history.items, history.next) = page.cut(rows.into_iter().map(entry).collect());
        Ok(Some(history))
    }

    pub(crate) async fn plan_history(&self, page: HistoryPage) -> StoreResult<PlanHistory> {
        let query = sqlx::query_as(
            "SELECT id, date_part('epoch', at), change FROM plan_history WHERE id < $1 ORDER BY id DESC LIMIT $2 + 1",
        );
        let rows = query.bind(page.before).bind(i32::from(page.limit)).fetch_all(&self.pool()).await?;
        let entry = |(id, at, Json::<PlanChange>(mut change))| {
            change.at = timestamp(at);
            (id, change)
        };
        let mut history = PlanHistory::default();
        (history.items, history.next) = page.cut(rows.into_iter().map(entry).collect());
        Ok(history)
    }

    /// The last plan stays whatever its age, since the next is compared with it.
    pub(crate) async fn delete_old_history(&self, older_than: Duration) -> StoreResult<()> {
        let query = sqlx::query(
            "WITH of_nodes AS (DELETE FROM node_history WHERE at < now() - make_interval(secs => $1)),
                  of_artifacts AS (DELETE FROM artifact_history WHERE at < now() - make_interval(secs => $1))
             DELETE FROM plan_history WHERE at < now() - make_interval(secs => $1) AND id < (SELECT max(id) FROM plan_history)",
        );
        query.bind(older_than.as_secs_f64()).execute(&self.pool()).await?;
        Ok(())
    }
}
