//! What is around every page.

use gpufleet_compat::internal::printable;
use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::page_query::PageQuery;
use super::visit::{Links, Visit};
use super::{assets, parts};

const SECTIONS: [(&str, &str); 5] = [
    ("why", "Why"),
    ("prebuilt", "Packages"),
    ("matrix", "Drivers"),
    ("problems", "Problems"),
    ("libraries", "Libraries"),
];

/// Where a page is in the navigation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PageKind {
    Overview,
    /// The overview without its sections.
    Start,
    /// The plan of an imagined fleet, which has only some of the sections.
    WhatIf,
    Artifacts,
    Nodes,
}

pub(super) fn page(visit: &Visit, kind: PageKind, title: &str, content: &Markup) -> Markup {
    let links = &visit.links;
    let scope = visit.scope();
    let current_on = |page| (kind == page).then_some("page");
    let overview = if kind == PageKind::Overview { String::new() } else { links.overview(&scope) };
    let navigation = html! {
        @if kind != PageKind::Start {
            nav aria-label="Pages" {
                a href={ (overview) "#top" } aria-current=[current_on(PageKind::Overview)] { "Plan" }
                @for (id, name) in SECTIONS { a href={ (overview) "#" (id) } { (name) } }
                a href=(links.artifact_list(&PageQuery::default())) aria-current=[current_on(PageKind::Artifacts)] { "Artifacts" }
                a href=(links.node_list(&scope)) aria-current=[current_on(PageKind::Nodes)] { "Nodes" }
            }
        }
        (api(links))
        @if visit.has_tokens {
            form method="post" action=(links.to("ui/sign-out")) { button.plain { "Sign out" } }
        }
    };
    let content = html! {
        @for warning in &visit.warnings {
            p.note.warn role="alert" { (parts::sentence(&warning.message)) }
        }
        (content)
    };
    document(links, title, &navigation, &content)
}

/// For a visitor who may not be signed in.
pub(super) fn bare(links: &Links, title: &str, content: &Markup) -> Markup {
    document(links, title, &api(links), content)
}

fn api(links: &Links) -> Markup {
    html! { a.plain.apart href=(links.to("docs/")) { "API" } }
}

fn document(links: &Links, title: &str, navigation: &Markup, content: &Markup) -> Markup {
    let asset = |name| links.to(&assets::address(name));
    let page = html! {
        (DOCTYPE)
        html lang="en" data-root=(links.root()) {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) " · gpufleet" }
                link rel="icon" href=(asset("icon.svg"));
                link rel="stylesheet" href=(asset("style.css"));
                script defer src=(asset("script.js")) {}
            }
            body {
                header.site {
                    a.skip href="#content" { "Skip to the content" }
                    a.brand href=(links.root()) {
                        img src=(asset("icon.svg")) alt="" width="22" height="22";
                        "gpufleet"
                    }
                    (navigation)
                }
                main #content tabindex="-1" { (content) }
                footer { "gpufleet " (env!("CARGO_PKG_VERSION")) span #status .unseen role="status" {} }
            }
        }
    };
    printable_page(page)
}

/// Users' text is inside many messages, so the finished page is the one place that sees it all. The value of a form's
/// field stays exact: it is sent back, and has a box of its own.
fn printable_page(page: Markup) -> Markup {
    // maud escapes every quotation mark of a text, so this is always an attribute.
    const VALUE: &str = " value=\"";
    let lines = |text: &str| text.split('\n').map(printable).join("\n");
    let mut pieces = page.0.split(VALUE);
    let mut shown = lines(pieces.next().unwrap_or_default());
    for (value, rest) in pieces.filter_map(|piece| piece.split_once('"')) {
        shown.extend([VALUE, value, "\"", &lines(rest)]);
    }
    PreEscaped(shown)
}
