//! Runs a compiler tool, and reads what it prints.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};
use std::str::FromStr;

use anyhow::Context;

pub(super) struct TableComparison {
    /// Its name and version.
    pub(super) tool: String,
    pub(super) differences: Vec<String>,
}

pub(super) struct ToolOutput {
    pub(super) succeeded: bool,
    /// Standard output, then standard error.
    pub(super) text: String,
}

pub(super) fn run(command: &mut Command) -> anyhow::Result<ToolOutput> {
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let printed = [output.stdout, output.stderr].concat();
    Ok(ToolOutput {
        succeeded: output.status.success(),
        text: String::from_utf8_lossy(&printed).into_owned(),
    })
}

/// The words of `text` that start with `prefix` and are a `T`.
pub(super) fn parse_words<T: FromStr + Ord>(text: &str, prefix: &str) -> BTreeSet<T> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with(prefix)).filter_map(|word| word.parse().ok()).collect()
}
