//! Joins the kernel's, NVML's and CUDA's views into one list of GPUs, with a problem wherever they fall short.

use std::path::PathBuf;

use gpufleet_compat::{Device, Driver, Problem, Report, Text, Vendor};

use super::child::Failure;
use super::kernel::KernelView;
use super::nvml::NvmlView;
use crate::bindings::cuda::CudaView;

const STUB_LIBRARY: u32 = 34;
const NO_DEVICE: u32 = 100;

/// A library is `None` when the loader finds none.
pub(super) struct Views {
    pub(super) kernel: KernelView,
    pub(super) nvml: Option<Result<NvmlView, Failure>>,
    /// With the real path of libcuda.
    pub(super) cuda: Option<(PathBuf, Result<CudaView, Failure>)>,
}

impl Views {
    pub(super) fn into_report(self) -> Report {
        let mut report = Report::default();
        if self.shows_nvidia() {
            report.driver = Some(self.driver()).filter(|driver| *driver != Driver::default());
            report.problems = self.driver_problems();
        }
        let from_nvml = self.nvml.and_then(Result::ok).map(|view| view.devices).unwrap_or_default();
        let from_cuda =
            self.cuda.and_then(|(_, view)| view.ok()).map(|view| view.devices).unwrap_or_default();
        report.devices = join(from_nvml, from_cuda);
        report.devices.extend(self.kernel.amd_gpus);
        add_unlisted(&mut report, self.kernel.pci_gpus);
        report.devices.sort_by(|a, b| a.pci_address.cmp(&b.pci_address));
        if report.devices.is_empty() && report.problems.is_empty() {
            report
                .problems
                .push(Problem::new(Problem::NO_GPU, "This host has no GPU, and no GPU driver is loaded."));
        }
        report
    }

    /// Driver packages or a stub on a host without a GPU, as on many build machines, do not count.
    fn shows_nvidia(&self) -> bool {
        let cuda_finds_none = self.cuda.as_ref().is_none_or(|(_, view)| {
            view.as_ref().is_ok_and(|view| matches!(view.init_result, STUB_LIBRARY | NO_DEVICE))
        });
        let nvml_finds_none = matches!(self.nvml, None | Some(Err(Failure::Refused(_))));
        let on_bus = self.kernel.pci_gpus.iter().any(|gpu| gpu.vendor == Some(Vendor::Nvidia));
        on_bus || self.kernel.module.is_some() || !cuda_finds_none || !nvml_finds_none
    }

    fn driver(&self) -> Driver {
        let module = self.kernel.module.as_ref();
        let from_nvml = || self.nvml.as_ref()?.as_ref().ok()?.driver_version.clone();
        let mut driver = Driver::default();
        driver.version = module.and_then(|module| module.version.clone()).or_else(from_nvml);
        driver.flavour =
            module.map(|module| Text::lossy(if module.is_open { "open" } else { "proprietary" }));
        if let Some((path, view)) = &self.cuda {
            let suffix = path.file_name().and_then(|name| name.to_str()?.strip_prefix("libcuda.so."));
            driver.libcuda_path = Some(Text::lossy(&path.to_string_lossy()));
            // WSL's and Jetson's file is libcuda.so.1.1, which is no driver version.
            driver.libcuda_version =
                suffix.filter(|suffix| suffix.find('.') >= Some(3)).and_then(|v| v.parse().ok());
            if let Ok(view) = view {
                driver.init_result = Some(view.init_result);
                // A stub or a mismatched libcuda answers with a level that says nothing of the real driver.
                let is_the_modules_own = driver.version.is_some() && driver.libcuda_version == driver.version;
                driver.cuda = view.level.filter(|_| view.init_result == 0 || is_the_modules_own);
            }
        }
        driver
    }

    fn driver_problems(&self) -> Vec<Problem> {
        let cuda = match &self.cuda {
            None => Some(Problem::new(
                "driver_missing",
                "The loader finds no libcuda.so.1. Install NVIDIA's driver or, in a container, give it the host's.",
            )),
            Some((path, Err(failure))) => Some(failed("cuda_unreadable", &path.to_string_lossy(), failure)),
            Some((path, Ok(CudaView { init_result: code @ 1.., .. }))) => {
                let message = format!("cuInit of {} returned {code}. {}", path.display(), init_mend(*code));
                Some(Problem::new("cuda_init_failed", &message))
            }
            Some(_) => None,
        };
        let nvml = match &self.nvml {
            None => {
                vec![Problem::new("nvml_unavailable", "The loader finds no NVML, so MIG mode is unknown.")]
            }
            Some(Err(failure)) => vec![failed("nvml_unavailable", "NVML", failure)],
            Some(Ok(view)) => (view.lost.iter())
                .map(|cause| {
                    Problem::new("gpu_lost", &format!("NVML cannot open {cause}. See dmesg for Xid errors."))
                })
                .collect(),
        };
        cuda.into_iter().chain(nvml).collect()
    }
}

fn failed(code_if_refused: &str, what: &str, failure: &Failure) -> Problem {
    let code = match failure {
        Failure::Refused(_) => code_if_refused,
        Failure::Crashed(_) => "probe_crashed",
        Failure::Hung => "probe_hung",
    };
    Problem::new(code, &format!("Cannot read {what}: {failure}."))
}

fn init_mend(code: u32) -> &'static str {
    match code {
        STUB_LIBRARY => "It is the toolkit's stub; take its folder off the library path.",
        NO_DEVICE => "CUDA sees no device; check the kernel module, /dev/nvidia* and any MIG instances.",
        802 => "The fabric is not ready; start nvidia-fabricmanager.",
        803 => {
            "It does not match the kernel module; reboot after an upgrade, or remove an outdated cuda-compat."
        }
        804 => "This GPU does not support cuda-compat; take it off the library path.",
        _ => "See dmesg for messages of the NVRM module.",
    }
}

/// NVML and CUDA number devices differently, and under MIG CUDA shows an instance where NVML shows the GPU.
fn join(mut devices: Vec<Device>, from_cuda: Vec<Device>) -> Vec<Device> {
    for cuda in from_cuda {
        let same = |a: &Option<Text>, b: &Option<Text>| a.is_some() && a == b;
        let position = (devices.iter().position(|known| same(&known.uuid, &cuda.uuid)))
            .or_else(|| devices.iter().position(|known| same(&known.pci_address, &cuda.pci_address)));
        let Some(nvml) = position.and_then(|position| devices.get_mut(position)) else {
            devices.push(cuda);
            continue;
        };
        let known = std::mem::replace(nvml, cuda);
        let joined = nvml;
        if known.mig_enabled == Some(true) {
            (joined.multiprocessors, joined.memory_mib) = (None, None);
        }
        joined.name = known.name.or(joined.name.take());
        joined.capability = joined.capability.take().or(known.capability);
        joined.uuid = known.uuid.or(joined.uuid.take());
        joined.pci_address = known.pci_address.or(joined.pci_address.take());
        joined.memory_mib = known.memory_mib.or(joined.memory_mib);
        (joined.pci_id, joined.mig_enabled, joined.mig_instances) =
            (known.pci_id, known.mig_enabled, known.mig_instances);
    }
    devices
}

/// A GPU on the bus that no driver lists stays in the report, as its listed twin's model or else as unknown.
fn add_unlisted(report: &mut Report, on_bus: Vec<Device>) {
    let mut unlisted = Vec::new();
    for gpu in on_bus {
        match report.devices.iter_mut().find(|listed| listed.pci_address == gpu.pci_address) {
            Some(listed) => listed.pci_id = listed.pci_id.take().or(gpu.pci_id),
            None => unlisted.push(gpu),
        }
    }
    if unlisted.is_empty() {
        return;
    }
    let addresses: Vec<_> =
        unlisted.iter().filter_map(|gpu| gpu.pci_address.as_ref().map(Text::as_str)).collect();
    let message = format!(
        "The driver does not list the GPUs at {}. It is broken, or the agent runs in a job that sees only some GPUs.",
        addresses.join(", ")
    );
    report.problems.push(Problem::new("gpu_not_listed", &message));
    for mut gpu in unlisted {
        if let Some(twin) =
            report.devices.iter().find(|listed| gpu.pci_id.is_some() && listed.pci_id == gpu.pci_id)
        {
            (gpu.name, gpu.capability) = (twin.name.clone(), twin.capability.clone());
        }
        report.devices.push(gpu);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::probe::kernel::Module;

    fn report(on_bus: Value, nvml: Option<Value>, cuda: Option<Value>) -> Value {
        let pci_gpus: Vec<Device> = serde_json::from_value(on_bus).unwrap();
        let module = nvml.as_ref().map(|_| Module { version: "580.178.04".parse().ok(), is_open: true });
        let nvml =
            nvml.map(|devices| Ok(serde_json::from_value(json!({"devices": devices, "lost": []})).unwrap()));
        let cuda = cuda
            .map(|view| ("/usr/lib/libcuda.so.580.95.05".into(), Ok(serde_json::from_value(view).unwrap())));
        json!(
            Views { kernel: KernelView { module, pci_gpus, amd_gpus: Vec::new() }, nvml, cuda }.into_report()
        )
    }

    fn codes(report: &Value) -> Value {
        report["problems"].as_array().unwrap().iter().map(|problem| problem["code"].clone()).collect()
    }

    fn on_bus(slot: u8, id: &str) -> Value {
        json!({"vendor": "nvidia", "pci_address": format!("0000:0{slot}:00.0"), "pci_id": id})
    }

    #[test]
    fn no_gpu_differs_from_a_gpu_without_a_driver() {
        assert_eq!(codes(&report(json!([]), None, None)), json!(["no_gpu"]));
        assert_eq!(
            codes(&report(json!([]), None, Some(json!({"init_result": 34, "devices": []})))),
            json!(["no_gpu"])
        );
        let driverless = report(json!([on_bus(1, "10de:2330")]), None, None);
        assert_eq!(codes(&driverless), json!(["driver_missing", "nvml_unavailable", "gpu_not_listed"]));
        assert_eq!(driverless["devices"], json!([on_bus(1, "10de:2330")]));
    }

    #[test]
    fn views_are_joined_by_uuid_and_a_mig_instance_is_not_the_gpu() {
        let nvml = json!([
            {"uuid": "GPU-a", "pci_address": "0000:01:00.0", "capability": "7.0", "memory_mib": 32768},
            {"uuid": "GPU-b", "pci_address": "0000:02:00.0", "name": "H100", "mig_enabled": true},
        ]);
        let cuda = json!({"init_result": 0, "devices": [
            {"uuid": "GPU-b", "capability": "9.0", "name": "H100 MIG 1g.10gb", "multiprocessors": 16, "memory_mib": 9984},
            {"uuid": "GPU-a", "capability": "7.0", "multiprocessors": 80, "memory_mib": 32494},
        ]});
        assert_eq!(
            report(json!([]), Some(nvml), Some(cuda))["devices"],
            json!([
                {"uuid": "GPU-a", "pci_address": "0000:01:00.0", "capability": "7.0", "memory_mib": 32768, "multiprocessors": 80},
                {"uuid": "GPU-b", "pci_address": "0000:02:00.0", "capability": "9.0", "name": "H100", "mig_enabled": true},
            ])
        );
    }

    #[test]
    fn an_unlisted_gpu_is_its_twins_model_or_unknown() {
        let bus = json!([on_bus(1, "10de:2330"), on_bus(2, "10de:2330"), on_bus(3, "10de:1db1")]);
        let listed = json!([{"pci_address": "0000:01:00.0", "capability": "9.0"}]);
        let report = report(bus, Some(listed), Some(json!({"init_result": 0, "devices": []})));
        let capabilities: Value =
            report["devices"].as_array().unwrap().iter().map(|d| d["capability"].clone()).collect();
        assert_eq!((capabilities, codes(&report)), (json!(["9.0", "9.0", null]), json!(["gpu_not_listed"])));
    }

    #[test]
    fn the_level_of_a_mismatched_libcuda_is_not_believed() {
        let report = report(
            json!([]),
            Some(json!([])),
            Some(json!({"level": "12.2", "init_result": 803, "devices": []})),
        );
        assert_eq!(
            (&report["driver"]["version"], &report["driver"]["cuda"]),
            (&json!("580.178.04"), &Value::Null)
        );
        assert_eq!(codes(&report), json!(["cuda_init_failed"]));
    }
}
