//! One cause or result, for a person: who has it, where, why, and the fix.

use std::fmt::Display;

use gpufleet_compat::internal::Phrase;
use gpufleet_compat::{Cause, CheckResult, NodeSet};
use itertools::Itertools;

use crate::output::printable;
use crate::wording::with_flags;

const MAX_NAMES: usize = 3;

/// `a, b, c and 4 more`
pub(super) fn first_names(names: &[impl Display]) -> String {
    match names.len().saturating_sub(MAX_NAMES) {
        0 | 1 => names.iter().join(", "),
        more => format!("{} and {more} more", names[..MAX_NAMES].iter().join(", ")),
    }
}

/// Short enough for a cell or a heading.
pub(crate) fn count_and_first_names(nodes: &NodeSet) -> String {
    let mut nodes = nodes.clone();
    nodes.sample.truncate(MAX_NAMES);
    nodes.to_string()
}

pub(super) fn culprits(cause: &Cause) -> String {
    let files = cause.files.iter().map(ToString::to_string);
    let names = cause.packages.iter().cloned().chain(files).collect_vec();
    if names.is_empty() { "The nodes".to_owned() } else { first_names(&names) }
}

/// Its heading, and then the lines below that.
pub(crate) fn lines_of_cause(cause: &Cause) -> Vec<String> {
    let heading = format!(
        "{}: {}",
        culprits(cause),
        outcome(&cause.verdict_word(), cause.code.as_deref(), &cause.nodes)
    );
    let details = details(&cause.message, cause.fix_phrase(), cause.accepted.as_ref(), &cause.nodes);
    [heading].into_iter().chain(details).map(printable).collect()
}

pub(crate) fn paragraph_of_cause(cause: &Cause) -> String {
    lines_of_cause(cause).join("\n  ") + "\n"
}

pub(crate) fn lines_of_result(result: &CheckResult) -> Vec<String> {
    let heading = outcome(&result.verdict_word(), result.code.as_deref(), &result.nodes);
    let details = details(&result.message, result.fix_phrase(), result.accepted.as_ref(), &result.nodes);
    [heading].into_iter().chain(details).map(printable).collect()
}

/// `fails (no_kernel_image) on 2 nodes: a, b`
fn outcome(verdict: &str, code: Option<&str>, nodes: &NodeSet) -> String {
    let code = code.map_or_else(String::new, |code| format!(" ({code})"));
    format!("{verdict}{code} on {}", count_and_first_names(nodes))
}

/// The cause, the fix, and how to list the nodes if they are not all named.
fn details(
    message: &str,
    fix: Option<Phrase>,
    accepted: Option<&impl Display>,
    nodes: &NodeSet,
) -> Vec<String> {
    let mut lines = vec![format!("{message}.")];
    lines.extend(fix.map(|fix| format!("{}.", with_flags(&fix))));
    lines.extend(accepted.map(|reason| format!("The policy accepts it: {reason}")));
    let selector = nodes.selector.as_ref().filter(|_| nodes.count > MAX_NAMES as u64);
    lines.extend(selector.map(|selector| format!("The selector for these nodes is: {selector}")));
    lines
}
