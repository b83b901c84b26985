//! The form that asks the question. Its fields are the parameters of `/fleet/targets`.

use gpufleet_compat::{Coverage, Features, Format, PtxChoice, Toolkit, Vendor};
use maud::{Markup, html};

use super::page_query::PageQuery;
use super::visit::Visit;

/// The form's id, for a field that stands elsewhere on the page.
pub(super) const FORM: &str = "controls";
const RARE: [&str; 7] =
    ["vendor", "host_arch", "seen_within", "llvm", "ptx", "allow_incomplete", "allow_stale"];

/// `more` stands below the plan's own fields.
pub(super) fn form(Visit { links, params, is_stale, .. }: &Visit, more: &Markup) -> Markup {
    html! {
        form.card.controls id=(FORM) action=(links.root()) data-live autocomplete="off" aria-label="What to plan for" {
            div.fields {
                (text(params, "selector", "Selector", "pool=train,zone in (a,b)"))
                (choice(params, "toolkit", "CUDA toolkit", "automatic", Toolkit::released().rev()))
                (switch(params, "features", "Features", Features::WORDS))
                (switch(params, "coverage", "Coverage", Coverage::WORDS))
                (actions("Apply", links.root()))
            }
            details #more open[!params.only(&RARE).is_empty()] {
                summary { "More options" }
                div.fields {
                    (choice(params, "vendor", "Vendor", "any", Vendor::WORDS))
                    (text(params, "host_arch", "Host architecture", "x86_64"))
                    (text(params, "seen_within", "Seen within", "7d"))
                    (text(params, "llvm", "LLVM", "20"))
                    (choice(params, "ptx", "Embedded PTX", "default", PtxChoice::WORDS))
                    (checkbox(params, "allow_incomplete", "Allow an incomplete plan"))
                    @if *is_stale || !params.get("allow_stale").is_empty() {
                        (checkbox(params, "allow_stale", "Allow a stale answer"))
                    }
                }
                p.muted { "These options change only the plan. The selector applies to the whole page." }
            }
            (more)
            @for name in ["format", "amd_format"] {
                input type="hidden" name=(name) value=[params.get(name).parse::<Format>().ok()];
            }
        }
    }
}

/// The buttons of a form whose answer the script fetches. The script shows the note while the two differ.
pub(super) fn actions(verb: &str, reset: &str) -> Markup {
    html! {
        div.actions {
            button #apply .primary { (verb) }
            a #reset .button data-live href=(reset) { "Reset" }
        }
        p #unapplied hidden { "The answer below is out of date. Press " (verb) " to update it." }
    }
}

/// A link that sets one field of the form. The script keeps the others as they stand, also if not yet applied.
pub(super) fn setting(
    Visit { links, params, .. }: &Visit,
    name: &str,
    value: impl ToString,
    text: &str,
) -> Markup {
    html! { a data-sets=(name) href=(links.overview(&params.with(name, value))) { (text) } }
}

pub(super) fn text(params: &PageQuery, name: &str, label: &str, example: &str) -> Markup {
    html! {
        div.field.(name) {
            label for=(name) { (label) }
            input id=(name) name=(name) value=(params.get(name)) placeholder=(example)
                autocomplete="off" autocapitalize="none" spellcheck="false";
        }
    }
}

/// A value that is not among the choices is shown too, so that the form never says other than the address.
pub(super) fn choice(
    params: &PageQuery,
    name: &str,
    label: &str,
    unset: &str,
    values: impl IntoIterator<Item = impl ToString>,
) -> Markup {
    let current = params.get(name);
    let mut values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    if !current.is_empty() && !values.iter().any(|value| value == current) {
        values.insert(0, current.to_owned());
    }
    html! {
        div.field.(name) {
            label for=(name) { (label) }
            select id=(name) name=(name) form=(FORM) {
                option value="" { (unset) }
                @for value in &values { option value=(value) selected[value == current] { (value) } }
            }
        }
    }
}

/// The first of `words` is the default, which stays out of the address.
fn switch(params: &PageQuery, name: &str, label: &str, words: &[&str]) -> Markup {
    let current = words.iter().position(|word| word.eq_ignore_ascii_case(params.get(name))).unwrap_or(0);
    html! {
        fieldset.field.(name) {
            legend { (label) }
            div.switch {
                @for (index, word) in words.iter().enumerate() {
                    label {
                        input type="radio" id={ (name) "-" (word) } name=(name)
                            value=(if index == 0 { "" } else { word }) checked[index == current];
                        span { (word) }
                    }
                }
            }
        }
    }
}

fn checkbox(params: &PageQuery, name: &str, label: &str) -> Markup {
    html! {
        label.check {
            input type="checkbox" id=(name) name=(name) value="true" checked[params.get(name) == "true"];
            (label)
        }
    }
}
