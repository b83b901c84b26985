//! Creates and revokes tokens and nodes' keys.

use gpufleet_api::{NewToken, Token};
use gpufleet_compat::{NodeId, Text};
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::columns::{optional_text, optional_timestamp, parsed, timestamp};
use super::connection::Store;
use super::error::{StoreError, StoreResult};
use crate::secret;

/// The key that a node gets when it enrols.
pub(crate) struct NewNodeKey {
    pub(crate) id: NodeId,
    pub(crate) hash: secret::Hash,
}

fn token(row: PgRow) -> sqlx::Result<Token> {
    let mut token = Token::default();
    token.id = row.try_get("id")?;
    token.role = parsed(row.try_get("role")?)?;
    token.writes_artifacts = row.try_get("writes_artifacts")?;
    token.name = optional_text(&row, "name")?.map(Text::lossy);
    token.created_at = timestamp(row.try_get("created")?);
    token.revoked_at = optional_timestamp(&row, "revoked")?;
    Ok(token)
}

impl Store {
    /// Gives the token that has this secret already, if that is a new one: its request was sent again.
    pub(crate) async fn create_token(&self, new: &NewToken, hash: secret::Hash) -> StoreResult<Token> {
        let query = sqlx::query(
            "INSERT INTO credentials (hash, role, name, writes_artifacts) VALUES ($1, $2, $3, $4)
             ON CONFLICT (hash) DO UPDATE SET name = credentials.name
             WHERE credentials.revoked_at IS NULL AND credentials.created_at > now() - interval '1 hour'
             RETURNING id, role, writes_artifacts, name, date_part('epoch', created_at) AS created, NULL::float8 AS revoked",
        );
        let query = query.bind(hash).bind(new.role.as_str()).bind(new.name.as_ref().map(Text::as_str));
        let query = query.bind(new.writes_artifacts);
        query.try_map(token).fetch_optional(&self.pool()).await?.ok_or(StoreError::IdempotencyKeyUsed)
    }

    pub(crate) async fn tokens(&self) -> StoreResult<Vec<Token>> {
        let query = sqlx::query(
            "SELECT id, role, writes_artifacts, name, date_part('epoch', created_at) AS created,
                    date_part('epoch', revoked_at) AS revoked
             FROM credentials WHERE node_id IS NULL ORDER BY id",
        );
        Ok(query.try_map(token).fetch_all(&self.pool()).await?)
    }

    /// False if there is no such token.
    pub(crate) async fn revoke_token(&self, id: i64) -> StoreResult<bool> {
        let query = "UPDATE credentials SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1 AND node_id IS NULL";
        let updated = sqlx::query(query).bind(id).execute(&self.pool()).await?;
        Ok(updated.rows_affected() == 1)
    }

    /// Earlier keys stay, as their hosts may still be there. But a diskless host enrols at every boot, so of those
    /// that hold no node only the newest eight do. Gives a result for each key, in order.
    pub(crate) async fn enrol(&self, keys: &[NewNodeKey]) -> StoreResult<Vec<StoreResult<()>>> {
        let query = sqlx::query_scalar(
            "WITH added AS (
                 INSERT INTO credentials (node_id, hash, role) SELECT *, 'node' FROM unnest($1::text[], $2::bytea[])
                 ON CONFLICT (hash) DO NOTHING RETURNING node_id AS enrolling
             ), surplus AS (
                 UPDATE credentials SET revoked_at = now()
                 WHERE id = ANY(ARRAY(
                     SELECT old.id FROM added, LATERAL (
                         SELECT id FROM credentials
                         WHERE node_id = enrolling AND revoked_at IS NULL AND NOT EXISTS (
                             SELECT FROM nodes WHERE (id = enrolling OR claimed_id = enrolling) AND claim = credentials.id)
                         ORDER BY id + 0 DESC OFFSET 7) AS old))
             )
             SELECT hash FROM credentials
             WHERE hash = ANY($2) AND (revoked_at IS NOT NULL OR created_at <= now() - interval '1 hour')",
        );
        let (ids, hashes): (Vec<_>, Vec<_>) = keys.iter().map(|key| (key.id.as_str(), key.hash)).unzip();
        let used: Vec<secret::Hash> = query.bind(ids).bind(hashes).fetch_all(&self.pool()).await?;
        let result = |key: &NewNodeKey| {
            if used.contains(&key.hash) { Err(StoreError::IdempotencyKeyUsed) } else { Ok(()) }
        };
        Ok(keys.iter().map(result).collect())
    }

    /// A revoked key's row is only there for replicas to see. Tokens stay: a database that had any requires them.
    pub(crate) async fn delete_revoked_keys(&self) -> StoreResult<()> {
        let query =
            "DELETE FROM credentials WHERE node_id IS NOT NULL AND revoked_at < now() - interval '1 day'
                     AND id > (SELECT min(id) FROM credentials)";
        sqlx::query(query).execute(&self.pool()).await?;
        Ok(())
    }
}
