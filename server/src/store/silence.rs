//! When agents were last heard, and retiring.

use std::time::{Duration, Instant};

use gpufleet_compat::NodeId;

use super::connection::Store;
use super::error::StoreResult;

impl Store {
    /// It waits for no other writer, so it is in no deadlock. A node that it skips is heard again an interval later.
    pub(crate) async fn save_last_seen(&self, heard: &[(NodeId, Instant)]) -> StoreResult<()> {
        let query = sqlx::query(
            "UPDATE nodes SET last_seen = greatest(last_seen, now() - make_interval(secs => free.age)),
                              last_seen_uptime = (SELECT seconds FROM uptime WHERE only_row)
             FROM (SELECT id, age FROM unnest($1::text[], $2::float8[]) AS heard(id, age),
                   LATERAL (SELECT FROM nodes WHERE id = heard.id AND last_seen IS NOT NULL AND retired_at IS NULL
                            FOR NO KEY UPDATE SKIP LOCKED) AS locked) AS free
             WHERE nodes.id = free.id",
        );
        let (ids, ages): (Vec<_>, Vec<_>) =
            heard.iter().map(|(id, at)| (id.as_str(), at.elapsed().as_secs_f64())).unzip();
        query.bind(ids).bind(ages).execute(&self.pool()).await?;
        Ok(())
    }

    /// False if there has never been such a node. A trigger notes it in the history and revokes the node's keys.
    pub(crate) async fn retire(&self, id: &NodeId) -> StoreResult<bool> {
        let mut transaction = self.lock_nodes(std::slice::from_ref(id)).await?;
        let retire = sqlx::query("UPDATE nodes SET retired_at = coalesce(retired_at, now()) WHERE id = $1");
        let retired = retire.bind(id.as_str()).execute(&mut *transaction).await?;
        // Those of a node that has enrolled, and not reported since.
        let revoke = sqlx::query(
            "UPDATE credentials SET revoked_at = now()
             WHERE node_id = $1 AND revoked_at IS NULL
               AND NOT EXISTS (SELECT FROM nodes WHERE claimed_id = $1 AND claim = credentials.id AND retired_at IS NULL)",
        );
        let revoked = revoke.bind(id.as_str()).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(retired.rows_affected() > 0 || revoked.rows_affected() > 0)
    }

    /// Advances the uptime clock, unless its last tick is more than `longest_gap` ago, and retires the nodes that
    /// have been silent for `after` by it.
    pub(crate) async fn retire_silent(
        &self,
        after: Duration,
        longest_gap: Duration,
    ) -> StoreResult<Vec<String>> {
        let query = sqlx::query_scalar(
            "WITH clock AS (
                 UPDATE uptime SET ticked_at = now(), seconds = seconds + CASE
                     WHEN ticked_at BETWEEN now() - make_interval(secs => $2) AND now()
                     THEN extract(epoch FROM now() - ticked_at) ELSE 0 END
                 RETURNING seconds
             )
             UPDATE nodes SET retired_at = now()
             WHERE id IN (SELECT id FROM nodes
                          WHERE retired_at IS NULL AND last_seen_uptime < (SELECT seconds FROM clock) - $1
                            AND last_seen < now() - make_interval(secs => $1)
                          FOR UPDATE SKIP LOCKED)
             RETURNING id",
        );
        let query = query.bind(after.as_secs_f64()).bind(longest_gap.as_secs_f64());
        Ok(query.fetch_all(&self.pool()).await?)
    }
}
