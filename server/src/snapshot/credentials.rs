//! The tokens and keys that work, by hash.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;

use crate::caller::Caller;
use crate::secret;
use crate::store::CredentialRow;

#[derive(Default)]
pub(crate) struct Credentials {
    by_hash: RwLock<HashMap<secret::Hash, Caller>>,
    /// Never unset, so that neither revoking the last token nor restoring a backup opens a running server.
    exist: AtomicBool,
}

impl Credentials {
    pub(crate) fn exist(&self) -> bool {
        self.exist.load(Ordering::Acquire)
    }

    pub(crate) fn caller(&self, hash: &secret::Hash) -> Option<Caller> {
        self.by_hash.read().get(hash).cloned()
    }

    pub(super) fn apply(&self, rows: Vec<CredentialRow>, is_whole: bool) {
        self.exist.fetch_or(!rows.is_empty(), Ordering::Release);
        if is_whole {
            let whole = rows.into_iter().filter_map(|row| Some((row.hash, row.caller?))).collect();
            *self.by_hash.write() = whole;
            return;
        }
        for CredentialRow { hash, caller } in rows {
            match caller {
                Some(caller) => self.by_hash.write().insert(hash, caller),
                None => self.by_hash.write().remove(&hash),
            };
        }
    }
}
