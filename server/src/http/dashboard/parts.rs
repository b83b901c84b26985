//! Pieces that several pages show.

use std::fmt::Display;

use gpufleet_compat::{Finding, NodeSet, Text, Timestamp};
use itertools::Itertools;
use maud::{Markup, html};

use super::visit::Links;

const IDS_SHOWN: usize = 3;

/// With commas between thousands.
pub(super) fn number(count: impl TryInto<u64>) -> String {
    let digits = count.try_into().unwrap_or_default().to_string();
    let thousands = digits.as_bytes().rchunks(3).rev();
    thousands.map(String::from_utf8_lossy).join(",")
}

pub(super) fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = number(count);
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// Messages come with and without their full stop.
pub(super) fn sentence(text: &str) -> String {
    format!("{text}{}", if text.ends_with(['.', '!', '?']) { "" } else { "." })
}

pub(super) fn or_unknown(value: Option<impl Display>) -> Markup {
    html! { @match value { Some(value) => (value.to_string()), None => span.muted { "unknown" } } }
}

/// A GPU's name, without the vendor's that nearly all begin with.
pub(super) fn model(name: &Text) -> &str {
    name.as_str().trim_start_matches("NVIDIA ")
}

pub(super) fn models(names: &[Text]) -> String {
    names.iter().map(model).join(", ")
}

/// What a copy button takes is exactly what it shows. The script shows the button, which does nothing without it.
pub(super) fn copyable(what: &str, text: &Markup) -> Markup {
    html! {
        div.copyable {
            pre { code { (text) } }
            button type="button" data-copy hidden aria-label={ "Copy " (what) } { "Copy" }
        }
    }
}

/// Breaks lines between words, or else after a comma or semicolon. A browser would break after a flag's dash.
pub(super) fn words(text: &str) -> Markup {
    html! {
        @for piece in text.split_inclusive([' ', '\n']) {
            @let word = piece.trim_end();
            span.word { @for part in word.split_inclusive([',', ';']) { (part) wbr; } }
            (piece[word.len()..])
        }
    }
}

/// This server in a shell line. The script puts the address there, since only the browser knows it behind a proxy.
pub(super) fn server() -> Markup {
    html! { span data-server { "$GPUFLEET_SERVER" } }
}

/// `text`, as a link to exactly these nodes. `/ui/count` must be able to find the set: see `Overview::node_sets`.
pub(super) fn to_nodes(links: &Links, nodes: &NodeSet, text: &str) -> Markup {
    html! {
        @match links.nodes(nodes) {
            Some(address) => a.count href=(address) { (text) },
            None => span.count { (text) },
        }
    }
}

pub(super) fn node_count(links: &Links, nodes: &NodeSet) -> Markup {
    to_nodes(links, nodes, &counted(nodes.count, "node"))
}

/// The count and the first ids.
pub(super) fn node_set(links: &Links, nodes: &NodeSet) -> Markup {
    let shown = nodes.sample.iter().take(IDS_SHOWN);
    html! {
        span.nodes {
            @if nodes.count > 1 { (node_count(links, nodes)) }
            @for id in shown.clone() {
                " "
                @if links.is_imagined() { span.id { (id) } } @else { a.id href=(links.node(id)) { (id) } }
            }
            @if nodes.count > shown.count() as u64 { " " span.muted { "…" } }
        }
    }
}

/// For a history, which keeps only the count and the first ids. Their pages open also once they are retired.
pub(super) fn past_nodes(links: &Links, nodes: &NodeSet) -> Markup {
    html! {
        span.nodes {
            @for id in &nodes.sample { a.id href=(links.node(id)) { (id) } " " }
            @let not_kept = nodes.count.saturating_sub(nodes.sample.len() as u64);
            @if not_kept > 0 { span.muted { "and " (number(not_kept)) " more" } }
        }
    }
}

pub(super) fn fix(fix: Option<&str>) -> Markup {
    html! { @if let Some(fix) = fix { p.fix { b { "Fix: " } (sentence(fix)) } } }
}

/// Neighbours with the same fix share one line for it.
pub(super) fn findings<'a>(links: &Links, findings: impl IntoIterator<Item = &'a Finding>) -> Markup {
    let findings = Vec::from_iter(findings);
    let share_a_fix = |a: &&Finding, b: &&Finding| a.fix.is_some() && a.code == b.code && a.fix == b.fix;
    html! {
        ul.findings {
            @for run in findings.chunk_by(share_a_fix) {
                li {
                    @for finding in run {
                        p.cause { (sentence(&finding.message)) " " code.tag { (finding.code) } }
                        @if finding.nodes.count > 0 { (node_set(links, &finding.nodes)) }
                    }
                    (fix(run[0].fix.as_deref()))
                }
            }
        }
    }
}

/// A table that scrolls sideways on a narrow screen, also by keyboard.
pub(super) fn table(name: &str, headings: &[&str], rows: &Markup) -> Markup {
    html! {
        div.scroll role="group" aria-label=(name) tabindex="0" {
            table {
                thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
                tbody { (rows) }
            }
        }
    }
}

pub(super) fn section(id: &str, title: &str, lead: &str, content: &Markup) -> Markup {
    html! {
        section id=(id) aria-labelledby={ (id) "-title" } {
            h2 id={ (id) "-title" } { (title) }
            @if !lead.is_empty() { p.lead { (lead) } }
            (content)
        }
    }
}

pub(super) fn moment(at: Timestamp) -> String {
    at.to_string().replace('T', " ").replace('Z', " UTC")
}
