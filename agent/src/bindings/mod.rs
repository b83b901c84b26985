//! Calls into NVIDIA's libraries, and all the crate's `unsafe`. Only a probe's child process runs this code.

#![allow(unsafe_code)]

pub(crate) mod cuda;
pub(crate) mod libraries;

use std::error::Error;
use std::path::Path;

use libloading::Library;

/// Opens a library for the rest of the process: some crash when they are unloaded.
fn open(path: &Path) -> Result<&'static Library, String> {
    // SAFETY: opening runs the library's initializers. It is a file that this host's programs load, and a crash
    // ends only this child.
    let library = unsafe { Library::new(path) };
    library.map(|library| &*Box::leak(Box::new(library))).map_err(|error| explain(&error))
}

/// libloading keeps the loader's own message in the error's source.
fn explain(error: &libloading::Error) -> String {
    error.source().map_or_else(|| error.to_string(), ToString::to_string)
}
