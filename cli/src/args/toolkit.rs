//! The value of `--toolkit`.

use std::str::FromStr;

use gpufleet_compat::{ParseError, Toolkit};

use crate::nvcc;

#[derive(Clone, Copy)]
pub(crate) enum ToolkitArg {
    Auto,
    Given(Toolkit),
}

impl ToolkitArg {
    pub(crate) fn resolve(self) -> anyhow::Result<Toolkit> {
        match self {
            Self::Auto => nvcc::local_toolkit(),
            Self::Given(toolkit) => Ok(toolkit),
        }
    }
}

impl FromStr for ToolkitArg {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text.trim().eq_ignore_ascii_case("auto") { Ok(Self::Auto) } else { text.parse().map(Self::Given) }
    }
}
