//! `gpufleet suggest`: which prebuilt package suits the fleet.

use std::fmt::Write;

use gpufleet_compat::{Prebuilt, SuggestQuery, SuggestedBuild, Suggestion};
use itertools::Itertools;

use crate::args::{KeywordParser, NodeSelectionArgs, WhatIfArgs};
use crate::exit::ExitStatus;
use crate::findings::write_findings;
use crate::inventory::InventoryArgs;
use crate::output::{self, printable};
use crate::source::FleetSource;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct SuggestArgs {
    /// PyTorch, JAX, or NVIDIA's base image nvidia/cuda
    #[arg(value_parser = KeywordParser::<Prebuilt>::new(Prebuilt::WORDS))]
    package: Prebuilt,
    /// Print JSON, as the server does
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    nodes: NodeSelectionArgs,
    #[command(flatten)]
    pub(super) what_if: WhatIfArgs,
}

pub(super) fn run(
    args: &SuggestArgs,
    reading: &InventoryArgs,
    source: &FleetSource,
) -> anyhow::Result<ExitStatus> {
    let mut query = SuggestQuery::default();
    query.selector = args.nodes.selector.clone();
    query.vendor = args.nodes.vendor;
    query.host_arch = args.nodes.host_arch.clone();
    query.seen_within = args.nodes.seen_within;
    let change = args.what_if.what_if(query.selector.as_ref(), reading)?;
    let suggestion = source.suggest(args.package, &query, &change)?;
    if args.json {
        output::print_json(&suggestion)?;
    } else {
        output::print(&explain(&suggestion)?)?;
    }
    Ok(ExitStatus::yes_if(suggestion.complete))
}

fn explain(suggestion: &Suggestion) -> anyhow::Result<String> {
    let mut text = format!("{}.\n", printable(&suggestion.message));
    // The first line has named the nodes of a build that is for all of them.
    let is_for_some = |build: &SuggestedBuild| build.nodes.count < suggestion.node_count;
    for build in &suggestion.builds {
        text.push('\n');
        if is_for_some(build) {
            writeln!(text, "{}", printable(format!("{}, on {}", build.title, build.nodes)))?;
        }
        let selector = build.nodes.selector.as_ref().filter(|_| is_for_some(build));
        text.push_str(&how_to_install(build, selector)?);
        let variables = build.variables.iter().map(|(name, value)| format!("{name}={value}")).join(" ");
        writeln!(
            text,
            "\n  On a machine with no GPU, these variables make installers choose the right CUDA. Still name the release as above:"
        )?;
        writeln!(text, "    export {}", printable(variables))?;
        write_findings(&mut text, "Why not a newer build:", "  ", &build.limits)?;
        write_findings(&mut text, "What a driver upgrade would allow:", "  ", &build.upgrades)?;
    }
    write_findings(&mut text, "Not covered:", "", &suggestion.uncovered)?;
    write_findings(&mut text, "Warnings:", "", &suggestion.warnings)?;
    Ok(text)
}

fn how_to_install(build: &SuggestedBuild, selector: Option<&String>) -> anyhow::Result<String> {
    let pythons = build.oldest_python.as_ref().zip(build.newest_python.as_ref());
    let rows = [
        ("selector", selector.cloned()),
        ("pip", build.pip.clone()),
        ("uv", build.uv.clone()),
        ("image", build.image.clone()),
        ("Python", pythons.map(|(oldest, newest)| format!("{oldest} to {newest}"))),
    ];
    output::table(rows.into_iter().filter_map(|(name, value)| Some([format!("  {name}"), value?])))
}
