//! Tables that people keep, in a spreadsheet or in a cluster's manual: a row for each host, or for each kind of node.

mod arch;
mod count_columns;
mod counts;
pub(crate) mod csv;
mod gpu_cell;
mod gpus;
mod host_cell;
mod hosts;
mod layout;
pub(crate) mod markdown;
mod other_rows;
mod rows;
mod sample;
mod titles;

use gpufleet_compat::LabelKey;

use super::remarks;
use crate::inventory::node_list::NodeList;
use crate::inventory::parse::text::InputLine;

/// `lines` are those of `text`.
pub(crate) fn read(
    text: &str,
    lines: &[InputLine<'_>],
    kept_labels: &[LabelKey],
    list: &mut NodeList,
) -> anyhow::Result<()> {
    let unread_text = if markdown::has_table(lines) {
        markdown::read(lines, kept_labels, list)?
    } else {
        csv::read(text, lines, kept_labels, list)?
    };
    remarks::add_gpus_of_unread_text(&unread_text, "Give that GPU a row, or give the table alone", list)
}
