//! Why the store did not do what it was asked.

use gpufleet_compat::{Labels, NodeId, Report};

/// The SQLSTATEs, by their start, of connection faults, deadlocks, lack of resources, starting up or shutting down, a
/// standby that is not promoted yet, a transaction that stood still, and a lock that was not given.
const TRANSIENT_STATES: [&str; 7] = ["08", "40", "53", "57", "25006", "25P03", "55P03"];
const UNDEFINED_TABLE: &str = "42P01";

pub(crate) type StoreResult<T> = Result<T, StoreError>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error(transparent)]
    Postgres(#[from] sqlx::Error),
    #[error("Postgres did not answer")]
    NoAnswer,
    #[error("Postgres refuses the reading of the fleet")]
    FleetUnreadable,
    #[error("labels: with those from other sources, {0} would be over the limit of {max} labels", max = Labels::MAX)]
    TooManyLabels(NodeId),
    #[error("devices: with those that are known, {0} would be over the limit of {max} entries", max = Report::MAX_DEVICES)]
    TooManyDevices(NodeId),
    #[error("id: a node that enrols may have up to 242 characters, and no {reserved}")]
    IdNotClaimable { reserved: &'static str },
    #[error("{count} hosts claim the id {id} already. Give this one another, or retire some.")]
    TooManyClaimants { id: NodeId, count: usize },
    #[error(
        "A server keeps up to {count} artifacts, with {mib} MiB of descriptions in all. Remove some that are not run any more."
    )]
    TooManyArtifacts { count: i64, mib: i64 },
    #[error("This Idempotency-Key made a secret over an hour ago, or one that is revoked. Send a new key.")]
    IdempotencyKeyUsed,
    #[error("a later report of {0} is stored")]
    ReportOutdated(NodeId),
    #[error("the node's key is revoked")]
    KeyRevoked,
}

impl StoreError {
    /// Whether Postgres refused the work in a way that it will refuse it again.
    pub(crate) fn is_lasting_fault(&self) -> bool {
        match self {
            Self::Postgres(error) => !is_transient(error),
            other => matches!(other, Self::FleetUnreadable),
        }
    }

    /// Whether a table or a row is missing, as it is halfway through a restore.
    pub(crate) fn may_be_restore(&self) -> bool {
        match self {
            Self::Postgres(sqlx::Error::Database(refusal)) => {
                refusal.code().is_some_and(|state| state == UNDEFINED_TABLE)
            }
            other => matches!(other, Self::Postgres(sqlx::Error::Protocol(_) | sqlx::Error::RowNotFound)),
        }
    }
}

pub(super) fn is_transient(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => true,
        sqlx::Error::Database(refusal) => {
            let state = refusal.code().unwrap_or_default();
            TRANSIENT_STATES.iter().any(|start| state.starts_with(start))
        }
        _ => false,
    }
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
