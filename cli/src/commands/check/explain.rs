//! A check, for a person. What does not pass and the conclusion come last, where a CI log is read first.

use std::fmt::Write;

use gpufleet_compat::{Check, CheckResult, NodeSet, UnusedTarget, Verdict};
use itertools::Itertools;

use crate::output::{self, or_blank, printable};
use crate::wording::with_flags;

const MAX_NAMES: usize = 10;

pub(super) fn check(check: &Check) -> anyhow::Result<String> {
    let mut text = String::new();
    for results in results_by_binary(check) {
        write_binary(&mut text, check, results)?;
    }
    write_files_without_gpu_code(&mut text, check)?;
    for warning in &check.warnings {
        writeln!(text, "Warning: {}\n", printable(warning))?;
    }
    for result in &check.results {
        if !result.passes || matches!(result.verdict, Verdict::Unknown | Verdict::Unrecognized) {
            write_cause(&mut text, result)?;
        }
    }
    writeln!(text, "{}.", printable(&check.message))?;
    Ok(text)
}

/// None of the slices is empty.
pub(super) fn results_by_binary(check: &Check) -> impl Iterator<Item = &[CheckResult]> {
    check.results.chunk_by(|a, b| a.binary == b.binary)
}

fn write_binary(text: &mut String, check: &Check, results: &[CheckResult]) -> anyhow::Result<()> {
    let binary = &results[0].binary;
    writeln!(text, "{}", printable(binary))?;
    text.push_str(&output::table(results.iter().map(row))?);
    let unused = check.unused.iter().filter(|unused| unused.binary == *binary);
    let unused = unused.map(target_with_size).join(", ");
    if !unused.is_empty() {
        writeln!(text, "  No node uses {unused}.")?;
    }
    text.push('\n');
    Ok(())
}

fn write_files_without_gpu_code(text: &mut String, check: &Check) -> std::fmt::Result {
    if check.no_gpu_code.is_empty() {
        return Ok(());
    }
    let names = check.no_gpu_code.iter().take(MAX_NAMES).map(printable).join(", ");
    match check.no_gpu_code.len().saturating_sub(MAX_NAMES) {
        0 => writeln!(text, "No GPU code in {names}.\n"),
        more => writeln!(text, "No GPU code in {names} and {more} more; --json lists them.\n"),
    }
}

fn write_cause(text: &mut String, result: &CheckResult) -> std::fmt::Result {
    writeln!(text, "{}: {}", printable(&result.binary), heading(result))?;
    for line in details(result) {
        writeln!(text, "  {line}")?;
    }
    writeln!(text)
}

fn target_with_size(unused: &UnusedTarget) -> String {
    match unused.bytes {
        Some(bytes) => format!("{} ({})", unused.target, output::size(bytes)),
        None => unused.target.to_string(),
    }
}

/// Short enough for a cell.
fn count_and_first_names(nodes: &NodeSet) -> String {
    let mut nodes = nodes.clone();
    nodes.sample.truncate(3);
    nodes.to_string()
}

fn row(result: &CheckResult) -> [String; 4] {
    let capability = result.capability.as_ref().map_or_else(|| "-".to_owned(), ToString::to_string);
    let cause = match &result.code {
        Some(code) => code.clone(),
        None => or_blank(result.image.as_ref()),
    };
    [format!("  {capability}"), result.verdict_word(), cause, count_and_first_names(&result.nodes)]
}

/// `fails (no_kernel_image) on 2 nodes: a, b`
pub(super) fn heading(result: &CheckResult) -> String {
    let code = result.code.as_ref().map_or_else(String::new, |code| format!(" ({code})"));
    printable(format!("{}{code} on {}", result.verdict_word(), result.nodes))
}

/// The cause, the fix, and how to list the nodes if they are not all named.
pub(super) fn details(result: &CheckResult) -> Vec<String> {
    let mut lines = vec![format!("{}.", result.message)];
    if let Some(fix) = result.fix_phrase() {
        lines.push(format!("{}.", with_flags(&fix)));
    }
    let names_all_nodes = result.nodes.count <= result.nodes.sample.len() as u64;
    if let Some(selector) = &result.nodes.selector
        && !names_all_nodes
    {
        lines.push(format!("The selector for these nodes is: {selector}"));
    }
    lines.into_iter().map(printable).collect()
}
