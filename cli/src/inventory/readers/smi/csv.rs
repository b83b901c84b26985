//! `nvidia-smi --query-gpu=... --format=csv` of one host: a row for each GPU, with error messages among them.

use anyhow::{Context, bail, ensure};
use gpufleet_compat::Report;
use itertools::Itertools;

use super::host::{ONE_HOST, SmiHost};
use super::shapes::{columns_by_shape, is_model, without_remark};
use crate::inventory::parse::cells::{self, has_model_cell, is_complaint, quoted};
use crate::inventory::parse::columns::{Column, ColumnPositions, MAX_COLUMNS, is_title_of_remarks};
use crate::inventory::parse::header::{TableHeader, is_header, looks_like_query_field, split, width};
use crate::inventory::parse::mentions::names_gpu;
use crate::inventory::parse::text::InputLine;
use crate::inventory::readers::other_lines::{add_failure, is_failure_of_tool};
use crate::inventory::report_ext::ReportExt;

/// Whether this is the output of `--format=csv,noheader`, or the error that came in its place. One row among other
/// lines is no evidence, since many files have a GPU's name between two commas.
pub(crate) fn is_headless(lines: &[InputLine<'_>]) -> bool {
    let is_aside = |line: &str| line.starts_with(['#', '$']) || is_host_heading(line) || is_complaint(line);
    let start = lines.iter().take(100).map(|line| line.text).collect_vec();
    let row_count = start.iter().filter(|line| looks_like_row(line)).count();
    let other_count = start.iter().filter(|line| !looks_like_row(line) && !is_aside(line)).count();
    row_count >= other_count.max(1)
        || (lines.len() <= 10 && start.iter().any(|line| is_failure_of_tool(line)))
}

/// A row whose columns are in doubt counts too, so that the reader can say what the doubt is.
fn looks_like_row(line: &str) -> bool {
    let row = split(line, b',');
    let has_key = row.first().is_some_and(|cell| cell.contains('=') || cell.contains(": "));
    !has_key && !matches!(columns_by_shape(without_remark(&row)), Ok(None))
}

pub(crate) fn read(lines: &[InputLine<'_>]) -> anyhow::Result<Report> {
    let header = TableHeader::find(lines);
    let delimiter = header.as_ref().map_or(b',', |header| header.delimiter);
    let (preamble, table) = lines.split_at(header.map_or(0, |header| header.position));
    let mut reader = SmiCsvReader { delimiter, header: None, hostname: None, host: SmiHost::default() };
    for line in preamble {
        ensure!(!has_model_cell(line.text), "{}: a GPU is listed above the header", line.location());
        reader.host.other_lines.push(line.text);
    }
    for line in table {
        reader.read_line(line.text).with_context(|| line.location())?;
    }
    reader.host.finish()
}

struct SmiCsvReader<'a> {
    delimiter: u8,
    /// The latest one.
    header: Option<QueryHeader>,
    /// The `hostname` field.
    hostname: Option<&'a str>,
    host: SmiHost<'a>,
}

struct QueryHeader {
    columns: ColumnPositions,
    /// How many titles it has in all.
    width: usize,
    /// Someone added a last column, which rows may lack and which may hold commas.
    ends_in_remarks: bool,
}

impl QueryHeader {
    /// A remark may also stand beyond the last title.
    fn fits(&self, row: &[&str]) -> bool {
        if self.ends_in_remarks {
            return row.len() + 1 >= self.width;
        }
        let beyond = &row[self.width.min(width(row))..width(row)];
        row.len() >= self.width
            && beyond.iter().all(|cell| cell.contains(char::is_alphabetic) && !has_model_cell(cell))
    }
}

impl<'a> SmiCsvReader<'a> {
    fn read_line(&mut self, line: &'a str) -> anyhow::Result<()> {
        let row = split(line, self.delimiter);
        ensure!(row.len() <= MAX_COLUMNS, "it is over the limit of {MAX_COLUMNS} columns");
        if line.starts_with('#') || row.iter().all(|cell| cell.is_empty()) {
            return Ok(());
        }
        ensure!(!is_host_heading(line), "{} starts a host's output; {ONE_HOST}", quoted(line));
        if is_header(&row) {
            return self.read_header(&row);
        }
        if is_message(line, &row) {
            return add_failure(&mut self.host.report, line);
        }
        match &self.header {
            Some(header) if header.fits(&row) => self.add_row(&header.columns.clone(), &row),
            Some(header) if has_model_cell(line) => {
                bail!("it has {} cells, and the header has {}", row.len(), header.width)
            }
            Some(_) => self.add_other_line(line),
            None => match columns_by_shape(without_remark(&row))? {
                Some(columns) => self.add_row(&columns, &row),
                None => self.add_other_line(line),
            },
        }
    }

    /// nvidia-smi prints nothing but rows, so any other line may stand in the place of one.
    fn add_other_line(&mut self, line: &str) -> anyhow::Result<()> {
        if names_gpu(line) || !self.host.report.devices.is_empty() {
            let message = format!("{} is not a row of nvidia-smi's CSV", quoted(line));
            return self.host.report.add_undescribed_gpus(1, &message, "Fix that line, or remove it");
        }
        add_failure(&mut self.host.report, line)
    }

    fn read_header(&mut self, titles: &[&str]) -> anyhow::Result<()> {
        let columns = ColumnPositions::of_titles(titles, &[])?;
        let tells_gpus_apart = columns.has_any(&[Column::Uuid]) && columns.has_any(&[Column::PciAddress]);
        let is_first = self.host.report.devices.is_empty();
        ensure!(is_first || tells_gpus_apart, "a second header starts here; {ONE_HOST}");
        let titles = &titles[..width(titles)];
        let ends_in_remarks = titles.last().is_some_and(|title| {
            let is_field = columns.reads(titles.len() - 1) || looks_like_query_field(title, titles.len());
            !is_field || is_title_of_remarks(title)
        });
        self.header = Some(QueryHeader { columns, width: titles.len(), ends_in_remarks });
        Ok(())
    }

    fn add_row(&mut self, columns: &ColumnPositions, row: &[&'a str]) -> anyhow::Result<()> {
        if let Some(hostname) = columns.cell(Column::Host, row) {
            ensure!(
                *self.hostname.get_or_insert(hostname) == hostname,
                "a second host starts here; {ONE_HOST}"
            );
        }
        let index = columns.cell(Column::Index, row).map(cells::count).transpose()?;
        self.host.add_gpu(columns.device(row)?, index)?;
        let driver = columns.driver(row).map(cells::driver).transpose()?;
        self.host.report.set_driver(driver, None)?;
        // The field is the host's, and not the row's.
        if let Some(count) = columns.cell(Column::Count, row) {
            self.host.counted = self.host.counted.max(cells::count(count)?);
        }
        Ok(())
    }
}

/// A bracketed cell such as [Unknown Error] is part of a row, and makes no message of it.
fn is_message(line: &str, row: &[&str]) -> bool {
    let has_complaint = row.iter().filter_map(|cell| cells::present(cell)).any(is_complaint);
    has_complaint && !has_model_cell(line) && !row.iter().any(|cell| is_model(cell))
}

/// What Ansible, `head` and `tail` put above each host's or file's output.
fn is_host_heading(line: &str) -> bool {
    line.starts_with("==> ") || [" | rc=", " | UNREACHABLE!"].iter().any(|sign| line.contains(sign))
}
