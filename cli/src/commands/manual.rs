//! `gpufleet completions` and `gpufleet man`.

use std::path::Path;

use anyhow::Context;
use clap_complete::Shell;

use crate::output;

pub(super) fn print_completions(mut command: clap::Command, shell: Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "gpufleet", &mut script);
    output::print(&String::from_utf8_lossy(&script))
}

pub(super) fn write_man_pages(command: clap::Command, dir: &Path) -> anyhow::Result<()> {
    let failure = || format!("cannot write into {}", dir.display());
    std::fs::create_dir_all(dir).with_context(failure)?;
    clap_mangen::generate_to(command, dir).with_context(failure)
}
