//! What needs attention, with its mends.

use gpufleet_compat::{ProblemGroup, Problems, Severity};
use maud::{Markup, html};

use super::parts::{self, counted};
use super::visit::Links;

/// The worst ones. The rest are folded, so that they do not bury what follows.
const UNFOLDED: usize = 8;

pub(super) fn section(links: &Links, Problems { problems, unreported, .. }: &Problems) -> Markup {
    let (worst, rest) = problems.split_at(problems.len().min(UNFOLDED));
    let content = html! {
        @if problems.is_empty() {
            p.card.quiet { "No problem is known." }
        } @else {
            div.card {
                (list(worst, Some(links)))
                @if !rest.is_empty() {
                    details #more-problems { summary { (counted(rest.len(), "more problem")) } (list(rest, Some(links))) }
                }
            }
        }
        @if unreported.count > 0 {
            p.aside { span { "Library hazards are unknown where no agent has reported libraries: " (parts::node_set(links, unreported)) } }
        }
    };
    parts::section("problems", "Problems", "", &content)
}

/// Without `links`, the nodes go unnamed.
pub(super) fn list(problems: &[ProblemGroup], links: Option<&Links>) -> Markup {
    html! {
        ul.problems {
            @for problem in problems {
                li {
                    span.badge.bad[problem.severity == Severity::Broken].warn[problem.severity == Severity::Hazard] { (problem.severity) }
                    div {
                        p { (parts::sentence(&problem.message)) " " code.tag { (problem.code) } }
                        (parts::mend(problem.fix.as_deref()))
                        @for (label, places) in [("In", &problem.environments), ("Files", &problem.paths)] {
                            @if !places.is_empty() { p.places { (label) ":" @for place in places { " " code { (place) } } } }
                        }
                        @if let Some(links) = links { (parts::node_set(links, &problem.nodes)) }
                    }
                }
            }
        }
    }
}
