//! A fleet at one moment, as stored checks see it.

use std::sync::{Arc, OnceLock};

use crate::fleet::{Fleet, KindIndex};
use crate::value::Timestamp;
use crate::what_if::{WhatIf, WhatIfError};

/// It costs nothing until a check is judged on it. All checks then share its one pass over the nodes.
pub struct FleetView {
    fleet: Arc<Fleet>,
    now: Timestamp,
    without_stacks: OnceLock<Arc<KindIndex>>,
    with_stacks: OnceLock<Arc<KindIndex>>,
}

impl FleetView {
    /// `now` decides which agents are silent.
    pub fn new(fleet: Arc<Fleet>, now: Timestamp) -> Self {
        Self { fleet, now, without_stacks: OnceLock::new(), with_stacks: OnceLock::new() }
    }

    /// The fleet as `change` would leave it.
    pub fn imagine(&self, change: &WhatIf) -> Result<Self, WhatIfError> {
        let mut fleet = Fleet::clone(&self.fleet);
        let now = change.apply(&mut fleet, self.now)?;
        Ok(Self::new(Arc::new(fleet), now))
    }

    /// Its nodes.
    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    /// Its moment.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub(super) fn index(&self, has_stacks: bool) -> &Arc<KindIndex> {
        let index = if has_stacks { &self.with_stacks } else { &self.without_stacks };
        index.get_or_init(|| Arc::new(KindIndex::new(&self.fleet, self.now, has_stacks)))
    }
}
