//! One request for a page: that it may be shown, what it asks for, and the way from it to the other pages.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::Uri;
use axum::http::request::Parts;
use gpufleet_compat::{ArtifactName, Finding, NodeId, NodeSet};

use super::page_query::{PageQuery, WHAT_IF};
use crate::http::app::App;
use crate::http::error::{ApiError, ApiResult};

pub(super) struct Visit {
    pub(super) links: Links,
    pub(super) params: PageQuery,
    pub(super) has_tokens: bool,
    pub(super) is_stale: bool,
    /// Those of the server itself.
    pub(super) warnings: Vec<Finding>,
}

impl Visit {
    /// The parameters that go along to other pages.
    pub(super) fn scope(&self) -> PageQuery {
        self.params.only(&["selector"])
    }

    /// The list of nodes, within this page's selector and narrowed by one more parameter.
    pub(super) fn nodes_where(&self, name: &str, value: impl ToString) -> String {
        self.links.node_list(&self.scope().with(name, value))
    }
}

impl FromRequestParts<Arc<App>> for Visit {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        app.authenticator.admit_visitor(&parts.headers, None).await?;
        Ok(Self {
            links: Links::from(&parts.uri),
            params: PageQuery::parse(parts.uri.query().unwrap_or_default())?,
            has_tokens: app.authenticator.requires_tokens(),
            warnings: app.warnings(),
            is_stale: app.snapshot.stale_for().is_some(),
        })
    }
}

/// Every link is relative, so that the pages work under a proxy's path too.
#[derive(Clone)]
pub(super) struct Links {
    root: String,
    /// The parameters with which `/ui/count` gets the answer that the page's counts are from.
    question: PageQuery,
}

impl From<&Uri> for Links {
    fn from(uri: &Uri) -> Self {
        let root = match uri.path().matches('/').count() {
            0 | 1 => "./".to_owned(),
            slashes => "../".repeat(slashes - 1),
        };
        Self { root, question: PageQuery::default() }
    }
}

impl Links {
    pub(super) fn for_counts_of(&self, question: PageQuery) -> Self {
        Self { root: self.root.clone(), question }
    }

    /// Selectors and nodes' own pages are about the real fleet, so they cannot show such counts.
    pub(super) fn is_imagined(&self) -> bool {
        !self.question.only(&WHAT_IF).is_empty()
    }

    pub(super) fn root(&self) -> &str {
        &self.root
    }

    pub(super) fn to(&self, path: &str) -> String {
        format!("{}{path}", self.root)
    }

    pub(super) fn overview(&self, params: &PageQuery) -> String {
        format!("{}{params}", self.root)
    }

    pub(super) fn node_list(&self, params: &PageQuery) -> String {
        format!("{}ui/nodes{params}", self.root)
    }

    pub(super) fn selected(&self, selector: impl ToString) -> String {
        self.node_list(&PageQuery::default().with("selector", selector))
    }

    pub(super) fn node(&self, id: &NodeId) -> String {
        format!("{}ui/nodes/{id}", self.root)
    }

    pub(super) fn artifact_list(&self, params: &PageQuery) -> String {
        format!("{}ui/artifacts{params}", self.root)
    }

    pub(super) fn artifact(&self, name: &ArtifactName, params: &PageQuery) -> String {
        format!("{}ui/artifacts/{name}{params}", self.root)
    }

    pub(super) fn count(&self, params: &PageQuery) -> String {
        format!("{}ui/count{params}", self.root)
    }

    /// The page that shows exactly these nodes. `None` for an empty set, and for one that was read from a history.
    pub(super) fn nodes(&self, nodes: &NodeSet) -> Option<String> {
        let is_real = !self.is_imagined();
        match (&nodes.sample[..], &nodes.selector) {
            ([], _) => None,
            ([id], _) if is_real => Some(self.node(id)),
            (_, Some(selector)) if is_real => Some(self.selected(selector)),
            _ => Some(self.count(&self.question.with("key", nodes.key()?))),
        }
    }
}
