//! Holds the description of each file's GPU code once. It is most of an artifact's size, and most artifacts have the
//! same few frameworks.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::check::Fatbin;

/// The fatbins of the files of many artifacts.
#[derive(Default)]
pub struct CodePool(BTreeSet<Arc<[Fatbin]>>);

impl CodePool {
    pub(super) fn share(&mut self, fatbins: &[Fatbin]) -> Arc<[Fatbin]> {
        if let Some(known) = self.0.get(fatbins) {
            return Arc::clone(known);
        }
        let shared = Arc::from(fatbins);
        self.0.insert(Arc::clone(&shared));
        shared
    }

    /// Drops what no artifact has any more.
    pub fn forget_unused(&mut self) {
        self.0.retain(|fatbins| Arc::strong_count(fatbins) > 1);
    }
}
