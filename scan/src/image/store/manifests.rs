//! Indexes, manifests and configurations, as OCI and Docker write them.

use std::collections::{BTreeMap, VecDeque};
use std::io::Read;

use anyhow::{Context, bail, ensure};
use gpufleet_compat::HostArch;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::blobs::{BlobStore, Layer, Platform, PlatformContents, PlatformSource};
use crate::image::digest::Digest;

/// What to ask a registry for. Without OCI's types, it hides such images.
pub const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// The limit on an index, a manifest or a configuration.
pub const MAX_MANIFEST_BYTES: u64 = 16 << 20;

/// Indexes within indexes, and manifests that must be fetched to learn their platform.
const MAX_FETCHED: usize = 64;

/// An index has `manifests`, and a manifest has the other two.
#[derive(Deserialize)]
pub(super) struct Document {
    pub(super) manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    #[serde(default)]
    media_type: String,
    pub(super) digest: Digest,
    size: u64,
    pub(super) platform: Option<StatedPlatform>,
    pub(super) annotations: Option<BTreeMap<String, String>>,
    artifact_type: Option<String>,
}

#[derive(Clone, Deserialize)]
pub(super) struct StatedPlatform {
    #[serde(default)]
    architecture: String,
    #[serde(default)]
    os: String,
}

#[derive(Deserialize)]
pub(super) struct Configuration {
    #[serde(flatten)]
    pub(super) platform: StatedPlatform,
    config: Option<RunSettings>,
    pub(super) rootfs: Option<RootFileSystem>,
}

#[derive(Deserialize)]
struct RunSettings {
    #[serde(rename = "Env")]
    variables: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct RootFileSystem {
    pub(super) diff_ids: Option<Vec<Digest>>,
}

impl StatedPlatform {
    /// `None` for another system than Linux, and for an attestation, whose platform is `unknown`.
    pub(super) fn host_arch(&self) -> Option<HostArch> {
        let name = if self.architecture == "386" { "i686" } else { &self.architecture };
        name.parse().ok().filter(|_| ["linux", ""].contains(&self.os.as_str()) && name != "unknown")
    }
}

impl Configuration {
    pub(super) fn variables(&self) -> Vec<String> {
        self.config.as_ref().and_then(|settings| settings.variables.clone()).unwrap_or_default()
    }
}

impl Descriptor {
    /// A signature, an attestation or a list of parts, which is about an image and is none.
    pub(super) fn is_attachment(&self) -> bool {
        let is_attestation =
            self.annotations.as_ref().is_some_and(|own| own.contains_key("vnd.docker.reference.type"));
        is_attestation || self.artifact_type.as_ref().is_some_and(|kind| !is_of_configuration(kind))
    }
}

fn is_of_configuration(media_type: &str) -> bool {
    ["application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json", ""]
        .contains(&media_type)
}

/// The error quotes nothing, since a configuration may hold secrets.
pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8], what: &str) -> anyhow::Result<T> {
    let json = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    serde_json::from_slice(json).map_err(|error| {
        anyhow::anyhow!("its {what} is not valid, at line {}, column {}", error.line(), error.column())
    })
}

fn fetch_document(store: &dyn BlobStore, digest: &Digest) -> anyhow::Result<Option<Document>> {
    let fetch = || {
        let Some(bytes) = store.manifest(digest)? else { return Ok(None) };
        digest.verify(&bytes)?;
        parse(&bytes, "JSON").map(Some)
    };
    fetch().with_context(|| format!("manifest {digest}"))
}

/// Of an index or a manifest. The first entry for each host architecture counts, as for a runtime.
pub(in crate::image) fn platforms_of(store: &dyn BlobStore, top: &[u8]) -> anyhow::Result<Vec<Platform>> {
    let top: Document = parse(top, "manifest")?;
    match top.manifests {
        Some(entries) => platforms_of_entries(store, entries),
        None => Ok(vec![platform_of_manifest(store, top)?.context("it is not an image for Linux")?]),
    }
}

pub(super) fn platforms_of_entries(
    store: &dyn BlobStore,
    entries: Vec<Descriptor>,
) -> anyhow::Result<Vec<Platform>> {
    let mut pending = VecDeque::from(entries);
    let mut platforms: Vec<Platform> = Vec::new();
    let mut fetched = 0;
    while let Some(entry) = pending.pop_front() {
        let is_index = entry.media_type.contains("index") || entry.media_type.contains("list");
        let platform = match &entry.platform {
            _ if entry.is_attachment() => None,
            Some(stated) if !is_index => {
                let source = PlatformSource::Manifest(entry.digest);
                stated.host_arch().map(|host_arch| Platform { host_arch, source })
            }
            _ => {
                fetched += 1;
                ensure!(
                    fetched <= MAX_FETCHED,
                    "its index is over the limit of {MAX_FETCHED} entries without a platform"
                );
                let mut document = fetch_document(store, &entry.digest)?
                    .with_context(|| format!("it lacks the manifest {}", entry.digest))?;
                if let Some(nested) = document.manifests.take() {
                    nested.into_iter().rev().for_each(|entry| pending.push_front(entry));
                    continue;
                }
                platform_of_manifest(store, document)?
            }
        };
        platforms
            .extend(platform.filter(|new| platforms.iter().all(|known| known.host_arch != new.host_arch)));
        ensure!(platforms.len() <= 32, "it is over the limit of 32 platforms");
    }
    ensure!(!platforms.is_empty(), "it has no image for Linux");
    Ok(platforms)
}

fn platform_of_manifest(store: &dyn BlobStore, manifest: Document) -> anyhow::Result<Option<Platform>> {
    let (platform, contents) = read_manifest(store, manifest)?;
    Ok(platform.host_arch().map(|host_arch| Platform { host_arch, source: PlatformSource::Known(contents) }))
}

/// `None` if a saved image was stored without this platform.
pub(in crate::image) fn contents_of_manifest(
    store: &dyn BlobStore,
    digest: &Digest,
) -> anyhow::Result<Option<PlatformContents>> {
    fetch_document(store, digest)?.map(|manifest| Ok(read_manifest(store, manifest)?.1)).transpose()
}

fn read_manifest(
    store: &dyn BlobStore,
    manifest: Document,
) -> anyhow::Result<(StatedPlatform, PlatformContents)> {
    let Some(config) = manifest.config else {
        bail!("its manifest has no configuration; if it is of Docker's first schema, push it again")
    };
    ensure!(
        is_of_configuration(&config.media_type),
        "it is not a container image, but a {}",
        config.media_type
    );
    let layers = manifest.layers.unwrap_or_default().into_iter().map(layer).collect::<anyhow::Result<_>>()?;
    let configuration =
        fetch_configuration(store, &config).with_context(|| format!("configuration {}", config.digest))?;
    let contents = PlatformContents { variables: configuration.variables(), layers };
    Ok((configuration.platform, contents))
}

fn fetch_configuration(store: &dyn BlobStore, config: &Descriptor) -> anyhow::Result<Configuration> {
    ensure!(config.size <= MAX_MANIFEST_BYTES, "it is over the limit of 16 MiB");
    let mut bytes = Vec::new();
    store.blob(&config.digest, config.size)?.take(config.size + 1).read_to_end(&mut bytes)?;
    config.digest.verify(&bytes)?;
    parse(&bytes, "JSON")
}

fn layer(descriptor: Descriptor) -> anyhow::Result<Layer> {
    let kind = &descriptor.media_type;
    ensure!(!kind.ends_with("+encrypted"), "its layers are encrypted; decrypt it with skopeo copy");
    ensure!(
        kind.is_empty() || kind.contains(".tar"),
        "it has a layer of the type {kind}, which is not a tar archive"
    );
    Ok(Layer { digest: descriptor.digest, size: descriptor.size, is_digest_of_tar: false })
}
