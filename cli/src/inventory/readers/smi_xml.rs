//! `nvidia-smi -q -x` of one host. The parser fetches no DTD and expands no entity.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use gpufleet_compat::internal::Code;
use gpufleet_compat::{Device, Report, Text, Vendor};
use itertools::Itertools;
use quick_xml::Reader;
use quick_xml::events::Event;

use crate::inventory::parse::cells::{self, is_complaint, present};
use crate::inventory::parse::text::InputLine;
use crate::inventory::report_ext::ReportExt;

const ROOT: &str = "nvidia_smi_log";
const MAX_DEPTH: usize = 32;

/// All that is read. Serial numbers and process lists are not.
const FIELDS: [&str; 11] = [
    "driver_version",
    "kmd_version",
    "cuda_version",
    "cuda_umd_version",
    "attached_gpus",
    "gpu/product_name",
    "gpu/uuid",
    "gpu/pci/pci_device_id",
    "gpu/pci/pci_bus_id",
    "gpu/fb_memory_usage/total",
    "gpu/mig_mode/current_mig",
];

pub(crate) fn read(lines: &[InputLine<'_>]) -> anyhow::Result<Report> {
    let text = lines.iter().map(|line| line.text).join("\n");
    let mut reader = Reader::from_str(&text);
    // nvidia-smi does not escape the names of processes.
    reader.config_mut().allow_dangling_amp = true;
    reader.config_mut().expand_empty_elements = true;
    let mut log = SmiLog::default();
    let result = log.read_events(&mut reader);
    result.with_context(|| location(&text, reader.buffer_position() as usize, lines))?;
    log.finish()
}

/// The line that holds a byte of `text`, which is `lines` joined.
fn location(text: &str, offset: usize, lines: &[InputLine<'_>]) -> String {
    let line_breaks = text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
    lines.get(line_breaks).map(InputLine::location).unwrap_or_default()
}

#[derive(Default)]
struct SmiLog {
    /// The open elements, from the root down.
    path: Vec<String>,
    /// Which of `FIELDS` is open.
    field: Option<&'static str>,
    /// The host's fields, and those of the open GPU.
    values: HashMap<&'static str, String>,
    is_closed: bool,
    report: Report,
}

impl SmiLog {
    fn read_events(&mut self, reader: &mut Reader<&[u8]>) -> anyhow::Result<()> {
        loop {
            match reader.read_event()? {
                Event::Eof => break,
                event => self.read_event(event)?,
            }
        }
        ensure!(self.is_closed, "it ends before </{ROOT}>, so GPUs may be missing");
        Ok(())
    }

    fn read_event(&mut self, event: Event<'_>) -> anyhow::Result<()> {
        match event {
            Event::DocType(declaration) => {
                ensure!(
                    !declaration.contains("<!ENTITY"),
                    "it declares entities, which nvidia-smi never does"
                );
            }
            Event::Start(element) => self.open(element.name().as_ref())?,
            Event::End(_) => self.close()?,
            Event::Text(text) if self.path.is_empty() && is_complaint(&text) => {
                self.report.add_problem(Code::GpuUnreadable, &text);
            }
            Event::Text(text) => self.append(&text),
            Event::CData(text) => self.append(&text),
            Event::GeneralRef(reference) if self.field.is_some() => {
                let escaped = format!("&{};", &*reference);
                self.append(&quick_xml::escape::unescape(&escaped)?);
            }
            _ => {}
        }
        Ok(())
    }

    fn open(&mut self, name: &str) -> anyhow::Result<()> {
        ensure!(
            !self.is_closed,
            "a second document starts here; give each host a file, or gather them with pdsh"
        );
        ensure!(
            !self.path.is_empty() || name == ROOT,
            "it is not the XML of nvidia-smi -q -x, whose root is {ROOT}"
        );
        ensure!(self.path.len() < MAX_DEPTH, "it is over the limit of {MAX_DEPTH} nested elements");
        self.path.push(name.to_owned());
        self.field = FIELDS.into_iter().find(|field| field.split('/').eq(&self.path[1..]));
        if let Some(field) = self.field {
            let earlier = self.values.insert(field, String::new());
            ensure!(earlier.is_none(), "{field} is given twice");
        }
        Ok(())
    }

    fn append(&mut self, text: &str) {
        if let Some(field) = self.field {
            self.values.entry(field).or_default().push_str(text);
        }
    }

    fn close(&mut self) -> anyhow::Result<()> {
        self.field = None;
        let closed = self.path.pop();
        if closed.as_deref() == Some("gpu") && self.path.len() == 1 {
            let device = self.device()?;
            self.report.add_device(device)?;
            self.values.retain(|field, _| !field.starts_with("gpu/"));
        }
        self.is_closed = self.path.is_empty();
        Ok(())
    }

    /// The GPU whose fields were read last.
    fn device(&self) -> anyhow::Result<Device> {
        let mut device = Device::default();
        device.vendor = Some(Vendor::Nvidia);
        device.name = self.value("gpu/product_name").map(str::parse).transpose()?;
        device.uuid = self.value("gpu/uuid").map(Text::lossy);
        device.pci_id = self.value("gpu/pci/pci_device_id").and_then(cells::pci_id);
        device.pci_address = self.value("gpu/pci/pci_bus_id").and_then(cells::pci_address);
        device.memory_mib = self.value("gpu/fb_memory_usage/total").and_then(cells::memory_mib);
        device.mig_enabled = self.value("gpu/mig_mode/current_mig").map(|mode| mode == "Enabled");
        Ok(device)
    }

    fn value(&self, field: &str) -> Option<&str> {
        present(self.values.get(field)?)
    }

    /// Driver 610 has new names for both versions, and may add a remark to the old ones.
    fn version(&self, new_name: &str, old_name: &str) -> Option<&str> {
        let value = self.value(new_name).or_else(|| self.value(old_name))?;
        value.split_whitespace().next()
    }

    fn finish(mut self) -> anyhow::Result<Report> {
        let version = self.version("kmd_version", "driver_version");
        let version = version.map(cells::driver).transpose().context("driver_version")?;
        // Without libcuda, the level is `Not Found`.
        let cuda = self.version("cuda_umd_version", "cuda_version").filter(|level| *level != "Not");
        let cuda = cuda.map(cells::cuda_level).transpose().context("cuda_version")?;
        let attached = self.value("attached_gpus").map(cells::count).transpose().context("attached_gpus")?;
        self.report.set_driver(version, cuda)?;
        if self.report.devices.is_empty() {
            self.report.add_problem(Code::GpuUnreadable, "nvidia-smi listed no GPU");
        }
        self.report.expect_gpus(attached.unwrap_or(0));
        Ok(self.report)
    }
}
