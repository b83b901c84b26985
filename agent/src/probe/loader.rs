//! Works out which files the dynamic loader would pick, without opening any.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Searched after the cache. Debian's multiarch folders come before these.
const DEFAULT_DIRS: [&str; 4] = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"];

pub(super) struct Loader {
    /// The absolute entries of `LD_LIBRARY_PATH`. The others depend on a job's working directory.
    library_path: Vec<PathBuf>,
    /// Every file that could be one of NVIDIA's libraries, in the loader's order.
    candidates: Vec<PathBuf>,
}

impl Loader {
    pub(super) fn of_this_host() -> Self {
        let variable = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let library_path: Vec<_> = std::env::split_paths(&variable).filter(|dir| dir.is_absolute()).collect();
        let multiarch = ["/lib", "/usr/lib"].map(|dir| format!("{dir}/{}-linux-gnu", std::env::consts::ARCH));
        let defaults = multiarch.iter().map(String::as_str).chain(DEFAULT_DIRS).flat_map(files);
        let all = library_path.iter().flat_map(files).chain(cached()).chain(defaults);
        let candidates =
            all.filter(|path| ["libcu", "libnv"].iter().any(|p| file_name(path).starts_with(p))).collect();
        Self { library_path, candidates }
    }

    /// The file that `dlopen(name)` would open.
    pub(super) fn find(&self, name: &str) -> Option<&Path> {
        self.candidates
            .iter()
            .map(PathBuf::as_path)
            .find(|path| file_name(path) == name && is_for_this_machine(path))
    }

    /// The file for each soname of a library (`libcudart.so.12`, `libcudart.so.11.0`), newest first, each once.
    pub(super) fn find_sonames(&self, library: &str) -> Vec<&Path> {
        let prefix = format!("lib{library}.so.");
        let soname = |path: &PathBuf| {
            let parts: Vec<u32> = file_name(path)
                .strip_prefix(&prefix)?
                .split('.')
                .map(|n| n.parse().ok())
                .collect::<Option<_>>()?;
            (parts.len() <= 2).then_some(parts).zip(self.find(file_name(path)))
        };
        let by_version: BTreeMap<_, _> = self.candidates.iter().filter_map(soname).collect();
        let mut files = std::collections::HashSet::new();
        by_version.into_values().rev().filter(|path| files.insert(path.canonicalize().ok())).collect()
    }

    /// `LD_LIBRARY_PATH` for a child, through which a library's own dependencies are found.
    pub(super) fn library_path(&self, first: Option<&Path>) -> OsString {
        let trusted = self.library_path.iter().map(PathBuf::as_path).filter(|dir| is_trusted(dir));
        std::env::join_paths(first.into_iter().chain(trusted)).unwrap_or_default()
    }
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn files(dir: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn cached() -> Vec<PathBuf> {
    let listing =
        Command::new("/sbin/ldconfig").arg("-p").output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listing)
        .lines()
        .filter_map(|line| Some(line.split_once(" => ")?.1.into()))
        .collect()
}

/// The loader passes over a dangling link, and a library of another word size or processor, such as a 32-bit libcuda.
fn is_for_this_machine(path: &Path) -> bool {
    let class_and_machine = |path: &Path| {
        let mut header = [0; 20];
        std::fs::File::open(path).ok()?.read_exact(&mut header).ok()?;
        header.starts_with(b"\x7fELF").then_some([header[4], header[18], header[19]])
    };
    let (theirs, ours) = (|| class_and_machine(path), class_and_machine(Path::new("/proc/self/exe")));
    path.is_file() && theirs().zip(ours).is_none_or(|(theirs, ours)| theirs == ours)
}

/// Opening a library runs its code, so root opens nothing that another user could have written or redirected.
pub(super) fn is_trusted(path: &Path) -> bool {
    const STICKY: u32 = 0o1000;
    let only_root_writes = |path: &Path| {
        path.metadata().is_ok_and(|file| {
            let others_write = file.mode() & 0o002 != 0 || (file.mode() & 0o020 != 0 && file.gid() != 0);
            file.uid() == 0 && (!others_write || (file.is_dir() && file.mode() & STICKY != 0))
        })
    };
    // A sticky folder such as /tmp protects what is in it, but anyone can add a library to it.
    let is_open_folder = |dir: &Path| dir.metadata().is_ok_and(|dir| dir.is_dir() && dir.mode() & 0o002 != 0);
    !nix::unistd::geteuid().is_root()
        || path.canonicalize().is_ok_and(|real| {
            !is_open_folder(&real) && path.ancestors().chain(real.ancestors()).all(only_root_writes)
        })
}
