//! The ids of the nodes that one row stands for.

use anyhow::ensure;
use gpufleet_compat::{Device, NodeId};
use itertools::Itertools;

use super::counts::number;
use super::host_cell::{self, DoubtfulRanges, Hyphens};
use super::layout::SheetLayout;
use super::sample::{SheetRow, cell_at};
use crate::inventory::node_list::{MAX_NODES, NodeList};
use crate::inventory::parse::cells::{present, quoted};
use crate::inventory::parse::columns::Column;
use crate::inventory::parse::hostlist::HostlistExpander;
use crate::inventory::warnings::InventoryWarnings;

pub(super) struct RowHosts<'a> {
    layout: &'a SheetLayout,
    doubtful_ranges: DoubtfulRanges,
    hostlists: HostlistExpander,
}

impl<'a> RowHosts<'a> {
    pub(super) fn new(layout: &'a SheetLayout, sample: &[SheetRow]) -> Self {
        let hosts = layout.columns.position(Column::Host);
        let cells = sample.iter().filter_map(|row| present(row.cells.get(hosts?)?));
        Self {
            layout,
            doubtful_ranges: DoubtfulRanges::of_column(cells),
            hostlists: HostlistExpander::default(),
        }
    }

    /// `None` if the row names a kind of node, or nothing. `count` is the number of nodes that it states.
    pub(super) fn named(
        &mut self,
        row: &[&str],
        count: Option<u32>,
        warnings: &mut InventoryWarnings,
    ) -> anyhow::Result<Option<Vec<NodeId>>> {
        let columns = &self.layout.columns;
        let Some(cell) = columns.cell(Column::Host, row) else {
            let is_unnamed = count.is_some() || !columns.has_any(&[Column::Host]);
            ensure!(is_unnamed, "the row names no host; repeat the host on each of its rows");
            return Ok(None);
        };
        let may_count =
            columns.position(Column::Host).is_some_and(|position| self.layout.titles[position] == "nodes");
        ensure!(
            !may_count || number(cell).is_none(),
            "{} counts nodes, and other cells of its column name them; give each a column",
            quoted(cell)
        );
        let hostlist = self.hostlist(cell, count, warnings);
        let may_be_kind = self.layout.is_of_kinds && !cell.contains('[');
        let ids = match self.hostlists.expand(&hostlist) {
            Err(_) if may_be_kind && (count.is_some() || !host_cell::has_numbered_hosts(cell)) => {
                return Ok(None);
            }
            ids => ids?,
        };
        let Some(count) = count.filter(|count| *count as usize != ids.len()) else { return Ok(Some(ids)) };
        if may_be_kind && ids.len() == 1 {
            return Ok(None);
        }
        warnings.add_for_all(
            format!("the row counts {count} nodes, and names {}; the names are used", ids.len()),
            &ids,
        );
        Ok(Some(ids))
    }

    /// Whether `k0701-0703` is a range, a count of nodes decides. Without one, the user is told.
    fn hostlist(&self, cell: &str, count: Option<u32>, warnings: &mut InventoryWarnings) -> String {
        let as_names = host_cell::hostlist(cell, Hyphens::Names);
        let as_ranges = host_cell::hostlist(cell, Hyphens::Ranges);
        if as_names == as_ranges {
            return as_names;
        }
        if count.is_some() {
            return if host_cell::host_count(cell, Hyphens::Ranges) == count { as_ranges } else { as_names };
        }
        let is_range = match self.doubtful_ranges {
            DoubtfulRanges::None => return as_names,
            DoubtfulRanges::Likely => true,
            DoubtfulRanges::Possible => self.layout.is_of_kinds,
        };
        let (hostlist, taken, remedy) = if is_range {
            (as_ranges, "a range", "add a column \"nodes\" with 1")
        } else {
            (as_names, "one host", "write a range as name[01-04]")
        };
        warnings.add(format!("{} is read as {taken}; if that is wrong, {remedy}", quoted(cell)), None);
        hostlist
    }

    pub(super) fn made_up(
        &self,
        row: &[&str],
        devices: &[Device],
        count: Option<u32>,
        list: &mut NodeList,
    ) -> anyhow::Result<Vec<NodeId>> {
        let kind = self.layout.columns.cell(Column::Host, row).or(cell_at(row, self.layout.kind));
        let gpus = if devices.is_empty() { "cpu".to_owned() } else { devices.iter().map(describe).join(" ") };
        let description = format!("{} {gpus}", kind.unwrap_or_default());
        let node_count = count.unwrap_or(1) as usize;
        ensure!(list.nodes.len() + node_count <= MAX_NODES, "it is over the limit of {MAX_NODES} nodes");
        let ids: Vec<_> = (0..node_count).map(|_| list.made_up_ids.next(&description)).try_collect()?;
        let warning = match count {
            Some(_) => "the table does not name these nodes, so their ids are made up",
            None => "the table neither names nor counts these nodes, so one stands for each row",
        };
        list.warnings.add_for_all(warning, &ids);
        Ok(ids)
    }
}

fn describe(device: &Device) -> String {
    let capability = || device.capability.as_ref().map(ToString::to_string);
    let name = device.name.as_ref().map(ToString::to_string).or_else(capability);
    format!("{} x{}", name.as_deref().unwrap_or("gpu"), device.gpus())
}
