//! Which columns count the nodes, the GPUs in each, and the GPUs in all. `GPUs` and `Count` may each be two of these.

use itertools::Itertools;

use super::counts::{Counted, number};
use super::gpu_cell;
use super::host_cell::{self, Hyphens};
use super::sample::SheetSample;
use crate::inventory::parse::cells::quoted;
use crate::inventory::parse::columns::{Column, ColumnPositions};

/// No host has more, so a column `GPUs` with a greater number has totals.
const MOST_GPUS_IN_A_HOST: u32 = 16;

pub(super) struct CountColumns {
    pub(super) nodes: Option<usize>,
    pub(super) gpus_per_node: Option<usize>,
    pub(super) total_gpus: Option<usize>,
    /// Says how a column that may be either was taken.
    pub(super) warning: Option<String>,
}

impl CountColumns {
    /// `counted` is for each column, and `columns` has those of the hosts and the models.
    pub(super) fn of(
        sample: &SheetSample<'_>,
        counted: &[Option<Counted>],
        columns: &ColumnPositions,
    ) -> Self {
        // Beside `GPUs installed`, `GPUs available` has the free ones.
        let counts_free = |position: &usize| sample.titles[*position].to_lowercase().contains("avail");
        let counting =
            |wanted| counted.iter().positions(|counted| *counted == Some(wanted)).min_by_key(counts_free);
        let mut counts = Self {
            nodes: counting(Counted::Nodes),
            gpus_per_node: counting(Counted::GpusPerNode),
            total_gpus: counting(Counted::GpusInAll),
            warning: None,
        };
        let gpus = counting(Counted::Gpus);
        let mut something = counting(Counted::Something);
        let counts_gpus_elsewhere = counts.gpus_per_node.or(counts.total_gpus).or(gpus).is_some()
            || has_counts_in_models(sample, columns);
        if counts.nodes.is_none() && counts_gpus_elsewhere {
            counts.nodes = something.take_if(|position| counts_hosts(sample, columns, *position));
        }
        if counts.gpus_per_node.is_some() {
            counts.total_gpus = counts.total_gpus.or(gpus);
        } else if let Some(position) = gpus.or(something) {
            counts.take_column_of_gpus(sample, position);
        }
        counts
    }

    fn take_column_of_gpus(&mut self, sample: &SheetSample<'_>, position: usize) {
        let cells = self.nodes.into_iter().flat_map(|nodes| sample.pairs(position, nodes));
        let pairs = cells.filter_map(|(gpus, nodes)| number(gpus).zip(number(nodes))).collect_vec();
        let may_be_total =
            self.total_gpus.is_none() && pairs.iter().all(|(gpus, nodes)| gpus.is_multiple_of(*nodes));
        if may_be_total && pairs.iter().any(|(gpus, _)| *gpus > MOST_GPUS_IN_A_HOST) {
            self.total_gpus = Some(position);
            return;
        }
        self.gpus_per_node = Some(position);
        if may_be_total && pairs.iter().any(|(_, nodes)| *nodes > 1) {
            let title = quoted(sample.titles[position]);
            let remedy = "if it is their sum, title it \"total GPUs\"";
            self.warning = Some(format!("{title} is read as the GPUs in each node; {remedy}"));
        }
    }
}

fn has_counts_in_models(sample: &SheetSample<'_>, columns: &ColumnPositions) -> bool {
    let cells = columns.position(Column::Model).into_iter().flat_map(|position| sample.cells(position));
    cells.flat_map(|cell| gpu_cell::devices(cell).unwrap_or_default()).any(|gpu| gpu.count.is_some())
}

/// Whether a column has the number of hosts that most rows name, if they name any.
fn counts_hosts(sample: &SheetSample<'_>, columns: &ColumnPositions, position: usize) -> bool {
    let Some(hosts) = columns.position(Column::Host) else { return true };
    let agrees = |(hosts, count): &(&str, &str)| {
        !host_cell::has_numbered_hosts(hosts)
            || host_cell::host_count(hosts, Hyphens::Ranges) == number(count)
    };
    2 * sample.pairs(hosts, position).filter(agrees).count() > sample.pairs(hosts, position).count()
}
