//! `gpufleet-agent completions` and `gpufleet-agent man`.

use std::path::Path;

use anyhow::Context;

use super::output::print;

pub(super) fn print_completions(agent: &clap::Command, shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator would offer the hidden command too.
    let shown = agent.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command =
        clap::Command::new("gpufleet-agent").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "gpufleet-agent", &mut script);
    print(&String::from_utf8_lossy(&script))
}

pub(super) fn write_man_pages(agent: clap::Command, dir: &Path) -> anyhow::Result<()> {
    let context = || format!("cannot write into {}", dir.display());
    std::fs::create_dir_all(dir).with_context(context)?;
    clap_mangen::generate_to(agent, dir).with_context(context)
}
