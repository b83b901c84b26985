//! Why an artifact does not run: who is at fault, where, and the fix.

use gpufleet_compat::{Cause, Verdict};
use itertools::Itertools;
use maud::{Markup, html};

use super::parts;
use super::visit::Links;

const CULPRITS_SHOWN: usize = 3;

fn culprits(cause: &Cause) -> String {
    let names =
        cause.packages.iter().cloned().chain(cause.files.iter().map(ToString::to_string)).collect_vec();
    match names.len().saturating_sub(CULPRITS_SHOWN) {
        _ if names.is_empty() => "The nodes".to_owned(),
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..CULPRITS_SHOWN].join(", ")),
    }
}

pub(super) fn list<'a>(links: &Links, causes: impl IntoIterator<Item = &'a Cause>) -> Markup {
    html! {
        ul.problems {
            @for cause in causes {
                @let is_doubt = cause.passes && cause.verdict == Verdict::Unknown;
                li {
                    span.badge.bad[!cause.passes].warn[is_doubt] { (cause.verdict_word()) }
                    div {
                        p.cause {
                            b { (culprits(cause)) } ": " (parts::sentence(&cause.message))
                            @if let Some(code) = &cause.code { " " code.tag { (code) } }
                        }
                        (parts::node_set(links, &cause.nodes))
                        (parts::fix(cause.fix.as_deref()))
                        @if let Some(reason) = &cause.accepted { p.fix { b { "The policy accepts it: " } (reason) } }
                    }
                }
            }
        }
    }
}
