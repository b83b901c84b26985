//! Enums of fixed words, and the two words of a switch.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// An enum of fixed words, read in any letter case.
///
/// One that answers carry ends in `.. Unrecognized`: the variant that stands for a newer server's word. It is never
/// parsed, so a request with such a word is still refused.
macro_rules! keyword_enum {
    (
        #[doc = $description:literal]
        $name:ident { $(#[doc = $meaning:literal] $variant:ident = $word:literal,)+ $(.. $unrecognized:ident)? }
    ) => {
        #[doc = $description]
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = $meaning] $variant,)+
            $(#[doc(hidden)] $unrecognized,)?
        }

        impl $name {
            /// Every value's word.
            pub const WORDS: &[&str] = &[$($word),+];

            $(pub(crate) fn is_unrecognized(&self) -> bool {
                *self == Self::$unrecognized
            })?
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $word,)+
                    $(Self::$unrecognized => "unrecognized",)?
                })
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::ParseError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text.trim().to_ascii_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::ParseError::new(text, format!("one of {}", Self::WORDS.join(", ")))),
                }
            }
        }

        $crate::value::text_value!(
            $name,
            $crate::value::string_schema(
                concat!($description, "\n" $(, "\n- `", $word, "`:", $meaning)+).trim(),
                $name::WORDS[0],
            )
            .enum_values(Some($name::WORDS.iter().copied()))
        );
    };
}

pub(crate) use keyword_enum;

/// A query string has no booleans, only words in whatever case they were typed.
pub(crate) fn switch<'de, D: Deserializer<'de>>(value: D) -> Result<Option<bool>, D::Error> {
    match Value::deserialize(value)? {
        Value::Null => Ok(None),
        Value::Bool(on) => Ok(Some(on)),
        Value::String(word) if word.trim().eq_ignore_ascii_case("true") => Ok(Some(true)),
        Value::String(word) if word.trim().eq_ignore_ascii_case("false") => Ok(Some(false)),
        other => Err(serde::de::Error::custom(format!("{other} is not true or false"))),
    }
}
