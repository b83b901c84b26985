//! Finds the environments under a folder that the operator named, and the toolkits in their usual places.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::environment::HostEnvironment;
use super::trust::Trust;
use crate::paths::{entries, entries_named, file_name, search_path};

/// Reaches `/home` + `USER/miniconda3/envs/NAME` with one to spare.
const MAX_DEPTH: usize = 5;
const MAX_FOLDERS: usize = 20_000;
/// Private or large, and never an environment.
const NOT_ENTERED: [&str; 5] = [".git", ".gnupg", ".ssh", "lost+found", "node_modules"];
/// Of the environment that holds them.
const PARTS: [&str; 5] = ["include", "lib", "lib64", "nvidia", "targets"];

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SearchResult {
    pub(super) environments: Vec<HostEnvironment>,
    /// Why some may be missing.
    pub(super) gap: Option<String>,
}

impl SearchResult {
    pub(crate) fn failed(cause: String) -> Self {
        Self { environments: Vec::new(), gap: Some(cause) }
    }
}

/// Breadth first, so that a search which is cut short has the shallowest.
pub(crate) fn search(root: &Path) -> Result<SearchResult, String> {
    std::fs::read_dir(root).map_err(|error| error.to_string())?;
    let trust = Trust::default();
    let mut result = SearchResult::default();
    let mut queue = VecDeque::from([(root.to_owned(), 0)]);
    let mut seen = HashSet::new();
    while let Some((dir, depth)) = queue.pop_front() {
        let Ok(real) = dir.canonicalize() else { continue };
        if real.to_str().is_none() || dir.to_str().is_none() {
            result.gap = Some(format!("the name of {} is not UTF-8", dir.display()));
            continue;
        }
        if seen.len() == MAX_FOLDERS {
            result.gap = Some(format!("it has over {MAX_FOLDERS} folders, and the rest were not searched"));
            break;
        }
        if let Err(error) = std::fs::read_dir(&dir) {
            result.gap.get_or_insert(format!("cannot read {}: {error}", dir.display()));
            continue;
        }
        let is_new = seen.insert(real);
        if !is_new {
            continue;
        }
        let environment = HostEnvironment::at(&dir, depth == 0, &trust);
        let has_libraries = environment.as_ref().is_some_and(|found| !found.libraries.is_empty());
        result.environments.extend(environment);
        if depth < MAX_DEPTH {
            let next_dirs = worth_entering(&dir, has_libraries);
            queue.extend(next_dirs.into_iter().map(|next| (next, depth + 1)));
        }
    }
    Ok(result)
}

fn worth_entering(dir: &Path, is_environment: bool) -> Vec<PathBuf> {
    let has = |name: &str| dir.join(name).exists();
    if has("conda-meta") {
        return entries(&dir.join("envs"));
    }
    let inside = entries(dir);
    // Profilers and packages keep private copies, which no other program loads.
    let is_toolkit = has("bin/nvcc") && (has("nvvm") || has("targets"));
    let holds_wheels = inside.iter().any(|path| file_name(path).ends_with(".dist-info"));
    if is_toolkit || holds_wheels || has("pyvenv.cfg") {
        return Vec::new();
    }
    let next = inside.into_iter().filter_map(|path| match file_name(&path) {
        name if NOT_ENTERED.contains(&name) => None,
        name if is_environment && PARTS.contains(&name) => None,
        // The packages in conda's cache are not installed.
        "pkgs" if has("envs") || path.join("urls.txt").exists() => None,
        // Nor are those in the other caches, but Poetry keeps its environments there.
        ".cache" => Some(path.join("pypoetry/virtualenvs")),
        _ => Some(path),
    });
    // A folder is known by its own name rather than by a link's.
    next.filter(|path| path.is_dir()).sorted_by_key(|path| path.is_symlink()).collect()
}

/// By their real folders, so that `/usr/local/cuda` and the toolkit that it names are one.
pub(super) fn toolkits(trust: &Trust) -> Vec<HostEnvironment> {
    let usual = ["/usr/local", "/opt"].map(|dir| entries_named(Path::new(dir), &["cuda", "rocm"])).concat();
    let named = ["CUDA_HOME", "CUDA_PATH", "ROCM_PATH"].map(search_path).concat();
    let roots = usual.iter().chain(&named).filter_map(|root| root.canonicalize().ok());
    // Debian's toolkit is part of the system.
    let roots = roots.filter(|root| root != Path::new("/usr"));
    roots.unique().filter_map(|root| HostEnvironment::at(&root, false, trust)).collect()
}
