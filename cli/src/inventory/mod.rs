//! Reads the inventories that people already have, for `import` and `--inventory`.
//!
//! `form` tells the files apart, and a reader for each form lists what the file states. `settle` then fills in what
//! the tables and the flags add, and `join` makes one node of what several files say.

mod cells;
mod columns;
mod file;
mod form;
mod hostlist;
mod hosts;
mod join;
mod kubernetes;
mod listing;
mod reports;
mod rocminfo;
mod settle;
mod slurm;
mod smi_csv;
mod smi_xml;
mod spreadsheet;

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use gpufleet_compat::{
    DriverVersion, GpuCapability, HostArch, Inventory, LabelKey, NodeId, Report, from_json,
};

pub(crate) use self::file::InventoryFile;
pub(crate) use self::form::Form;
use self::hosts::{Line, Outputs};
pub(crate) use self::join::{InventoryJoiner, JoinedInventory};
use self::listing::Listing;
use crate::files;

#[derive(clap::Args, Clone, Default, PartialEq)]
#[group(skip)]
pub(crate) struct InventoryArgs {
    /// The form of the files [default: told from their content]
    #[arg(long, global = true, value_name = "FORM", ignore_case = true)]
    pub(crate) from: Option<Form>,
    /// The node that a file without host names describes [default: the file's name]
    #[arg(long = "id", global = true, value_name = "ID")]
    pub(crate) node_id: Option<NodeId>,
    /// The capability of the GPUs of this name, such as rtx=7.5; a GPU without a name is `gpu`
    #[arg(long = "gpu", global = true, value_name = "NAME=CAPABILITY", value_parser = settle::named_capability)]
    gpus: Vec<(String, GpuCapability)>,
    /// The NVIDIA driver of the nodes for which the files have none
    #[arg(long, global = true, value_name = "VERSION", value_parser = cells::driver)]
    driver: Option<DriverVersion>,
    /// The host architecture of the nodes for which the files have none [default: x86_64]
    #[arg(long, global = true)]
    arch: Option<HostArch>,
    /// Make a label of this Kubernetes label or spreadsheet column
    #[arg(long = "keep-label", global = true, value_name = "KEY", value_delimiter = ',')]
    kept_labels: Vec<LabelKey>,
}

/// One file's bytes, before they are read as a form.
pub(crate) struct InventoryInput<'a> {
    path: &'a Path,
    bytes: Vec<u8>,
    /// The node's name if neither the file's content, `--id` nor the file's name gives one.
    fallback_id: Option<NodeId>,
}

impl<'a> InventoryInput<'a> {
    pub(crate) fn open(path: &'a Path) -> anyhow::Result<Self> {
        Ok(Self { path, bytes: files::read(path).with_context(|| files::name(path))?, fallback_id: None })
    }

    pub(crate) fn is_blank(&self) -> bool {
        form::head(&self.bytes).trim().is_empty() && text(&self.bytes).trim().is_empty()
    }

    fn is_own_inventory(&self, options: &InventoryArgs) -> bool {
        options.from.or_else(|| Form::of_json(&form::head(&self.bytes))) == Some(Form::Inventory)
    }

    fn read(&self, options: &InventoryArgs) -> anyhow::Result<(Form, Listing)> {
        ensure!(!self.is_blank(), "it is empty");
        if self.is_own_inventory(options) {
            let Inventory { exported_at, nodes, .. } = from_json(&self.bytes)?;
            ensure!(options.node_id.is_none(), NAMES_ITS_NODES);
            return Ok((Form::Inventory, Listing::of_inventory(nodes, exported_at)));
        }
        let text = text(&self.bytes);
        ensure!(!text.contains('\0'), "it is not text; save a workbook as CSV, and unpack an archive");
        ensure!(!text.starts_with("apiVersion:"), "it is YAML; ask kubectl for -o json");
        let mut listing = Listing::default();
        let form = match options.from.or_else(|| Form::of_json(&form::head(&self.bytes))) {
            Some(form @ (Form::Kubernetes | Form::ResourceSlices)) => {
                ensure!(options.node_id.is_none(), NAMES_ITS_NODES);
                kubernetes::read(&text, &options.kept_labels, &mut listing)?.unwrap_or(form)
            }
            given => self.read_lines(&text, given, options, &mut listing)?,
        };
        Ok((form, listing))
    }

    fn read_lines(
        &self,
        text: &str,
        given: Option<Form>,
        options: &InventoryArgs,
        listing: &mut Listing,
    ) -> anyhow::Result<Form> {
        let lines = hosts::lines(text);
        if !matches!(given, Some(Form::Slurm | Form::Spreadsheet)) && hosts::is_gathered(&lines) {
            ensure!(options.node_id.is_none(), NAMES_ITS_NODES);
            let outputs = Outputs::of(&lines)?;
            let form = given.or_else(|| outputs.iter().find_map(|(_, lines)| Form::of_one_host(lines)));
            let form = form.unwrap_or(Form::NvidiaSmiCsv);
            for (id, lines) in outputs.iter() {
                listing.add(id.clone(), hosts::report(form, lines).with_context(|| id.to_string())?)?;
            }
            // Any list of `key: value` has the same shape.
            let has_gpus = listing.nodes.iter().any(|node| !node.report.devices.is_empty());
            ensure!(
                has_gpus || given.is_some() || lines.iter().any(|line| cells::is_complaint(line.text)),
                form::UNKNOWN
            );
            return Ok(form);
        }
        let form = given.or_else(|| Form::of_lines(&lines)).context(form::UNKNOWN)?;
        match form {
            Form::Slurm | Form::Spreadsheet if options.node_id.is_some() => bail!(NAMES_ITS_NODES),
            Form::Slurm => slurm::read(&lines, listing)?,
            Form::Spreadsheet => spreadsheet::read(text, &options.kept_labels, listing)?,
            Form::Probe => reports::read(text, options.node_id.as_ref(), || self.id(options), listing)?,
            _ => read_one_host(form, &lines).and_then(|report| listing.add(self.id(options)?, report))?,
        }
        Ok(form)
    }

    fn id(&self, options: &InventoryArgs) -> anyhow::Result<NodeId> {
        // A pipe's name, such as /dev/fd/63, says nothing about a host.
        let stem = self.path.file_stem().filter(|_| !files::is_stdin(self.path) && self.path.is_file());
        let of_file = || stem?.to_str()?.parse().ok();
        let id = options.node_id.clone().or_else(of_file).or_else(|| self.fallback_id.clone());
        id.context("it names no host, and its own name is no node id; give --id")
    }
}

const NAMES_ITS_NODES: &str = "it names its nodes, so --id does not apply";

/// The output of a tool that describes the host it runs on.
fn read_one_host(form: Form, lines: &[Line<'_>]) -> anyhow::Result<Report> {
    match form {
        Form::NvidiaSmiCsv => smi_csv::read(lines),
        Form::NvidiaSmiXml => smi_xml::read(lines),
        Form::Rocminfo => rocminfo::read(lines),
        Form::Probe => reports::read_one(lines),
        _ => bail!("{form} does not describe a single host"),
    }
}

/// UTF-8, or what the byte-order mark names, without what editors, terminals and web pages add. Other bytes become
/// U+FFFD, which no id, number or label may hold, so they matter only in a cell that is read.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    let (mut text, ..) = encoding_rs::UTF_8.decode(bytes);
    for (added, plain) in [("\r\n", "\n"), ("\r", "\n"), ("\u{a0}", " ")] {
        if text.contains(added) {
            text = text.replace(added, plain).into();
        }
    }
    if text.contains('\u{1b}') { anstream::adapter::strip_str(&text).to_string().into() } else { text }
}
