//! A table saved as CSV, with commas, semicolons, tabs or bars.

use anyhow::{Context, bail, ensure};
use csv::StringRecord;
use gpufleet_compat::LabelKey;
use itertools::Itertools;

use super::layout::SheetLayout;
use super::rows::SheetReader;
use super::sample::{SAMPLE_ROWS, SheetRow};
use super::titles::is_header_of_kinds;
use crate::inventory::node_list::NodeList;
use crate::inventory::parse::cells::{self, has_model_cell};
use crate::inventory::parse::header::{TableHeader, split, width};
use crate::inventory::parse::text::InputLine;
use crate::inventory::readers::remarks::UnreadText;

fn find_header(lines: &[InputLine<'_>]) -> Option<TableHeader> {
    TableHeader::find(lines).or_else(|| TableHeader::find_by(lines, is_header_of_kinds))
}

pub(crate) fn has_hardware_table(lines: &[InputLine<'_>]) -> bool {
    let Some(header) = find_header(lines) else { return false };
    let row_of_line = |line: &InputLine<'_>| {
        let cells = split(line.text, header.delimiter).into_iter().map(str::to_owned).collect();
        SheetRow { line: line.number, cells }
    };
    let sample = lines.iter().skip(header.position + 1).take(SAMPLE_ROWS).map(row_of_line).collect_vec();
    SheetLayout::of(&split(lines[header.position].text, header.delimiter), &sample).is_ok()
}

/// Returns the text above the header, and the table's own headings.
pub(super) fn read(
    text: &str,
    lines: &[InputLine<'_>],
    kept_labels: &[LabelKey],
    list: &mut NodeList,
) -> anyhow::Result<Vec<UnreadText>> {
    let header =
        find_header(lines).context("found no header such as host,gpu,count,driver in the first 100 lines")?;
    let preamble = &lines[..header.position];
    if let Some(line) = preamble.iter().find(|line| has_model_cell(line.text)) {
        bail!("{}: a GPU is listed above the header", line.location());
    }
    let header_line = lines[header.position];
    ensure!(
        !header_line.text.starts_with("||"),
        "{}: it is Confluence's markup; write | for each ||",
        header_line.location()
    );
    let table = CsvTable::starting_at(text, header_line.number, header.delimiter);
    let mut records = table.records();
    let titles = records.next().transpose()?.unwrap_or_default();
    let titles = titles.iter().collect_vec();
    let mut rows = records.with_position().map(|(position, record)| {
        let is_last = position.is_last;
        table.row(&record?, width(&titles), is_last)
    });
    let sample: Vec<_> = rows.by_ref().take(SAMPLE_ROWS).try_collect()?;
    let layout = SheetLayout::of(&titles, &sample).with_context(|| header_line.location())?;
    let mut reader = SheetReader::new(&layout, &sample, kept_labels, list);
    for row in sample.into_iter().map(Ok).chain(rows) {
        reader.read_row(&row?, list)?;
    }
    let above = preamble.iter().map(|line| UnreadText { line: line.number, text: line.text.to_owned() });
    Ok(above.chain(reader.headings).collect())
}

/// The part of a file from its header on.
struct CsvTable<'a> {
    text: &'a str,
    lines_above: usize,
    delimiter: u8,
}

impl<'a> CsvTable<'a> {
    fn starting_at(file: &'a str, line_number: usize, delimiter: u8) -> Self {
        let text = file.splitn(line_number, '\n').last().unwrap_or_default();
        Self { text, lines_above: line_number - 1, delimiter }
    }

    /// Without the rows whose cells are all empty.
    fn records(&self) -> impl Iterator<Item = csv::Result<StringRecord>> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(self.delimiter).has_headers(false).flexible(true);
        let has_content = |record: &StringRecord| record.iter().any(|cell| !cells::trim(cell).is_empty());
        builder.from_reader(self.text.as_bytes()).into_records().filter_ok(has_content)
    }

    fn row(&self, record: &StringRecord, width: usize, is_last: bool) -> anyhow::Result<SheetRow> {
        let line = self.line_of(record);
        let is_row = |text: &str| text.matches(char::from(self.delimiter)).count() + 1 >= width.max(2);
        let swallows_rows = record.iter().any(|cell| cell.lines().skip(1).any(is_row));
        ensure!(!swallows_rows, "line {line}: a quotation mark is not closed");
        let is_cut_short = is_last && !self.text.ends_with('\n') && record.len() < width;
        ensure!(!is_cut_short, "line {line}: the file ends in the middle of a row");
        Ok(SheetRow { line, cells: record.iter().map(str::to_owned).collect() })
    }

    fn line_of(&self, record: &StringRecord) -> usize {
        let offset = record.position().map_or(0, |position| position.byte() as usize);
        let line = record.position().map_or(1, |position| position.line() as usize);
        // The reader's position is that of the blank lines before a row.
        let blank_lines = self.text.bytes().skip(offset).take_while(|byte| *byte == b'\n').count();
        self.lines_above + line + blank_lines
    }
}
