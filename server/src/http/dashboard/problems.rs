//! What needs attention, with its fixes.

use gpufleet_compat::{ProblemGroup, Problems, Severity};
use maud::{Markup, Render, html};

use super::parts::{self, counted};
use super::visit::Visit;

/// The worst ones. The rest are folded, so that they do not bury what follows.
const UNFOLDED: usize = 8;

pub(super) fn section(visit: &Visit, Problems { problems, unreported, .. }: &Problems) -> Markup {
    let (worst, rest) = problems.split_at(problems.len().min(UNFOLDED));
    let content = html! {
        @if problems.is_empty() {
            p.card.quiet { "No problem is known." }
        } @else {
            div.card {
                (list(worst, Some(visit)))
                @if !rest.is_empty() {
                    details #more-problems {
                        summary { (counted(rest.len(), "more problem")) }
                        (list(rest, Some(visit)))
                    }
                }
            }
        }
        @if unreported.count > 0 {
            p.aside {
                span {
                    "No agent has reported the libraries of these nodes, so their hazards are unknown: "
                    (parts::node_set(&visit.links, unreported))
                }
            }
        }
    };
    parts::section("problems", "Problems", "", &content)
}

/// Without a `visit`, the nodes go unnamed.
pub(super) fn list(problems: &[ProblemGroup], visit: Option<&Visit>) -> Markup {
    html! {
        ul.problems {
            @for problem in problems {
                li {
                    (badge(problem.severity, problem.severity.to_string()))
                    div {
                        p { (parts::sentence(&problem.message)) " " code.tag { (problem.code) } }
                        @if let Some(visit) = visit { p { (parts::node_set(&visit.links, &problem.nodes)) } }
                        (parts::fix(problem.fix.as_deref()))
                        (places("In", &problem.environments))
                        (places("Files", &problem.paths))
                    }
                }
            }
        }
    }
}

fn places(label: &str, places: &[String]) -> Markup {
    html! {
        @if !places.is_empty() {
            p.places { (label) ":" @for place in places { " " code { (place) } } }
        }
    }
}

pub(super) fn badge(severity: Severity, text: impl Render) -> Markup {
    html! { span.badge.bad[severity == Severity::Broken].warn[severity == Severity::Hazard] { (text) } }
}
