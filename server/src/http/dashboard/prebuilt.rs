//! Which PyTorch, JAX and base image suit the nodes.

use gpufleet_compat::{Finding, Plan, SuggestedBuild, Suggestion, Vendor};
use itertools::Itertools;
use maud::{Markup, html};

use super::parts;
use super::visit::Links;

pub(super) fn section(links: &Links, suggestions: &[Suggestion], plan: &Plan) -> Markup {
    let content = html! {
        @if plan.builds.iter().all(|build| build.vendor != Vendor::Nvidia) && suggestions.iter().all(|own| own.builds.is_empty()) {
            p.card.quiet { "gpufleet knows no build for these nodes. Its table has only those for NVIDIA GPUs." }
        } @else {
            @for suggestion in suggestions { (card(links, suggestion, plan)) }
        }
    };
    let lead = "If you compile nothing, these are the newest builds that run on the nodes.";
    parts::section("prebuilt", "Prebuilt packages", lead, &content)
}

fn card(links: &Links, suggestion: &Suggestion, plan: &Plan) -> Markup {
    let own_warnings = suggestion.warnings.iter().filter(|warning| !plan.warnings.contains(warning));
    let findings = suggestion.uncovered.iter().chain(own_warnings).collect_vec();
    html! {
        div.card.stack id={ "prebuilt-" (suggestion.package) } {
            h3 {
                (parts::sentence(&suggestion.message))
                @if !suggestion.complete { " " span.badge.warn { "not complete" } }
            }
            @for build in &suggestion.builds { (install(links, build, suggestion)) }
            @if !findings.is_empty() { (parts::findings(links, findings)) }
        }
    }
}

fn install(links: &Links, build: &SuggestedBuild, suggestion: &Suggestion) -> Markup {
    let line =
        |what: &str, text: &str| parts::copyable(&format!("{what} of {}", build.title), &parts::words(text));
    let variables = build.variables.iter().map(|(name, value)| format!("{name}={value}")).join(" ");
    html! {
        @if build.nodes.count < suggestion.node_count {
            p { b { (build.title) } " on " (parts::node_set(links, &build.nodes)) }
        }
        @if let Some(pip) = &build.pip { (line("the pip line", pip)) }
        @if let Some(image) = &build.image { (line("the tag", image)) }
        details {
            summary { "More about " (build.title) }
            div.stack {
                @if let (Some(oldest), Some(newest)) = (&build.oldest_python, &build.newest_python) {
                    p { "It needs Python " (oldest) " to " (newest) "." }
                }
                @if let Some(uv) = &build.uv { (line("the uv line", uv)) }
                p { "On a machine with no GPU, these variables make installers choose the right CUDA. Still name the release as above." }
                (line("the variables", &format!("export {variables}")))
                (list(links, "Why not a newer build", &build.limits))
                (list(links, "What a driver upgrade would allow", &build.upgrades))
            }
        }
    }
}

fn list(links: &Links, heading: &str, findings: &[Finding]) -> Markup {
    html! { @if !findings.is_empty() { h4 { (heading) } (parts::findings(links, findings)) } }
}
