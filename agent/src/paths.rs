//! Names of files, and lists of folders. What cannot be read counts as empty.

use std::path::{Path, PathBuf};

use gpufleet_compat::Text;

pub(crate) fn path_text(path: &Path) -> Text {
    Text::lossy(&path.to_string_lossy())
}

pub(crate) fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Those whose name begins with one of `prefixes`, sorted.
pub(crate) fn entries_named(dir: &Path, prefixes: &[&str]) -> Vec<PathBuf> {
    let Ok(listing) = std::fs::read_dir(dir) else { return Vec::new() };
    let is_wanted = |name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let wanted = listing.flatten().filter(|entry| is_wanted(&entry.file_name().to_string_lossy()));
    let mut paths: Vec<_> = wanted.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(crate) fn entries(dir: &Path) -> Vec<PathBuf> {
    entries_named(dir, &[""])
}

/// The folders that the dynamic loader searches after its cache.
pub(crate) fn default_library_dirs() -> impl Iterator<Item = PathBuf> {
    let triple = format!("{}-linux-gnu", std::env::consts::ARCH);
    let multiarch = ["/lib", "/usr/lib"].map(|dir| Path::new(dir).join(&triple));
    let plain = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"].map(PathBuf::from);
    multiarch.into_iter().chain(plain)
}

/// The absolute entries of a variable such as `PATH`. The others depend on a job's working directory.
pub(crate) fn search_path(variable: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&value).filter(|dir| dir.is_absolute()).collect()
}
