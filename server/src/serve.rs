//! Start-up and shutdown.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum_server::Handle;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;

use crate::args::ServerArgs;
use crate::database::Database;
use crate::http::{self, App, Authenticator, Doubts, Tls};
use crate::jobs::{self, RetirementPolicy, WriteQueues};
use crate::private_postgres::PrivatePostgres;
use crate::snapshot::{Follower, Snapshot};
use crate::store::Store;
use crate::verdicts::{self, Verdicts};

/// How long requests in flight get to finish.
const GRACE: Duration = Duration::from_secs(10);

struct StopSignals([Signal; 2]);

impl StopSignals {
    fn listen() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    /// `None` if a signal comes first.
    async fn unless_told<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            biased;
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            result = work => return Some(result),
        }
        tracing::info!("stopping");
        None
    }
}

pub(crate) async fn run(args: ServerArgs) -> anyhow::Result<()> {
    let mut stop = StopSignals::listen()?;
    let snapshot = Arc::new(Snapshot::default());
    let authenticator = Authenticator::new(args.admin_token.as_deref(), args.listen, Arc::clone(&snapshot))?;
    let tls = match args.tls_cert.clone().zip(args.tls_key.clone()) {
        Some((certificate, key)) => Some(Tls::read(certificate, key).await?),
        None => None,
    };
    let listener = http::bind(args.listen).await?;
    let opening = open_store(args.database_url.as_deref(), args.data_dir.clone());
    let Some((store, _private_postgres)) = stop.unless_told(opening).await.transpose()? else {
        return Ok(());
    };
    let store = Arc::new(store);

    // Connections wait in the backlog while the fleet loads. If Postgres is unreachable, they get 503 until it has.
    let mut follower = Follower::new(Arc::clone(&store), Arc::clone(&snapshot));
    if stop.unless_told(follower.step()).await.transpose()?.is_none() {
        return Ok(());
    }

    let database = Database::new(Arc::clone(&store), snapshot);
    let mut background = JoinSet::new();
    let queues = WriteQueues::start(&database, &mut background);
    start_jobs(&database, &args, &mut background);
    let verdicts = Arc::new(Verdicts::new(Arc::clone(database.snapshot())));
    background.spawn(verdicts::keep_judging(database.clone(), Arc::clone(&verdicts)));
    if let Some(tls) = tls.clone() {
        background.spawn(tls.keep_reloading());
    }

    let scheme = if tls.is_some() { "https" } else { "http" };
    let address = listener.local_addr()?;
    tracing::info!("listening on {scheme}://{address}");

    let doubts = Doubts { max_stale: args.max_stale, after_restore: args.restore_warning };
    let app = App::new(database.clone(), queues, verdicts, authenticator, doubts);
    let router = http::router(app, args.log_requests);
    let handle = Handle::new();
    let server = tokio::spawn(http::serve(listener, tls, router, handle.clone()));
    let mut follower = tokio::spawn(follower.follow());
    if let Some(fatal_error) = stop.unless_told(&mut follower).await {
        return Err(fatal_error?);
    }

    handle.graceful_shutdown(None);
    let drain = async {
        server.await.ok();
        background.shutdown().await;
        jobs::flush_heartbeats(&database).await.ok();
        // Over a link that is cut, closing would wait for answers that never come.
        database.query(|store| store.close()).await.ok();
    };
    if tokio::time::timeout(GRACE, drain).await.is_err() {
        tracing::warn!("cutting off requests that did not finish in {GRACE:?}");
    }
    follower.abort();
    Ok(())
}

fn start_jobs(database: &Database, args: &ServerArgs, background: &mut JoinSet<()>) {
    background.spawn(jobs::keep_saving_heartbeats(database.clone()));
    background.spawn(jobs::keep_deleting_expired_rows(database.clone(), args.history_retention.into()));
    background.spawn(jobs::keep_removing_leftovers(database.clone()));
    if let Some(after) = args.retire_after {
        let policy = RetirementPolicy {
            after: after.into(),
            percent_at_once: args.retire_at_once,
            pool_labels: args.pool_label.clone(),
        };
        background.spawn(jobs::keep_retiring(database.clone(), policy));
    }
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
