//! Reads one layer on three threads: one fetches and hashes, one unpacks, and the caller's takes the tar archive.

use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ScopedJoinHandle};

use anyhow::{Context, anyhow, ensure};

use crate::image::digest::VerifyingReader;
use crate::image::progress::LayerProgress;
use crate::image::store::Layer;
use crate::source::{pipe, unpacked};

/// What may follow a tar archive's last member. Writers pad with some kilobytes of zeros.
const MAX_PADDING_BYTES: u64 = 64 << 20;

/// A blob that reports its progress, and ends early once another layer has failed.
pub(super) struct WatchedBlob<'a> {
    pub(super) source: Box<dyn Read + Send + 'a>,
    pub(super) progress: &'a dyn LayerProgress,
    pub(super) has_failed: &'a AtomicBool,
}

impl Read for WatchedBlob<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_failed.load(Ordering::Relaxed) {
            return Err(io::Error::other("another layer has failed"));
        }
        let length = self.source.read(buffer)?;
        self.progress.advance(length as u64);
        Ok(length)
    }
}

/// Succeeds only if `read` does, and all of the layer has its digest.
pub(super) fn stream_layer(
    blob: WatchedBlob<'_>,
    layer: &Layer,
    read: impl FnOnce(&mut dyn Read) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (blob_writer, blob_reader) = pipe();
    let (tar_writer, mut tar) = pipe();
    thread::scope(|scope| {
        let fetching = thread::Builder::new().spawn_scoped(scope, move || match layer.is_digest_of_tar {
            true => blob_writer.fill_from(blob),
            false => blob_writer.fill_from(VerifyingReader::new(blob, &layer.digest, Some(layer.size))),
        })?;
        let unpacking = thread::Builder::new().spawn_scoped(scope, move || {
            let source = unpacked(blob_reader)?;
            match layer.is_digest_of_tar {
                true => tar_writer.fill_from(VerifyingReader::new(source, &layer.digest, None)),
                false => tar_writer.fill_from(source),
            }
        })?;
        let scanned = read(&mut tar).and_then(|()| read_padding(&mut tar));
        drop(tar);
        // A stage's failure is also that of the stages after it, so the first has the cause.
        let unpacked = outcome(unpacking).context("it is damaged");
        let is_verified = outcome(fetching)?;
        unpacked.and(scanned)?;
        ensure!(is_verified, "it has more data after the end of its compressed data");
        Ok(())
    })
}

pub(super) fn verify_layer(blob: WatchedBlob<'_>, layer: &Layer) -> anyhow::Result<()> {
    if layer.is_digest_of_tar {
        return stream_layer(blob, layer, |tar| Ok(io::copy(tar, &mut io::sink()).map(drop)?));
    }
    let verifying = VerifyingReader::new(blob, &layer.digest, Some(layer.size));
    io::copy(&mut io::BufReader::with_capacity(1 << 18, verifying), &mut io::sink())?;
    Ok(())
}

fn read_padding(tar: &mut impl Read) -> anyhow::Result<()> {
    let length = io::copy(&mut tar.take(MAX_PADDING_BYTES), &mut io::sink())?;
    ensure!(length < MAX_PADDING_BYTES, "it has more data after the end of its tar archive");
    Ok(())
}

fn outcome(thread: ScopedJoinHandle<'_, io::Result<bool>>) -> anyhow::Result<bool> {
    Ok(thread.join().map_err(|_| anyhow!("a reader has crashed"))??)
}
