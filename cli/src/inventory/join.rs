//! Makes one inventory of several files.
//!
//! sinfo knows the partitions of a node and nvidia-smi its driver, so two files may list the same node.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use gpufleet_compat::internal::Code;
use gpufleet_compat::{Inventory, Labels, Node, NodeId};

use super::args::InventoryArgs;
use super::form::Form;
use super::input::InventoryInput;
use super::made_up_ids::MadeUpIds;
use super::merge::merge_reports;
use super::node_list::NodeList;
use super::report_ext::ReportExt;
use super::resolve::NodeResolver;
use super::warnings::InventoryWarnings;
use crate::{files, messages};

const MAX_WARNINGS: usize = 30;

/// The files read so far.
pub(crate) struct InventoryJoiner<'a> {
    args: &'a InventoryArgs,
    resolver: NodeResolver<'a>,
    inventory: Inventory,
    warnings: InventoryWarnings,
    made_up_ids: MadeUpIds,
    files: Vec<JoinedFile>,
    /// For each node, the index of the file that first listed it.
    first_files: Vec<usize>,
    /// Each node's index in `inventory`. Filled only once there is a second file.
    node_indices: HashMap<NodeId, usize>,
}

struct JoinedFile {
    name: String,
    form: Form,
}

impl<'a> InventoryJoiner<'a> {
    pub(crate) fn new(args: &'a InventoryArgs) -> Self {
        Self {
            args,
            resolver: NodeResolver::new(args),
            inventory: Inventory::default(),
            warnings: InventoryWarnings::default(),
            made_up_ids: MadeUpIds::default(),
            files: Vec::new(),
            first_files: Vec::new(),
            node_indices: HashMap::new(),
        }
    }

    /// Starts the ids that are made up with `prefix`, in place of `unnamed`.
    pub(crate) fn make_up_ids_with(&mut self, prefix: &str) {
        self.made_up_ids.prefix = Some(prefix.to_owned());
    }

    /// Returns the file's form, and how many nodes it lists.
    pub(crate) fn add(&mut self, input: InventoryInput<'_>) -> anyhow::Result<(Form, usize)> {
        let name = files::name(input.path);
        let mut list = NodeList::default();
        list.made_up_ids = std::mem::take(&mut self.made_up_ids);
        let form = input.read(self.args, &mut list).with_context(|| name.clone())?;
        self.made_up_ids = std::mem::take(&mut list.made_up_ids);
        // The bytes of a large file need not outlive the reading.
        drop(input);
        // An export must give the same plan as its server did.
        let uses_tables = list.exported_at.is_none();
        let is_foreign = !matches!(form, Form::Inventory | Form::Probe);
        for node in &mut list.nodes {
            self.resolver.fill_in_capabilities(&mut node.report, uses_tables);
            if is_foreign {
                self.resolver.correct_foreign_node(node, &mut list.warnings);
            }
        }
        self.warnings.append(list.warnings);
        self.inventory.exported_at = self.inventory.exported_at.max(list.exported_at);

        let node_count = list.nodes.len();
        let file = self.files.len();
        self.files.push(JoinedFile { name, form });
        self.add_nodes(list.nodes, file)?;
        Ok((form, node_count))
    }

    fn add_nodes(&mut self, nodes: Vec<Node>, file: usize) -> anyhow::Result<()> {
        if self.inventory.nodes.is_empty() {
            self.first_files = vec![file; nodes.len()];
            self.inventory.nodes = nodes;
            return Ok(());
        }
        self.index_nodes();
        for node in nodes {
            if let Some(&index) = self.node_indices.get(&node.id) {
                self.merge_node(index, node, file)?;
            } else {
                self.inventory.nodes.push(node);
                self.first_files.push(file);
            }
        }
        Ok(())
    }

    fn index_nodes(&mut self) {
        let indexed = self.node_indices.len();
        let new_ids = self.inventory.nodes[indexed..].iter().map(|node| node.id.clone());
        self.node_indices.extend(new_ids.zip(indexed..));
    }

    fn merge_node(&mut self, index: usize, node: Node, file: usize) -> anyhow::Result<()> {
        let first = &self.files[self.first_files[index]];
        let second = &self.files[file];
        let both = || format!("{} and {} both list {}", first.name, second.name, node.id);
        let known = &mut self.inventory.nodes[index].report;
        let is_asked_again =
            [&*known, &node.report].iter().any(|report| report.has_problem(Code::QueryFailed));
        // Two files named smi.csv are far more likely two hosts than one host twice.
        ensure!(first.form != second.form || is_asked_again, "{}; list each node once", both());
        merge_reports(known, node.report).with_context(both)
    }

    pub(crate) fn finish(mut self) -> anyhow::Result<JoinedInventory> {
        self.resolver.finish(&mut self.inventory.nodes, &mut self.warnings);
        if !self.args.is_shared {
            self.resolver.warn_of_unused_flags(&self.inventory.nodes, &mut self.warnings);
        }
        let forms = self.first_files.iter().map(|file| self.files[*file].form).collect();
        let joined = JoinedInventory { inventory: self.inventory, forms, warnings: self.warnings };
        joined.check_labels()?;
        Ok(joined)
    }
}

pub(crate) struct JoinedInventory {
    pub(crate) inventory: Inventory,
    /// For each node, the form of the first file that lists it.
    pub(crate) forms: Vec<Form>,
    warnings: InventoryWarnings,
}

impl JoinedInventory {
    pub(crate) fn warn(&self) {
        let lines = self.warnings.lines();
        let more = lines.len().saturating_sub(MAX_WARNINGS);
        for line in lines.take(MAX_WARNINGS) {
            messages::warning(line);
        }
        if more > 0 {
            messages::warning(format!(
                "and {more} more; `gpufleet nodes` shows what is unknown of each node"
            ));
        }
    }

    /// The server would refuse the node's batch only after storing those before it.
    pub(crate) fn check_labels(&self) -> anyhow::Result<()> {
        for node in &self.inventory.nodes {
            let count = node.report.labels.iter().len();
            ensure!(count <= Labels::MAX, "{} is over the limit of {} labels", node.id, Labels::MAX);
        }
        Ok(())
    }
}
