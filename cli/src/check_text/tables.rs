//! The tables of a check: of pools, of packages, and of files.

use std::fmt::Write;

use gpufleet_compat::{Check, CheckResult, LabelKey, NodeCounts, PackageResult, Pool, UnusedTarget};
use itertools::Itertools;

use super::causes::{count_and_first_names, first_names};
use crate::output::{self, or_blank, printable};

pub(super) fn pools(pools: &[Pool], label: &LabelKey) -> anyhow::Result<String> {
    let row = |pool: &Pool| {
        let counts = NodeCounts::from(pool);
        [
            pool.value.clone().unwrap_or_else(|| "(no label)".to_owned()),
            counts.total().to_string(),
            counts.to_string(),
            pool.codes.join(", "),
        ]
    };
    output::table_with_heading(
        [&label.as_str().to_uppercase(), "NODES", "OUTCOME", "CAUSES"],
        pools.iter().map(row),
    )
}

/// Packages that fare alike share a row.
pub(super) fn packages(results: &[PackageResult]) -> anyhow::Result<String> {
    let mut rows: Vec<(Vec<String>, String)> = Vec::new();
    for package in results.chunk_by(|a, b| (&a.name, &a.environment) == (&b.name, &b.environment)) {
        let name = format!("{} {}", package[0].name, package[0].version);
        let verdicts = verdict_counts(package);
        match rows.iter_mut().find(|(_, same)| *same == verdicts) {
            Some((names, _)) => names.push(name),
            None => rows.push((vec![name], verdicts)),
        }
    }
    let row = |(names, verdicts): (Vec<String>, String)| [verdicts, first_names(&names)];
    output::table_with_heading(["VERDICTS, WITH THEIR NODES", "PACKAGES"], rows.into_iter().map(row))
}

/// `fails 42, partial 20`
fn verdict_counts(results: &[PackageResult]) -> String {
    let count = |alike: &[PackageResult]| {
        format!("{} {}", alike[0].verdict_word(), alike.iter().map(|result| result.nodes.count).sum::<u64>())
    };
    results.chunk_by(|a, b| a.verdict == b.verdict).map(count).join(", ")
}

/// None of the slices is empty.
pub(crate) fn results_by_binary(check: &Check) -> impl Iterator<Item = &[CheckResult]> {
    check.results.chunk_by(|a, b| a.binary == b.binary)
}

pub(super) fn file(check: &Check, results: &[CheckResult]) -> anyhow::Result<String> {
    let binary = &results[0].binary;
    let mut text = format!("{}\n{}", printable(binary), output::table(results.iter().map(row))?);
    let unused = check.unused.iter().filter(|unused| unused.binary == *binary);
    let unused = unused.map(target_with_size).join(", ");
    if !unused.is_empty() {
        writeln!(text, "  No node uses {unused}.")?;
    }
    Ok(text)
}

fn target_with_size(unused: &UnusedTarget) -> String {
    match unused.bytes {
        Some(bytes) => format!("{} ({})", unused.target, output::size(bytes)),
        None => unused.target.to_string(),
    }
}

fn row(result: &CheckResult) -> [String; 4] {
    let capability = result.capability.as_ref().map_or_else(|| "-".to_owned(), ToString::to_string);
    let cause = match &result.code {
        Some(code) => code.clone(),
        None => or_blank(result.image.as_ref()),
    };
    [format!("  {capability}"), result.verdict_word(), cause, count_and_first_names(&result.nodes)]
}
