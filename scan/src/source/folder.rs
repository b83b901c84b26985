//! The files under a folder, by name. Links are followed, since Bazel's output is made of them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::os::unix::MetadataExt;
use walkdir::{DirEntry, WalkDir};

use super::file::OpenedFile;
use crate::globs::Globs;

pub(crate) enum FolderItem {
    File(FolderFile),
    DanglingLink { name: String },
    Unreadable { name: String, error: std::io::Error },
}

pub(crate) struct FolderFile {
    pub(crate) name: String,
    path: PathBuf,
    inode: Inode,
}

impl FolderFile {
    pub(crate) fn open(&self) -> std::io::Result<OpenedFile> {
        OpenedFile::open(&self.path)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Inode {
    device: u64,
    number: u64,
}

pub(crate) struct FolderWalk<'a> {
    root: &'a Path,
    exclude: &'a Globs,
    entries: walkdir::IntoIter,
    /// Links must lead to no file or folder twice.
    seen: HashSet<Inode>,
}

impl<'a> FolderWalk<'a> {
    pub(crate) fn new(root: &'a Path, exclude: &'a Globs) -> Self {
        let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        Self { root, exclude, entries, seen: HashSet::new() }
    }

    /// A file is offered under each of its names until it is marked, since its name decides whether it is read.
    pub(crate) fn mark_as_read(&mut self, file: &FolderFile) {
        self.seen.insert(file.inode);
    }

    fn item_of_entry(&mut self, entry: DirEntry) -> Option<FolderItem> {
        let metadata = match entry.metadata() {
            Ok(metadata) => metadata,
            Err(error) => return self.item_of_error(error),
        };
        let name = entry.path().display().to_string();
        let inode = Inode { device: metadata.dev(), number: metadata.ino() };
        let is_skipped = self.exclude.matches(&name) || self.seen.contains(&inode);
        if metadata.is_dir() {
            if is_skipped {
                self.entries.skip_current_dir();
            } else {
                self.seen.insert(inode);
            }
        }
        if is_skipped || !metadata.is_file() {
            return None;
        }
        Some(FolderItem::File(FolderFile { name, path: entry.into_path(), inode }))
    }

    fn item_of_error(&self, error: walkdir::Error) -> Option<FolderItem> {
        let name = error.path().unwrap_or(self.root).display().to_string();
        if error.path().is_some_and(|path| path.is_symlink() && !path.exists()) {
            return Some(FolderItem::DanglingLink { name });
        }
        if self.exclude.matches(&name) {
            return None;
        }
        // What is not an error of I/O is a link back to a folder that is being read.
        let error = error.into_io_error()?;
        Some(FolderItem::Unreadable { name, error })
    }
}

impl Iterator for FolderWalk<'_> {
    type Item = FolderItem;

    fn next(&mut self) -> Option<FolderItem> {
        loop {
            let item = match self.entries.next()? {
                Ok(entry) => self.item_of_entry(entry),
                Err(error) => self.item_of_error(error),
            };
            if item.is_some() {
                return item;
            }
        }
    }
}
