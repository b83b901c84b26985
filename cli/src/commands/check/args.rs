//! The arguments of `gpufleet check`, and the query and request that they make.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::ArgGroup;
use gpufleet_compat::{CheckQuery, CheckRequest, Features, LibraryVersion, Preset, Text};
use gpufleet_scan::{Depth, Globs};

use crate::args::{BuiltFileArgs, KeywordParser, NodeSelectionArgs, ToolkitArg};

#[derive(clap::Args)]
#[group(skip)]
#[command(group(ArgGroup::new("subject").args(["files", "targets", "library", "preset"]).required(true).multiple(true)))]
pub(in crate::commands) struct CheckArgs {
    #[command(flatten)]
    files: BuiltFileArgs,
    /// In the files that match, accept fatbins that do not load as long as one does
    #[arg(long, value_name = "GLOB")]
    allow_partial: Vec<String>,
    /// Pass only machine code that loads in full: no JIT, nothing partial or unknown
    #[arg(long)]
    strict: bool,
    /// Check even though the server has long been without its database
    #[arg(long)]
    allow_stale: bool,
    /// The instructions that your kernels need; an image without them does not count [default: baseline]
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
    /// Where on the nodes to look; alone, it implies --preset linked [default: system]
    #[arg(long, help_heading = "Libraries", value_name = "NAME")]
    environment: Option<Text>,

    #[command(flatten)]
    nodes: NodeSelectionArgs,

    /// Print the answer as JSON, as the server does
    #[arg(long, help_heading = "Output")]
    pub(super) json: bool,
    /// Also write JUnit XML to this file; - prints it instead
    #[arg(long, help_heading = "Output", value_name = "FILE")]
    pub(super) junit: Option<PathBuf>,
}

fn parse_library(text: &str) -> anyhow::Result<(Text, LibraryVersion)> {
    let pair = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
    let (name, version) = pair.context("expected a library and its version, such as cudnn=9.12.0")?;
    // pip writes two equals signs.
    let version = version.trim_start_matches('=');
    Ok((name.to_lowercase().parse()?, version.parse()?))
}

impl CheckArgs {
    pub(super) fn query(&self) -> CheckQuery {
        let mut query = CheckQuery::default();
        query.selector = self.nodes.selector.clone();
        query.vendor = self.nodes.vendor;
        query.host_arch = self.nodes.host_arch.clone();
        query.seen_within = self.nodes.seen_within;
        query.features = self.features;
        query.environment = self.environment.clone();
        query.strict = self.strict.then_some(true);
        query.allow_stale = self.allow_stale.then_some(true);
        query
    }

    /// Reads the built files.
    pub(super) fn request(&self) -> anyhow::Result<CheckRequest> {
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
        let partial = Globs::new(&self.allow_partial)?;
        request.binaries = self.files.read(Depth::Fatbins)?;
        for binary in &mut request.binaries {
            binary.allow_partial |= partial.matches(binary.name.as_str());
        }
        Ok(request)
    }
}
