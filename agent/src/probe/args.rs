//! The flags of every command that probes.

use std::path::PathBuf;

use gpufleet_compat::Period;

#[derive(clap::Args)]
pub(crate) struct ProbeArgs {
    /// Also report the virtual environments, conda environments, toolkits and `pip --target` folders under this
    /// folder. For several, repeat the flag or separate them with colons
    #[arg(long, env = "GPUFLEET_SEARCH", value_name = "DIR", value_delimiter = ':')]
    pub(super) search: Vec<String>,

    /// Stop a probe that has not answered in this time, and report without its result
    #[arg(long, env = "GPUFLEET_PROBE_TIMEOUT", value_name = "DURATION", default_value = "25s")]
    pub(super) probe_timeout: Period,

    /// Read /proc and /sys under this folder, for a container that mounts the host's /proc and /sys there
    #[arg(long, env = "GPUFLEET_HOST_ROOT", value_name = "DIR", default_value = "/")]
    pub(crate) host_root: PathBuf,

    /// The agent runs in a container: report the host's kernel, driver and GPUs, but no libraries, compilers
    /// or OS
    #[arg(long, env = "GPUFLEET_IN_CONTAINER", value_parser = clap::builder::BoolishValueParser::new())]
    pub(crate) in_container: bool,
}
