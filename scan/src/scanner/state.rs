//! What a scan has found so far, and the reading of one built file.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use gpufleet_compat::Binary;

use crate::budget::UnpackBudget;
use crate::format::{self, BinaryBuilder, Depth, FormatContext, Unpacker};
use crate::globs::Globs;
use crate::owners::FileOwners;
use crate::scan::{Scan, SkipReason, SkippedFile, UnreadableFile};
use crate::source::{ArchiveFormat, StaticArchive};
use crate::wanted::{is_wanted, reason_to_report};

const MAX_NESTING: u8 = 3;

/// Where a file was met.
#[derive(Clone, Copy)]
pub(super) struct FileOrigin {
    /// The caller named it, so it must be a built file.
    pub(super) is_named: bool,
    /// The archives around it.
    nesting: u8,
}

impl FileOrigin {
    pub(super) const NAMED: Self = Self { is_named: true, nesting: 0 };
    pub(super) const IN_FOLDER: Self = Self { is_named: false, nesting: 0 };

    /// The origin of the members, if the file is an archive.
    pub(super) fn of_members(self) -> anyhow::Result<Self> {
        ensure!(self.nesting < MAX_NESTING, "archives are nested over the limit of {MAX_NESTING} deep");
        Ok(Self { is_named: false, nesting: self.nesting + 1 })
    }
}

pub(super) struct Scanner<'a> {
    depth: Depth,
    pub(super) exclude: &'a Globs,
    on_file: &'a dyn Fn(&str, u64),
    unpacker: Unpacker,
    pub(super) budget: UnpackBudget,
    pub(super) owners: FileOwners,
    pub(super) scan: Scan,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(depth: Depth, exclude: &'a Globs, on_file: &'a dyn Fn(&str, u64)) -> Self {
        Self {
            depth,
            exclude,
            on_file,
            unpacker: Unpacker::new(),
            budget: UnpackBudget::full(),
            owners: FileOwners::default(),
            scan: Scan::default(),
        }
    }

    pub(super) fn finish(mut self) -> Scan {
        // Wheels for every system, such as debugpy's, carry Windows libraries that nothing loads here. Nor
        // can bitcode be loaded.
        let is_unloadable =
            |file: &SkippedFile| matches!(file.reason, SkipReason::WindowsLibrary | SkipReason::LlvmBitcode);
        // A file within an archive goes by the archive's owner.
        let is_installed = |name: &str| {
            let mut names =
                std::iter::once(name).chain(name.rmatch_indices('/').map(|(end, _)| &name[..end]));
            names.find_map(|name| self.owners.owner(name)).is_some_and(|package| package.is_installed)
        };
        self.scan.skipped.retain(|file| {
            !(is_unloadable(file) && is_installed(file.static_archive.as_ref().unwrap_or(&file.name)))
        });
        self.scan.packages = std::mem::take(&mut self.owners).finish(&mut self.scan.binaries);
        self.leave_out_conda_caches();
        self.scan
    }

    /// Within an archive, the cache is known only once all is read.
    fn leave_out_conda_caches(&mut self) {
        let installed = self.scan.packages.iter().filter(|package| package.is_conda && package.is_installed);
        let caches: BTreeSet<_> = installed.map(|package| format!("{}/pkgs/", package.environment)).collect();
        for cache in caches {
            if self.scan.binaries.iter().any(|binary| binary.name.as_str().starts_with(&cache)) {
                self.scan.binaries.retain(|binary| !binary.name.as_str().starts_with(&cache));
                self.scan.packages.retain(|package| !package.environment.as_str().starts_with(&cache));
                self.skip(cache.trim_end_matches('/'), SkipReason::PackageCache);
            }
        }
    }

    /// Reads one file on disk, with a budget of its own, and records its error.
    pub(super) fn attempt(&mut self, name: &str, read: impl FnOnce(&mut Self) -> anyhow::Result<()>) {
        self.budget = UnpackBudget::full();
        if let Err(error) = read(self) {
            self.scan.unreadable.push(UnreadableFile { name: name.to_owned(), error });
        }
    }

    /// So that a folder or a wheel whose extensions were never built does not go unmentioned among its neighbours.
    pub(super) fn mention_if_empty(&mut self, name: &str, binaries_before: usize) {
        if self.scan.binaries.len() == binaries_before {
            self.scan.binaries.push(Binary::new(name));
        }
    }

    pub(super) fn read_built_file(
        &mut self,
        name: &str,
        data: &[u8],
        origin: FileOrigin,
    ) -> anyhow::Result<()> {
        if !origin.is_named
            && let Some(reason) = format::stand_in(data)
        {
            self.skip(name, reason);
            return Ok(());
        }
        (self.on_file)(name, data.len() as u64);
        let mut binary = BinaryBuilder::new(name);
        self.read_code(data, origin, &mut binary)?;
        self.scan.binaries.push(binary.finish());
        Ok(())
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

    pub(super) fn skip_unwanted(&mut self, name: &str) {
        if let Some(reason) = reason_to_report(name) {
            self.skip(name, reason);
        }
    }

    pub(super) fn skip(&mut self, name: &str, reason: SkipReason) {
        self.scan.skipped.push(SkippedFile { name: name.to_owned(), static_archive: None, reason });
    }
}
