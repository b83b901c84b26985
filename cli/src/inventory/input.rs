//! One inventory file: tells its form, and hands it to that form's reader.

use std::path::Path;

use anyhow::{Context, ensure};
use gpufleet_compat::{Node, NodeId, from_json};

use super::args::InventoryArgs;
use super::detect::{self, TextForm};
use super::form::Form;
use super::node_list::NodeList;
use super::one_host;
use super::parse::cells;
use super::parse::text::{self, InputLine};
use super::readers::gathered::HostOutputs;
use super::readers::{dcgm, kubernetes, probe, sheet, slurm};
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
        matches!(self.form_of_json(args), Ok(Some(Form::Inventory)))
    }

    /// `None` for the forms that are read line by line.
    fn form_of_json(&self, args: &InventoryArgs) -> anyhow::Result<Option<Form>> {
        let detected = || detect::form_of_json(&text::head(&self.bytes));
        Ok(match args.from {
            None => detected()?,
            Some(Form::Inventory | Form::SlurmJson | Form::Kubernetes | Form::ResourceSlices) => args.from,
            Some(Form::Slurm) => detected()?.map(|_| Form::SlurmJson),
            Some(_) => None,
        })
    }

    /// Returns the file's form.
    pub(super) fn read(&self, args: &InventoryArgs, list: &mut NodeList) -> anyhow::Result<Form> {
        ensure!(!self.is_blank(), "it is empty");
        let form_of_json = self.form_of_json(args)?;
        let form = match form_of_json {
            Some(Form::Inventory) => {
                list.take_inventory(from_json(&self.bytes)?);
                Form::Inventory
            }
            Some(Form::SlurmJson) => {
                slurm::json::read(text::decode(&self.bytes).as_bytes(), list)?;
                Form::SlurmJson
            }
            _ => self.read_text(form_of_json, args, list)?,
        };
        ensure!(form.is_of_one_host() || args.node_id.is_none() || args.is_shared, NAMES_ITS_NODES);
        Ok(form)
    }

    fn read_text(
        &self,
        form_of_json: Option<Form>,
        args: &InventoryArgs,
        list: &mut NodeList,
    ) -> anyhow::Result<Form> {
        let text = text::decode(&self.bytes);
        ensure!(!text.contains('\0'), "it is not text; save a workbook as CSV, and unpack an archive");
        let lines = if form_of_json.is_some() { Vec::new() } else { text::lines(&text) };
        let TextForm::Plain(form) = detect::form_of_text(&lines, form_of_json.or(args.from))? else {
            ensure!(args.node_id.is_none() || args.is_shared, NAMES_ITS_NODES);
            return read_gathered(&lines, args.from, list);
        };
        match form {
            Form::Kubernetes | Form::ResourceSlices => {
                drop(lines);
                let form_of_items = kubernetes::read(&text, &args.labels_to_keep(), list)?;
                return Ok(form_of_items.unwrap_or(form));
            }
            Form::Slurm => slurm::sinfo::read(&text, list)?,
            Form::Scontrol => slurm::scontrol::read(&lines, list)?,
            Form::SlurmConf => slurm::conf::read(&lines, self.regular_file().and_then(Path::parent), list)?,
            Form::Spreadsheet => sheet::read(&text, &lines, &args.labels_to_keep(), list)?,
            Form::Probe => probe::read(&text, args.node_id.as_ref(), || self.node_id(args), list)?,
            Form::Dcgm => dcgm::read(&lines, args.node_id.as_ref(), || self.node_id(args), list)?,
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
        id.context("it names no host, and the file's name is not a valid node id; give --id")
    }

    fn id_of_file_name(&self) -> Option<NodeId> {
        self.regular_file()?.file_stem()?.to_str()?.parse().ok()
    }

    /// A pipe's path, such as /dev/fd/63, says nothing about a host or a folder.
    fn regular_file(&self) -> Option<&Path> {
        (!files::is_stdin(self.path) && self.path.is_file()).then_some(self.path)
    }
}

/// What pdsh or clush gathered from many hosts. Each is read by its own form, since one command may ask several tools.
fn read_gathered(lines: &[InputLine<'_>], given: Option<Form>, list: &mut NodeList) -> anyhow::Result<Form> {
    let outputs = HostOutputs::split(lines)?;
    let mut first_form = None;
    for output in outputs.iter() {
        let own_form = detect::form_of_one_host(&output.lines);
        first_form = first_form.or(own_form);
        // The reader of CSV also takes the errors that come in the place of any tool's output.
        let form = own_form.unwrap_or(Form::NvidiaSmiCsv);
        let report = one_host::read_among_many(form, &output.lines).with_context(|| output.id.to_string())?;
        list.add(output.id.clone(), report)?;
    }
    // Any list of `key: value` has the same shape.
    let describes_gpu = |node: &Node| node.report.devices.iter().any(|device| device.vendor.is_some());
    let has_complaint = || lines.iter().any(|line| cells::is_complaint(line.text));
    let is_shown = first_form.is_some() || list.nodes.iter().any(describes_gpu) || has_complaint();
    ensure!(is_shown || given.is_some(), detect::unknown_form(lines));
    Ok(given.or(first_form).unwrap_or(Form::NvidiaSmiCsv))
}
