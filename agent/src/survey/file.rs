//! Files as the survey sees them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gpufleet_compat::{DriverVersion, Text};
use serde::{Deserialize, Serialize};

use super::trust::Trust;

/// A library or program. Replacing or rewriting it changes this value.
#[derive(Clone, Hash, Serialize, Deserialize)]
pub(crate) struct File {
    /// As programs name it.
    pub(crate) path: PathBuf,
    /// With links resolved.
    pub(crate) real: PathBuf,
    /// Whether the agent may run it.
    pub(crate) is_trusted: bool,
    stamp: (u64, u64, i64, i64),
}

impl File {
    /// `None` for a dangling link, or anything but a plain file.
    pub(super) fn at(path: &Path, trust: &Trust) -> Option<Self> {
        let real = path.canonicalize().ok()?;
        let file = real.metadata().ok().filter(std::fs::Metadata::is_file)?;
        // Not the change time, which moves whenever uv or conda links the file into another environment.
        let stamp = (file.ino(), file.size(), file.mtime(), file.mtime_nsec());
        Some(Self { path: path.into(), is_trusted: trust.allows_file(path, &real), real, stamp })
    }

    /// Of a libcuda. WSL's and Jetson's file is libcuda.so.1.1, which is no driver version.
    pub(crate) fn version_in_name(&self) -> Option<DriverVersion> {
        let suffix = file_name(&self.real).strip_prefix("libcuda.so.")?;
        (suffix.find('.') >= Some(3)).then(|| suffix.parse().ok())?
    }

    pub(crate) fn text(&self) -> Text {
        path_text(&self.path)
    }
}

pub(crate) fn path_text(path: &Path) -> Text {
    Text::lossy(&path.to_string_lossy())
}

pub(crate) fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Those whose name begins with one of `prefixes`, sorted; none if `dir` cannot be read.
pub(super) fn entries_named(dir: &Path, prefixes: &[&str]) -> Vec<PathBuf> {
    let is_wanted = |name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let all = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths: Vec<_> = all
        .filter(|entry| is_wanted(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

pub(crate) fn entries(dir: &Path) -> Vec<PathBuf> {
    entries_named(dir, &[""])
}
