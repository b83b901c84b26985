//! Works out which files the dynamic loader would pick, without loading any.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use gpufleet_compat::Vendor;
use gpufleet_compat::internal::ReportedLibrary;
use itertools::Itertools;

use super::file::HostFile;
use super::trust::Trust;
use crate::paths::{default_library_dirs, entries_named, file_name};

/// How the files of the driver's libraries and of every `ReportedLibrary` begin.
const GPU_LIBRARIES: [&str; 5] = ["libcu", "libnv", "libnccl", "libamdhip64", "libhiprtc"];

/// Every file that could be a GPU library, in the order of a search.
pub(super) struct Loader {
    candidates: Vec<PathBuf>,
}

impl Loader {
    pub(super) fn of_folders(dirs: &[PathBuf]) -> Self {
        Self { candidates: in_folders(dirs) }
    }

    /// These folders, then the loader's cache, then its default folders.
    pub(super) fn of_host(library_path: &[PathBuf]) -> Self {
        let defaults = default_library_dirs().unique_by(|dir| dir.canonicalize().ok()).collect_vec();
        let mut candidates = in_folders(library_path);
        candidates.extend(in_cache());
        candidates.extend(in_folders(&defaults));
        Self { candidates }
    }

    /// The file that `dlopen(name)` would open, then the others of that name.
    pub(super) fn find(&self, name: &str, trust: &Trust) -> Vec<HostFile> {
        let named = self.candidates.iter().filter(|path| file_name(path) == name);
        let files = named.filter_map(|path| HostFile::at(path, trust));
        let distinct = files.unique_by(|file| file.real.clone());
        distinct.filter(|file| is_for_this_machine(&file.real)).collect()
    }

    /// The file that `dlopen(name)` would open.
    pub(super) fn find_first(&self, name: &str, trust: &Trust) -> Option<HostFile> {
        self.find(name, trust).into_iter().next()
    }

    /// What `find` gives for each soname of a library (`libcudart.so.12`, `libcudart.so.11.0`), newest first.
    pub(super) fn find_sonames(&self, library: ReportedLibrary, trust: &Trust) -> Vec<Vec<HostFile>> {
        let bare_name = library.file_name();
        let names = self.candidates.iter().map(|path| file_name(path));
        let sonames: BTreeSet<_> =
            names.filter_map(|name| Soname::parse(name, &bare_name, library.vendor())).collect();
        let copies = sonames.iter().map(|soname| self.find(soname.name, trust));
        let copies = copies.filter(|files| !files.is_empty());
        let mut distinct = copies.unique_by(|files| files[0].real.clone()).collect_vec();
        distinct.reverse();
        distinct
    }
}

/// Sorts by its numbers. One without any comes last.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Soname<'a> {
    is_unnumbered: bool,
    numbers: Vec<u32>,
    name: &'a str,
}

impl<'a> Soname<'a> {
    /// `bare_name` is the library's file name without any number.
    fn parse(name: &'a str, bare_name: &str, vendor: Vendor) -> Option<Self> {
        let suffix = name.strip_prefix(bare_name)?;
        // ROCm's copies inside PyTorch have no number. A CUDA library without one is for linking, or a stub.
        if suffix.is_empty() && vendor == Vendor::Amd {
            return Some(Self { is_unnumbered: true, numbers: Vec::new(), name });
        }
        let parts = suffix.strip_prefix('.')?.split('.');
        let numbers: Vec<u32> = parts.map(str::parse).try_collect().ok()?;
        (numbers.len() <= 2).then_some(Self { is_unnumbered: false, numbers, name })
    }
}

fn in_folders(dirs: &[PathBuf]) -> Vec<PathBuf> {
    dirs.iter().flat_map(|dir| entries_named(dir, &GPU_LIBRARIES)).collect()
}

/// From lines such as `libcuda.so.1 (libc6,x86-64) => /usr/lib/libcuda.so.1`.
fn in_cache() -> Vec<PathBuf> {
    let Ok(output) = Command::new("/sbin/ldconfig").arg("-p").env_clear().output() else { return Vec::new() };
    let listing = String::from_utf8_lossy(&output.stdout);
    let is_gpu_library =
        |line: &&str| GPU_LIBRARIES.iter().any(|prefix| line.trim_start().starts_with(prefix));
    let rows = listing.lines().filter(is_gpu_library).filter_map(|line| line.split_once(" => "));
    rows.map(|(_, path)| path.into()).collect()
}

/// The loader skips a library of another word size or processor.
fn is_for_this_machine(path: &Path) -> bool {
    static OURS: LazyLock<Option<[u8; 3]>> = LazyLock::new(|| class_and_machine(Path::new("/proc/self/exe")));
    match (class_and_machine(path), *OURS) {
        (Some(theirs), Some(ours)) => theirs == ours,
        _ => true,
    }
}

/// The bytes of an ELF header's `EI_CLASS` and `e_machine`.
fn class_and_machine(path: &Path) -> Option<[u8; 3]> {
    let mut file = std::fs::File::open(path).ok()?;
    let mut header = [0; 20];
    file.read_exact(&mut header).ok()?;
    header.starts_with(b"\x7fELF").then_some([header[4], header[18], header[19]])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_keeps_the_files_of_every_reported_library() {
        for name in ReportedLibrary::ALL.map(ReportedLibrary::file_name) {
            assert!(GPU_LIBRARIES.iter().any(|start| name.starts_with(start)), "{name}");
        }
    }
}
