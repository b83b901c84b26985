//! Library floors, and the safe CUDA version.

use gpufleet_compat::{Floor, Libraries, SafeCuda};
use maud::{Markup, html};

use super::controls;
use super::parts::{self, or_unknown};
use super::visit::{Links, Visit};

pub(super) fn section(Visit { links, state, .. }: &Visit, libraries: &Libraries) -> Markup {
    let is_narrowed = !state.get("environment").is_empty();
    let content = html! {
        @if libraries.environments.len() > 1 || is_narrowed {
            div.fields {
                (controls::choice(state, "environment", "Environment", "all", &libraries.environments))
                noscript { button form="controls" { "Apply" } }
            }
        }
        @if libraries.floors.is_empty() {
            p.card.quiet {
                @if is_narrowed { "No node has a library in this environment." }
                @else { "No library has been reported. It takes an agent on the node to find them." }
            }
        } @else {
            div.card.flush {
                (parts::table(
                    "Library floors",
                    &["Library", "Build against", "Newest", "Held there by", "Safe for"],
                    &html! { @for floor in &libraries.floors { (row(links, floor, libraries)) } },
                ))
            }
        }
        (safe_cuda(links, &libraries.safe_cuda))
        @if libraries.ignored.count > 0 { p.aside { span { "Ignored by label: " (parts::node_set(links, &libraries.ignored)) } } }
    };
    let lead = "The oldest version that is installed is the newest that is safe to build against.";
    parts::section("libraries", "Library floors", lead, &content)
}

fn row(links: &Links, floor: &Floor, libraries: &Libraries) -> Markup {
    let gaps = [
        ("missing on", &floor.missing),
        ("unknown on", &floor.unknown),
        ("unreported on", &libraries.unreported),
    ];
    html! {
        tr {
            th scope="row" { (floor.name) " " (or_unknown(floor.major)) }
            td title=(floor.paths.join("\n")) { b { (or_unknown(floor.floor.as_ref())) } }
            td { (or_unknown(floor.newest.as_ref())) }
            td.whole { (parts::few_nodes(links, &floor.nodes)) }
            td {
                @if floor.complete { span.badge.good { "every node" } } @else {
                    span.badge.warn { "not all" }
                    @for (gap, nodes) in gaps.iter().filter(|(_, nodes)| nodes.count > 0) {
                        " " span.gap { (gap) " " (parts::node_count(links, nodes)) }
                    }
                }
            }
        }
    }
}

fn safe_cuda(links: &Links, safe: &SafeCuda) -> Markup {
    html! {
        @if let Some(version) = safe.version {
            p.aside {
                span { "The lowest CUDA of any driver or runtime is " b { (version) } ", on " (parts::node_set(links, &safe.nodes)) }
                @if safe.unknown.count > 0 {
                    " " span { "It may be lower on " (parts::node_count(links, &safe.unknown)) ", whose driver or runtime is unknown." }
                }
            }
        }
    }
}
