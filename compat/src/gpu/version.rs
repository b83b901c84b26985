//! Versions. Each kind has its own type, so that a toolkit is never compared with an ISA or a driver.

use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use itertools::Itertools;
use smallvec::SmallVec;
use smol_str::{SmolStr, StrExt};

use super::tables::tables;
use crate::value::{ParseError, text_value};

pub(crate) type Numbers = SmallVec<[u32; 4]>;

/// The numbers of `535.183.01`, or `None` for anything but digits and single dots.
pub(crate) fn numbers(text: &str) -> Option<Numbers> {
    let number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit()).then(|| part.parse().ok())?;
    text.split('.').map(number).collect()
}

/// Drops the spaces, capitals and leading `v` that people add.
fn tidy(text: &str) -> SmolStr {
    let text = text.trim();
    text.strip_prefix(['v', 'V']).unwrap_or(text).to_ascii_lowercase_smolstr()
}

fn major_minor(major: u32, minor: u32) -> Option<(u8, u8)> {
    ((1..100).contains(&major) && minor < 100).then_some((major as u8, minor as u8))
}

/// Reads `12.8`, `12.8.1`, `v12.8` and `cu128`.
fn cuda_version(text: &str) -> Option<(u8, u8)> {
    let text = tidy(text);
    match text.strip_prefix("cu") {
        Some(digits) => match numbers(digits)?[..] {
            [both @ 80..1000] => major_minor(both / 10, both % 10),
            _ => None,
        },
        None => match numbers(&text)?[..] {
            [major, minor] | [major, minor, _] => major_minor(major, minor),
            _ => None,
        },
    }
}

macro_rules! major_minor_version {
    (#[doc = $description:literal] $name:ident, $example:literal) => {
        #[doc = $description]
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name {
            pub(crate) major: u8,
            pub(crate) minor: u8,
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}.{}", self.major, self.minor)
            }
        }

        text_value!($name, $description.trim(), $example);
    };
}

major_minor_version! {
    /// A CUDA toolkit, as major.minor. `12.8.1`, `v12.8` and `cu128` all read as `12.8`.
    Toolkit, "12.8"
}

major_minor_version! {
    /// The newest CUDA that a driver provides, as nvidia-smi prints it. It need not be a released toolkit.
    CudaLevel, "13.0"
}

major_minor_version! {
    /// A PTX ISA version: the `.version` line of a PTX file.
    PtxIsa, "8.7"
}

impl FromStr for Toolkit {
    type Err = ParseError;

    /// Takes released toolkits, and any that is newer than the tables.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (major, minor) = cuda_version(text)
            .ok_or_else(|| ParseError::new(text, "a CUDA toolkit such as 12.8, 12.8.1, v12.8 or cu128"))?;
        let toolkit = Self { major, minor };
        let next = tables().toolkits().position(|released| released >= toolkit);
        let Some(next) = next.filter(|_| tables().toolkit(toolkit).is_none()) else { return Ok(toolkit) };
        let nearest = tables().toolkits().skip(next.saturating_sub(1)).take(2).join(" and ");
        Err(ParseError::new(text, format!("a released CUDA toolkit; the nearest are {nearest}")))
    }
}

impl Toolkit {
    /// The toolkits in the tables, ascending.
    pub fn released() -> impl DoubleEndedIterator<Item = Self> {
        tables().toolkits()
    }

    /// The newest toolkit in the tables.
    pub fn newest_known() -> Option<Self> {
        tables().toolkits().next_back()
    }

    /// The toolkit that came out with drivers of this level. For the tables, which define what is released.
    pub(crate) fn of_level(level: CudaLevel) -> Self {
        Self { major: level.major, minor: level.minor }
    }

    /// The level of the first driver that knows everything this toolkit writes.
    pub(crate) fn level(self) -> CudaLevel {
        CudaLevel { major: self.major, minor: self.minor }
    }
}

impl CudaLevel {
    /// From the integer of `cuDriverGetVersion`, such as 13000.
    pub fn from_driver_code(code: u32) -> Option<Self> {
        major_minor(code / 1000, code % 1000 / 10).map(|(major, minor)| Self { major, minor })
    }
}

impl FromStr for CudaLevel {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        cuda_version(text)
            // No finished major had a tenth minor, so 12.80 is a slip for 12.8.
            .filter(|(major, minor)| *major >= 13 || *minor < 10)
            .map(|(major, minor)| Self { major, minor })
            .ok_or_else(|| ParseError::new(text, "a CUDA version such as 13.0"))
    }
}

impl PtxIsa {
    /// `+ptx87`
    pub(crate) fn llvm_feature(self) -> String {
        format!("+ptx{}{}", self.major, self.minor)
    }
}

impl FromStr for PtxIsa {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let tidied = tidy(text);
        let dotted = numbers(&tidied);
        let llvm_feature = tidied.strip_prefix("ptx").and_then(numbers);
        let parts = match (dotted.as_deref(), llvm_feature.as_deref()) {
            (Some(&[major, minor]), _) => major_minor(major, minor),
            (_, Some(&[both])) => major_minor(both / 10, both % 10),
            _ => None,
        };
        let (major, minor) = parts.ok_or_else(|| ParseError::new(text, "a PTX ISA such as 8.7 or ptx87"))?;
        Ok(Self { major, minor })
    }
}

/// An LLVM release: its major, or major.minor for 3.x.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Llvm {
    major: u8,
    minor: u8,
}

text_value!(Llvm, "An LLVM release: its major (`20`, from `20.1.8` too), or `3.2` to `3.9`.", "20");

impl Llvm {
    /// The newest release in the tables.
    pub fn newest_known() -> Option<Self> {
        tables().isas.iter().filter_map(|row| row.first_llvm).max()
    }
}

impl Display for Llvm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.major {
            3 => write!(f, "3.{}", self.minor),
            major => write!(f, "{major}"),
        }
    }
}

impl FromStr for Llvm {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parts = match numbers(&tidy(text)).as_deref() {
            Some(&[3, minor @ 2..=9] | &[3, minor @ 2..=9, _]) => major_minor(3, minor),
            Some(&[major] | &[major, _] | &[major, _, _]) if major >= 4 => major_minor(major, 0),
            _ => None,
        };
        let expected = "an LLVM release from 3.2 on, such as 20 or 20.1.8";
        let (major, minor) = parts.ok_or_else(|| ParseError::new(text, expected))?;
        Ok(Self { major, minor })
    }
}

/// A dotted version that keeps its spelling (`535.183.01`) and compares by number.
macro_rules! dotted_version {
    (#[doc = $description:literal] $name:ident, $example:literal, $noun:literal, $first:pat) => {
        #[doc = $description]
        #[derive(Debug, Clone)]
        pub struct $name {
            parts: [u32; 5],
            spelling: SmolStr,
        }

        impl FromStr for $name {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                let spelling = tidy(text);
                let mut parts = [0; 5];
                match numbers(&spelling).as_deref() {
                    Some(given @ [$first, ..]) if given.len() <= parts.len() && spelling.len() <= 40 => {
                        parts[..given.len()].copy_from_slice(given);
                        Ok(Self { parts, spelling })
                    }
                    _ => Err(ParseError::new(text, concat!($noun, " such as ", $example))),
                }
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.spelling)
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.parts == other.parts
            }
        }

        impl Eq for $name {}

        impl Hash for $name {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.parts.hash(state);
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl Ord for $name {
            fn cmp(&self, other: &Self) -> Ordering {
                self.parts.cmp(&other.parts)
            }
        }

        text_value!($name, $description.trim(), $example);
    };
}

dotted_version! {
    /// A GPU driver's version, compared by number.
    DriverVersion, "580.178.04", "a driver version", 1..10_000
}

dotted_version! {
    /// A library's or host compiler's version, compared by number.
    LibraryVersion, "9.14.0", "a version", _
}

impl DriverVersion {
    pub(crate) fn branch(&self) -> u32 {
        self.parts[0]
    }

    /// 65, of `580.65.06`.
    pub(crate) fn minor(&self) -> u32 {
        self.parts[1]
    }

    /// 6, of `580.65.06`.
    pub(crate) fn revision(&self) -> u32 {
        self.parts[2]
    }

    /// `580`, as people type it, or `580.00`, as Jetson reports it: no particular release of the branch.
    pub(crate) fn is_bare_branch(&self) -> bool {
        self.parts[1..].iter().all(|part| *part == 0)
    }
}

impl LibraryVersion {
    pub(crate) fn major(&self) -> u32 {
        self.parts[0]
    }

    pub(crate) fn minor(&self) -> u32 {
        self.parts[1]
    }

    /// Whether a program built against `built` runs with this version: the same major, and a minor that is no
    /// lower. Patch levels do not count.
    pub(crate) fn serves(&self, built: &Self) -> bool {
        self.major() == built.major() && self.minor() >= built.minor()
    }

    /// For the libraries that are numbered as their toolkit is: cudart, NVRTC and nvJitLink.
    pub(crate) fn toolkit(&self) -> Option<Toolkit> {
        major_minor(self.major(), self.minor()).map(|(major, minor)| Toolkit { major, minor })
    }
}
