//! Learns which CUDA toolkit is installed, from what its tools print.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, bail};
use gpufleet_compat::Toolkit;
use itertools::Itertools;

use crate::output;

/// The toolkit in "Cuda compilation tools, release 12.8, V12.8.93", which nvcc and ptxas both print.
pub(crate) fn toolkit_of_version(version: &str) -> Option<Toolkit> {
    let (_, rest) = version.split_once("release ")?;
    let release = rest.split(',').next()?;
    release.parse().ok()
}

/// Asks the first nvcc that exists.
pub(crate) fn local_toolkit() -> anyhow::Result<Toolkit> {
    let candidates = candidates();
    for nvcc in &candidates {
        let version = match Command::new(nvcc).arg("--version").output() {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            result => result.with_context(|| format!("cannot run {}", nvcc.display()))?,
        };
        let Some(toolkit) = toolkit_of_version(&String::from_utf8_lossy(&version.stdout)) else {
            bail!("{} --version names no toolkit; give --toolkit yourself", nvcc.display());
        };
        output::note(format!("{} is CUDA {toolkit}", nvcc.display()));
        return Ok(toolkit);
    }
    let tried = candidates.iter().map(|nvcc| nvcc.display()).join(", ");
    bail!("--toolkit auto found no nvcc (tried {tried}); put it on PATH, or give the toolkit, such as 12.8")
}

/// `$CUDACXX` if it is set; else the nvcc on PATH, in `$CUDA_HOME` or in /usr/local/cuda.
fn candidates() -> Vec<PathBuf> {
    if let Some(nvcc) = path_variable("CUDACXX") {
        return vec![nvcc];
    }
    let mut candidates = vec![PathBuf::from("nvcc")];
    if let Some(home) = path_variable("CUDA_HOME") {
        candidates.push(home.join("bin/nvcc"));
    }
    candidates.push(PathBuf::from("/usr/local/cuda/bin/nvcc"));
    candidates
}

fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
