//! Which GPUs are under which drivers.

use gpufleet_compat::{Matrix, MatrixColumn, MatrixRow, Vendor};
use itertools::Itertools;
use maud::{Markup, html};

use super::parts::{self, number, or_unknown};
use super::visit::Links;

/// As many as the style sheet has.
const SHADES: u64 = 4;

pub(super) fn section(links: &Links, matrix: &Matrix) -> Markup {
    let most = matrix.rows.iter().flat_map(|row| &row.cells).map(|nodes| nodes.count).max().unwrap_or(1);
    let content = html! {
        @if matrix.rows.is_empty() {
            p.card.quiet { "No node with a GPU matches." }
        } @else {
            div.card.flush.scroll role="group" aria-label="Nodes by capability and driver" tabindex="0" {
                table.matrix {
                    thead {
                        tr {
                            th scope="col" { "Capability" }
                            @for column in &matrix.columns { (heading(column)) }
                            th scope="col" { "All" }
                        }
                    }
                    tbody { @for row in &matrix.rows { (table_row(links, row, most)) } }
                }
            }
        }
        @if matrix.without_gpu.count > 0 {
            p.aside { span { "Without a GPU: " (parts::node_set(links, &matrix.without_gpu)) } }
        }
    };
    let lead = "Nodes by compute capability and by the newest CUDA that their driver provides.";
    parts::section("matrix", "GPUs and drivers", lead, &content)
}

/// `most` is the count of the fullest cell, which has the darkest shade.
fn table_row(links: &Links, row: &MatrixRow, most: u64) -> Markup {
    let models = parts::models(&row.models);
    html! {
        tr {
            th scope="row" {
                p.gpus title=(models) { b { (or_unknown(row.capability.as_ref())) } " " span { (models) } }
            }
            @for nodes in &row.cells {
                td data-shade=((nodes.count * SHADES).div_ceil(most)) {
                    @if nodes.count > 0 { (parts::to_nodes(links, nodes, &number(nodes.count))) }
                }
            }
            td { (parts::to_nodes(links, &row.nodes, &number(row.nodes.count))) }
        }
    }
}

fn heading(column: &MatrixColumn) -> Markup {
    let all_versions = (column.versions.len() > 1).then(|| column.versions.iter().join(", "));
    html! {
        th scope="col" title=[all_versions] {
            @match column.cuda {
                Some(level) => { "CUDA " (level) @if column.may_be_newer { " or later" } }
                None if column.vendor == Vendor::Amd => "AMD",
                None => "Unknown",
            }
            small {
                @match &column.versions[..] {
                    [] => {}
                    [only] => (only),
                    [oldest, others @ ..] => { (oldest) " +" (others.len()) }
                }
            }
        }
    }
}
