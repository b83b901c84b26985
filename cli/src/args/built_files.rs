//! The built files that `check` and `inspect` read.

use std::path::PathBuf;

use gpufleet_compat::Binary;
use itertools::Itertools;

use crate::built::{Depth, Globs, Reader};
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
        let mut reader = Reader::new(depth, Globs::new(&self.exclude)?);
        self.files.iter().unique().for_each(|path| reader.read_path(path));
        reader.skipped.iter().for_each(|file| output::note(format!("skipped: {file}")));
        let last = reader.errors.pop();
        reader.errors.iter().for_each(|error| output::note(format!("error: {error:#}")));
        last.map_or(Ok(reader.binaries), Err)
    }
}
