//! The built files that `check` and `inspect` read.

use std::path::PathBuf;

use anyhow::bail;
use gpufleet_compat::Binary;
use gpufleet_scan::{Depth, Globs, scan_paths};
use itertools::Itertools;

use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct BuiltFileArgs {
    /// Executables, libraries, objects, fatbins, cubins, PTX files, offload bundles, wheels or folders
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Skip the files and folders that match, such as CMakeFiles or '*_test'
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
}

impl BuiltFileArgs {
    /// Names every file that cannot be read, and then gives no answer about the others.
    pub(crate) fn read(&self, depth: Depth) -> anyhow::Result<Vec<Binary>> {
        let exclude = Globs::new(&self.exclude)?;
        let scan = scan_paths(self.files.iter().unique(), depth, &exclude);
        for file in &scan.skipped {
            output::note(format!("skipped: {file}"));
        }
        // The last one is printed as the command's own error.
        if let Some((last, earlier)) = scan.unreadable.split_last() {
            for file in earlier {
                output::note(format!("error: {file}"));
            }
            bail!("{last}");
        }
        Ok(scan.binaries)
    }
}
