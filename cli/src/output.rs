//! Writes to the terminal. Nodes choose their own names and messages, so control characters never pass.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use itertools::Itertools;
use serde::Serialize;

/// A reader that has had enough, as `head` has, is no error.
pub(crate) fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}

pub(crate) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// One line on standard error.
pub(crate) fn note(message: impl Display) {
    writeln!(std::io::stderr(), "gpufleet: {}", printable(message)).ok();
}

pub(crate) fn printable(text: impl Display) -> String {
    text.to_string().replace(char::is_control, "\u{fffd}")
}

/// Lines of aligned columns.
pub(crate) fn table<const COLUMNS: usize>(
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> anyhow::Result<String> {
    let mut writer = tabwriter::TabWriter::new(Vec::new());
    for row in rows {
        writeln!(writer, "{}", row.iter().map(printable).join("\t"))?;
    }
    let aligned = String::from_utf8(writer.into_inner()?)?;
    Ok(aligned.lines().map(|line| format!("{}\n", line.trim_end())).collect())
}

pub(crate) fn or_unknown(value: Option<impl Display>) -> String {
    value.map_or_else(|| "unknown".to_owned(), |value| value.to_string())
}
