//! Reads files that can only be read from start to end, as compressed ones are.

use std::fs::File;
use std::io::{BufWriter, Read};

use anyhow::Context;

/// Enough of a file's start to tell its format.
const HEAD_BYTES: u64 = 32;

pub(super) fn read_head(source: impl Read) -> std::io::Result<Vec<u8>> {
    let mut head = Vec::new();
    source.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// A temporary file, so that a large library never lies in the heap.
pub(super) fn copy_to_temporary_file(mut source: impl Read) -> anyhow::Result<File> {
    let file = tempfile::tempfile().context("no temporary file")?;
    let mut writer = BufWriter::with_capacity(1 << 20, file);
    std::io::copy(&mut source, &mut writer)?;
    Ok(writer.into_inner()?)
}
