//! One image's repository in a registry: its manifests and blobs.

use std::io::Read;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use backon::{BackoffBuilder, ExponentialBuilder};
use gpufleet_scan::{BlobStore, Digest, Image, MANIFEST_TYPES, MAX_MANIFEST_BYTES};
use reqwest::StatusCode;
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::{ACCEPT, RANGE};
use url::Url;

use super::blob::ResumingBlob;
use super::connection::{Connection, Failure, RegistrySettings, is_loopback};
use super::reference::ImageReference;
use super::sign_in::SignIn;

const RETRIES: usize = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// A registry that asks for a longer pause has a quota that a pipeline should not wait for.
const MAX_PAUSE: Duration = Duration::from_secs(60);

struct Repository {
    image: ImageReference,
    /// The registry's, with its scheme.
    url: Url,
    connection: Connection,
    sign_in: SignIn,
}

pub(crate) fn open_image(
    name: &str,
    image: ImageReference,
    settings: &RegistrySettings,
) -> anyhow::Result<Image> {
    let secure = Url::parse(&format!("https://{}/v2/", image.host()))?;
    let connection = Connection::new(&secure, &image.registry, settings)?;
    // As for Docker, TLS is tried first also where it is not a must.
    let lacks_tls = || {
        let answer = connection.http().head(secure.clone()).send();
        answer
            .is_err_and(|error| !anyhow::Error::from(error).root_cause().to_string().contains("certificate"))
    };
    let is_plain = (settings.allows_plain_http || is_loopback(&secure)) && lacks_tls();
    let url = if is_plain { Url::parse(&format!("http://{}/v2/", image.host()))? } else { secure };
    let repository = Repository { image, url, connection, sign_in: SignIn::default() };

    let pinned = repository.image.digest.clone();
    let version = pinned.as_ref().map_or(repository.image.tag.clone(), Digest::to_string);
    let (top, stated) = repository.fetch_manifest(&version).with_context(|| format!("manifest {version}"))?;
    let digest = pinned.or(stated).unwrap_or_else(|| Digest::of(&top));
    Image::in_registry(name, Box::new(repository), &top, digest)
}

fn with_retries<T>(mut attempt: impl FnMut() -> Result<T, Failure>) -> anyhow::Result<T> {
    let mut pauses =
        ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(RETRIES).with_jitter().build();
    let asked_pause = |failure: &Failure| match failure {
        Failure::Transient(_, pause) => Some(pause.unwrap_or_default()),
        Failure::Lasting(_) => None,
    };
    loop {
        let failure = match attempt() {
            Ok(value) => return Ok(value),
            Err(failure) => failure,
        };
        match asked_pause(&failure).filter(|asked| *asked <= MAX_PAUSE).zip(pauses.next()) {
            Some((asked, own)) => std::thread::sleep(asked.max(own)),
            None => return Err(failure.into_error()),
        }
    }
}

impl Repository {
    /// `complete` adds the request's own headers.
    fn get(
        &self,
        path: &str,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Failure> {
        let url = self
            .url
            .join(&format!("./{}/{path}", self.image.repository))
            .context("its name cannot be used in a URL")?;
        let send = || {
            let request = self.sign_in.authorize(
                complete(self.connection.http().get(url.clone())),
                &self.connection,
                &self.image,
            )?;
            self.connection.send(request.build().ok().context("the credentials cannot be sent in a header")?)
        };
        // The store that a blob is redirected to has no say in how we sign in.
        let is_of_registry = |response: &Response| response.url().origin() == self.url.origin();
        let mut response = send()?;
        if response.status() == StatusCode::UNAUTHORIZED && is_of_registry(&response) {
            self.sign_in.take_challenge(&response);
            response = send()?;
        }
        Err(match response.status() {
            status if status.is_success() => return Ok(response),
            status if !is_of_registry(&response) => {
                anyhow!(
                    "it is redirected to {}, which answers {status}",
                    response.url().origin().ascii_serialization()
                )
            }
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                self.sign_in.refusal(status, &self.image)
            }
            StatusCode::NOT_FOUND => anyhow!("the registry does not have it"),
            status => anyhow!("the registry answers {status}"),
        }
        .into())
    }

    /// With the digest that the registry states for it.
    fn fetch_manifest(&self, version: &str) -> anyhow::Result<(Vec<u8>, Option<Digest>)> {
        let (bytes, stated) = with_retries(|| {
            let response =
                self.get(&format!("manifests/{version}"), |request| request.header(ACCEPT, MANIFEST_TYPES))?;
            // That of Docker's first schema leaves its signatures out.
            let is_signed = response
                .headers()
                .get("content-type")
                .is_some_and(|kind| kind.as_bytes().ends_with(b"prettyjws"));
            let stated = response
                .headers()
                .get("docker-content-digest")
                .and_then(|digest| digest.to_str().ok()?.parse().ok());
            let mut bytes = Vec::new();
            let read = response.take(MAX_MANIFEST_BYTES + 1).read_to_end(&mut bytes);
            read.map_err(|_| Failure::Transient(anyhow!("its manifest was cut off"), None))?;
            Ok((bytes, stated.filter(|_| !is_signed)))
        })?;
        ensure!(bytes.len() as u64 <= MAX_MANIFEST_BYTES, "its manifest is over the limit of 16 MiB");
        Ok((bytes, stated))
    }
}

impl BlobStore for Repository {
    fn manifest(&self, digest: &Digest) -> anyhow::Result<Option<Vec<u8>>> {
        Ok(Some(self.fetch_manifest(&digest.to_string())?.0))
    }

    fn blob(&self, digest: &Digest, size: u64) -> anyhow::Result<Box<dyn Read + Send + '_>> {
        let path = format!("blobs/{digest}");
        let fetch_from = move |start: u64| {
            let with_range = |request: RequestBuilder| {
                if start == 0 { request } else { request.header(RANGE, format!("bytes={start}-")) }
            };
            with_retries(|| self.get(&path, with_range))
        };
        Ok(Box::new(ResumingBlob::open(fetch_from, size)?))
    }
}
