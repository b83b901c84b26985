//! What a page shows, all of which is in its query string.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::Params;

/// The parameters that make a page one of an imagined fleet.
pub(super) const WHAT_IF: [&str; 7] =
    ["assume_driver", "assume_on", "add_gpu", "add_driver", "add_arch", "add_labels", "drop"];

/// The parameters that have a value. A form also sends those that were left empty.
#[derive(Clone, Default)]
pub(super) struct PageQuery(BTreeMap<String, String>);

impl PageQuery {
    pub(super) fn parse(query: &str) -> ApiResult<Self> {
        let mut params = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let value = value.trim();
            if value.is_empty() {
                continue;
            }
            let earlier = params.0.insert(name.to_string(), value.to_owned());
            if earlier.is_some() {
                return Err(ApiError::invalid_query(format!("Query parameter {name} is given twice")));
            }
        }
        Ok(params)
    }

    /// The parameters of a query, each in its usual spelling.
    pub(super) fn of(query: &impl Serialize) -> Self {
        let text = serde_urlencoded::to_string(query).unwrap_or_default();
        Self::parse(&text).unwrap_or_default()
    }

    /// Empty if it is not set.
    pub(super) fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// An empty value unsets it.
    pub(super) fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut params = self.clone();
        params.0.insert(name.to_owned(), value.to_string());
        params.0.retain(|_, value| !value.is_empty());
        params
    }

    pub(super) fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub(super) fn only(&self, names: &[&str]) -> Self {
        self.kept(|name| names.contains(&name))
    }

    pub(super) fn without(&self, names: &[&str]) -> Self {
        self.kept(|name| !names.contains(&name))
    }

    fn kept(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        let mut params = self.clone();
        params.0.retain(|name, _| is_kept(name));
        params
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// As a route of the API would read it.
    pub(super) fn read<T: DeserializeOwned>(&self) -> ApiResult<T> {
        let Params(query) = Params::parse(&self.encoded())?;
        Ok(query)
    }

    fn encoded(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }
}

/// With its `?`, or nothing. It has no character that a shell reads within double quotes.
impl Display for PageQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return Ok(());
        }
        write!(f, "?{}", self.encoded())
    }
}
