//! The arguments that say what to check, on which nodes and how strictly; and the query and request that they make.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use gpufleet_compat::{
    CheckQuery, CheckRequest, ContainerImage, Features, HostArch, LibraryVersion, Policy, Preset, Text,
    WhatIf,
};
use gpufleet_scan::{Depth, Globs};

use super::built_files::BuiltFileArgs;
use super::keyword::KeywordParser;
use super::node_selection::NodeSelectionArgs;
use super::toolkit::ToolkitArg;
use crate::files;
use crate::registry::RegistrySettings;
use crate::source::Checker;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct CheckSubjectArgs {
    #[command(flatten)]
    files: BuiltFileArgs,
    /// In the files that match, accept fatbins that do not load, if at least one fatbin loads
    #[arg(long, value_name = "GLOB")]
    allow_partial: Vec<String>,
    /// A TOML file that says when your packages load their files, and which findings you accept
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Pass only if all code loads as machine code: fail on jit, partial, unknown and unread files
    #[arg(long)]
    strict: bool,
    /// The instructions that your kernels need; a cubin or PTX without them does not count [default: baseline]
    #[arg(long, value_parser = KeywordParser::<Features>::new(Features::WORDS))]
    features: Option<Features>,

    /// Its targets as nvcc, CMake or PyTorch spells them: sm_80,compute_80 or '80-real;90' or '8.0;9.0+PTX'
    #[arg(long, help_heading = "A build not yet made", value_name = "LIST", allow_hyphen_values = true)]
    targets: Vec<String>,
    /// Its CUDA toolkit, such as 12.8 or cu128; `auto` asks nvcc
    #[arg(long, help_heading = "A build not yet made", requires = "targets")]
    toolkit: Option<ToolkitArg>,

    /// A version that the build used, such as cudnn=9.12.0
    #[arg(long, help_heading = "Libraries", value_name = "NAME=VERSION", value_parser = parse_library, value_delimiter = ',')]
    library: Vec<(Text, LibraryVersion)>,
    /// Apply JAX's start-up check, or require the libraries that the files are linked against
    #[arg(long, help_heading = "Libraries", value_parser = KeywordParser::<Preset>::new(Preset::WORDS), value_delimiter = ',')]
    preset: Vec<Preset>,
    /// The nodes' environment to look in; without --library or --preset, it implies --preset linked [default: system]
    #[arg(long, help_heading = "Libraries", value_name = "NAME")]
    environment: Option<Text>,

    #[command(flatten)]
    nodes: NodeSelectionArgs,
}

fn parse_library(text: &str) -> anyhow::Result<(Text, LibraryVersion)> {
    let pair = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
    let (name, version) = pair.context("expected a library and its version, such as cudnn=9.12.0")?;
    // pip writes two equals signs.
    let version = version.trim_start_matches('=');
    Ok((name.to_lowercase().parse()?, version.parse()?))
}

fn read_policy(path: &Path) -> anyhow::Result<Policy> {
    let bytes = files::read(path).with_context(|| files::name(path))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    toml::from_str(&text).map_err(|error| {
        let line =
            error.span().map(|span| text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1);
        let place = line.map(|line| format!(": line {line}")).unwrap_or_default();
        anyhow!("{}{place}: {}", files::name(path), error.message())
    })
}

impl CheckSubjectArgs {
    /// The arguments of which any one gives something to check.
    pub(crate) const SUBJECTS: [&str; 4] = ["files", "targets", "library", "preset"];

    pub(crate) fn query(&self) -> CheckQuery {
        let mut query = CheckQuery::default();
        query.selector = self.nodes.selector.clone();
        query.vendor = self.nodes.vendor;
        query.host_arch = self.nodes.host_arch.clone();
        query.seen_within = self.nodes.seen_within;
        query.features = self.features;
        query.environment = self.environment.clone();
        query.strict = self.strict.then_some(true);
        query
    }

    /// With every platform of each image, since nodes of any architecture may arrive.
    pub(crate) fn request_for_any_fleet(&self, network: &RegistrySettings) -> anyhow::Result<CheckRequest> {
        let all_archs = |images: Vec<ContainerImage>, _: &CheckRequest| {
            Ok(images
                .into_iter()
                .flat_map(|image| image.platforms)
                .map(|platform| platform.host_arch)
                .collect())
        };
        self.with_files(self.without_files()?, network, all_archs)
    }

    /// With those platforms of each image that the nodes of `checker` take.
    pub(crate) fn request_for(
        &self,
        checker: &Checker<'_>,
        change: Option<WhatIf>,
        network: &RegistrySettings,
    ) -> anyhow::Result<CheckRequest> {
        let mut request = self.without_files()?;
        request.what_if = change;
        self.with_files(request, network, |images, request| archs_of_nodes(checker, request, images))
    }

    fn without_files(&self) -> anyhow::Result<CheckRequest> {
        let mut request = CheckRequest::default();
        if !self.targets.is_empty() {
            request.targets = Some(self.targets.join(" ").parse()?);
        }
        request.toolkit = self.toolkit.map(ToolkitArg::resolve).transpose()?;
        request.presets = self.preset.clone();
        for (name, version) in &self.library {
            let earlier = request.libraries.insert(name.clone(), version.clone());
            ensure!(
                earlier.is_none_or(|earlier| earlier == *version),
                "--library gives two versions of {name}"
            );
        }
        request.policy = self.policy.as_deref().map(read_policy).transpose()?;
        Ok(request)
    }

    /// `archs_to_read` is given the outlines of the images.
    fn with_files(
        &self,
        mut request: CheckRequest,
        network: &RegistrySettings,
        archs_to_read: impl FnOnce(Vec<ContainerImage>, &CheckRequest) -> anyhow::Result<Vec<HostArch>>,
    ) -> anyhow::Result<CheckRequest> {
        let partial = Globs::new(&self.allow_partial)?;
        let inputs = self.files.open(network)?;
        let archs = archs_to_read(inputs.image_outlines(), &request)?;
        let description = inputs.read(Depth::Fatbins, |arch| archs.contains(arch))?;
        request.binaries = description.binaries;
        request.packages = description.packages;
        request.unread = description.unread;
        request.images = description.images;
        for binary in &mut request.binaries {
            binary.allow_partial |= partial.matches(binary.name.as_str());
        }
        Ok(request)
    }
}

/// Those of the images' platforms that some chosen node takes. A check before any layer is read tells them.
fn archs_of_nodes(
    checker: &Checker<'_>,
    request: &CheckRequest,
    images: Vec<ContainerImage>,
) -> anyhow::Result<Vec<HostArch>> {
    if images.is_empty() {
        return Ok(Vec::new());
    }
    let mut outline = request.clone();
    outline.images = images;
    let taken = checker(&outline)?.images.into_iter().filter(|platform| platform.nodes.count > 0);
    Ok(taken.map(|platform| platform.host_arch).collect())
}
