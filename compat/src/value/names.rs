//! Names and free text. Each is checked as it is read, so that a stored one is always within limits.

use std::str::FromStr;

use super::{ParseError, shorten, text_value};

macro_rules! checked_string {
    (#[doc = $description:literal] $name:ident, $example:literal) => {
        #[doc = $description]
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(
            // Short text is held inline, so ordering a fleet's ids and matching its labels follows no pointers.
            smol_str::SmolStr,
        );

        impl $name {
            /// The text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }

        text_value!($name, $description.trim(), $example);
    };
}

pub(crate) use checked_string;

/// Starts with a letter or digit, so that no name is a path such as `..` or a flag such as `-f`.
pub(crate) fn is_name(text: &str, max_len: usize, punctuation: &str) -> bool {
    text.len() <= max_len
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

checked_string! {
    /// A node's name: up to 253 letters, digits and `.`, `_`, `-`, `:`, starting with a letter or digit.
    NodeId, "hopper-01"
}

impl FromStr for NodeId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.trim() {
            "import" => Err(ParseError::new(text, "free as a node id: /nodes/import is a route")),
            id if is_name(id, 253, "._-:") => Ok(Self(id.into())),
            _ => Err(ParseError::new(
                text,
                "a node id: use up to 253 letters, digits and . _ - :, starting with a letter or digit",
            )),
        }
    }
}

impl NodeId {
    /// Stands between an id that several hosts claim and the number of one that is kept apart.
    #[doc(hidden)]
    pub const CLAIMANT_INFIX: &str = ":claimant-";

    /// The id that this one was derived from, or this id itself.
    #[doc(hidden)]
    pub fn claimed_part(&self) -> &str {
        self.as_str().split(Self::CLAIMANT_INFIX).next().unwrap_or_default()
    }
}

checked_string! {
    /// An artifact's name: up to 128 letters, digits and `.`, `_`, `-`, `:`, starting with a letter or digit.
    ArtifactName, "example"
}

impl FromStr for ArtifactName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let expected =
            "an artifact's name: use up to 128 letters, digits and . _ - :, starting with a letter or digit";
        let name = Some(text.trim()).filter(|name| is_name(name, 128, "._-:"));
        name.map(|name| Self(name.into())).ok_or_else(|| ParseError::new(text, expected))
    }
}

checked_string! {
    /// A host's processor architecture as `uname -m` prints it. `amd64` and `arm64` are understood.
    HostArch, "x86_64"
}

impl Default for HostArch {
    fn default() -> Self {
        Self("x86_64".into())
    }
}

impl FromStr for HostArch {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "amd64" | "x64" | "x86-64" => Ok(Self::default()),
            "arm64" => Ok(Self("aarch64".into())),
            "ppc64el" => Ok(Self("ppc64le".into())),
            arch if is_name(arch, 32, "_") && arch.starts_with(char::is_alphabetic) => Ok(Self(arch.into())),
            _ => Err(ParseError::new(text, "a host architecture such as x86_64 or aarch64")),
        }
    }
}

checked_string! {
    /// Free text of up to 4,096 characters, without NUL.
    Text, "NVIDIA H100 80GB HBM3"
}

impl Text {
    const MAX_CHARS: usize = 4096;

    /// Makes any text fit, for a probe that must report whatever a library printed.
    pub fn lossy(text: &str) -> Self {
        Self(shorten(&text.trim().replace('\0', "\u{fffd}"), Self::MAX_CHARS - 1).into())
    }
}

impl FromStr for Text {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text.contains('\0') {
            Err(ParseError::new(text, "allowed: remove the NUL character"))
        } else if text.len() > Self::MAX_CHARS && text.chars().count() > Self::MAX_CHARS {
            Err(ParseError::new(text, format!("within the limit of {} characters", Self::MAX_CHARS)))
        } else {
            Ok(Self(text.trim().into()))
        }
    }
}
