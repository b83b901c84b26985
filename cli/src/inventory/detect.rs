//! Tells a file's form from its content.

use std::fmt;

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};

use super::form::Form;
use super::parse::header::TableHeader;
use super::parse::text::InputLine;
use super::readers::{rocminfo, slurm, smi_csv};

pub(super) const UNKNOWN_FORM: &str = "cannot tell its form. gpufleet reads nvidia-smi's CSV and XML, also through pdsh or \
    clush; kubectl's JSON; sinfo; rocminfo; CSV with a header such as host,gpu,count,driver; and its own JSON. \
    --from names the form";

/// `None` unless the text is JSON. JSON of no other form is taken for an inventory, whose reader says what it lacks.
pub(super) fn form_of_json(text: &str) -> Option<Form> {
    let start = text.trim_start();
    let is_list = start.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']));
    if !start.starts_with('{') && !is_list {
        return None;
    }
    let mut form = Form::Inventory;
    // It stops at `nodes`, or where the head does, so the result is an error even for a sound document.
    serde_json::Deserializer::from_str(text).deserialize_map(FormVisitor(&mut form)).ok();
    Some(form)
}

/// The forms of one host's output that cannot be taken for nvidia-smi's CSV, or for an error message.
pub(super) fn form_of_one_host(lines: &[InputLine<'_>]) -> Option<Form> {
    lines.iter().take(100).find_map(|line| match line.text {
        text if text.contains("<nvidia_smi_log") => Some(Form::NvidiaSmiXml),
        text if rocminfo::is_heading(text) => Some(Form::Rocminfo),
        text if text == "{" || text.starts_with("{\"") => Some(Form::Probe),
        _ => None,
    })
}

pub(super) fn form_of_lines(lines: &[InputLine<'_>]) -> Option<Form> {
    if lines.first()?.text.starts_with("<?xml") {
        return Some(Form::NvidiaSmiXml);
    }
    if let Some(form) = form_of_one_host(lines) {
        return Some(form);
    }
    if let Some(header) = TableHeader::find(lines) {
        return Some(if header.is_nvidia_smi { Form::NvidiaSmiCsv } else { Form::Spreadsheet });
    }
    if slurm::is_sinfo(lines) {
        return Some(Form::Slurm);
    }
    smi_csv::is_headless(lines).then_some(Form::NvidiaSmiCsv)
}

/// Tells the form of a JSON object from the names of its fields.
struct FormVisitor<'a>(&'a mut Form);

impl<'de> Visitor<'de> for FormVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                // An inventory may have any other field beside it.
                "nodes" => {
                    *self.0 = Form::Inventory;
                    break;
                }
                "devices" => *self.0 = Form::Probe,
                "items" | "apiVersion" if *self.0 != Form::Probe => *self.0 = Form::Kubernetes,
                _ => {}
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
