//! The fix for a problem that brings none of its own. It must suit a node with an agent, and an imported one.

use crate::code::Code;
use crate::node::Problem;

/// For a code that this release lacks, as a newer agent's or one that a person made up.
const OF_ANY_CODE: &str =
    "Do what the message says, then report or import the node again; a newer gpufleet may know this code";

/// What to do about `problem`: its own fix, or else its code's.
pub fn fix_of(problem: &Problem) -> &str {
    let own = problem.fix.as_ref().map(|fix| fix.as_str()).filter(|fix| !fix.trim().is_empty());
    own.unwrap_or_else(|| fix_of_code(problem.code.as_str()))
}

pub(crate) fn fix_of_code(code: &str) -> &'static str {
    Code::parse(code).and_then(default_fix).unwrap_or(OF_ANY_CODE)
}

fn default_fix(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::NoGpu => {
            "See whether lspci lists the GPUs and their driver is loaded; if they were taken out, retire the node"
        }
        Code::DriverMissing => {
            "Install NVIDIA's driver on the host; in a container, use NVIDIA's runtime to pass in the host's driver"
        }
        Code::CudaInitFailed => {
            "See dmesg for the driver's errors, and check that /dev/nvidia* exist and can be opened"
        }
        Code::StubLibcuda | Code::LibraryStubLibcuda => {
            "Take the toolkit's stubs folder off LD_LIBRARY_PATH and out of ld.so.conf"
        }
        Code::DriverMismatch => {
            "Reboot or reload the kernel module after an upgrade; otherwise reinstall the driver"
        }
        Code::CudaCompatOutdated => "Take cuda-compat's folder off LD_LIBRARY_PATH and out of ld.so.conf",
        Code::CudaCompatUnsupported => {
            "Take cuda-compat's folder off LD_LIBRARY_PATH and out of ld.so.conf, and upgrade the driver if jobs \
             need the newer CUDA"
        }
        Code::FabricNotReady => "Start nvidia-fabricmanager, of exactly the driver's version",
        Code::MigUnconfigured => "Create instances with nvidia-smi mig, or turn MIG mode off",
        Code::CudaUnreadable => {
            "Make libcuda.so.1 readable by the agent's user, and writable only by root; otherwise reinstall the driver"
        }
        Code::GpuNotListed => {
            "See dmesg on the host for the driver's errors; if nvidia-smi lists every GPU there, import its output"
        }
        Code::GpuLost | Code::ProbeHung => "See dmesg for Xid errors, then reset the GPU or reboot the host",
        Code::GpuUnreadable => {
            "Run nvidia-smi or rocminfo on the host, fix the error that it prints, and import its output again"
        }
        Code::ProbeCrashed => "Reinstall the driver",
        Code::SelftestFailed => {
            "Run gpufleet-agent selftest on the host; if it fails again, see dmesg for Xid errors and reboot"
        }
        Code::IdentityConflict | Code::ClaimantRefused => {
            "Give each host an --id of its own, and retire the nodes that are gone"
        }
        Code::LibraryUnloadable => "Run ldd -r on the library, and install what it lacks",
        Code::LibrarySelftestFailed => "Install a version of the library that supports this GPU and driver",
        Code::PartialView => {
            "Run the agent outside any job or container, or give that job or container the driver and every GPU"
        }
        Code::QueryFailed => {
            "Import the output of nvidia-smi -q, or of rocminfo for AMD's GPUs, from these hosts"
        }
        Code::GpuNotDescribed => {
            "Also import the output of nvidia-smi -q or rocminfo from these hosts, or run gpufleet-agent on them"
        }
        Code::NvmlUnavailable => "Install the libnvidia-ml.so.1 of the driver's version",
        Code::LibraryProbeFailed | Code::LibraryVersionUnknown => {
            "Reinstall the library or compiler, or remove it if nothing uses it"
        }
        Code::LibrarySearchFailed => {
            "Let the agent's user read the folder, and check that its file system answers"
        }
        Code::LibraryLimitReached => {
            "Give the agent fewer folders with --search, or remove environments that nothing uses"
        }
        Code::NodeIgnored => "Remove the label gpufleet/ignore once the node is fixed, or retire the node",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::Subject;

    #[test]
    fn every_code_of_a_report_has_a_fix_of_its_own() {
        for code in Code::ALL.iter().filter(|code| code.subject() == Subject::Report) {
            assert!(default_fix(*code).is_some(), "{code}");
        }
    }
}
