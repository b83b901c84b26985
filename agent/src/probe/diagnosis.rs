//! Names what is wrong with NVIDIA's driver on a host, with its mend.

use gpufleet_compat::{Driver, DriverVersion, Problem};

use super::gpus::{NO_DEVICE, STUB_LIBRARY, Views, partial_view};
use super::problem;
use crate::child::Failure;
use crate::survey::File;

const SYSTEM_NOT_READY: u32 = 802;
const DRIVER_MISMATCH: u32 = 803;
const COMPAT_NOT_SUPPORTED: u32 = 804;
const MATCH_THEM: &str =
    "Reboot or reload the kernel module after an upgrade; otherwise reinstall the driver";

fn of_version(version: Option<&DriverVersion>) -> String {
    version.map(|version| format!(" {version}")).unwrap_or_default()
}

impl Views<'_> {
    pub(super) fn diagnose(&self, driver: &Driver) -> Vec<Problem> {
        if let Some(problem) = self.container_problem() {
            // NVML's failure would only repeat that; a GPU that it has lost is the host's own fault.
            let lost = self.nvml_problems(driver, true).into_iter().filter(|p| p.code.as_str() == "gpu_lost");
            return std::iter::once(problem).chain(lost).collect();
        }
        let mut problems = self.cuda_problems(driver);
        if let (Some(STUB_LIBRARY), Some(stub)) = (self.other_init, &self.survey.other_libcuda) {
            let message = format!(
                "{} is the toolkit's stub, so a program that opens libcuda.so rather than libcuda.so.1 gets no GPU",
                stub.text()
            );
            problems.push(problem("library_stub_libcuda", &message, &remove_folder(stub), Some(stub.text())));
        }
        let has_mismatch = problems.iter().any(|problem| problem.code.as_str() == "driver_mismatch");
        problems.extend(self.nvml_problems(driver, has_mismatch));
        problems
    }

    /// What a container was not given says nothing against the host. The kernel module is the host's own.
    fn container_problem(&self) -> Option<Problem> {
        let (survey, kernel) = (self.survey, &self.survey.kernel);
        if !survey.is_in_container {
            return None;
        }
        // MIG instances are hidden from a container that was given whole GPUs.
        let gpus = self.nvml_devices();
        let may_lack_gpus = gpus.is_empty() || gpus.iter().any(|gpu| gpu.mig_enabled == Some(true));
        let lacking = match &self.cuda {
            None if survey.libcudas.is_empty() => "the host's libcuda",
            Some(Ok(view)) if view.init_result == NO_DEVICE && may_lack_gpus => {
                "a GPU or MIG instance that CUDA can use"
            }
            _ => return None,
        };
        Some(if kernel.module.is_none() && !kernel.hides_gpus() {
            let message = "The host has not loaded NVIDIA's kernel module";
            problem("driver_missing", message, "Install NVIDIA's driver on the host", None)
        } else {
            partial_view(survey, &format!("The agent's container was not given {lacking}"))
        })
    }

    fn cuda_problems(&self, driver: &Driver) -> Vec<Problem> {
        let (Some(libcuda), Some(view)) = (self.survey.libcudas.first(), &self.cuda) else {
            return vec![Problem::new(
                "driver_missing",
                "The loader finds no libcuda.so.1. Install NVIDIA's driver or, in a container, give it the host's.",
            )];
        };
        let code = match view {
            Ok(view) => view.init_result,
            Err(failure) => return vec![failed("cuda_unreadable", &libcuda.real.to_string_lossy(), failure)],
        };
        // A job that was given no GPU is told so by `partial_view`.
        if code == 0 || (code == NO_DEVICE && self.is_confined() && self.nvml_devices().is_empty()) {
            return Vec::new();
        }
        let cause = self.cause(code, libcuda, driver);
        let mend = match (cause.as_ref().and_then(|cause| cause.fix.as_ref()), code) {
            (Some(fix), _) => fix.as_str(),
            (None, NO_DEVICE) => "CUDA sees no device; check the kernel module and /dev/nvidia*",
            (None, _) => "See dmesg for messages of the NVRM module",
        };
        let message = format!("cuInit of {} returned {code}. {mend}.", libcuda.real.display());
        cause.into_iter().chain([Problem::new("cuda_init_failed", &message)]).collect()
    }

    fn cause(&self, init_result: u32, libcuda: &File, driver: &Driver) -> Option<Problem> {
        let (own, module) = (driver.libcuda_version.as_ref(), driver.version.as_ref());
        let (own_version, module_version, path) = (of_version(own), of_version(module), libcuda.text());
        // Wherever it was copied to, a libcuda in front of the module's own is in cuda-compat's place.
        let hides_the_right_one = own != module
            && self
                .survey
                .libcudas
                .iter()
                .any(|other| module.is_some() && other.version_in_name().as_ref() == module);
        let is_compat =
            hides_the_right_one || libcuda.real.iter().any(|part| part.to_string_lossy().contains("compat"));
        let is_newer = own.zip(module).is_some_and(|(own, module)| own > module);
        let (code, message, fix) = match init_result {
            STUB_LIBRARY => (
                "stub_libcuda",
                format!("{path} is the toolkit's stub, which is only for linking"),
                remove_folder(libcuda),
            ),
            SYSTEM_NOT_READY => (
                "fabric_not_ready",
                "The NVLink fabric is not ready, so CUDA does not start, though nvidia-smi works".into(),
                "Start nvidia-fabricmanager, of exactly the driver's version".into(),
            ),
            DRIVER_MISMATCH if is_compat && !is_newer => (
                "cuda_compat_outdated",
                format!(
                    "The cuda-compat libcuda{own_version} is outdated under the kernel module{module_version}"
                ),
                remove_folder(libcuda),
            ),
            DRIVER_MISMATCH | COMPAT_NOT_SUPPORTED if is_compat => (
                "cuda_compat_unsupported",
                format!(
                    "The cuda-compat libcuda{own_version} does not support this GPU or the kernel module{module_version}"
                ),
                remove_folder(libcuda) + ", and upgrade the driver if jobs need the newer CUDA",
            ),
            // After an upgrade without a reboot, the new libcuda takes itself for cuda-compat.
            DRIVER_MISMATCH | COMPAT_NOT_SUPPORTED => (
                "driver_mismatch",
                format!("The libcuda{own_version} does not match the loaded kernel module{module_version}"),
                MATCH_THEM.into(),
            ),
            NO_DEVICE if self.lacks_mig_instances() => (
                "mig_unconfigured",
                "MIG mode is on, but there is no instance for CUDA to use".into(),
                "Create instances with nvidia-smi mig, or turn MIG mode off".into(),
            ),
            _ => return None,
        };
        Some(problem(code, &message, &fix, Some(path)))
    }

    fn lacks_mig_instances(&self) -> bool {
        let devices = self.nvml_devices();
        !devices.is_empty()
            && devices.iter().all(|gpu| gpu.mig_enabled == Some(true) && gpu.mig_instances.is_empty())
    }

    fn nvml_problems(&self, driver: &Driver, has_mismatch: bool) -> Vec<Problem> {
        let cuda_devices = self.cuda.iter().flatten().flat_map(|view| &view.devices);
        let is_jetson = cuda_devices.map(|gpu| gpu.integrated).min() == Some(Some(true));
        match &self.nvml {
            // Older Jetsons have none, and no MIG either.
            None | Some(Err(Failure::Refused(_))) if is_jetson => Vec::new(),
            None => {
                vec![Problem::new("nvml_unavailable", "The loader finds no NVML, so MIG mode is unknown.")]
            }
            Some(Err(failure)) => vec![failed("nvml_unavailable", "NVML", failure)],
            Some(Ok(view)) if view.is_mismatched => {
                let module = of_version(driver.version.as_ref());
                let message =
                    format!("NVML does not match the loaded kernel module{module}, so nvidia-smi fails");
                // Where CUDA still starts, as it does on data-centre GPUs, jobs run.
                let code = if has_mismatch || driver.init_result == Some(0) {
                    "nvml_unavailable"
                } else {
                    "driver_mismatch"
                };
                vec![problem(code, &message, MATCH_THEM, self.survey.nvml.as_ref().map(File::text))]
            }
            Some(Ok(view)) => (view.lost.iter())
                .map(|cause| {
                    Problem::new("gpu_lost", &format!("NVML cannot open {cause}. See dmesg for Xid errors."))
                })
                .collect(),
        }
    }
}

fn remove_folder(file: &File) -> String {
    format!(
        "Take {} off LD_LIBRARY_PATH and out of ld.so.conf",
        file.path.parent().unwrap_or(&file.path).display()
    )
}

fn failed(code_if_refused: &str, what: &str, failure: &Failure) -> Problem {
    let message = format!("Cannot read {what}: {failure}.");
    match failure {
        Failure::Refused(_) | Failure::Untrusted => Problem::new(code_if_refused, &message),
        Failure::Crashed(_) => problem("probe_crashed", &message, "Reinstall the driver", None),
        Failure::Hung => {
            problem("probe_hung", &message, "See dmesg for Xid errors; a wedged driver needs a reboot", None)
        }
    }
}
