//! A method for each route.

use gpufleet_compat::internal::ServedNode;
use gpufleet_compat::{
    ArtifactName, Check, CheckQuery, CheckRequest, Impact, Inventory, LabelKey, Libraries, LibraryQuery,
    Node, NodeFilter, NodeId, Placement, Plan, PlanQuery, Prebuilt, Problems, Report, Selector, SuggestQuery,
    Suggestion, Text, WhatIf,
};
use reqwest::{Method, StatusCode};
use serde::Deserialize;

use super::error::ClientError;
use super::transport::Client;
use crate::access::{Enrolment, NewToken, NodeKey, Token, TokenList};
use crate::artifacts::{Artifact, ArtifactHistory, ArtifactPage, PlaceRequest};
use crate::history::{NodeHistory, PlanHistory};
use crate::messages::{Heartbeat, Imported, LabelPatch, NodePage, Prune, Pruned, Receipt};
use crate::sequence::Sequence;

/// A [`NodePage`] from a server that may be newer than this client.
#[derive(Deserialize)]
struct ServedPage {
    items: Vec<ServedNode>,
    next: Option<NodeId>,
}

impl Client {
    /// Creates a token.
    pub fn create_token(&self, new: &NewToken) -> Result<Token, ClientError> {
        self.call(Method::POST, &["tokens"], |request| request.json(new))
    }

    /// All tokens, without their secrets.
    pub fn tokens(&self) -> Result<TokenList, ClientError> {
        self.call(Method::GET, &["tokens"], |request| request)
    }

    /// Revokes a token.
    pub fn revoke_token(&self, id: i64) -> Result<(), ClientError> {
        self.call(Method::DELETE, &["tokens", &id.to_string()], |request| request)
    }

    /// Trades the client's enrolment token for a node's key.
    pub fn enrol(&self, id: &NodeId) -> Result<NodeKey, ClientError> {
        self.call_until_answered(Method::POST, &["enrol"], |request| {
            request.json(&Enrolment { id: id.clone() })
        })
    }

    /// One page of a node's changes, newest first.
    pub fn node_history(&self, id: &NodeId, cursor: Option<&str>) -> Result<NodeHistory, ClientError> {
        self.call(Method::GET, &["nodes", id.as_str(), "history"], |request| {
            request.query(&[("cursor", cursor)])
        })
    }

    /// One page of the default plan's changes, newest first.
    pub fn plan_history(&self, cursor: Option<&str>) -> Result<PlanHistory, ClientError> {
        self.call(Method::GET, &["fleet", "history"], |request| request.query(&[("cursor", cursor)]))
    }

    /// Stores a node's report, unless a later one of its sequence is stored.
    pub fn report_in_sequence(
        &self,
        id: &NodeId,
        report: &Report,
        sequence: &Sequence,
    ) -> Result<Receipt, ClientError> {
        self.call(Method::PUT, &["nodes", id.as_str()], |request| {
            request.header(Sequence::HEADER, sequence.to_string()).json(report)
        })
    }

    /// Stores a node's report.
    pub fn report(&self, id: &NodeId, report: &Report) -> Result<Receipt, ClientError> {
        self.call(Method::PUT, &["nodes", id.as_str()], |request| request.json(report))
    }

    /// Says that the node is unchanged since `receipt`. False if the server wants the report again.
    pub fn heartbeat(&self, id: &NodeId, receipt: &Receipt) -> Result<bool, ClientError> {
        let heartbeat = Heartbeat { digest: receipt.digest.clone() };
        let path = ["nodes", id.as_str(), "heartbeat"];
        let result = self.call(Method::POST, &path, |request| request.json(&heartbeat));
        match result {
            Ok(()) => Ok(true),
            Err(ClientError::Refused(problem)) if problem.status == StatusCode::CONFLICT => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// One node.
    pub fn node(&self, id: &NodeId) -> Result<Node, ClientError> {
        let ServedNode(node) = self.call(Method::GET, &["nodes", id.as_str()], |request| request)?;
        Ok(node)
    }

    /// One page of nodes.
    pub fn nodes(&self, filter: &NodeFilter) -> Result<NodePage, ClientError> {
        let page: ServedPage = self.call(Method::GET, &["nodes"], |request| request.query(filter))?;
        let items = page.items.into_iter().map(|ServedNode(node)| node).collect();
        Ok(NodePage { items, next: page.next })
    }

    /// Changes a node's labels.
    pub fn label(&self, id: &NodeId, patch: &LabelPatch) -> Result<Node, ClientError> {
        let ServedNode(node) =
            self.call(Method::PATCH, &["nodes", id.as_str()], |request| request.json(patch))?;
        Ok(node)
    }

    /// Retires a node.
    pub fn retire(&self, id: &NodeId) -> Result<(), ClientError> {
        self.call(Method::DELETE, &["nodes", id.as_str()], |request| request)
    }

    /// The fleet's library floors and safe CUDA version.
    pub fn libraries(&self, query: &LibraryQuery) -> Result<Libraries, ClientError> {
        self.call(Method::GET, &["fleet", "libraries"], |request| request.query(query))
    }

    /// What needs attention on the nodes that `selector` chooses.
    pub fn problems(&self, selector: Option<&Selector>) -> Result<Problems, ClientError> {
        self.call(Method::GET, &["fleet", "problems"], |request| request.query(&[("selector", selector)]))
    }

    /// Stores a batch of nodes, all or nothing. `source` names what they were read from, for [`Self::prune`].
    pub fn import(&self, batch: &Inventory, source: Option<&Text>) -> Result<Imported, ClientError> {
        self.call(Method::POST, &["nodes", "import"], |request| {
            request.query(&[("source", source)]).json(batch)
        })
    }

    /// Retires the imported nodes that their source no longer lists.
    pub fn prune(&self, prune: &Prune) -> Result<Pruned, ClientError> {
        self.call(Method::POST, &["nodes", "import", "prune"], |request| request.json(prune))
    }

    /// The plan for the stored fleet.
    pub fn plan(&self, query: &PlanQuery) -> Result<Plan, ClientError> {
        self.call(Method::GET, &["fleet", "targets"], |request| request.query(query))
    }

    /// The plan for an imagined fleet.
    pub fn plan_what_if(&self, query: &PlanQuery, change: &WhatIf) -> Result<Plan, ClientError> {
        self.call(Method::POST, &["fleet", "targets"], |request| request.query(query).json(change))
    }

    /// Which build of `package` suits the stored fleet.
    pub fn suggest(&self, package: Prebuilt, query: &SuggestQuery) -> Result<Suggestion, ClientError> {
        self.call(Method::GET, &["fleet", "suggest", &package.to_string()], |request| request.query(query))
    }

    /// Which build of `package` suits an imagined fleet.
    pub fn suggest_what_if(
        &self,
        package: Prebuilt,
        query: &SuggestQuery,
        change: &WhatIf,
    ) -> Result<Suggestion, ClientError> {
        let path = ["fleet", "suggest", &package.to_string()];
        self.call(Method::POST, &path, |request| request.query(query).json(change))
    }

    /// Whether what `subject` describes will load on the stored fleet.
    pub fn check(&self, query: &CheckQuery, subject: &CheckRequest) -> Result<Check, ClientError> {
        self.call(Method::POST, &["fleet", "check"], |request| request.query(query).json(subject))
    }

    /// Stores what `subject` describes, or replaces the artifact of that name, and checks it.
    pub fn add_artifact(
        &self,
        name: &ArtifactName,
        query: &CheckQuery,
        subject: &CheckRequest,
    ) -> Result<Artifact, ClientError> {
        self.call(Method::PUT, &["artifacts", name.as_str()], |request| request.query(query).json(subject))
    }

    /// One page of artifacts, without their checks.
    pub fn artifacts(&self, cursor: Option<&ArtifactName>) -> Result<ArtifactPage, ClientError> {
        self.call(Method::GET, &["artifacts"], |request| {
            request.query(&[("cursor", cursor)]).query(&[("limit", 1000)])
        })
    }

    /// One artifact with its check, which counts the nodes of each value of the label `by`.
    pub fn artifact(&self, name: &ArtifactName, by: Option<&LabelKey>) -> Result<Artifact, ClientError> {
        self.call(Method::GET, &["artifacts", name.as_str()], |request| request.query(&[("by", by)]))
    }

    /// Removes an artifact. Its history stays.
    pub fn remove_artifact(&self, name: &ArtifactName) -> Result<(), ClientError> {
        self.call(Method::DELETE, &["artifacts", name.as_str()], |request| request)
    }

    /// One page of an artifact's changes, newest first.
    pub fn artifact_history(
        &self,
        name: &ArtifactName,
        cursor: Option<&str>,
    ) -> Result<ArtifactHistory, ClientError> {
        self.call(Method::GET, &["artifacts", name.as_str(), "history"], |request| {
            request.query(&[("cursor", cursor)])
        })
    }

    /// What a change of the fleet would do to the artifacts.
    pub fn impact(&self, change: &WhatIf) -> Result<Impact, ClientError> {
        self.call(Method::POST, &["fleet", "impact"], |request| request.json(change))
    }

    /// The nodes that a job may run on, in a scheduler's form.
    pub fn place(&self, query: &CheckQuery, subject: &PlaceRequest) -> Result<Placement, ClientError> {
        self.call(Method::POST, &["fleet", "place"], |request| request.query(query).json(subject))
    }
}
