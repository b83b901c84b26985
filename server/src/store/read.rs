//! Reads whole nodes, and the narrow rows that changed.

use gpufleet_compat::{Labels, Library, Node, NodeId, Profile, Report, Timestamp};
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{PgExecutor, Row};

use super::{Store, texts};

/// A Postgres snapshot: the set of transactions whose writes have been read.
pub(crate) struct Position(String);

pub(crate) struct Changes {
    pub(crate) position: Position,
    pub(crate) nodes: Vec<Change>,
}

pub(crate) struct Change {
    pub(crate) id: NodeId,
    pub(crate) profile: Profile,
    pub(crate) labels: Labels,
    pub(crate) last_seen: Option<Timestamp>,
    pub(crate) retired: bool,
}

/// A node's labels, by where they came from.
#[derive(Default)]
pub(super) struct Layers {
    pub(super) reported: Labels,
    pub(super) imported: Labels,
    pub(super) operator: Labels,
}

impl Layers {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let layer = |column| row.try_get(column).map(|Json(labels)| labels);
        Ok(Self {
            reported: layer("reported_labels")?,
            imported: layer("imported_labels")?,
            operator: layer("operator_labels")?,
        })
    }

    pub(super) fn merged(&self) -> Labels {
        let mut labels = self.reported.clone();
        labels.extend(self.imported.iter().chain(self.operator.iter()).map(|(k, v)| (k.clone(), v.clone())));
        labels
    }
}

/// All that is stored of a node, retired or not.
pub(super) struct Record {
    pub(super) id: NodeId,
    /// Without labels.
    pub(super) report: Report,
    pub(super) labels: Layers,
    pub(super) last_seen: Option<Timestamp>,
    pub(super) retired: bool,
}

fn id(row: &PgRow) -> sqlx::Result<NodeId> {
    row.try_get::<&str, _>("id")?.parse().map_err(|error| sqlx::Error::Decode(Box::new(error)))
}

fn last_seen(row: &PgRow) -> sqlx::Result<Option<Timestamp>> {
    Ok(row
        .try_get::<Option<i64>, _>("last_seen")?
        .map(|seconds| Timestamp::from_unix(seconds.max(0).unsigned_abs())))
}

pub(super) async fn records(executor: impl PgExecutor<'_>, ids: &[NodeId]) -> sqlx::Result<Vec<Record>> {
    let query = sqlx::query(
        "SELECT id, report, libraries, reported_labels, imported_labels, operator_labels,
                floor(extract(epoch FROM last_seen))::bigint AS last_seen, retired_at IS NOT NULL AS retired
         FROM nodes
         JOIN reports ON node_id = id
         LEFT JOIN library_sets ON key = library_set_key
         WHERE id = ANY($1)
         ORDER BY id",
    );
    let record = |row: PgRow| {
        let Json::<Report>(mut report) = row.try_get("report")?;
        report.libraries = row.try_get::<Option<Json<Vec<Library>>>, _>("libraries")?.map(|Json(list)| list);
        Ok(Record {
            id: id(&row)?,
            report,
            labels: Layers::from_row(&row)?,
            last_seen: last_seen(&row)?,
            retired: row.try_get("retired")?,
        })
    };
    query.bind(texts(ids)).try_map(record).fetch_all(executor).await
}

impl Store {
    /// Those of `ids` that are in the fleet, ascending.
    pub(crate) async fn nodes(&self, ids: &[NodeId]) -> sqlx::Result<Vec<Node>> {
        let node = |record: Record| {
            let mut node = Node::new(record.id, record.report);
            node.report.labels = record.labels.merged();
            node.last_seen = record.last_seen;
            node
        };
        Ok(records(&self.pool, ids).await?.into_iter().filter(|record| !record.retired).map(node).collect())
    }

    /// The nodes written by transactions that `position` did not see; all nodes if there is none.
    pub(crate) async fn changes_since(&self, position: Option<&Position>) -> sqlx::Result<Changes> {
        // The position and the rows must come from one snapshot.
        let mut transaction = self.pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
        let now =
            sqlx::query_scalar("SELECT pg_current_snapshot()::text").fetch_one(&mut *transaction).await?;
        let query = sqlx::query(
            "SELECT id, profile, reported_labels, imported_labels, operator_labels,
                    floor(extract(epoch FROM last_seen))::bigint AS last_seen, retired_at IS NOT NULL AS retired
             FROM nodes
             JOIN classes ON key = class_key
             WHERE changed_by >= pg_snapshot_xmin($1::text::pg_snapshot)
               AND NOT pg_visible_in_snapshot(changed_by, $1::text::pg_snapshot)",
        );
        let change = |row: PgRow| {
            Ok(Change {
                id: id(&row)?,
                profile: row.try_get::<Json<_>, _>("profile")?.0,
                labels: Layers::from_row(&row)?.merged(),
                last_seen: last_seen(&row)?,
                retired: row.try_get("retired")?,
            })
        };
        let before_any_transaction = "1:1:";
        // Not a cached statement: a plan made for the first, whole read would scan every row on each poll.
        let query =
            query.bind(position.map_or(before_any_transaction, |position| &position.0)).persistent(false);
        let nodes = query.try_map(change).fetch_all(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(Changes { position: Position(now), nodes })
    }
}
