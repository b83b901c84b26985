//! Makes one inventory of several files. sinfo knows a node's partitions and nvidia-smi its driver, so both may list it.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, ensure};
use gpufleet_compat::{Device, Inventory, Labels, NodeId, Report};
use itertools::Itertools;

use super::listing::{Fill, NOT_LISTED, Warnings};
use super::settle::{Settler, processor};
use super::{Form, InventoryArgs, InventoryInput};
use crate::{files, output};

const MAX_WARNINGS: usize = 30;

/// The files read so far.
pub(crate) struct InventoryJoiner<'a> {
    options: &'a InventoryArgs,
    settler: Settler<'a>,
    read: JoinedInventory,
    /// Each file's name and form.
    files: Vec<(String, Form)>,
    /// The file that first listed each node.
    origins: Vec<usize>,
    /// Filled only once there is a second file.
    places: HashMap<NodeId, usize>,
}

#[derive(Default)]
pub(crate) struct JoinedInventory {
    pub(crate) inventory: Inventory,
    /// For each node, the form of the first file that lists it.
    pub(crate) forms: Vec<Form>,
    warnings: Warnings,
}

impl JoinedInventory {
    pub(crate) fn warn(&self) {
        let lines = self.warnings.lines();
        let more = lines.len().saturating_sub(MAX_WARNINGS);
        lines.take(MAX_WARNINGS).for_each(|line| output::note(format!("warning: {line}")));
        if more > 0 {
            output::note(format!(
                "warning: and {more} more; `gpufleet nodes` shows what is unknown of each node"
            ));
        }
    }
}

impl<'a> InventoryJoiner<'a> {
    pub(crate) fn new(options: &'a InventoryArgs) -> Self {
        let (files, origins, places) = Default::default();
        Self {
            options,
            settler: Settler::new(options),
            read: JoinedInventory::default(),
            files,
            origins,
            places,
        }
    }

    /// Returns the file's form, and how many nodes it lists.
    pub(crate) fn add(&mut self, input: InventoryInput<'_>) -> anyhow::Result<(Form, usize)> {
        let name = files::name(input.path);
        let (form, mut listing) = input.read(self.options).with_context(|| name.clone())?;
        drop(input);
        for node in &mut listing.nodes {
            // An export must give the same plan as its server did.
            self.settler.identify(&mut node.report, listing.exported_at.is_none());
            if !matches!(form, Form::Inventory | Form::Probe) {
                self.settler.adapt(node, &mut listing.warnings);
            }
        }
        let (file, count) = (self.files.len(), listing.nodes.len());
        self.files.push((name, form));
        self.read.warnings.append(listing.warnings);
        let Inventory { exported_at, nodes, .. } = &mut self.read.inventory;
        *exported_at = listing.exported_at.max(*exported_at);
        if nodes.is_empty() {
            (*nodes, self.origins) = (listing.nodes, vec![file; count]);
            return Ok((form, count));
        }
        let indexed = self.places.len();
        self.places.extend(nodes[indexed..].iter().map(|node| node.id.clone()).zip(indexed..));
        for node in listing.nodes {
            let Some(&place) = self.places.get(&node.id) else {
                nodes.push(node);
                self.origins.push(file);
                continue;
            };
            let ((first, first_form), (second, _)) = (&self.files[self.origins[place]], &self.files[file]);
            let both = || format!("{first} and {second} both list {}", node.id);
            // Two files named smi.csv are far more likely two hosts than one host twice.
            ensure!(*first_form != form, "{}; list each node once", both());
            join(&mut nodes[place].report, node.report).with_context(both)?;
        }
        Ok((form, count))
    }

    pub(crate) fn finish(mut self) -> anyhow::Result<JoinedInventory> {
        self.settler.finish(&mut self.read.inventory.nodes, &mut self.read.warnings);
        self.read.forms = self.origins.iter().map(|file| self.files[*file].1).collect();
        self.read.check_labels()?;
        Ok(self.read)
    }
}

impl JoinedInventory {
    /// The server would refuse the node's batch only after storing those before it.
    pub(crate) fn check_labels(&self) -> anyhow::Result<()> {
        for node in &self.inventory.nodes {
            ensure!(
                node.report.labels.iter().len() <= Labels::MAX,
                "{} is over the limit of {} labels",
                node.id,
                Labels::MAX
            );
        }
        Ok(())
    }
}

fn processors(report: &Report) -> BTreeSet<String> {
    report.devices.iter().filter_map(|device| device.capability.as_ref()).map(processor).collect()
}

/// GPUs of unknown capability give way only to a report that has as many GPUs and as many models, and so may describe
/// them. Dropping them otherwise would make a complete plan of one that is not.
fn keep_unknown_gpus(known: &mut Report, other: &Report) -> anyhow::Result<()> {
    let is_unknown = |device: &&Device| device.capability.is_none();
    // Slurm gives each MIG profile of one model a type.
    let is_profile = |device: &&Device| device.mig_enabled == Some(true) && device.uuid.is_none();
    let models = |report: &Report| {
        report.devices.iter().filter(|device| !is_profile(device)).map(|device| &device.name).unique().count()
    };
    let surplus = other.gpu_count().saturating_sub(known.gpu_count());
    let is_described = surplus == 0 && models(other) <= models(known).max(1);
    if is_described || known.devices.iter().any(|device| is_unknown(&device)) {
        return Ok(());
    }
    for mut device in other.devices.iter().filter(|device| is_unknown(device) && !is_profile(device)).cloned()
    {
        device.count = device.count.map(|count| if surplus > 0 { count.min(surplus) } else { count });
        known.add_device(device)?;
    }
    Ok(())
}

/// Takes the GPUs from the report that knows more about them, unless the other contradicts it.
fn join(known: &mut Report, mut other: Report) -> anyhow::Result<()> {
    let detail = |report: &Report| {
        let (devices, is_unknown) = (&report.devices, !report.problems.is_empty());
        let is_settled = devices.iter().all(|device| device.capability.is_some());
        let is_probed = devices.iter().any(|device| device.uuid.is_some() || device.vendor.is_some());
        (
            processors(report).len(),
            !devices.is_empty(),
            is_settled,
            is_probed,
            is_unknown == devices.is_empty(),
        )
    };
    let labels = other.labels.clone();
    if detail(&other) > detail(known) {
        std::mem::swap(known, &mut other);
        std::mem::swap(&mut known.labels, &mut other.labels);
    }
    known.labels.extend(labels.iter().map(|(key, value)| (key.clone(), value.clone())));

    let (kept, dropped) = (processors(known), processors(&other));
    let list = |set: &BTreeSet<String>| set.iter().join(" and ");
    ensure!(
        dropped.is_subset(&kept),
        "one gives it GPUs of {}, and the other of {}",
        list(&kept),
        list(&dropped)
    );
    let lists_more = known.gpu_count() > other.gpu_count();
    for problem in
        other.problems.iter().filter(|problem| !(lists_more && problem.code.as_str() == NOT_LISTED))
    {
        known.add_problem(problem.code.as_str(), problem.message.as_str());
    }
    keep_unknown_gpus(known, &other)?;
    known.expect_gpus(other.gpu_count());
    if let Some(driver) = other.driver {
        known.set_driver(driver.version, driver.cuda)?;
    }
    if let Some(arch) = other.host.and_then(|host| host.arch) {
        let stated = known.host.get_or_insert_default().arch.get_or_insert_with(|| arch.clone());
        ensure!(*stated == arch, "one gives it the architecture {stated}, and the other {arch}");
    }
    known.libraries = known.libraries.take().or(other.libraries);
    Ok(())
}
