//! Brings the database's tables up to this release.

use anyhow::anyhow;
use sqlx::Connection;
use sqlx::migrate::MigrateError;

use super::connection::Store;
use super::error::OpenError;

/// The first with `xid8`.
pub(crate) const OLDEST_POSTGRES: u32 = 13;
/// The SQLSTATE classes of connection faults, lack of resources, and starting up or shutting down.
const TRANSIENT_CLASSES: [&str; 3] = ["08", "53", "57"];

impl Store {
    /// Applies the migrations that the database lacks. sqlx holds a lock meanwhile, so replicas can start together.
    pub(crate) async fn migrate(&self) -> Result<(), OpenError> {
        let mut connection = self.connect().await.map_err(|error| at_start("connect to Postgres", error))?;
        let major = connection.server_version_num().unwrap_or(u32::MAX) / 10_000;
        if major < OLDEST_POSTGRES {
            let too_old = anyhow!("Postgres {major} is too old; gpufleet needs {OLDEST_POSTGRES} or later");
            return Err(OpenError::Fatal(too_old));
        }
        sqlx::query("SET client_min_messages = warning").execute(&mut connection).await?;
        sqlx::migrate!().run_direct(None, &mut connection, false).await.map_err(migration_failure)?;
        Ok(connection.close().await?)
    }
}

fn migration_failure(error: MigrateError) -> OpenError {
    match error {
        MigrateError::VersionMissing(_) => {
            OpenError::Fatal(anyhow!("the database is from a newer gpufleet; upgrade this server"))
        }
        MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => {
            at_start("migrate the database", error)
        }
        error => OpenError::Fatal(anyhow!("cannot migrate the database: {error}")),
    }
}

/// At the start, a Postgres that answers and refuses, as for a wrong password, is a mistake in the settings.
fn at_start(doing: &str, error: sqlx::Error) -> OpenError {
    if is_transient(&error) { error.into() } else { OpenError::Fatal(anyhow!("cannot {doing}: {error}")) }
}

fn is_transient(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Io(_) => true,
        sqlx::Error::Database(refusal) => {
            let state = refusal.code().unwrap_or_default();
            TRANSIENT_CLASSES.iter().any(|class| state.starts_with(class))
        }
        _ => false,
    }
}
