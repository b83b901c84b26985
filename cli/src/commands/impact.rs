//! `gpufleet impact`: which stored artifacts a change of the fleet would break or fix.

use clap::ArgGroup;
use gpufleet_compat::{ArtifactImpact, Impact, Selector};
use itertools::Itertools;

use crate::args::WhatIfArgs;
use crate::check_text::{self, count_and_first_names, lines_of_cause};
use crate::exit::ExitStatus;
use crate::inventory::InventoryArgs;
use crate::output::{self, printable};
use crate::source::{FleetSource, all_artifacts};

#[derive(clap::Args)]
#[group(skip)]
#[command(group(ArgGroup::new("change").args(["drop", "add", "assume_driver"]).required(true).multiple(true)))]
pub(super) struct ImpactArgs {
    #[command(flatten)]
    pub(super) what_if: WhatIfArgs,
    /// Print JSON, as the server does
    #[arg(long)]
    json: bool,
}

pub(super) fn run(
    args: &ImpactArgs,
    reading: &InventoryArgs,
    fleet: &FleetSource,
) -> anyhow::Result<ExitStatus> {
    let client = fleet.client()?;
    let mut selectors = Selector::default();
    if args.what_if.adds_nodes() {
        // The added nodes keep the labels that any artifact's selector asks about.
        let artifacts = all_artifacts(client)?.items;
        selectors = artifacts
            .iter()
            .filter_map(|artifact| artifact.options.selector.as_ref())
            .fold(selectors, Selector::and);
    }
    let impact = client.impact(&args.what_if.what_if(Some(&selectors), reading)?)?;
    output::print(&if args.json { output::json(&impact)? } else { explain(&impact) })?;
    Ok(ExitStatus::yes_if(impact.ok))
}

fn explain(impact: &Impact) -> String {
    let mut paragraphs = vec![format!("{}.\n", printable(&impact.message))];
    paragraphs.extend(alike(&impact.newly_failing).iter().map(|artifacts| paragraph(artifacts, true)));
    paragraphs.extend(alike(&impact.newly_unknown).iter().map(|artifacts| paragraph(artifacts, true)));
    paragraphs.extend(alike(&impact.newly_passing).iter().map(|artifacts| paragraph(artifacts, false)));
    paragraphs.push(impact.warnings.iter().map(check_text::warning).join(""));
    paragraphs.into_iter().filter(|paragraph| !paragraph.is_empty()).join("\n")
}

/// Many releases of one image fare alike, and are told of together. No group is empty.
fn alike(artifacts: &[ArtifactImpact]) -> Vec<Vec<&ArtifactImpact>> {
    let mut groups: Vec<Vec<&ArtifactImpact>> = Vec::new();
    for artifact in artifacts {
        let is_alike = |other: &ArtifactImpact| {
            (&other.message, &other.nodes, &other.causes)
                == (&artifact.message, &artifact.nodes, &artifact.causes)
        };
        match groups.iter_mut().find(|group| is_alike(group[0])) {
            Some(group) => group.push(artifact),
            None => groups.push(vec![artifact]),
        }
    }
    groups
}

/// The causes of what would be mended are today's, and their fixes would mislead.
fn paragraph(artifacts: &[&ArtifactImpact], has_fixes: bool) -> String {
    let ArtifactImpact { message, nodes, causes, .. } = artifacts[0];
    let names = artifacts.iter().map(|artifact| &artifact.name).join(", ");
    let mut lines = vec![names, printable(format!("{message} ({}).", count_and_first_names(nodes)))];
    for cause in causes {
        let of_cause = lines_of_cause(cause);
        lines.push(if has_fixes {
            of_cause.join("\n    ")
        } else {
            format!("Today: {}", of_cause.iter().take(1).join(""))
        });
    }
    lines.join("\n  ") + "\n"
}
