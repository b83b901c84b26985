//! The files of `--state-dir`. Losing one loses only a saving: a probe, an enrolment, or the sending of a
//! whole report.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Without a state folder it holds nothing.
pub(super) struct StateFile(Option<PathBuf>);

impl StateFile {
    pub(super) fn new(dir: Option<&Path>, name: &str) -> Self {
        Self(dir.map(|dir| dir.join(name)))
    }

    pub(super) fn read<T: DeserializeOwned>(&self) -> Option<T> {
        let path = self.0.as_ref()?;
        let json = std::fs::read(path).ok()?;
        serde_json::from_slice(&json).ok()
    }

    pub(super) fn write(&self, value: &impl Serialize) {
        let Some(path) = &self.0 else { return };
        if let Err(error) = replace_file(path, value) {
            tracing::warn!("cannot write {}: {error}", path.display());
        }
    }
}

fn replace_file(path: &Path, value: &impl Serialize) -> std::io::Result<()> {
    let json = serde_json::to_vec(value)?;
    let dir = path.parent().unwrap_or(path);
    std::fs::create_dir_all(dir)?;
    // Only its owner can read such a file, and it appears whole.
    let new = tempfile::NamedTempFile::new_in(dir)?;
    std::fs::write(&new, json)?;
    new.as_file().sync_all()?;
    new.persist(path)?;
    Ok(())
}
