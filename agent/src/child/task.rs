//! The protocol between the agent and its child: a task as JSON in an argument, and the answer as JSON on a marked
//! line of standard output. It stays the same between releases, since a child may be a newer binary than its parent.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use gpufleet_compat::internal::ReportedLibrary;
use serde::{Deserialize, Serialize};

use super::compile::CompileJob;
use super::selftest::StepRequest;

/// Marks the answer among whatever a library prints.
pub(super) const ANSWER_MARK: &str = "gpufleet-answer:";

/// Paths are absolute.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ChildTask {
    Cuda(PathBuf),
    CudaInit(PathBuf),
    Nvml(PathBuf),
    /// Under this `--host-root`.
    Identities(PathBuf),
    Library(ReportedLibrary, PathBuf),
    Compiler(PathBuf),
    BecomeCompiler(PathBuf),
    /// In a child because a folder on a network can hang too.
    Search(PathBuf),
    SelfTest(StepRequest),
    Compile(CompileJob),
}

impl ChildTask {
    /// Starts a child that performs it.
    pub(super) fn command(&self) -> std::io::Result<Command> {
        let task = serde_json::to_string(self)?;
        // This path is the running binary even after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("gpufleet-agent").args(["child", &task]);
        Ok(command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_keep_the_json_of_the_first_release() {
        let simple = ["Cuda", "CudaInit", "Nvml", "Identities", "Compiler", "BecomeCompiler", "Search"];
        let libraries =
            "Cudart Cudnn Cublas Cublaslt Cupti Cufft Cusolver Cusparse Nvrtc Nvjitlink Nccl Hip Hiprtc";
        let steps = [r#""Stream""#, r#""Ptx""#, r#"{"Library":["Cublaslt","/l"]}"#];
        let gpu = r#""driver":"/d","pci_address":"0000:01:00.0","capability":"9.0""#;
        let job = r#""kind":"Nvrtc","library":"/l","file":"k.cu","target":"sm_90","names":["k"],"options":[],"output":null"#;
        let tasks = itertools::chain!(
            simple.map(|name| format!(r#"{{"{name}":"/p"}}"#)),
            libraries.split(' ').map(|name| format!(r#"{{"Library":["{name}","/l"]}}"#)),
            steps.map(|step| format!(r#"{{"SelfTest":{{{gpu},"step":{step}}}}}"#)),
            [format!(r#"{{"Compile":{{{job}}}}}"#)],
        );
        for json in tasks {
            let task: ChildTask = serde_json::from_str(&json).unwrap();
            assert_eq!(serde_json::to_string(&task).unwrap(), json);
        }
    }
}
