//! The container images among the files that `check` and `inspect` read.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use gpufleet_compat::HostArch;
use gpufleet_scan::{Depth, Globs, Image, ImageOptions, ImageProgress, LayerCache};

use crate::registry::{self, RegistrySettings};

const REGISTRY_PREFIX: &str = "docker://";
/// As skopeo writes them. They are not needed, since the content tells.
const LOCAL_PREFIXES: [&str; 4] = ["oci:", "oci-archive:", "docker-archive:", "sif:"];

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct ImageArgs {
    /// Set an environment variable as your job will; it overrides the image's value
    #[arg(long = "env", help_heading = "Container images", value_name = "NAME=VALUE", value_parser = parse_variable)]
    variables: Vec<String>,
    /// Read only these platforms, such as linux/arm64 [default: for check, those of the nodes; else all]
    #[arg(long, help_heading = "Container images", value_parser = parse_platform, value_delimiter = ',')]
    platform: Vec<HostArch>,
    /// Allow a registry without TLS. A registry on this host does not need the flag
    #[arg(long, help_heading = "Container images", env = "GPUFLEET_PLAIN_HTTP", value_parser = clap::builder::BoolishValueParser::new())]
    plain_http: bool,
    /// The size limit of the cache of scanned layers, in MiB; 0 turns the cache off
    #[arg(
        long,
        help_heading = "Container images",
        env = "GPUFLEET_CACHE_MIB",
        value_name = "MIB",
        default_value = "512"
    )]
    cache_mib: u32,
}

fn parse_variable(text: &str) -> anyhow::Result<String> {
    ensure!(text.find('=') > Some(0), "expected a name and a value, such as NVIDIA_DISABLE_REQUIRE=true");
    Ok(text.to_owned())
}

fn parse_platform(text: &str) -> anyhow::Result<HostArch> {
    let without_system = text.trim().trim_start_matches("linux/");
    Ok(without_system.split('/').next().unwrap_or_default().parse()?)
}

/// For a file that does not exist. No error quotes a name that may hold a password.
fn refuse_other_names(name: &str) -> anyhow::Result<()> {
    if let Some((scheme, _)) = name.split_once("://") {
        bail!("{scheme}:// is not read; an image in a registry is docker://NAME");
    }
    if let Some(store) =
        ["docker-daemon:", "containers-storage:"].iter().find(|store| name.starts_with(**store))
    {
        bail!(
            "{store} is not read; write the image to a file with docker save or podman save, and give that"
        );
    }
    ensure!(
        !name.contains(':'),
        "{}: there is no such file; an image in a registry is docker://NAME",
        name.split_once('@').filter(|(_, rest)| !rest.starts_with("sha")).map_or(name, |(_, rest)| rest)
    );
    Ok(())
}

impl ImageArgs {
    pub(super) fn has_flags(&self) -> bool {
        !self.variables.is_empty() || !self.platform.is_empty()
    }

    pub(super) fn wants(&self, arch: &HostArch) -> bool {
        self.platform.is_empty() || self.platform.contains(arch)
    }

    /// `None` if `input` is no image.
    pub(super) fn open(&self, input: &Path, network: &RegistrySettings) -> anyhow::Result<Option<Image>> {
        let name = input.display().to_string();
        if let Some(reference) = name.strip_prefix(REGISTRY_PREFIX) {
            let reference = reference.parse().context("an image's name is not valid")?;
            let settings = RegistrySettings { allows_plain_http: self.plain_http, ..network.clone() };
            return registry::open_image(&name, reference, &settings).map(Some).context(name);
        }
        if input.exists() {
            return Image::at_path(&name, input, None).context(name);
        }
        let bare = LOCAL_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name);
        let with_tag = bare.match_indices(':').map(|(colon, _)| (&bare[..colon], Some(&bare[colon + 1..])));
        match [(bare, None)].into_iter().chain(with_tag).find(|(path, _)| Path::new(path).exists()) {
            Some((path, tag)) => Image::at_path(bare, Path::new(path), tag).context(name.clone()),
            None => refuse_other_names(&name).map(|()| None),
        }
    }

    pub(super) fn cache(&self) -> Option<LayerCache> {
        let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|folder| folder.is_absolute());
        let home = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
        (self.cache_mib > 0)
            .then(|| LayerCache::new(home.join("gpufleet/layers"), u64::from(self.cache_mib) << 20))
    }

    pub(super) fn options<'a>(
        &'a self,
        depth: Depth,
        exclude: &'a Globs,
        cache: Option<&'a LayerCache>,
        progress: &'a dyn ImageProgress,
    ) -> ImageOptions<'a> {
        ImageOptions { depth, exclude, variables: &self.variables, cache, progress }
    }
}
