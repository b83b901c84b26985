//! The files under a folder, by name. Links are followed, since Bazel's output is made of them.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::FileType;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::file::OpenedFile;
use super::links::LinkResolver;
use crate::globs::Globs;

pub(crate) enum FolderItem {
    File(FolderFile),
    DanglingLink {
        name: String,
    },
    /// conda's store of the packages that it once downloaded, which no program loads from.
    PackageCache {
        name: String,
    },
    Unreadable {
        name: String,
        error: io::Error,
    },
}

pub(crate) struct FolderFile {
    pub(crate) name: String,
    /// Without links.
    pub(crate) real_path: PathBuf,
    /// Its name is a symbolic link's.
    pub(crate) is_link: bool,
    environment: Option<Inode>,
}

impl FolderFile {
    pub(crate) fn open(&self) -> io::Result<OpenedFile> {
        OpenedFile::open(&self.real_path)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Inode {
    device: u64,
    number: u64,
}

impl Inode {
    fn of(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        Ok(Self { device: metadata.dev(), number: metadata.ino() })
    }
}

struct FolderEntry {
    path: PathBuf,
    /// In a folder that has no link in its path. The entry itself may be one.
    real_path: PathBuf,
    kind: FileType,
    /// The nearest folder above it that is a Python or conda environment.
    environment: Option<Inode>,
}

pub(crate) struct FolderWalk<'a> {
    exclude: &'a Globs,
    links: &'a LinkResolver,
    /// The next one last.
    entries: Vec<FolderEntry>,
    /// They wait until the end, so that a folder goes by its own name, as its packages' metadata has it.
    linked_folders: VecDeque<FolderEntry>,
    /// Links must lead to no folder twice.
    seen_folders: HashSet<Inode>,
    /// Each with its environment, since uv and conda give a file to several by hard links, and each needs it.
    seen_files: HashMap<(Inode, Option<Inode>), String>,
}

impl<'a> FolderWalk<'a> {
    pub(crate) fn new(
        path: &Path,
        real_path: PathBuf,
        exclude: &'a Globs,
        links: &'a LinkResolver,
    ) -> io::Result<Self> {
        let kind = real_path.metadata()?.file_type();
        let first = FolderEntry { path: path.to_owned(), real_path, kind, environment: None };
        Ok(Self {
            exclude,
            links,
            entries: vec![first],
            linked_folders: VecDeque::new(),
            seen_folders: HashSet::new(),
            seen_files: HashMap::new(),
        })
    }

    /// A file is offered under each of its names, since its name decides whether it is read. It is read under one.
    /// `None` the first time, and then the name under which it was read.
    pub(crate) fn earlier_name(&mut self, file: &FolderFile) -> io::Result<Option<&str>> {
        Ok(match self.seen_files.entry((Inode::of(&file.real_path)?, file.environment)) {
            Entry::Occupied(earlier) => Some(earlier.into_mut().as_str()),
            Entry::Vacant(place) => {
                place.insert(file.name.clone());
                None
            }
        })
    }

    fn item_of_entry(&mut self, mut entry: FolderEntry, name: String) -> io::Result<Option<FolderItem>> {
        let is_link = entry.kind.is_symlink();
        if is_link {
            entry.real_path = match self.links.resolve(&entry.real_path) {
                Ok(target) => target,
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                Err(_) => return Ok(Some(FolderItem::DanglingLink { name })),
            };
            entry.kind = entry.real_path.metadata()?.file_type();
            if entry.kind.is_dir() {
                self.linked_folders.push_back(entry);
                return Ok(None);
            }
        }
        if entry.kind.is_file() {
            let FolderEntry { real_path, environment, .. } = entry;
            return Ok(Some(FolderItem::File(FolderFile { name, real_path, is_link, environment })));
        }
        if !entry.kind.is_dir() || !self.seen_folders.insert(Inode::of(&entry.real_path)?) {
            return Ok(None);
        }
        let is_first = self.seen_folders.len() == 1;
        if !is_first && entry.path.ends_with("pkgs") && entry.real_path.with_file_name("conda-meta").is_dir()
        {
            return Ok(Some(FolderItem::PackageCache { name }));
        }
        self.enter(&entry)?;
        Ok(None)
    }

    fn enter(&mut self, folder: &FolderEntry) -> io::Result<()> {
        let mut children = Vec::new();
        for child in folder.real_path.read_dir()? {
            let child = child?;
            children.push((child.file_name(), child.file_type()?));
        }
        children.sort_unstable_by(|(a, _), (b, _)| b.cmp(a));
        let is_environment = children.iter().any(|(name, _)| name == "pyvenv.cfg" || name == "conda-meta");
        let environment =
            if is_environment { Some(Inode::of(&folder.real_path)?) } else { folder.environment };
        let entry = |(name, kind)| FolderEntry {
            path: folder.path.join(&name),
            real_path: folder.real_path.join(&name),
            kind,
            environment,
        };
        self.entries.extend(children.into_iter().map(entry));
        Ok(())
    }
}

impl Iterator for FolderWalk<'_> {
    type Item = FolderItem;

    fn next(&mut self) -> Option<FolderItem> {
        loop {
            let entry = self.entries.pop().or_else(|| self.linked_folders.pop_front())?;
            let name = entry.path.display().to_string();
            if self.exclude.matches(&name) {
                continue;
            }
            match self.item_of_entry(entry, name.clone()) {
                Ok(None) => {}
                Ok(item) => return item,
                Err(error) => return Some(FolderItem::Unreadable { name, error }),
            }
        }
    }
}
