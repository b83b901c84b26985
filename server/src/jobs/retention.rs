//! Deletes the history that is older than `--history-retention`, and keys that were revoked a day ago.

use std::time::Duration;

use crate::database::Database;

pub(crate) async fn keep_deleting_expired_rows(database: Database, retention: Duration) {
    let pause = (retention / 10).clamp(Duration::from_secs(1), Duration::from_secs(600));
    loop {
        // A failure is logged where it arises, and the next round does this one's work.
        database.query(|store| store.delete_old_history(retention)).await.ok();
        database.query(|store| store.delete_revoked_keys()).await.ok();
        tokio::time::sleep(pause).await;
    }
}
