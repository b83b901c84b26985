//! Opening a library runs its code, so root opens nothing that another user could have written or redirected.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::paths::{default_library_dirs, entries, file_name};

const STICKY: u32 = 0o1000;
const GROUP_WRITABLE: u32 = 0o020;
const WORLD_WRITABLE: u32 = 0o002;

/// Remembers its verdicts on folders.
#[derive(Default)]
pub(super) struct Trust {
    folders: RefCell<HashMap<PathBuf, bool>>,
}

impl Trust {
    /// A file finds its dependencies beside it, so its folder counts too.
    pub(super) fn allows_file(&self, path: &Path, real: &Path) -> bool {
        if !is_root() {
            return true;
        }
        only_root_controls(path) && real.parent().is_some_and(|dir| self.allows_folder(dir))
    }

    pub(super) fn allows_folder(&self, dir: &Path) -> bool {
        if !is_root() {
            return true;
        }
        let mut folders = self.folders.borrow_mut();
        *folders.entry(dir.into()).or_insert_with(|| only_root_fills(dir))
    }
}

fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

fn only_root_writes(file: &Metadata) -> bool {
    let anyone_writes = file.mode() & WORLD_WRITABLE != 0;
    let another_group_writes = file.mode() & GROUP_WRITABLE != 0 && file.gid() != 0;
    let others_write = anyone_writes || another_group_writes;
    let is_sticky_folder = file.is_dir() && file.mode() & STICKY != 0;
    file.uid() == 0 && (!others_write || is_sticky_folder)
}

/// Follows the links one by one, since any folder on the way can redirect the rest.
fn only_root_controls(path: &Path) -> bool {
    path.ancestors().all(|step| match (step.read_link(), step.parent()) {
        (Ok(target), Some(dir)) => step.exists() && only_root_controls(&dir.join(target)),
        _ => step.metadata().is_ok_and(|file| only_root_writes(&file)),
    })
}

fn only_root_fills(dir: &Path) -> bool {
    // A sticky folder such as /tmp protects what is in it, but anyone can add a library to it.
    let is_closed = dir.metadata().is_ok_and(|dir| dir.mode() & WORLD_WRITABLE == 0);
    if !is_closed || !only_root_controls(dir) {
        return false;
    }
    // Root's every program already loads from the default folders, which are also the largest.
    if default_library_dirs().any(|default| default == dir) {
        return true;
    }
    let mut libraries = entries(dir).into_iter().filter(|path| file_name(path).contains(".so"));
    libraries.all(|library| is_safe_library(&library))
}

fn is_safe_library(path: &Path) -> bool {
    let Ok(target) = path.read_link() else {
        return path.metadata().is_ok_and(|file| only_root_writes(&file));
    };
    // A link to a neighbour is judged with that neighbour.
    let is_to_neighbour = target.components().count() == 1;
    is_to_neighbour || !path.exists() || only_root_controls(path)
}
