//! A list of findings under a heading, for a person.

use std::fmt::Write;

use gpufleet_compat::Finding;

use crate::output::printable;
use crate::wording::with_flags;

/// Without findings, the heading is left out too.
pub(crate) fn write_findings<'a>(
    text: &mut String,
    heading: &str,
    indent: &str,
    findings: impl IntoIterator<Item = &'a Finding>,
) -> std::fmt::Result {
    let mut findings = findings.into_iter().peekable();
    if findings.peek().is_some() {
        writeln!(text, "\n{indent}{heading}")?;
    }
    for finding in findings {
        let nodes = if finding.nodes.count > 0 { format!(" ({})", finding.nodes) } else { String::new() };
        writeln!(text, "{indent}  - {}{nodes}.", printable(&finding.message))?;
        if let Some(fix) = finding.fix_phrase() {
            writeln!(text, "{indent}    {}.", printable(with_flags(&fix)))?;
        }
    }
    Ok(())
}
