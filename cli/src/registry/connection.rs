//! How a request reaches a registry: TLS, proxies and redirects.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use reqwest::blocking::{Client, Request, Response};
use reqwest::header::{AUTHORIZATION, LOCATION, RETRY_AFTER};
use reqwest::{Certificate, NoProxy, Proxy, StatusCode};
use url::{Host, Url};

use super::credentials::config_home;

/// For an answer to start, and for each further piece of it.
const TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 10;

#[derive(Clone, Default)]
pub(crate) struct RegistrySettings {
    pub(crate) ca_cert: Option<PathBuf>,
    pub(crate) proxy: Option<String>,
    pub(crate) allows_plain_http: bool,
}

pub(super) enum Failure {
    /// It may pass: after this pause, if the registry has named one.
    Transient(anyhow::Error, Option<Duration>),
    Lasting(anyhow::Error),
}

impl Failure {
    pub(super) fn into_error(self) -> anyhow::Error {
        let (Self::Transient(error, _) | Self::Lasting(error)) = self;
        error
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Lasting(error)
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub(super) struct Connection {
    http: Client,
    allows_plain_http: bool,
    is_on_loopback: bool,
}

impl Connection {
    /// `name` is the registry's, as Docker's and Podman's folders of certificates have it.
    pub(super) fn new(registry: &Url, name: &str, settings: &RegistrySettings) -> anyhow::Result<Self> {
        let is_on_loopback = is_loopback(registry);
        let authorities = authorities(name, settings.ca_cert.as_deref())?;
        let builder = || {
            let builder = Client::builder()
                .user_agent(concat!("gpufleet/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .timeout(TIMEOUT);
            anyhow::Ok(match &settings.proxy {
                Some(url) => {
                    // The error does not quote the URL, which may hold a password.
                    let proxy = Proxy::all(url)
                        .map_err(|_| anyhow!("the proxy must be a URL such as http://proxy:3128"))?;
                    builder.proxy(proxy.no_proxy(NoProxy::from_env()))
                }
                None if is_on_loopback => builder.no_proxy(),
                None => builder,
            })
        };
        // Minimal hosts have no authorities of their own, and a private one or plain HTTP must still work there.
        let with_system = builder()?.tls_certs_merge(authorities.clone()).build();
        let http = with_system.or_else(|_| anyhow::Ok(builder()?.tls_certs_only(authorities).build()?))?;
        Ok(Self { http, allows_plain_http: settings.allows_plain_http, is_on_loopback })
    }

    pub(super) fn http(&self) -> &Client {
        &self.http
    }

    /// Follows redirects. What proves who we are goes only to the first host.
    pub(super) fn send(&self, mut request: Request) -> Result<Response, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let url = request.url().clone();
            self.ensure_safe(&url)?;
            let mut next = request.try_clone().context("a request cannot be repeated")?;
            let response = self.http.execute(request).map_err(|error| unreachable(&url, error))?;
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let Some(location) = location else { return transient_as_failure(response) };
            let target = location.to_str().ok().and_then(|location| url.join(location).ok());
            *next.url_mut() = target.context("a redirect leads to no URL")?;
            if next.url().origin() != url.origin() {
                next.headers_mut().remove(AUTHORIZATION);
                next.body_mut().take();
            }
            request = next;
        }
        Err(anyhow!("it redirects over {MAX_REDIRECTS} times").into())
    }

    fn ensure_safe(&self, url: &Url) -> anyhow::Result<()> {
        let is_allowed = self.allows_plain_http || (self.is_on_loopback && is_loopback(url));
        let host = url.host_str().unwrap_or_default();
        ensure!(
            url.scheme() == "https" || (url.scheme() == "http" && is_allowed),
            "it leads to {host} without TLS; to allow that, give --plain-http"
        );
        Ok(())
    }
}

/// It names only the host, since the query of a redirect's URL may be a credential.
fn unreachable(url: &Url, error: reqwest::Error) -> Failure {
    let host = url.origin().ascii_serialization();
    let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
    if cause.contains("certificate") {
        let error = anyhow!("{host}: {cause}; name its authority with --ca-cert or SSL_CERT_FILE");
        return Failure::Lasting(error);
    }
    if cause.contains("corrupt message") {
        return Failure::Lasting(anyhow!("{host} does not use TLS; to allow that, give --plain-http"));
    }
    Failure::Transient(anyhow!("cannot reach {host}: {cause}"), None)
}

fn transient_as_failure(response: Response) -> Result<Response, Failure> {
    let status = response.status();
    if !status.is_server_error()
        && ![StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status)
    {
        return Ok(response);
    }
    let seconds =
        response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
    let wait = seconds.map(|seconds| format!(", and asks for a pause of {seconds} s")).unwrap_or_default();
    let advice = if status == StatusCode::TOO_MANY_REQUESTS {
        "; a user who is signed in may have a higher quota"
    } else {
        ""
    };
    let error = anyhow!("{} answers {status}{wait}{advice}", response.url().origin().ascii_serialization());
    Err(Failure::Transient(error, seconds.map(Duration::from_secs)))
}

/// Those to trust beside the system's.
fn authorities(registry: &str, given: Option<&Path>) -> anyhow::Result<Vec<Certificate>> {
    let of_user = config_home().map(|folder| folder.join("containers"));
    let folders = of_user.into_iter().chain(["/etc/containers", "/etc/docker"].map(PathBuf::from));
    let entries = folders
        .filter_map(|folder| folder.join("certs.d").join(registry).read_dir().ok())
        .flatten()
        .flatten();
    let found = entries
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "crt"));
    let mut certificates = Vec::new();
    for path in given.map(Path::to_owned).into_iter().chain(found) {
        let refusal = || format!("cannot use {} as a CA", path.display());
        let own =
            Certificate::from_pem_bundle(&std::fs::read(&path).with_context(refusal)?).unwrap_or_default();
        ensure!(!own.is_empty(), "{}: it has no PEM certificate", refusal());
        certificates.extend(own);
    }
    Ok(certificates)
}
