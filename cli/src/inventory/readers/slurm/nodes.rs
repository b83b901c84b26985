//! Makes reports of nodes, whichever of Slurm's forms lists them.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::ensure;
use gpufleet_compat::{Device, GpuCapability, LabelKey, LabelValue, NodeId, Report, Text};

use crate::inventory::device::{capability_of, has_capability};
use crate::inventory::node_list::NodeList;
use crate::inventory::parse::cells::{self, quoted};
use crate::inventory::parse::gres;
use crate::inventory::parse::hostlist::HostlistExpander;
use crate::inventory::parse::mentions::{gpus_in, names_gpu};
use crate::inventory::report_ext::ReportExt;

/// What Slurm says about one or several like nodes. Lists have commas.
#[derive(Default)]
pub(super) struct SlurmNode<'a> {
    pub(super) gres: &'a str,
    pub(super) features: &'a str,
    pub(super) partitions: &'a str,
    /// What accounting counts, such as `cpu=8,gres/gpu=4`.
    pub(super) tres: &'a str,
    pub(super) arch: Option<&'a str>,
}

#[derive(Default)]
pub(super) struct SlurmNodes {
    /// A node is listed once for each of its partitions.
    gres_of_node: HashMap<NodeId, Rc<str>>,
    pub(super) hostlists: HostlistExpander,
}

impl SlurmNodes {
    /// `devices` are those of the node's `gres`.
    pub(super) fn add(
        &mut self,
        ids: Vec<NodeId>,
        node: &SlurmNode<'_>,
        devices: Vec<Device>,
        list: &mut NodeList,
    ) -> anyhow::Result<()> {
        let described = node.report(devices)?;
        let labels = partition_labels(node.partitions)?;
        let gres: Rc<str> = node.gres.into();
        for id in ids {
            let report = list.report(id.clone())?;
            match self.gres_of_node.insert(id.clone(), gres.clone()) {
                Some(earlier) => {
                    ensure!(
                        earlier == gres,
                        "{id} has {} here, and {} before",
                        quoted(&gres),
                        quoted(&earlier)
                    );
                }
                None => report.clone_from(&described),
            }
            report.labels.extend(labels.iter().cloned());
        }
        Ok(())
    }
}

impl SlurmNode<'_> {
    fn report(&self, devices: Vec<Device>) -> anyhow::Result<Report> {
        let mut report = Report::default();
        if let Some(arch) = self.arch.and_then(cells::present) {
            report.set_arch_if_unknown(&arch.parse()?);
        }
        for mut device in devices {
            // A feature is free text that nothing checks, so it is shown, and the user confirms it.
            if device.name.is_none()
                && let Some(feature) = gpus_in(self.features).first()
            {
                device.name = Some(Text::lossy(&format!("gpu (feature {})", feature.name)));
            }
            report.add_device(device)?;
        }
        let sign = if report.devices.is_empty() {
            self.sign_of_any_gpu()
        } else {
            self.sign_of_further_gpu(&report)
        };
        if let Some(sign) = sign {
            let message = format!("it has {}, and no gres named gpu for that", quoted(sign));
            let fix = "Add the output of nvidia-smi or rocminfo from the node. If it has no such GPU, leave it out \
                with a selector such as id!=NAME";
            report.add_undescribed_gpus(1, &message, fix)?;
        }
        Ok(report)
    }

    fn sign_of_any_gpu(&self) -> Option<&str> {
        let is_of_gpus = |resource: &&str| {
            let is_share = ["shard:", "mps:"].iter().any(|name| resource.starts_with(name));
            is_share || resource.contains("gpu") || names_gpu(resource)
        };
        let resource = gres::other_resources(self.gres).find(is_of_gpus);
        let counted = self.tres.split(',').find(|tres| tres.starts_with("gres/gpu") && !tres.ends_with("=0"));
        resource.or(counted).or_else(|| self.features.split(',').find(|feature| is_gpu_feature(feature)))
    }

    /// Such as the `v100:2` of `gpu:a100:4,v100:2`.
    fn sign_of_further_gpu(&self, report: &Report) -> Option<&str> {
        let is_listed = |capability| report.devices.iter().any(|device| is_unnamed_or_of(device, capability));
        let is_further = |resource: &&str| {
            gpus_in(resource).iter().filter_map(|gpu| gpu.capability).any(|own| !is_listed(own))
        };
        gres::other_resources(self.gres).find(is_further)
    }
}

fn is_unnamed_or_of(device: &Device, capability: &GpuCapability) -> bool {
    capability_of(device).is_none() || has_capability(device, capability)
}

fn is_gpu_feature(feature: &str) -> bool {
    let feature = feature.to_ascii_lowercase();
    // Servers and racks have the names of the other old models, as Dell's M620 does.
    let is_sure = |name: &str| {
        !name.starts_with(['c', 'k', 'm'])
            || ["k20", "k40", "k80", "m40", "m60", "mi"].iter().any(|start| name.starts_with(start))
    };
    let names_model = gpus_in(&feature).iter().any(|gpu| is_sure(gpu.name)) && !feature.contains("rack");
    names_model || ["gpu", "nvidia", "cuda"].contains(&feature.as_str())
}

pub(super) fn partition_labels(partitions: &str) -> anyhow::Result<Vec<(LabelKey, LabelValue)>> {
    let mut labels = Vec::new();
    for name in partitions.split(',').filter(|name| !["", "(null)", "n/a"].contains(name)) {
        // The default partition bears a star.
        let key = format!("partition/{}", name.trim_end_matches('*'));
        labels.push((key.parse()?, "true".parse()?));
    }
    Ok(labels)
}
