//! `--retire-after`: retires nodes whose agent stayed silent while a server was there to hear it.

use std::time::Duration;

use super::heartbeats::save_heartbeats;
use crate::database::Database;
use crate::store::StoreResult;

pub(crate) async fn keep_retiring(database: Database, after: Duration) {
    let tick = (after / 10).clamp(Duration::from_millis(100), Duration::from_secs(10));
    // The first tick, and the first after a failure, follow a gap that must not count.
    let mut longest_gap = Duration::ZERO;
    loop {
        longest_gap = match retire_silent_nodes(&database, after, longest_gap).await {
            Ok(()) => 3 * tick,
            Err(_) => Duration::ZERO,
        };
        tokio::time::sleep(tick).await;
    }
}

async fn retire_silent_nodes(database: &Database, after: Duration, longest_gap: Duration) -> StoreResult<()> {
    save_heartbeats(database).await?;
    let retired = database.query(|store| store.retire_silent(after, longest_gap)).await?;
    for id in retired {
        tracing::info!("retired {id}: silent for longer than --retire-after");
    }
    Ok(())
}
