//! slurm.conf: its nodes, node sets and partitions, with the files that it includes.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use gpufleet_compat::NodeId;
use itertools::Itertools;

use super::nodes::{SlurmNode, SlurmNodes, partition_labels};
use crate::files;
use crate::inventory::node_list::NodeList;
use crate::inventory::parse::cells::quoted;
use crate::inventory::parse::gres;
use crate::inventory::parse::hostlist::split_outside_brackets;
use crate::inventory::parse::text::{self, InputLine};
use crate::inventory::readers::remarks::add_gpus_around_output;

const MAX_INCLUDED_FILES: usize = 1000;
const MAX_INCLUDE_DEPTH: usize = 16;

pub(crate) fn is_setting(line: &str) -> bool {
    let key = line.split_once('=').map_or("", |(key, _)| key.trim_end());
    ["NodeName", "SlurmctldHost", "ControlMachine", "GresTypes"]
        .iter()
        .any(|known| key.eq_ignore_ascii_case(known))
}

/// Whether a line starts as a setting or a field does, and not as prose.
pub(super) fn starts_with_key(line: &str) -> bool {
    let is_key = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    line.split_once('=').is_some_and(|(key, _)| is_key(key.trim_end()))
}

/// `folder` is the file's, in which `Include` looks for a relative path.
pub(crate) fn read(
    lines: &[InputLine<'_>],
    folder: Option<&Path>,
    list: &mut NodeList,
) -> anyhow::Result<()> {
    let mut reader = ConfReader { folder, ..ConfReader::default() };
    reader.read_lines(lines, 0, list)?;
    ensure!(!list.nodes.is_empty(), "it defines no node; run scontrol -a show nodes");
    reader.label_partitions(list)?;
    let first_lines =
        lines.chunk_by(goes_on).map(|parts| InputLine { text: without_comment(parts[0].text), ..parts[0] });
    let is_prose = |line: &InputLine<'_>| !starts_with_key(line.text) && included_path(line.text).is_none();
    add_gpus_around_output(first_lines.filter(is_prose), list)
}

fn goes_on(line: &InputLine<'_>, next: &InputLine<'_>) -> bool {
    without_comment(line.text).ends_with('\\') && next.number == line.number + 1
}

fn included_path(line: &str) -> Option<&str> {
    let (word, path) = line.split_once(char::is_whitespace)?;
    word.eq_ignore_ascii_case("include").then(|| path.trim().trim_matches('"'))
}

/// A `#` starts one even between quotes, unless a backslash is before it.
fn without_comment(line: &str) -> &str {
    let start = line.match_indices('#').find(|(at, _)| !line[..*at].ends_with('\\'));
    line[..start.map_or(line.len(), |(at, _)| at)].trim_end()
}

/// A line may go on in the middle of a value.
fn joined(parts: &[InputLine<'_>]) -> String {
    let mut line = String::new();
    for part in parts.iter().map(|part| without_comment(part.text)) {
        if part.split_whitespace().next().is_some_and(|word| word.contains('=')) && !line.is_empty() {
            line.push(' ');
        }
        line.push_str(part.trim_end_matches('\\'));
    }
    line
}

/// The pairs of one line. Slurm ignores the case of keys.
struct Settings {
    pairs: Vec<(String, String)>,
    /// The first word that is in no pair.
    stray_word: Option<String>,
}

impl Settings {
    fn parse(line: &str) -> Self {
        let line = line.split('=').map(str::trim).join("=");
        let mut is_quoted = false;
        let words = line.split(|c: char| {
            is_quoted ^= c == '"';
            c.is_whitespace() && !is_quoted
        });
        let mut settings = Self { pairs: Vec::new(), stray_word: None };
        for word in words.filter(|word| !word.is_empty()) {
            match word.split_once('=') {
                Some((key, value)) => {
                    settings.pairs.push((key.to_ascii_lowercase(), value.trim_matches(['"', ' ']).to_owned()))
                }
                None => settings.stray_word = settings.stray_word.or_else(|| Some(word.to_owned())),
            }
        }
        settings
    }

    /// The last one wins.
    fn get(&self, keys: &[&str]) -> Option<&str> {
        self.pairs.iter().rfind(|(key, _)| keys.contains(&key.as_str())).map(|(_, value)| value.as_str())
    }
}

#[derive(Default)]
struct ConfReader<'a> {
    folder: Option<&'a Path>,
    included_count: usize,
    nodes: SlurmNodes,
    /// What `NodeName=DEFAULT` has set so far.
    default_gres: String,
    default_features: String,
    /// What `PartitionName=DEFAULT` has.
    default_members: String,
    /// For node sets, which may choose by feature.
    nodes_by_feature: HashMap<String, Vec<NodeId>>,
    node_sets: HashMap<String, Settings>,
    /// Each partition's name and `Nodes`. They wait, since a partition may come before its nodes.
    partitions: Vec<(String, String)>,
}

impl ConfReader<'_> {
    fn read_lines(
        &mut self,
        lines: &[InputLine<'_>],
        depth: usize,
        list: &mut NodeList,
    ) -> anyhow::Result<()> {
        for parts in lines.chunk_by(goes_on) {
            let line = joined(parts);
            self.read_line(&line, depth, list).with_context(|| parts[0].location())?;
        }
        Ok(())
    }

    fn read_line(&mut self, line: &str, depth: usize, list: &mut NodeList) -> anyhow::Result<()> {
        if let Some(path) = included_path(line) {
            return self.include(path, depth, list);
        }
        let settings = Settings::parse(line);
        let (key, name) = settings.pairs.first().cloned().unwrap_or_default();
        let is_default = name.eq_ignore_ascii_case("default");
        match key.as_str() {
            "nodename" => self.read_nodes(&name, &settings, list)?,
            "nodeset" => drop(self.node_sets.insert(name, settings)),
            "partitionname" => {
                let members = settings.get(&["nodes"]).unwrap_or(&self.default_members).to_owned();
                if is_default {
                    self.default_members = members
                } else {
                    self.partitions.push((name, members))
                }
            }
            "maxnodecount" => {
                let message =
                    "nodes that join by themselves are not in slurm.conf; scontrol -a show nodes has them";
                list.warnings.add(message, None);
            }
            _ => ensure!(
                !settings.get(&["gres"]).is_some_and(gres::has_gpus),
                "it has a Gres, and does not start with NodeName; a continued line must end in a backslash"
            ),
        }
        Ok(())
    }

    fn read_nodes(&mut self, hosts: &str, settings: &Settings, list: &mut NodeList) -> anyhow::Result<()> {
        ensure!(
            settings.get(&["name", "autodetect", "file"]).is_none(),
            "this line is gres.conf's, which may leave GPUs to be detected; run scontrol -a show nodes"
        );
        if let Some(word) = &settings.stray_word {
            bail!("{} is not KEY=VALUE; a list has no spaces", quoted(word));
        }
        let gres = settings.get(&["gres"]).unwrap_or(&self.default_gres).to_owned();
        let features = settings.get(&["feature", "features"]).unwrap_or(&self.default_features).to_owned();
        if hosts.eq_ignore_ascii_case("default") {
            (self.default_gres, self.default_features) = (gres, features);
            return Ok(());
        }
        let ids = self.nodes.hostlists.expand(hosts)?;
        for feature in features.split(',').filter(|feature| !feature.is_empty()) {
            self.nodes.hostlists.count_mentions(ids.len())?;
            self.nodes_by_feature.entry(feature.to_owned()).or_default().extend(ids.iter().cloned());
        }
        let node = SlurmNode { gres: &gres, features: &features, ..SlurmNode::default() };
        self.nodes.add(ids, &node, gres::devices(&gres)?, list)
    }

    fn include(&mut self, name: &str, depth: usize, list: &mut NodeList) -> anyhow::Result<()> {
        self.included_count += 1;
        ensure!(
            depth < MAX_INCLUDE_DEPTH && self.included_count <= MAX_INCLUDED_FILES,
            "it is over the limit of {MAX_INCLUDED_FILES} included files, {MAX_INCLUDE_DEPTH} deep"
        );
        let path = self.folder.map(|folder| folder.join(name)).filter(|path| path.is_file());
        let Some(bytes) = path.and_then(|path| files::read(&path).ok()) else {
            let message =
                format!("slurm.conf includes {}, which cannot be read here and may have nodes", quoted(name));
            return list.add_unread_gpus(name, &message, "Give the output of scontrol -a show nodes instead");
        };
        let text = text::decode(&bytes);
        self.read_lines(&text::lines(&text), depth + 1, list).with_context(|| quoted(name))
    }

    fn label_partitions(mut self, list: &mut NodeList) -> anyhow::Result<()> {
        for (name, members) in std::mem::take(&mut self.partitions) {
            let labels = partition_labels(&name)?;
            let mut unknown_count = 0;
            for id in
                self.members(&members, list).with_context(|| format!("the partition {}", quoted(&name)))?
            {
                match list.listed_report(&id) {
                    Some(report) => report.labels.extend(labels.iter().cloned()),
                    None => unknown_count += 1,
                }
            }
            if unknown_count > 0 {
                let message = format!(
                    "no NodeName defines {unknown_count} of the nodes of the partition {}",
                    quoted(&name)
                );
                list.add_unread_gpus(
                    &name,
                    &message,
                    "Give the whole slurm.conf, or scontrol -a show nodes",
                )?;
            }
        }
        Ok(())
    }

    fn members(&mut self, members: &str, list: &NodeList) -> anyhow::Result<Vec<NodeId>> {
        let mut ids = Vec::new();
        for member in split_outside_brackets(members).filter(|member| !member.is_empty()) {
            let set = self.node_sets.get(member);
            let feature = set.and_then(|set| set.get(&["feature"]));
            let mut chosen =
                feature.and_then(|name| self.nodes_by_feature.get(name)).cloned().unwrap_or_default();
            match set.map_or(Some(member), |set| set.get(&["nodes"])) {
                Some(all) if all.eq_ignore_ascii_case("all") => {
                    chosen.extend(list.nodes.iter().map(|node| node.id.clone()))
                }
                Some("") | None => {}
                Some(hosts) => ids.extend(self.nodes.hostlists.expand(hosts)?),
            }
            self.nodes.hostlists.count_mentions(chosen.len())?;
            ids.extend(chosen);
        }
        Ok(ids)
    }
}
