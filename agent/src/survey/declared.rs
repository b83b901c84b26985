//! What a library's headers, package and file name say of its version. Nothing is run.

use std::io::Read;
use std::path::{Path, PathBuf};

use gpufleet_compat::LibraryVersion;
use gpufleet_compat::internal::ReportedLibrary;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::file::HostFile;
use crate::bindings::version::Version;
use crate::paths::{entries, entries_named, file_name};

/// The macros are near the top of headers that run to a megabyte.
const HEAD_BYTES: u64 = 32 << 10;

#[derive(Clone, Hash, Serialize, Deserialize)]
pub(crate) struct DeclaredVersions {
    pub(crate) header: Option<Version>,
    /// For a library that does not tell its version: the first source that has the soname's major, and its name.
    pub(crate) fallback: Option<(LibraryVersion, String)>,
}

impl DeclaredVersions {
    pub(super) fn of(library: ReportedLibrary, file: &HostFile) -> Self {
        let header = include_dirs(file).find_map(|dir| header_version(library, &dir));
        let fallback = fallback_version(library, file, header.as_ref());
        let fallback =
            fallback.and_then(|(version, source)| Some((version.parse().ok()?, source.to_owned())));
        Self { header, fallback }
    }

    pub(super) fn header_major(&self) -> Option<String> {
        let version = self.header.as_ref()?.dotted.as_ref()?;
        Some(major_of(&version.to_string()).to_owned())
    }
}

/// The version, and the name of its source.
fn fallback_version(
    library: ReportedLibrary,
    file: &HostFile,
    header: Option<&Version>,
) -> Option<(String, &'static str)> {
    let fits_soname = |version: &str| soname_major(file).is_none_or(|major| major_of(version) == major);
    let of_header = header.and_then(|header| header.dotted.as_ref()).map(ToString::to_string);
    if let Some(version) = of_header.filter(|version| fits_soname(version)) {
        return Some((version, "header"));
    }
    let of_packages = package_versions(&file.real, library).filter(|version| fits_soname(version));
    if let Ok(version) = of_packages.unique().exactly_one() {
        return Some((version, "package"));
    }
    let of_name = after_so(&file.real)?;
    let is_full_version = of_name.split('.').count() > 2;
    (is_full_version && fits_soname(of_name)).then(|| (of_name.to_owned(), "file_name"))
}

fn after_so(path: &Path) -> Option<&str> {
    let (_, numbers) = file_name(path).split_once(".so.")?;
    Some(numbers)
}

fn major_of(version: &str) -> &str {
    version.split('.').next().unwrap_or_default()
}

pub(super) fn soname_major(file: &HostFile) -> Option<&str> {
    after_so(&file.path).map(major_of)
}

fn include_dirs(file: &HostFile) -> impl Iterator<Item = PathBuf> {
    let of_real = include_dirs_beside(&file.real).unwrap_or_default();
    let of_link = include_dirs_beside(&file.path).unwrap_or_default();
    of_real.into_iter().chain(of_link).dedup()
}

fn include_dirs_beside(library: &Path) -> Option<Vec<PathBuf>> {
    let dir = library.parent()?;
    let dir_name = file_name(dir);
    let is_multiarch = dir_name.ends_with("-linux-gnu");
    if !is_multiarch {
        return Some(vec![dir.with_file_name("include")]);
    }
    let include = dir.parent()?.with_file_name("include");
    Some(vec![include.join(dir_name), include])
}

fn read_head(path: &Path) -> Option<String> {
    // Opening a pipe of that name would never end.
    if !path.is_file() {
        return None;
    }
    let file = std::fs::File::open(path).ok()?;
    let mut bytes = Vec::new();
    file.take(HEAD_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn header_version(library: ReportedLibrary, include_dir: &Path) -> Option<Version> {
    let (header_name, prefix) = match library {
        ReportedLibrary::Cudart => ("cuda_runtime_api.h", "CUDART_VERSION"),
        ReportedLibrary::Cupti => ("cupti_version.h", "CUPTI_API_VERSION"),
        ReportedLibrary::Cudnn => ("cudnn_version.h", "CUDNN_"),
        ReportedLibrary::Cublas | ReportedLibrary::Cublaslt => ("cublas_api.h", "CUBLAS_VER_"),
        ReportedLibrary::Cufft => ("cufft.h", "CUFFT_VER_"),
        ReportedLibrary::Cusolver => ("cusolver_common.h", "CUSOLVER_VER_"),
        ReportedLibrary::Cusparse => ("cusparse.h", "CUSPARSE_VER_"),
        ReportedLibrary::Nccl => ("nccl.h", "NCCL_"),
        ReportedLibrary::Hip | ReportedLibrary::Hiprtc => ("hip/hip_version.h", "HIP_VERSION_"),
        // Their headers state no version.
        ReportedLibrary::Nvrtc | ReportedLibrary::Nvjitlink => return None,
    };
    let header = read_head(&include_dir.join(header_name))?;
    let number = |suffix: &str| {
        let macro_name = format!("{prefix}{suffix}");
        header.lines().find_map(|line| defined_number(line, &macro_name))
    };
    if matches!(library, ReportedLibrary::Cudart | ReportedLibrary::Cupti) {
        return Some(Version::from_code(library, number("")?));
    }
    let major = number("MAJOR")?;
    let minor = number("MINOR")?;
    let patch = number("PATCH").or_else(|| number("PATCHLEVEL"))?;
    Some(Version::new(&[major, minor, patch], None))
}

/// From `#define NAME 12`.
fn defined_number(line: &str, macro_name: &str) -> Option<u32> {
    let words = line.trim_start().strip_prefix('#')?;
    let (directive, name, value) = words.split_whitespace().next_tuple()?;
    if directive != "define" || name != macro_name {
        return None;
    }
    value.parse().ok()
}

/// A wheel, a conda package or a component of a toolkit.
struct InstalledPackage {
    name: String,
    version: String,
}

impl InstalledPackage {
    /// From `NAME-VERSION.dist-info`.
    fn of_wheel(path: &Path) -> Option<Self> {
        let (name, version) = file_name(path).strip_suffix(".dist-info")?.split_once('-')?;
        Some(Self { name: name.to_owned(), version: version.to_owned() })
    }

    /// From `NAME-VERSION-BUILD.json`.
    fn of_conda(path: &Path) -> Option<Self> {
        let (_build, version, name) = file_name(path).rsplitn(3, '-').collect_tuple()?;
        Some(Self { name: name.to_owned(), version: version.to_owned() })
    }

    /// From a member of a toolkit's `version.json`.
    fn of_component(name: String, about: &serde_json::Value) -> Option<Self> {
        Some(Self { name, version: about["version"].as_str()?.to_owned() })
    }

    /// `nvidia_cuda_runtime_cu12`, `cuda-cudart` and `cuda_cudart` all provide cudart.
    fn provides(&self, library: ReportedLibrary) -> bool {
        let is_noise = |word: &str| matches!(word, "nvidia" | "cuda" | "cu11" | "cu12" | "cu13");
        let name = self.name.split(['-', '_']).filter(|word| !is_noise(word)).join("-");
        match (name.trim_start_matches("lib"), library) {
            ("runtime", ReportedLibrary::Cudart) | ("cublas", ReportedLibrary::Cublaslt) => true,
            (name, _) => name == library.name(),
        }
    }
}

/// The versions of the packages that may have installed `file`.
fn package_versions(file: &Path, library: ReportedLibrary) -> impl Iterator<Item = String> {
    // The deepest is ROOT/targets/PLATFORM/lib/FILE.
    let mut roots = file.ancestors().skip(2).take(3);
    let mut packages = roots.find_map(packages_under).unwrap_or_default();
    packages.retain(|package| package.provides(library));
    packages.into_iter().map(|package| package.version)
}

/// `None` if `root` is not the folder of NVIDIA's wheels, a conda environment or a toolkit.
fn packages_under(root: &Path) -> Option<Vec<InstalledPackage>> {
    if root.ends_with("nvidia")
        && let Some(site) = root.parent()
    {
        let records = entries_named(site, &["nvidia_"]);
        return Some(records.iter().filter_map(|path| InstalledPackage::of_wheel(path)).collect());
    }
    let conda_meta = root.join("conda-meta");
    if conda_meta.is_dir() {
        let records = entries(&conda_meta);
        return Some(records.iter().filter_map(|path| InstalledPackage::of_conda(path)).collect());
    }
    let manifest = read_head(&root.join("version.json"))?;
    let components: serde_json::Map<_, _> = serde_json::from_str(&manifest).ok()?;
    let packages =
        components.into_iter().filter_map(|(name, about)| InstalledPackage::of_component(name, &about));
    Some(packages.collect())
}
