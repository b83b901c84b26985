//! Maps a file, so that only the pages that are read are loaded, and none into the heap.

#![allow(unsafe_code)]

use std::fs::File;

use memmap2::Mmap;

pub(super) fn map(file: &File) -> std::io::Result<Mmap> {
    // SAFETY: the mapping is read-only, and lives only while one finished build product is read. As for a linker,
    // it is the caller's part not to rewrite the file meanwhile.
    unsafe { Mmap::map(file) }
}
