//! `/ui/artifacts`: each artifact against each pool, on the real fleet or an imagined one.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use gpufleet_compat::{Impact, LabelKey, LabelValue, NodeCounts, Selector, Text};
use itertools::Itertools;
use maud::{Markup, html};
use serde::Deserialize;

use super::frame::{self, PageKind};
use super::page_query::{PageQuery, WHAT_IF};
use super::parts::{self, counted, number};
use super::verdict::{self, Tone};
use super::visit::Visit;
use super::{controls, impact, what_if};
use crate::http::app::App;
use crate::http::error::{ApiError, ApiResult};
use crate::http::work::Lane;
use crate::verdicts::{JudgedArtifact, Reading};

const PAGE_SIZE: usize = 50;
const POOLS_SHOWN: usize = 24;
const DEFAULT_LABEL: &str = "pool";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListOptions {
    search: Option<Text>,
    by: Option<LabelKey>,
    page: Option<std::num::NonZeroU16>,
}

pub(super) async fn show(State(app): State<Arc<App>>, visit: Visit) -> ApiResult<(StatusCode, Markup)> {
    let mut reading = app.verdicts.judged().await;
    let question = async {
        let options: ListOptions = visit.params.without(&WHAT_IF).read()?;
        let Some(change) = what_if::read(&visit.params)? else { return Ok((options, None)) };
        let (imagined, impact) = app.imagine(&reading, change).await?;
        reading.round = Arc::new(imagined);
        ApiResult::Ok((options, Some(impact)))
    };
    let (options, impact) = match question.await {
        Ok(answer) => answer,
        Err(error) => return Ok((error.status(), refusal(&visit, &error))),
    };
    let label = options.by.clone().map_or_else(|| DEFAULT_LABEL.parse().map_err(ApiError::internal), Ok)?;
    let render = move || page(&visit, &reading, impact.as_ref(), &options, &label);
    Ok((StatusCode::OK, app.lanes.run(Lane::Pages, render).await?))
}

fn refusal(visit: &Visit, error: &ApiError) -> Markup {
    let title = "That question has no answer";
    let content = html! {
        (verdict::refusal(title))
        (form(visit))
        p.note.bad role="alert" { (parts::sentence(error.detail())) }
    };
    frame::page(visit, PageKind::Artifacts, title, &content)
}

fn form(Visit { links, params, .. }: &Visit) -> Markup {
    let address = links.artifact_list(&PageQuery::default());
    html! {
        form.card.controls id=(controls::FORM) action=(address) data-live autocomplete="off" aria-label="Which artifacts, on which fleet" {
            div.fields {
                (controls::text(params, "search", "Name", "trainer"))
                (controls::text(params, "by", "Pools by label", DEFAULT_LABEL))
                (controls::actions("Apply", &address))
            }
            (what_if::fields(params))
        }
    }
}

fn passes(reading: &Reading, artifact: &JudgedArtifact) -> bool {
    reading.is_current(artifact) && artifact.standing.as_ref().is_some_and(|standing| standing.ok)
}

fn conclusion(reading: &Reading, impact: Option<&Impact>) -> (String, Tone) {
    let all = &reading.round.artifacts;
    let artifacts = counted(all.len(), "artifact");
    let not_current = all.values().filter(|artifact| !reading.is_current(artifact)).count();
    let failing = all.values().filter(|artifact| !passes(reading, artifact)).count();
    let standings = all.values().filter_map(|artifact| artifact.standing.as_ref());
    let doubted = standings.filter(|standing| standing.nodes.unknown > 0).count();
    let all_pass =
        if all.len() == 1 { format!("{artifacts} passes") } else { format!("All {artifacts} pass") };
    match (impact, failing) {
        (Some(impact), _) => {
            let is_unconcerned = impact.unconcerned_count >= impact.artifact_count.max(1);
            let tone = match failing + doubted {
                _ if !impact.ok || is_unconcerned => Tone::Bad,
                0 => Tone::Good,
                _ => Tone::Doubtful,
            };
            let still = (impact.ok && failing > 0).then(|| format!(". {} would still fail", number(failing)));
            (impact.message.clone() + &still.unwrap_or_default(), tone)
        }
        _ if not_current > 0 => {
            (format!("The verdict is not current for {} of {artifacts}", number(not_current)), Tone::Bad)
        }
        _ if !reading.has_every_artifact() => ("The list of artifacts is not current".to_owned(), Tone::Bad),
        _ if all.is_empty() => ("No artifact is stored".to_owned(), Tone::Good),
        (None, 0) if doubted > 0 => (format!("{all_pass}, but some verdicts are unknown"), Tone::Doubtful),
        (None, 0) => (all_pass, Tone::Good),
        (None, 1) => (format!("1 of {artifacts} fails"), Tone::Bad),
        (None, _) => (format!("{} of {artifacts} fail", number(failing)), Tone::Bad),
    }
}

fn page(
    visit: &Visit,
    reading: &Reading,
    impact: Option<&Impact>,
    options: &ListOptions,
    label: &LabelKey,
) -> Markup {
    let Visit { links, params, .. } = visit;
    let (title, tone) = conclusion(reading, impact);
    let search = options.search.as_ref().map(|search| search.as_str().to_lowercase()).unwrap_or_default();
    let found = reading
        .round
        .artifacts
        .values()
        .filter(|artifact| artifact.row.name.as_str().to_lowercase().contains(&search));
    let found = found.sorted_by_key(|artifact| passes(reading, artifact)).collect_vec();
    let page_number = options.page.map_or(1, |page| page.get().into());
    let shown = found.chunks(PAGE_SIZE).nth(page_number - 1).unwrap_or_default();
    let other_page = |number: usize| links.artifact_list(&params.with("page", number));
    let content = html! {
        (verdict::header(tone, &title, &Markup::default()))
        @if reading.round.artifacts.is_empty() && params.is_empty() {
            div.card.stack {
                p { "Store what you ship as an artifact. This server then checks it whenever the fleet changes:" }
                (parts::copyable("the command", &html! { "gpufleet artifacts add trainer:1.4 docker://registry.example.com/trainer:1.4" }))
            }
        } @else {
            (form(visit))
            @if let Some(impact) = impact {
                (what_if::banner(&links.artifact_list(&params.without(&WHAT_IF))))
                (impact::lists(links, impact, &params.only(&WHAT_IF)))
            }
            (parts::section("pools", "Artifacts and pools", "Each cell leads to its causes, nodes and fixes.", &table(visit, reading, shown, label)))
            @if found.len() > PAGE_SIZE {
                p.pager {
                    span { "Page " (page_number) " of " (found.len().div_ceil(PAGE_SIZE)) }
                    @if page_number > 1 { a.button href=(other_page(page_number - 1)) { "Previous" } }
                    @if page_number * PAGE_SIZE < found.len() { a.button href=(other_page(page_number + 1)) { "Next" } }
                }
            }
        }
    };
    frame::page(visit, PageKind::Artifacts, &title, &content)
}

fn table(visit: &Visit, reading: &Reading, artifacts: &[&JudgedArtifact], label: &LabelKey) -> Markup {
    if artifacts.is_empty() {
        return html! { p.card.quiet { "No artifact matches." } };
    }
    let pools_of = |artifact: &&JudgedArtifact| {
        let judged = artifact.judged().filter(|_| reading.is_current(artifact));
        judged.map(|(check, standing)| check.pools(standing, label)).unwrap_or_default()
    };
    let pools = artifacts.iter().map(pools_of).collect_vec();
    let all_values: BTreeSet<_> = pools.iter().flat_map(|pools| pools.keys()).collect();
    let values = all_values.iter().copied().take(POOLS_SHOWN).collect_vec();
    let no_label = format!("no {label}");
    let headings = values.iter().map(|value| value.as_ref().map_or(no_label.as_str(), LabelValue::as_str));
    let headings = ["Artifact", "All nodes"].into_iter().chain(headings).collect_vec();
    let change = visit.params.only(&WHAT_IF);
    let rows = html! {
        @for (artifact, pools) in artifacts.iter().zip(&pools) {
            @let address = |selector: &str| visit.links.artifact(&artifact.row.name, &change.with("selector", selector));
            tr {
                th scope="row" { a href=(address("")) { (artifact.row.name) } }
                td.whole { a href=(address("")) { (overall(reading, artifact)) } }
                @for value in &values {
                    td.whole {
                        @match pools.get(*value) {
                            Some(counts) => a href=(address(&selector_of(label, value.as_ref()))) { (badge(counts)) },
                            None if reading.is_current(artifact) => span.muted { "not chosen" },
                            None => span.muted { "unknown" },
                        }
                    }
                }
            }
        }
    };
    html! {
        div.card.flush { (parts::table("Artifacts by pool", &headings, &rows)) }
        @if all_values.len() > POOLS_SHOWN {
            p.aside { "Only the first " (POOLS_SHOWN) " of " (counted(all_values.len(), "pool")) " have a column. \"All nodes\" counts every pool." }
        }
    }
}

fn selector_of(label: &LabelKey, value: Option<&LabelValue>) -> String {
    value.map_or_else(|| format!("!{label}"), |value| Selector::of_label(label, value).to_string())
}

fn overall(reading: &Reading, artifact: &JudgedArtifact) -> Markup {
    html! {
        @match artifact.standing.as_deref().filter(|_| reading.is_current(artifact)) {
            None => span.badge.warn { "not current" },
            Some(standing) if !standing.ok && standing.nodes.fails == 0 => span.badge.bad title=(standing.message()) { "fails" },
            Some(standing) => (badge(&standing.nodes)),
        }
    }
}

fn badge(counts: &NodeCounts) -> Markup {
    let is_doubt = counts.fails == 0 && counts.unknown > 0;
    let is_good = counts.fails + counts.unknown == 0 && counts.runs > 0;
    html! { span.badge.bad[counts.fails > 0].warn[is_doubt].good[is_good] { (counts) } }
}
