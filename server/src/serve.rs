//! Start-up and shutdown.

use std::sync::Arc;
use std::time::Duration;

use axum_server::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::app::App;
use crate::listen::{self, Tls};
use crate::options::Options;
use crate::postgres::PrivatePostgres;
use crate::snapshot::Follower;
use crate::store::Store;
use crate::{access, batch, chores, routes};

/// How long requests in flight get to finish.
const GRACE: Duration = Duration::from_secs(10);

pub(crate) async fn run(options: Options) -> anyhow::Result<()> {
    let admin_hash = access::admin_hash(options.admin_token.as_deref(), options.listen)?;
    let tls = match options.tls_cert.zip(options.tls_key) {
        Some((certificate, key)) => Some(Tls::read(certificate, key).await?),
        None => None,
    };
    let listener = listen::bind(options.listen).await?;
    let (database, _private_postgres) = match options.database_url.as_deref().filter(|url| !url.is_empty()) {
        Some(url) => (Store::parse_url(url)?, None),
        None => {
            let postgres = PrivatePostgres::start(options.data_dir).await?;
            (postgres.connect_options(), Some(postgres))
        }
    };
    let ((reports, waiting_reports), (enrolments, waiting_enrolments)) = (batch::channel(), batch::channel());
    let app = Arc::new(App {
        store: Store::new(database),
        snapshot: Default::default(),
        cache: Default::default(),
        metrics: Default::default(),
        turns: Default::default(),
        reports,
        enrolments,
        admin_hash,
        sessions: access::Sessions::new(admin_hash)?,
        max_stale: options.max_stale,
        logs_requests: options.log_requests,
    });
    // Connections wait in the backlog while the fleet loads. If Postgres is away, they get 503 until it has.
    let mut follower = Follower::new(Arc::clone(&app));
    follower.step().await?;

    let mut background = JoinSet::new();
    for queue in waiting_reports {
        background.spawn(
            queue.serve(Arc::clone(&app), |app, reports| async move { app.store.put_reports(reports).await }),
        );
    }
    for queue in waiting_enrolments {
        background.spawn(queue.serve(Arc::clone(&app), |app, keys| async move {
            app.store.enrol(&keys).await.map(|()| keys.iter().map(|_| Ok(())).collect())
        }));
    }
    background.spawn(chores::keep_saving_heartbeats(Arc::clone(&app)));
    background.spawn(chores::keep_forgetting(Arc::clone(&app), options.history_retention.into()));
    if let Some(period) = options.retire_after {
        background.spawn(chores::keep_retiring(Arc::clone(&app), period.into()));
    }
    if let Some(tls) = tls.clone() {
        background.spawn(tls.keep_reloading());
    }

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tracing::info!(
        "listening on {}://{}",
        if tls.is_some() { "https" } else { "http" },
        listener.local_addr()?
    );
    let handle = Handle::new();
    let server = tokio::spawn(listen::serve(listener, tls, routes::router(Arc::clone(&app)), handle.clone()));
    let mut follower = tokio::spawn(follower.follow());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        lasting_fault = &mut follower => return Err(lasting_fault?),
    }

    tracing::info!("stopping");
    handle.graceful_shutdown(None);
    let drain = async {
        server.await.ok();
        background.shutdown().await;
        chores::save_heartbeats(&app).await.ok();
        app.store.close().await;
    };
    if tokio::time::timeout(GRACE, drain).await.is_err() {
        tracing::warn!("cutting off requests that did not finish in {GRACE:?}");
    }
    follower.abort();
    Ok(())
}
