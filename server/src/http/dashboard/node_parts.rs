//! What both the list of nodes and a node's page say of it.

use std::time::Duration;

use gpufleet_compat::internal::Code;
use gpufleet_compat::{Node, Period, ProblemGroup, Selector, Timestamp, Vendor};
use itertools::Itertools;
use maud::{Markup, html};

use super::parts::{self, counted, or_unknown};
use super::problems;
use super::visit::Links;

const CODES_SHOWN: usize = 2;
/// These have badges of their own, in words.
const SHOWN_IN_WORDS: [&str; 2] = [Code::NodeSilent.as_str(), Code::NodeIgnored.as_str()];

/// Two cells, with a line in each for every model.
pub(super) fn gpus(node: &Node) -> Markup {
    let devices =
        node.report.devices.iter().map(|device| ((&device.capability, &device.name), device.gpus()));
    let count_by_model = devices.into_grouping_map().sum();
    let models = count_by_model.into_iter().sorted().collect_vec();
    html! {
        td {
            @for ((_, name), count) in &models {
                p.gpus title=[name.as_ref()] { (count) " × " (name.as_ref().map_or("GPU", parts::model)) }
            }
            @if models.is_empty() { span.muted.whole { "none seen" } }
        }
        td.whole { @for ((capability, _), _) in &models { p { (or_unknown(capability.as_ref())) } } }
    }
}

pub(super) fn driver(node: &Node) -> Markup {
    let vendors =
        node.report.devices.iter().map(|device| device.capability.as_ref().map(|known| known.vendor()));
    let is_amd_only = vendors.dedup().eq([Some(Vendor::Amd)]);
    html! {
        @match &node.report.driver {
            Some(driver) => {
                (or_unknown(driver.version.as_ref()))
                @match node.report.cuda_driver().map(|driver| driver.level()) {
                    _ if is_amd_only => {}
                    Some(level) if driver.level_is_a_floor() => {
                        " " span.muted.whole { "CUDA " (level) " or later" }
                    }
                    level => { " " span.muted.whole { "CUDA " (or_unknown(level)) } }
                }
            }
            None => span.muted { "none known" },
        }
    }
}

fn roughly(period: Period) -> String {
    let seconds = Duration::from(period).as_secs();
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((1, "second"));
    counted(seconds / length, unit)
}

fn agent_badge(node: &Node, now: Timestamp) -> Markup {
    let Some(seen) = node.last_seen else { return html! { span.badge { "no agent" } } };
    let silence = now.since(seen);
    html! {
        @if silence > Period::SILENCE {
            span.badge.warn title=(seen) { "silent for " (roughly(silence)) }
        } @else {
            span.badge.good title={ "Heard " (roughly(silence)) " ago" } { "live" }
        }
    }
}

/// Whether its agent is heard, and the codes of its worst problems.
pub(super) fn standing(node: &Node, problems: &[ProblemGroup], now: Timestamp) -> Markup {
    let others = problems.iter().filter(|problem| !SHOWN_IN_WORDS.contains(&problem.code.as_str()));
    let problems = others.unique_by(|problem| &problem.code).collect_vec();
    html! {
        span.chips {
            (agent_badge(node, now))
            @if node.report.labels.set_aside() { " " span.badge.warn { "ignored" } }
            @for problem in problems.iter().take(CODES_SHOWN) {
                " " (problems::badge(problem.severity, &problem.code))
            }
            @if problems.len() > CODES_SHOWN { " " span.badge { "+" (problems.len() - CODES_SHOWN) } }
        }
    }
}

pub(super) fn labels(links: &Links, node: &Node, most: usize) -> Markup {
    let labels = &node.report.labels;
    let not_shown = labels.iter().len().saturating_sub(most);
    html! {
        span.chips {
            @for (key, value) in labels.iter().take(most) {
                a.label href=(links.selected(Selector::of_label(key, value))) { (key) "=" (value) } " "
            }
            @if not_shown > 0 { a href=(links.node(&node.id)) { "+" (not_shown) " more" } }
        }
    }
}
