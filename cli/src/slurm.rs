//! The names of a Slurm cluster's nodes, from sinfo or from a file.

use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use gpufleet_compat::Text;

use crate::files;
use crate::inventory::host_names;

/// Each would have sinfo list other nodes than those that sbatch can choose from.
const NARROWING_VARIABLES: [&str; 2] = ["SINFO_PARTITION", "SINFO_FEDERATION"];

pub(crate) fn nodes_in_file(path: &Path) -> anyhow::Result<Vec<Text>> {
    let names = files::read(path).and_then(|bytes| host_names(&bytes));
    names.with_context(|| format!("{}: expected the output of `sinfo -a -h -N -o %N`", files::name(path)))
}

/// `None` if this machine has no sinfo.
pub(crate) fn nodes_of_cluster() -> anyhow::Result<Option<Vec<Text>>> {
    let mut sinfo = Command::new("sinfo");
    sinfo.args(["--all", "--noheader", "--Node", "--format=%N"]).stdin(Stdio::null());
    for variable in NARROWING_VARIABLES {
        sinfo.env_remove(variable);
    }
    let output = match sinfo.output() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        result => result.context("cannot run sinfo")?,
    };
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "sinfo failed; fix that, or give --slurm-nodes FILE: {}",
        complaint.trim()
    );
    host_names(&output.stdout).map(Some).context("the output of sinfo")
}
