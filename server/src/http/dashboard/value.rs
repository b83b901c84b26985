//! A card's value in one format, or why there is none. It offers a link only if that link gives a value.

use gpufleet_compat::internal::{Code, printable_json};
use gpufleet_compat::{
    Build, Finding, Fleet, Format, Group, Plan, PlanQuery, Refusal, Rendered, Timestamp, Toolkit,
};
use maud::{Markup, html};

use super::page_query::PageQuery;
use super::visit::Visit;
use super::{controls, parts, what_if};

/// A plan, with all that it takes to ask again.
pub(super) struct Answer<'a> {
    pub(super) plan: &'a Plan,
    pub(super) query: &'a PlanQuery,
    pub(super) fleet: &'a Fleet,
    pub(super) now: Timestamp,
}

/// The value, and the request that gets exactly that value or refusal. `caption` says where the value goes.
pub(super) fn panel(visit: &Visit, answer: &Answer, build: &Build, format: Format, caption: &str) -> Markup {
    let plan = answer.plan;
    let query = query_of_card(plan, answer.query, build, format);
    let curl = html! {
        "curl -fsS "
        @if visit.has_tokens { "-H \"Authorization: Bearer $GPUFLEET_TOKEN\" " }
        @if let Some(body) = body_of_what_if(visit) { "--data " (body) " " }
        "\"" (parts::server()) "/fleet/targets/" (format) (PageQuery::of(&query)) "\""
    };
    html! {
        @match plan.render(format, &query) {
            Ok(rendered) => {
                p.caption { (caption) }
                div.value { (parts::copyable(&format!("the {format} value"), &parts::words(&rendered.text))) }
                @if !plan.complete {
                    p.note.bad { "The plan is not complete: some nodes may not run what this builds." }
                }
                @let warnings = warnings_of_format(plan, &rendered);
                @if !warnings.is_empty() { div.note.warn { (parts::findings(&visit.links, warnings)) } }
            }
            Err(refusal) => (refused(visit, answer, build, format, &refusal)),
        }
        div.curl { (parts::copyable("the curl line", &curl)) }
    }
}

/// As one word of a shell line.
fn body_of_what_if(visit: &Visit) -> Option<String> {
    let json = serde_json::to_string(&what_if::read(&visit.params).ok()??).ok()?;
    shlex::try_quote(&printable_json(&json)).ok().map(String::from)
}

/// Those that the page does not list already.
fn warnings_of_format<'a>(plan: &Plan, rendered: &'a Rendered) -> Vec<&'a Finding> {
    let is_listed = |warning: &Finding| plan.warnings.contains(warning) || plan.uncovered.contains(warning);
    rendered.warnings.iter().filter(|warning| !is_listed(warning)).collect()
}

fn refused(visit: &Visit, answer: &Answer, build: &Build, format: Format, refusal: &Refusal) -> Markup {
    let allowing = |name, allow: fn(&mut PlanQuery)| {
        let mut query = query_of_card(answer.plan, answer.query, build, format);
        allow(&mut query);
        match answer.plan.render(format, &query) {
            Ok(_) => controls::setting(visit, name, true, "Show it anyway"),
            Err(next) => html! { "There is a second reason. " (parts::sentence(&next.detail)) },
        }
    };
    html! {
        p.note.refusal {
            @match Code::parse(refusal.code) {
                // The page has already listed the causes.
                Some(Code::PlanIncomplete) => {
                    "No value is given, because the plan is not complete. "
                    (allowing("allow_incomplete", |query| query.allow_incomplete = Some(true)))
                }
                Some(Code::SnapshotExpired) => {
                    "No value is given, because the answer is too old. "
                    (allowing("allow_stale", |query| query.allow_stale = Some(true)))
                }
                Some(Code::ToolkitRequired) => {
                    (parts::sentence(&refusal.detail)) " "
                    @match working_toolkit(answer, build, format) {
                        Some(toolkit) => (controls::setting(visit, "toolkit", toolkit, &format!("Use {toolkit}"))),
                        None => "No one version serves these nodes. Choose fewer nodes with a selector.",
                    }
                }
                _ => (parts::sentence(&refusal.detail)),
            }
            " " code.tag { (refusal.code) }
        }
    }
}

/// The build's own toolkit if it gives a value for the build's nodes, and otherwise the newest that does.
fn working_toolkit(answer: &Answer, build: &Build, format: Format) -> Option<Toolkit> {
    let gives_a_value = |toolkit: &Toolkit| {
        let mut query = answer.query.clone();
        query.toolkit = Some(*toolkit);
        let plan = answer.fleet.plan(&query, answer.now);
        let Some(successor) = plan.builds.iter().find(|other| serves_the_nodes_of(other, build)) else {
            return false;
        };
        plan.render(format, &query_of_card(&plan, &query, successor, format)).is_ok()
    };
    build.toolkit.into_iter().chain(Toolkit::released().rev()).find(gives_a_value)
}

fn serves_the_nodes_of(build: &Build, other: &Build) -> bool {
    let has_group = |wanted: &Group| {
        let mut groups = build.groups.iter();
        groups.any(|own| own.capability == wanted.capability && own.driver_cuda == wanted.driver_cuda)
    };
    build.host_arch == other.host_arch && other.groups.iter().all(has_group)
}

/// It names the build only if it must. A line without the name also survives the day that the build moves to another
/// CUDA major.
fn query_of_card(plan: &Plan, query: &PlanQuery, build: &Build, format: Format) -> PlanQuery {
    let suits_both_vendors = matches!(format, Format::Env | Format::GithubEnv);
    let candidates = plan.builds.iter().filter(|other| suits_both_vendors || other.vendor == build.vendor);
    let needs_name = format != Format::GithubMatrix && candidates.count() > 1;
    let mut query = query.clone();
    query.build = build.name.parse().ok().filter(|_| needs_name);
    query
}
