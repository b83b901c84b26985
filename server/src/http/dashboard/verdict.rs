//! A page's first line. Its sign is a tick only if nothing is failing, broken or unknown.

use maud::{Markup, Render, html};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tone {
    Good,
    /// The answer is yes, but it does not hold for every node.
    Doubtful,
    Bad,
}

pub(super) fn header(tone: Tone, line: impl Render, beside: &Markup) -> Markup {
    html! {
        header.verdict.warn[tone == Tone::Doubtful].bad[tone == Tone::Bad] { h1 { span { (line) } } (beside) }
    }
}

/// For a page that has no answer.
pub(super) fn refusal(line: &str) -> Markup {
    header(Tone::Bad, line, &Markup::default())
}
