//! The parameters that cut a list into pages, for the API and the dashboard alike.

use serde::Deserialize;
use utoipa::IntoParams;

use super::error::{ApiError, ApiResult};
use crate::store::HistoryPage;

pub(super) fn page_size(limit: Option<usize>) -> ApiResult<u16> {
    match limit.unwrap_or(100) {
        size @ 1..=1000 => Ok(size as u16),
        size => Err(ApiError::invalid_query(format!("Query parameter limit: {size} is not from 1 to 1000"))),
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct HistoryQuery {
    /// Only the changes before this one: the `next` of the page before.
    #[param(value_type = Option<String>, pattern = "^[0-9]{1,18}$", example = "4711")]
    cursor: Option<i64>,
    /// The most changes on a page, from 1 to 1,000; 100 by default.
    #[param(minimum = 1, maximum = 1000, example = 100)]
    limit: Option<usize>,
}

impl HistoryQuery {
    pub(super) fn page(&self) -> ApiResult<HistoryPage> {
        Ok(HistoryPage { before: self.cursor.unwrap_or(i64::MAX), limit: page_size(self.limit)? })
    }
}
