//! The tables of a Markdown page, such as a cluster's manual has.

use anyhow::{Context, anyhow};
use gpufleet_compat::LabelKey;
use itertools::Itertools;
use pulldown_cmark::{BrokenLink, Event, LinkType, Options, Parser};

use super::counts::number;
use super::host_cell::{Hyphens, has_numbered_hosts, hostlist};
use super::layout::SheetLayout;
use super::rows::SheetReader;
use super::sample::{SAMPLE_ROWS, SheetRow};
use super::titles::speaks_of_gpus;
use crate::inventory::node_list::NodeList;
use crate::inventory::parse::columns::{Column, ColumnPositions, MAX_COLUMNS};
use crate::inventory::parse::hostlist::HostlistExpander;
use crate::inventory::parse::mentions::names_gpu;
use crate::inventory::parse::text::InputLine;
use crate::inventory::readers::remarks::UnreadText;

/// How far into a file a table is looked for, in lines that are not blank.
const MAX_LINES_BEFORE_TABLE: usize = 2000;

fn is_rule(line: &str) -> bool {
    line.trim_matches('|').contains('|') && line.contains('-') && line.chars().all(|c| "|-: \t".contains(c))
}

/// Without blank lines between its rows, a table's end is the first line without a bar. Pages have rows with too few or
/// too many cells, which a Markdown parser would pad or cut without a word.
fn split_at_table<'a, 'b>(lines: &'a [InputLine<'b>]) -> Option<[&'a [InputLine<'b>]; 3]> {
    let is_start = |pair: &[InputLine<'_>]| pair[0].text.contains('|') && is_rule(pair[1].text);
    let start = lines.windows(2).position(is_start)?;
    let is_row = |index: &usize| {
        lines[*index].text.contains('|')
            && !lines
                .get(*index..index + 2)
                .is_some_and(|pair| is_start(pair) && pair[0].number > lines[index - 1].number + 1)
    };
    let end = start + 2 + (start + 2..lines.len()).take_while(is_row).count();
    Some([&lines[..start], &lines[start..end], &lines[end..]])
}

pub(crate) fn has_table(lines: &[InputLine<'_>]) -> bool {
    split_at_table(&lines[..lines.len().min(MAX_LINES_BEFORE_TABLE)]).is_some()
}

pub(crate) fn has_hardware_table(lines: &[InputLine<'_>]) -> bool {
    let mut rest = &lines[..lines.len().min(MAX_LINES_BEFORE_TABLE)];
    while let Some([_, table, after]) = split_at_table(rest) {
        if MarkdownTable::of(table).is_ok() {
            return true;
        }
        rest = after;
    }
    false
}

/// Returns the text that is in no table of hardware.
pub(super) fn read(
    lines: &[InputLine<'_>],
    kept_labels: &[LabelKey],
    list: &mut NodeList,
) -> anyhow::Result<Vec<UnreadText>> {
    let mut unread_lines: Vec<&InputLine<'_>> = Vec::new();
    let mut tables = Vec::new();
    let mut refused = Vec::new();
    let mut rest = lines;
    while let Some([before, lines, after]) = split_at_table(rest) {
        unread_lines.extend(before);
        match MarkdownTable::of(lines).with_context(|| lines[0].location()) {
            Ok(table) => tables.push((lines, table)),
            Err(refusal) => refused.push((lines, refusal)),
        }
        rest = after;
    }
    unread_lines.extend(rest);
    let names_gpus = |lines: &[InputLine<'_>]| lines.iter().any(|line| names_gpu(line.text));
    if tables.is_empty() {
        let telling = refused.into_iter().find_or_first(|(lines, _)| names_gpus(lines));
        return Err(telling.map_or_else(|| anyhow!("it has no table"), |(_, refusal)| refusal));
    }

    let mut unread = Vec::new();
    let has_list_of_nodes = tables.iter().any(|(_, table)| table.layout.lists_nodes());
    for (lines, table) in tables {
        if has_list_of_nodes && !table.layout.lists_nodes() {
            unread_lines.extend(lines);
        } else {
            unread.extend(table.read(kept_labels, list)?);
        }
    }
    for (lines, refusal) in refused {
        unread_lines.extend(lines);
        if has_other_hosts_with_gpus(lines, list) {
            let message = format!("a table of further nodes with GPUs is not read, at {refusal:#}");
            list.add_unread_gpus("table", &message, "Fix that table, or give only the other tables")?;
        }
    }
    unread.extend(unread_lines.into_iter().map(UnreadText::from));
    Ok(unread)
}

/// For a table that is not read.
fn has_other_hosts_with_gpus(lines: &[InputLine<'_>], list: &mut NodeList) -> bool {
    let header = row_of_line(&lines[0]);
    let is_about_gpus = header.cells.iter().any(|title| speaks_of_gpus(title));
    let columns = ColumnPositions::of_titles(&header.texts(), &[]).unwrap_or_default();
    let mut hostlists = HostlistExpander::default();
    let mut hosts_of_row = |line: &InputLine<'_>| {
        let row = row_of_line(line);
        let cell = columns
            .cell(Column::Host, &row.texts())
            .filter(|cell| number(cell).is_none() && has_numbered_hosts(cell))?;
        hostlists.expand(&hostlist(cell, Hyphens::Ranges)).ok()
    };
    is_about_gpus
        && lines[2..]
            .iter()
            .filter_map(&mut hosts_of_row)
            .flatten()
            .any(|id| list.listed_report(&id).is_none())
}

struct MarkdownTable<'a> {
    layout: SheetLayout,
    sample: Vec<SheetRow>,
    /// The lines after the sample.
    rest: &'a [InputLine<'a>],
}

impl<'a> MarkdownTable<'a> {
    /// `lines` start with the header and its rule.
    fn of(lines: &'a [InputLine<'a>]) -> anyhow::Result<Self> {
        let header = row_of_line(&lines[0]);
        let (first_lines, rest) = lines.split_at(lines.len().min(SAMPLE_ROWS + 2));
        let sample = first_lines[2..].iter().map(row_of_line).collect_vec();
        if let Some(table) = Self::sideways(&header, &sample).filter(|_| rest.is_empty()) {
            return Ok(table);
        }
        // Only manuals are written so, whatever their columns.
        let layout = SheetLayout { is_of_kinds: true, ..SheetLayout::of(&header.texts(), &sample)? };
        Ok(Self { layout, sample, rest })
    }

    /// A table with its titles down the first column, and a column for each kind of node.
    fn sideways(header: &SheetRow, rows: &[SheetRow]) -> Option<Self> {
        let rows = [header].into_iter().chain(rows).collect_vec();
        let width = rows.iter().map(|row| row.cells.len()).max()?;
        let column = |position: usize| {
            rows.iter().map(|row| row.cells.get(position).cloned().unwrap_or_default()).collect()
        };
        let mut columns = (0..width).map(|position| SheetRow { line: header.line, cells: column(position) });
        let mut titles = columns.next()?;
        // The hosts `gpu[1-4]` and `node2` are not the titles `GPU` and `node`.
        titles
            .cells
            .iter_mut()
            .filter(|cell| cell.contains(|c: char| c.is_ascii_digit()))
            .for_each(String::clear);
        let sample = columns.collect_vec();
        let layout = SheetLayout { is_of_kinds: true, ..SheetLayout::of(&titles.texts(), &sample).ok()? };
        // A first column of partitions has `gpu` too, so the row of that title must have the models.
        let models = layout.columns.position(Column::Model).filter(|_| !layout.has_models_in_prose)?;
        let has_models = sample.iter().any(|kind| names_gpu(&kind.cells[models]));
        let has_title_of_nodes =
            layout.counts.nodes.or(layout.columns.position(Column::Host)).is_some_and(|row| row > 0);
        (has_models && has_title_of_nodes).then_some(Self { layout, sample, rest: &[] })
    }

    fn read(self, kept_labels: &[LabelKey], list: &mut NodeList) -> anyhow::Result<Vec<UnreadText>> {
        let mut reader = SheetReader::new(&self.layout, &self.sample, kept_labels, list);
        for row in self.sample.into_iter().chain(self.rest.iter().map(row_of_line)) {
            reader.read_row(&row, list)?;
        }
        Ok(reader.headings)
    }
}

fn row_of_line(line: &InputLine<'_>) -> SheetRow {
    let text = line.text.strip_prefix('|').unwrap_or(line.text);
    let text = text.strip_suffix('|').unwrap_or(text);
    let mut is_escaped = false;
    let cells = text.splitn(MAX_COLUMNS, |c| {
        let is_bar = c == '|' && !is_escaped;
        is_escaped = c == '\\';
        is_bar
    });
    SheetRow { line: line.number, cells: cells.map(plain_text).collect() }
}

/// A cell as a reader sees it, without emphasis, links, tags and footnotes.
fn plain_text(cell: &str) -> String {
    if !cell.contains(['*', '_', '`', '[', '<', '&', '\\']) {
        return cell.trim().to_owned();
    }
    // `[A100][gpus]` is a link whose target is elsewhere, and `rack[1-2][1-4]` is not.
    let resolve = |link: BrokenLink<'_>| {
        let is_link = link.link_type == LinkType::Reference && link.reference.contains(char::is_alphabetic);
        is_link.then(|| ("".into(), "".into()))
    };
    // After a bar, no cell is taken for a heading or a list.
    let source = format!("| {}", cell.trim());
    let mut text = String::new();
    let mut is_superscript = false;
    for event in Parser::new_with_broken_link_callback(&source, Options::ENABLE_OLD_FOOTNOTES, Some(resolve))
    {
        match event {
            Event::Text(piece) | Event::Code(piece) if !is_superscript => text.push_str(&piece),
            Event::InlineHtml(tag) if tag.contains("br") || tag.contains("li>") => text.push('\n'),
            Event::InlineHtml(tag) => is_superscript = tag.starts_with("<sup"),
            _ => {}
        }
    }
    text.trim_start_matches('|').replace('\u{a0}', " ").trim().to_owned()
}
