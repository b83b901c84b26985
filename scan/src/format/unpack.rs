//! Unpacks as little of an image's start as will do, in memory that does not depend on what the image claims.

use std::io::Read;

use anyhow::{Context, bail};
use gpufleet_compat::Compression;
use lz4_flex::block::DecompressError;
use zstd::zstd_safe::{DCtx, ResetDirective};

use crate::budget::UnpackBudget;

/// The most that is unpacked of one image.
const MAX_PREFIX: usize = 16 << 20;

/// A zstd frame header that asks for a window of `MAX_PREFIX`, and states no size or checksum.
const ZSTD_HEADER: [u8; 6] = [0x28, 0xb5, 0x2f, 0xfd, 0, (MAX_PREFIX.ilog2() as u8 - 10) << 3];

/// The start of an image.
pub(super) struct ImagePrefix<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) is_whole: bool,
}

/// The decoder and the buffer, which all images of a scan share.
pub(crate) struct Unpacker {
    zstd: DCtx<'static>,
    buffer: Vec<u8>,
}

impl Unpacker {
    pub(crate) fn new() -> Self {
        Self { zstd: DCtx::create(), buffer: Vec::new() }
    }

    /// As `prefix`, for a search: what was unpacked may be followed by zeros.
    ///
    /// A zstd stream yields nothing before its first block of 128 KiB is done, and a cubin tells enough much sooner.
    /// Given a small buffer, the decoder fills it and then gives up, which is several times as fast.
    pub(super) fn glance<'a>(
        &'a mut self,
        packed: &'a [u8],
        compression: Option<Compression>,
        is_enough: impl Fn(&[u8]) -> bool,
        budget: &mut UnpackBudget,
    ) -> anyhow::Result<ImagePrefix<'a>> {
        if compression != Some(Compression::Zstd) {
            return self.prefix(packed, compression, is_enough, budget);
        }
        for length in [8 << 10, 32 << 10] {
            budget.spend(length as u64)?;
            self.buffer.clear();
            self.buffer.resize(length, 0);
            match self.zstd.decompress(&mut self.buffer[..], packed) {
                Ok(whole) => return Ok(ImagePrefix { bytes: &self.buffer[..whole], is_whole: true }),
                Err(_) if is_enough(&self.buffer) => {
                    return Ok(ImagePrefix { bytes: &self.buffer, is_whole: false });
                }
                Err(_) => {}
            }
        }
        self.prefix(packed, compression, is_enough, budget)
    }

    /// Unpacks ever longer starts of `packed` until one `is_enough`, the image ends or the limit is reached.
    pub(super) fn prefix<'a>(
        &'a mut self,
        packed: &'a [u8],
        compression: Option<Compression>,
        is_enough: impl Fn(&[u8]) -> bool,
        budget: &mut UnpackBudget,
    ) -> anyhow::Result<ImagePrefix<'a>> {
        self.buffer.clear();
        let buffer = &mut self.buffer;
        let is_whole = match compression {
            None => return Ok(ImagePrefix { bytes: packed, is_whole: true }),
            Some(Compression::Lz4) => unpack_lz4(packed, buffer, is_enough),
            Some(Compression::Zlib) => {
                unpack_stream(flate2::bufread::ZlibDecoder::new(packed), buffer, is_enough)
            }
            Some(_) => unpack_zstd(&mut self.zstd, packed, buffer, is_enough),
        };
        let is_whole = is_whole.context("a compressed image is corrupt")?;
        budget.spend(self.buffer.len() as u64)?;
        Ok(ImagePrefix { bytes: &self.buffer, is_whole })
    }
}

fn prefix_lengths() -> impl Iterator<Item = usize> {
    (12..=MAX_PREFIX.ilog2()).map(|power| 1 << power)
}

/// Returns whether the image ended, as the two functions below do.
fn unpack_stream(
    mut source: impl Read,
    buffer: &mut Vec<u8>,
    is_enough: impl Fn(&[u8]) -> bool,
) -> anyhow::Result<bool> {
    for length in prefix_lengths() {
        let more = length - buffer.len();
        buffer.reserve_exact(more);
        let read = source.by_ref().take(more as u64).read_to_end(buffer)?;
        if read < more {
            return Ok(true);
        }
        if is_enough(buffer) {
            break;
        }
    }
    Ok(false)
}

/// An LZ4 block cannot be resumed. When the buffer is too small, it holds the sequences that fitted.
fn unpack_lz4(
    packed: &[u8],
    buffer: &mut Vec<u8>,
    is_enough: impl Fn(&[u8]) -> bool,
) -> anyhow::Result<bool> {
    for length in prefix_lengths() {
        buffer.resize(length, 0);
        match lz4_flex::block::decompress_into(packed, buffer) {
            Ok(whole) => {
                buffer.truncate(whole);
                return Ok(true);
            }
            Err(DecompressError::OutputTooSmall { .. }) if is_enough(buffer) => break,
            Err(DecompressError::OutputTooSmall { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(false)
}

/// A decoder allocates the window that a frame asks for, which for nvcc's is the whole image. No block of the
/// prefix can refer further back than the prefix is long, so the frame's header is replaced by one that asks for that.
fn unpack_zstd(
    context: &mut DCtx<'static>,
    packed: &[u8],
    buffer: &mut Vec<u8>,
    is_enough: impl Fn(&[u8]) -> bool,
) -> anyhow::Result<bool> {
    let Some([descriptor, rest @ ..]) = packed.strip_prefix(&ZSTD_HEADER[..4]) else {
        bail!("no zstd frame")
    };
    let blocks = rest.get(zstd_fields_length(*descriptor)..).context("no zstd blocks")?;
    context.reset(ResetDirective::SessionOnly).ok();
    let frame = ZSTD_HEADER.as_slice().chain(blocks);
    let decoder = zstd::stream::read::Decoder::with_context(frame, context).single_frame();
    unpack_stream(decoder, buffer, is_enough)
}

/// The length of the fields that follow a frame's descriptor: RFC 8878, 3.1.1.1.
fn zstd_fields_length(descriptor: u8) -> usize {
    let is_one_segment = descriptor >> 5 & 1 == 1;
    let window = if is_one_segment { 0 } else { 1 };
    let dictionary_id = [0, 1, 2, 4][usize::from(descriptor & 3)];
    let content_size = [usize::from(is_one_segment), 2, 4, 8][usize::from(descriptor >> 6)];
    window + dictionary_id + content_size
}
