//! Decides which of the files in a folder or an archive are read, from their names and first bytes.

use crate::format::CodeFormat;
use crate::scan::SkipReason;
use crate::source::ArchiveFormat;

const BUILT_ENDINGS: &[&str] = &[".a", ".cubin", ".fatbin", ".hipfb", ".hsaco", ".o", ".ptx", ".whl"];

const PACKAGE_ENDINGS: &[&str] = &[
    ".conda", ".deb", ".egg", ".jar", ".pt2", ".rpm", ".tar", ".tar.bz2", ".tar.gz", ".tar.xz", ".tar.zst",
    ".tgz",
];

const WINDOWS_ENDINGS: &[&str] = &[".dll", ".pyd"];

/// A file with a built file's name is always wanted, and must then turn out to be one.
pub(crate) fn is_wanted(name: &str, head: &[u8]) -> bool {
    if has_built_name(name) {
        return true;
    }
    match ArchiveFormat::of(head) {
        // Many data formats are zip files.
        Some(ArchiveFormat::Zip) => name.ends_with(".zip"),
        Some(ArchiveFormat::Ar) => true,
        None => CodeFormat::of(head).is_some(),
    }
}

pub(crate) fn has_built_name(name: &str) -> bool {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    unversioned.ends_with(".so") || ends_with_any(name, BUILT_ENDINGS)
}

/// Why a file that is not wanted is reported all the same: its name says that it may hold GPU code.
pub(crate) fn reason_to_report(name: &str) -> Option<SkipReason> {
    if ends_with_any(name, PACKAGE_ENDINGS) {
        Some(SkipReason::UnopenedPackage)
    } else if ends_with_any(name, WINDOWS_ENDINGS) {
        Some(SkipReason::WindowsLibrary)
    } else {
        None
    }
}

fn ends_with_any(name: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| name.ends_with(ending))
}
