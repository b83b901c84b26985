//! An image's name, as Docker reads it: `registry.example.com:5000/team/trainer:1.4`.

use std::str::FromStr;

use anyhow::{Context, ensure};
use gpufleet_scan::Digest;
use url::Url;

pub(super) const DOCKER_HUB: &str = "docker.io";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ImageReference {
    /// A host, and its port if it has one.
    pub(super) registry: String,
    pub(super) repository: String,
    pub(super) tag: String,
    /// It wins over the tag.
    pub(super) digest: Option<Digest>,
}

impl ImageReference {
    /// The host that serves its registry.
    pub(super) fn host(&self) -> &str {
        if self.registry == DOCKER_HUB { "registry-1.docker.io" } else { &self.registry }
    }
}

fn is_word(text: &str, is_allowed: impl Fn(char) -> bool) -> bool {
    let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    starts_well && text.len() <= 255 && text.chars().all(|c| is_allowed(c) || "._-".contains(c))
}

impl FromStr for ImageReference {
    type Err = anyhow::Error;

    /// No error quotes the text, which may have been typed with a password.
    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (name, digest) =
            text.trim().split_once('@').map_or((text.trim(), None), |(name, digest)| (name, Some(digest)));
        let digest = digest.map(str::parse).transpose();
        let digest =
            digest.context("after @ comes a digest; to sign in, use docker login or podman login")?;
        // Enroot and Pyxis put # after the registry.
        let name = name.replacen('#', "/", 1);
        let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
        let (registry, path) =
            name.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or((DOCKER_HUB, &name));
        let is_plain_host = registry.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c));
        ensure!(
            is_plain_host && Url::parse(&format!("https://{registry}")).is_ok(),
            "its registry is not a valid host name"
        );
        let (repository, tag) = path.split_once(':').unwrap_or((path, "latest"));
        let is_part = |part: &str| is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit());
        ensure!(
            repository.split('/').all(is_part),
            "a repository's name has only lower-case letters, digits and . _ - /"
        );
        ensure!(is_word(tag, |c| c.is_ascii_alphanumeric()), "a tag has only letters, digits and . _ -");

        let is_on_hub = [DOCKER_HUB, "index.docker.io", "registry-1.docker.io"].contains(&registry);
        let namespace = if is_on_hub && !repository.contains('/') { "library/" } else { "" };
        Ok(Self {
            registry: if is_on_hub { DOCKER_HUB } else { registry }.to_owned(),
            repository: format!("{namespace}{repository}"),
            tag: tag.to_owned(),
            digest,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_docker_reads_them() {
        let pinned = format!("localhost/a:1@sha256:{}", "0".repeat(64));
        for (text, expected) in [
            ("ubuntu", "registry-1.docker.io library/ubuntu latest"),
            ("pytorch/pytorch:2.6.0-cuda12.4", "registry-1.docker.io pytorch/pytorch 2.6.0-cuda12.4"),
            ("docker.io/python:3", "registry-1.docker.io library/python 3"),
            ("registry.example.com:5000/team/trainer:1.4", "registry.example.com:5000 team/trainer 1.4"),
            ("registry.example.com#team/trainer", "registry.example.com team/trainer latest"),
            ("[::1]:5000/a", "[::1]:5000 a latest"),
            (&pinned, "localhost a 1"),
        ] {
            let image: ImageReference = text.parse().unwrap();
            assert_eq!(format!("{} {} {}", image.host(), image.repository, image.tag), expected);
            assert_eq!(image.digest.is_some(), text == pinned);
        }
    }

    #[test]
    fn nothing_but_a_name_reaches_the_url() {
        for text in [
            "",
            "a.io/",
            "a.io/../b",
            "a.io/b?c",
            "a.io/B",
            "a.io/b:",
            "a.io/b:c/d",
            "me:secret@a.io/b",
            "a.io:x/b",
        ] {
            let error = text.parse::<ImageReference>().unwrap_err();
            assert!(!format!("{error:#}").contains("secret"), "{text}");
        }
    }
}
