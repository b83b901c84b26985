//! The lines around a tool's output on one host: its errors, the shell's, and whatever else was pasted with it.

use gpufleet_compat::internal::Code;
use gpufleet_compat::{Device, Report};

use crate::inventory::device::{capability_of, has_capability};
use crate::inventory::parse::cells::{is_complaint, quoted};
use crate::inventory::parse::mentions::{GpuMention, gpus_in};
use crate::inventory::parse::text::is_prompt;
use crate::inventory::report_ext::{GIVE_WHOLE_OUTPUT, ReportExt};

const ASK_THE_OTHER_VENDOR: &str = "If the host has AMD GPUs, add the output of `rocminfo` as a further \
    file. If it has NVIDIA's, install the driver, or give nvidia-smi's full path. If it has none, leave it out of the command";
const ASK_NVIDIA_SMI: &str = "If the host has NVIDIA GPUs, add the output of `nvidia-smi` as a further file. If it \
    has AMD's, give rocminfo's full path, such as /opt/rocm/bin/rocminfo. If it has none, leave it out of the command";
const A_FILE_EACH: &str = "Give each host's or tool's output a file of its own, or gather them with pdsh";
const REACH_THE_HOST: &str = "Ask the host again when it can be reached, or describe it in a further file";
const FIX_THE_DRIVER: &str = "Fix the driver until the command works on the host, and then run it again";

/// Records why a host, or one of its GPUs, is not described.
pub(crate) fn add_failure(report: &mut Report, line: &str) -> anyhow::Result<()> {
    let lowercase = line.to_ascii_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| lowercase.contains(sign));
    // The GPU is listed all the same, and computes as before.
    if says(&["inforom is corrupted", "persistence mode is disabled"]) {
        return Ok(());
    }
    if says(&["not a valid field"]) {
        let field = line.split('"').nth(1).unwrap_or("compute_cap");
        let fix = format!(
            "Ask without `{field}`, which this driver lacks: `nvidia-smi \
             --query-gpu=name,pci.device_id,driver_version --format=csv`"
        );
        report.add_problem_with_fix(Code::QueryFailed, line, &fix);
    } else if is_missing_command(&lowercase) {
        let fix = if says(&["rocminfo"]) { ASK_NVIDIA_SMI } else { ASK_THE_OTHER_VENDOR };
        report.add_problem_with_fix(Code::QueryFailed, line, fix);
    } else if says(&["ssh", "connect", "host key", "publickey", "timeout", "timed out"]) {
        report.add_problem_with_fix(Code::GpuUnreadable, line, REACH_THE_HOST);
    } else {
        report.add_problem_with_fix(Code::GpuUnreadable, line, FIX_THE_DRIVER);
    }
    // Such a GPU has no row, and may be of another model than those that have one.
    if says(&["device handle for gpu", "gpu is lost"]) {
        report.add_device(Device::default())?;
    }
    Ok(())
}

fn is_missing_command(lowercase: &str) -> bool {
    let names_tool = ["nvidia-smi", "rocminfo"].iter().any(|tool| lowercase.contains(tool));
    let signs = ["not found", "no such file", "is not recognized"];
    lowercase.ends_with("exit code 127") || (names_tool && signs.iter().any(|sign| lowercase.contains(sign)))
}

/// Whether the host lacks one vendor's tool, which the other vendor's makes up for.
pub(crate) fn lacks_a_tool(report: &Report) -> bool {
    report.problems.iter().any(|problem| is_missing_command(&problem.message.as_str().to_ascii_lowercase()))
}

/// For the lines that a reader did not take, once it has listed its GPUs.
pub(crate) fn read(report: &mut Report, lines: &[&str]) -> anyhow::Result<()> {
    // A GPU whose name is cut may be any that the text names.
    let may_be = |device: &Device, capability: Option<_>| {
        capability_of(device).is_none()
            || capability.is_some_and(|capability| has_capability(device, capability))
    };
    // Hosts are often named after a GPU, and not always after their own.
    for line in lines.iter().filter(|line| !is_prompt(line)) {
        let is_listed =
            |gpu: &GpuMention<'_>| report.devices.iter().any(|device| may_be(device, gpu.capability));
        if let Some(gpu) = gpus_in(line).into_iter().find(|gpu| !is_listed(gpu)) {
            let message = format!("{} is named outside the output that was read", quoted(gpu.name));
            report.add_undescribed_gpus(1, &message, A_FILE_EACH)?;
        } else if line.starts_with("ssh: ") && !report.devices.is_empty() {
            report.add_undescribed_gpus(
                1,
                &format!("{} is about another host", quoted(line)),
                A_FILE_EACH,
            )?;
        } else if ["...", "…", "[...]"].contains(line) && !report.has_problem(Code::GpuNotDescribed) {
            report.add_undescribed_gpus(1, "a part of the output is left out", GIVE_WHOLE_OUTPUT)?;
        } else if is_failure_of_tool(line) {
            add_failure(report, line)?;
        }
    }
    Ok(())
}

/// Not any error, since a pasted report has those of its job too.
pub(crate) fn is_failure_of_tool(line: &str) -> bool {
    let words_of_tools = [
        "nvidia",
        "nvml",
        "devices were found",
        "field to query",
        "handle for gpu",
        "gpu is lost",
        "rocminfo",
    ];
    let lowercase = line.to_ascii_lowercase();
    // nvidia-smi's counters, and its answers about unused links and a field that it lacks. None hides a GPU.
    let harmless = ["ecc errors", "ecc.errors", "retrieve nvlink information", "[function not found]"];
    let says = |signs: &[&str]| signs.iter().any(|sign| lowercase.contains(sign));
    says(&words_of_tools) && is_complaint(line) && !says(&harmless)
}
