//! The secrets that the server hands out.

use sha2::{Digest, Sha256};

/// Lets secret scanners find one, and the server tell one from a typo.
const PREFIX: &str = "gpufleet_";

/// A secret has 256 random bits, so a slow hash would add nothing.
pub(crate) type Hash = [u8; 32];

pub(crate) fn hash(secret: &str) -> Hash {
    Sha256::digest(secret).into()
}

pub(crate) fn generate(role: &str) -> Result<String, getrandom::Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(format!("{PREFIX}{role}_{}", hex::encode(bytes)))
}

pub(crate) fn may_be_ours(secret: &str) -> bool {
    secret.starts_with(PREFIX)
}
