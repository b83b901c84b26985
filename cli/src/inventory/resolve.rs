//! Fills in what a file leaves open, from the tables and the flags, and says what stays unknown.

use std::collections::{HashMap, HashSet};

use gpufleet_compat::internal::Code;
use gpufleet_compat::{Device, GpuCapability, GpuModel, Node, Report, Text, Vendor};

use super::args::{InventoryArgs, StatedGpu};
use super::device::{is_unknown, processor, vendor_of};
use super::parse::cells::{self, quoted};
use super::report_ext::ReportExt;
use super::warnings::InventoryWarnings;

/// What a GPU's name is found under.
#[derive(Clone, Copy)]
struct NameLookup<'a> {
    flag: Option<&'a StatedGpu>,
    model: Option<&'static GpuModel>,
}

pub(super) struct NodeResolver<'a> {
    args: &'a InventoryArgs,
    /// A fleet has few names, and very many devices.
    lookups: HashMap<Option<Text>, NameLookup<'a>>,
    /// The names of the `--gpu` flags that gave some device its capability.
    used_flags: HashSet<&'a str>,
}

impl<'a> NodeResolver<'a> {
    pub(super) fn new(args: &'a InventoryArgs) -> Self {
        Self { args, lookups: HashMap::new(), used_flags: HashSet::new() }
    }

    fn look_up(&mut self, device: &Device) -> NameLookup<'a> {
        let lookup = self.lookups.entry(device.name.clone()).or_insert_with(|| {
            let name = name_of(device);
            // `--gpu 'Tesla T4=7.5'` is also for a label's `Tesla-T4`.
            let flag_for = |name| {
                let plain_name = cells::lowercase_alphanumeric(name);
                self.args.gpus.iter().rfind(|gpu| cells::lowercase_alphanumeric(&gpu.name) == plain_name)
            };
            // `--gpu gpu=8.0` is also for Slurm's `gpu (feature a100)`.
            let flag = flag_for(name).or_else(|| flag_for(name.starts_with("gpu (").then_some("gpu")?));
            NameLookup { flag, model: GpuModel::named(name) }
        });
        *lookup
    }

    /// Gives each device the capability of its PCI id, else of `--gpu`, else of its name. Without `uses_tables`, only
    /// `--gpu` applies.
    pub(super) fn fill_in_capabilities(&mut self, report: &mut Report, uses_tables: bool) {
        if !report.devices.iter().any(is_unknown) {
            return;
        }
        let mut implied_arch = None;
        for device in report.devices.iter_mut().filter(|device| device.capability.is_none()) {
            let lookup = self.look_up(device);
            let model = lookup.model.filter(|_| uses_tables);
            let pci_id = device.pci_id.as_ref().filter(|_| uses_tables);
            let of_pci_id = pci_id.and_then(|id| GpuCapability::of_pci_id(id.as_str()));
            if let Some(capability) = of_pci_id
                && fits_vendor(capability, device)
            {
                device.capability = Some(capability.clone());
            } else if let Some(flag) = lookup.flag
                && fits_vendor(&flag.capability, device)
            {
                device.capability = Some(flag.capability.clone());
                self.used_flags.insert(&flag.name);
            } else if let Some(model) = model
                && fits_vendor(&model.capability, device)
            {
                device.capability = Some(model.capability.clone());
            }
            implied_arch = implied_arch.or(model.and_then(|model| model.host_arch.as_ref()));
        }
        if let Some(arch) = implied_arch {
            report.set_arch_if_unknown(arch);
        }
        report.clear_if_all_described();
    }

    /// What other tools' files need besides: they state no architecture, hold slips, and count MIG instances as GPUs.
    pub(super) fn correct_foreign_node(&mut self, node: &mut Node, warnings: &mut InventoryWarnings) {
        let mut implied_arch = None;
        for device in &mut node.report.devices {
            if let Some(model) = self.look_up(device).model {
                implied_arch = implied_arch.or(model.host_arch.as_ref());
                if let Some(message) = contradiction(device, model) {
                    warnings.add(message, Some(&node.id));
                }
            }
            if is_mig_profile(name_of(device)) {
                device.count = None;
                device.memory_mib = None;
                device.mig_enabled = Some(true);
                let message = "the source counts MIG instances, so each of their profiles counts as one GPU";
                warnings.add(message, Some(&node.id));
            }
        }
        if let Some(arch) = implied_arch {
            node.report.set_arch_if_unknown(arch);
        }
    }

    /// Applies `--arch` and `--driver`, which wait until every file has had its say.
    pub(super) fn finish(&self, nodes: &mut [Node], warnings: &mut InventoryWarnings) {
        for node in nodes.iter_mut() {
            if let Some(arch) = &self.args.arch {
                node.report.set_arch_if_unknown(arch);
            }
            self.fill_in_driver(node, warnings);
            warn_of_unknown_capabilities(node, warnings);
        }
        warn_of_problems(nodes, warnings);
    }

    fn fill_in_driver(&self, node: &mut Node, warnings: &mut InventoryWarnings) {
        let report = &mut node.report;
        let has_driver =
            report.driver.as_ref().is_some_and(|driver| driver.version.is_some() || driver.cuda.is_some());
        if has_driver || report.devices.iter().all(|device| vendor_of(device) == Some(Vendor::Amd)) {
            return;
        }
        match &self.args.driver {
            Some(version) => report.driver.get_or_insert_default().version = Some(version.clone()),
            None if report.devices.iter().all(|device| device.name.is_none())
                && !report.problems.is_empty() => {}
            None => warnings.add("the driver is unknown; state it with --driver VERSION", Some(&node.id)),
        }
    }

    pub(super) fn warn_of_unused_flags(&self, nodes: &[Node], warnings: &mut InventoryWarnings) {
        for StatedGpu { name, .. } in &self.args.gpus {
            if !self.used_flags.contains(name.as_str()) {
                warnings
                    .add(format!("--gpu {name} has no effect: no GPU of that name lacks a capability"), None);
            }
        }
        for key in &self.args.kept_labels {
            if !nodes.iter().any(|node| node.report.labels.get(key.as_str()).is_some()) {
                warnings.add(format!("--keep-label {key} matches no label or column"), None);
            }
        }
    }
}

fn warn_of_unknown_capabilities(node: &Node, warnings: &mut InventoryWarnings) {
    // A problem says why a GPU has no name.
    let is_explained = |device: &Device| device.name.is_none() && !node.report.problems.is_empty();
    for device in node.report.devices.iter().filter(|device| is_unknown(device) && !is_explained(device)) {
        let name = quoted(name_of(device));
        let message = if name_of(device).ends_with("...") {
            format!("the name {name} is cut short, and fits several GPUs; nvidia-smi -L prints it whole")
        } else {
            format!("the capability of {name} is unknown; state it with --gpu {name}=CAPABILITY")
        };
        warnings.add(message, Some(&node.id));
    }
}

fn warn_of_problems(nodes: &[Node], warnings: &mut InventoryWarnings) {
    // Messages name their host, so each would make a warning of its own.
    let mut first_messages = HashMap::new();
    for node in nodes {
        for problem in &node.report.problems {
            let is_of_file = problem.code.as_str() == Code::GpuNotDescribed.as_str();
            let cause = (&problem.code, &problem.fix, is_of_file.then_some(&problem.message));
            let first = first_messages.entry(cause).or_insert(&problem.message);
            let fix = problem.fix.as_ref().map(|fix| format!(". Fix: {fix}")).unwrap_or_default();
            let as_in = if is_of_file { "" } else { ", as in" };
            warnings.add(
                format!("{}{as_in}: {}{fix}", problem.code, first.as_str().trim_end_matches('.')),
                Some(&node.id),
            );
        }
    }
}

/// The warning for a device whose capability is not its model's.
fn contradiction(device: &Device, model: &GpuModel) -> Option<String> {
    let taken = device.capability.as_ref()?;
    let usual = &model.capability;
    if taken == usual || processor(taken) == processor(usual) {
        return None;
    }
    Some(format!("{} is given the capability {taken}, though that model is {usual}", quoted(name_of(device))))
}

fn name_of(device: &Device) -> &str {
    device.name.as_ref().map_or("gpu", Text::as_str)
}

fn fits_vendor(capability: &GpuCapability, device: &Device) -> bool {
    device.vendor.is_none_or(|vendor| vendor == capability.vendor())
}

/// Whether a name is that of a MIG instance, such as `a100_1g.5gb`.
fn is_mig_profile(name: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    name.match_indices("g.")
        .any(|(at, _)| name[..at].ends_with(is_digit) && name[at + 2..].starts_with(is_digit))
}
