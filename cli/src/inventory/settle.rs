//! Fills in what a file leaves open, from the tables and the flags, and says what stays unknown.

use std::collections::{HashMap, HashSet};

use anyhow::Context;
use gpufleet_compat::{Device, GpuCapability, GpuModel, Node, Report, Text, Vendor};

use super::listing::Warnings;
use super::{InventoryArgs, cells};

/// Reads `NAME=CAPABILITY`.
pub(super) fn named_capability(text: &str) -> anyhow::Result<(String, GpuCapability)> {
    let (name, capability) = text.rsplit_once('=').context("expected NAME=CAPABILITY, such as rtx=7.5")?;
    Ok((name.trim().to_owned(), cells::capability(capability.trim())?))
}

/// `--gpu 'Tesla T4=7.5'` also settles a label's `Tesla-T4`.
fn comparable(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn name_of(device: &Device) -> &str {
    device.name.as_ref().map_or("gpu", Text::as_str)
}

/// Without AMD's features, which a model's name does not give.
pub(super) fn processor(capability: &GpuCapability) -> String {
    capability.to_string().split(':').take(1).collect()
}

/// Whether a name is that of a MIG instance, such as `a100_1g.5gb`.
fn is_mig_profile(name: &str) -> bool {
    name.match_indices("g.").any(|(at, _)| {
        name[..at].ends_with(|c: char| c.is_ascii_digit())
            && name[at + 2..].starts_with(|c: char| c.is_ascii_digit())
    })
}

/// What a name gives. A fleet has few names, and very many devices.
#[derive(Clone, Copy)]
struct Meaning<'a> {
    stated: Option<&'a (String, GpuCapability)>,
    model: Option<&'static GpuModel>,
}

pub(super) struct Settler<'a> {
    options: &'a InventoryArgs,
    meanings: HashMap<Option<Text>, Meaning<'a>>,
    used: HashSet<&'a str>,
}

impl<'a> Settler<'a> {
    pub(super) fn new(options: &'a InventoryArgs) -> Self {
        Self { options, meanings: HashMap::new(), used: HashSet::new() }
    }

    fn meaning(&mut self, device: &Device) -> Meaning<'a> {
        *self.meanings.entry(device.name.clone()).or_insert_with(|| Meaning {
            stated: self
                .options
                .gpus
                .iter()
                .rfind(|(name, _)| comparable(name) == comparable(name_of(device))),
            model: GpuModel::named(name_of(device)),
        })
    }

    /// Gives each device the capability of its PCI id, else of `--gpu`, else of its name. Without `uses_tables`, only
    /// `--gpu` applies.
    pub(super) fn identify(&mut self, report: &mut Report, uses_tables: bool) {
        for device in report.devices.iter_mut().filter(|device| device.capability.is_none()) {
            let Meaning { stated, model } = self.meaning(device);
            let of_chip = device.pci_id.as_ref().and_then(|id| GpuCapability::of_pci_id(id.as_str()));
            let fits = |capability: &&GpuCapability| {
                device.vendor.is_none_or(|vendor| vendor == capability.vendor())
            };
            let of_tables =
                |capability: Option<&'static GpuCapability>| capability.filter(fits).filter(|_| uses_tables);
            let of_flag = || {
                let (name, capability) = stated.filter(|(_, capability)| fits(&capability))?;
                self.used.insert(name);
                Some(capability)
            };
            let capability =
                of_tables(of_chip).or_else(of_flag).or(of_tables(model.map(|model| &model.capability)));
            device.capability = capability.cloned();
            if let Some(arch) = model.filter(|_| uses_tables).and_then(|model| model.host_arch.as_ref()) {
                report.host.get_or_insert_default().arch.get_or_insert_with(|| arch.clone());
            }
        }
    }

    /// What other tools' files need besides: they state no architecture, hold slips, and count MIG instances as GPUs.
    pub(super) fn adapt(&mut self, node: &mut Node, warnings: &mut Warnings) {
        for device in &mut node.report.devices {
            let model = self.meaning(device).model;
            if let Some(arch) = model.and_then(|model| model.host_arch.as_ref()) {
                node.report.host.get_or_insert_default().arch.get_or_insert_with(|| arch.clone());
            }
            if let Some((taken, model)) = device.capability.as_ref().zip(model)
                && *taken != model.capability
                && processor(taken) != processor(&model.capability)
            {
                let (name, usual) = (cells::quoted(name_of(device)), &model.capability);
                warnings.add(
                    format!("{name} is taken to be {taken}, though that model is {usual}"),
                    Some(&node.id),
                );
            }
            if is_mig_profile(name_of(device)) {
                (device.count, device.memory_mib, device.mig_enabled) = (None, None, Some(true));
                warnings.add(
                    "the source counts MIG instances, so the GPUs behind them count as one",
                    Some(&node.id),
                );
            }
        }
    }

    pub(super) fn finish(&self, nodes: &mut [Node], warnings: &mut Warnings) {
        let mut first_messages = HashMap::new();
        for Node { id, report, .. } in nodes.iter_mut() {
            if let Some(arch) = &self.options.arch {
                report.host.get_or_insert_default().arch.get_or_insert_with(|| arch.clone());
            }
            let vendor =
                |device: &Device| device.capability.as_ref().map(GpuCapability::vendor).or(device.vendor);
            let has_driver = report
                .driver
                .as_ref()
                .is_some_and(|driver| driver.version.is_some() || driver.cuda.is_some());
            if !has_driver && report.devices.iter().any(|device| vendor(device) != Some(Vendor::Amd)) {
                match &self.options.driver {
                    Some(version) => report.driver.get_or_insert_default().version = Some(version.clone()),
                    None => warnings.add("the driver is unknown; state it with --driver VERSION", Some(id)),
                }
            }
            for device in report.devices.iter().filter(|device| device.capability.is_none()) {
                let name = cells::quoted(name_of(device));
                warnings.add(
                    format!("the capability of {name} is unknown; settle it with --gpu {name}=CAPABILITY"),
                    Some(id),
                );
            }
            for problem in &report.problems {
                // Messages name their host, so each would make a warning of its own.
                let first =
                    first_messages.entry(problem.code.clone()).or_insert_with(|| problem.message.clone());
                warnings.add(format!("{}, as in: {first}", problem.code), Some(id));
            }
        }
        for (name, _) in self.options.gpus.iter().filter(|(name, _)| !self.used.contains(name.as_str())) {
            warnings.add(format!("--gpu {name} settles no GPU: none of that name lacks a capability"), None);
        }
        for key in &self.options.kept_labels {
            if !nodes.iter().any(|node| node.report.labels.get(key.as_str()).is_some()) {
                warnings.add(format!("--keep-label {key} matches no label or column"), None);
            }
        }
    }
}
