//! `/ui/nodes/{id}`: all that is known of one node.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use gpufleet_api::NodeHistory;
use gpufleet_compat::{
    Compiler, Device, Library, Node, NodeId, ProblemGroup, Report, SelfTest, Text, Timestamp,
};
use itertools::Itertools;
use maud::{Markup, html};

use super::frame::{self, PageKind};
use super::page_query::PageQuery;
use super::parts::{self, counted, number, or_unknown};
use super::visit::{Links, Visit};
use super::{node_artifacts, node_parts, problems};
use crate::http::app::App;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::Segment;
use crate::http::paging::HistoryQuery;
use crate::http::work::Lane;

pub(super) async fn show(
    State(app): State<Arc<App>>,
    visit: Visit,
    Segment(id): Segment<NodeId>,
) -> ApiResult<Markup> {
    let page = visit.params.read::<HistoryQuery>()?.page()?;
    let history = app.read(|store| store.node_history(&id, page)).await?;
    let history = history.ok_or_else(|| ApiError::no_such_node(&id))?;
    let own_id = id.clone();
    let (problems, now) =
        app.with_fleet(Lane::Plans, move |fleet, now| (fleet.problems_of_node(&own_id, now), now)).await?;
    let node = app.node(&id).await?;
    let reading = app.verdicts.listed().await;
    let (links, own_id) = (visit.links.clone(), id.clone());
    let artifacts =
        app.lanes.run(Lane::Plans, move || node_artifacts::section(&links, &reading, &own_id)).await?;
    let content = html! {
        @match &node {
            Some(node) => (current_state(&visit.links, node, &problems, &artifacts, now)),
            None => {
                header.title { h1 { (id) } span.badge { "retired" } }
                p.card.quiet { "This node is in no plan. It comes back if its agent reports again." }
            }
        }
        (parts::section("history", "History", "", &changes(&visit, &id, &history)))
    };
    Ok(frame::page(&visit, PageKind::Nodes, id.as_str(), &content))
}

fn current_state(
    links: &Links,
    node: &Node,
    found: &[ProblemGroup],
    artifacts: &Markup,
    now: Timestamp,
) -> Markup {
    let only_this_node = PageQuery::default().with("selector", format!("id={}", node.id));
    html! {
        header.title {
            h1 { (node.id) }
            (node_parts::standing(node, found, now))
            a.button href=(links.overview(&only_this_node)) { "Plan for this node" }
        }
        div.card {
            (facts(node))
            @if !node.report.labels.is_empty() { p.labels { (node_parts::labels(links, node, usize::MAX)) } }
        }
        @if !found.is_empty() {
            @let list = html! { div.card { (problems::list(found, None)) } };
            (parts::section("problems", "Problems", "", &list))
        }
        (artifacts)
        (parts::section("devices", "Devices", "", &devices(&node.report.devices)))
        (parts::section("environments", "Environments", "", &environments(&node.report)))
    }
}

fn init_result(code: u32) -> String {
    match code {
        0 => "succeeds".to_owned(),
        code => format!("fails with {code}"),
    }
}

fn facts(node: &Node) -> Markup {
    let host = node.report.host.clone().unwrap_or_default();
    let driver = node.report.driver.clone().unwrap_or_default();
    let text = |value: Option<Text>| value.map(|value| value.to_string());
    let known = [
        ("Kernel module", text(driver.flavour)),
        ("cuInit", driver.init_result.map(init_result)),
        ("Architecture", Some(node.report.host_arch().to_string())),
        ("Host name", text(host.hostname)),
        ("System", text(host.os)),
        ("Kernel", text(host.kernel)),
        ("glibc", text(host.glibc)),
        ("Agent", text(host.agent_version)),
        ("Last heard", node.last_seen.map(parts::moment)),
    ];
    html! {
        dl.facts.grid {
            div { dt { "Driver" } dd { (node_parts::driver(node)) } }
            @for (name, value) in known {
                @if let Some(value) = value { div { dt { (name) } dd { (value) } } }
            }
            @if let Some(path) = driver.libcuda_path {
                div.wide {
                    dt { "libcuda" @if let Some(version) = driver.libcuda_version { " " (version) } }
                    dd { code { (path) } }
                }
            }
        }
    }
}

fn devices(devices: &[Device]) -> Markup {
    let rows = html! {
        @for (index, device) in devices.iter().enumerate() {
            tr {
                th scope="row" {
                    @if device.gpus() > 1 { (device.gpus()) " × " }
                    (or_unknown(device.name.as_ref()))
                    @if let Some(uuid) = &device.uuid { small { code { (uuid) } } }
                }
                td { b { (or_unknown(device.capability.as_ref())) } }
                td.whole { (or_unknown(device.memory_mib.map(|mib| number(mib) + " MiB"))) }
                td { (or_unknown(device.multiprocessors)) }
                td.whole { (or_unknown(device.pci_address.as_ref())) }
                td { (notes(index, device)) }
            }
        }
    };
    let headings = ["Model", "Capability", "Memory", "SMs", "PCI address", "Notes"];
    html! {
        @if devices.is_empty() {
            p.card.quiet { "No GPU has been seen on this node." }
        } @else {
            div.card.flush { (parts::table("Devices", &headings, &rows)) }
        }
    }
}

fn notes(index: usize, device: &Device) -> Markup {
    let marks = [
        (device.vgpu, "vGPU"),
        (device.integrated == Some(true), "integrated"),
        (device.mig_enabled == Some(true), "MIG"),
    ];
    let mig_instances = device.mig_instances.iter().sorted().dedup_with_count();
    html! {
        @if device.remembered { span.badge.warn { "not seen in the latest report" } " " }
        @for (_, mark) in marks.iter().filter(|(holds, _)| *holds) { span.badge { (mark) } " " }
        @for (count, name) in mig_instances { small { (count) " × " (name) } }
        @if let Some(test) = &device.selftest { (self_test(index, test)) }
    }
}

fn self_test(index: usize, test: &SelfTest) -> Markup {
    let outcomes = test.steps.iter().map(|step| &step.outcome).sorted().dedup_with_count();
    let counts = outcomes.map(|(count, outcome)| format!("{count} {outcome}")).join(", ");
    html! {
        details id={ "self-test-" (index) } {
            summary { "Self-test: " (counts) }
            @for step in &test.steps {
                small title=[step.path.as_ref()] {
                    (step.name) ": " (step.outcome)
                    @if let Some(detail) = &step.detail { ", " (detail) }
                }
            }
        }
    }
}

#[derive(Default)]
struct EnvironmentFiles<'a> {
    libraries: Vec<&'a Library>,
    compilers: Vec<&'a Compiler>,
}

/// By name, but the system comes first.
fn files_by_environment(report: &Report) -> Vec<(&Text, EnvironmentFiles<'_>)> {
    let mut by_name = BTreeMap::<_, EnvironmentFiles>::new();
    for library in report.libraries.iter().flatten() {
        by_name.entry(&library.environment).or_default().libraries.push(library);
    }
    for compiler in &report.compilers {
        by_name.entry(&compiler.environment).or_default().compilers.push(compiler);
    }
    by_name.into_iter().sorted_by_key(|(name, _)| name.as_str() != "system").collect()
}

fn environments(report: &Report) -> Markup {
    let environments = files_by_environment(report);
    html! {
        @if report.libraries.is_none() {
            p.card.quiet { "Its libraries are unknown, because no report has listed them." }
        } @else if environments.is_empty() {
            p.card.quiet { "The agent found no GPU library or compiler." }
        }
        @for (index, (name, files)) in environments.iter().enumerate() { (environment(index, name, files)) }
    }
}

fn environment(index: usize, name: &Text, files: &EnvironmentFiles) -> Markup {
    let count = files.libraries.len() + files.compilers.len();
    let rows = html! {
        @for library in &files.libraries { (library_row(library)) }
        @for compiler in &files.compilers { (compiler_row(compiler)) }
    };
    html! {
        details.card.flush id={ "environment-" (index) } open[index == 0] {
            summary { code { (name) } " " span.muted { (counted(count, "file")) } }
            (parts::table(name.as_str(), &["Name", "Version", "Headers", "File"], &rows))
        }
    }
}

fn compiler_row(compiler: &Compiler) -> Markup {
    html! {
        tr {
            th scope="row" { (compiler.name) }
            td { (or_unknown(compiler.version.as_ref())) }
            td {}
            td.path { code { (or_unknown(compiler.path.as_ref())) } }
        }
    }
}

fn library_row(library: &Library) -> Markup {
    let hidden_by = library.shadowed_by.iter().map(|copy| ("hidden by", copy));
    let hides = library.shadows.iter().map(|copy| ("hides", copy));
    html! {
        tr {
            th scope="row" { (library.name) }
            td {
                (or_unknown(library.version.as_ref()))
                @if let Some(source) = &library.version_source {
                    small { "from its " (source.as_str().replace('_', " ")) }
                }
            }
            td { @if let Some(version) = &library.header_version { (version) } }
            td.path {
                code { (or_unknown(library.path.as_ref())) }
                @for (relation, copy) in hidden_by.chain(hides) {
                    small { (relation) " " (or_unknown(copy.version.as_ref())) " at " code { (copy.path) } }
                }
            }
        }
    }
}

fn changes(Visit { links, params, .. }: &Visit, id: &NodeId, history: &NodeHistory) -> Markup {
    let page = |cursor: &str| format!("{}{}#history", links.node(id), params.with("cursor", cursor));
    let rows = html! {
        @for change in &history.items {
            tr {
                td.whole { time datetime=(change.at) { (parts::moment(change.at)) } }
                td { span.badge { (change.kind) } }
                td.path { (change.message) }
            }
        }
    };
    html! {
        @if history.items.is_empty() { p.card.quiet { "No change is recorded." } }
        @else { div.card.flush { (parts::table("History", &["When", "What", "Change"], &rows)) } }
        p.pager {
            @if !params.get("cursor").is_empty() { a.button href=(page("")) { "Newest" } }
            @if let Some(next) = &history.next { a.button rel="next" href=(page(next)) { "Older" } }
        }
    }
}
