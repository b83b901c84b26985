//! Clang's offload bundles, in which HIP keeps a code object for each AMD target.

use anyhow::{Context, bail, ensure};
use gpufleet_compat::{AnyTarget, BuiltImage, Compression, FatbinRole, Text};

use super::context::FormatContext;
use crate::bytes::{after_padding, slice, u16_at, u32_at, u64_at};
use crate::mapping;

/// Also what the name of each target's section starts with, in a separately compiled object.
pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(super) const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const MAX_ENTRIES: u64 = 1024;

struct OffloadBundle {
    images: Vec<BuiltImage>,
    /// The bytes that it takes in its file.
    length: u64,
}

/// Reads a file or section that holds nothing but bundles.
pub(super) fn read_all(data: &[u8], context: &mut FormatContext<'_>) -> anyhow::Result<()> {
    let mut rest = after_padding(data);
    while !rest.is_empty() {
        let offset = data.len() - rest.len();
        let length =
            read_first(rest, context).with_context(|| format!("the offload bundle at byte {offset}"))?;
        mapping::passed(length);
        rest = after_padding(&rest[length..]);
    }
    Ok(())
}

/// Returns the length of the bundle that `data` starts with.
fn read_first(data: &[u8], context: &mut FormatContext<'_>) -> anyhow::Result<usize> {
    let bundle = if data.starts_with(COMPRESSED_MAGIC) {
        parse_compressed(data, context)?
    } else {
        parse_table(data)?
    };
    let whole = slice(data, 0, bundle.length)?;
    context.binary.add_fatbin(FatbinRole::Registered, true, bundle.images);
    Ok(whole.len())
}

/// The image of an id such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`; `None` for the host's.
pub(super) fn image(id: &[u8], bytes: u64) -> anyhow::Result<Option<BuiltImage>> {
    let id = String::from_utf8_lossy(id);
    if id.starts_with("host-") {
        return Ok(None);
    }
    let mut image = BuiltImage::default();
    image.bytes = bytes;
    if let Some(start) = id.find("gfx") {
        let target = id[start..].parse().context("a target is corrupt")?;
        image.target = Some(AnyTarget::Amd(target));
    } else {
        let form = if id.contains("spirv") { "spirv" } else { "offload" };
        image.form = Some(Text::lossy(form));
    }
    Ok(Some(image))
}

/// Reads the table at a bundle's start. Each entry has an image's offset and length, an id's length, and the id.
fn parse_table(start: &[u8]) -> anyhow::Result<OffloadBundle> {
    const ENTRY_HEADER: u64 = 24;
    ensure!(start.starts_with(MAGIC), "it does not start with a bundle's header");
    let count = u64_at(start, MAGIC.len() as u64)?;
    ensure!(count <= MAX_ENTRIES, "it is over the limit of {MAX_ENTRIES} images");
    let mut images = Vec::new();
    let mut position = MAGIC.len() as u64 + 8;
    let mut end_of_images = 0;
    for _ in 0..count {
        let offset = u64_at(start, position)?;
        let length = u64_at(start, position + 8)?;
        let id_length = u64_at(start, position + 16)?;
        let id = slice(start, position + ENTRY_HEADER, id_length)?;
        images.extend(image(id, length)?);
        position += ENTRY_HEADER + id_length;
        end_of_images = end_of_images.max(offset.saturating_add(length));
    }
    Ok(OffloadBundle { images, length: end_of_images.max(position) })
}

fn parse_compressed(data: &[u8], context: &mut FormatContext<'_>) -> anyhow::Result<OffloadBundle> {
    let (header_length, length) = match u16_at(data, 4)? {
        2 => (24, u32_at(data, 8)?.into()),
        3 => (32, u64_at(data, 8)?),
        version => bail!("its compressed form has version {version}; only 2 and 3 are read"),
    };
    let compression = match u16_at(data, 6)? {
        0 => Compression::Zlib,
        1 => Compression::Zstd,
        method => bail!("its method of compression, {method}, is unknown"),
    };
    let packed = slice(data, 0, length)?.get(header_length..).context("its length is corrupt")?;
    let holds_table = |start: &[u8]| parse_table(start).is_ok();
    let start = context.unpacker.prefix(packed, Some(compression), holds_table, context.budget)?;
    let mut images = parse_table(start.bytes)?.images;
    // The images are packed as one, so each is charged its share.
    let unpacked: u128 = images.iter().map(|image| u128::from(image.bytes)).sum();
    for image in &mut images {
        image.bytes = (u128::from(length) * u128::from(image.bytes) / unpacked.max(1)) as u64;
        image.compression = Some(compression);
    }
    Ok(OffloadBundle { images, length })
}
