//! The files of a saved image, in a folder or in a tar archive.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, ensure};
use gpufleet_compat::internal::{folder_of, normalized_path};

use super::blobs::{BlobStore, file_stamp};
use super::manifests::MAX_MANIFEST_BYTES;
use crate::image::digest::Digest;
use crate::source::{Member, MemberContent, read_tar_file, read_tar_stream, starts_as_plain_tar, unpacked};
use crate::wanted::has_layers_name;

const MAX_MEMBERS: usize = 100_000;
/// Of the JSON files of a compressed archive, which would each cost a pass over it.
const MAX_KEPT_BYTES: u64 = 32 << 20;

pub(in crate::image) struct LocalFiles {
    path: PathBuf,
    /// `None` for a folder.
    archive: Option<Archive>,
    /// The layers that are not where a layout has them.
    pub(super) layer_names: HashMap<Digest, String>,
}

#[derive(Default)]
struct Archive {
    stamp: String,
    is_compressed: bool,
    /// Where each file starts, and its size.
    members: HashMap<String, (u64, u64)>,
    links: HashMap<String, String>,
    kept: HashMap<String, Vec<u8>>,
    /// A compressed archive is read on from where the last member ended.
    cursor: Mutex<Option<ArchiveCursor>>,
}

struct ArchiveCursor {
    source: Box<dyn Read + Send>,
    position: u64,
}

impl LocalFiles {
    pub(in crate::image) fn in_folder(path: &Path) -> Self {
        Self { path: path.to_owned(), archive: None, layer_names: HashMap::new() }
    }

    /// `None` unless it is a tar archive that starts as a saved image does.
    pub(in crate::image) fn in_archive(path: &Path) -> anyhow::Result<Option<Self>> {
        if !first_name(path).is_some_and(|name| may_start_an_image(&name)) {
            return Ok(None);
        }
        Ok(Some(Self { archive: Some(Archive::index(path)?), ..Self::in_folder(path) }))
    }

    pub(super) fn has_layers(&self) -> bool {
        self.archive.as_ref().is_some_and(|archive| archive.members.keys().any(|name| has_layers_name(name)))
    }

    /// `None` if there is no such file.
    pub(super) fn size(&self, name: &str) -> Option<u64> {
        match &self.archive {
            Some(archive) => Some(archive.member(name)?.1),
            None => self.path.join(name).metadata().ok().filter(|file| file.is_file()).map(|file| file.len()),
        }
    }

    /// An index, a manifest or a configuration.
    pub(super) fn read(&self, name: &str) -> anyhow::Result<Option<Vec<u8>>> {
        let Some(size) = self.size(name) else { return Ok(None) };
        ensure!(size <= MAX_MANIFEST_BYTES, "{name} is over the limit of 16 MiB");
        let mut bytes = Vec::new();
        self.open(name)?.take(size).read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    fn open(&self, name: &str) -> anyhow::Result<Box<dyn Read + Send + '_>> {
        // Opening a pipe could wait for ever.
        ensure!(self.size(name).is_some(), "{name} is missing");
        match &self.archive {
            Some(archive) => archive.open(&self.path, name),
            None => Ok(Box::new(File::open(self.path.join(name))?)),
        }
    }

    fn name_of(&self, digest: &Digest) -> String {
        let (algorithm, digits) = digest.parts();
        self.layer_names.get(digest).cloned().unwrap_or_else(|| format!("blobs/{algorithm}/{digits}"))
    }
}

impl BlobStore for LocalFiles {
    fn manifest(&self, digest: &Digest) -> anyhow::Result<Option<Vec<u8>>> {
        self.read(&self.name_of(digest))
    }

    fn blob(&self, digest: &Digest, _size: u64) -> anyhow::Result<Box<dyn Read + Send + '_>> {
        self.open(&self.name_of(digest))
    }

    fn stamp(&self, digest: &Digest) -> anyhow::Result<Option<String>> {
        let name = self.name_of(digest);
        ensure!(self.size(&name).is_some(), "{name} is missing");
        Ok(Some(match &self.archive {
            Some(archive) => format!("{} {name}", archive.stamp),
            None => file_stamp(&self.path.join(name).metadata()?),
        }))
    }

    fn position(&self, digest: &Digest) -> Option<u64> {
        let archive = self.archive.as_ref().filter(|archive| archive.is_compressed)?;
        Some(archive.member(&self.name_of(digest))?.0)
    }
}

/// Of the first member that is not the archive's own root.
fn first_name(path: &Path) -> Option<String> {
    let source = unpacked(BufReader::new(File::open(path).ok()?)).ok()?;
    let mut first = None;
    // The start ends within the archive, so there is always an error.
    read_tar_stream(source.take(8 << 10), |member: Member<'_>, _| {
        let name = normalized_path(&member.path);
        first = first.take().or((!name.is_empty()).then_some(name));
        Ok(())
    })
    .ok();
    first
}

fn may_start_an_image(name: &str) -> bool {
    let top = name.split('/').next().unwrap_or_default().trim_start_matches("sha256:");
    let is_named_by_digest =
        top.get(..64).is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
    is_named_by_digest
        || ["blobs", "index.json", "manifest.json", "oci-layout", "repositories"].contains(&top)
}

impl Archive {
    fn index(path: &Path) -> anyhow::Result<Self> {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        let mut start = Vec::new();
        file.by_ref().take(512).read_to_end(&mut start)?;
        file.rewind()?;
        let is_compressed = !starts_as_plain_tar(&start);
        let mut archive = Self { stamp: file_stamp(&metadata), is_compressed, ..Self::default() };
        let mut kept_bytes = 0;
        let add = |Member { path, size, content }: Member<'_>, offset: u64| {
            let count = archive.members.len() + archive.links.len();
            ensure!(count < MAX_MEMBERS, "the archive is over the limit of 100,000 files");
            ensure!(
                is_compressed || offset.saturating_add(size) <= metadata.len(),
                "the archive ends in the middle of it"
            );
            let name = normalized_path(&path);
            match content {
                MemberContent::File(mut file) => {
                    let fits = is_compressed && size <= MAX_KEPT_BYTES - kept_bytes;
                    if fits && matches!(file.head()?.first(), Some(b'{' | b'[')) {
                        kept_bytes += size;
                        archive.kept.insert(name.clone(), file.extract()?.to_vec());
                    }
                    archive.members.insert(name, (offset, size));
                }
                // Docker stores a layer once, and links its other places to that.
                MemberContent::SymbolicLink(target) => {
                    let target = normalized_path(&format!("{}/{target}", folder_of(&name)));
                    archive.links.insert(name, target);
                }
                MemberContent::HardLink(target) => _ = archive.links.insert(name, normalized_path(&target)),
                _ => {}
            }
            Ok(())
        };
        if is_compressed {
            read_tar_stream(unpacked(BufReader::with_capacity(1 << 18, file))?, add)?;
        } else {
            read_tar_file(file, add)?;
        }
        Ok(archive)
    }

    fn member(&self, name: &str) -> Option<(u64, u64)> {
        self.members.get(self.links.get(name).map_or(name, String::as_str)).copied()
    }

    fn open(&self, path: &Path, name: &str) -> anyhow::Result<Box<dyn Read + Send + '_>> {
        if let Some(bytes) = self.kept.get(name) {
            return Ok(Box::new(Cursor::new(bytes)));
        }
        let (offset, size) = self.member(name).context("it is missing")?;
        let mut file = File::open(path)?;
        if !self.is_compressed {
            file.seek(SeekFrom::Start(offset))?;
            return Ok(Box::new(file.take(size)));
        }
        let earlier = self.cursor.lock().ok().and_then(|mut cursor| cursor.take());
        let mut cursor = match earlier.filter(|cursor| cursor.position <= offset) {
            Some(cursor) => cursor,
            None => ArchiveCursor { source: unpacked(BufReader::with_capacity(1 << 18, file))?, position: 0 },
        };
        cursor.position +=
            io::copy(&mut cursor.source.by_ref().take(offset - cursor.position), &mut io::sink())?;
        Ok(Box::new(CompressedMember { cursor: Some(cursor), home: &self.cursor }.take(size)))
    }
}

/// Hands its cursor on to the next member when it is dropped.
struct CompressedMember<'a> {
    cursor: Option<ArchiveCursor>,
    home: &'a Mutex<Option<ArchiveCursor>>,
}

impl Read for CompressedMember<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(cursor) = &mut self.cursor else { return Ok(0) };
        let length = cursor.source.read(buffer)?;
        cursor.position += length as u64;
        Ok(length)
    }
}

impl Drop for CompressedMember<'_> {
    fn drop(&mut self) {
        if let Ok(mut home) = self.home.lock() {
            *home = self.cursor.take();
        }
    }
}
