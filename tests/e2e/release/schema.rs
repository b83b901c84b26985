//! Compares a released JSON schema with the current one.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use serde_json::Value;

const UPPER_BOUNDS: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];
const LOWER_BOUNDS: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];

/// A request may come to allow more, and a response less. Nothing may be removed from either.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Direction {
    Request,
    Response,
}

impl Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Request { "requests" } else { "responses" })
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// A schema with its references followed, and its parts joined.
#[derive(Default)]
struct Shape<'a> {
    /// That of the first schema referred to, which generated clients name their type after.
    name: Option<&'a str>,
    /// Without `null`.
    types: BTreeSet<&'a str>,
    is_nullable: bool,
    fields: BTreeMap<&'a str, &'a Value>,
    required: BTreeSet<&'a str>,
    /// All other keywords.
    keywords: BTreeMap<&'a str, &'a Value>,
}

impl<'a> Shape<'a> {
    fn of(document: &'a Value, schema: &'a Value) -> Self {
        let mut shape = Self::default();
        shape.join(document, schema, true);
        shape
    }

    /// A part of `allOf` lends its fields and not its name.
    fn join(&mut self, document: &'a Value, schema: &'a Value, takes_name: bool) {
        for (keyword, value) in members(schema) {
            match keyword.as_str() {
                "$ref" => {
                    let pointer = value.as_str().unwrap().trim_start_matches('#');
                    if takes_name {
                        self.name = pointer.rsplit('/').next();
                    }
                    self.join(document, document.pointer(pointer).unwrap_or(&Value::Null), false);
                }
                "allOf" => items(value).for_each(|part| self.join(document, part, false)),
                "oneOf" | "anyOf" => items(value).for_each(|branch| self.join(document, branch, takes_name)),
                "type" => {
                    self.types.extend(items(value).chain([value]).filter_map(Value::as_str));
                    self.is_nullable |= self.types.remove("null");
                }
                "properties" => {
                    self.fields.extend(members(value).map(|(name, field)| (name.as_str(), field)))
                }
                "required" => self.required.extend(items(value).filter_map(Value::as_str)),
                other => _ = self.keywords.insert(other, value),
            }
        }
    }

    fn keyword(&self, name: &str) -> &'a Value {
        self.keywords.get(name).copied().unwrap_or(&Value::Null)
    }

    fn is_closed(&self) -> bool {
        self.keyword("additionalProperties") == false
    }
}

pub(super) struct SchemaComparison<'a> {
    released: &'a Value,
    current: &'a Value,
    /// Named schemas are compared once in each direction, which also ends a cycle.
    compared: BTreeSet<(&'a str, Direction)>,
    pub(super) breaks: Vec<String>,
}

impl<'a> SchemaComparison<'a> {
    /// The arguments are whole OpenAPI documents.
    pub(super) fn new(released: &'a Value, current: &'a Value) -> Self {
        Self { released, current, compared: BTreeSet::new(), breaks: Vec::new() }
    }

    pub(super) fn compare(
        &mut self,
        at: &str,
        released: &'a Value,
        current: &'a Value,
        direction: Direction,
    ) {
        let released = Shape::of(self.released, released);
        let current = Shape::of(self.current, current);
        self.note(at, direction, breaks_of_use(&released, &current, direction));

        if released.name.is_some_and(|name| !self.compared.insert((name, direction))) {
            return;
        }
        let at = released.name.unwrap_or(at);
        self.note(at, direction, breaks_of_type(&released, &current));
        self.note(at, direction, breaks_of_words(&released, &current, direction));
        match direction {
            Direction::Request => self.note(at, direction, new_demands(&released, &current)),
            Direction::Response => self.note(at, direction, lost_guarantees(&released, &current)),
        }
        for (name, field) in &released.fields {
            let at = format!("{at}.{name}");
            match current.fields.get(name) {
                Some(current_field) => self.compare(&at, field, current_field, direction),
                None => self.note(&at, direction, vec!["it is gone".to_owned()]),
            }
        }
        for keyword in ["items", "additionalProperties"] {
            if released.keyword(keyword).is_object() {
                self.compare(
                    &format!("{at}[]"),
                    released.keyword(keyword),
                    current.keyword(keyword),
                    direction,
                );
            }
        }
    }

    fn note(&mut self, at: &str, direction: Direction, breaks: Vec<String>) {
        self.breaks.extend(breaks.iter().map(|change| format!("{at} in {direction}: {change}")));
    }
}

/// What may differ between two uses of one named schema.
fn breaks_of_use(released: &Shape, current: &Shape, direction: Direction) -> Vec<String> {
    let mut breaks = Vec::new();
    if let Some(name) = released.name.filter(|_| released.name != current.name) {
        breaks.push(format!("it is no longer a {name}"));
    }
    match (direction, released.is_nullable, current.is_nullable) {
        (Direction::Request, true, false) => breaks.push("null is refused now".to_owned()),
        (Direction::Response, false, true) => breaks.push("it may be null now".to_owned()),
        _ => {}
    }
    let default = released.keyword("default");
    if !default.is_null() && default != current.keyword("default") {
        breaks.push(format!("the default is no longer {default}"));
    }
    breaks
}

fn breaks_of_type(released: &Shape, current: &Shape) -> Vec<String> {
    let mut breaks = Vec::new();
    if released.types != current.types {
        breaks.push(format!("the type {:?} is now {:?}", released.types, current.types));
    }
    let format = released.keyword("format");
    if !format.is_null() && format != current.keyword("format") {
        breaks.push(format!("the format is no longer {format}"));
    }
    breaks
}

/// A released client refuses a word that it does not know, so a response's list of words is fixed.
fn breaks_of_words(released: &Shape, current: &Shape, direction: Direction) -> Vec<String> {
    let lacking = |words: &[Value], among: &[Value], change: &str| -> Vec<String> {
        let absent = words.iter().filter(|word| !among.contains(word));
        absent.map(|word| format!("the word {word} is {change}")).collect()
    };
    match (released.keyword("enum").as_array(), current.keyword("enum").as_array(), direction) {
        (Some(before), Some(now), Direction::Request) => lacking(before, now, "gone"),
        (Some(before), Some(now), Direction::Response) => {
            [lacking(before, now, "gone"), lacking(now, before, "new")].concat()
        }
        (None, Some(_), Direction::Request) => vec!["only some words are taken now".to_owned()],
        (Some(_), None, Direction::Response) => vec!["it may be any word now".to_owned()],
        _ => Vec::new(),
    }
}

fn new_demands(released: &Shape, current: &Shape) -> Vec<String> {
    let newly_required = current.required.difference(&released.required);
    let mut breaks: Vec<_> = newly_required.map(|field| format!("{field} is required now")).collect();
    if current.is_closed() && !released.is_closed() {
        breaks.push("unknown fields are refused now".to_owned());
    }
    let bound = |shape: &Shape, keyword, absent| shape.keyword(keyword).as_f64().unwrap_or(absent);
    let is_lowered = |keyword| bound(current, keyword, f64::MAX) < bound(released, keyword, f64::MAX);
    let is_raised = |keyword| bound(current, keyword, f64::MIN) > bound(released, keyword, f64::MIN);
    let lowered = UPPER_BOUNDS.into_iter().filter(|keyword| is_lowered(*keyword));
    let raised = LOWER_BOUNDS.into_iter().filter(|keyword| is_raised(*keyword));
    for keyword in lowered.chain(raised) {
        breaks.push(format!("the {keyword} is {} now", current.keyword(keyword)));
    }
    breaks
}

fn lost_guarantees(released: &Shape, current: &Shape) -> Vec<String> {
    let optional = released.required.difference(&current.required);
    let still_there = optional.filter(|field| current.fields.contains_key(*field));
    still_there.map(|field| format!("{field} may be absent now")).collect()
}
