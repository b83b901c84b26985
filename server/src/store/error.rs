//! Why the store did not do what it was asked.

use gpufleet_compat::{Labels, NodeId, Report};

pub(crate) type StoreResult<T> = Result<T, StoreError>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error(transparent)]
    Postgres(#[from] sqlx::Error),
    #[error("Postgres did not answer")]
    NoAnswer,
    #[error("labels: with those from other sources, {0} would be over the limit of {max} labels", max = Labels::MAX)]
    TooManyLabels(NodeId),
    #[error("devices: with those that are known, {0} would be over the limit of {max} entries", max = Report::MAX_DEVICES)]
    TooManyDevices(NodeId),
    #[error("id: a node that enrols may have up to 242 characters, and no {reserved}")]
    IdNotClaimable { reserved: &'static str },
    #[error("{max} hosts claim the id {id} already. Give this one another, or retire some.")]
    TooManyClaimants { id: NodeId, max: u8 },
    #[error("a later report of {0} is stored")]
    ReportOutdated(NodeId),
    #[error("the node's key is revoked")]
    KeyRevoked,
}

/// Why the database cannot be followed.
pub(crate) enum OpenError {
    /// Worth trying again.
    Transient(StoreError),
    Fatal(anyhow::Error),
}

impl From<StoreError> for OpenError {
    fn from(error: StoreError) -> Self {
        Self::Transient(error)
    }
}

impl From<sqlx::Error> for OpenError {
    fn from(error: sqlx::Error) -> Self {
        Self::Transient(error.into())
    }
}
