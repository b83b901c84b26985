//! Tells the form of any other text from its lines.

use anyhow::anyhow;

use super::unread_forms::UnreadForm;
use crate::inventory::form::Form;
use crate::inventory::parse::cells::quoted;
use crate::inventory::parse::header::TableHeader;
use crate::inventory::parse::mentions::gpus_in;
use crate::inventory::parse::text::InputLine;
use crate::inventory::readers::{dcgm, gathered, kubernetes, rocminfo, sheet, slurm, smi};

/// How far a form's sign may be from the start of a file, in lines that are not blank.
const MAX_LINES_BEFORE_SIGN: usize = 1000;

type IsSign = fn(&str) -> bool;

/// What the lines of a file turn out to be.
#[derive(Clone, Copy)]
pub(crate) enum TextForm {
    Plain(Form),
    /// By pdsh or clush. Each host's lines then have a form.
    Gathered,
}

pub(crate) fn unknown_form(lines: &[InputLine<'_>]) -> anyhow::Error {
    let named_gpu = lines.iter().take(MAX_LINES_BEFORE_SIGN).find_map(|line| {
        Some(format!(", though {} names {}", line.location(), quoted(gpus_in(line.text).first()?.name)))
    });
    anyhow!(
        "cannot tell its form{}. gpufleet reads the output of nvidia-smi, rocminfo and dcgm-exporter, also through \
         pdsh or clush; kubectl's JSON and YAML; sinfo, scontrol and slurm.conf; a table in CSV or Markdown with a \
         header such as host,gpu,count,driver; and its own JSON. --from names the form",
        named_gpu.unwrap_or_default()
    )
}

fn has_line(lines: &[InputLine<'_>], is_sign: IsSign) -> bool {
    lines.iter().take(MAX_LINES_BEFORE_SIGN).any(|line| is_sign(line.text))
}

/// The forms of one host's output that cannot be taken for nvidia-smi's CSV, or for an error message. If a paste has
/// several, the one that says most is read.
pub(crate) fn form_of_one_host(lines: &[InputLine<'_>]) -> Option<Form> {
    let signs: [(Form, IsSign); 6] = [
        (Form::NvidiaSmiXml, |line| line.contains("<nvidia_smi_log")),
        (Form::Rocminfo, rocminfo::is_heading),
        (Form::NvidiaSmiQuery, smi::query::is_heading),
        (Form::NvidiaSmiTable, smi::table::is_heading),
        (Form::Dcgm, dcgm::is_sample),
        (Form::NvidiaSmiList, smi::list::is_row),
    ];
    let form = signs.into_iter().find(|(_, is_sign)| has_line(lines, *is_sign)).map(|(form, _)| form);
    form.or_else(|| is_probe(lines).then_some(Form::Probe))
}

fn is_probe(lines: &[InputLine<'_>]) -> bool {
    has_line(lines, |line| line == "{" || line.starts_with("{\""))
        && lines.iter().any(|line| line.text.contains("\"devices\""))
}

fn form_of_slurm_text(lines: &[InputLine<'_>]) -> Option<Form> {
    if slurm::sinfo::has_header(lines) {
        Some(Form::Slurm)
    } else if !has_line(lines, slurm::conf::is_setting) {
        None
    } else if slurm::scontrol::is_output(lines) {
        Some(Form::Scontrol)
    } else {
        Some(Form::SlurmConf)
    }
}

/// Where `--from` is given, the content still tells whether pdsh gathered it, and which of Slurm's forms it is.
pub(crate) fn form_of_text(lines: &[InputLine<'_>], given: Option<Form>) -> anyhow::Result<TextForm> {
    let form = match given {
        Some(form) if form.is_of_one_host() && gathered::is_gathered(lines) => return Ok(TextForm::Gathered),
        Some(Form::Slurm) => form_of_slurm_text(lines).unwrap_or(Form::Slurm),
        Some(form) => form,
        None => return detect_form(lines),
    };
    Ok(TextForm::Plain(form))
}

/// From the surest signs down.
fn detect_form(lines: &[InputLine<'_>]) -> anyhow::Result<TextForm> {
    if kubernetes::is_yaml(lines) {
        return Ok(TextForm::Plain(Form::Kubernetes));
    }
    // A manual's page may also show a tool's output, as an example.
    if sheet::markdown::has_hardware_table(lines) {
        return Ok(TextForm::Plain(Form::Spreadsheet));
    }
    let of_one_host = form_of_one_host(lines);
    let of_slurm = form_of_slurm_text(lines);
    if of_one_host.or(of_slurm).is_none()
        && let Some(form) = UnreadForm::of(lines)
        && !sheet::csv::has_hardware_table(lines)
    {
        return Err(form.refusal());
    }
    if gathered::is_gathered(lines) {
        // The keys of YAML far down a page look like the hosts before pdsh's lines.
        let has_yaml = has_line(lines, kubernetes::is_kind);
        return Ok(if has_yaml { TextForm::Plain(Form::Kubernetes) } else { TextForm::Gathered });
    }
    let form = of_slurm.or(of_one_host).or_else(|| form_of_rows(lines));
    form.map(TextForm::Plain).ok_or_else(|| unknown_form(lines))
}

fn form_of_rows(lines: &[InputLine<'_>]) -> Option<Form> {
    let header = TableHeader::find(lines);
    if lines.first()?.text.starts_with("<?xml") {
        Some(Form::NvidiaSmiXml)
    } else if header.as_ref().is_some_and(|header| header.is_nvidia_smi) {
        Some(Form::NvidiaSmiCsv)
    } else if header.is_some() || sheet::csv::has_hardware_table(lines) || sheet::markdown::has_table(lines) {
        Some(Form::Spreadsheet)
    } else if slurm::sinfo::is_headless(lines) {
        Some(Form::Slurm)
    } else {
        smi::csv::is_headless(lines).then_some(Form::NvidiaSmiCsv)
    }
}
