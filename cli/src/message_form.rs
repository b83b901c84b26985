//! The form of the lines on standard error: text for a person, or JSON for a program that runs the command.

use std::sync::OnceLock;

use serde::Serialize;
use serde_json::json;

static CHOSEN: OnceLock<MessageForm> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum MessageForm {
    Text,
    Json,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Note,
    Warning,
    /// Why the answer is no.
    Refusal,
    /// Why there is no answer.
    Error,
}

impl MessageForm {
    /// Holds for the rest of the process.
    pub(crate) fn choose(self) {
        CHOSEN.get_or_init(|| self);
    }

    pub(crate) fn chosen() -> Self {
        CHOSEN.get().copied().unwrap_or(Self::Text)
    }
}

/// One line, without its end. Only JSON shows `code` apart from `message`.
pub(crate) fn line(level: Level, code: Option<&str>, message: &str) -> String {
    match (MessageForm::chosen(), level) {
        (MessageForm::Json, _) => json!({"level": level, "code": code, "message": message}).to_string(),
        (MessageForm::Text, Level::Note | Level::Refusal) => format!("gpufleet: {message}"),
        (MessageForm::Text, Level::Warning) => format!("gpufleet: warning: {message}"),
        (MessageForm::Text, Level::Error) => format!("gpufleet: error: {message}"),
    }
}

pub(crate) fn note(message: &str) -> String {
    line(Level::Note, None, message)
}
