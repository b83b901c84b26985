//! A library's version as it is reported: dotted, as the library's own integer, or both.

use gpufleet_compat::LibraryVersion;
use gpufleet_compat::internal::ReportedLibrary;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Hash, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) dotted: Option<LibraryVersion>,
    pub(crate) code: Option<u32>,
}

impl Version {
    pub(crate) fn new(parts: &[u32], code: Option<u32>) -> Self {
        Self { dotted: parts.iter().join(".").parse().ok(), code }
    }

    /// For the libraries that have only an integer.
    pub(crate) fn from_code(library: ReportedLibrary, code: u32) -> Self {
        let parts = match (library, code) {
            (ReportedLibrary::Cudart, _) => vec![code / 1000, code % 1000 / 10],
            (ReportedLibrary::Hip | ReportedLibrary::Hiprtc, _) => {
                vec![code / 10_000_000, code / 100_000 % 100, code % 100_000]
            }
            (_, 10_000..) => vec![code / 10_000, code / 100 % 100, code % 100],
            // Before 13 the integer is a counter that several releases share.
            (ReportedLibrary::Cupti, _) => Vec::new(),
            _ => vec![code / 1000, code / 100 % 10, code % 100],
        };
        Self::new(&parts, Some(code))
    }
}
