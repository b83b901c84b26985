//! A check, for a person: the conclusion, each cause once, and then the detail.

use std::collections::HashSet;

use gpufleet_compat::internal::counted;
use gpufleet_compat::{Cause, Check, CheckResult, CheckedImage, Finding, LabelKey, Verdict};
use itertools::Itertools;

use super::causes::{count_and_first_names, culprits, lines_of_result, paragraph_of_cause};
use super::tables::{self, results_by_binary};
use crate::output::printable;
use crate::wording::with_flags;

/// A wheel with more files than this is shown as a package, unless the check is verbose.
const MAX_FILES_OF_A_WHEEL: usize = 5;

pub(crate) fn check(check: &Check, by: Option<&LabelKey>, is_verbose: bool) -> anyhow::Result<String> {
    let mut paragraphs = vec![conclusion(check)];
    if let Some(label) = by.filter(|_| !check.pools.is_empty()) {
        paragraphs.push(tables::pools(&check.pools, label)?);
    }
    let (needing_action, others): (Vec<_>, Vec<_>) =
        check.causes.iter().partition(|cause| needs_action(cause));
    paragraphs.extend(needing_action.into_iter().map(paragraph_of_cause));
    if check.causes.is_empty() {
        paragraphs.extend(causes_of_older_server(check));
    }
    paragraphs.push(check.warnings.iter().map(warning).join(""));
    paragraphs.push(others.into_iter().map(remark).join(""));
    if !check.packages.is_empty() {
        paragraphs.push(tables::packages(&check.packages)?);
    }
    let may_be_own: HashSet<_> = check.unused.iter().map(|unused| &unused.binary).collect();
    let is_shown = |results: &&[CheckResult]| {
        // An image's own results are all among the causes.
        let is_of_image = check.images.iter().any(|image| image.name == results[0].binary);
        is_verbose
            || (results[0].package.is_none() && !is_of_image)
            || (may_be_own.len() <= MAX_FILES_OF_A_WHEEL && may_be_own.contains(&results[0].binary))
    };
    for results in results_by_binary(check).filter(is_shown) {
        paragraphs.push(tables::file(check, results)?);
    }
    paragraphs.push(files_without_results(check, is_verbose) + &images(check));
    Ok(paragraphs.into_iter().filter(|paragraph| !paragraph.is_empty()).join("\n"))
}

fn conclusion(check: &Check) -> String {
    let is_all = check.runs_on.count == check.node_count;
    let runs_on = (!is_all && check.runs_on.count > 0)
        .then(|| format!(" It runs on {}", count_and_first_names(&check.runs_on)));
    format!("{}.{}\n", printable(&check.message), printable(runs_on.unwrap_or_default()))
}

/// A tag may move, so this says what was checked.
fn images(check: &Check) -> String {
    let line = |platforms: &[CheckedImage]| {
        let taken = platforms
            .iter()
            .filter(|platform| platform.is_read && platform.nodes.count > 0)
            .map(|platform| &platform.host_arch);
        let archs = Some(taken.format(" and ").to_string()).filter(|archs| !archs.is_empty())?;
        let CheckedImage { name, digest, .. } = platforms.first()?;
        let digest = digest.as_ref().filter(|digest| !name.as_str().ends_with(digest.as_str()))?;
        Some(printable(format!("{name} was checked for {archs}, as {digest}.")) + "\n")
    };
    check.images.chunk_by(|a, b| a.name == b.name).filter_map(line).collect()
}

fn needs_action(cause: &Cause) -> bool {
    !cause.passes
        || cause.accepted.is_some()
        || matches!(cause.verdict, Verdict::Unknown | Verdict::Unrecognized)
}

/// It lists no causes, and has them only in its results.
fn causes_of_older_server(check: &Check) -> impl Iterator<Item = String> {
    let is_open = |result: &&CheckResult| {
        !result.passes || matches!(result.verdict, Verdict::Unknown | Verdict::Unrecognized)
    };
    let paragraph = |result: &CheckResult| {
        format!("{}: {}\n", printable(&result.binary), lines_of_result(result).join("\n  "))
    };
    check.results.iter().filter(is_open).map(paragraph)
}

pub(crate) fn warning(finding: &Finding) -> String {
    let nodes = (finding.nodes.count > 0).then(|| format!(" ({})", count_and_first_names(&finding.nodes)));
    let fix = finding.fix_phrase().map(|fix| format!(" {}.", with_flags(&fix)));
    let kind = if ["optional_part", "cuda_compat_used"].contains(&finding.code.as_str()) {
        "Note"
    } else {
        "Warning"
    };
    printable(format!("{kind}: {}{}.{}", finding.message, nodes.unwrap_or_default(), fix.unwrap_or_default()))
        + "\n"
}

/// Why a verdict that passes is `partial` or `jit`.
fn remark(cause: &Cause) -> String {
    let nodes = counted(cause.nodes.count, "node");
    printable(format!("Note: {}: {} on {nodes}. {}.", culprits(cause), cause.verdict_word(), cause.message))
        + "\n"
}

fn files_without_results(check: &Check, is_verbose: bool) -> String {
    let mut lines = Vec::new();
    if is_verbose {
        lines.extend(
            check.not_judged.iter().map(|file| format!("Not judged: {}: {}", file.binary, file.reason)),
        );
        lines.extend(check.unread.iter().map(|file| format!("Not read: {} is {}", file.name, file.reason)));
        lines.extend(check.no_gpu_code.iter().map(|name| format!("No GPU code in {name}.")));
        return lines.iter().map(|line| printable(line) + "\n").collect();
    }
    match &check.no_gpu_code[..] {
        [] => {}
        few @ ([_] | [_, _]) => lines.push(format!("No GPU code in {}.", few.iter().join(", "))),
        many => lines.push(format!("No GPU code in {} files.", many.len())),
    }
    if !check.not_judged.is_empty() {
        lines.push(format!(
            "Not judged where {} not load them: {}.",
            if check.images.is_empty() { "their package does" } else { "a job does" },
            counted(check.not_judged.len() as u64, "file")
        ));
    }
    if check.no_gpu_code.len() > 2 || !check.packages.is_empty() {
        lines.push("--verbose lists every file.".to_owned());
    }
    if lines.is_empty() { String::new() } else { printable(lines.join(" ")) + "\n" }
}
