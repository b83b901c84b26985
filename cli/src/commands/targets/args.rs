//! The arguments of `gpufleet targets`, and the query that they make.

use std::path::PathBuf;

use gpufleet_compat::{Coverage, Features, Format, Llvm, PlanQuery, PtxChoice, Text};

use crate::args::{KeywordParser, NodeSelectionArgs, ToolkitArg, WhatIfArgs};

#[derive(clap::Args)]
#[group(skip)]
pub(in crate::commands) struct TargetsArgs {
    /// The CUDA toolkit that you have, such as 12.8 or cu128; `auto` asks nvcc [default: the planner chooses]
    #[arg(long)]
    toolkit: Option<ToolkitArg>,
    /// Use only the targets and ISAs that this LLVM emits, such as 20
    #[arg(long)]
    llvm: Option<Llvm>,
    /// The instructions that your kernels need [default: baseline]
    #[arg(long, value_parser = KeywordParser::<Features>::new(Features::WORDS))]
    features: Option<Features>,
    /// Each GPU's own cubin, or the fewest builds and cubins [default: native]
    #[arg(long, value_parser = KeywordParser::<Coverage>::new(Coverage::WORDS))]
    coverage: Option<Coverage>,
    /// Which target to embed as PTX for later GPUs [default: highest, but none with --features]
    #[arg(long, value_parser = KeywordParser::<PtxChoice>::new(PtxChoice::WORDS))]
    ptx: Option<PtxChoice>,

    #[command(flatten)]
    nodes: NodeSelectionArgs,

    /// Print only the value, in a build tool's syntax
    #[arg(long, help_heading = "Output", value_parser = KeywordParser::<Format>::new(Format::WORDS))]
    pub(super) format: Option<Format>,
    /// The build for --format, when the plan has several
    #[arg(long, help_heading = "Output", value_name = "NAME", requires = "format")]
    build: Option<Text>,
    /// Answer, and exit with 0, even if some nodes could not run the build
    #[arg(long, help_heading = "Output")]
    pub(super) allow_incomplete: bool,
    /// Write a format even if the server has been without its database for a long time
    #[arg(long)]
    allow_stale: bool,
    /// Print the plan as JSON, as the server does
    #[arg(long, help_heading = "Output", conflicts_with = "format")]
    pub(super) json: bool,
    /// Write what to build to this file or, with --locked, compare with it
    #[arg(long, help_heading = "Output", value_name = "FILE")]
    pub(super) lock: Option<PathBuf>,
    /// If the plan differs from the lock file of --lock, print the difference and exit with 1 [default: gpufleet.lock]
    #[arg(long, help_heading = "Output")]
    pub(super) locked: bool,

    #[command(flatten)]
    pub(in crate::commands) what_if: WhatIfArgs,
}

impl TargetsArgs {
    pub(super) fn query(&self) -> anyhow::Result<PlanQuery> {
        let mut query = PlanQuery::default();
        query.toolkit = self.toolkit.map(ToolkitArg::resolve).transpose()?;
        query.llvm = self.llvm;
        query.features = self.features;
        query.coverage = self.coverage;
        query.ptx = self.ptx;
        query.selector = self.nodes.selector.clone();
        query.vendor = self.nodes.vendor;
        query.host_arch = self.nodes.host_arch.clone();
        query.seen_within = self.nodes.seen_within;
        query.build = self.build.clone();
        query.allow_incomplete = self.allow_incomplete.then_some(true);
        query.allow_stale = self.allow_stale.then_some(true);
        Ok(query)
    }
}
