//! Reads answers that hold words from a newer server: a verdict, a vendor or a target that this release lacks.
//!
//! The word is kept, so that the answer can be shown and written out as it came. Requests and inventories are not
//! read this way, since there an unknown word is a typing error. A lock file is, since it holds an answer.

use std::str::FromStr;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A value that can hold a word which it cannot parse.
pub(crate) trait OpenSet: FromStr {
    fn unrecognized(word: String) -> Self;

    fn from_word(word: String) -> Self {
        word.parse().unwrap_or_else(|_| Self::unrecognized(word))
    }
}

pub(crate) fn any_word<'de, D: Deserializer<'de>, T: OpenSet>(word: D) -> Result<T, D::Error> {
    String::deserialize(word).map(T::from_word)
}

pub(crate) fn any_word_or_null<'de, D: Deserializer<'de>, T: OpenSet>(
    word: D,
) -> Result<Option<T>, D::Error> {
    Ok(Option::deserialize(word)?.map(T::from_word))
}

pub(crate) fn any_words<'de, D: Deserializer<'de>, T: OpenSet>(words: D) -> Result<Vec<T>, D::Error> {
    Ok(Vec::deserialize(words)?.into_iter().map(T::from_word).collect())
}

/// An object with a keyword that may be new.
///
/// A keyword enum cannot hold the word, because programs may cast it to a number. So the object keeps the word in a
/// private field, and writes that in the keyword's place.
pub(crate) trait HasOpenKeyword: DeserializeOwned {
    type Keyword: FromStr;
    /// The keyword's name in JSON.
    const FIELD: &str;
    /// Any word of the enum.
    const STAND_IN: &str;

    fn set_unrecognized(&mut self, word: String);
}

/// Implements [`HasOpenKeyword`] for an object, its keyword, and the private field for a newer server's word.
macro_rules! open_keyword {
    ($object:ident { $field:ident: $keyword:ident, $unrecognized:ident }) => {
        impl $crate::value::HasOpenKeyword for $object {
            type Keyword = $keyword;
            const FIELD: &str = stringify!($field);
            const STAND_IN: &str = $keyword::WORDS[0];

            fn set_unrecognized(&mut self, word: String) {
                self.$field = $keyword::Unrecognized;
                self.$unrecognized = Some(word);
            }
        }
    };
}

pub(crate) use open_keyword;

pub(crate) fn with_open_keywords<'de, D, T>(objects: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: HasOpenKeyword,
{
    let objects = Vec::<Value>::deserialize(objects)?;
    objects.into_iter().map(|object| with_open_keyword(object).map_err(D::Error::custom)).collect()
}

fn with_open_keyword<T: HasOpenKeyword>(mut json: Value) -> serde_json::Result<T> {
    let unrecognized = take_unrecognized::<T::Keyword>(&mut json, T::FIELD, T::STAND_IN.into());
    let mut object: T = serde_json::from_value(json)?;
    if let Some(word) = unrecognized {
        object.set_unrecognized(word);
    }
    Ok(object)
}

/// Takes the word in an object's `field` if it is no `T`, and leaves `stand_in` there.
pub(crate) fn take_unrecognized<T: FromStr>(
    object: &mut Value,
    field: &str,
    stand_in: Value,
) -> Option<String> {
    let value = object.get_mut(field)?;
    let word = value.as_str().filter(|word| word.parse::<T>().is_err())?.to_owned();
    *value = stand_in;
    Some(word)
}
