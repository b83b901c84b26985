//! Writes to the terminal. Nodes choose their own names and messages, so no character passes that could
//! reorder or hide the text beside it.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use bytesize::ByteSize;
use gpufleet_compat::Inventory;
use gpufleet_compat::internal::{self, printable_json};
use itertools::Itertools;
use serde::Serialize;

/// A reader that has had enough, as `head` has, is no error.
pub(crate) fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

pub(crate) fn json(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(printable_json(&serde_json::to_string_pretty(value)?) + "\n")
}

pub(crate) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print(&json(value)?)
}

/// JSON with a node on each line. It is half the size of indented JSON, and still suits grep and diff.
pub(crate) fn print_inventory(inventory: &Inventory) -> anyhow::Result<()> {
    let exported_at = match inventory.exported_at {
        Some(time) => format!("\"exported_at\": \"{time}\", "),
        None => String::new(),
    };
    let lines = inventory.nodes.iter().map(serde_json::to_string);
    let nodes = lines.process_results(|mut lines| printable_json(&lines.join(",\n")))?;
    print(&format!("{{{exported_at}\"nodes\": [\n{nodes}\n]}}\n"))
}

/// Says how to get the next page of a history, if there is one.
pub(crate) fn note_older_changes(cursor: Option<&str>) {
    if let Some(cursor) = cursor {
        note(format!("there are older changes: --cursor {cursor}"));
    }
}

/// Text that is printable already, on standard error.
pub(crate) fn explain(text: &str) {
    std::io::stderr().write_all(text.as_bytes()).ok();
}

/// One line on standard error.
pub(crate) fn note(message: impl Display) {
    writeln!(std::io::stderr(), "{}", crate::message_form::note(&printable(message))).ok();
}

pub(crate) fn printable(text: impl Display) -> String {
    internal::printable(&text.to_string())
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

pub(crate) fn table_with_heading<const COLUMNS: usize>(
    heading: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> anyhow::Result<String> {
    table(std::iter::once(heading.map(String::from)).chain(rows))
}

pub(crate) fn or_unknown(value: Option<impl Display>) -> String {
    value.map_or_else(|| "unknown".to_owned(), |value| value.to_string())
}

pub(crate) fn or_blank(value: Option<impl Display>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}

/// `1.2 MB`.
pub(crate) fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}
