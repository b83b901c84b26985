//! The vendors, and the capabilities and targets that may be of either.

use std::fmt::{self, Display};
use std::str::FromStr;

use smol_str::StrExt;

use super::amd::AmdTarget;
use super::target::{Capability, PtxTarget, Target};
use crate::value::{OpenSet, ParseError, keyword_enum, text_value};

keyword_enum! {
    /// A GPU vendor.
    Vendor {
        /// CUDA devices.
        Nvidia = "nvidia",
        /// ROCm devices.
        Amd = "amd",
        .. Unrecognized
    }
}

impl Vendor {
    pub(crate) const ALL: [Self; 2] = [Self::Nvidia, Self::Amd];
}

fn names_amd(text: &str) -> bool {
    text.to_ascii_lowercase_smolstr().contains("gfx")
}

/// What a device of either vendor is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum GpuCapability {
    /// A compute capability.
    Nvidia(Capability),
    /// A target id.
    Amd(AmdTarget),
    /// A newer server's word.
    #[doc(hidden)]
    Unrecognized(String),
}

text_value!(
    GpuCapability,
    "An NVIDIA compute capability (`9.0`), or an AMD target id (`gfx942:sramecc+`).",
    "9.0"
);

impl GpuCapability {
    /// Whose capability it is.
    pub fn vendor(&self) -> Vendor {
        match self {
            Self::Nvidia(_) => Vendor::Nvidia,
            Self::Amd(_) => Vendor::Amd,
            Self::Unrecognized(_) => Vendor::Unrecognized,
        }
    }

    pub(crate) fn nvidia(&self) -> Option<Capability> {
        match self {
            Self::Nvidia(capability) => Some(*capability),
            _ => None,
        }
    }

    pub(crate) fn amd(&self) -> Option<&AmdTarget> {
        match self {
            Self::Amd(target) => Some(target),
            _ => None,
        }
    }
}

impl Display for GpuCapability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nvidia(capability) => capability.fmt(f),
            Self::Amd(target) => target.fmt(f),
            Self::Unrecognized(word) => word.fmt(f),
        }
    }
}

impl OpenSet for GpuCapability {
    fn unrecognized(word: String) -> Self {
        Self::Unrecognized(word)
    }
}

impl FromStr for GpuCapability {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if !names_amd(text) {
            return text.parse().map(Self::Nvidia);
        }
        match text.parse::<AmdTarget>()? {
            target if target.is_generic() => {
                Err(ParseError::new(text, "a device's processor, such as gfx942"))
            }
            target => Ok(Self::Amd(target)),
        }
    }
}

/// The name of an image of any kind.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum AnyTarget {
    /// `sm_90a`
    Cubin(Target),
    /// `compute_90`
    Ptx(PtxTarget),
    /// `gfx942`
    Amd(AmdTarget),
    /// A newer server's word.
    #[doc(hidden)]
    Unrecognized(String),
}

text_value!(AnyTarget, "A cubin (`sm_90a`), PTX (`compute_90`) or AMD (`gfx942`) target.", "sm_90");

impl Display for AnyTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cubin(target) => target.fmt(f),
            Self::Ptx(target) => target.fmt(f),
            Self::Amd(target) => target.fmt(f),
            Self::Unrecognized(word) => word.fmt(f),
        }
    }
}

impl OpenSet for AnyTarget {
    fn unrecognized(word: String) -> Self {
        Self::Unrecognized(word)
    }
}

impl FromStr for AnyTarget {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if names_amd(text) {
            text.parse().map(Self::Amd)
        } else if text.to_ascii_lowercase_smolstr().contains("compute_") {
            text.parse().map(Self::Ptx)
        } else {
            text.parse().map(Self::Cubin)
        }
    }
}
