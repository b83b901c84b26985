//! Row locks cannot cover a node that has no row yet, so writers take advisory locks: the whole inventory, or a
//! share of it and some nodes.

use gpufleet_compat::NodeId;
use itertools::Itertools;
use sqlx::PgTransaction;

use super::connection::Store;

pub(super) const LOCK_SPACE: i32 = 0x6770_7566;

impl Store {
    /// Begins a transaction that alone may change any node's report or labels.
    pub(super) async fn lock_inventory(&self) -> sqlx::Result<PgTransaction<'static>> {
        let mut transaction = self.pool().begin().await?;
        sqlx::query("SELECT pg_advisory_xact_lock($1::bigint)")
            .bind(LOCK_SPACE)
            .execute(&mut *transaction)
            .await?;
        Ok(transaction)
    }

    /// Begins a transaction that alone may add or remove artifacts.
    pub(super) async fn lock_artifacts(&self) -> sqlx::Result<PgTransaction<'static>> {
        let mut transaction = self.pool().begin().await?;
        sqlx::query("SELECT pg_advisory_xact_lock($1::bigint + 2)")
            .bind(LOCK_SPACE)
            .execute(&mut *transaction)
            .await?;
        Ok(transaction)
    }

    /// Begins a transaction that alone may change these nodes, and the other claimants of their ids.
    pub(super) async fn lock_nodes(&self, ids: &[NodeId]) -> sqlx::Result<PgTransaction<'static>> {
        let mut transaction = self.pool().begin().await?;
        // All writers lock in one order, so none waits for another that waits for it.
        let lock = sqlx::query(
            "SELECT count(pg_advisory_xact_lock_shared($1::bigint)), count(pg_advisory_xact_lock($1, hash))
             FROM (SELECT DISTINCT hashtext(id) AS hash FROM unnest($2::text[]) AS id ORDER BY hash) AS ordered",
        );
        let claimed_ids = ids.iter().map(NodeId::claimed_part).collect_vec();
        lock.bind(LOCK_SPACE).bind(claimed_ids).execute(&mut *transaction).await?;
        Ok(transaction)
    }
}
