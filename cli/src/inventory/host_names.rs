//! A bare list of hosts: names or ranges, between line ends or commas.

use anyhow::{Context, ensure};
use gpufleet_compat::Text;
use itertools::Itertools;

use super::parse::hostlist::HostlistExpander;
use super::parse::text;

pub(crate) fn host_names(bytes: &[u8]) -> anyhow::Result<Vec<Text>> {
    let text = text::decode(bytes);
    let mut expander = HostlistExpander::default();
    let mut names = Vec::new();
    // sinfo prints that heading unless it is told not to.
    for line in text::lines(&text).into_iter().filter(|line| line.text != "NODELIST") {
        // A further column would be taken for a node, and Slurm refuses a job that excludes one which it lacks.
        ensure!(
            !line.text.contains(char::is_whitespace),
            "{} has something other than node names",
            line.location()
        );
        names.extend(expander.expand(line.text).with_context(|| line.location())?);
    }
    ensure!(!names.is_empty(), "it names no node");
    Ok(names.iter().unique().map(|name| Text::lossy(name.as_str())).collect())
}
