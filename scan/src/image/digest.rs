//! The names of blobs, and the proof that bytes are the ones named.

use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

use anyhow::{bail, ensure};
use serde::Deserialize;
use sha2::{Digest as _, Sha256, Sha512};

/// `sha256:` or `sha512:` and the digits of that hash. Nothing else gets in, so it is safe in a path or a URL.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

impl Digest {
    /// Their SHA-256.
    pub fn of(bytes: &[u8]) -> Self {
        let mut hasher = Hasher::Sha256(Sha256::new());
        hasher.update(bytes);
        hasher.finish()
    }

    /// Fails unless it names these bytes.
    pub fn verify(&self, bytes: &[u8]) -> anyhow::Result<()> {
        io::copy(&mut VerifyingReader::new(bytes, self, None), &mut io::sink())?;
        Ok(())
    }

    /// The algorithm and the digits.
    pub(super) fn parts(&self) -> (&str, &str) {
        self.0.split_once(':').unwrap_or_default()
    }

    /// As Docker shows it.
    pub(super) fn short(&self) -> &str {
        &self.parts().1[..12]
    }
}

impl FromStr for Digest {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (length, digits) = match text.split_once(':') {
            Some(("sha256", digits)) => (64, digits),
            Some(("sha512", digits)) => (128, digits),
            _ => bail!("a digest must start with sha256: or sha512:"),
        };
        let is_hex = digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        ensure!(is_hex && digits.len() == length, "a digest must end in {length} of the digits 0-9 and a-f");
        Ok(Self(text.to_owned()))
    }
}

impl TryFrom<String> for Digest {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone)]
enum Hasher {
    Sha256(Sha256),
    Sha512(Sha512),
}

impl Hasher {
    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha256(hasher) => hasher.update(bytes),
            Self::Sha512(hasher) => hasher.update(bytes),
        }
    }

    fn finish(self) -> Digest {
        Digest(match self {
            Self::Sha256(hasher) => format!("sha256:{}", hex::encode(hasher.finalize())),
            Self::Sha512(hasher) => format!("sha512:{}", hex::encode(hasher.finalize())),
        })
    }
}

/// Gives an error in place of the end, unless the bytes were those of the digest.
pub(super) struct VerifyingReader<'a, R> {
    source: R,
    hasher: Hasher,
    digest: &'a Digest,
    size: Option<u64>,
    length: u64,
}

impl<'a, R> VerifyingReader<'a, R> {
    pub(super) fn new(source: R, digest: &'a Digest, size: Option<u64>) -> Self {
        let is_long = digest.parts().0 == "sha512";
        let hasher = if is_long { Hasher::Sha512(Sha512::new()) } else { Hasher::Sha256(Sha256::new()) };
        Self { source, hasher, digest, size, length: 0 }
    }

    fn fault(&self, has_ended: bool) -> Option<String> {
        match self.size {
            Some(size) if self.length > size => {
                Some(format!("it was altered: it is longer than its {size} bytes"))
            }
            _ if !has_ended => None,
            Some(size) if self.length < size => {
                Some(format!("it is truncated: it has {} of its {size} bytes", self.length))
            }
            _ => {
                let found = self.hasher.clone().finish();
                (found != *self.digest).then(|| format!("it was truncated or altered: its digest is {found}"))
            }
        }
    }
}

impl<R: Read> Read for VerifyingReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        self.length += length as u64;
        self.fault(length == 0 && !buffer.is_empty()).map_or(Ok(length), |fault| Err(io::Error::other(fault)))
    }
}
