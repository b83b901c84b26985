//! A report, for a person.

use std::fmt::Display;
use std::io::Write;

use gpufleet_compat::internal::printable;
use gpufleet_compat::{Device, Library, LibraryCopy, Problem, Report, SelfTest, Text};
use itertools::Itertools;

fn or_unknown(value: Option<impl Display>) -> String {
    value.map_or_else(|| "unknown".to_owned(), |value| value.to_string())
}

fn or_nothing(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub(crate) fn sentence(problem: &Problem) -> String {
    let message = problem.message.as_str().trim_end_matches('.');
    let fix = problem.fix.as_ref().map(|fix| format!(" {fix}.")).unwrap_or_default();
    printable(&format!("{message}.{fix} ({})", problem.code))
}

fn aligned(rows: impl IntoIterator<Item = Vec<String>>) -> anyhow::Result<String> {
    let mut writer = tabwriter::TabWriter::new(Vec::new());
    for row in rows {
        let line = row.iter().map(|cell| printable(cell)).join("\t");
        writeln!(writer, "{line}")?;
    }
    let padded = String::from_utf8(writer.into_inner()?)?;
    Ok(padded.lines().map(|line| format!("{}\n", line.trim_end())).collect())
}

pub(crate) fn render(report: &Report) -> anyhow::Result<String> {
    let mut sections = vec![aligned(overview(report))?];
    for environment in environments(report) {
        sections.push(software_section(report, environment)?);
    }
    for (index, device) in report.devices.iter().enumerate() {
        if let Some(result) = &device.selftest {
            sections.push(selftest_section(index, result)?);
        }
    }
    if !report.problems.is_empty() {
        let lines: String =
            report.problems.iter().map(|problem| format!("  {}\n", sentence(problem))).collect();
        sections.push(format!("problems\n{lines}"));
    }
    Ok(sections.join("\n"))
}

fn overview(report: &Report) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    if let Some(host) = &report.host {
        let name = or_unknown(host.hostname.as_ref());
        let os = or_unknown(host.os.as_ref());
        rows.push(vec!["host".into(), format!("{name}, {}, {os}", report.host_arch())]);
    }
    if let Some(driver) = &report.driver {
        let version = or_unknown(driver.version.as_ref());
        let level = or_unknown(report.cuda_driver().map(|driver| driver.level()));
        rows.push(vec!["driver".into(), format!("{version}, provides CUDA {level}")]);
        if let Some(path) = &driver.libcuda_path {
            rows.push(vec!["libcuda".into(), path.to_string()]);
        }
    }
    for (index, gpu) in report.devices.iter().enumerate() {
        rows.push(vec![format!("gpu {index}"), describe_gpu(gpu)]);
    }
    rows
}

fn describe_gpu(gpu: &Device) -> String {
    let name = or_unknown(gpu.name.as_ref().or(gpu.pci_id.as_ref()));
    let capability = or_unknown(gpu.capability.as_ref());
    let mut facts = vec![name, format!("capability {capability}")];
    if let Some(mib) = gpu.memory_mib {
        facts.push(format!("{mib} MiB"));
    }
    if gpu.mig_enabled == Some(true) {
        facts.push(format!("MIG instances: {}", gpu.mig_instances.len()));
    }
    if gpu.vgpu {
        facts.push("vGPU".into());
    }
    facts.join(", ")
}

/// The system first.
fn environments(report: &Report) -> impl Iterator<Item = &Text> {
    let of_libraries = report.libraries.iter().flatten().map(|library| &library.environment);
    let of_compilers = report.compilers.iter().map(|compiler| &compiler.environment);
    of_libraries.chain(of_compilers).unique().sorted_by_key(|name| name.as_str() != "system")
}

fn software_section(report: &Report, environment: &Text) -> anyhow::Result<String> {
    let libraries = report.libraries.iter().flatten().filter(|library| library.environment == *environment);
    let compilers = report.compilers.iter().filter(|compiler| compiler.environment == *environment);
    let mut rows = vec![["  name", "version", "headers", "path"].map(String::from).to_vec()];
    for library in libraries {
        let headers = or_nothing(library.header_version.as_ref());
        let path = short_path(library.path.as_ref(), environment);
        rows.push(vec![format!("  {}", library.name), version(library), headers, path]);
        rows.extend(library.shadows.iter().map(|copy| copy_row("shadows", copy)));
        rows.extend(library.shadowed_by.iter().map(|copy| copy_row("shadowed by", copy)));
    }
    for compiler in compilers {
        let version = or_unknown(compiler.version.as_ref());
        let path = short_path(compiler.path.as_ref(), environment);
        rows.push(vec![format!("  {}", compiler.name), version, String::new(), path]);
    }
    Ok(format!("environment {}\n{}", printable(environment.as_str()), aligned(rows)?))
}

/// The heading has the environment's folder already.
fn short_path(path: Option<&Text>, environment: &Text) -> String {
    let path = or_unknown(path);
    let prefix = format!("{environment}/");
    path.strip_prefix(&prefix).unwrap_or(&path).to_owned()
}

fn copy_row(relation: &str, copy: &LibraryCopy) -> Vec<String> {
    vec![format!("    {relation}"), or_unknown(copy.version.as_ref()), String::new(), copy.path.to_string()]
}

fn selftest_section(gpu_index: usize, result: &SelfTest) -> anyhow::Result<String> {
    let rows = result.steps.iter().map(|step| {
        let about = step.path.iter().chain(&step.detail).join(": ");
        vec![format!("  {}", step.name), step.outcome.to_string(), about]
    });
    Ok(format!("self-test of gpu {gpu_index}\n{}", aligned(rows)?))
}

fn version(library: &Library) -> String {
    match (&library.version, &library.version_source) {
        (Some(version), Some(source)) => format!("{version} (by {})", source.as_str().replace('_', " ")),
        (Some(version), None) => version.to_string(),
        (None, _) => or_unknown(library.version_code.map(|code| format!("API {code}"))),
    }
}
