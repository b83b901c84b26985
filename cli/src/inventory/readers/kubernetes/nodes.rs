//! A Kubernetes Node: the labels of NVIDIA's GPU feature discovery, else those of AMD's labeller or of a cloud.

use std::collections::BTreeMap;

use anyhow::Context;
use gpufleet_compat::internal::Code;
use gpufleet_compat::{Device, GpuModel, LabelKey, NodeId, Report, Text, Vendor};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use crate::inventory::node_list::NodeList;
use crate::inventory::parse::cells::{self, MAX_COUNT, present};
use crate::inventory::report_ext::ReportExt;

/// Labels whose value is a GPU's model, the surest first.
const MODEL_LABELS: [&str; 6] = [
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.k8s.aws/instance-gpu-name",
    "amd.com/gpu.product-name",
];

/// Labels that say only that there is an NVIDIA GPU.
const PRESENCE_LABELS: [&str; 4] = [
    "nvidia.com/gpu.present",
    "feature.node.kubernetes.io/pci-10de.present",
    "feature.node.kubernetes.io/pci-0300_10de.present",
    "feature.node.kubernetes.io/pci-0302_10de.present",
];

/// Labels whose value starts with the vendor's name, and may say no more.
const VENDOR_LABELS: [&str; 2] = ["kubernetes.azure.com/accelerator", "accelerator"];

#[derive(Deserialize)]
pub(super) struct Metadata {
    pub(super) name: String,
    labels: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Status {
    /// Quantities, which are strings unless someone typed them.
    capacity: BTreeMap<String, Value>,
    node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
struct NodeInfo {
    architecture: Option<String>,
}

impl Status {
    /// How many the node offers of a resource and its kinds (`gpu.shared`, `mig-1g.5gb`); `None` if it lists none.
    fn offered(&self, resource: &str) -> Option<u32> {
        let listed = self.capacity.iter().filter(|(name, _)| is_kind_of(name, resource));
        listed.map(|(_, quantity)| amount(quantity)).reduce(u32::saturating_add)
    }

    /// As `offered`, but `None` for 0 too.
    fn offered_some(&self, resource: &str) -> Option<u32> {
        self.offered(resource).filter(|amount| *amount > 0)
    }

    /// The names of the GPUs that are offered as other resources: renamed, passed through, partitioned or shared out.
    fn other_gpus(&self) -> impl Iterator<Item = &str> {
        let offered = self.capacity.iter().filter(|(_, quantity)| **quantity != "0" && **quantity != 0);
        offered.filter_map(|(resource, _)| gpu_of_resource(resource))
    }
}

fn is_kind_of(name: &str, resource: &str) -> bool {
    let Some(rest) = name.strip_prefix(resource) else { return false };
    rest.is_empty() || rest == ".shared" || resource.ends_with('-')
}

fn amount(quantity: &Value) -> u32 {
    let amount = match quantity.as_str() {
        Some(text) => text.parse(),
        None => quantity.to_string().parse(),
    };
    // An amount such as 1k is of time slices, and still shows a GPU.
    amount.unwrap_or(1)
}

/// The model, or else the resource's own name, if it is a GPU.
fn gpu_of_resource(resource: &str) -> Option<&str> {
    let (domain, kind) = resource.split_once('/')?;
    // `nvidia.com/` alone shows no GPU, since network cards are offered there too.
    if domain == "nvidia.com" {
        if GpuModel::named(kind).is_some() {
            return Some(kind);
        }
        // KubeVirt puts the chip before the model, as in GA102GL_A10.
        if let Some((_, model)) = kind.split_once('_')
            && GpuModel::named(model).is_some()
        {
            return Some(model);
        }
    }
    let is_gpu = kind.contains("gpu") || (domain == "amd.com" && kind.contains("_nps"));
    is_gpu.then_some(resource)
}

pub(super) fn read(
    metadata: &Metadata,
    status: &Status,
    kept_labels: &[LabelKey],
    list: &mut NodeList,
) -> anyhow::Result<()> {
    let id: NodeId = metadata.name.parse()?;
    let node = KubernetesNode { metadata, status };
    let mut report = Report::default();
    for key in kept_labels {
        // An empty value, as node roles have, is a label all the same.
        if let Some(value) = node.raw_label(key.as_str()) {
            report.labels.extend([(key.clone(), cells::label_value(value)?)]);
        }
    }
    if let Some(arch) = node.arch() {
        report.host.get_or_insert_default().arch = Some(arch.parse()?);
    }
    node.read_gpus(&mut report)?;
    if let Some((labelled, offered)) = node.disagreement()? {
        let message =
            format!("the labels account for {labelled} nvidia.com/gpu, and the node offers {offered}");
        if offered > labelled {
            report.add_problem(Code::GpuNotListed, &format!("{message}; labels show one model only"));
        } else {
            list.warnings.add(message, Some(&id));
        }
    }
    list.add(id, report)
}

struct KubernetesNode<'a> {
    metadata: &'a Metadata,
    status: &'a Status,
}

/// The surest of `MODEL_LABELS` that a node has.
#[derive(Clone, Copy)]
struct ModelLabel<'a> {
    key: &'static str,
    name: &'a str,
}

impl KubernetesNode<'_> {
    fn raw_label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    fn label(&self, key: &str) -> Option<&str> {
        present(self.raw_label(key)?)
    }

    /// The value of the labels `nvidia.com/STEM.PART`, joined by dots.
    fn dotted(&self, stem: &str, parts: &[&str]) -> Option<String> {
        let label_of_part = |part| self.label(&format!("nvidia.com/{stem}.{part}"));
        let values = parts.iter().map_while(label_of_part).collect_vec();
        (values.len() >= parts.len().min(2)).then(|| values.join("."))
    }

    fn arch(&self) -> Option<&str> {
        let of_status = self.status.node_info.architecture.as_deref().and_then(present);
        self.label("kubernetes.io/arch").or(of_status)
    }

    fn model(&self) -> Option<ModelLabel<'_>> {
        MODEL_LABELS.into_iter().find_map(|key| Some(ModelLabel { key, name: self.label(key)? }))
    }

    fn capability(&self) -> Option<String> {
        self.dotted("gpu.compute", &["major", "minor"])
    }

    fn labelled_count(&self) -> anyhow::Result<Option<u32>> {
        let key = "nvidia.com/gpu.count";
        self.label(key).map(cells::count).transpose().context(key)
    }

    fn amd_pci_id(&self) -> Option<Text> {
        let device_id = self.label("amd.com/gpu.device-id")?;
        cells::pci_id(&format!("1002:{device_id}"))
    }

    fn has_nvidia_gpu(&self) -> bool {
        let mut vendors = VENDOR_LABELS.iter().filter_map(|key| self.label(key));
        self.capability().is_some()
            || self.model().is_some_and(|model| model.key.starts_with("nvidia.com/"))
            || self.label("nvidia.com/gpu.count").is_some_and(|count| count != "0")
            || PRESENCE_LABELS.iter().any(|key| self.label(key) == Some("true"))
            || vendors.any(|vendor| vendor.starts_with("nvidia"))
            || self.status.offered_some("nvidia.com/gpu").is_some()
            || self.status.offered_some("nvidia.com/mig-").is_some()
    }

    fn has_amd_gpu(&self) -> bool {
        self.amd_pci_id().is_some()
            || self.status.offered_some("amd.com/gpu").is_some()
            || self.label("amd.com/gpu.product-name").is_some()
    }

    fn read_gpus(&self, report: &mut Report) -> anyhow::Result<()> {
        let has_nvidia = self.has_nvidia_gpu();
        let has_amd = self.has_amd_gpu();
        if has_nvidia || (self.model().is_some() && !has_amd) {
            report.add_device(self.nvidia_or_cloud_device(has_nvidia)?)?;
            self.read_driver(report)?;
        }
        if has_amd {
            report.add_device(self.amd_device(has_nvidia)?)?;
        }
        if report.devices.is_empty() {
            for name in self.status.other_gpus() {
                let mut device = Device::default();
                device.name = Some(Text::lossy(name));
                report.add_device(device)?;
            }
        }
        // A resource stays listed, at 0, while its device plugin is down. The problem keeps the GPUs that were known.
        let is_listed = |resource: &&str| self.status.offered(resource).is_some();
        if report.devices.is_empty()
            && let Some(resource) = ["nvidia.com/gpu", "amd.com/gpu"].into_iter().find(is_listed)
        {
            report.add_problem(Code::NoGpu, &format!("it offers 0 {resource}, and no label shows a GPU"));
        }
        Ok(())
    }

    /// A cloud's label may name a model and no vendor.
    fn nvidia_or_cloud_device(&self, has_nvidia: bool) -> anyhow::Result<Device> {
        let mut device = Device::default();
        device.vendor = has_nvidia.then_some(Vendor::Nvidia);
        if let Some(model) = self.model() {
            let is_of_other_gpu = has_nvidia && model.key.starts_with("amd.com/");
            if !is_of_other_gpu {
                device.name = Some(model.name.parse()?);
            }
        }
        if let Some(capability) = self.capability() {
            device.capability = Some(cells::capability(&capability).context("gpu.compute")?);
        }
        let memory_mib = self.label("nvidia.com/gpu.memory").and_then(cells::memory_mib);
        device.memory_mib = memory_mib.filter(|mib| *mib > 0);
        let count = self.labelled_count()?.or(self.status.offered_some("nvidia.com/gpu"));
        device.count = count.filter(is_count);
        Ok(device)
    }

    fn amd_device(&self, has_nvidia: bool) -> anyhow::Result<Device> {
        let mut name = self.label("amd.com/gpu.product-name");
        if name.is_none() && !has_nvidia {
            name = self.model().map(|model| model.name);
        }
        let mut device = Device::default();
        device.vendor = Some(Vendor::Amd);
        device.pci_id = self.amd_pci_id();
        device.name = name.map(str::parse).transpose()?;
        device.count = self.status.offered_some("amd.com/gpu").filter(is_count);
        Ok(device)
    }

    fn read_driver(&self, report: &mut Report) -> anyhow::Result<()> {
        let version = self
            .dotted("cuda.driver-version", &["full"])
            .or_else(|| self.dotted("cuda.driver-version", &["major", "minor", "revision"]))
            .or_else(|| self.dotted("cuda.driver", &["major", "minor", "rev"]));
        let version = version.as_deref().map(cells::driver).transpose()?;
        // Despite their name, these labels hold the driver's CUDA level.
        let cuda = self
            .dotted("cuda.runtime-version", &["full"])
            .or_else(|| self.dotted("cuda.runtime-version", &["major", "minor"]))
            .or_else(|| self.dotted("cuda.runtime", &["major", "minor"]));
        let cuda = cuda.as_deref().map(cells::cuda_level).transpose()?;
        report.set_driver(version, cuda)
    }

    /// How many GPUs or time slices the labels lead one to expect, and how many there are, if these differ.
    fn disagreement(&self) -> anyhow::Result<Option<(u32, u32)>> {
        let Some(count) = self.labelled_count()? else { return Ok(None) };
        let Some(offered) = self.status.offered("nvidia.com/gpu") else { return Ok(None) };
        let replicas = self.label("nvidia.com/gpu.replicas").and_then(|replicas| replicas.parse().ok());
        let labelled = count.saturating_mul(replicas.unwrap_or(1).max(1));
        // GPUs that are split into named MIG resources are counted by the label, and not offered whole.
        let is_split = self.status.offered_some("nvidia.com/mig-").is_some();
        let differ = offered > labelled || (offered < labelled && !is_split);
        Ok(differ.then_some((labelled, offered)))
    }
}

fn is_count(count: &u32) -> bool {
    (1..=MAX_COUNT).contains(count)
}
