//! The facts about packages in `data/`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::check::policy::{holds_for_version, matches_package, matches_path};
use crate::check::{Binary, Loading, Package, Part};
use crate::gpu::{Capability, LibraryVersion, Toolkit, Vendor, rows};
use crate::value::Text;

#[derive(Deserialize)]
struct PartRow {
    package: Text,
    from: Option<LibraryVersion>,
    below: Option<LibraryVersion>,
    files: Text,
    loading: Loading,
    gpus: Option<Text>,
    reason: Text,
}

pub(super) static PARTS: LazyLock<Vec<Part>> = LazyLock::new(|| {
    let part = |PartRow { package, from, below, files, loading, gpus, reason }| Part {
        package: Some(package),
        from,
        below,
        files,
        loading: Some(loading),
        gpus,
        reason,
    };
    rows(include_str!("../../../data/package-parts.csv")).into_iter().map(part).collect()
});

#[derive(Deserialize)]
pub(super) struct FrameworkRow {
    package: Text,
    /// `None` if the package's own files say.
    pub(super) vendor: Option<Vendor>,
    checks_cudnn_from: Option<LibraryVersion>,
}

static FRAMEWORKS: LazyLock<Vec<FrameworkRow>> =
    LazyLock::new(|| rows(include_str!("../../../data/frameworks.csv")));

#[derive(Deserialize)]
pub(super) struct LibraryRow {
    package: Text,
    from: Option<LibraryVersion>,
    below: Option<LibraryVersion>,
    /// The major that a file must be built with.
    cuda: Option<u8>,
    /// A pattern for a package that the environment must have too.
    beside: Option<Text>,
    /// The sonames that it opens at run time, with spaces between them.
    pub(super) opens: Option<Text>,
    /// It finds the libraries of NVIDIA's wheels by itself.
    pub(super) finds_wheels: bool,
}

static LIBRARIES: LazyLock<Vec<LibraryRow>> =
    LazyLock::new(|| rows(include_str!("../../../data/package-libraries.csv")));

#[derive(Deserialize)]
pub(super) struct LimitRow {
    package: Text,
    from: Option<LibraryVersion>,
    files: Text,
    pub(super) below_cuda: Option<Toolkit>,
    pub(super) gpus: Text,
    pub(super) reason: Text,
}

static LIMITS: LazyLock<Vec<LimitRow>> =
    LazyLock::new(|| rows(include_str!("../../../data/package-limits.csv")));

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CompilerKind {
    /// One that is built into the package.
    Llvm,
    Nvcc,
    Nvjitlink,
    Nvrtc,
    Ptxas,
    Nvvm,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CompilerOutput {
    Cubin,
    Ptx,
}

/// What a package makes for a GPU that is newer than its compiler.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Fallback {
    None,
    /// For an older GPU.
    Ptx,
    /// For the newest GPU that the compiler knows, which serves only that major.
    Cubin,
}

#[derive(Deserialize)]
pub(super) struct CompilerRow {
    package: Text,
    from: Option<LibraryVersion>,
    below: Option<LibraryVersion>,
    pub(super) gpus: Option<Text>,
    pub(super) compiler: CompilerKind,
    /// A pattern for its file.
    pub(super) files: Text,
    pub(super) output: CompilerOutput,
    pub(super) fallback: Fallback,
    /// Most of those who install the package never compile for a GPU.
    pub(super) is_optional: bool,
    /// A pattern for a file that only the package's build for CUDA has.
    pub(super) only_with: Option<Text>,
    /// The newest GPU that it can write code for, whatever the compiler.
    pub(super) newest_gpu: Option<Capability>,
}

static COMPILERS: LazyLock<Vec<CompilerRow>> =
    LazyLock::new(|| rows(include_str!("../../../data/package-compilers.csv")));

pub(super) fn framework_row(package: &Package) -> Option<&'static FrameworkRow> {
    FRAMEWORKS.iter().find(|row| matches_package(Some(&row.package), Some(package)))
}

/// For one file of a package, which is among `neighbours`.
pub(super) fn library_row(
    package: &Package,
    binary: &Binary,
    neighbours: &[&Package],
) -> Option<&'static LibraryRow> {
    let is_installed = |name| neighbours.iter().any(|other| matches_package(Some(name), Some(other)));
    LIBRARIES.iter().find(|row| {
        matches_package(Some(&row.package), Some(package))
            && holds_for_version(package, row.from.as_ref(), row.below.as_ref())
            && row.cuda.is_none_or(|major| binary.toolkit.is_some_and(|own| own.major == major))
            && row.beside.as_ref().is_none_or(is_installed)
    })
}

pub(super) fn limit_row(package: &Package, binary: &Binary) -> Option<&'static LimitRow> {
    LIMITS.iter().find(|row| {
        matches_package(Some(&row.package), Some(package))
            && holds_for_version(package, row.from.as_ref(), None)
            && matches_path(row.files.as_str(), binary.name.as_str())
            && row.below_cuda.is_none_or(|below| binary.toolkit.is_some_and(|own| own < below))
    })
}

pub(in crate::check) fn is_framework(package: &Package) -> bool {
    framework_row(package).is_some()
}

/// Whether it refuses to start with a cuDNN that is known to misbehave.
pub(super) fn checks_cudnn(package: &Package) -> bool {
    let first = framework_row(package).and_then(|row| row.checks_cudnn_from.as_ref());
    first.is_some() && holds_for_version(package, first, None)
}

/// Whether a wheel of this name is surely not the user's own.
pub(in crate::check) fn is_known_prebuilt(package: &Package) -> bool {
    let has_parts = PARTS.iter().any(|part| matches_package(part.package.as_ref(), Some(package)));
    has_parts
        || is_framework(package)
        || is_vendors_library(package)
        || compiler_rows(package).next().is_some()
}

pub(in crate::check) fn is_vendors_library(package: &Package) -> bool {
    package.name.as_str().starts_with("nvidia-")
}

pub(super) fn compiler_rows(package: &Package) -> impl Iterator<Item = &'static CompilerRow> {
    COMPILERS.iter().filter(|row| {
        matches_package(Some(&row.package), Some(package))
            && holds_for_version(package, row.from.as_ref(), row.below.as_ref())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_hold_only_what_a_policy_may() {
        assert!(
            !PARTS.is_empty() && !FRAMEWORKS.is_empty() && !COMPILERS.is_empty() && !LIBRARIES.is_empty()
        );
        assert!(!LIMITS.is_empty());
        for part in PARTS.iter() {
            assert_eq!(part.validate(), Ok(()), "{part:?}");
        }
    }
}
