//! Serves HTTP, or HTTPS.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use hyper_util::rt::TokioTimer;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Also ends idle connections, so that a fleet's agents hold none between heartbeats.
const HEADER_TIMEOUT: Duration = Duration::from_secs(20);
const CERTIFICATE_RELOAD: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Tls {
    config: RustlsConfig,
    certificate: PathBuf,
    key: PathBuf,
}

impl Tls {
    pub(crate) async fn read(certificate: PathBuf, key: PathBuf) -> anyhow::Result<Self> {
        let config = RustlsConfig::from_pem_file(&certificate, &key).await;
        let context =
            || format!("cannot use the certificate {} with the key {}", certificate.display(), key.display());
        Ok(Self { config: config.with_context(context)?, certificate, key })
    }

    /// Picks up a renewed certificate. One that cannot be read leaves the last in use.
    pub(crate) async fn keep_reloading(self) {
        loop {
            tokio::time::sleep(CERTIFICATE_RELOAD).await;
            if let Err(error) = self.config.reload_from_pem_file(&self.certificate, &self.key).await {
                tracing::warn!("cannot reload {}: {error}", self.certificate.display());
            }
        }
    }
}

/// Each connection is a file, and the usual soft limit is 1,024.
fn raise_file_limit() -> nix::Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)
}

pub(crate) async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    raise_file_limit().ok();
    let listener = tokio::net::TcpListener::bind(address).await.and_then(tokio::net::TcpListener::into_std);
    listener.with_context(|| format!("cannot listen on {address}"))
}

pub(crate) async fn serve(
    listener: TcpListener,
    tls: Option<Tls>,
    router: Router,
    handle: Handle<SocketAddr>,
) -> std::io::Result<()> {
    let mut server = axum_server::from_tcp(listener)?.handle(handle).first_request_timeout(HEADER_TIMEOUT);
    server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    server.http_builder().http2().timer(TokioTimer::new()).keep_alive_interval(HEADER_TIMEOUT);
    let service = router.into_make_service();
    match tls {
        Some(tls) => {
            let acceptor = RustlsAcceptor::new(tls.config).acceptor(NoDelayAcceptor);
            server.acceptor(acceptor).serve(service).await
        }
        None => server.acceptor(NoDelayAcceptor).serve(service).await,
    }
}
