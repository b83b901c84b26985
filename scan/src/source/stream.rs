//! Reads files that can only be read from start to end, as compressed ones are.

use std::fmt;
use std::io::{self, BufRead, Read, Write};
use std::ops::Deref;

use anyhow::{Context, ensure};

use crate::mapping::{self, Mapping};

/// Enough of a file's start to tell its format.
const HEAD_BYTES: u64 = 32;
/// A larger file never lies in the heap.
const MAX_HEAP_BYTES: u64 = 1 << 20;
/// The most that xz's own presets need.
const MAX_XZ_WINDOW_KIB: u32 = 96 << 10;

pub(super) fn read_head(source: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    source.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// Without its compression, if it has a known one.
pub(crate) fn unpacked<'a>(mut source: impl BufRead + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
    Ok(match source.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(source)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(source, true, MAX_XZ_WINDOW_KIB))
        }
        // A frame, or one of the frames that a decoder skips.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(source)?)
        }
        _ => Box::new(source),
    })
}

/// A fault of this machine, which says nothing about the file that was being read.
#[derive(Debug)]
pub(crate) struct TemporaryFileError;

impl fmt::Display for TemporaryFileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "cannot write to the temporary folder {}; set TMPDIR to another folder",
            std::env::temp_dir().display()
        )
    }
}

/// A member's bytes, taken out of its archive.
pub(crate) enum Extracted {
    InHeap(Vec<u8>),
    InTemporaryFile(Mapping),
}

impl Deref for Extracted {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::InHeap(bytes) => bytes,
            Self::InTemporaryFile(mapping) => mapping,
        }
    }
}

/// `size` is what the archive claims. One byte more is asked for, so that a checksum at the end is tested.
pub(super) fn extract(source: impl Read, size: u64) -> anyhow::Result<Extracted> {
    let mut source = source.take(size.saturating_add(1));
    let mut bytes = Vec::with_capacity(size.min(MAX_HEAP_BYTES) as usize + 1);
    let extracted = if size <= MAX_HEAP_BYTES {
        source.read_to_end(&mut bytes)?;
        Extracted::InHeap(bytes)
    } else {
        let mut file = tempfile::tempfile().context(TemporaryFileError)?;
        while source.by_ref().take(MAX_HEAP_BYTES).read_to_end(&mut bytes)? > 0 {
            file.write_all(&bytes).context(TemporaryFileError)?;
            mapping::passed(bytes.len());
            bytes.clear();
        }
        Extracted::InTemporaryFile(Mapping::of(&file).context(TemporaryFileError)?)
    };
    ensure!(extracted.len() as u64 == size, "it is not as long as its archive says");
    Ok(extracted)
}
