//! Codes: the stable words that tell findings, problems and errors apart.

mod severity;
mod table;

use std::cmp::Ordering;
use std::fmt::{self, Display};

use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub use self::severity::{CodeSeverity, Severity};
pub use self::table::Code;
pub(crate) use self::table::Subject;

impl Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// By word, since answers list their findings in that order.
impl Ord for Code {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for Code {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// For the tables in `data/`. Codes from elsewhere stay strings, since a newer program may have more.
impl<'de> Deserialize<'de> for Code {
    fn deserialize<D: Deserializer<'de>>(word: D) -> Result<Self, D::Error> {
        let word = String::deserialize(word)?;
        Self::parse(&word).ok_or_else(|| D::Error::custom(format!("{word} is not in the table of codes")))
    }
}
