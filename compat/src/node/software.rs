//! The libraries and compilers of a report.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::report::at_most;
use crate::gpu::{LibraryVersion, ReportedLibrary, Target};
use crate::value::Text;

/// The environment of the loader's own search.
pub(crate) const SYSTEM: &str = "system";

/// A shell completes a folder's name with a slash.
pub(crate) fn is_same_environment(a: &str, b: &str) -> bool {
    a.trim_end_matches('/') == b.trim_end_matches('/')
}

fn system() -> Text {
    Text::lossy(SYSTEM)
}

/// One copy of a GPU library.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "a library: an object with `name`")]
#[non_exhaustive]
pub struct Library {
    /// `cudart`, `cudnn`, `cublas`, `cublaslt`, `cupti`, `cufft`, `cusolver`, `cusparse`, `nvrtc`,
    /// `nvjitlink`, `nccl`, `hip`, `hiprtc`, or a later addition.
    pub name: Text,
    /// Its version; absent if unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<LibraryVersion>,
    /// The library's own integer for its version. That of CUPTI before 13 is a counter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version_code: Option<u32>,
    /// The file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Text>,
    /// Where programs find it: `system`, the default, is the loader's own search; any other is the folder of a
    /// toolkit, a virtual environment or the like.
    #[serde(default = "system")]
    pub environment: Text,
    /// Where `version` is from when the library did not tell: `header`, `package` or `file_name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version_source: Option<Text>,
    /// The version of the headers beside it, which a build there compiles against.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header_version: Option<LibraryVersion>,
    /// For NVRTC, the targets that it can name.
    #[serde(default, deserialize_with = "at_most::<256, _, _>", skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
    /// Up to 16 other copies that the loader would find only after this one.
    #[serde(default, deserialize_with = "at_most::<16, _, _>", skip_serializing_if = "Vec::is_empty")]
    pub shadows: Vec<LibraryCopy>,
    /// The copy on `LD_LIBRARY_PATH` that a program of this environment gets instead, unless it opens this one by
    /// path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadowed_by: Option<LibraryCopy>,
}

impl Library {
    /// A library of unknown version in the `system` environment.
    pub fn new(name: &str) -> Self {
        Self {
            name: Text::lossy(name),
            version: None,
            version_code: None,
            path: None,
            environment: system(),
            version_source: None,
            header_version: None,
            targets: Vec::new(),
            shadows: Vec::new(),
            shadowed_by: None,
        }
    }

    /// People also write `cuDNN`.
    pub(crate) fn is(&self, name: &str) -> bool {
        self.name.as_str().eq_ignore_ascii_case(name)
    }

    pub(crate) fn is_a(&self, library: ReportedLibrary) -> bool {
        self.is(library.name())
    }

    /// From the version, or else from the file's soname.
    pub(crate) fn major(&self) -> Option<u32> {
        let of_soname = || {
            let (_, suffix) = self.path.as_ref()?.as_str().rsplit_once(".so.")?;
            // CUPTI's real file is named for a year.
            suffix.split('.').next()?.parse().ok().filter(|major| *major < 100)
        };
        self.version.as_ref().map(LibraryVersion::major).or_else(of_soname)
    }

    /// The version and file of each copy that a program may end up with: this one, any that shadows it, and the
    /// other copies of its own environment, which that environment's programs reach by their run paths.
    pub(crate) fn loadable(&self) -> impl Iterator<Item = (Option<&LibraryVersion>, Option<&Text>)> {
        let own = self.shadows.iter().filter(|_| self.environment.as_str() != SYSTEM);
        let other = self.shadowed_by.iter().chain(own).map(|copy| (copy.version.as_ref(), Some(&copy.path)));
        std::iter::once((self.version.as_ref(), self.path.as_ref())).chain(other)
    }
}

/// Another file of the same soname.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "a copy of a library: an object with `path`")]
#[non_exhaustive]
pub struct LibraryCopy {
    /// The file.
    pub path: Text,
    /// Its version; absent if unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<LibraryVersion>,
}

impl LibraryCopy {
    /// The copy at `path`.
    pub fn new(path: Text, version: Option<LibraryVersion>) -> Self {
        Self { path, version }
    }
}

/// A compiler of GPU code.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "a compiler: an object with `name`")]
#[non_exhaustive]
pub struct Compiler {
    /// `nvcc`, `ptxas`, `clang`, `llc`, or a later addition.
    pub name: Text,
    /// Its version; absent if unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<LibraryVersion>,
    /// The file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Text>,
    /// As for a library; `system`, the default, is the agent's `PATH`.
    #[serde(default = "system")]
    pub environment: Text,
}

impl Compiler {
    /// A compiler of unknown version in the `system` environment.
    pub fn new(name: &str) -> Self {
        Self { name: Text::lossy(name), version: None, path: None, environment: system() }
    }
}
