//! A blob's bytes, taken up again where a connection was cut.

use std::io::{self, Read};
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::blocking::Response;
use reqwest::header::CONTENT_RANGE;

/// Cuts in a row that brought no new byte.
const MAX_FRUITLESS_CUTS: u32 = 5;
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct ResumingBlob<F> {
    /// Asks for the blob from this byte on.
    fetch_from: F,
    response: Response,
    size: u64,
    /// How much has been handed on.
    position: u64,
    /// How much of that the response has again, since its registry serves no ranges.
    repeated: u64,
    fruitless_cuts: u32,
}

impl<F: Fn(u64) -> anyhow::Result<Response>> ResumingBlob<F> {
    pub(super) fn open(fetch_from: F, size: u64) -> anyhow::Result<Self> {
        let response = fetch_from(0)?;
        Ok(Self { fetch_from, response, size, position: 0, repeated: 0, fruitless_cuts: 0 })
    }

    fn resume(&mut self) -> anyhow::Result<()> {
        self.fruitless_cuts += 1;
        anyhow::ensure!(self.fruitless_cuts <= MAX_FRUITLESS_CUTS, "the registry sent no more data");
        std::thread::sleep(PAUSE * (self.fruitless_cuts - 1));
        self.response = (self.fetch_from)(self.position)?;
        let start = match self.response.status() {
            StatusCode::PARTIAL_CONTENT => range_start(&self.response),
            _ => Some(0),
        };
        let repeated = start.and_then(|start| self.position.checked_sub(start));
        self.repeated = repeated
            .ok_or_else(|| anyhow::anyhow!("the registry sent a different part than the requested one"))?;
        Ok(())
    }

    fn read_new(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.repeated -= io::copy(&mut self.response.by_ref().take(self.repeated), &mut io::sink())?;
        self.response.read(buffer)
    }
}

/// Of `bytes 100-199/200`.
fn range_start(response: &Response) -> Option<u64> {
    let range = response.headers().get(CONTENT_RANGE)?.to_str().ok()?;
    range.strip_prefix("bytes ")?.split('-').next()?.parse().ok()
}

impl<F: Fn(u64) -> anyhow::Result<Response>> Read for ResumingBlob<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.read_new(buffer) {
                Ok(length @ 1..) => {
                    self.position += length as u64;
                    self.fruitless_cuts = 0;
                    return Ok(length);
                }
                _ if self.position >= self.size || buffer.is_empty() => return Ok(0),
                _ => self.resume().map_err(|error| {
                    io::Error::other(format!(
                        "it is cut after {} of its {} bytes: {error:#}",
                        self.position, self.size
                    ))
                })?,
            }
        }
    }
}
