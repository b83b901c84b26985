//! `--toolkit auto`.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, bail};
use gpufleet_compat::Toolkit;

use crate::output;
use crate::tables::release;

/// Asks `$CUDACXX` if it is set; else the nvcc on PATH, in `$CUDA_HOME` or in /usr/local/cuda.
pub(super) fn local_toolkit() -> anyhow::Result<Toolkit> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let homes = variable("CUDA_HOME").into_iter().chain([PathBuf::from("/usr/local/cuda")]);
    let candidates: Vec<_> = match variable("CUDACXX") {
        Some(nvcc) => vec![nvcc],
        None => [PathBuf::from("nvcc")].into_iter().chain(homes.map(|home| home.join("bin/nvcc"))).collect(),
    };
    for nvcc in &candidates {
        let version = match Command::new(nvcc).arg("--version").output() {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            outcome => outcome.with_context(|| format!("cannot run {}", nvcc.display()))?,
        };
        let toolkit = release(&String::from_utf8_lossy(&version.stdout)).with_context(|| {
            format!("{} --version names no toolkit; give --toolkit yourself", nvcc.display())
        })?;
        output::note(format!("{} is CUDA {toolkit}", nvcc.display()));
        return Ok(toolkit);
    }
    let tried = candidates.iter().map(|nvcc| nvcc.display().to_string()).collect::<Vec<_>>().join(", ");
    bail!("--toolkit auto found no nvcc (tried {tried}); put it on PATH, or give the toolkit, such as 12.8")
}
