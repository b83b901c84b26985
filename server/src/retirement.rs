//! `--retire-after`: retires nodes whose agent stayed silent while a server was there to hear it.

use std::sync::Arc;
use std::time::Duration;

use crate::app::App;

pub(crate) async fn run(app: Arc<App>, after: Duration) {
    let tick = (after / 10).clamp(Duration::from_millis(100), Duration::from_secs(10));
    // The first tick, and the first after a failure, follow a gap that must not count.
    let mut longest_gap = Duration::ZERO;
    loop {
        longest_gap = match app.store.retire_silent(after, longest_gap).await {
            Ok(retired) => {
                for id in retired {
                    tracing::info!("retired {id}: silent for longer than --retire-after");
                }
                3 * tick
            }
            Err(error) => {
                tracing::warn!("cannot look for silent nodes: {error}");
                Duration::ZERO
            }
        };
        tokio::time::sleep(tick).await;
    }
}
