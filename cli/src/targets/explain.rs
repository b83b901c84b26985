//! A plan, for a person: what to build, which nodes hold the toolkit back, and what to do about it.

use std::fmt::Write;

use gpufleet_compat::{Build, Finding, Group, Plan, Vendor};
use itertools::Itertools;

use super::as_flags;
use crate::output::{self, or_unknown, printable};

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn plan(plan: &Plan) -> anyhow::Result<String> {
    let (builds, nodes) = (counted(plan.builds.len() as u64, "build"), counted(plan.node_count, "node"));
    let mut text = if plan.complete {
        format!("The plan is complete: {builds} for {nodes}.\n")
    } else {
        format!("The plan is NOT complete: {builds} for {nodes}.\n")
    };
    for build in &plan.builds {
        describe(&mut text, build)?;
    }
    if let Some(ptx) = plan.portable_ptx {
        writeln!(text, "\nOne PTX for every NVIDIA node: {ptx}")?;
    }
    findings(&mut text, "Not covered:", "", &plan.uncovered)?;
    if !plan.advice.is_empty() {
        writeln!(text, "\nWhat to do:")?;
        for step in &plan.advice {
            writeln!(text, "  - {} ({}).", printable(&step.message), step.nodes)?;
        }
    }
    findings(&mut text, "Warnings:", "", &plan.warnings)?;
    Ok(text)
}

fn describe(text: &mut String, build: &Build) -> anyhow::Result<()> {
    let mut rows = Vec::new();
    if let Some((toolkit, range)) = build.toolkit.zip(build.toolkit_range) {
        let others = if range.min < range.max {
            format!(" (these nodes can use {} to {})", range.min, range.max)
        } else {
            String::new()
        };
        rows.push(("toolkit", format!("CUDA {toolkit}{others}")));
    }
    if let Some(newest) = &build.host_compilers {
        rows.push((
            "host compiler",
            format!("gcc up to {}, or clang up to {}", newest.max_gcc, newest.max_clang),
        ));
    }
    if !build.targets.is_empty() {
        rows.push(("targets", build.targets.iter().join(" ")));
    }
    if !build.ptx.is_empty() {
        rows.push(("PTX", build.ptx.iter().join(", ")));
    }
    let group = |group: &Group| {
        let driver = match build.vendor {
            Vendor::Nvidia => format!("driver CUDA {}", or_unknown(group.driver_cuda)),
            _ => String::new(),
        };
        let first = group.nodes.sample.iter().take(3).join(", ");
        let nodes = format!(
            "{}: {first}{}",
            counted(group.nodes.count, "node"),
            if group.nodes.count > 3 { ", …" } else { "" }
        );
        [format!("  {}", group.capability), driver, format!("{} {}", group.runs, group.image), nodes]
    };
    writeln!(text, "\n{}", printable(&build.name))?;
    text.push_str(&output::table(rows.into_iter().map(|(name, value)| [format!("  {name}"), value]))?);
    writeln!(text, "\n{}", output::table(build.groups.iter().map(group))?.trim_end())?;
    let holding_back =
        build.limits.iter().rev().filter(|limit| limit.bound != "min").map(|limit| &limit.finding);
    findings(text, "What holds the toolkit back:", "  ", holding_back)
}

fn findings<'a>(
    text: &mut String,
    heading: &str,
    indent: &str,
    findings: impl IntoIterator<Item = &'a Finding>,
) -> anyhow::Result<()> {
    for (index, finding) in findings.into_iter().enumerate() {
        if index == 0 {
            writeln!(text, "\n{indent}{heading}")?;
        }
        let nodes = if finding.nodes.count > 0 { format!(" ({})", finding.nodes) } else { String::new() };
        writeln!(text, "{indent}  - {}{nodes}.", printable(&finding.message))?;
        if let Some(fix) = &finding.fix {
            writeln!(text, "{indent}    {}.", printable(as_flags(fix)))?;
        }
    }
    Ok(())
}
