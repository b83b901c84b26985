//! Takes files from their sources, opens the archives among them, and hands the rest to the formats.

use std::path::Path;

use anyhow::{Context, ensure};
use gpufleet_compat::Binary;

use crate::budget::UnpackBudget;
use crate::format::{self, BinaryBuilder, Depth, FormatContext, Unpacker};
use crate::globs::Globs;
use crate::scan::{Scan, SkipReason, SkippedFile, UnreadableFile};
use crate::source::{
    ArchiveFormat, FolderFile, FolderItem, FolderWalk, StaticArchive, ZipSource, map_regular_file,
};
use crate::wanted::{has_built_name, is_wanted, reason_to_report};

const MAX_NESTING: u8 = 3;

/// Reads each path: a file, or every built file under a folder. A bad file does not hide the next one.
pub fn scan_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>, depth: Depth, exclude: &Globs) -> Scan {
    let mut scanner = Scanner::new(depth, exclude);
    for path in paths {
        scanner.read_path(path.as_ref());
    }
    scanner.scan
}

/// Reads one file that is in memory.
pub fn scan_bytes(name: &str, data: &[u8], depth: Depth) -> Scan {
    let exclude = Globs::default();
    let mut scanner = Scanner::new(depth, &exclude);
    scanner.attempt(name, |scanner| scanner.read_file(name, data, FileOrigin::NAMED));
    scanner.scan
}

/// Where a file was met.
#[derive(Clone, Copy)]
struct FileOrigin {
    /// The caller named it, so it must be a built file.
    is_named: bool,
    /// The archives around it.
    nesting: u8,
}

impl FileOrigin {
    const NAMED: Self = Self { is_named: true, nesting: 0 };
    const IN_FOLDER: Self = Self { is_named: false, nesting: 0 };

    /// The origin of the members, if the file is an archive.
    fn of_members(self) -> anyhow::Result<Self> {
        ensure!(self.nesting < MAX_NESTING, "archives are nested over the limit of {MAX_NESTING} deep");
        Ok(Self { is_named: false, nesting: self.nesting + 1 })
    }
}

struct Scanner<'a> {
    depth: Depth,
    exclude: &'a Globs,
    unpacker: Unpacker,
    budget: UnpackBudget,
    scan: Scan,
}

impl<'a> Scanner<'a> {
    fn new(depth: Depth, exclude: &'a Globs) -> Self {
        Self {
            depth,
            exclude,
            unpacker: Unpacker::new(),
            budget: UnpackBudget::full(),
            scan: Scan::default(),
        }
    }

    fn read_path(&mut self, path: &Path) {
        let name = path.display().to_string();
        if self.exclude.matches(&name) {
            self.skip(&name, SkipReason::Excluded);
            return;
        }
        let binaries_before = self.scan.binaries.len();
        if path.is_dir() {
            self.read_folder(path);
        } else {
            self.attempt(&name, |scanner| {
                let data = map_regular_file(path)?;
                scanner.read_file(&name, &data, FileOrigin::NAMED)
            });
        }
        if self.scan.binaries.len() == binaries_before {
            // The answer must say of a folder with no built file that it has no GPU code.
            self.scan.binaries.push(Binary::new(&name));
        }
    }

    fn read_folder(&mut self, path: &Path) {
        let mut walk = FolderWalk::new(path, self.exclude);
        while let Some(item) = walk.next() {
            match item {
                FolderItem::File(file) => {
                    self.attempt(&file.name, |scanner| scanner.read_folder_file(&file, &mut walk));
                }
                FolderItem::DanglingLink { name } => {
                    if has_built_name(&name) {
                        self.skip(&name, SkipReason::DanglingLink);
                    }
                }
                FolderItem::Unreadable { name, error } => {
                    self.scan.unreadable.push(UnreadableFile { name, error: error.into() });
                }
            }
        }
    }

    fn read_folder_file(&mut self, file: &FolderFile, walk: &mut FolderWalk<'_>) -> anyhow::Result<()> {
        let opened = file.open()?;
        if !is_wanted(&file.name, opened.head()) {
            self.skip_unwanted(&file.name);
            return Ok(());
        }
        walk.mark_as_read(file);
        self.read_file(&file.name, &opened.map()?, FileOrigin::IN_FOLDER)
    }

    /// Reads one file on disk, with a budget of its own, and records its error.
    fn attempt(&mut self, name: &str, read: impl FnOnce(&mut Self) -> anyhow::Result<()>) {
        self.budget = UnpackBudget::full();
        if let Err(error) = read(self) {
            self.scan.unreadable.push(UnreadableFile { name: name.to_owned(), error });
        }
    }

    fn read_file(&mut self, name: &str, data: &[u8], origin: FileOrigin) -> anyhow::Result<()> {
        if ArchiveFormat::of(data) == Some(ArchiveFormat::Zip) {
            return self.read_zip(name, data, origin.of_members()?);
        }
        if !origin.is_named
            && let Some(reason) = format::stand_in(data)
        {
            self.skip(name, reason);
            return Ok(());
        }
        let mut binary = BinaryBuilder::new(name);
        self.read_code(data, origin, &mut binary)?;
        self.scan.binaries.push(binary.finish());
        Ok(())
    }

    /// Each member is a file of its own.
    fn read_zip(&mut self, name: &str, data: &[u8], origin: FileOrigin) -> anyhow::Result<()> {
        let binaries_before = self.scan.binaries.len();
        let mut zip = ZipSource::open(data, &mut self.budget)?;
        for index in 0..zip.member_count() {
            let path = zip.path(index)?;
            let member_name = format!("{name}/{path}");
            if !self.exclude.matches(&member_name) {
                self.read_zip_member(&mut zip, index, &member_name, origin).context(path)?;
            }
        }
        if self.scan.binaries.len() == binaries_before {
            // Else a wheel whose extensions were never built would go unmentioned among its neighbours.
            self.scan.binaries.push(Binary::new(name));
        }
        Ok(())
    }

    fn read_zip_member(
        &mut self,
        zip: &mut ZipSource<'_>,
        index: usize,
        name: &str,
        origin: FileOrigin,
    ) -> anyhow::Result<()> {
        let member = zip.member(index)?;
        if !member.is_file() || !is_wanted(name, member.head()) {
            self.skip_unwanted(name);
            return Ok(());
        }
        self.read_file(name, &member.extract()?, origin)
    }

    /// Adds a file, or a member of a static archive, to `binary`.
    fn read_code(
        &mut self,
        data: &[u8],
        origin: FileOrigin,
        binary: &mut BinaryBuilder,
    ) -> anyhow::Result<()> {
        if ArchiveFormat::of(data) == Some(ArchiveFormat::Ar) {
            return self.read_static_archive(data, origin.of_members()?, binary);
        }
        let mut context = FormatContext {
            depth: self.depth,
            unpacker: &mut self.unpacker,
            budget: &mut self.budget,
            binary,
        };
        format::read(data, &mut context)
    }

    /// The members are described together, as the library that they will be linked into would be.
    fn read_static_archive(
        &mut self,
        data: &[u8],
        origin: FileOrigin,
        binary: &mut BinaryBuilder,
    ) -> anyhow::Result<()> {
        binary.set_kind("archive");
        let archive = StaticArchive::open(data)?;
        for member in archive.members() {
            let member = member?;
            binary.set_member(&member.name);
            if let Some(reason) = format::stand_in(member.data) {
                let static_archive = Some(binary.name().to_string());
                self.scan.skipped.push(SkippedFile { name: member.name, static_archive, reason });
            } else if is_wanted(&member.name, member.data) {
                self.read_code(member.data, origin, binary).context(member.name)?;
            }
        }
        Ok(())
    }

    fn skip_unwanted(&mut self, name: &str) {
        if let Some(reason) = reason_to_report(name) {
            self.skip(name, reason);
        }
    }

    fn skip(&mut self, name: &str, reason: SkipReason) {
        self.scan.skipped.push(SkippedFile { name: name.to_owned(), static_archive: None, reason });
    }
}
