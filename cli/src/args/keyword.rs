//! Flags whose value is one of a few words.

use std::ffi::OsStr;
use std::str::FromStr;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use gpufleet_compat::ParseError;

/// Parses as the server does, and lists the words for help and completions.
#[derive(Clone)]
pub(crate) struct KeywordParser<T> {
    words: PossibleValuesParser,
    parser: fn(&str) -> Result<T, ParseError>,
}

impl<T: FromStr<Err = ParseError>> KeywordParser<T> {
    pub(crate) fn new(words: &'static [&'static str]) -> Self {
        Self { words: PossibleValuesParser::new(words), parser: T::from_str }
    }
}

impl<T: Clone + Send + Sync + 'static> TypedValueParser for KeywordParser<T> {
    type Value = T;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<T, clap::Error> {
        self.parser.parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        self.words.possible_values()
    }
}
