//! Writes the heartbeats that were noted in memory to Postgres.

use std::time::{Duration, Instant};

use crate::database::Database;
use crate::store::StoreResult;

/// Writers of these nodes wait for the statement, so it is kept short.
const HEARTBEATS_PER_STATEMENT: usize = 500;
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(crate) async fn save_heartbeats(database: &Database) -> StoreResult<()> {
    let heartbeats = &database.snapshot().heartbeats;
    let mut unsaved = heartbeats.unsaved();
    // Neighbouring ids share pages of the index.
    unsaved.sort_unstable();
    for chunk in unsaved.chunks(HEARTBEATS_PER_STATEMENT) {
        database.query(|store| store.save_last_seen(chunk)).await?;
        heartbeats.note_saved(chunk);
    }
    Ok(())
}

pub(crate) async fn keep_saving_heartbeats(database: Database) {
    loop {
        let began = Instant::now();
        // What could not be saved is kept for the next time.
        save_heartbeats(&database).await.ok();
        // Under a flood each node is still written once a round, so longer rounds bound the database's share.
        let pause = (9 * began.elapsed()).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        tokio::time::sleep(pause).await;
    }
}
