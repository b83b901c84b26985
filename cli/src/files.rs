//! Reads the JSON files that users name.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;

const MAX_BYTES: u64 = 1 << 30;

/// `-` is standard input.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    let is_stdin = path == Path::new("-");
    let read = || {
        let too_large = "it is over the limit of 1 GiB";
        let mut bytes = Vec::new();
        if is_stdin {
            std::io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        } else {
            let file = File::open(path)?;
            let size = file.metadata()?.len();
            ensure!(size <= MAX_BYTES, too_large);
            bytes.reserve(size as usize);
            file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        }
        ensure!(bytes.len() as u64 <= MAX_BYTES, too_large);
        Ok(gpufleet_compat::from_json(&bytes)?)
    };
    read().with_context(|| if is_stdin { "standard input".to_owned() } else { path.display().to_string() })
}
