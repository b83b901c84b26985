//! One inventory file: tells its form, and hands it to that form's reader.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use gpufleet_compat::{Inventory, NodeId, from_json};

use super::args::InventoryArgs;
use super::detect::{self, UNKNOWN_FORM};
use super::form::Form;
use super::node_list::NodeList;
use super::one_host;
use super::parse::cells;
use super::parse::text::{self, InputLine};
use super::readers::gathered::{self, HostOutputs};
use super::readers::{kubernetes, probe, slurm, spreadsheet};
use crate::files;

const NAMES_ITS_NODES: &str = "it names its nodes, so --id does not apply";

/// One file's bytes, before they are read as a form.
pub(crate) struct InventoryInput<'a> {
    pub(super) path: &'a Path,
    pub(super) bytes: Vec<u8>,
    /// The node's name if neither the file's content, `--id` nor the file's name gives one.
    pub(super) fallback_id: Option<NodeId>,
}

impl<'a> InventoryInput<'a> {
    pub(crate) fn open(path: &'a Path) -> anyhow::Result<Self> {
        let bytes = files::read(path).with_context(|| files::name(path))?;
        Ok(Self { path, bytes, fallback_id: None })
    }

    pub(crate) fn is_blank(&self) -> bool {
        // The head spares most files the decoding.
        text::head(&self.bytes).trim().is_empty() && text::decode(&self.bytes).trim().is_empty()
    }

    pub(super) fn is_own_inventory(&self, args: &InventoryArgs) -> bool {
        self.given_or_json_form(args) == Some(Form::Inventory)
    }

    fn given_or_json_form(&self, args: &InventoryArgs) -> Option<Form> {
        args.from.or_else(|| detect::form_of_json(&text::head(&self.bytes)))
    }

    pub(super) fn read(&self, args: &InventoryArgs) -> anyhow::Result<(Form, NodeList)> {
        ensure!(!self.is_blank(), "it is empty");
        let known_form = self.given_or_json_form(args);
        if known_form == Some(Form::Inventory) {
            let inventory: Inventory = from_json(&self.bytes)?;
            ensure!(args.node_id.is_none(), NAMES_ITS_NODES);
            return Ok((Form::Inventory, NodeList::of_inventory(inventory)));
        }
        let text = text::decode(&self.bytes);
        ensure!(!text.contains('\0'), "it is not text; save a workbook as CSV, and unpack an archive");
        ensure!(!text.starts_with("apiVersion:"), "it is YAML; ask kubectl for -o json");
        let mut list = NodeList::default();
        let form = match known_form {
            Some(form @ (Form::Kubernetes | Form::ResourceSlices)) => {
                ensure!(args.node_id.is_none(), NAMES_ITS_NODES);
                let form_of_items = kubernetes::read(&text, &args.kept_labels, &mut list)?;
                form_of_items.unwrap_or(form)
            }
            _ => self.read_lines(&text, known_form, args, &mut list)?,
        };
        Ok((form, list))
    }

    fn read_lines(
        &self,
        text: &str,
        known_form: Option<Form>,
        args: &InventoryArgs,
        list: &mut NodeList,
    ) -> anyhow::Result<Form> {
        let lines = text::lines(text);
        let may_be_gathered = !matches!(known_form, Some(Form::Slurm | Form::Spreadsheet));
        if may_be_gathered && gathered::is_gathered(&lines) {
            ensure!(args.node_id.is_none(), NAMES_ITS_NODES);
            return read_gathered(&lines, known_form, list);
        }
        let form = known_form.or_else(|| detect::form_of_lines(&lines)).context(UNKNOWN_FORM)?;
        match form {
            Form::Slurm | Form::Spreadsheet if args.node_id.is_some() => bail!(NAMES_ITS_NODES),
            Form::Slurm => slurm::read(&lines, list)?,
            Form::Spreadsheet => spreadsheet::read(text, &args.kept_labels, list)?,
            Form::Probe => probe::read(text, args.node_id.as_ref(), || self.node_id(args), list)?,
            _ => {
                let report = one_host::read(form, &lines)?;
                list.add(self.node_id(args)?, report)?;
            }
        }
        Ok(form)
    }

    /// The node that a file without host names describes.
    fn node_id(&self, args: &InventoryArgs) -> anyhow::Result<NodeId> {
        let id = args.node_id.clone().or_else(|| self.id_of_file_name()).or_else(|| self.fallback_id.clone());
        id.context("it names no host, and its own name is no node id; give --id")
    }

    fn id_of_file_name(&self) -> Option<NodeId> {
        // A pipe's name, such as /dev/fd/63, says nothing about a host.
        if files::is_stdin(self.path) || !self.path.is_file() {
            return None;
        }
        self.path.file_stem()?.to_str()?.parse().ok()
    }
}

/// What pdsh or clush gathered from many hosts.
fn read_gathered(
    lines: &[InputLine<'_>],
    known_form: Option<Form>,
    list: &mut NodeList,
) -> anyhow::Result<Form> {
    let outputs = HostOutputs::split(lines)?;
    let detected_form = || outputs.iter().find_map(|output| detect::form_of_one_host(&output.lines));
    let form = known_form.or_else(detected_form).unwrap_or(Form::NvidiaSmiCsv);
    for output in outputs.iter() {
        let report = one_host::read_among_many(form, &output.lines).with_context(|| output.id.to_string())?;
        list.add(output.id.clone(), report)?;
    }
    // Any list of `key: value` has the same shape.
    let has_gpus = list.nodes.iter().any(|node| !node.report.devices.is_empty());
    let has_complaint = || lines.iter().any(|line| cells::is_complaint(line.text));
    ensure!(has_gpus || known_form.is_some() || has_complaint(), UNKNOWN_FORM);
    Ok(form)
}
