//! Plain values, and how they are read from text and JSON. Nothing here knows of GPUs.

mod counted;
mod json;
mod keyword;
mod names;
mod open_set;
mod parse_error;
mod printable;
mod text_form;
mod time;

pub use self::counted::counted;
pub use self::json::{JsonError, from_json};
pub(crate) use self::json::{digest, short_hash};
pub(crate) use self::keyword::{keyword_enum, switch};
pub use self::names::{ArtifactName, HostArch, NodeId, Text};
pub(crate) use self::names::{checked_string, is_name};
pub(crate) use self::open_set::{
    HasOpenKeyword, OpenSet, any_word, any_word_or_null, any_words, open_keyword, take_unrecognized,
    with_open_keywords,
};
pub use self::parse_error::ParseError;
pub(crate) use self::parse_error::shorten;
pub use self::printable::{printable, printable_json};
pub(crate) use self::text_form::{TextVisitor, string_schema, text_value};
pub use self::time::{Period, Timestamp};
