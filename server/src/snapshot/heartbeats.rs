//! Heartbeats. They are checked and noted in memory, and written to Postgres in bulk.

use std::time::{Instant, SystemTime};

use foldhash::HashMap;
use gpufleet_compat::{NodeId, Period, Timestamp};
use parking_lot::Mutex;

use crate::caller::CredentialId;
use crate::store::{AgentState, digest_key};

pub(crate) enum HeartbeatEffect {
    Noted,
    /// Noted, and the node was silent until now, so answers change.
    Revived,
    ReportWanted,
}

#[derive(Default)]
pub(crate) struct Heartbeats(Mutex<AgentTable>);

#[derive(Default)]
struct AgentTable {
    agents: HashMap<NodeId, AgentState>,
    /// The ids under which displaced hosts are kept.
    displaced: HashMap<CredentialId, NodeId>,
    /// Heard, and not yet in Postgres.
    unsaved: HashMap<NodeId, Instant>,
    /// Heard, and not yet in the fleet in memory.
    unshown: Vec<(NodeId, Timestamp)>,
}

impl Heartbeats {
    /// `key` is `None` for an admin.
    pub(crate) fn note(&self, id: NodeId, key: Option<CredentialId>, digest: &str) -> HeartbeatEffect {
        let now = Timestamp::from(SystemTime::now());
        let Some(digest) = digest_key(digest) else { return HeartbeatEffect::ReportWanted };
        let table = &mut *self.0.lock();
        let displaced_id = key.and_then(|key| table.displaced.get(&key));
        let id = displaced_id.cloned().unwrap_or(id);
        let Some(agent) = table.agents.get_mut(&id) else { return HeartbeatEffect::ReportWanted };
        let may_speak_for_node = key.is_none() || agent.claim == key;
        if agent.digest != Some(digest) || !may_speak_for_node {
            return HeartbeatEffect::ReportWanted;
        }
        let before = std::mem::replace(&mut agent.last_seen, now);
        if before != now {
            table.unshown.push((id.clone(), now));
        }
        table.unsaved.insert(id, Instant::now());
        if now.since(before) > Period::SILENCE { HeartbeatEffect::Revived } else { HeartbeatEffect::Noted }
    }

    pub(crate) fn unsaved_for(&self, id: &NodeId) -> Option<Timestamp> {
        let table = self.0.lock();
        if !table.unsaved.contains_key(id) {
            return None;
        }
        table.agents.get(id).map(|agent| agent.last_seen)
    }

    pub(crate) fn unsaved_count(&self) -> usize {
        self.0.lock().unsaved.len()
    }

    pub(crate) fn unsaved(&self) -> Vec<(NodeId, Instant)> {
        self.0.lock().unsaved.iter().map(|(id, heard)| (id.clone(), *heard)).collect()
    }

    pub(crate) fn note_saved(&self, saved: &[(NodeId, Instant)]) {
        let mut table = self.0.lock();
        for (id, heard) in saved {
            if table.unsaved.get(id) == Some(heard) {
                table.unsaved.remove(id);
            }
        }
    }

    pub(super) fn take_unshown(&self) -> Vec<(NodeId, Timestamp)> {
        std::mem::take(&mut self.0.lock().unshown)
    }

    /// Takes what Postgres has of a node's agent, and returns when it was last heard.
    pub(super) fn update(&self, id: &NodeId, agent: Option<AgentState>) -> Option<Timestamp> {
        let table = &mut *self.0.lock();
        let old = table.agents.remove(id);
        if let Some(key) = old.and_then(AgentState::displaced_claim)
            && table.displaced.get(&key) == Some(id)
        {
            table.displaced.remove(&key);
        }
        let mut agent = agent?;
        if let Some(old) = old
            && table.unsaved.contains_key(id)
        {
            agent.last_seen = agent.last_seen.max(old.last_seen);
        }
        if let Some(key) = agent.displaced_claim() {
            table.displaced.insert(key, id.clone());
        }
        table.agents.insert(id.clone(), agent);
        Some(agent.last_seen)
    }
}
