//! The one error of all values that are read from text.

/// A value that is in none of the accepted forms.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{value:?} is not {expected}")]
pub struct ParseError {
    value: String,
    expected: String,
}

impl ParseError {
    pub(crate) fn new(value: &str, expected: impl Into<String>) -> Self {
        Self { value: shorten(value, 80), expected: expected.into() }
    }
}

/// Keeps an error about a huge input small.
pub(crate) fn shorten(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
