//! Sorts the output that pdsh or clush gathered from many hosts into each host's own lines.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, ensure};
use gpufleet_compat::NodeId;

use crate::inventory::parse::cells::{has_model_cell, is_complaint, is_digits, quoted};
use crate::inventory::parse::header::TableHeader;
use crate::inventory::parse::hostlist::HostlistExpander;
use crate::inventory::parse::text::InputLine;

/// What messages start with, where a host's name would stand.
const MESSAGE_PREFIXES: [&str; 10] =
    ["bash", "sh", "zsh", "ssh", "sudo", "modprobe", "nvidia-smi", "rocminfo", "warning", "error"];

/// Whether pdsh or clush itself says this.
pub(crate) fn is_launcher_message(text: &str) -> bool {
    text.starts_with("clush: ") || text.starts_with("pdsh@")
}

/// `node1` and the rest, of `node1: NVIDIA H100`, and of pdsh's and clush's own `clush: node1: exited with ...`.
fn split_host_prefix(text: &str) -> Option<(&str, &str)> {
    let (prefix, rest) = match text.split_once(": ") {
        Some(pair) => pair,
        None => (text.strip_suffix(':')?, ""),
    };
    if is_launcher_message(text) {
        let (hosts, _) = rest.split_once(": ")?;
        return is_host_set(hosts).then_some((hosts, text));
    }
    let is_message = MESSAGE_PREFIXES.iter().any(|word| prefix.eq_ignore_ascii_case(word));
    (is_host_set(prefix) && !is_message).then_some((prefix, rest.trim()))
}

fn is_host_set(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-:[],/@".contains(c))
}

fn is_rule(text: &str) -> bool {
    text.len() >= 10 && text.bytes().all(|byte| byte == b'-')
}

/// The hosts that `clush -b` and dshbak put between two rules, without clush's count of them.
fn banner<'a>(lines: &[InputLine<'a>]) -> Option<&'a str> {
    let [above, middle, below, ..] = lines else { return None };
    let hosts = middle.text.split_once(" (").map_or(middle.text, |(hosts, _)| hosts);
    (is_rule(above.text) && is_rule(below.text) && is_host_set(hosts)).then_some(hosts)
}

pub(crate) fn is_gathered(lines: &[InputLine<'_>]) -> bool {
    // A sheet may have a title between rules, or a colon in each row's notes.
    if let Some(header) = TableHeader::find(lines)
        && !header.is_nvidia_smi
        && split_host_prefix(lines[header.position].text).is_none()
    {
        return false;
    }
    let start = &lines[..lines.len().min(10_000)];
    if start.windows(3).any(|window| banner(window).is_some()) {
        return true;
    }
    let prefixed_count = start.iter().filter(|line| split_host_prefix(line.text).is_some()).count();
    2 * prefixed_count > start.len()
}

pub(crate) struct HostOutput<'a> {
    pub(crate) id: NodeId,
    pub(crate) lines: Vec<InputLine<'a>>,
}

#[derive(Default)]
pub(crate) struct HostOutputs<'a> {
    hosts: Vec<HostOutput<'a>>,
    /// Each host's index in `hosts`.
    indices: HashMap<NodeId, usize>,
    hostlists: HostlistExpander,
    /// The hosts that pdsh or clush has a message about, anywhere in the file.
    failed: HashSet<String>,
}

impl<'a> HostOutputs<'a> {
    pub(crate) fn split(mut lines: &[InputLine<'a>]) -> anyhow::Result<Self> {
        let mut outputs = Self::default();
        outputs.find_failed_hosts(lines);
        // The hosts of the latest banner.
        let mut section = None;
        while let [line, rest @ ..] = lines {
            if let Some(hosts) = banner(lines) {
                section = outputs.start_section(hosts).with_context(|| lines[1].location())?;
                lines = &lines[3..];
            } else {
                outputs.read_line(*line, section.as_deref()).with_context(|| line.location())?;
                lines = rest;
            }
        }
        Ok(outputs)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &HostOutput<'a>> {
        self.hosts.iter()
    }

    fn find_failed_hosts(&mut self, lines: &[InputLine<'a>]) {
        for line in lines.iter().filter(|line| is_launcher_message(line.text)) {
            let Some((hosts, _)) = split_host_prefix(line.text) else { continue };
            // A bad set is refused later, with its line.
            let ids = self.hostlists.expand(hosts).unwrap_or_default();
            self.failed.extend(ids.iter().map(NodeId::to_string));
        }
    }

    fn start_section(&mut self, hosts: &str) -> anyhow::Result<Option<Vec<usize>>> {
        // dshbak takes pdsh's own name for a host's, and each line below it then starts with a real one.
        if hosts.starts_with("pdsh@") { Ok(None) } else { self.add_hosts(hosts).map(Some) }
    }

    fn read_line(&mut self, line: InputLine<'a>, section: Option<&[usize]>) -> anyhow::Result<()> {
        if let Some((hosts, text)) = split_host_prefix(line.text)
            && (section.is_none() || is_launcher_message(line.text) || self.bypassed_banner(hosts, text))
        {
            let indices = self.add_hosts(hosts)?;
            return self.add_line(&indices, InputLine { text, ..line });
        }
        if let Some(indices) = section {
            return self.add_line(indices, line);
        }
        let is_title = self.hosts.is_empty() && !has_model_cell(line.text) && !is_complaint(line.text);
        ensure!(is_title || line.text.starts_with('#'), "{} belongs to no host", quoted(line.text));
        Ok(())
    }

    /// Below a banner, rocminfo has lines such as `Mwaitx: DISABLED`, which name no host. But standard error bypasses
    /// the banners, so another host's line may stand there too.
    fn bypassed_banner(&self, prefix: &str, text: &str) -> bool {
        self.failed.contains(prefix)
            || text.starts_with("ssh: ")
            || text.starts_with("bash: ")
            || (prefix.contains(|c: char| c.is_ascii_digit()) && is_complaint(text))
            || (prefix != "Name" && has_model_cell(text))
    }

    /// Adds those that are new, and returns the indices of all.
    fn add_hosts(&mut self, hosts: &str) -> anyhow::Result<Vec<usize>> {
        ensure!(!is_digits(hosts), "{} is a task's number, not a host's name", quoted(hosts));
        // The user that pdsh was told to sign in as.
        let hosts = hosts.split_once('@').map_or(hosts, |(_, hosts)| hosts);
        let ids = self.hostlists.expand(hosts)?;
        let mut indices = Vec::with_capacity(ids.len());
        for id in ids {
            let next_index = self.hosts.len();
            let index = *self.indices.entry(id.clone()).or_insert(next_index);
            if index == next_index {
                self.hosts.push(HostOutput { id, lines: Vec::new() });
            }
            indices.push(index);
        }
        Ok(indices)
    }

    fn add_line(&mut self, indices: &[usize], line: InputLine<'a>) -> anyhow::Result<()> {
        // ssh says this on first meeting a host, whatever the command then does.
        if line.text.is_empty() || line.text.starts_with("Warning: Permanently added") {
            return Ok(());
        }
        self.hostlists.count_mentions(indices.len().saturating_sub(1))?;
        for &index in indices {
            self.hosts[index].lines.push(line);
        }
        Ok(())
    }
}
