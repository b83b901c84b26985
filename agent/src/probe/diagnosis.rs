//! Names what is wrong with NVIDIA's driver on a host, with its fix.

use gpufleet_compat::internal::Code;
use gpufleet_compat::{Device, Driver, DriverVersion, Problem, Text};

use super::views::{
    COMPAT_NOT_SUPPORTED, DRIVER_MISMATCH, DriverViews, NO_DEVICE, STUB_LIBRARY, SYSTEM_NOT_READY,
};
use crate::child::ChildFailure;
use crate::problems;
use crate::survey::{HostFile, HostSurvey};

const MISMATCH_FIX: &str =
    "Reboot or reload the kernel module after an upgrade; otherwise reinstall the driver";

pub(super) fn diagnose(views: &DriverViews, driver: &Driver) -> Vec<Problem> {
    if let Some(problem) = container_problem(views) {
        // NVML's failure would only repeat that; a GPU that it has lost is the host's own fault.
        return std::iter::once(problem).chain(lost_gpus(views)).collect();
    }
    let mut found = cuda_problems(views, driver);
    found.extend(stub_problem(views));
    let has_mismatch = problems::include_any(&found, &[Code::DriverMismatch]);
    found.extend(nvml_problem(views, driver, has_mismatch));
    found.extend(lost_gpus(views));
    found
}

pub(super) fn partial_view(survey: &HostSurvey, message: &str) -> Problem {
    let fix = if survey.is_in_container {
        "Give the container the host's driver and every GPU: use NVIDIA's runtime, or make it privileged"
    } else {
        "Run the agent outside any job, or in one that has the whole node"
    };
    problems::with_fix(Code::PartialView, message, fix)
}

/// What a container was not given says nothing against the host. The kernel module is the host's own.
fn container_problem(views: &DriverViews) -> Option<Problem> {
    let survey = views.survey;
    if !survey.is_in_container {
        return None;
    }
    // MIG instances are hidden from a container that was given whole GPUs.
    let gpus = views.nvml_devices();
    let may_lack_gpus = gpus.is_empty() || gpus.iter().any(|gpu| gpu.mig_enabled == Some(true));
    let lacking = match &views.cuda {
        None if survey.libcudas.is_empty() => "the host's libcuda",
        Some(Ok(view)) if view.init_result == NO_DEVICE && may_lack_gpus => {
            "a GPU or MIG instance that CUDA can use"
        }
        _ => return None,
    };
    if survey.kernel.module.is_none() && !survey.kernel.hides_gpus() {
        let message = "The host has not loaded NVIDIA's kernel module";
        return Some(problems::with_fix(Code::DriverMissing, message, "Install NVIDIA's driver on the host"));
    }
    Some(partial_view(survey, &format!("The agent's container was not given {lacking}")))
}

fn cuda_problems(views: &DriverViews, driver: &Driver) -> Vec<Problem> {
    let (Some(libcuda), Some(view)) = (views.survey.libcudas.first(), &views.cuda) else {
        let message = "The loader finds no libcuda.so.1. Install NVIDIA's driver. In a container, pass in the host's driver.";
        return vec![problems::plain(Code::DriverMissing, message)];
    };
    let path = libcuda.real.to_string_lossy();
    let init_result = match view {
        Ok(view) => view.init_result,
        Err(failure) => return vec![unreadable(Code::CudaUnreadable, &path, failure)],
    };
    // A job that was given no GPU is told so by `partial_view`.
    let was_given_no_gpu = init_result == NO_DEVICE && views.is_confined() && views.nvml_devices().is_empty();
    if init_result == 0 || was_given_no_gpu {
        return Vec::new();
    }
    let cause = init_failure_cause(views, init_result, libcuda, driver);
    let general_fix = match init_result {
        NO_DEVICE => "CUDA sees no device; check the kernel module and /dev/nvidia*",
        _ => "See dmesg for messages of the NVRM module",
    };
    let specific_fix = cause.as_ref().and_then(|cause| cause.fix.as_ref());
    let fix = specific_fix.map_or(general_fix, Text::as_str);
    let message = format!("cuInit of {path} returned {init_result}. {fix}.");
    cause.into_iter().chain([problems::plain(Code::CudaInitFailed, &message)]).collect()
}

fn init_failure_cause(
    views: &DriverViews,
    init_result: u32,
    libcuda: &HostFile,
    driver: &Driver,
) -> Option<Problem> {
    let own = driver.libcuda_version.as_ref();
    let module = driver.version.as_ref();
    let own_version = version_suffix(own);
    let module_version = version_suffix(module);
    let is_compat = is_cuda_compat(views.survey, libcuda, driver);
    let is_newer = own.zip(module).is_some_and(|(own, module)| own > module);
    let cause = |code, message: &str, fix: &str| Some(problems::at_path(code, message, fix, libcuda.text()));
    match init_result {
        STUB_LIBRARY => cause(
            Code::StubLibcuda,
            &format!("{} is the toolkit's stub, which is only for linking", libcuda.text()),
            &remove_folder(libcuda),
        ),
        SYSTEM_NOT_READY => cause(
            Code::FabricNotReady,
            "The NVLink fabric is not ready, so CUDA does not start, though nvidia-smi works",
            "Start nvidia-fabricmanager, of exactly the driver's version",
        ),
        DRIVER_MISMATCH if is_compat && !is_newer => cause(
            Code::CudaCompatOutdated,
            &format!(
                "The cuda-compat libcuda{own_version} is outdated under the kernel module{module_version}"
            ),
            &remove_folder(libcuda),
        ),
        DRIVER_MISMATCH | COMPAT_NOT_SUPPORTED if is_compat => cause(
            Code::CudaCompatUnsupported,
            &format!(
                "The cuda-compat libcuda{own_version} does not support this GPU or the kernel module{module_version}"
            ),
            &format!("{}, and upgrade the driver if jobs need the newer CUDA", remove_folder(libcuda)),
        ),
        // After an upgrade without a reboot, the new libcuda takes itself for cuda-compat.
        DRIVER_MISMATCH | COMPAT_NOT_SUPPORTED => cause(
            Code::DriverMismatch,
            &format!("The libcuda{own_version} does not match the loaded kernel module{module_version}"),
            MISMATCH_FIX,
        ),
        NO_DEVICE if lacks_mig_instances(views.nvml_devices()) => cause(
            Code::MigUnconfigured,
            "MIG mode is on, but there is no instance for CUDA to use",
            "Create instances with nvidia-smi mig, or turn MIG mode off",
        ),
        _ => None,
    }
}

/// Wherever it was copied to, a libcuda in front of the module's own is in cuda-compat's place.
fn is_cuda_compat(survey: &HostSurvey, libcuda: &HostFile, driver: &Driver) -> bool {
    let is_the_modules_own =
        |file: &HostFile| driver.version.is_some() && file.version_in_name() == driver.version;
    let hides_the_right_one = !is_the_modules_own(libcuda) && survey.libcudas.iter().any(is_the_modules_own);
    let is_named_so = libcuda.real.iter().any(|part| part.to_string_lossy().contains("compat"));
    hides_the_right_one || is_named_so
}

fn lacks_mig_instances(gpus: &[Device]) -> bool {
    !gpus.is_empty() && gpus.iter().all(|gpu| gpu.mig_enabled == Some(true) && gpu.mig_instances.is_empty())
}

fn stub_problem(views: &DriverViews) -> Option<Problem> {
    if views.other_init != Some(STUB_LIBRARY) {
        return None;
    }
    let stub = views.survey.other_libcuda.as_ref()?;
    let message = format!(
        "{} is the toolkit's stub, so a program that opens libcuda.so rather than libcuda.so.1 gets no GPU",
        stub.text()
    );
    Some(problems::at_path(Code::LibraryStubLibcuda, &message, &remove_folder(stub), stub.text()))
}

/// Why NVML does not work, if it does not.
fn nvml_problem(views: &DriverViews, driver: &Driver, has_mismatch: bool) -> Option<Problem> {
    let gpus = views.cuda_devices();
    let is_jetson = !gpus.is_empty() && gpus.iter().all(|gpu| gpu.integrated == Some(true));
    match &views.nvml {
        // Older Jetsons have none, and no MIG either.
        None | Some(Err(ChildFailure::Refused(_))) if is_jetson => None,
        None => {
            Some(problems::plain(Code::NvmlUnavailable, "The loader finds no NVML, so MIG mode is unknown."))
        }
        Some(Err(failure)) => Some(unreadable(Code::NvmlUnavailable, "NVML", failure)),
        Some(Ok(view)) if view.is_mismatched => Some(nvml_mismatch(views.survey, driver, has_mismatch)),
        Some(Ok(_)) => None,
    }
}

fn nvml_mismatch(survey: &HostSurvey, driver: &Driver, is_already_reported: bool) -> Problem {
    let module_version = version_suffix(driver.version.as_ref());
    let message =
        format!("NVML does not match the loaded kernel module{module_version}, so nvidia-smi fails");
    // Where CUDA still starts, as it does on data-centre GPUs, jobs run.
    let cuda_starts = driver.init_result == Some(0);
    let code = if is_already_reported || cuda_starts { Code::NvmlUnavailable } else { Code::DriverMismatch };
    let mut problem = problems::with_fix(code, &message, MISMATCH_FIX);
    problem.path = survey.nvml.as_ref().map(HostFile::text);
    problem
}

fn lost_gpus(views: &DriverViews) -> Vec<Problem> {
    let Some(view) = views.nvml_view() else { return Vec::new() };
    let problem = |cause| {
        problems::plain(Code::GpuLost, &format!("NVML cannot open {cause}. See dmesg for Xid errors."))
    };
    view.lost.iter().map(problem).collect()
}

/// A space and the version, or nothing if that is unknown.
fn version_suffix(version: Option<&DriverVersion>) -> String {
    version.map(|version| format!(" {version}")).unwrap_or_default()
}

fn remove_folder(file: &HostFile) -> String {
    let folder = file.path.parent().unwrap_or(&file.path);
    format!("Take {} off LD_LIBRARY_PATH and out of ld.so.conf", folder.display())
}

fn unreadable(code_if_refused: Code, what: &str, failure: &ChildFailure) -> Problem {
    let message = format!("Cannot read {what}: {failure}.");
    match failure {
        ChildFailure::Refused(_) | ChildFailure::Untrusted => problems::plain(code_if_refused, &message),
        ChildFailure::Crashed(_) => problems::with_fix(Code::ProbeCrashed, &message, "Reinstall the driver"),
        ChildFailure::Hung => {
            let fix = "See dmesg for Xid errors; a driver that hangs needs a reboot";
            problems::with_fix(Code::ProbeHung, &message, fix)
        }
    }
}
