//! A spreadsheet saved as CSV: a row for each host and GPU model.

use anyhow::{Context, bail, ensure};
use csv::StringRecord;
use gpufleet_compat::{Device, GpuCapability, GpuModel, HostArch, LabelKey, Report, Vendor};
use itertools::Itertools;

use crate::inventory::node_list::NodeList;
use crate::inventory::parse::cells::{self, is_digits, mentions_gpu, present, quoted};
use crate::inventory::parse::columns::{Column, ColumnPositions, is_of_further_model, plain_title};
use crate::inventory::parse::header::{TableHeader, is_header, width};
use crate::inventory::parse::hostlist::HostlistExpander;
use crate::inventory::parse::text;
use crate::inventory::report_ext::{ReportExt, is_identified};

const DESCRIBE_GPUS: [Column; 3] = [Column::Model, Column::Capability, Column::PciId];
const GPU_WORDS: [&str; 4] = ["gpu", "accelerator", "graphics", "card"];
/// Whole titles, since Grace may also be the `researcher` or the `platform owner`.
const PROCESSOR_TITLES: [&str; 10] = [
    "cpu",
    "cpus",
    "cpumodel",
    "cputype",
    "processor",
    "processors",
    "platform",
    "osarch",
    "arch",
    "architecture",
];

pub(crate) fn read(text: &str, kept_labels: &[LabelKey], list: &mut NodeList) -> anyhow::Result<()> {
    let lines = text::lines(text);
    let header = TableHeader::find(&lines)
        .context("found no header such as host,gpu,count,driver in the first 100 lines")?;
    if let Some(line) = lines[..header.position].iter().find(|line| mentions_gpu(line.text)) {
        bail!("{}: a GPU is listed above the header", line.location());
    }
    let header_line = lines[header.position];
    let table = CsvTable::starting_at(text, header_line.number);
    let mut records = table.records(header.delimiter).peekable();

    let titles = records.next().transpose()?.unwrap_or_default();
    let first_row = match records.peek() {
        Some(Ok(record)) => cells_of(record),
        _ => Vec::new(),
    };
    let mut sheet = SheetReader::new(&cells_of(&titles), &first_row, header.delimiter, kept_labels)
        .with_context(|| header_line.location())?;
    while let Some(record) = records.next() {
        let record = record?;
        let is_last = records.peek().is_none();
        let is_cut_short = is_last && !text.ends_with('\n') && record.len() < sheet.width;
        ensure!(!is_cut_short, "{}: the file ends in the middle of a row", table.location(&record));
        sheet.read_row(&cells_of(&record), list).with_context(|| table.location(&record))?;
    }
    Ok(())
}

fn cells_of(record: &StringRecord) -> Vec<&str> {
    record.iter().collect()
}

/// The part of a file from its header on.
struct CsvTable<'a> {
    text: &'a str,
    lines_above: usize,
}

impl<'a> CsvTable<'a> {
    fn starting_at(file: &'a str, line_number: usize) -> Self {
        let text = file.splitn(line_number, '\n').last().unwrap_or_default();
        Self { text, lines_above: line_number - 1 }
    }

    /// Without the rows whose cells are all empty.
    fn records(&self, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true);
        let has_content = |record: &StringRecord| record.iter().any(|cell| !cells::trim(cell).is_empty());
        builder.from_reader(self.text.as_bytes()).into_records().filter_ok(has_content)
    }

    fn location(&self, record: &StringRecord) -> String {
        let offset = record.position().map_or(0, |position| position.byte() as usize);
        let line = record.position().map_or(1, |position| position.line() as usize);
        // The reader's position is that of the blank lines before a row.
        let blank_lines = self.text.bytes().skip(offset).take_while(|byte| *byte == b'\n').count();
        format!("line {}", self.lines_above + line + blank_lines)
    }
}

struct SheetReader {
    columns: ColumnPositions,
    /// As `plain_title` spells them.
    titles: Vec<String>,
    width: usize,
    delimiter: char,
    label_columns: Vec<(LabelKey, usize)>,
    /// Columns that are not read as such, but whose titles speak of a GPU.
    other_gpu_columns: Vec<usize>,
    /// The same, for the host's processor.
    processor_columns: Vec<usize>,
    hostlists: HostlistExpander,
}

impl SheetReader {
    fn new(
        titles: &[&str],
        first_row: &[&str],
        delimiter: u8,
        kept_labels: &[LabelKey],
    ) -> anyhow::Result<Self> {
        let columns = ColumnPositions::of_titles(titles, first_row)?;
        ensure!(columns.has_any(&[Column::Host]), "no column names the hosts; title it host");
        ensure!(columns.has_any(&DESCRIBE_GPUS), "no column names the GPUs; title it gpu, or capability");
        let titles = titles.iter().map(|title| plain_title(title)).collect_vec();

        let mut label_columns = Vec::new();
        for key in kept_labels {
            let wanted = plain_title(key.as_str());
            if let Some(position) = titles.iter().position(|title| *title == wanted) {
                label_columns.push((key.clone(), position));
            }
        }
        let mut other_gpu_columns = Vec::new();
        let mut processor_columns = Vec::new();
        for (position, title) in titles.iter().enumerate().filter(|(position, _)| !columns.reads(*position)) {
            if GPU_WORDS.iter().any(|word| title.contains(word)) {
                other_gpu_columns.push(position);
            }
            if PROCESSOR_TITLES.contains(&title.as_str()) {
                processor_columns.push(position);
            }
        }
        Ok(Self {
            columns,
            width: width(&titles),
            titles,
            delimiter: delimiter.into(),
            label_columns,
            other_gpu_columns,
            processor_columns,
            hostlists: HostlistExpander::default(),
        })
    }

    fn read_row(&mut self, row: &[&str], list: &mut NodeList) -> anyhow::Result<()> {
        ensure!(!row.iter().any(|cell| self.swallows_rows(cell)), "a quotation mark is not closed");
        let host = self.columns.cell(Column::Host, row);
        if is_comment(host, row) {
            self.warn_if_node_is_commented_out(host, row, list);
            return Ok(());
        }
        if is_rule(row) {
            return Ok(());
        }
        if host.is_some_and(|host| self.titles.contains(&plain_title(host))) && is_header(row) {
            let is_repeat = row.iter().zip(&self.titles).all(|(cell, title)| plain_title(cell) == *title);
            ensure!(is_repeat, "a second table with other columns starts here; give it a file of its own");
            return Ok(());
        }
        if let Some(extra) = row.iter().skip(self.titles.len()).find_map(|cell| present(cell)) {
            bail!(
                "{} is beyond the header's last column; quote a cell that holds {:?}",
                quoted(extra),
                self.delimiter
            );
        }
        if host.is_none_or(says_total) && row.iter().any(|cell| says_total(cell)) {
            list.warnings.add("a row of totals is not a node, and is left out", None);
            return Ok(());
        }
        let host = host.context("the row names no host; repeat the host on each of its rows")?;
        for id in self.hostlists.expand(host)? {
            let report = list.report(id)?;
            self.read_labels(row, report)?;
            self.read_arch(row, report)?;
            self.read_gpus(row, report)?;
        }
        Ok(())
    }

    /// Whether a cell has further lines with as many delimiters as a row.
    fn swallows_rows(&self, cell: &str) -> bool {
        let is_row = |line: &str| line.matches(self.delimiter).count() + 1 >= self.width.max(2);
        cell.lines().skip(1).any(is_row)
    }

    fn warn_if_node_is_commented_out(&self, host: Option<&str>, row: &[&str], list: &mut NodeList) {
        if DESCRIBE_GPUS.iter().any(|column| self.columns.cell(*column, row).is_some()) {
            let id = host.and_then(|host| host.trim_start_matches(['#', ' ']).parse().ok());
            list.warnings.add("rows that start with # are left out", id.as_ref());
        }
    }

    fn read_labels(&self, row: &[&str], report: &mut Report) -> anyhow::Result<()> {
        for (key, position) in &self.label_columns {
            let Some(value) = cell_at(row, *position) else { continue };
            let value = cells::label_value(value)?;
            let known = report.labels.get(key.as_str());
            ensure!(
                known.is_none_or(|known| *known == value),
                "the node has another {key} on an earlier row"
            );
            report.labels.extend([(key.clone(), value)]);
        }
        Ok(())
    }

    fn read_arch(&self, row: &[&str], report: &mut Report) -> anyhow::Result<()> {
        let stated = match self.columns.cell(Column::Arch, row) {
            Some(cell) => host_arch(cell)?,
            None => None,
        };
        let implied =
            || self.processor_columns.iter().find_map(|position| arch_of_processor(row.get(*position)?));
        if let Some(arch) = stated.or_else(implied) {
            let known = report.set_arch_if_unknown(&arch);
            ensure!(*known == arch, "the node has two architectures");
        }
        Ok(())
    }

    fn read_gpus(&self, row: &[&str], report: &mut Report) -> anyhow::Result<()> {
        let model = self.columns.cell(Column::Model, row);
        let mut device = self.columns.device(row)?;
        let mut count = self.columns.cell(Column::Count, row).map(cells::count).transpose()?;
        if let Some((times, name)) = model.and_then(counted_model) {
            ensure!(count.is_none_or(|count| count == times), "the row has two counts, {times} and another");
            count = Some(times);
            device.name = Some(name.parse()?);
        }
        self.refuse_further_models(&device, row)?;
        if count == Some(0) || (model.is_some_and(says_none) && count.is_none()) {
            return Ok(());
        }
        // With a column that tells GPUs apart, a row is one GPU, and `count` is nvidia-smi's for the host.
        if !is_identified(&device) && !self.numbers_its_gpus() {
            device.count = count;
        }
        let capability = device.capability.as_ref().or_else(|| capability_of_name(&device));
        if capability.map(GpuCapability::vendor) != Some(Vendor::Amd) {
            let version = self.columns.driver(row).map(cells::driver).transpose()?;
            let cuda = self.columns.cell(Column::DriverCuda, row).map(cells::cuda_level).transpose()?;
            report.set_driver(version, cuda)?;
        }
        report.add_device(device)
    }

    /// Whether it has nvidia-smi's columns `index` and `name`.
    fn numbers_its_gpus(&self) -> bool {
        let model_title = self.columns.position(Column::Model).map(|position| self.titles[position].as_str());
        self.columns.has_any(&[Column::Index]) && model_title == Some("name")
    }

    /// One column of models is read, so a GPU in another would be dropped.
    fn refuse_further_models(&self, device: &Device, row: &[&str]) -> anyhow::Result<()> {
        for &position in &self.other_gpu_columns {
            let Some(cell) = cell_at(row, position) else { continue };
            let is_further = if is_of_further_model(&self.titles[position]) {
                !says_none(cell) && cell != "0"
            } else {
                names_other_model(cell, device)
            };
            ensure!(
                !is_further,
                "column {} names another GPU, {}; give each model a row, or remove the column",
                position + 1,
                quoted(cell)
            );
        }
        Ok(())
    }
}

fn cell_at<'a>(row: &[&'a str], position: usize) -> Option<&'a str> {
    present(row.get(position)?)
}

fn is_comment(host: Option<&str>, row: &[&str]) -> bool {
    host.or(cell_at(row, 0)).is_some_and(|cell| cell.starts_with('#'))
}

/// Markdown and databases rule off their header.
fn is_rule(row: &[&str]) -> bool {
    row.iter().flat_map(|cell| cell.chars()).all(|c| "-=:+ ".contains(c))
}

fn says_total(cell: &str) -> bool {
    ["total", "totals", "sum", "subtotal", "grandtotal"].contains(&plain_title(cell).as_str())
}

fn says_none(model: &str) -> bool {
    ["none", "cpu", "cpuonly", "nogpu"].contains(&plain_title(model).as_str())
}

fn capability_of_name(device: &Device) -> Option<&'static GpuCapability> {
    let model = GpuModel::named(device.name.as_ref()?.as_str())?;
    Some(&model.capability)
}

/// Whether the cell names a known model, of another capability than the device's.
fn names_other_model(cell: &str, device: &Device) -> bool {
    let name = counted_model(cell).map_or(cell, |(_, name)| name);
    if is_digits(name) {
        return false;
    }
    let Some(other) = GpuModel::named(name) else { return false };
    let own = capability_of_name(device).or(device.capability.as_ref());
    own != Some(&other.capability)
}

/// The architecture of a processor such as `NVIDIA Grace`, unless it is x86_64, which is the default.
fn arch_of_processor(cell: &str) -> Option<HostArch> {
    let cell = cell.to_ascii_lowercase();
    let mut words = cell.split(|c: char| !c.is_ascii_alphanumeric());
    let arch = words.find_map(|word| match word {
        "aarch64" | "arm64" | "grace" | "altra" | "neoverse" => Some("aarch64"),
        "ppc64le" | "power8" | "power9" => Some("ppc64le"),
        _ => word.starts_with("graviton").then_some("aarch64"),
    })?;
    arch.parse().ok()
}

/// `None` for a GPU's architecture, such as Ampere, which a column of that title holds as often.
fn host_arch(cell: &str) -> anyhow::Result<Option<HostArch>> {
    if let Ok(arch) = cell.parse::<HostArch>()
        && ["x86_64", "aarch64", "ppc64le"].contains(&arch.as_str())
    {
        return Ok(Some(arch));
    }
    if let Some(arch) = arch_of_processor(cell) {
        return Ok(Some(arch));
    }
    let plain = plain_title(cell);
    let is_other_host = ["arm", "aarch", "power", "ppc"].iter().any(|family| plain.starts_with(family));
    ensure!(!is_other_host, "{} is not x86_64, aarch64 or ppc64le", quoted(cell));
    Ok(None)
}

/// The count and the model of `8x A100` or `A100 x 8`.
fn counted_model(cell: &str) -> Option<(u32, &str)> {
    let times = ['x', 'X', '×'];
    let leading = cell.split_once(times).filter(|(count, _)| is_digits(count.trim()));
    let trailing = || {
        let (model, count) = cell.rsplit_once(times).filter(|(model, _)| model.ends_with(' '))?;
        // The 1 of `Tegra X1` is no count.
        GpuModel::named(model).map(|_| (count, model))
    };
    let (count, model) = leading.or_else(trailing)?;
    Some((cells::count(count).ok()?, model.trim()))
}
