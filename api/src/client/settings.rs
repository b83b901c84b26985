//! How to reach a server: certificate authorities and proxies.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{Certificate, Proxy};

use super::error::ClientError;
use super::server_url::ServerUrl;

/// How to reach a server.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ClientSettings {
    /// A token, or a node's key.
    pub token: Option<String>,
    /// A PEM file of the only certificate authorities to trust, in place of the system's.
    pub ca_cert: Option<PathBuf>,
    /// A proxy's URL, in place of `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    pub proxy: Option<String>,
}

pub(super) fn http_client(
    server: &ServerUrl,
    settings: &ClientSettings,
    timeout: Duration,
) -> Result<reqwest::blocking::Client, ClientError> {
    let mut builder = reqwest::blocking::Client::builder()
        .user_agent(concat!("gpufleet/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .timeout(timeout);
    if let Some(file) = &settings.ca_cert {
        builder = builder.tls_certs_only(read_authorities(file)?);
    } else if server.is_plain_http() {
        // Minimal hosts have no CA bundle, and plain HTTP must not fail for want of one.
        builder = builder.tls_certs_only([]);
    }
    if let Some(url) = &settings.proxy {
        builder = builder.proxy(parse_proxy(url)?);
    } else if server.is_loopback() {
        builder = builder.no_proxy();
    }
    builder.build().map_err(|error| ClientError::unreachable(server, &error))
}

fn read_authorities(file: &Path) -> Result<Vec<Certificate>, ClientError> {
    let refuse =
        |cause: &dyn Display| ClientError::Setting(format!("cannot use {} as a CA: {cause}", file.display()));
    let pem = std::fs::read(file).map_err(|error| refuse(&error))?;
    let certificates = Certificate::from_pem_bundle(&pem).unwrap_or_default();
    if certificates.is_empty() {
        return Err(refuse(&"it has no PEM certificate"));
    }
    Ok(certificates)
}

/// The error does not quote the URL, which may hold a password.
fn parse_proxy(url: &str) -> Result<Proxy, ClientError> {
    Proxy::all(url)
        .map_err(|_| ClientError::Setting("the proxy must be a URL such as http://proxy:3128".into()))
}
