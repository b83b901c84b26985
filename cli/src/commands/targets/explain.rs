//! A plan, for a person: what to build, which nodes hold the toolkit back, and what to do about it.

use std::fmt::Write;

use gpufleet_compat::internal::counted;
use gpufleet_compat::{Build, Group, Plan, Vendor};
use itertools::Itertools;

use crate::findings::write_findings;
use crate::output::{self, or_unknown, printable};

pub(super) fn plan(plan: &Plan) -> anyhow::Result<String> {
    let state = if plan.complete { "complete" } else { "NOT complete" };
    let builds = counted(plan.builds.len() as u64, "build");
    let nodes = counted(plan.node_count, "node");
    let mut text = format!("The plan is {state}: {builds} for {nodes}.\n");
    for build in &plan.builds {
        write_build(&mut text, build)?;
    }
    if let Some(ptx) = plan.portable_ptx {
        writeln!(text, "\nOne PTX for every NVIDIA node: {ptx}")?;
    }
    write_findings(&mut text, "Not covered:", "", &plan.uncovered)?;
    if !plan.advice.is_empty() {
        writeln!(text, "\nWhat to do:")?;
        for step in &plan.advice {
            writeln!(text, "  - {} ({}).", printable(&step.message), step.nodes)?;
        }
    }
    write_findings(&mut text, "Warnings:", "", &plan.warnings)?;
    Ok(text)
}

fn write_build(text: &mut String, build: &Build) -> anyhow::Result<()> {
    writeln!(text, "\n{}", printable(&build.name))?;
    let settings = settings(build).into_iter().map(|(name, value)| [format!("  {name}"), value]);
    text.push_str(&output::table(settings)?);

    let groups = build.groups.iter().map(|group| group_row(group, build.vendor));
    writeln!(text, "\n{}", output::table(groups)?.trim_end())?;

    let upper_limits = build.limits.iter().rev().filter(|limit| limit.bound != "min");
    let findings = upper_limits.map(|limit| &limit.finding);
    Ok(write_findings(text, "What holds the toolkit back:", "  ", findings)?)
}

/// What the build is made with, and what it holds.
fn settings(build: &Build) -> Vec<(&'static str, String)> {
    let mut settings = Vec::new();
    if let Some((toolkit, range)) = build.toolkit.zip(build.toolkit_range) {
        let others = if range.min < range.max {
            format!(" (these nodes can use {} to {})", range.min, range.max)
        } else {
            String::new()
        };
        settings.push(("toolkit", format!("CUDA {toolkit}{others}")));
    }
    if let Some(newest) = &build.host_compilers {
        let compilers = format!("gcc up to {}, or clang up to {}", newest.max_gcc, newest.max_clang);
        settings.push(("host compiler", compilers));
    }
    if !build.targets.is_empty() {
        settings.push(("targets", build.targets.iter().join(" ")));
    }
    if !build.ptx.is_empty() {
        settings.push(("PTX", build.ptx.iter().join(", ")));
    }
    settings
}

fn group_row(group: &Group, vendor: Vendor) -> [String; 4] {
    let driver = match vendor {
        Vendor::Nvidia => format!("driver CUDA {}", or_unknown(group.driver_cuda)),
        _ => String::new(),
    };
    let first_names = group.nodes.sample.iter().take(3).join(", ");
    let more = if group.nodes.count > 3 { ", …" } else { "" };
    let nodes = format!("{}: {first_names}{more}", counted(group.nodes.count, "node"));
    [format!("  {}", group.capability), driver, format!("{} {}", group.runs_word(), group.image), nodes]
}
