//! Writes warnings, refusals and errors to standard error, each with its code if it has one.

use std::fmt::{self, Display};

use gpufleet_api::ClientError;
use gpufleet_compat::internal::{Code, Phrase};
use gpufleet_compat::{CheckError, Finding, Refusal, WhatIfError};

use crate::message_form::{self, Level, MessageForm};
use crate::output::{self, printable};
use crate::wording::with_flags;

/// A refusal in the command's words. As an error it keeps its code.
#[derive(Debug)]
pub(crate) struct Refused(pub(crate) Refusal);

impl Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", worded(self.0.phrase()), self.0.code)
    }
}

impl std::error::Error for Refused {}

pub(crate) fn warning(message: impl Display) {
    write(Level::Warning, None, message);
}

pub(crate) fn finding(finding: &Finding) {
    let message = format!("{} ({})", worded(&finding.phrase()), finding.code);
    write(Level::Warning, Some(&finding.code), message);
}

pub(crate) fn refusal(refused: &Refused) {
    write(Level::Refusal, Some(refused.0.code), refused);
}

pub(crate) fn error(error: &anyhow::Error) {
    write(Level::Error, error.chain().find_map(code_of), format!("{error:#}"));
}

fn write(level: Level, code: Option<&str>, message: impl Display) {
    output::explain(&(message_form::line(level, code, &printable(message)) + "\n"));
}

/// JSON names parameters as the server's does, since a program's users may never see a flag.
fn worded(phrase: &Phrase) -> String {
    match MessageForm::chosen() {
        MessageForm::Text => with_flags(phrase),
        MessageForm::Json => phrase.to_string(),
    }
}

fn code_of<'a>(cause: &'a (dyn std::error::Error + 'static)) -> Option<&'a str> {
    if let Some(Refused(refusal)) = cause.downcast_ref() {
        return Some(refusal.code);
    }
    if let Some(ClientError::Refused(problem)) = cause.downcast_ref() {
        return Some(&problem.code);
    }
    // A server gives these this code, and a file answers as a server does.
    let is_invalid = cause.is::<CheckError>() || cause.is::<WhatIfError>();
    is_invalid.then_some(Code::InvalidBody.as_str())
}
