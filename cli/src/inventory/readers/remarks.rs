//! GPUs that a file of many nodes names outside what is read: in notes, headings and prose.

use gpufleet_compat::Device;
use itertools::Itertools;

use crate::inventory::device::has_capability;
use crate::inventory::node_list::NodeList;
use crate::inventory::parse::cells::{lowercase_alphanumeric, quoted};
use crate::inventory::parse::mentions::{GpuMention, gpus_in};
use crate::inventory::parse::text::{InputLine, is_prompt};

/// A sentence with one of these is about a GPU that is not there.
const WORDS_OF_ABSENCE: &str =
    "formerly previously retired removed decommissioned planned upcoming future ordered will soon";
/// These say so only just before the GPU's name: `no V100`, but not `V100 with no NVLink`.
const WORDS_BEFORE_ABSENT: &str =
    "no not was were had from replaced replaces replacing than unlike like without";

/// The first GPU in `text` that may be another than `devices`.
pub(super) fn other_gpu<'a>(text: &'a str, devices: &[&Device]) -> Option<GpuMention<'a>> {
    let is_listed = |gpu: &GpuMention<'_>| devices.iter().any(|device| may_be_same(gpu, device));
    let mut sentences = text.split(". ").flat_map(|sentence| sentence.split(['\n', ';']));
    sentences.find_map(|sentence| {
        gpus_in(sentence).into_iter().find(|gpu| !is_listed(gpu) && !is_absent(gpu, sentence))
    })
}

fn may_be_same(gpu: &GpuMention<'_>, device: &Device) -> bool {
    let is_in_name = || {
        let name = device.name.as_ref().map(|name| lowercase_alphanumeric(name.as_str())).unwrap_or_default();
        name.contains(lowercase_alphanumeric(gpu.name).trim_start_matches("nvidia"))
    };
    gpu.capability.is_some_and(|capability| has_capability(device, capability)) || is_in_name()
}

fn is_absent(gpu: &GpuMention<'_>, sentence: &str) -> bool {
    let words = |text| str::split(text, |c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let is_among = |word: &str, known: &str| known.split(' ').any(|known| word.eq_ignore_ascii_case(known));
    let before = &sentence[..sentence.len() - gpu.rest.len() - gpu.name.len()];
    let clause = before.rsplit([',', '(']).next().unwrap_or_default();
    words(sentence).any(|word| is_among(word, WORDS_OF_ABSENCE))
        || words(clause).rev().take(3).any(|word| is_among(word, WORDS_BEFORE_ABSENT))
        || gpu.rest.contains(" replaced by")
}

/// A line of the file that no reader took.
pub(super) struct UnreadText {
    pub(super) line: usize,
    pub(super) text: String,
}

impl From<&InputLine<'_>> for UnreadText {
    fn from(line: &InputLine<'_>) -> Self {
        Self { line: line.number, text: line.text.to_owned() }
    }
}

/// For the lines around a tool's output. A manual shows one node as an example, and tells of the others in prose.
pub(super) fn add_gpus_around_output<'a>(
    lines: impl IntoIterator<Item = InputLine<'a>>,
    list: &mut NodeList,
) -> anyhow::Result<()> {
    // Hosts are often named after a GPU, and not always after their own.
    let texts = lines.into_iter().filter(|line| !is_prompt(line.text)).map(|line| UnreadText::from(&line));
    add_gpus_of_unread_text(&texts.collect_vec(), "Give the tool's output alone, and for all nodes", list)
}

pub(super) fn add_gpus_of_unread_text(
    texts: &[UnreadText],
    fix: &str,
    list: &mut NodeList,
) -> anyhow::Result<()> {
    if texts.is_empty() {
        return Ok(());
    }
    let all = list.nodes.iter().flat_map(|node| &node.report.devices);
    let devices = all.unique_by(|device| (&device.name, &device.capability)).collect_vec();
    let others =
        texts.iter().filter_map(|unread| Some((unread.line, other_gpu(&unread.text, &devices)?.name)));
    let others = others.unique_by(|(_, name)| lowercase_alphanumeric(name)).take(100).collect_vec();
    for (line, name) in others {
        let message = format!("line {line} names {}, which no node that was read has", quoted(name));
        list.add_unread_gpus(name, &message, fix)?;
    }
    Ok(())
}
