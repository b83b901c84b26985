//! `sinfo -a -N -h -o '%N %G %P'`, or with a header any columns that include these, as `-o %all` has.

use anyhow::{Context, ensure};
use itertools::Itertools;

use super::nodes::{SlurmNode, SlurmNodes};
use super::padding::{FilledColumn, SinfoField, split_fields};
use crate::inventory::node_list::NodeList;
use crate::inventory::parse::cells::{self, is_digits, quoted};
use crate::inventory::parse::gres::{self, SINFO_COMMAND};
use crate::inventory::parse::text::InputLine;
use crate::inventory::readers::remarks::add_gpus_around_output;

fn is_gres(field: &str) -> bool {
    field == "(null)" || gres::has_gpus(field)
}

/// Whether the field starts with a generic resource of any kind, such as `lscratch:3570`.
fn is_any_resource(field: &str) -> bool {
    let Some((name, amount)) = field.split_once(':') else { return false };
    name.starts_with(char::is_alphabetic) && !amount.is_empty()
}

pub(crate) fn has_header(lines: &[InputLine<'_>]) -> bool {
    lines.iter().take(100).any(|line| SinfoLayout::of_header(&split_fields(line.text)).is_some())
}

/// A job's script has `--gres=gpu:1` in a line too, so most lines must be rows.
pub(crate) fn is_headless(lines: &[InputLine<'_>]) -> bool {
    let rows = lines.iter().take(100_000).map(|line| split_fields(line.text)).collect_vec();
    let has = |is_wanted: fn(&str) -> bool| {
        rows.iter().filter(|row| row.iter().skip(1).any(|field| is_wanted(field.text))).count()
    };
    has(is_gres) > 0
        && 2 * has(|field| is_gres(field) || is_any_resource(field)) >= rows.len().saturating_sub(1)
}

/// Without a header, a number is a count of nodes and not a name, and `gpu` is a partition and not a host.
fn has_other_columns(fields: &[SinfoField<'_>]) -> bool {
    let partitions = ["batch", "compute", "cpu", "debug", "gpu", "gpus", "long", "main", "normal", "short"];
    let is_partition = partitions.contains(&fields[0].text.trim_end_matches('*'));
    let has_hosts_last = fields.get(2).is_none_or(|last| last.text.contains(|c: char| c.is_ascii_digit()));
    fields.iter().any(|field| is_digits(field.text)) || (is_partition && has_hosts_last)
}

/// The positions of the fields.
struct SinfoLayout<'a> {
    nodes: usize,
    gres: usize,
    partition: Option<usize>,
    features: Option<usize>,
    node_count: Option<usize>,
    /// Empty without a header.
    titles: Vec<SinfoField<'a>>,
}

impl<'a> SinfoLayout<'a> {
    fn without_header() -> Self {
        Self { nodes: 0, gres: 1, partition: Some(2), features: None, node_count: None, titles: Vec::new() }
    }

    fn of_header(fields: &[SinfoField<'a>]) -> Option<Self> {
        let position = |title: &str| fields.iter().position(|field| field.text.eq_ignore_ascii_case(title));
        Some(Self {
            gres: position("gres")?,
            nodes: position("nodelist").or_else(|| position("hostnames"))?,
            partition: position("partition"),
            features: ["avail_features", "features", "active_features"].into_iter().find_map(position),
            node_count: position("nodes"),
            titles: fields.to_vec(),
        })
    }

    /// Whether there are as many fields as a row has.
    fn fits(&self, fields: &[SinfoField<'_>]) -> bool {
        match self.titles.last() {
            Some(last) if last.text == "REASON" => fields.len() >= self.titles.len(),
            Some(_) => fields.len() == self.titles.len(),
            None => (2..=3).contains(&fields.len()) && !has_other_columns(fields),
        }
    }

    /// Its list of nodes is empty, and so is a field only where bars part them.
    fn is_partition_without_nodes(&self, fields: &[SinfoField<'_>]) -> bool {
        let mut texts = fields.iter().map(|field| field.text).collect_vec();
        let width = if self.titles.is_empty() { 3 } else { self.titles.len() };
        if texts.len() + 1 == width {
            texts.insert(self.nodes, "");
        }
        texts.len() == width
            && texts[self.nodes].is_empty()
            && texts[self.gres] == "(null)"
            && !texts.iter().any(|text| gres::has_gpus(text))
            && self.node_count.is_none_or(|position| texts[position] == "0")
    }
}

pub(crate) fn read(text: &str, list: &mut NodeList) -> anyhow::Result<()> {
    let mut reader = SinfoReader {
        layout: SinfoLayout::without_header(),
        nodes: SlurmNodes::default(),
        gres_column: FilledColumn::default(),
        node_column: FilledColumn::default(),
        lines_above: Vec::new(),
    };
    // Not trimmed, since the padding shows a column's width.
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let line = line.trim_start_matches('\u{feff}');
        reader.read_line(line, number, list).with_context(|| format!("line {number}"))?;
    }
    for (title, column) in [("GRES", reader.gres_column), ("NODELIST", reader.node_column)] {
        let message = format!("the {title} fills its column, and may have been cut; run {SINFO_COMMAND}");
        list.warnings.add_for_all(message, &column.nodes);
    }
    let has_header = !reader.layout.titles.is_empty();
    ensure!(has_header || !list.nodes.is_empty(), "no line is a row of {SINFO_COMMAND}");
    add_gpus_around_output(reader.lines_above, list)
}

struct SinfoReader<'a> {
    layout: SinfoLayout<'a>,
    nodes: SlurmNodes,
    gres_column: FilledColumn,
    node_column: FilledColumn,
    /// Those before the first row that were taken for titles.
    lines_above: Vec<InputLine<'a>>,
}

impl<'a> SinfoReader<'a> {
    fn read_line(&mut self, line: &'a str, number: usize, list: &mut NodeList) -> anyhow::Result<()> {
        let mut fields = split_fields(line);
        // Some lines of `%all` end in a bar.
        if fields.len() > self.layout.titles.len() && fields.last().is_some_and(|field| field.text.is_empty())
        {
            fields.pop();
        }
        if let Some(layout) = SinfoLayout::of_header(&fields) {
            self.layout = layout;
            return Ok(());
        }
        let line = line.trim();
        // With -M, sinfo names each cluster above its rows.
        let is_aside = line.starts_with('#') || line.starts_with("CLUSTER: ");
        if is_aside || self.layout.is_partition_without_nodes(&fields) {
            return Ok(());
        }
        let gres = self.layout.fits(&fields).then(|| fields[self.layout.gres].text);
        if gres.is_some_and(|gres| is_gres(gres) || is_any_resource(gres)) {
            return self.read_row(&fields, list);
        }
        let is_damaged_row = gres.is_some_and(|gres| gres == "N/A" || gres::is_start_of_gpu(gres))
            || line.contains("gpu:")
            || line.contains("(null)");
        ensure!(
            !is_damaged_row,
            "{} is not a row of sinfo: it lacks its header, or its columns run together; run {SINFO_COMMAND}",
            quoted(line)
        );
        // Below the first row, it may be what is left of a node's.
        ensure!(
            list.nodes.is_empty() && !cells::is_complaint(line),
            "{} is not a row of sinfo; give the whole output of {SINFO_COMMAND}, and nothing else",
            quoted(line)
        );
        self.lines_above.push(InputLine { number, text: line });
        if !line.contains("sinfo") {
            list.warnings.add(format!("{} is read as a title, and not as a node", quoted(line)), None);
        }
        Ok(())
    }

    fn read_row(&mut self, fields: &[SinfoField<'_>], list: &mut NodeList) -> anyhow::Result<()> {
        let layout = &self.layout;
        let text_at = |position: Option<usize>| position.map_or("", |position| fields[position].text);
        let node = SlurmNode {
            gres: fields[layout.gres].text,
            features: text_at(layout.features),
            partitions: text_at(layout.partition.filter(|position| *position < fields.len())),
            ..SlurmNode::default()
        };
        let devices = gres::printed_devices(node.gres)?;
        let hosts = fields[layout.nodes].text;
        let cut_short = || format!("{} is cut short by its column; run {SINFO_COMMAND}", quoted(hosts));
        ensure!(
            hosts.matches('[').count() == hosts.matches(']').count() && !hosts.ends_with(','),
            cut_short()
        );
        let ids = self.nodes.hostlists.expand(hosts)?;
        ensure!(
            text_at(layout.node_count).parse().ok().is_none_or(|count: usize| count <= ids.len()),
            cut_short()
        );

        self.gres_column.add(&ids, fields, &layout.titles, layout.gres);
        self.node_column.add(&ids, fields, &layout.titles, layout.nodes);
        self.nodes.add(ids, &node, devices, list)
    }
}
