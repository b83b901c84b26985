//! Library floors, and the safe CUDA version.

use gpufleet_compat::{Floor, Libraries, SafeCuda};
use itertools::Itertools;
use maud::{Markup, html};

use super::controls;
use super::parts::{self, or_unknown};
use super::visit::{Links, Visit};

/// As many as `Libraries` lists.
const MOST_ENVIRONMENTS: usize = 100;

pub(super) fn section(visit: &Visit, libraries: &Libraries) -> Markup {
    let Visit { links, params, .. } = visit;
    let is_cut_short = libraries.environments.len() >= MOST_ENVIRONMENTS;
    let listed = libraries.environments.iter().map(String::as_str);
    // A list that is cut short may lack the one that matters most.
    let system = is_cut_short.then_some("system");
    let environments = system.into_iter().chain(listed).unique();
    let is_narrowed = !params.get("environment").is_empty();
    let content = html! {
        @if libraries.environments.len() > 1 || is_narrowed {
            div.fields {
                (controls::choice(params, "environment", "Environment", "all", environments))
                @if is_cut_short {
                    p.aside { "These are the first " (MOST_ENVIRONMENTS) ". For another one, add environment=NAME to the address." }
                }
                noscript { button form="controls" { "Apply" } }
            }
        }
        @if libraries.floors.is_empty() {
            p.card.quiet {
                @if is_narrowed { "No node has a library in this environment." }
                @else { "No library has been reported. Only an agent on the node can find them." }
            }
        } @else {
            div.card.flush {
                (parts::table(
                    "Library floors",
                    &["Library", "Build against", "Newest", "Oldest on", "Safe for"],
                    &html! { @for floor in &libraries.floors { (row(visit, floor, libraries)) } },
                ))
            }
        }
        (safe_cuda(links, &libraries.safe_cuda))
        @if libraries.ignored.count > 0 {
            p.aside { span { "Ignored by label: " (parts::node_set(links, &libraries.ignored)) } }
        }
    };
    let lead = "Build against the oldest installed version. Code that is built against a newer one may fail on some nodes.";
    parts::section("libraries", "Library floors", lead, &content)
}

fn holders(links: &Links, floor: &Floor) -> Markup {
    match floor.nodes.count {
        0 => Markup::default(),
        1 => parts::node_set(links, &floor.nodes),
        _ => parts::node_count(links, &floor.nodes),
    }
}

fn row(visit: &Visit, floor: &Floor, libraries: &Libraries) -> Markup {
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
            td.whole { (holders(&visit.links, floor)) }
            td {
                @if floor.complete {
                    span.badge.good {
                        @if libraries.ignored.count > 0 { "all but the ignored" } @else { "every node" }
                    }
                } @else {
                    span.badge.warn { "not all" }
                    @for (gap, nodes) in gaps.iter().filter(|(_, nodes)| nodes.count > 0) {
                        " " span.gap { (gap) " " (parts::node_count(&visit.links, nodes)) }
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
                span {
                    "The lowest CUDA version of any driver or runtime is " b { (version) }
                    ", on " (parts::node_set(links, &safe.nodes))
                }
                @if safe.unknown.count > 0 {
                    " " span { "It may be lower on " (parts::node_count(links, &safe.unknown)) ", where the driver or the runtime is unknown." }
                }
            }
        }
    }
}
