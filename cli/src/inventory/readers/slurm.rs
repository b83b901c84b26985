//! `sinfo -N -h -o '%N %G %P'`, or with a header any columns that include these.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use gpufleet_compat::{Device, LabelKey, LabelValue, NodeId};

use crate::inventory::node_list::NodeList;
use crate::inventory::parse::cells::{self, quoted};
use crate::inventory::parse::hostlist::{HostlistExpander, split_outside_brackets};
use crate::inventory::parse::text::InputLine;
use crate::inventory::report_ext::ReportExt;

fn split_fields(line: &str) -> Vec<&str> {
    if line.contains('|') {
        line.split('|').map(str::trim).collect()
    } else {
        line.split_whitespace().collect()
    }
}

fn is_gres(field: &str) -> bool {
    field == "(null)" || split_outside_brackets(field).any(|gres| gpu_fields(gres).is_some())
}

/// Whether the field starts with a generic resource of any kind, such as `lscratch:3570`.
fn is_any_resource(field: &str) -> bool {
    let Some((name, amount)) = field.split_once(':') else { return false };
    name.starts_with(char::is_alphabetic) && !amount.is_empty()
}

/// What follows `gpu:` in one generic resource.
fn gpu_fields(gres: &str) -> Option<&str> {
    let (name, rest) = gres.trim_start_matches("gres:").trim_start_matches("gres/").split_once(':')?;
    (name.eq_ignore_ascii_case("gpu") && !rest.is_empty()).then_some(rest)
}

/// What a narrow column leaves of `gpu:`.
fn is_start_of_gpu(gres: &str) -> bool {
    ["g", "gp", "gpu"].contains(&gres)
}

pub(crate) fn is_sinfo(lines: &[InputLine<'_>]) -> bool {
    lines.iter().take(100_000).any(|line| {
        let fields = split_fields(line.text);
        SinfoLayout::of_header(&fields).is_some() || fields.iter().skip(1).any(|field| is_gres(field))
    })
}

/// The positions of the fields.
struct SinfoLayout {
    nodes: usize,
    gres: usize,
    partition: Option<usize>,
    /// `None` without a header.
    width: Option<usize>,
}

impl SinfoLayout {
    const WITHOUT_HEADER: Self = Self { nodes: 0, gres: 1, partition: Some(2), width: None };

    fn of_header(fields: &[&str]) -> Option<Self> {
        let position = |title: &str| fields.iter().position(|field| field.eq_ignore_ascii_case(title));
        let gres = position("gres")?;
        let nodes = position("nodelist").or_else(|| position("hostnames"))?;
        Some(Self { nodes, gres, partition: position("partition"), width: Some(fields.len()) })
    }

    /// `None` if there are not as many fields as a row has.
    fn gres_field<'a>(&self, fields: &[&'a str]) -> Option<&'a str> {
        let fits = match self.width {
            Some(width) => fields.len() == width,
            None => (2..=3).contains(&fields.len()),
        };
        fits.then(|| fields[self.gres])
    }
}

pub(crate) fn read(lines: &[InputLine<'_>], list: &mut NodeList) -> anyhow::Result<()> {
    let mut reader = SinfoReader {
        layout: SinfoLayout::WITHOUT_HEADER,
        gres_of_node: HashMap::new(),
        hostlists: HostlistExpander::default(),
    };
    for line in lines {
        reader.read_line(line.text, list).with_context(|| line.location())?;
    }
    let has_header = reader.layout.width.is_some();
    ensure!(has_header || !list.nodes.is_empty(), "no line is a row of sinfo -N -h -o '%N %G %P'");
    Ok(())
}

struct SinfoReader<'a> {
    layout: SinfoLayout,
    /// A node is listed once for each of its partitions.
    gres_of_node: HashMap<NodeId, &'a str>,
    hostlists: HostlistExpander,
}

impl<'a> SinfoReader<'a> {
    fn read_line(&mut self, line: &'a str, list: &mut NodeList) -> anyhow::Result<()> {
        let fields = split_fields(line);
        if let Some(layout) = SinfoLayout::of_header(&fields) {
            self.layout = layout;
            return Ok(());
        }
        let gres = self.layout.gres_field(&fields);
        if let Some(gres) = gres
            && (is_gres(gres) || is_any_resource(gres))
        {
            return self.read_row(&fields, gres, list);
        }
        if line.starts_with('#') {
            return Ok(());
        }
        let is_damaged_row = gres.is_some_and(|gres| gres == "N/A" || is_start_of_gpu(gres))
            || fields.iter().any(|field| is_gres(field));
        let is_title = list.nodes.is_empty() && !is_damaged_row && !cells::is_complaint(line);
        ensure!(is_title, "{} is not a row of sinfo -N -h -o '%N %G %P'", quoted(line));
        list.warnings.add(format!("{} is taken for a title, and not for a node", quoted(line)), None);
        Ok(())
    }

    fn read_row(&mut self, fields: &[&str], gres: &'a str, list: &mut NodeList) -> anyhow::Result<()> {
        let devices = devices(gres)?;
        let partitions = self.layout.partition.and_then(|position| fields.get(position));
        let labels = partition_labels(partitions.unwrap_or(&""))?;
        for id in self.hostlists.expand(fields[self.layout.nodes])? {
            let report = list.report(id.clone())?;
            report.labels.extend(labels.iter().cloned());
            let earlier = self.gres_of_node.insert(id.clone(), gres);
            if let Some(earlier) = earlier {
                ensure!(earlier == gres, "{id} has {} here, and {} before", quoted(gres), quoted(earlier));
                continue;
            }
            for device in &devices {
                report.add_device(device.clone())?;
            }
        }
        Ok(())
    }
}

fn partition_labels(partitions: &str) -> anyhow::Result<Vec<(LabelKey, LabelValue)>> {
    let mut labels = Vec::new();
    for name in partitions.split(',').filter(|name| !name.is_empty()) {
        // The default partition bears a star.
        let key = format!("partition/{}", name.trim_end_matches('*'));
        labels.push((key.parse()?, "true".parse()?));
    }
    Ok(labels)
}

/// The GPUs of `gpu:p100:6(S:0),gpu:rtx:2(S:0),lscratch:3570`.
fn devices(gres: &str) -> anyhow::Result<Vec<Device>> {
    let cut_short = || format!("{} is cut short; ask sinfo for %G without a width", quoted(gres));
    ensure!(!is_cut_short(gres), cut_short());
    let mut devices = Vec::new();
    for gpus in split_outside_brackets(gres).filter_map(gpu_fields) {
        let without_sockets = gpus.split('(').next().unwrap_or_default();
        let gpus = without_sockets.replace("no_consume:", "");
        let (model, count) = match gpus.rsplit_once(':') {
            Some((model, count)) => (Some(model), count),
            None => (None, gpus.as_str()),
        };
        // Slurm always prints the count, and `gpu:a10` may be all that is left of `gpu:a100:4`.
        ensure!(count.starts_with(|c: char| c.is_ascii_digit()), cut_short());
        let mut device = Device::default();
        device.name = model.map(str::parse).transpose()?;
        device.count = Some(cells::count(count)?);
        if device.count != Some(0) {
            devices.push(device);
        }
    }
    Ok(devices)
}

fn is_cut_short(gres: &str) -> bool {
    gres.matches('(').count() != gres.matches(')').count()
        || gres.ends_with([',', '+', ':'])
        || split_outside_brackets(gres).any(is_start_of_gpu)
}
