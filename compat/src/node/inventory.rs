//! Named nodes, and the inventory file that lists them.

use std::collections::HashSet;
use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Error, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use smol_str::SmolStr;
use utoipa::ToSchema;

use super::Report;
use crate::value::{NodeId, Timestamp};

/// A report with the name of its node.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Node {
    /// The node's name.
    pub id: NodeId,
    /// When its agent was last heard; absent for a node that has no agent. An import does not store it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<Timestamp>,
    /// What the node has.
    #[serde(flatten)]
    pub report: Report,
}

impl Node {
    /// A node that has no agent.
    pub fn new(id: NodeId, report: Report) -> Self {
        Self { id, last_seen: None, report }
    }

    pub(crate) fn repeated_at<E: Error>(&self, index: usize) -> E {
        E::custom(format!("entry {index} repeats the id {}; list each node once", self.id))
    }
}

/// A list of nodes, each id once.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an inventory: an object with `nodes`")]
#[non_exhaustive]
pub struct Inventory {
    /// When it was exported. A plan from the inventory judges silence as of then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exported_at: Option<Timestamp>,
    /// The nodes.
    #[serde(deserialize_with = "distinct_nodes")]
    pub nodes: Vec<Node>,
}

fn distinct_nodes<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Node>, D::Error> {
    let nodes = Vec::<Node>::deserialize(list)?;
    let mut ids = HashSet::with_capacity(nodes.len());
    match nodes.iter().position(|node| !ids.insert(&node.id)) {
        Some(index) => Err(nodes[index].repeated_at(index)),
        None => Ok(nodes),
    }
}

// `#[serde(flatten)]` would buffer each node and lose the path and line of an error inside it.
impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a node: an object with `id` and `devices`")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Node, A::Error> {
        let mut fields = ReportFields { map, id: None, last_seen: None };
        let report = Report::deserialize(MapAccessDeserializer::new(&mut fields))?;
        let id = fields.id.ok_or_else(|| A::Error::missing_field("id"))?;
        Ok(Node { id, last_seen: fields.last_seen, report })
    }
}

/// Passes a node's fields on to `Report`, keeping the two that are the node's own.
struct ReportFields<A> {
    map: A,
    id: Option<NodeId>,
    last_seen: Option<Timestamp>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for ReportFields<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        while let Some(key) = self.map.next_key::<SmolStr>()? {
            match key.as_str() {
                "id" if self.id.is_some() => return Err(A::Error::duplicate_field("id")),
                "id" => self.id = Some(self.map.next_value()?),
                "last_seen" => self.last_seen = self.map.next_value()?,
                _ => return seed.deserialize(key.as_str().into_deserializer()).map(Some),
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}
