//! Opens wheels, conda packages, and other zip and tar archives. Each member is a file of its own.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use anyhow::{Context, ensure};
use gpufleet_compat::Text;
use gpufleet_compat::internal::{folder_of, normalized_path};

use super::state::{FileOrigin, Scanner};
use crate::format::CodeFormat;
use crate::manifest::Manifest;
use crate::scan::SkipReason;
use crate::source::{
    ArchiveFormat, Extracted, Member, MemberContent, TemporaryFileError, ZipSource, is_tar, read_tar,
};
use crate::wanted::{has_built_name, has_layers_name, has_tar_name, is_wanted, may_be_data};

/// Reads a file that is wanted: an archive, or a built file.
pub(super) fn read_file(
    scanner: &mut Scanner<'_>,
    name: &str,
    data: &[u8],
    origin: FileOrigin,
) -> anyhow::Result<()> {
    let is_zip = ArchiveFormat::of(data) == Some(ArchiveFormat::Zip);
    let is_tar = has_tar_name(name) || (origin.is_named && CodeFormat::of(data).is_none() && is_tar(data));
    if !is_zip && !is_tar {
        return scanner.read_built_file(name, data, origin);
    }
    let binaries_before = scanner.scan.binaries.len();
    let read = if is_zip { read_zip } else { read_tar_members };
    match origin.of_members().and_then(|members| read(scanner, name, data, members)) {
        Err(error) if !origin.is_named && may_be_data(name) && !error.is::<TemporaryFileError>() => {
            scanner.skip(name, SkipReason::DamagedArchive(format!("{error:#}")));
        }
        Err(error) => return Err(error),
        Ok(()) if origin.is_named || !may_be_data(name) => scanner.mention_if_empty(name, binaries_before),
        Ok(()) => {}
    }
    Ok(())
}

/// Whether to `extract` a member whose name and first bytes are known, and what then.
fn read_member(
    scanner: &mut Scanner<'_>,
    name: &str,
    head: &[u8],
    extract: impl FnOnce() -> anyhow::Result<Extracted>,
    origin: FileOrigin,
) -> anyhow::Result<()> {
    if let Some(manifest) = Manifest::of(name) {
        return scanner.owners.read(manifest, name, &extract()?);
    }
    if !is_wanted(name, head) {
        scanner.skip_unwanted(name);
        return Ok(());
    }
    read_file(scanner, name, &extract()?, origin)
}

fn read_zip(scanner: &mut Scanner<'_>, name: &str, data: &[u8], origin: FileOrigin) -> anyhow::Result<()> {
    let mut zip = ZipSource::open(data, &mut scanner.budget)?;
    let is_conda = name.ends_with(".conda");
    let mut has_payload = false;
    for index in 0..zip.member_count() {
        let path = zip.path(index)?;
        let member_name = format!("{name}/{path}");
        if scanner.exclude.matches(&member_name) {
            continue;
        }
        let member = zip.member(index).with_context(|| path.clone())?;
        let result = if is_conda && has_tar_name(&path) {
            // Its two archives are unpacked into one folder.
            has_payload |= path.starts_with("pkg-");
            member.extract().and_then(|tar| read_tar_members(scanner, name, &tar, origin))
        } else if member.is_file() {
            let head = member.head().to_vec();
            read_member(scanner, &member_name, &head, || member.extract(), origin)
        } else {
            Ok(())
        };
        result.context(path)?;
    }
    ensure!(has_payload || !is_conda, "it is not a conda package, since it lacks pkg-*.tar.zst");
    Ok(())
}

fn read_tar_members(
    scanner: &mut Scanner<'_>,
    name: &str,
    data: &[u8],
    origin: FileOrigin,
) -> anyhow::Result<()> {
    // Hashes, since an archive may have millions of members.
    let mut member_paths = HashSet::new();
    let hasher = RandomState::new();
    let hash_of = |path: &str| hasher.hash_one(normalized_path(&format!("/{path}")));
    let mut built_files = HashMap::new();
    let mut links = Vec::new();
    let mut is_image = false;
    read_tar(data, |Member { path, size, content }: Member<'_>, _| {
        // Each header is unpacked too, so that empty members are not free.
        scanner.budget.spend(size.saturating_add(512))?;
        let member_name = format!("{name}/{path}");
        member_paths.insert(hash_of(&path));
        // Its layers make sense only laid over each other.
        is_image |= has_layers_name(&path);
        match content {
            _ if has_layers_name(&path) => {}
            _ if scanner.exclude.matches(&member_name) => {}
            MemberContent::File(mut file) => {
                let head = file.head()?;
                read_member(scanner, &member_name, &head, || file.extract(), origin)?;
                if scanner.scan.binaries.last().is_some_and(|last| last.name.as_str() == member_name) {
                    built_files.insert(path, scanner.scan.binaries.len() - 1);
                }
            }
            MemberContent::HardLink(target) => {
                if let Some(index) = built_files.get(&target) {
                    let mut copy = scanner.scan.binaries[*index].clone();
                    copy.name = Text::lossy(&member_name);
                    scanner.scan.binaries.push(copy);
                }
            }
            MemberContent::SymbolicLink(target) if has_built_name(&path) => links.push((path, target)),
            _ => {}
        }
        Ok(())
    })?;
    if is_image {
        scanner.skip(name, SkipReason::SavedImage);
        return Ok(());
    }
    // What a link leads to is read under its own name, if the archive has it.
    for (path, target) in links {
        let folder = if target.starts_with('/') { "" } else { folder_of(&path) };
        if !member_paths.contains(&hash_of(&format!("{folder}/{target}"))) {
            scanner.skip(&format!("{name}/{path}"), SkipReason::DanglingLink);
        }
    }
    Ok(())
}
