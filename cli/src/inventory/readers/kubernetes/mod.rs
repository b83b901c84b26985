//! `kubectl get nodes,resourceslices`, as JSON or YAML.

mod amd;
mod instance_types;
mod metadata;
mod nodes;
mod nvidia;
mod registered;
mod resources;
mod signs;
mod slices;

use std::fmt;

use anyhow::{Context, bail, ensure};
use gpufleet_compat::LabelKey;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use self::metadata::Metadata;
use self::nodes::KubernetesNode;
use self::slices::ResourcePools;
use crate::inventory::form::Form;
use crate::inventory::node_list::NodeList;
use crate::inventory::parse::cells::quoted;
use crate::inventory::parse::text::InputLine;

#[derive(Deserialize)]
#[serde(expecting = "a Kubernetes Node or ResourceSlice")]
struct KubernetesItem {
    kind: Option<String>,
    #[serde(default)]
    metadata: Metadata,
    #[serde(default)]
    spec: slices::Spec,
    #[serde(default)]
    status: resources::Status,
    /// Those of a list in YAML. The items of JSON are read one at a time.
    items: Option<Vec<KubernetesItem>>,
}

struct ItemReader<'a> {
    kept_labels: &'a [LabelKey],
    list: &'a mut NodeList,
    pools: ResourcePools,
    /// `None` until an item is read.
    form: Option<Form>,
}

/// `apiVersion` counts only at the start, since a manual may show a Pod beside a table or another tool's output.
pub(crate) fn is_yaml(lines: &[InputLine<'_>]) -> bool {
    let mut start = lines.iter().take(100).map(|line| line.text);
    let first = start.clone().find(|line| !line.starts_with('#') && *line != "---");
    first.is_some_and(|line| line.starts_with("apiVersion:")) || start.any(is_kind)
}

/// Whether a line of YAML states a kind that is read.
pub(crate) fn is_kind(line: &str) -> bool {
    let kinds = ["List", "Node", "NodeList", "ResourceSlice", "ResourceSliceList"];
    let kind = line.trim_start_matches("- ").strip_prefix("kind:");
    kind.is_some_and(|kind| kinds.contains(&kind.trim_matches([' ', '"', '\''])))
}

/// Returns the form of the items, if there are any.
pub(crate) fn read(
    text: &str,
    kept_labels: &[LabelKey],
    list: &mut NodeList,
) -> anyhow::Result<Option<Form>> {
    let mut reader = ItemReader { kept_labels, list, pools: ResourcePools::default(), form: None };
    if text.trim_start().starts_with(['{', '[']) {
        reader.read_json(text)?;
    } else {
        reader.read_yaml(text)?;
    }
    reader.pools.apply(reader.list)?;
    Ok(reader.form)
}

impl ItemReader<'_> {
    fn read_json(&mut self, text: &str) -> anyhow::Result<()> {
        let mut document = serde_json::Deserializer::from_str(text);
        let is_list = document.deserialize_map(DocumentVisitor(self))?;
        document.end().context("it holds several documents; give the output of kubectl unchanged")?;
        if is_list { Ok(()) } else { self.read_item(serde_json::from_str(text)?) }
    }

    fn read_yaml(&mut self, text: &str) -> anyhow::Result<()> {
        // The file's size bounds these. The limits on aliases and depth stay, since it does not bound those.
        let budget = serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_documents: usize::MAX,
            max_total_scalar_bytes: 2 * text.len() + (64 << 20),
        };
        let options = serde_saphyr::options! { budget: budget, with_snippet: false };
        for document in serde_saphyr::iter_from_str_with_options::<KubernetesItem>(text, options) {
            let mut document =
                document.context("it is not the whole, unchanged YAML of kubectl get -o yaml")?;
            let Some(items) = document.items.take() else {
                self.read_item(document)?;
                continue;
            };
            // YAML has no closing bracket, but kubectl prints the kind after the items.
            ensure!(document.kind.is_some(), "it ends before `kind: List`, so nodes may be missing");
            document.metadata.check_is_whole_list()?;
            items.into_iter().try_for_each(|item| self.read_item(item))?;
        }
        Ok(())
    }

    fn read_item(&mut self, item: KubernetesItem) -> anyhow::Result<()> {
        let KubernetesItem { kind, metadata, spec, status, .. } = item;
        // The API server's own lists state no kind on their items.
        let implied_kind = if spec.is_slice() { "ResourceSlice" } else { "Node" };
        let result = match kind.as_deref().unwrap_or(implied_kind) {
            "Node" => {
                self.form = Some(Form::Kubernetes);
                ensure!(!metadata.name.is_empty(), "a Node has no metadata.name");
                let taints = spec.taints.as_deref().unwrap_or_default();
                KubernetesNode { metadata: &metadata, status: &status, taints }
                    .read(self.kept_labels, self.list)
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
                    map.next_value::<Metadata>()?.check_is_whole_list().map_err(A::Error::custom)?;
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
