//! One release of a prebuilt package for one CUDA, with its build for each host architecture.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use crate::gpu::{Capability, CudaLevel, Image, LibraryVersion, Toolkit};
use crate::value::{HostArch, keyword_enum};

keyword_enum! {
    /// A package that others build.
    Prebuilt {
        /// PyTorch's wheels.
        Torch = "torch",
        /// JAX's wheels.
        Jax = "jax",
        /// NVIDIA's base images, `nvidia/cuda`.
        CudaImage = "cuda-image",
    }
}

pub(crate) struct Variant {
    pub(crate) package: Prebuilt,
    pub(crate) version: LibraryVersion,
    /// Such as `cu126` or `cuda12`. Of an image, the whole tag.
    pub(crate) name: String,
    /// Further requirements, such as `nvidia-cudnn-cu12<9.11`.
    pub(crate) pins: Vec<String>,
    pub(crate) toolkit: Toolkit,
    pub(super) builds: Vec<HostBuild>,
}

/// One row of a table.
pub(crate) struct HostBuild {
    pub(super) host_arch: HostArch,
    pub(super) contents: Contents,
    pub(crate) is_measured: bool,
    /// As `2026-12-31`.
    pub(super) date: String,
    pub(crate) source: String,
}

pub(super) enum Contents {
    Wheel(Wheel),
    /// On data-centre GPUs it admits the drivers of these branches, although they are older than its CUDA.
    Image {
        exempt_branches: Vec<u32>,
    },
}

pub(super) struct Wheel {
    pub(super) is_on_pypi: bool,
    pub(super) pythons: Option<RangeInclusive<LibraryVersion>>,
    pub(super) images: Vec<Image>,
    pub(super) limits: Vec<DependencyLimit>,
}

/// A GPU on which something that is installed with a wheel fails.
pub(super) struct DependencyLimit {
    pub(super) dependency: String,
    pub(super) device: Capability,
    /// A driver of this level ends the failure. `None` if no driver does.
    pub(super) ends_at: Option<CudaLevel>,
}

impl HostBuild {
    pub(super) fn wheel(&self) -> Option<&Wheel> {
        match &self.contents {
            Contents::Wheel(wheel) => Some(wheel),
            Contents::Image { .. } => None,
        }
    }
}

impl Variant {
    pub(crate) fn build_for(&self, arch: &HostArch) -> Option<&HostBuild> {
        self.builds.iter().find(|build| build.host_arch == *arch)
    }

    pub(crate) fn is_image(&self) -> bool {
        self.package == Prebuilt::CudaImage
    }

    /// The day of its newest row.
    pub(crate) fn date(&self) -> &str {
        self.builds.iter().map(|build| build.date.as_str()).max().unwrap_or_default()
    }

    /// Each release of PyTorch has the same Pythons on every platform, but only measured rows state them.
    pub(crate) fn pythons(&self) -> Option<&'static RangeInclusive<LibraryVersion>> {
        let of_release = self.package.variants().iter().filter(|other| other.version == self.version);
        of_release.flat_map(|other| &other.builds).find_map(|build| build.wheel()?.pythons.as_ref())
    }

    /// What tells it from the other variants of its release.
    pub(crate) fn flavour(&self) -> String {
        match &self.pins[..] {
            [] => self.name.clone(),
            pins => format!("{} with {}", self.name, pins.join(" and ")),
        }
    }
}

impl Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.package {
            Prebuilt::CudaImage => write!(f, "nvidia/cuda:{}", self.name),
            package => write!(f, "{package} {} for {}", self.version, self.flavour()),
        }
    }
}
