//! Reads a selector's text.

use std::cmp::Ordering;
use std::str::FromStr;

use super::{Condition, Fact, Requirement, Selector, SelectorKey};
use crate::gpu::numbers;
use crate::node::LabelValue;
use crate::value::{ParseError, shorten};

const MAX_BYTES: usize = 8192;

impl FromStr for Selector {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text.len() > MAX_BYTES {
            return Err(ParseError::new(text, format!("within a selector's limit of {MAX_BYTES} bytes")));
        }
        let mut parser = Parser { whole: text, rest: text.trim() };
        if parser.rest.is_empty() {
            return Ok(Self::default());
        }
        let mut requirements = vec![parser.requirement()?];
        while parser.eat(",") {
            requirements.push(parser.requirement()?);
        }
        if parser.rest.is_empty() {
            Ok(Self(requirements))
        } else {
            Err(parser.expected("a comma (quote a value that has spaces)"))
        }
    }
}

struct Parser<'a> {
    whole: &'a str,
    /// What is left to read, without leading spaces.
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> ParseError {
        let place =
            if self.rest.is_empty() { "the end".to_owned() } else { format!("{:?}", shorten(self.rest, 20)) };
        ParseError::new(
            self.whole,
            format!("a selector such as pool=train,zone in (a,b),!spot: expected {what} at {place}"),
        )
    }

    fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(token) else { return false };
        self.rest = rest.trim_start();
        true
    }

    fn word(&mut self) -> &'a str {
        let ends = |c: char| c.is_whitespace() || ",()=!<>\"'".contains(c);
        let (word, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        word
    }

    fn requirement(&mut self) -> Result<Requirement, ParseError> {
        let negated = self.eat("!");
        let key = self.key()?;
        let condition = if negated {
            Condition::Absent
        } else if self.eat("==") || self.eat("=") {
            Condition::In(vec![self.value(&key)?])
        } else if self.eat("!=") {
            Condition::NotIn(vec![self.value(&key)?])
        } else if self.eat("<") {
            self.comparison(&key, Ordering::Less)?
        } else if self.eat(">") {
            self.comparison(&key, Ordering::Greater)?
        } else if self.rest.is_empty() || self.rest.starts_with(',') {
            Condition::Exists
        } else {
            let unknown_operator = self.expected("=, !=, <, >, in or notin");
            match self.word().to_ascii_lowercase().as_str() {
                "in" => Condition::In(self.list(&key)?),
                "notin" => Condition::NotIn(self.list(&key)?),
                _ => return Err(unknown_operator),
            }
        };
        Ok(Requirement { key, condition })
    }

    fn key(&mut self) -> Result<SelectorKey, ParseError> {
        let word = self.word();
        if word.is_empty() {
            Err(self.expected("a key"))
        } else if word.eq_ignore_ascii_case("id") {
            Ok(SelectorKey::Id)
        } else if let Some(fact) = Fact::ALL.into_iter().find(|fact| word.eq_ignore_ascii_case(fact.key())) {
            Ok(SelectorKey::Fact(fact))
        } else {
            word.parse().map(SelectorKey::Label)
        }
    }

    fn list(&mut self, key: &SelectorKey) -> Result<Vec<String>, ParseError> {
        if !self.eat("(") || self.rest.starts_with(')') {
            return Err(self.expected("values in parentheses"));
        }
        let mut values = vec![self.value(key)?];
        while self.eat(",") {
            values.push(self.value(key)?);
        }
        if self.eat(")") { Ok(values) } else { Err(self.expected("a comma or a closing parenthesis")) }
    }

    fn comparison(&mut self, key: &SelectorKey, order: Ordering) -> Result<Condition, ParseError> {
        let or_equal = self.eat("=");
        let not_a_number = self.expected("a number or a version");
        let value = self.text()?;
        // A bound may be a bare major, which is no valid value: `driver.cuda<13`, `gpu.capability>=10`.
        let bound = match (key, numbers(&value)) {
            (SelectorKey::Fact(Fact::GpuCapability | Fact::DriverCuda), Some(major))
                if matches!(major[..], [0..20]) =>
            {
                Some(major)
            }
            (SelectorKey::Fact(fact), _) => numbers(&fact.canonical(&value)?),
            (_, bound) => bound,
        };
        Ok(Condition::Compare { order, or_equal, bound: bound.ok_or(not_a_number)? })
    }

    fn value(&mut self, key: &SelectorKey) -> Result<String, ParseError> {
        let value = self.text()?;
        match key {
            SelectorKey::Fact(fact) => fact.canonical(&value),
            SelectorKey::Id | SelectorKey::Label(_) => Ok(value.parse::<LabelValue>()?.to_string()),
        }
    }

    fn text(&mut self) -> Result<String, ParseError> {
        let mut chars = self.rest.chars();
        let Some(quote @ ('"' | '\'')) = chars.next() else { return Ok(self.word().to_owned()) };
        let mut text = String::new();
        while let Some(c) = chars.next() {
            if c == quote {
                self.rest = chars.as_str().trim_start();
                return Ok(text);
            }
            text.extend(if c == '\\' { chars.next() } else { Some(c) });
        }
        Err(self.expected("a closing quote for the value"))
    }
}
