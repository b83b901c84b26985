//! `nvidia-smi --query-gpu=... --format=csv` of one host: a row for each GPU, with error messages among them.

use std::collections::HashSet;

use anyhow::{Context, ensure};
use gpufleet_compat::internal::Code;
use gpufleet_compat::{Device, Report, Vendor};

use super::smi_shapes::columns_by_shape;
use crate::inventory::parse::cells::{self, is_complaint, mentions_gpu, quoted};
use crate::inventory::parse::columns::{Column, ColumnPositions, MAX_COLUMNS};
use crate::inventory::parse::header::{TableHeader, is_header, split, width};
use crate::inventory::parse::text::InputLine;
use crate::inventory::report_ext::{ReportExt, is_identified};

const ONE_HOST: &str = "give each host a file, or gather them with pdsh or clush";

/// Whether this is the output of `--format=csv,noheader`, or the error that came in its place.
pub(crate) fn is_headless(lines: &[InputLine<'_>]) -> bool {
    lines.iter().take(100).any(|line| looks_like_row(line.text))
        || (lines.len() <= 10 && lines.iter().any(|line| is_tool_failure(line.text)))
}

/// A row whose columns are in doubt counts too, so that the reader can say what the doubt is.
fn looks_like_row(line: &str) -> bool {
    let columns = columns_by_shape(&split(line, b','));
    !matches!(columns, Ok(None))
}

fn is_tool_failure(line: &str) -> bool {
    let words_of_tool = ["nvidia", "nvml", "devices were found", "field to query", "gpu"];
    let lowercase = line.to_ascii_lowercase();
    is_complaint(line) && words_of_tool.iter().any(|word| lowercase.contains(word))
}

pub(crate) fn read(lines: &[InputLine<'_>]) -> anyhow::Result<Report> {
    let header = TableHeader::find(lines);
    let delimiter = header.as_ref().map_or(b',', |header| header.delimiter);
    let (preamble, table) = lines.split_at(header.map_or(0, |header| header.position));
    let mut gpus = HostGpus::default();
    for line in preamble {
        ensure!(!mentions_gpu(line.text), "{}: a GPU is listed above the header", line.location());
        if is_complaint(line.text) {
            gpus.report.add_problem(Code::GpuUnreadable, line.text);
        }
    }
    let mut reader = SmiCsvReader { delimiter, header: None, gpus };
    for line in table {
        reader.read_line(line.text).with_context(|| line.location())?;
    }
    Ok(reader.gpus.finish())
}

struct SmiCsvReader {
    delimiter: u8,
    /// The latest one.
    header: Option<QueryHeader>,
    gpus: HostGpus,
}

struct QueryHeader {
    columns: ColumnPositions,
    /// How many titles it has in all.
    width: usize,
}

impl SmiCsvReader {
    fn read_line(&mut self, line: &str) -> anyhow::Result<()> {
        let row = split(line, self.delimiter);
        ensure!(row.len() <= MAX_COLUMNS, "it is over the limit of {MAX_COLUMNS} columns");
        if line.starts_with('#') || row.iter().all(|cell| cell.is_empty()) {
            return Ok(());
        }
        ensure!(!is_host_heading(line), "{} starts a host's output; {ONE_HOST}", quoted(line));
        if is_header(&row) {
            return self.read_header(&row);
        }
        if !is_message(line, &row) {
            if let Some(header) = &self.header {
                if (width(&row)..=row.len()).contains(&header.width) {
                    return self.gpus.add_row(&header.columns, &row);
                }
                ensure!(
                    !mentions_gpu(line),
                    "it has {} cells, and the header has {}",
                    row.len(),
                    header.width
                );
            } else if let Some(columns) = columns_by_shape(&row)? {
                return self.gpus.add_row(&columns, &row);
            }
        }
        self.gpus.report.add_problem(Code::GpuUnreadable, line);
        Ok(())
    }

    fn read_header(&mut self, titles: &[&str]) -> anyhow::Result<()> {
        let columns = ColumnPositions::of_titles(titles, &[])?;
        let tells_gpus_apart = columns.has_any(&[Column::Uuid]) && columns.has_any(&[Column::PciAddress]);
        let is_first = self.gpus.report.devices.is_empty();
        ensure!(is_first || tells_gpus_apart, "a second header starts here; {ONE_HOST}");
        self.header = Some(QueryHeader { columns, width: width(titles) });
        Ok(())
    }
}

/// What the rows so far say.
#[derive(Default)]
struct HostGpus {
    report: Report,
    /// The `count` field, which is the host's and not the row's.
    counted: u32,
    /// The `hostname` field.
    hostname: Option<String>,
    /// The `index` fields.
    indices: HashSet<String>,
}

impl HostGpus {
    fn add_row(&mut self, columns: &ColumnPositions, row: &[&str]) -> anyhow::Result<()> {
        let mut device = columns.device(row)?;
        device.vendor = Some(Vendor::Nvidia);

        // Each of these shows that the rows of several hosts were put together.
        ensure!(!self.is_slot_taken(&device), "another GPU has this bus id; {ONE_HOST}");
        if let Some(hostname) = columns.cell(Column::Host, row) {
            let first = self.hostname.get_or_insert_with(|| hostname.to_owned());
            ensure!(first == hostname, "a second host starts here; {ONE_HOST}");
        }
        if let Some(index) = columns.cell(Column::Index, row) {
            let is_new = self.indices.insert(index.to_owned());
            ensure!(is_new || is_identified(&device), "an earlier row has this index; {ONE_HOST}");
        }

        self.report.add_device(device)?;
        let driver = columns.driver(row).map(cells::driver).transpose()?;
        self.report.set_driver(driver, None)?;
        if let Some(count) = columns.cell(Column::Count, row) {
            self.counted = self.counted.max(cells::count(count)?);
        }
        Ok(())
    }

    fn is_slot_taken(&self, device: &Device) -> bool {
        let is_in_its_slot =
            |other: &Device| other.pci_address == device.pci_address && other.uuid != device.uuid;
        device.pci_address.is_some() && self.report.devices.iter().any(is_in_its_slot)
    }

    fn finish(mut self) -> Report {
        if self.report.devices.is_empty() {
            self.report.add_problem(Code::GpuUnreadable, "nvidia-smi listed no GPU");
        }
        self.report.expect_gpus(self.counted);
        self.report
    }
}

/// A bracketed cell such as [Unknown Error] is part of a row, and makes no message of it.
fn is_message(line: &str, row: &[&str]) -> bool {
    let has_complaint = row.iter().filter_map(|cell| cells::present(cell)).any(is_complaint);
    has_complaint && !mentions_gpu(line)
}

/// What Ansible, `head` and `tail` put above each host's or file's output.
fn is_host_heading(line: &str) -> bool {
    line.starts_with("==> ") || [" | rc=", " | UNREACHABLE!"].iter().any(|sign| line.contains(sign))
}
