//! `kubectl get nodes,resourceslices -o json`. Each item is dropped once it is read, since little of it matters.

mod nodes;
mod slices;

use std::fmt;

use anyhow::{Context, bail};
use gpufleet_compat::LabelKey;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use self::nodes::Metadata;
use self::slices::ResourcePools;
use crate::inventory::form::Form;
use crate::inventory::node_list::NodeList;
use crate::inventory::parse::cells::quoted;

#[derive(Deserialize)]
#[serde(expecting = "a Kubernetes Node or ResourceSlice")]
struct KubernetesItem {
    kind: Option<String>,
    metadata: Metadata,
    #[serde(default)]
    spec: slices::Spec,
    #[serde(default)]
    status: nodes::Status,
}

#[derive(Deserialize)]
struct ListMetadata {
    r#continue: Option<String>,
}

struct ItemReader<'a> {
    kept_labels: &'a [LabelKey],
    list: &'a mut NodeList,
    pools: ResourcePools,
    /// `None` until an item is read.
    form: Option<Form>,
}

/// Returns the form of the items, if there are any.
pub(crate) fn read(
    text: &str,
    kept_labels: &[LabelKey],
    list: &mut NodeList,
) -> anyhow::Result<Option<Form>> {
    let mut reader = ItemReader { kept_labels, list, pools: ResourcePools::default(), form: None };
    let mut document = serde_json::Deserializer::from_str(text);
    let is_list = document.deserialize_map(DocumentVisitor(&mut reader))?;
    document.end()?;
    if !is_list {
        let item = serde_json::from_str(text)?;
        reader.read_item(item)?;
    }
    reader.pools.apply(reader.list)?;
    Ok(reader.form)
}

impl ItemReader<'_> {
    fn read_item(&mut self, item: KubernetesItem) -> anyhow::Result<()> {
        let KubernetesItem { kind, metadata, spec, status } = item;
        // The API server's own lists state no kind on their items.
        let implied_kind = if spec.is_slice() { "ResourceSlice" } else { "Node" };
        let result = match kind.as_deref().unwrap_or(implied_kind) {
            "Node" => {
                self.form = Some(Form::Kubernetes);
                nodes::read(&metadata, &status, self.kept_labels, self.list)
            }
            "ResourceSlice" => {
                self.form.get_or_insert(Form::ResourceSlices);
                self.pools.add_slice(spec, self.list)
            }
            other => bail!("{} is not a Node or a ResourceSlice", quoted(other)),
        };
        result.with_context(|| quoted(&metadata.name))
    }
}

/// The whole document; its value is whether it has `items`.
struct DocumentVisitor<'a, 'b>(&'a mut ItemReader<'b>);

impl<'de> Visitor<'de> for DocumentVisitor<'_, '_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the JSON of kubectl get nodes, or of kubectl get resourceslices")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<bool, A::Error> {
        let mut is_list = false;
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "items" => {
                    map.next_value_seed(ItemsVisitor(self.0))?;
                    is_list = true;
                }
                "metadata" => {
                    let metadata: ListMetadata = map.next_value()?;
                    if metadata.r#continue.is_some_and(|token| !token.is_empty()) {
                        return Err(A::Error::custom(
                            "this is one page of a longer list; kubectl gets all of it",
                        ));
                    }
                }
                _ => {
                    map.next_value::<IgnoredAny>()?;
                }
            }
        }
        Ok(is_list)
    }
}

struct ItemsVisitor<'a, 'b>(&'a mut ItemReader<'b>);

impl<'de> DeserializeSeed<'de> for ItemsVisitor<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for ItemsVisitor<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of items")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            if let Err(error) = self.0.read_item(item) {
                // Going through serde's error adds the line.
                return Err(A::Error::custom(format!("{error:#}, in the item that ends")));
            }
        }
        Ok(())
    }
}
