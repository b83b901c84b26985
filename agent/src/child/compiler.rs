//! Asks a compiler for its version.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use gpufleet_compat::LibraryVersion;

use super::task::ChildTask;

pub(super) fn version(path: &Path) -> Result<LibraryVersion, String> {
    // By way of another child, whose order to die with its parent the compiler inherits.
    let task = ChildTask::BecomeCompiler(path.into());
    let mut command = task.command().map_err(|error| error.to_string())?;
    let output = command.output().map_err(|error| error.to_string())?;
    let printed = String::from_utf8_lossy(&output.stdout);
    parse(&printed).ok_or_else(|| format!("--version gave none ({})", output.status))
}

/// Returns only if it cannot be run.
pub(super) fn print_version(path: &Path) -> std::io::Error {
    Command::new(path).arg("--version").exec()
}

/// NVIDIA's tools print `release 13.0, V13.0.88`, and LLVM's `version 18.1.3`.
fn parse(text: &str) -> Option<LibraryVersion> {
    let (_, rest) = text.split_once(", V").or_else(|| text.split_once(" version "))?;
    let version = rest.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    version.parse().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_each_makers_spelling() {
        for (text, version) in [
            ("Cuda compilation tools, release 12.6, V12.6.85\nBuild cuda_12.6.r12.6", Some("12.6.85")),
            ("Ubuntu clang version 14.0.0-1ubuntu1.1\nTarget: x86_64", Some("14.0.0")),
            ("AMD clang version 18.0.0git (roc-6.3.3)", Some("18.0.0")),
            ("LLVM (http://llvm.org/):\n  LLVM version 22.1.0\n", Some("22.1.0")),
            ("this version is unknown", None),
        ] {
            assert_eq!(super::parse(text).map(|version| version.to_string()).as_deref(), version);
        }
    }
}
