//! Selectors in Kubernetes' syntax, over labels and over facts of the hardware.

mod fact;
mod parse;

use std::cmp::Ordering;
use std::fmt::{self, Display};

use itertools::Itertools;

pub(crate) use self::fact::{Fact, Facts};
use crate::gpu::{Numbers, numbers};
use crate::node::{LabelKey, LabelValue, Labels};
use crate::value::{NodeId, text_value};

/// Chooses nodes: `pool=train,zone in (a,b),!spot`. The empty selector chooses all.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selector(pub(crate) Vec<Requirement>);

text_value!(
    Selector,
    "Kubernetes' selector syntax (`=`, `!=`, `in`, `notin`, `key`, `!key`, and `<`, `<=`, `>`, `>=` for numbers \
     and versions) over labels and the keys `id`, `gpu.capability`, `gpu.name`, `gpu.vendor`, `driver.version`, \
     `driver.cuda` and `host.arch`. Values may be quoted. A `gpu.` key matches on any device.",
    "pool=train"
);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Requirement {
    pub(crate) key: SelectorKey,
    pub(crate) condition: Condition,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum SelectorKey {
    Id,
    Label(LabelKey),
    Fact(Fact),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Condition {
    Exists,
    Absent,
    In(Vec<String>),
    /// The exact opposite of `In`, so that the two split a fleet.
    NotIn(Vec<String>),
    Compare {
        order: Ordering,
        or_equal: bool,
        bound: Numbers,
    },
}

/// The labels that a selector asks about.
pub fn selected_label_keys(selector: &Selector) -> impl Iterator<Item = &LabelKey> {
    selector.0.iter().filter_map(|requirement| match &requirement.key {
        SelectorKey::Label(key) => Some(key),
        _ => None,
    })
}

impl Selector {
    /// Chooses the nodes that have this label.
    pub fn of_label(key: &LabelKey, value: &LabelValue) -> Self {
        Self(vec![Requirement {
            key: SelectorKey::Label(key.clone()),
            condition: Condition::In(vec![value.to_string()]),
        }])
    }

    /// Chooses the nodes that both choose.
    #[doc(hidden)]
    pub fn and(mut self, other: &Self) -> Self {
        self.0.extend(other.0.iter().cloned());
        self
    }

    /// Whether it chooses every node.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Only its requirements on labels and ids.
    pub(crate) fn without_facts(&self) -> Self {
        Self(
            self.0
                .iter()
                .filter(|requirement| !matches!(requirement.key, SelectorKey::Fact(_)))
                .cloned()
                .collect(),
        )
    }

    /// Whether it chooses one node.
    pub(crate) fn accepts(&self, id: &NodeId, labels: &Labels, facts: &Facts) -> bool {
        self.0.iter().all(|requirement| match &requirement.key {
            SelectorKey::Id => requirement.accepts([id.as_str()]),
            SelectorKey::Label(key) => requirement.accepts(labels.get(key.as_str()).map(LabelValue::as_str)),
            SelectorKey::Fact(fact) => requirement.accepts(facts.values(*fact)),
        })
    }

    /// The requirements that all nodes of a class meet or fail alike.
    pub(crate) fn accepts_facts(&self, facts: &Facts) -> bool {
        self.0.iter().all(|requirement| match requirement.key {
            SelectorKey::Fact(fact) => requirement.accepts(facts.values(fact)),
            _ => true,
        })
    }

    #[inline]
    pub(crate) fn accepts_id(&self, id: &NodeId) -> bool {
        self.0.iter().all(|requirement| {
            !matches!(requirement.key, SelectorKey::Id) || requirement.accepts([id.as_str()])
        })
    }
}

impl Requirement {
    /// Whether a node with these values for the key meets it.
    pub(crate) fn accepts<'a>(&self, values: impl IntoIterator<Item = &'a str>) -> bool {
        let mut values = values.into_iter();
        let listed = |list: &[String], value| list.iter().any(|wanted| self.equals(value, wanted));
        match &self.condition {
            Condition::Exists => values.next().is_some(),
            Condition::Absent => values.next().is_none(),
            Condition::In(list) => values.any(|value| listed(list, value)),
            Condition::NotIn(list) => !values.any(|value| listed(list, value)),
            Condition::Compare { order, or_equal, bound } => values
                .filter_map(|value| self.compare(value, bound))
                .any(|found| found == *order || (*or_equal && found.is_eq())),
        }
    }

    /// By number, except that a driver is compared only as far as `bound` goes: 535.183.01 equals the branch 535.
    fn compare(&self, value: &str, bound: &[u32]) -> Option<Ordering> {
        let mut value = numbers(value)?;
        let mut bound = Numbers::from(bound);
        let is_driver = self.key == SelectorKey::Fact(Fact::DriverVersion);
        let length = if is_driver { bound.len() } else { bound.len().max(value.len()) };
        value.resize(length, 0);
        bound.resize(length, 0);
        Some(value.cmp(&bound))
    }

    fn equals(&self, value: &str, wanted: &str) -> bool {
        match self.key {
            SelectorKey::Fact(Fact::DriverVersion) => {
                numbers(wanted).and_then(|wanted| self.compare(value, &wanted)) == Some(Ordering::Equal)
            }
            SelectorKey::Fact(Fact::GpuName) => value.eq_ignore_ascii_case(wanted),
            _ => value == wanted,
        }
    }
}

fn quoted(value: &str) -> String {
    if !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || "._-:/".contains(c)) {
        value.to_owned()
    } else {
        format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
    }
}

impl Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = match &self.key {
            SelectorKey::Id => "id",
            SelectorKey::Label(key) => key.as_str(),
            SelectorKey::Fact(fact) => fact.key(),
        };
        let list = |values: &[String]| values.iter().map(|value| quoted(value)).join(",");
        match &self.condition {
            Condition::Exists => f.write_str(key),
            Condition::Absent => write!(f, "!{key}"),
            Condition::In(values) if values.len() == 1 => write!(f, "{key}={}", list(values)),
            Condition::In(values) => write!(f, "{key} in ({})", list(values)),
            Condition::NotIn(values) if values.len() == 1 => write!(f, "{key}!={}", list(values)),
            Condition::NotIn(values) => write!(f, "{key} notin ({})", list(values)),
            Condition::Compare { order, or_equal, bound } => {
                let sign = if order.is_lt() { "<" } else { ">" };
                write!(f, "{key}{sign}{}{}", if *or_equal { "=" } else { "" }, bound.iter().join("."))
            }
        }
    }
}

impl Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().join(","))
    }
}
