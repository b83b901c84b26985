//! Finds a registry's credentials where Docker and Podman keep them, or asks their helpers.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use docker_credential::{CredentialRetrievalError, DockerCredential, get_credential_from_reader};
use serde_json::Value;

use super::reference::{DOCKER_HUB, ImageReference};

pub(super) struct Credentials {
    pub(super) secret: DockerCredential,
    /// The file or variable that led to them.
    pub(super) source: String,
}

pub(super) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub(super) fn config_home() -> Option<PathBuf> {
    variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")))
}

/// What a variable names comes before the usual places.
fn files() -> impl Iterator<Item = PathBuf> {
    let docker_config = variable("DOCKER_CONFIG");
    let usual_docker = variable("HOME").filter(|_| docker_config.is_none()).map(|home| home.join(".docker"));
    let of_session = match variable("XDG_RUNTIME_DIR") {
        Some(folder) => folder.join("containers/auth.json"),
        None => PathBuf::from(format!("/run/containers/{}/auth.json", nix::unistd::getuid())),
    };
    let files = [
        variable("REGISTRY_AUTH_FILE"),
        docker_config.map(|folder| folder.join("config.json")),
        Some(of_session),
        config_home().map(|folder| folder.join("containers/auth.json")),
        usual_docker.map(|folder| folder.join("config.json")),
    ];
    files.into_iter().flatten()
}

/// `None` if there are none for this registry. No error quotes a file or a helper.
pub(super) fn find(image: &ImageReference) -> anyhow::Result<Option<Credentials>> {
    let inline = env::var("DOCKER_AUTH_CONFIG").ok().filter(|json| !json.trim().is_empty());
    let inline = inline.map(|json| ("DOCKER_AUTH_CONFIG".to_owned(), json.into_bytes()));
    let of_files = files().filter_map(|path| Some((path.display().to_string(), std::fs::read(path).ok()?)));
    let mut first_fault = None;
    for (source, bytes) in inline.into_iter().chain(of_files) {
        match find_in(&encoding_rs::UTF_8.decode(&bytes).0, image) {
            Ok(Some(secret)) => return Ok(Some(Credentials { secret, source })),
            Ok(None) => {}
            Err(fault) => _ = first_fault.get_or_insert(fault.context(source)),
        }
    }
    first_fault.map_or(Ok(None), Err)
}

fn find_in(config: &str, image: &ImageReference) -> anyhow::Result<Option<DockerCredential>> {
    let mut config: Value = serde_json::from_str(config).ok().context("it is not valid JSON")?;
    // To Docker, an empty field is none.
    let entries = config.get_mut("auths").and_then(Value::as_object_mut).into_iter().flatten();
    for entry in entries.filter_map(|(_, entry)| entry.as_object_mut()) {
        entry.retain(|_, value| value != "");
    }
    let tidied = config.to_string();
    for key in keys(&config["auths"], image) {
        match get_credential_from_reader(tidied.as_bytes(), &key) {
            Ok(secret) => return Ok(Some(secret)),
            Err(CredentialRetrievalError::NoCredentialConfigured) => {}
            Err(CredentialRetrievalError::HelperFailure { stdout, .. })
                if stdout.contains("credentials not found") => {}
            Err(CredentialRetrievalError::HelperFailure { helper, .. }) => {
                bail!("{helper} failed; run it to see why")
            }
            Err(CredentialRetrievalError::HelperCommunicationError) => {
                bail!("its credential helper is not on PATH, or cannot be run")
            }
            Err(other) => return Err(anyhow!("{}", other.to_string().to_lowercase())),
        }
    }
    Ok(None)
}

/// Podman may have an entry for a repository, or for a namespace above it. The longest counts.
fn keys(entries: &Value, image: &ImageReference) -> Vec<String> {
    let full = format!("{}/{}/", image.registry, image.repository);
    let namespaces = full.rmatch_indices('/').map(|(end, _)| &full[..end]).filter(|key| key.contains('/'));
    let listed = namespaces.filter(|key| entries.get(key).is_some());
    let of_hub = (image.registry == DOCKER_HUB).then_some("https://index.docker.io/v1/");
    let with_scheme = format!("http://{}", image.registry);
    let of_plain_http = entries.get(&with_scheme).map(|_| with_scheme.as_str());
    listed.chain(of_hub).chain([image.registry.as_str()]).chain(of_plain_http).map(str::to_owned).collect()
}
