//! Artifacts, their descriptions and their histories.

use gpufleet_api::{ArtifactChange, ArtifactHistory};
use gpufleet_compat::{ArtifactName, ArtifactOptions, NodeSet, Timestamp};
use itertools::Itertools;
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{PgConnection, Row};

use super::answers::{earlier_answer, keep_answer};
use super::columns::{ContentKey, parsed, timestamp};
use super::connection::Store;
use super::error::{StoreError, StoreResult};
use super::history::HistoryPage;
use crate::secret::RequestHash;

/// Every server holds all of them in memory.
const MAX_ARTIFACTS: i64 = 2000;
const MAX_TOTAL_MIB: i64 = 1024;

/// A verdict, as a line of an artifact's history.
pub(crate) struct VerdictRecord {
    pub(crate) ok: bool,
    pub(crate) signature: u64,
    pub(crate) message: String,
    pub(crate) nodes: NodeSet,
}

pub(crate) struct NewArtifact {
    pub(crate) name: ArtifactName,
    pub(crate) description_key: ContentKey,
    pub(crate) description: String,
    pub(crate) options: ArtifactOptions,
    pub(crate) verdict: VerdictRecord,
}

#[derive(Clone)]
pub(crate) struct ArtifactRow {
    pub(crate) name: ArtifactName,
    pub(crate) description_key: ContentKey,
    pub(crate) description_bytes: u64,
    pub(crate) options: ArtifactOptions,
    pub(crate) added_at: Timestamp,
    /// Of the verdict that its history ends with.
    pub(crate) signature: u64,
    pub(crate) stamp: String,
}

fn artifact_row(row: PgRow) -> sqlx::Result<ArtifactRow> {
    let Json(options) = row.try_get("options")?;
    Ok(ArtifactRow {
        name: parsed(row.try_get("name")?)?,
        description_key: row.try_get("description_key")?,
        description_bytes: row.try_get::<i64, _>("description_bytes")?.cast_unsigned(),
        options,
        added_at: timestamp(row.try_get("added_at")?),
        signature: row.try_get::<i64, _>("signature")?.cast_unsigned(),
        stamp: row.try_get("stamp")?,
    })
}

async fn delete_unused_descriptions(connection: &mut PgConnection) -> sqlx::Result<()> {
    let delete = "DELETE FROM artifact_descriptions
                  WHERE key = ANY(ARRAY(SELECT key FROM artifact_descriptions EXCEPT SELECT description_key FROM artifacts))";
    sqlx::query(delete).execute(connection).await.map(drop)
}

async fn ensure_within_limits(connection: &mut PgConnection) -> StoreResult<()> {
    let totals =
        sqlx::query_as("SELECT count(*), coalesce(sum(description_bytes), 0)::bigint FROM artifacts");
    let (count, bytes): (i64, i64) = totals.fetch_one(connection).await?;
    if count > MAX_ARTIFACTS || bytes > MAX_TOTAL_MIB << 20 { Err(too_many_artifacts()) } else { Ok(()) }
}

pub(crate) fn too_many_artifacts() -> StoreError {
    StoreError::TooManyArtifacts { count: MAX_ARTIFACTS, mib: MAX_TOTAL_MIB }
}

impl Store {
    /// Adds or replaces it, and returns when.
    pub(crate) async fn put_artifact(
        &self,
        new: &NewArtifact,
        request: Option<RequestHash>,
    ) -> StoreResult<Timestamp> {
        let mut transaction = self.lock_artifacts().await?;
        if let Some(added_at) = earlier_answer(&mut transaction, request).await? {
            return Ok(added_at);
        }
        let put = sqlx::query_scalar(
            "WITH described AS (
                 INSERT INTO artifact_descriptions VALUES ($2, $3) ON CONFLICT (key) DO NOTHING
             ), noted AS (
                 INSERT INTO artifact_history (name, kind, ok, message, nodes)
                 SELECT $1, CASE WHEN EXISTS (SELECT FROM artifacts WHERE name = $1) THEN 'replaced' ELSE 'added' END, $5, $7, $8
             )
             INSERT INTO artifacts (name, description_key, description_bytes, options, ok, signature)
             VALUES ($1, $2, octet_length($3), $4, $5, $6)
             ON CONFLICT (name) DO UPDATE SET
                 description_key = excluded.description_key, description_bytes = excluded.description_bytes,
                 options = excluded.options, ok = excluded.ok, signature = excluded.signature, added_at = DEFAULT, stamp = DEFAULT
             RETURNING date_part('epoch', added_at)",
        );
        let VerdictRecord { ok, signature, message, nodes } = &new.verdict;
        let put = put
            .bind(new.name.as_str())
            .bind(new.description_key)
            .bind(&new.description)
            .bind(Json(&new.options));
        let put = put.bind(ok).bind(signature.cast_signed()).bind(message).bind(Json(nodes));
        let added_at = timestamp(put.fetch_one(&mut *transaction).await?);
        ensure_within_limits(&mut transaction).await?;
        delete_unused_descriptions(&mut transaction).await?;
        keep_answer(&mut transaction, request, &added_at).await?;
        transaction.commit().await?;
        Ok(added_at)
    }

    /// False if there is no such artifact.
    pub(crate) async fn remove_artifact(
        &self,
        name: &ArtifactName,
        request: Option<RequestHash>,
    ) -> StoreResult<bool> {
        let mut transaction = self.lock_artifacts().await?;
        if let Some(existed) = earlier_answer(&mut transaction, request).await? {
            return Ok(existed);
        }
        let remove = sqlx::query(
            "WITH removed AS (DELETE FROM artifacts WHERE name = $1 RETURNING name)
             INSERT INTO artifact_history (name, kind, message, nodes) SELECT name, 'removed', 'It is not checked any more', $2 FROM removed",
        );
        let removed =
            remove.bind(name.as_str()).bind(Json(NodeSet::default())).execute(&mut *transaction).await?;
        let existed = removed.rows_affected() > 0;
        delete_unused_descriptions(&mut transaction).await?;
        keep_answer(&mut transaction, request, &existed).await?;
        transaction.commit().await?;
        Ok(existed)
    }

    /// Changes with every write of an artifact, and with a restore. It fails until a restore is whole, which makes the
    /// triggers last.
    pub(crate) async fn artifacts_fingerprint(&self) -> StoreResult<String> {
        let query = sqlx::query_scalar(
            "SELECT (SELECT md5(coalesce(string_agg(stamp::text, '' ORDER BY name), '')) FROM artifacts)
             FROM pg_trigger WHERE tgrelid = 'nodes'::regclass AND tgname = 'stamp_change'",
        );
        query.fetch_optional(&self.pool()).await?.ok_or(StoreError::NoAnswer)
    }

    pub(crate) async fn artifacts(&self) -> StoreResult<Vec<ArtifactRow>> {
        let query = sqlx::query(
            "SELECT name, description_key, description_bytes, options, date_part('epoch', added_at) AS added_at, signature,
                    stamp::text
             FROM artifacts ORDER BY name",
        );
        Ok(query.try_map(artifact_row).fetch_all(&self.pool()).await?)
    }

    /// `None` if its last artifact has gone meanwhile.
    pub(crate) async fn artifact_description(&self, key: ContentKey) -> StoreResult<Option<String>> {
        let query = sqlx::query_scalar("SELECT description FROM artifact_descriptions WHERE key = $1");
        Ok(query.bind(key).fetch_optional(&self.pool()).await?)
    }

    /// Each verdict comes with the row as it was read. It is dropped if that has been written since.
    pub(crate) async fn record_verdicts(&self, verdicts: &[(ArtifactRow, VerdictRecord)]) -> StoreResult<()> {
        // The lock keeps two servers from taking the same rows in different orders.
        let mut transaction = self.lock_artifacts().await?;
        let record = sqlx::query(
            "WITH found AS (
                 SELECT new.*, (SELECT ok FROM artifacts WHERE name = new.name COLLATE \"C\" AND stamp::text = new.stamp) AS was_ok
                 FROM unnest($1::text[], $2::text[], $3::boolean[], $4::bigint[], $5::text[], $6::jsonb[])
                      AS new (name, stamp, ok, signature, message, nodes)
             ), updated AS (
                 UPDATE artifacts SET ok = found.ok, signature = found.signature, stamp = DEFAULT
                 FROM found WHERE artifacts.name = found.name COLLATE \"C\" AND was_ok IS NOT NULL
             )
             INSERT INTO artifact_history (name, kind, ok, message, nodes)
             SELECT name, CASE WHEN ok = was_ok THEN 'changed' WHEN ok THEN 'passes' ELSE 'fails' END, ok, message, nodes
             FROM found WHERE was_ok IS NOT NULL",
        );
        let (rows, records) =
            (|| verdicts.iter().map(|(row, _)| row), || verdicts.iter().map(|(_, record)| record));
        let record = record
            .bind(rows().map(|row| row.name.as_str()).collect_vec())
            .bind(rows().map(|row| row.stamp.as_str()).collect_vec())
            .bind(records().map(|record| record.ok).collect_vec())
            .bind(records().map(|record| record.signature.cast_signed()).collect_vec())
            .bind(records().map(|record| record.message.as_str()).collect_vec())
            .bind(records().map(|record| Json(&record.nodes)).collect_vec());
        record.execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// `None` if nothing is known of such an artifact.
    pub(crate) async fn artifact_history(
        &self,
        name: &ArtifactName,
        page: HistoryPage,
    ) -> StoreResult<Option<ArtifactHistory>> {
        let mut connection = self.pool().acquire().await?;
        let is_known = sqlx::query_scalar(
            "SELECT EXISTS (SELECT FROM artifacts WHERE name = $1) OR EXISTS (SELECT FROM artifact_history WHERE name = $1)",
        );
        let is_known: bool = is_known.bind(name.as_str()).fetch_one(&mut *connection).await?;
        if !is_known {
            return Ok(None);
        }
        let query = sqlx::query_as(
            "SELECT id, date_part('epoch', at), kind, ok, message, nodes FROM artifact_history
             WHERE name = $1 AND id < $2 ORDER BY id DESC LIMIT $3 + 1",
        );
        let rows = query
            .bind(name.as_str())
            .bind(page.before)
            .bind(i32::from(page.limit))
            .fetch_all(&mut *connection)
            .await?;
        let entry = |(id, at, kind, ok, message, Json(nodes))| {
            let mut change = ArtifactChange::default();
            change.at = timestamp(at);
            change.kind = kind;
            change.ok = ok;
            change.message = message;
            change.nodes = nodes;
            (id, change)
        };
        let mut history = ArtifactHistory::default();
        (history.items, history.next) = page.cut(rows.into_iter().map(entry).collect());
        Ok(Some(history))
    }
}
