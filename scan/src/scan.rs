//! The result of a scan: the binaries, and what was not read.

use std::fmt;

use gpufleet_compat::{Binary, Package, UnreadFile};
use serde::{Deserialize, Serialize};

/// What a scan found. Each list is in the order in which its files were met.
#[derive(Debug, Default)]
pub struct Scan {
    /// A description of each built file. A path or a wheel that holds none has an empty description.
    pub binaries: Vec<Binary>,
    /// The packages that were met, by environment and name.
    pub packages: Vec<Package>,
    /// Files that may stand for GPU code, and were left unread on purpose.
    pub skipped: Vec<SkippedFile>,
    /// Files that should have been read. With any of these, `binaries` is not the whole truth.
    pub unreadable: Vec<UnreadableFile>,
}

/// A file that was left unread on purpose.
#[derive(Debug, Serialize, Deserialize)]
pub struct SkippedFile {
    /// Its path, or its name within `static_archive`.
    pub name: String,
    /// The static archive that it is a member of.
    pub static_archive: Option<String>,
    /// Why it was not read.
    pub reason: SkipReason,
}

/// Why a file was left unread.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum SkipReason {
    /// The caller both named it and excluded it.
    Excluded,
    /// A symbolic link whose target does not exist.
    DanglingLink,
    /// An archive of a kind that has no reader.
    UnopenedPackage,
    /// A `.dll` or `.pyd` file.
    WindowsLibrary,
    /// A static archive that holds no objects of its own.
    ThinArchive,
    /// An object that was compiled for link-time optimisation.
    LlvmBitcode,
    /// Text that stands under a library's name.
    LinkerScript,
    /// conda's folder `pkgs`.
    PackageCache,
    /// The folder of a package that is installed as editable.
    EditablePackage,
    /// The Python whose packages a virtual environment uses too.
    BaseEnvironment,
    /// An archive within a folder or another archive, with the fault that was met in it.
    DamagedArchive(String),
    /// A file in an image that shows no sign of GPU code, with the fault that was met in it.
    DamagedFile(String),
    /// A file in an image that was passed over under its first name, and has a second by which it would be read.
    LateHardLink,
    /// A saved container image within a folder or another archive.
    SavedImage,
    /// A SIF's second file system, which lies over the first.
    Overlay,
}

impl SkippedFile {
    /// `None` if the file has no GPU code of its own, or the caller chose to leave it out.
    pub fn to_unread(&self) -> Option<UnreadFile> {
        let is_harmless =
            matches!(self.reason, SkipReason::Excluded | SkipReason::LinkerScript | SkipReason::PackageCache);
        let name = match &self.static_archive {
            Some(archive) => format!("{archive}({})", self.name),
            None => self.name.clone(),
        };
        (!is_harmless).then(|| UnreadFile::new(&name, &self.reason.to_string()))
    }
}

/// A file that could not be read.
#[derive(Debug)]
pub struct UnreadableFile {
    /// Its path.
    pub name: String,
    /// The chain of causes, from the member or section down to the fault.
    pub error: anyhow::Error,
}

impl fmt::Display for SkippedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.static_archive {
            Some(archive) => write!(f, "{}, in {archive}, is {}", self.name, self.reason),
            None => write!(f, "{} is {}", self.name, self.reason),
        }
    }
}

/// What follows "it is".
impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DamagedArchive(cause) => return write!(f, "an archive that cannot be read: {cause}"),
            Self::DamagedFile(cause) => return write!(f, "a file that cannot be read: {cause}"),
            Self::LateHardLink => "a hard link to a file that was skipped because of its name",
            Self::SavedImage => "a container image; give it by its own path, to have it read",
            Self::Overlay => "an overlay, which is not read",
            Self::PackageCache => "conda's cache of packages, which is not part of the environment",
            Self::EditablePackage => "the folder of an editable package; give it too, to have its files read",
            Self::BaseEnvironment => {
                "a Python whose packages the environment uses; give it too, to have them read"
            }
            Self::Excluded => "excluded",
            Self::DanglingLink => "a link to nothing",
            Self::UnopenedPackage => "a package that is not opened; unpack it to have its files read",
            Self::WindowsLibrary => "a Windows library; only Linux binaries are read",
            Self::ThinArchive => "a thin archive, which only names its objects",
            Self::LlvmBitcode => "LLVM bitcode, which is not read; check what it is linked into",
            Self::LinkerScript => "a linker script, which only names libraries",
        })
    }
}

impl fmt::Display for UnreadableFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:#}", self.name, self.error)
    }
}
