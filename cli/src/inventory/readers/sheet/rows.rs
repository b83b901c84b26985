//! Makes nodes of the rows of one table.

use anyhow::{Context, bail, ensure};
use gpufleet_compat::{Device, LabelKey, Report};

use super::arch::arch_of_row;
use super::counts::number;
use super::gpus::{RowGpus, count_at};
use super::hosts::RowHosts;
use super::layout::SheetLayout;
use super::other_rows;
use super::sample::{SheetRow, cell_at};
use crate::inventory::node_list::NodeList;
use crate::inventory::parse::cells::{self, present, quoted};
use crate::inventory::parse::columns::{Column, plain_title};
use crate::inventory::readers::remarks::UnreadText;
use crate::inventory::report_ext::ReportExt;
use crate::inventory::warnings::InventoryWarnings;

pub(super) struct SheetReader<'a> {
    layout: &'a SheetLayout,
    hosts: RowHosts<'a>,
    gpus: RowGpus<'a>,
    label_columns: Vec<(LabelKey, usize)>,
    /// The rows that head a part of the table.
    pub(super) headings: Vec<UnreadText>,
}

impl<'a> SheetReader<'a> {
    pub(super) fn new(
        layout: &'a SheetLayout,
        sample: &[SheetRow],
        kept_labels: &[LabelKey],
        list: &mut NodeList,
    ) -> Self {
        if let Some(warning) = &layout.counts.warning {
            list.warnings.add(warning, None);
        }
        let column_of_label = |key: &LabelKey| {
            let wanted = plain_title(key.as_str());
            Some((key.clone(), layout.titles.iter().position(|title| *title == wanted)?))
        };
        Self {
            layout,
            hosts: RowHosts::new(layout, sample),
            gpus: RowGpus::new(layout),
            label_columns: kept_labels.iter().filter_map(column_of_label).collect(),
            headings: Vec::new(),
        }
    }

    pub(super) fn read_row(&mut self, row: &SheetRow, list: &mut NodeList) -> anyhow::Result<()> {
        let cells = row.texts();
        if let Some(heading) = other_rows::heading(self.layout, &cells) {
            self.headings.push(UnreadText { line: row.line, text: heading.to_owned() });
            return Ok(());
        }
        self.read_cells(&cells, list).with_context(|| format!("line {}", row.line))
    }

    fn read_cells(&mut self, row: &[&str], list: &mut NodeList) -> anyhow::Result<()> {
        if other_rows::is_left_out(self.layout, row, &mut list.warnings)? {
            return Ok(());
        }
        if let Some(extra) = row.iter().skip(self.layout.titles.len()).find_map(|cell| present(cell)) {
            bail!(
                "{} is beyond the header's last column; quote a cell that holds the delimiter",
                quoted(extra)
            );
        }
        let stated_nodes = count_at(row, self.layout.counts.nodes)?;
        let total = count_at(row, self.layout.counts.total_gpus)?;
        let named = self.hosts.named(row, stated_nodes, &mut list.warnings)?;
        let named_count = named.as_ref().map(|ids| u32::try_from(ids.len())).transpose()?;
        let devices = self.devices(row, named_count.or(stated_nodes), total, &mut list.warnings)?;
        let per_node: u32 = devices.iter().map(Device::gpus).sum();
        let implied_nodes = total.and_then(|total| total.checked_div(per_node)).filter(|count| *count > 0);
        let ids = match named {
            Some(ids) => ids,
            None => self.hosts.made_up(row, &devices, stated_nodes.or(implied_nodes), list)?,
        };
        if let Some(total) = total.filter(|total| *total as usize != ids.len() * per_node as usize) {
            let message = format!("the row's total is {total} GPUs, and not {} times {per_node}", ids.len());
            list.warnings.add_for_all(message, &ids);
        }
        let described = self.gpus.report(row, devices)?;
        let arch = arch_of_row(self.layout, row)?;
        for id in ids {
            let report = list.report(id)?;
            self.read_labels(row, report)?;
            self.add_gpus(&described, report)?;
            if let Some(arch) = &arch {
                ensure!(report.set_arch_if_unknown(arch) == arch, "the node has two architectures");
            }
        }
        Ok(())
    }

    /// The GPUs of each node. Their count comes from the total only if the row has no other.
    fn devices(
        &mut self,
        row: &[&str],
        nodes: Option<u32>,
        total: Option<u32>,
        warnings: &mut InventoryWarnings,
    ) -> anyhow::Result<Vec<Device>> {
        let position = self.layout.columns.position(Column::Count);
        let cell = cell_at(row, position).unwrap_or_default();
        // Manuals have `4 or 8` and `2-4`. No plan depends on the count.
        let numbers = cell.split([' ', '-', '–', '/', '+', '\n']).filter(|word| cells::is_digits(word));
        let is_vague = self.layout.is_of_kinds && number(cell).is_none() && numbers.count() > 1;
        let per_node = if is_vague { Some(1) } else { count_at(row, position)? };
        let devices = self.gpus.devices(row, per_node)?;
        let listed: u32 = devices.iter().map(Device::gpus).sum();
        let is_sum_of_models = devices.len() > 1 && per_node.is_some_and(|count| count != listed);
        if is_vague || is_sum_of_models {
            warnings.add(
                format!(
                    "{} does not say how many of each GPU a node has, so they count as one",
                    quoted(cell)
                ),
                None,
            );
        }
        let is_counted = per_node.is_some() || devices.iter().any(|device| device.count.is_some());
        let Some(total) = total.filter(|_| !is_counted) else { return Ok(devices) };
        // Where nothing counts the nodes, one stands for all.
        let nodes = nodes.unwrap_or(1).max(1);
        self.gpus.devices(row, Some(total.div_ceil(nodes)))
    }

    fn add_gpus(&self, described: &Report, report: &mut Report) -> anyhow::Result<()> {
        if let Some(driver) = &described.driver {
            report.set_driver(driver.version.clone(), driver.cuda)?;
        }
        described.problems.iter().for_each(|problem| report.copy_problem(problem));
        // A manual lists a node again for each of its partitions.
        let is_repeat = |device: &Device| device.count.is_some() && report.devices.contains(device);
        if self.layout.is_of_kinds && described.devices.iter().all(is_repeat) {
            return Ok(());
        }
        described.devices.iter().try_for_each(|device| report.add_device(device.clone()))
    }

    fn read_labels(&self, row: &[&str], report: &mut Report) -> anyhow::Result<()> {
        for (key, position) in &self.label_columns {
            let Some(value) = cell_at(row, Some(*position)) else { continue };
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
}
