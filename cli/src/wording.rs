//! Says fixes in the command's terms: where the API has a parameter, the command has a flag of the same name.

use gpufleet_api::ClientError;
use gpufleet_compat::internal::{Code, Phrase};

pub(crate) fn with_flags(phrase: &Phrase) -> String {
    phrase.spelled(|parameter, value| {
        let flag = format!("--{}", parameter.replace('_', "-"));
        if value == "true" { flag } else { format!("{flag} {value}") }
    })
}

/// A server's refusal names the parameter that overrides it, so the flag is added by the refusal's code.
pub(crate) fn with_overriding_flag(mut error: ClientError) -> anyhow::Error {
    let ClientError::Refused(refusal) = &mut error else { return error.into() };
    let flag = match Code::parse(&refusal.code) {
        Some(Code::SnapshotExpired) => "--allow-stale",
        Some(Code::NothingListed | Code::PruneChangesPlan) => "--force",
        _ => return error.into(),
    };
    refusal.detail = format!("{} With this command, add {flag}.", refusal.detail);
    error.into()
}
