//! Applies the rows that changed to the fleet in memory.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use gpufleet_compat::{Fleet, NodeId, Profile, Stack, Timestamp};
use itertools::Itertools;

use super::plan_watch::{NodeKindId, PlanWatch};
use super::state::Snapshot;
use crate::store::{ContentKey, Feed, NodeContent, NodeRow, StoreResult, identity_conflict};

/// Of profiles, and of stacks.
const MAX_CACHED: usize = 4096;
const KEYS_PER_QUERY: usize = 1000;

struct MirroredNode {
    /// Of its `NodeContent`. Most rows differ from what is held by a heartbeat alone.
    fingerprint: u64,
    kind: NodeKindId,
}

#[derive(Default)]
pub(super) struct Mirror {
    nodes: HashMap<NodeId, MirroredNode>,
    hasher: RandomState,
    profiles: HashMap<ContentKey, Arc<Profile>>,
    stacks: HashMap<ContentKey, Stack>,
    pub(super) plan_watch: PlanWatch,
}

impl Mirror {
    fn has_changed(&self, id: &NodeId, content: &NodeContent) -> bool {
        self.nodes.get(id).is_none_or(|node| node.fingerprint != self.hasher.hash_one(content))
    }

    /// Reads the profiles and stacks that `apply` will need.
    pub(super) async fn prepare(&mut self, rows: &[NodeRow], feed: &mut Feed) -> StoreResult<()> {
        let mut profile_keys = HashSet::new();
        let mut stack_keys = HashSet::new();
        for row in rows {
            if let Some(content) = &row.content
                && self.has_changed(&row.id, content)
            {
                profile_keys.insert(content.class);
                stack_keys.insert(content.stack);
            }
        }
        for keys in uncached(profile_keys, &self.profiles).chunks(KEYS_PER_QUERY) {
            for (key, profile) in feed.profiles(keys).await? {
                self.profiles.insert(key, Arc::new(profile));
            }
        }
        for keys in uncached(stack_keys, &self.stacks).chunks(KEYS_PER_QUERY) {
            let stacks = feed.stacks(keys).await?;
            self.stacks.extend(stacks);
        }
        Ok(())
    }

    /// In one step, so that no answer shows half of a transaction. If `is_whole`, other nodes are gone.
    pub(super) fn apply(&mut self, mut rows: Vec<NodeRow>, is_whole: bool, snapshot: &Snapshot) {
        if is_whole && !self.nodes.is_empty() {
            let removals = self.removals_of_unlisted(&rows);
            rows.extend(removals);
        }
        let heartbeats = snapshot.heartbeats.take_unshown();
        if rows.is_empty() && heartbeats.is_empty() {
            return;
        }
        let change = |fleet: &mut Fleet| {
            let mut alters_answers = false;
            for (id, heard_at) in heartbeats {
                alters_answers |= fleet.set_last_seen(&id, Some(heard_at));
            }
            for row in rows {
                let last_seen = snapshot.heartbeats.update(&row.id, row.agent);
                alters_answers |= self.apply_row(row, last_seen, fleet);
            }
            alters_answers
        };
        tokio::task::block_in_place(|| snapshot.change_fleet(change));
        if self.profiles.len().max(self.stacks.len()) > MAX_CACHED {
            self.profiles = HashMap::new();
            self.stacks = HashMap::new();
        }
    }

    fn removals_of_unlisted(&self, rows: &[NodeRow]) -> Vec<NodeRow> {
        let listed: HashSet<_> = rows.iter().map(|row| &row.id).collect();
        let unlisted = self.nodes.keys().filter(|id| !listed.contains(id));
        unlisted.cloned().map(NodeRow::removed).collect()
    }

    /// Whether it could alter an answer.
    fn apply_row(&mut self, row: NodeRow, last_seen: Option<Timestamp>, fleet: &mut Fleet) -> bool {
        let NodeRow { id, content, .. } = row;
        if content.as_ref().is_some_and(|content| !self.has_changed(&id, content)) {
            return fleet.set_last_seen(&id, last_seen);
        }
        if let Some(old) = self.nodes.remove(&id) {
            self.plan_watch.leave(old.kind, &id);
        }
        if let Some(content) = content
            && let Some(profile) = self.profiles.get(&content.class)
            && let Some(stack) = self.stacks.get(&content.stack)
        {
            fleet.insert(id.clone(), profile, &content.labels, last_seen);
            set_stack(fleet, &id, stack, content.contested_id.as_ref());
            let kind = NodeKindId(self.hasher.hash_one((content.class, content.labels.set_aside())));
            self.plan_watch.join(kind, &id, profile, &content.labels);
            let fingerprint = self.hasher.hash_one(&content);
            self.nodes.insert(id, MirroredNode { fingerprint, kind });
        } else {
            fleet.remove(&id);
        }
        true
    }
}

fn uncached<T>(keys: HashSet<ContentKey>, cache: &HashMap<ContentKey, T>) -> Vec<ContentKey> {
    keys.into_iter().filter(|key| !cache.contains_key(key)).collect_vec()
}

/// A conflict over the node's id is not stored with its problems, so it is added here.
fn set_stack(fleet: &mut Fleet, id: &NodeId, stack: &Stack, contested_id: Option<&NodeId>) {
    match contested_id {
        None => fleet.set_stack(id, stack),
        Some(contested) => {
            let mut stack = stack.clone();
            stack.problems.push(identity_conflict(contested));
            fleet.set_stack(id, &stack);
        }
    }
}
