//! What differs between two states of a node, in the words of its history.

use std::collections::BTreeMap;
use std::fmt::Display;

use gpufleet_compat::{Device, DriverVersion, Labels, Library, Problem, Report, Text};
use itertools::Itertools;

/// One upgrade can change every library of every environment.
const MAX_OF_A_KIND: usize = 50;

/// One line of a node's history.
pub(super) struct NodeEvent {
    pub(super) kind: &'static str,
    pub(super) message: String,
}

/// Named facts, each with its value in words.
type NamedValues = BTreeMap<String, String>;

pub(super) fn first_sight(verb: &str, report: &Report) -> NodeEvent {
    let models = models(&report.devices);
    let driver = or_unknown(driver_version(report));
    NodeEvent { kind: "added", message: format!("{verb} with GPUs {models}, driver {driver}") }
}

/// Without labels and libraries, which are stored apart.
pub(super) fn of_report(old: &Report, new: &Report) -> Vec<NodeEvent> {
    let compare_by = |kind, read: fn(&Report) -> NamedValues| compare(kind, &read(old), &read(new));
    let mut events = Vec::new();
    if old.host != new.host {
        events.extend(compare_by("host", host));
    }
    if old.driver != new.driver {
        events.extend(compare_by("driver", driver));
        // News only under the same driver, as cuda-compat makes it.
        if driver_version(old) == driver_version(new) {
            events.extend(compare_by("driver", cuda_level));
        }
    }
    if old.devices != new.devices {
        events.extend(compare_by("devices", devices));
    }
    if old.compilers != new.compilers {
        events.extend(compare_by("compiler", compilers));
    }
    if old.problems != new.problems {
        events.extend(compare_by("problem", problems));
    }
    events
}

pub(super) fn of_libraries(old: &[Library], new: &[Library]) -> Vec<NodeEvent> {
    compare("library", &libraries(old), &libraries(new))
}

pub(super) fn of_labels(old: &Labels, new: &Labels) -> Vec<NodeEvent> {
    if old == new { Vec::new() } else { compare("label", &labels(old), &labels(new)) }
}

fn compare(kind: &'static str, old: &NamedValues, new: &NamedValues) -> Vec<NodeEvent> {
    let describe = |name| match (old.get(name), new.get(name)) {
        (Some(old), Some(new)) if old != new => Some(format!("{name} {old} to {new}")),
        (None, Some(new)) => Some(format!("{name} {new} added")),
        (Some(old), None) => Some(format!("{name} {old} removed")),
        _ => None,
    };
    let names = old.keys().merge(new.keys()).dedup();
    let mut messages = names.filter_map(describe).collect_vec();
    if messages.len() > MAX_OF_A_KIND {
        let more = messages.len() - MAX_OF_A_KIND;
        messages.truncate(MAX_OF_A_KIND);
        messages.push(format!("{more} more changes"));
    }
    messages.into_iter().map(|message| NodeEvent { kind, message }).collect()
}

fn text(value: Option<impl Display>) -> Option<String> {
    value.map(|value| value.to_string())
}

fn or_unknown(value: Option<impl Display>) -> String {
    text(value).unwrap_or_else(|| "unknown".into())
}

/// Several values of one name, as two majors of a library are, become a list.
fn grouped(pairs: Vec<(String, String)>) -> NamedValues {
    let list = |values: Vec<String>| values.iter().sorted().dedup().join(", ");
    let by_name = pairs.into_iter().into_group_map();
    by_name.into_iter().map(|(name, values)| (name, list(values))).collect()
}

/// Those that have a value.
fn stated(pairs: impl IntoIterator<Item = (&'static str, Option<String>)>) -> NamedValues {
    pairs.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

fn host(report: &Report) -> NamedValues {
    let host = report.host.clone().unwrap_or_default();
    stated([
        ("hostname", text(host.hostname)),
        ("OS", text(host.os)),
        ("kernel", text(host.kernel)),
        ("glibc", text(host.glibc)),
        ("agent", text(host.agent_version)),
        ("architecture", Some(report.host_arch().to_string())),
    ])
}

fn driver(report: &Report) -> NamedValues {
    let driver = report.driver.clone().unwrap_or_default();
    let compat = driver.libcuda_version.filter(|libcuda| Some(libcuda) != driver.version.as_ref());
    stated([
        ("driver", text(driver.version)),
        ("kernel module", text(driver.flavour)),
        ("libcuda", text(compat)),
    ])
}

fn driver_version(report: &Report) -> Option<&DriverVersion> {
    report.driver.as_ref()?.version.as_ref()
}

fn cuda_level(report: &Report) -> NamedValues {
    let level = report.driver.as_ref().and_then(|driver| driver.cuda);
    stated([("driver's CUDA", text(level))])
}

fn models(devices: &[Device]) -> String {
    if devices.is_empty() {
        return "none".into();
    }
    let mut counts = BTreeMap::<_, u32>::new();
    for gpu in devices {
        *counts.entry((&gpu.capability, &gpu.name)).or_default() += gpu.gpus();
    }
    let mut models = Vec::new();
    for ((capability, name), count) in counts {
        let name = name.as_ref().map_or("GPU", Text::as_str);
        models.push(format!("{count} × {name} ({})", or_unknown(capability.as_ref())));
    }
    models.join(", ")
}

fn devices(report: &Report) -> NamedValues {
    let mut pairs = vec![("GPUs".to_owned(), models(&report.devices))];
    for gpu in &report.devices {
        let Some(address) = &gpu.pci_address else { continue };
        if let Some(uuid) = &gpu.uuid {
            pairs.push((format!("GPU at {address}"), uuid.to_string()));
        }
        if gpu.mig_enabled == Some(true) {
            let instances = gpu.mig_instances.iter().join(", ");
            pairs.push((format!("MIG instances at {address}"), format!("[{instances}]")));
        }
    }
    grouped(pairs)
}

/// A library or a compiler, and its version.
fn installed(name: &Text, environment: &Text, version: Option<impl Display>) -> (String, String) {
    let name =
        if environment.as_str() == "system" { name.to_string() } else { format!("{environment}: {name}") };
    (name, or_unknown(version))
}

fn compilers(report: &Report) -> NamedValues {
    let compilers = report.compilers.iter();
    grouped(compilers.map(|tool| installed(&tool.name, &tool.environment, tool.version.as_ref())).collect())
}

fn libraries(libraries: &[Library]) -> NamedValues {
    let libraries = libraries.iter();
    grouped(libraries.map(|file| installed(&file.name, &file.environment, file.version.as_ref())).collect())
}

fn problems(report: &Report) -> NamedValues {
    let named = |problem: &Problem| (format!("problem {}", problem.code), format!("({})", problem.message));
    grouped(report.problems.iter().map(named).collect())
}

fn labels(labels: &Labels) -> NamedValues {
    labels.iter().map(|(key, value)| (format!("label {key}"), value.to_string())).collect()
}
