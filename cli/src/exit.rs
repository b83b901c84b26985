//! The exit statuses, which pipelines depend on.

use std::process::ExitCode;

/// The status of a command that could not answer. clap gives bad arguments the same.
pub(crate) const ERROR: u8 = 2;

/// The status of a command that answered.
#[derive(Clone, Copy)]
pub(crate) enum ExitStatus {
    Yes = 0,
    No = 1,
}

impl ExitStatus {
    pub(crate) fn yes_if(condition: bool) -> Self {
        if condition { Self::Yes } else { Self::No }
    }
}

impl From<ExitStatus> for ExitCode {
    fn from(status: ExitStatus) -> Self {
        Self::from(status as u8)
    }
}
