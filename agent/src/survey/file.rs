//! Files as the survey sees them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gpufleet_compat::{DriverVersion, Text};
use serde::{Deserialize, Serialize};

use super::trust::Trust;
use crate::paths::{file_name, path_text};

/// A library or program. Replacing or rewriting it changes this value.
#[derive(Clone, Hash, Serialize, Deserialize)]
pub(crate) struct HostFile {
    /// As programs name it.
    pub(crate) path: PathBuf,
    /// With links resolved.
    pub(crate) real: PathBuf,
    /// Whether the agent may run it.
    pub(crate) is_trusted: bool,
    /// The inode, the size, and the modification time's seconds and nanoseconds.
    stamp: (u64, u64, i64, i64),
}

impl HostFile {
    /// `None` for a dangling link, or anything but a plain file.
    pub(super) fn at(path: &Path, trust: &Trust) -> Option<Self> {
        let real = path.canonicalize().ok()?;
        let file = real.metadata().ok().filter(std::fs::Metadata::is_file)?;
        // Not the change time, which moves whenever uv or conda links the file into another environment.
        let stamp = (file.ino(), file.size(), file.mtime(), file.mtime_nsec());
        let is_trusted = trust.allows_file(path, &real);
        Some(Self { path: path.into(), real, is_trusted, stamp })
    }

    /// Of a libcuda. WSL's and Jetson's file is libcuda.so.1.1, which is no driver version.
    pub(crate) fn version_in_name(&self) -> Option<DriverVersion> {
        let suffix = file_name(&self.real).strip_prefix("libcuda.so.")?;
        parse_driver_version(suffix)
    }

    pub(crate) fn text(&self) -> Text {
        path_text(&self.path)
    }
}

/// A driver's major has three digits or more, which tells its version from other numbers.
pub(super) fn parse_driver_version(text: &str) -> Option<DriverVersion> {
    let (major, _) = text.split_once('.')?;
    if major.len() < 3 {
        return None;
    }
    text.parse().ok()
}
