//! NVIDIA's container of images. Its layout is not published; this is what nvcc 11.8 to 13.5 write.
//!
//! A fatbin is a header of 16 bytes that ends with the length of its entries. An entry's header has:
//!
//! | offset | field |
//! | --- | --- |
//! | 0 | kind |
//! | 4, 8 | the lengths of the header and of the padded image |
//! | 16 | the length of a compressed image |
//! | 24, 26 | the minor and major of the PTX ISA, or of a cubin's ABI |
//! | 28 | the target's number |
//! | 40 | flags |

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use gpufleet_compat::{AnyTarget, BuiltImage, Compression, FatbinRole, Text};

use super::context::{Depth, FormatContext};
use super::{cubin, ptx};
use crate::bytes::{after_padding, slice, u16_at, u32_at, u64_at};
use crate::mapping;

/// With the version and the header's length, which have never changed.
pub(super) const MAGIC: &[u8] = b"\x50\xed\x55\xba\x01\x00\x10\x00";
const HEADER: u64 = 16;
const LEAST_ENTRY_HEADER: u64 = 48;
/// nvcc writes an image or two for each target.
const MAX_ENTRIES: usize = 1024;

const PTX: u16 = 1;
const CUBIN: u16 = 2;
const LTO: u16 = 8;

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// Set on images that do not unpack as their other flags say.
const SCRAMBLED: u64 = 0x1_0000;
const ARCH_SPECIFIC: u64 = 0x10_0000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;

/// Reads a file or section that holds nothing but fatbins. `role` is asked with each one's offset.
pub(super) fn read_all(
    data: &[u8],
    role: impl Fn(u64) -> FatbinRole,
    context: &mut FormatContext<'_>,
) -> anyhow::Result<()> {
    let mut rest = after_padding(data);
    while !rest.is_empty() {
        let offset = (data.len() - rest.len()) as u64;
        let location = || format!("the fatbin at byte {offset}");
        let entries = take_fatbin(&mut rest).with_context(location)?;
        add_fatbin(entries, role(offset), context).with_context(location)?;
        rest = after_padding(rest);
    }
    Ok(())
}

/// Finds the fatbins among other data. What only starts like one is not one.
pub(super) fn read_scattered(mut data: &[u8], context: &mut FormatContext<'_>) -> anyhow::Result<()> {
    while let Some(start) = mapping::find(data, MAGIC) {
        data = &data[start..];
        if let Ok(entries) = take_fatbin(&mut data) {
            add_fatbin(entries, FatbinRole::OnDemand, context)?;
        }
    }
    Ok(())
}

struct FatbinEntry<'a> {
    kind: u16,
    /// The major and minor of the PTX ISA, or of a cubin's ABI.
    version: (u16, u16),
    /// `None` if it cannot be read.
    content: Option<&'a [u8]>,
    image: BuiltImage,
}

/// Takes one fatbin off the front of `data`. On an error, `data` is left after the last good entry.
fn take_fatbin<'a>(data: &mut &'a [u8]) -> anyhow::Result<Vec<FatbinEntry<'a>>> {
    let whole = *data;
    *data = whole.strip_prefix(MAGIC).context("it does not start with a fatbin's header")?;
    let entries_length = u64_at(whole, 8)?;
    let mut rest = slice(whole, HEADER, entries_length)?;
    let end = HEADER as usize + rest.len();
    let mut entries = Vec::new();
    loop {
        *data = &whole[end - rest.len()..];
        if rest.is_empty() {
            return Ok(entries);
        }
        ensure!(entries.len() < MAX_ENTRIES, "it is over the limit of {MAX_ENTRIES} images");
        let entry = take_entry(&mut rest)?;
        entries.push(entry);
    }
}

/// Takes one entry off the front of `entries`.
fn take_entry<'a>(entries: &mut &'a [u8]) -> anyhow::Result<FatbinEntry<'a>> {
    let header_length = u64::from(u32_at(entries, 4)?);
    ensure!(header_length >= LEAST_ENTRY_HEADER, "an entry's header is corrupt");
    let header_bytes = slice(entries, 0, header_length)?;
    let header = EntryHeader::parse(header_bytes)?;
    let padded = slice(entries, header_length, header.padded_length)?;
    let length = header_bytes.len() + padded.len();
    *entries = &entries[length..];
    mapping::passed(length);

    let mut image = header.image()?;
    image.bytes = length as u64;
    let content = match image.compression {
        Some(_) => slice(padded, 0, header.compressed_length.into())?,
        None => padded,
    };
    let is_readable = image.form.is_none() && !header.has_flag(SCRAMBLED);
    Ok(FatbinEntry {
        kind: header.kind,
        version: header.version,
        content: is_readable.then_some(content),
        image,
    })
}

struct EntryHeader {
    kind: u16,
    padded_length: u64,
    compressed_length: u32,
    version: (u16, u16),
    target_number: u32,
    flags: u64,
}

impl EntryHeader {
    fn parse(header: &[u8]) -> anyhow::Result<Self> {
        Ok(Self {
            kind: u16_at(header, 0)?,
            padded_length: u64_at(header, 8)?,
            compressed_length: u32_at(header, 16)?,
            version: (u16_at(header, 26)?, u16_at(header, 24)?),
            target_number: u32_at(header, 28)?,
            flags: u64_at(header, 40)?,
        })
    }

    fn has_flag(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    fn compression(&self) -> Option<Compression> {
        if self.has_flag(ZSTD) {
            Some(Compression::Zstd)
        } else if self.has_flag(LZ4) {
            Some(Compression::Lz4)
        } else {
            None
        }
    }

    /// Without its size and its toolkit.
    fn image(&self) -> anyhow::Result<BuiltImage> {
        let target =
            cubin::target(self.target_number, self.has_flag(ARCH_SPECIFIC), self.has_flag(FAMILY_SPECIFIC));
        let mut image = BuiltImage::default();
        image.compression = self.compression();
        match self.kind {
            CUBIN => {
                let target = target.context("a cubin's target is corrupt")?;
                image.target = Some(AnyTarget::Cubin(target));
            }
            PTX => {
                let target = target.context("a PTX target is corrupt")?;
                let (major, minor) = self.version;
                let isa = format!("{major}.{minor}").parse().context("an ISA is corrupt")?;
                image.target = Some(AnyTarget::Ptx(target.ptx()));
                image.isa = Some(isa);
            }
            kind => {
                let form = if kind == LTO { "lto".to_owned() } else { format!("kind_{kind}") };
                image.target = target.ok().map(|target| AnyTarget::Ptx(target.ptx()));
                image.form = Some(Text::lossy(&form));
            }
        }
        Ok(image)
    }
}

fn add_fatbin(
    mut entries: Vec<FatbinEntry<'_>>,
    role: FatbinRole,
    context: &mut FormatContext<'_>,
) -> anyhow::Result<()> {
    let has_kernels = match context.depth {
        Depth::Headers => true,
        Depth::Fatbins | Depth::Images => open_images(&mut entries, context)?,
    };
    if role == FatbinRole::OnDemand {
        correct_ptx_suffix(&mut entries, context)?;
    }
    let images = entries.into_iter().map(|entry| entry.image).collect();
    context.binary.add_fatbin(role, has_kernels, images);
    Ok(())
}

/// A fatbin that a program packs by hand, as TensorFlow does, may have `compute_90` in its header and `sm_90a` in its text.
fn correct_ptx_suffix(
    entries: &mut [FatbinEntry<'_>],
    context: &mut FormatContext<'_>,
) -> anyhow::Result<()> {
    let plain = AnyTarget::Ptx(cubin::target(90, false, false)?.ptx());
    let specific = AnyTarget::Ptx(cubin::target(90, true, false)?.ptx());
    for FatbinEntry { content, image, .. } in entries {
        let Some(content) = content.filter(|_| image.target.as_ref() == Some(&plain)) else { continue };
        let has_target = |start: &[u8]| ptx::stated_target(start).is_some();
        let start = context.unpacker.prefix(content, image.compression, has_target, context.budget)?;
        if ptx::stated_target(start.bytes).as_ref() == Some(&specific) {
            image.target = Some(specific.clone());
        }
    }
    Ok(())
}

/// Fills in the cubins' toolkits. False only if no image has a function. A corrupt image shows none either, and
/// must not get its fatbin ignored.
fn open_images(entries: &mut [FatbinEntry<'_>], context: &mut FormatContext<'_>) -> anyhow::Result<bool> {
    let opens_every_cubin = context.depth == Depth::Images;
    // A toolkit's name can lie megabytes into a cubin.
    let wants_toolkits = opens_every_cubin || !context.binary.needs_newest_runtime();
    // The smallest cubin is the cheapest to open.
    entries.sort_by_key(|entry| (entry.kind != CUBIN, entry.image.bytes));
    let mut has_kernels = entries.iter().all(|entry| entry.content.is_none());
    let mut toolkit_of_abi = BTreeMap::new();
    for FatbinEntry { kind, version, content, image } in entries {
        let Some(content) = *content else { continue };
        mapping::passed(content.len());
        if *kind == PTX {
            if !has_kernels {
                has_kernels = open_ptx(content, image, context)?;
            }
            continue;
        }
        image.toolkit = toolkit_of_abi.get(version).copied().flatten();
        let lacks_toolkit = wants_toolkits && image.toolkit.is_none();
        if !opens_every_cubin && !lacks_toolkit && has_kernels {
            continue;
        }
        let is_enough = if wants_toolkits { cubin::has_functions_and_release } else { cubin::has_functions };
        let start = context.unpacker.glance(content, image.compression, is_enough, context.budget)?;
        ensure!(cubin::begins(start.bytes), "the image for {} is not a cubin", image.label());
        has_kernels |= cubin::has_functions(start.bytes) || !start.is_whole;
        ensure!(has_kernels || cubin::is_sound(start.bytes), "the cubin for {} is corrupt", image.label());
        image.toolkit = cubin::toolkit(start.bytes);
        toolkit_of_abi.insert(*version, image.toolkit);
    }
    Ok(has_kernels)
}

/// Returns whether it may have a function.
fn open_ptx(content: &[u8], image: &BuiltImage, context: &mut FormatContext<'_>) -> anyhow::Result<bool> {
    let start = context.unpacker.glance(content, image.compression, ptx::has_functions, context.budget)?;
    let has_kernels = ptx::has_functions(start.bytes) || !start.is_whole;
    ensure!(has_kernels || ptx::begins(start.bytes), "the image for {} is not PTX", image.label());
    Ok(has_kernels)
}
