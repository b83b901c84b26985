//! `scontrol show nodes`, with a block for each node or, with `-o`, a line.

use anyhow::{Context, ensure};

use super::conf::starts_with_key;
use super::nodes::{SlurmNode, SlurmNodes};
use crate::inventory::node_list::NodeList;
use crate::inventory::parse::gres;
use crate::inventory::parse::text::InputLine;
use crate::inventory::readers::remarks::add_gpus_around_output;

/// People write these, and so their words are not fields.
const FREE_TEXT: [&str; 3] = ["Reason=", "Comment=", "Extra="];

/// slurm.conf has `NodeName` too, but no field of a node's state, and a backslash before a further line.
pub(crate) fn is_output(lines: &[InputLine<'_>]) -> bool {
    let keys_of_state = ["CPUAlloc=", "CPUTot=", "AvailableFeatures=", "CfgTRES="];
    let start = &lines[..lines.len().min(1000)];
    let has_state = start.iter().any(|line| keys_of_state.iter().any(|key| line.text.contains(key)));
    let is_excerpt = |pair: &[InputLine<'_>]| {
        let ends_as_scontrol_does =
            pair[0].text.rsplit(' ').next().is_some_and(|last| last.starts_with("CoresPerSocket="));
        starts_node(&pair[0]) && ends_as_scontrol_does && pair[1].text.starts_with("Gres=")
    };
    has_state || start.windows(2).any(is_excerpt)
}

fn starts_node(line: &InputLine<'_>) -> bool {
    line.text.starts_with("NodeName=")
}

pub(crate) fn read(lines: &[InputLine<'_>], list: &mut NodeList) -> anyhow::Result<()> {
    let mut nodes = SlurmNodes::default();
    for block in lines.chunk_by(|_, next| !starts_node(next)) {
        let added =
            if starts_node(&block[0]) { read_node(block, &mut nodes, list) } else { check_preamble(block) };
        added.with_context(|| block[0].location())?;
    }
    ensure!(!list.nodes.is_empty(), "no line starts with NodeName=, as those of scontrol -a show nodes do");
    add_gpus_around_output(lines.iter().copied().filter(|line| !starts_with_key(line.text)), list)
}

fn check_preamble(lines: &[InputLine<'_>]) -> anyhow::Result<()> {
    ensure!(
        values(lines, "Gres=").next().is_none(),
        "it starts in the middle of a node; give the whole output"
    );
    Ok(())
}

fn values<'a>(block: &[InputLine<'a>], key: &'static str) -> impl Iterator<Item = &'a str> {
    let words = block.iter().flat_map(|line| {
        let is_field = |word: &&str| !FREE_TEXT.iter().any(|key| word.starts_with(key));
        line.text.split_whitespace().take_while(is_field)
    });
    words.filter_map(move |word| word.strip_prefix(key))
}

fn read_node(block: &[InputLine<'_>], nodes: &mut SlurmNodes, list: &mut NodeList) -> anyhow::Result<()> {
    let value = |key| values(block, key).next();
    let name = value("NodeName=").unwrap_or_default();
    ensure!(values(block, "Gres=").count() <= 1, "{name} has two Gres; a line with NodeName= is missing");
    let lacks_gres = || format!("{name} has no Gres; give the whole output of scontrol -a show nodes");
    let node = SlurmNode {
        gres: value("Gres=").with_context(lacks_gres)?,
        features: value("AvailableFeatures=").or_else(|| value("Features=")).unwrap_or_default(),
        partitions: value("Partitions=").unwrap_or_default(),
        tres: value("CfgTRES=").unwrap_or_default(),
        arch: value("Arch=").filter(|arch| *arch != "(null)"),
    };
    let ids = nodes.hostlists.expand(name)?;
    nodes.add(ids, &node, gres::devices(node.gres)?, list)
}
