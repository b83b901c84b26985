//! dcgm-exporter's metrics, from one exporter or, through Prometheus, from many. Only the labels are read.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, ensure};
use gpufleet_compat::{Device, NodeId, Report, Text, Vendor};
use itertools::Itertools;

use super::{other_lines, remarks};
use crate::inventory::node_list::NodeList;
use crate::inventory::parse::cells::{self, present, quoted};
use crate::inventory::parse::text::InputLine;
use crate::inventory::report_ext::ReportExt;

/// The surest first. In Kubernetes, `Hostname` may be the pod's, and Prometheus adds the node's.
const HOST_LABELS: [&str; 7] =
    ["nodename", "kubernetes_node", "node", "Hostname", "hostname", "exported_hostname", "instance"];

pub(crate) fn is_sample(line: &str) -> bool {
    let is_of_dcgm = line.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("dcgm_"));
    is_of_dcgm && line.contains('{')
}

/// `id_of_file` names the host of the samples that name none.
pub(crate) fn read(
    lines: &[InputLine<'_>],
    given_id: Option<&NodeId>,
    id_of_file: impl Fn() -> anyhow::Result<NodeId>,
    list: &mut NodeList,
) -> anyhow::Result<()> {
    let mut first_host = None;
    read_samples(lines, |labels| {
        let host = labels.host();
        let id = match (given_id, host) {
            (Some(id), _) => {
                ensure!(
                    *first_host.get_or_insert(host) == host,
                    "it names several nodes, so --id does not apply"
                );
                id.clone()
            }
            (None, Some(host)) => host.parse()?,
            (None, None) => id_of_file()?,
        };
        labels.add_to(list.report(id)?)
    })?;
    remarks::add_gpus_around_output(lines.iter().copied().filter(is_prose), list)
}

/// Neither a comment nor a sample with labels. Those of other exporters name pods and hosts, which may be called anything.
fn is_prose(line: &InputLine<'_>) -> bool {
    let is_metric = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c));
    !line.text.starts_with('#')
        && !line.text.split_once('{').is_some_and(|(name, _)| is_metric(name.trim_end()))
}

/// What pdsh or clush gathered from one host.
pub(crate) fn read_one(lines: &[InputLine<'_>]) -> anyhow::Result<Report> {
    let mut report = Report::default();
    read_samples(lines, |labels| labels.add_to(&mut report))?;
    if report.devices.is_empty() {
        other_lines::add_failure(&mut report, "dcgm-exporter listed no GPU")?;
    }
    let prose = lines.iter().copied().filter(is_prose).map(|line| line.text).collect_vec();
    other_lines::read(&mut report, &prose)?;
    Ok(report)
}

fn read_samples<'a>(
    lines: &[InputLine<'a>],
    mut add: impl FnMut(SampleLabels<'a>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    // Each metric repeats every GPU.
    let mut seen = HashSet::new();
    for line in lines.iter().filter(|line| is_sample(line.text)) {
        let mut read_sample = || {
            let labels =
                label_text(line.text).with_context(|| format!("{} is cut short", quoted(line.text)))?;
            if !seen.insert(labels) {
                return Ok(());
            }
            let labels = SampleLabels::parse(labels)?;
            // The exporter also reports on switches, links and processors.
            if labels.get("gpu").or(labels.uuid()).is_none() { Ok(()) } else { add(labels) }
        };
        read_sample().with_context(|| line.location())?;
    }
    Ok(())
}

fn label_text(sample: &str) -> Option<&str> {
    let (_, rest) = sample.split_once('{')?;
    Some(rest.rsplit_once('}')?.0)
}

/// Values keep their escapes, since none that is read has any.
struct SampleLabels<'a>(HashMap<&'a str, &'a str>);

impl<'a> SampleLabels<'a> {
    fn parse(text: &'a str) -> anyhow::Result<Self> {
        let mut is_escaped = false;
        let mut pieces = text.split(|c| {
            let is_quote = c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            is_quote
        });
        let mut labels = HashMap::new();
        while let Some(key) =
            pieces.next().map(|key| key.trim_matches([',', ' '])).filter(|key| !key.is_empty())
        {
            let label = key.strip_suffix('=').zip(pieces.next());
            let (key, value) =
                label.with_context(|| format!("{} is not a label such as gpu=\"0\"", quoted(key)))?;
            labels.insert(key.trim_end(), value);
        }
        Ok(Self(labels))
    }

    fn get(&self, key: &str) -> Option<&'a str> {
        present(self.0.get(key)?)
    }

    fn uuid(&self) -> Option<&'a str> {
        self.get("UUID").or_else(|| self.get("uuid"))
    }

    /// The UUID, made unique on its host if it is masked or missing.
    fn identity(&self) -> Text {
        let uuid = self.uuid().unwrap_or("GPU");
        match self.get("gpu") {
            Some(index) if !cells::is_whole_uuid(uuid) => Text::lossy(&format!("{uuid}/{index}")),
            _ => Text::lossy(uuid),
        }
    }

    fn host(&self) -> Option<&'a str> {
        let host = HOST_LABELS.iter().find_map(|key| self.get(key))?;
        // `instance` has the exporter's port.
        let without_port = host.rsplit_once(':').filter(|(_, port)| cells::is_digits(port));
        Some(without_port.map_or(host, |(host, _)| host))
    }

    /// A GPU has a sample for each of its MIG instances and pods, and all have its UUID.
    fn add_to(&self, report: &mut Report) -> anyhow::Result<()> {
        let mut device = Device::default();
        device.vendor = Some(Vendor::Nvidia);
        device.name = self.get("modelName").map(str::parse).transpose()?;
        device.uuid = Some(self.identity());
        device.pci_address = self.get("pci_bus_id").and_then(cells::pci_address);
        device.mig_enabled = self.get("GPU_I_PROFILE").map(|_| true);
        let driver = self.get("DCGM_FI_DRIVER_VERSION").map(cells::driver).transpose()?;
        report.set_driver(driver, None)?;

        let is_same_gpu = |known: &&mut Device| known.uuid == device.uuid;
        let Some(known) = report.devices.iter_mut().find(is_same_gpu) else {
            return report.add_device(device);
        };
        known.name = known.name.take().or(device.name);
        known.mig_enabled = known.mig_enabled.or(device.mig_enabled);
        Ok(())
    }
}
