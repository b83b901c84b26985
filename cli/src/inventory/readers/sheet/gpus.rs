//! The GPUs that one row gives each of its nodes.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use gpufleet_compat::{Device, GpuCapability, Report, Vendor};
use itertools::Itertools;

use super::counts::number;
use super::gpu_cell::{self, says_none};
use super::layout::SheetLayout;
use super::sample::cell_at;
use super::titles::speaks_of_gpus;
use crate::inventory::device::{capability_of, is_identified};
use crate::inventory::parse::cells::{self, MAX_COUNT, quoted};
use crate::inventory::parse::columns::{Column, is_of_further_model, is_title_of_remarks};
use crate::inventory::parse::mentions::names_gpu;
use crate::inventory::readers::remarks::other_gpu;
use crate::inventory::report_ext::ReportExt;

/// Beside remarks, these may tell of a node's hardware. A rack or a room may well be `A10`.
const WORDS_OF_HARDWARE: [&str; 8] =
    ["spec", "hardware", "config", "feature", "processor", "extra", "other", "additional"];

/// `None` for an empty cell.
pub(super) fn count_at(row: &[&str], position: Option<usize>) -> anyhow::Result<Option<u32>> {
    let Some(cell) = cell_at(row, position).filter(|cell| !is_dash(cell)) else { return Ok(None) };
    let count = number(cell).or_else(|| says_none(cell).then_some(0));
    count.map(Some).with_context(|| format!("{} is not a count: a whole number", quoted(cell)))
}

fn is_dash(cell: &str) -> bool {
    let cell = cells::trim(cell);
    cell.eq_ignore_ascii_case("n/a") || (!cell.is_empty() && cell.chars().all(|c| "-–—".contains(c)))
}

pub(super) struct RowGpus<'a> {
    layout: &'a SheetLayout,
    /// Columns that are not read as such, but whose titles speak of a GPU.
    other_gpu_columns: Vec<usize>,
    remark_columns: Vec<usize>,
    /// A table has few different cells of models, and each takes long to read.
    devices_of_cell: HashMap<String, Vec<Device>>,
    /// Whether the row above had GPUs, which an empty cell may carry on.
    follows_gpus: bool,
}

impl<'a> RowGpus<'a> {
    pub(super) fn new(layout: &'a SheetLayout) -> Self {
        let unread = (0..layout.titles.len()).filter(|position| !layout.columns.reads(*position));
        let (other_gpu_columns, rest): (Vec<_>, Vec<_>) =
            unread.partition(|position| speaks_of_gpus(&layout.titles[*position]));
        let is_of_remarks = |position: &usize| {
            let title = &layout.titles[*position];
            is_title_of_remarks(title) || WORDS_OF_HARDWARE.iter().any(|word| title.contains(word))
        };
        Self {
            layout,
            other_gpu_columns,
            remark_columns: rest.into_iter().filter(is_of_remarks).collect(),
            devices_of_cell: HashMap::new(),
            follows_gpus: false,
        }
    }

    /// `per_node` is the count of GPUs that the row's other cells give.
    pub(super) fn devices(&mut self, row: &[&str], per_node: Option<u32>) -> anyhow::Result<Vec<Device>> {
        ensure!(
            per_node.is_none_or(|count| count <= MAX_COUNT),
            "the count is over the limit of {MAX_COUNT} identical GPUs"
        );
        if per_node == Some(0) {
            return Ok(Vec::new());
        }
        let mut named = self.named_devices(row)?;
        let mut other_cells = row.to_vec();
        if let Some(cell) =
            self.layout.columns.position(Column::Model).and_then(|position| other_cells.get_mut(position))
        {
            *cell = "";
        }
        let mut device = self.layout.columns.device(&other_cells)?;
        if named.len() > 1 {
            ensure!(
                device == Device::default(),
                "the row has several models, and one capability or id; give each a row"
            );
            return Ok(named);
        }
        if named.is_empty() && per_node.is_none() && device == Device::default() && self.has_no_gpu(row) {
            return Ok(named);
        }
        let model = named.pop().unwrap_or_default();
        if let Some((times, count)) = model.count.zip(per_node) {
            ensure!(times == count, "the row has two counts, {times} and {count}");
        }
        device.name = model.name;
        // With a column that tells GPUs apart, a row is one GPU, and `count` is nvidia-smi's for the host.
        if !is_identified(&device) && !self.numbers_its_gpus() {
            device.count = per_node.or(model.count);
        }
        Ok(if device.count == Some(0) { Vec::new() } else { vec![device] })
    }

    fn named_devices(&mut self, row: &[&str]) -> anyhow::Result<Vec<Device>> {
        let cell = self.layout.columns.cell(Column::Model, row);
        let Some(cell) = cell.filter(|cell| !says_none(cell) && !is_dash(cell)) else {
            return Ok(Vec::new());
        };
        if let Some(devices) = self.devices_of_cell.get(cell) {
            return Ok(devices.clone());
        }
        let is_prose = self.layout.has_models_in_prose && !speaks_of_gpus(cell);
        let devices = if is_prose { gpu_cell::devices_in_prose(cell)? } else { gpu_cell::devices(cell)? };
        self.devices_of_cell.insert(cell.to_owned(), devices.clone());
        Ok(devices)
    }

    /// For a row that names no model. In a list of hosts, an empty cell may be one that nobody has filled in yet.
    fn has_no_gpu(&self, row: &[&str]) -> bool {
        let layout = self.layout;
        let cell = layout.columns.position(Column::Model).and_then(|position| row.get(position));
        let cell = cells::trim(cell.unwrap_or(&""));
        let count = layout.columns.position(Column::Count).and_then(|position| row.get(position));
        if says_none(cell)
            || (is_dash(cell) && (layout.is_of_kinds || count.is_some_and(|count| is_dash(count))))
        {
            return true;
        }
        let kind = cell_at(row, layout.kind);
        let is_merged_cell = cell.is_empty() && layout.kind.is_some() && kind.is_none() && self.follows_gpus;
        let may_be_left_empty =
            cell.is_empty() && layout.is_of_kinds && layout.counts.nodes.or(layout.kind).is_some();
        (layout.has_models_in_prose || may_be_left_empty) && !is_merged_cell && !self.has_sign_of_gpu(row)
    }

    /// Such as the partition `v100`, the host `gpu03`, or a size under `GPU memory`.
    fn has_sign_of_gpu(&self, row: &[&str]) -> bool {
        let is_something = |cell| !says_none(cell) && !is_dash(cell);
        let is_about_gpus = |cell: &str| {
            let plain = cells::lowercase_alphanumeric(cell);
            let is_denied = ["nogpu", "nongpu", "withoutgpu"].iter().any(|words| plain.contains(words));
            (plain.contains("gpu") || names_gpu(cell)) && !is_denied
        };
        let telling = [self.layout.kind, self.layout.columns.position(Column::Host)].into_iter().flatten();
        let mut texts = telling
            .chain(self.remark_columns.iter().copied())
            .filter_map(|position| cell_at(row, Some(position)));
        let mut gpu_facts =
            self.other_gpu_columns.iter().filter_map(|position| cell_at(row, Some(*position)));
        texts.any(is_about_gpus) || gpu_facts.any(is_something)
    }

    /// Whether it has nvidia-smi's columns `index` and `name`.
    fn numbers_its_gpus(&self) -> bool {
        let columns = &self.layout.columns;
        let model_title =
            columns.position(Column::Model).map(|position| self.layout.titles[position].as_str());
        columns.has_any(&[Column::Index]) && model_title == Some("name")
    }

    /// What the row says of each node, but for its labels and architecture.
    pub(super) fn report(&mut self, row: &[&str], devices: Vec<Device>) -> anyhow::Result<Report> {
        self.follows_gpus = !devices.is_empty();
        let listed = devices.iter().collect_vec();
        self.refuse_further_models(row, &listed)?;
        let mut report = Report::default();
        let is_amd = |device| capability_of(device).map(GpuCapability::vendor) == Some(Vendor::Amd);
        let columns = &self.layout.columns;
        let version = columns.driver(row).filter(|cell| !is_dash(cell));
        let cuda = columns.cell(Column::DriverCuda, row);
        if version.or(cuda).is_some() && !devices.iter().all(is_amd) {
            report.set_driver(
                version.map(cells::driver).transpose()?,
                cuda.map(cells::cuda_level).transpose()?,
            )?;
        }
        let mut remarks = self.remark_columns.iter().filter_map(|position| cell_at(row, Some(*position)));
        let remarked = remarks.find_map(|remark| other_gpu(remark, &listed));
        for device in devices {
            report.add_device(device)?;
        }
        if let Some(gpu) = remarked {
            let message = format!("a remark names {}, which is not among the node's GPUs", quoted(gpu.name));
            report.add_undescribed_gpus(1, &message, "Give that GPU a row, or remove the remark")?;
        }
        Ok(report)
    }

    /// One column of models is read, so a GPU in another would be dropped.
    fn refuse_further_models(&self, row: &[&str], listed: &[&Device]) -> anyhow::Result<()> {
        for &position in &self.other_gpu_columns {
            let Some(cell) = cell_at(row, Some(position)).filter(|cell| !is_dash(cell)) else { continue };
            let is_further = if is_of_further_model(&self.layout.titles[position]) {
                !says_none(cell)
            } else {
                number(cell).is_none() && other_gpu(cell, listed).is_some_and(|gpu| gpu.capability.is_some())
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
