//! The request and response types that only HTTP needs and, with the feature `client`, a typed client.

mod access;
mod artifacts;
#[cfg(feature = "client")]
mod client;
mod history;
mod messages;
mod sequence;

pub use access::{Enrolment, NewToken, NodeKey, Role, Token, TokenList};
pub use artifacts::{Artifact, ArtifactChange, ArtifactHistory, ArtifactImage, ArtifactPage, PlaceRequest};
#[cfg(feature = "client")]
pub use client::{Client, ClientError, ClientSettings, ServerUrl};
pub use history::{NodeChange, NodeHistory, PlanChange, PlanHistory};
pub use messages::{
    Health, Heartbeat, Imported, LabelPatch, NodePage, ProblemDocument, Prune, Pruned, Receipt,
};
pub use sequence::Sequence;

/// The response header that gives an answer's age in seconds, while the server is without its database.
pub const STALE_HEADER: &str = "gpufleet-stale";

/// The request header with which a change that is sent again gets the first answer, and changes nothing.
pub const IDEMPOTENCY_HEADER: &str = "idempotency-key";
