//! Start-up and shutdown.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum_server::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::args::ServerArgs;
use crate::database::Database;
use crate::http::{self, App, Authenticator, Tls};
use crate::jobs::{self, WriteQueues};
use crate::private_postgres::PrivatePostgres;
use crate::snapshot::{Follower, Snapshot};
use crate::store::Store;

/// How long requests in flight get to finish.
const GRACE: Duration = Duration::from_secs(10);

pub(crate) async fn run(args: ServerArgs) -> anyhow::Result<()> {
    let snapshot = Arc::new(Snapshot::default());
    let authenticator = Authenticator::new(args.admin_token.as_deref(), args.listen, Arc::clone(&snapshot))?;
    let tls = match args.tls_cert.zip(args.tls_key) {
        Some((certificate, key)) => Some(Tls::read(certificate, key).await?),
        None => None,
    };
    let listener = http::bind(args.listen).await?;
    let (store, _private_postgres) = open_store(args.database_url.as_deref(), args.data_dir).await?;
    let store = Arc::new(store);

    // Connections wait in the backlog while the fleet loads. If Postgres is unreachable, they get 503 until it has.
    let mut follower = Follower::new(Arc::clone(&store), Arc::clone(&snapshot));
    follower.step().await?;

    let database = Database::new(Arc::clone(&store), snapshot);
    let mut background = JoinSet::new();
    let queues = WriteQueues::start(&database, &mut background);
    background.spawn(jobs::keep_saving_heartbeats(database.clone()));
    background.spawn(jobs::keep_deleting_expired_rows(database.clone(), args.history_retention.into()));
    if let Some(period) = args.retire_after {
        background.spawn(jobs::keep_retiring(database.clone(), period.into()));
    }
    if let Some(tls) = tls.clone() {
        background.spawn(tls.keep_reloading());
    }

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    let address = listener.local_addr()?;
    tracing::info!("listening on {scheme}://{address}");

    let app = App::new(database.clone(), queues, authenticator, args.max_stale);
    let router = http::router(app, args.log_requests);
    let handle = Handle::new();
    let server = tokio::spawn(http::serve(listener, tls, router, handle.clone()));
    let mut follower = tokio::spawn(follower.follow());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        fatal_error = &mut follower => return Err(fatal_error?),
    }

    tracing::info!("stopping");
    handle.graceful_shutdown(None);
    let drain = async {
        server.await.ok();
        background.shutdown().await;
        jobs::save_heartbeats(&database).await.ok();
        store.close().await;
    };
    if tokio::time::timeout(GRACE, drain).await.is_err() {
        tracing::warn!("cutting off requests that did not finish in {GRACE:?}");
    }
    follower.abort();
    Ok(())
}

/// Without a URL it starts a private Postgres, which runs until it is dropped.
async fn open_store(
    url: Option<&str>,
    data_dir: Option<PathBuf>,
) -> anyhow::Result<(Store, Option<PrivatePostgres>)> {
    if let Some(url) = url.filter(|url| !url.is_empty()) {
        return Ok((Store::from_url(url)?, None));
    }
    let postgres = PrivatePostgres::start(data_dir).await?;
    let store = Store::new(postgres.connect_options());
    Ok((store, Some(postgres)))
}
