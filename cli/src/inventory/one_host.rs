//! Makes a report of the output of a tool that describes the host it runs on.

use anyhow::bail;
use gpufleet_compat::Report;
use gpufleet_compat::internal::Code;

use super::detect;
use super::form::Form;
use super::parse::text::InputLine;
use super::readers::gathered::is_launcher_message;
use super::readers::{probe, rocminfo, smi_csv, smi_xml};
use super::report_ext::ReportExt;

pub(super) fn read(form: Form, lines: &[InputLine<'_>]) -> anyhow::Result<Report> {
    match form {
        Form::NvidiaSmiCsv => smi_csv::read(lines),
        Form::NvidiaSmiXml => smi_xml::read(lines),
        Form::Rocminfo => rocminfo::read(lines),
        Form::Probe => probe::read_one(lines),
        _ => bail!("{form} does not describe a single host"),
    }
}

/// One of many hosts. If it printed something else than its tool's output, it is kept as unknown.
pub(super) fn read_among_many(form: Form, lines: &[InputLine<'_>]) -> anyhow::Result<Report> {
    let (launcher_messages, output): (Vec<_>, Vec<_>) =
        lines.iter().copied().partition(|line| is_launcher_message(line.text));
    let is_tool_output = match detect::form_of_one_host(&output) {
        Some(own) if own != form => bail!("it printed {own}, where {form} was expected"),
        Some(_) => true,
        None => form == Form::NvidiaSmiCsv && !output.is_empty(),
    };
    let mut report = Report::default();
    if is_tool_output {
        match read(form, &output) {
            Ok(read) => report = read,
            // The command failed or timed out, and that is why its output is cut short.
            Err(_) if !launcher_messages.is_empty() => {}
            Err(error) => return Err(error),
        }
    } else {
        let message = lines.first().map_or("the host printed nothing", |line| line.text);
        report.add_problem(Code::GpuUnreadable, message);
    }
    if let Some(message) = launcher_messages.first() {
        report.add_problem(Code::GpuUnreadable, message.text);
    }
    Ok(report)
}
