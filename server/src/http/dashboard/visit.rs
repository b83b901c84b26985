//! One request for a page: that it may be shown, what it asks for, and the way from it to the other pages.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::Uri;
use axum::http::request::Parts;
use gpufleet_compat::{ArtifactName, Finding, NodeId, NodeSet};

use super::page_query::PageQuery;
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

    pub(super) fn of_imagined_fleet(mut self) -> Self {
        self.links.is_imagined = true;
        self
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
    /// The lists of nodes show the real fleet, so the page's counts do not lead there.
    pub(super) is_imagined: bool,
}

impl From<&Uri> for Links {
    fn from(uri: &Uri) -> Self {
        let root = match uri.path().matches('/').count() {
            0 | 1 => "./".to_owned(),
            slashes => "../".repeat(slashes - 1),
        };
        Self { root, is_imagined: false }
    }
}

impl Links {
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

    /// `None` where no selector lists exactly these nodes.
    pub(super) fn nodes(&self, nodes: &NodeSet) -> Option<String> {
        match &nodes.sample[..] {
            _ if self.is_imagined => None,
            [id] => Some(self.node(id)),
            _ => nodes.selector.as_ref().map(|selector| self.selected(selector)),
        }
    }
}
