//! Words for a person in which parameters stay data. The API spells one as `ptx=highest`, and the command as
//! `--ptx highest`.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A piece of a fix: plain words, or a parameter to set.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct FixPart {
    /// The piece, as it stands in `fix`.
    #[schema(example = "ptx=highest")]
    text: String,
    /// The parameter; absent for plain words.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(example = "ptx")]
    parameter: Option<String>,
    /// The value to give it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(example = "highest")]
    value: Option<String>,
}

impl FixPart {
    /// For the OpenAPI document.
    pub(crate) fn example() -> Vec<Self> {
        Phrase::of("Allow PTX with ").parameter("ptx", "highest").0
    }
}

/// Words and parameters. Its `Display` is the API's spelling.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Phrase(Vec<FixPart>);

impl Phrase {
    pub(crate) fn of(text: impl Into<String>) -> Self {
        Self::default().text(text)
    }

    pub(crate) fn text(self, text: impl Into<String>) -> Self {
        self.with_part(FixPart { text: text.into(), parameter: None, value: None })
    }

    pub(crate) fn parameter(self, name: &str, value: impl Display) -> Self {
        let text = format!("{name}={value}");
        self.with_part(FixPart { text, parameter: Some(name.to_owned()), value: Some(value.to_string()) })
    }

    pub(crate) fn then(self, other: Self) -> Self {
        other.0.into_iter().fold(self, Self::with_part)
    }

    fn with_part(mut self, part: FixPart) -> Self {
        match self.0.last_mut() {
            Some(last) if last.parameter.is_none() && part.parameter.is_none() => {
                last.text.push_str(&part.text)
            }
            _ => self.0.push(part),
        }
        self
    }

    pub(crate) fn join(phrases: impl IntoIterator<Item = Self>, separator: &str) -> Self {
        phrases.into_iter().reduce(|joined, next| joined.text(separator).then(next)).unwrap_or_default()
    }

    pub(crate) fn capitalised(mut self) -> Self {
        if let Some(letter) = self.0.first_mut().and_then(|part| part.text.get_mut(..1)) {
            letter.make_ascii_uppercase();
        }
        self
    }

    /// The words, with each parameter and its value as `spell` writes them.
    pub fn spelled(&self, spell: impl Fn(&str, &str) -> String) -> String {
        let spell_part = |part: &FixPart| match (&part.parameter, &part.value) {
            (Some(parameter), Some(value)) => spell(parameter, value),
            _ => part.text.clone(),
        };
        self.0.iter().map(spell_part).collect()
    }
}

impl Display for Phrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| f.write_str(&part.text))
    }
}

/// A phrase as an answer carries it, in the fields `fix` and `fix_parts`.
pub(crate) struct WordedFix {
    pub(crate) text: Option<String>,
    /// Empty unless one of them is a parameter.
    pub(crate) parts: Vec<FixPart>,
}

impl From<Phrase> for WordedFix {
    fn from(phrase: Phrase) -> Self {
        let text = (!phrase.0.is_empty()).then(|| phrase.to_string());
        let has_parameter = phrase.0.iter().any(|part| part.parameter.is_some());
        Self { text, parts: if has_parameter { phrase.0 } else { Vec::new() } }
    }
}

impl WordedFix {
    /// The phrase that an answer's two fields hold.
    pub(crate) fn phrase(text: Option<&str>, parts: &[FixPart]) -> Option<Phrase> {
        let text = text?;
        let of_parts = Phrase(parts.to_vec());
        // `fix` is public, so a program may have changed it.
        Some(if of_parts.to_string() == text { of_parts } else { Phrase::of(text) })
    }
}
