//! Start-up and shutdown.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::access::Access;
use crate::app::App;
use crate::options::Options;
use crate::postgres::PrivatePostgres;
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::{retirement, routes};

/// How long requests in flight get to finish.
const GRACE: Duration = Duration::from_secs(10);

pub(crate) async fn run(options: Options) -> anyhow::Result<()> {
    let access = Access::new(options.admin_token.as_deref(), options.listen)?;
    // Connections wait in the backlog until the fleet is loaded, so none is answered from an empty one.
    let listener = TcpListener::bind(options.listen)
        .await
        .with_context(|| format!("cannot listen on {}", options.listen))?;

    let (database, private_postgres) = match options.database_url.as_deref().filter(|url| !url.is_empty()) {
        Some(url) => (Store::parse_url(url)?, None),
        None => {
            let postgres = PrivatePostgres::start(options.data_dir).await?;
            (postgres.connect_options(), Some(postgres))
        }
    };
    let store = Store::open(database).await?;
    let snapshot = Snapshot::default();
    snapshot.catch_up(&store).await.context("cannot load the fleet")?;
    let app = Arc::new(App { store, snapshot });

    let mut background = tokio::task::JoinSet::new();
    let follower = Arc::clone(&app);
    background.spawn(async move { follower.snapshot.follow(&follower.store).await });
    if let Some(period) = options.retire_after {
        background.spawn(retirement::run(Arc::clone(&app), period.into()));
    }

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    tracing::info!("listening on http://{}", listener.local_addr()?);
    let server = axum::serve(listener, routes::router(Arc::clone(&app), access));
    let server =
        tokio::spawn(server.with_graceful_shutdown(async { stopped.await.unwrap_or(()) }).into_future());

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    drop(stop);
    background.shutdown().await;
    let drain = async {
        server.await.ok();
        app.store.close().await;
    };
    if tokio::time::timeout(GRACE, drain).await.is_err() {
        tracing::warn!("cutting off requests that did not finish in {GRACE:?}");
    }
    drop(private_postgres);
    Ok(())
}
