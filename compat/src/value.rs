//! What all values that travel as strings share: one error, and serde and OpenAPI through their text form.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use utoipa::openapi::{ObjectBuilder, Type};

/// A value that is in none of the accepted forms.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{value:?} is not {expected}")]
pub struct ParseError {
    value: String,
    expected: String,
}

impl ParseError {
    pub(crate) fn new(value: &str, expected: impl Into<String>) -> Self {
        Self { value: shorten(value, 80), expected: expected.into() }
    }
}

/// Keeps an error about a huge input small.
pub(crate) fn shorten(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

pub(crate) fn string_schema(description: &str, example: &str) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String).description(Some(description)).examples([example])
}

/// Parses a string where it lies. An inventory has millions, and copying each first costs a good part of the read.
pub(crate) struct TextVisitor<T>(pub(crate) PhantomData<T>);

impl<T: FromStr<Err = ParseError>> serde::de::Visitor<'_> for TextVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, in quotes")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

/// Gives a type with `Display` and `FromStr` its JSON form and its schema.
macro_rules! text_value {
    ($name:ident, $description:expr, $example:expr) => {
        $crate::value::text_value!($name, $crate::value::string_schema($description, $example));
    };
    ($name:ident, $schema:expr) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str($crate::value::TextVisitor(std::marker::PhantomData))
            }
        }

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                $schema.into()
            }
        }

        impl utoipa::ToSchema for $name {}
    };
}

/// An enum of fixed words, read in any letter case.
macro_rules! keyword_enum {
    (
        #[doc = $description:literal]
        $name:ident { $(#[doc = $meaning:literal] $variant:ident = $word:literal,)+ }
    ) => {
        #[doc = $description]
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name { $(#[doc = $meaning] $variant,)+ }

        impl $name {
            /// Every value's word.
            pub const WORDS: &[&str] = &[$($word),+];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $word,)+ })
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

pub(crate) use {keyword_enum, text_value};
