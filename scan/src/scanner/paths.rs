//! Reads the paths that the caller gave, on this machine's file system.

use std::path::{Path, PathBuf};

use anyhow::Context;
use gpufleet_compat::Text;

use super::archives::read_file;
use super::state::{FileOrigin, Scanner};
use crate::elsewhere::{folder_elsewhere, may_lead_elsewhere};
use crate::manifest::Manifest;
use crate::scan::{SkipReason, UnreadableFile};
use crate::source::{FolderFile, FolderItem, FolderWalk, LinkResolver, map_regular_file};
use crate::wanted::{has_text_name, is_wanted, may_link_to_code};

pub(super) struct PathScanner {
    links: LinkResolver,
    /// Without links.
    given: Vec<PathBuf>,
}

impl PathScanner {
    pub(super) fn new(paths: &[&Path], root: Option<&Path>) -> anyhow::Result<Self> {
        let links = LinkResolver::new(root)
            .with_context(|| format!("the root {}", root.unwrap_or(Path::new("")).display()))?;
        let given = paths.iter().filter_map(|path| links.resolve(path).ok()).collect();
        Ok(Self { links, given })
    }

    pub(super) fn read(&self, path: &Path, scanner: &mut Scanner<'_>) {
        let name = path.display().to_string();
        if scanner.exclude.matches(&name) {
            scanner.skip(&name, SkipReason::Excluded);
            return;
        }
        let binaries_before = scanner.scan.binaries.len();
        scanner.attempt(&name, |scanner| {
            let real_path = self.links.resolve(path)?;
            if !real_path.is_dir() {
                return read_file(scanner, &name, &map_regular_file(&real_path)?, FileOrigin::NAMED);
            }
            self.read_folder(FolderWalk::new(path, real_path, scanner.exclude, &self.links)?, scanner);
            Ok(())
        });
        scanner.mention_if_empty(&name, binaries_before);
    }

    fn is_given(&self, real_path: &Path) -> bool {
        self.given.iter().any(|given| real_path.starts_with(given))
    }

    fn read_folder(&self, mut walk: FolderWalk<'_>, scanner: &mut Scanner<'_>) {
        while let Some(item) = walk.next() {
            match item {
                FolderItem::File(file) => {
                    scanner.attempt(&file.name, |scanner| self.read_folder_file(&file, &mut walk, scanner));
                }
                FolderItem::DanglingLink { name } => {
                    if may_link_to_code(&name) {
                        scanner.skip(&name, SkipReason::DanglingLink);
                    }
                }
                FolderItem::PackageCache { name } => scanner.skip(&name, SkipReason::PackageCache),
                FolderItem::Unreadable { name, error } => {
                    scanner.scan.unreadable.push(UnreadableFile { name, error: error.into() });
                }
            }
        }
    }

    fn read_folder_file(
        &self,
        file: &FolderFile,
        walk: &mut FolderWalk<'_>,
        scanner: &mut Scanner<'_>,
    ) -> anyhow::Result<()> {
        if may_lead_elsewhere(&file.name)
            && let Some((folder, reason)) = folder_elsewhere(&file.open()?.map()?)
            && !self.is_given(&folder.canonicalize().unwrap_or(folder.clone()))
        {
            scanner.skip(&folder.display().to_string(), reason);
        }
        if let Some(manifest) = Manifest::of(&file.name) {
            return scanner.owners.read(manifest, &file.name, &file.open()?.map()?);
        }
        if has_text_name(&file.name) {
            return Ok(());
        }
        let opened = file.open()?;
        if !is_wanted(&file.name, opened.head()) {
            scanner.skip_unwanted(&file.name);
            return Ok(());
        }
        if let Some(earlier) = walk.earlier_name(file)? {
            scanner.owners.add_other_name(earlier, &file.name);
            if !file.is_link {
                scanner.owners.add_real_name(earlier, &file.name);
            }
            return Ok(());
        }
        if !file.is_link {
            scanner.owners.add_real_name(&file.name, &file.name);
        }
        let binaries_before = scanner.scan.binaries.len();
        read_file(scanner, &file.name, &opened.map()?, FileOrigin::IN_FOLDER)?;
        if !self.is_given(&file.real_path) {
            let outside = Text::lossy(&file.real_path.display().to_string());
            for binary in &mut scanner.scan.binaries[binaries_before..] {
                binary.read_outside = Some(outside.clone());
            }
        }
        Ok(())
    }
}
