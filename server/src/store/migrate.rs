//! Brings the database's tables up to this release.

use anyhow::anyhow;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{Connection, SqlSafeStr};

use super::connection::Store;
use super::error::{OpenError, is_transient};

/// The first with `xid8`.
pub(crate) const OLDEST_POSTGRES: u32 = 13;

/// The version, description and text of each file in `migrations/`.
const MIGRATIONS: [(i64, &str, &str); 5] = [
    (1, "inventory", include_str!("../../migrations/0001_inventory.sql")),
    (2, "import source", include_str!("../../migrations/0002_import_source.sql")),
    (3, "access and history", include_str!("../../migrations/0003_access_and_history.sql")),
    (4, "fleet life", include_str!("../../migrations/0004_fleet_life.sql")),
    (5, "artifacts", include_str!("../../migrations/0005_artifacts.sql")),
];

fn migrator() -> Migrator {
    let outside_transaction = false;
    let migrations = MIGRATIONS.map(|(version, description, sql)| {
        Migration::new(
            version,
            description.into(),
            MigrationType::Simple,
            sql.into_sql_str(),
            outside_transaction,
        )
    });
    Migrator::with_migrations(migrations.into())
}

impl Store {
    /// Applies the migrations that the database lacks. sqlx holds a lock meanwhile, so replicas can start together.
    pub(crate) async fn migrate(&self) -> Result<(), OpenError> {
        let mut connection = self.connect().await.map_err(|error| at_start("connect to Postgres", error))?;
        let major = connection.server_version_num().unwrap_or(u32::MAX) / 10_000;
        if major < OLDEST_POSTGRES {
            let too_old = anyhow!("Postgres {major} is too old; gpufleet needs {OLDEST_POSTGRES} or later");
            return Err(OpenError::Fatal(too_old));
        }
        self.ensure_own_session(&mut connection).await?;
        sqlx::query("SET client_min_messages = warning").execute(&mut connection).await?;
        migrator().run_direct(None, &mut connection, false).await.map_err(migration_failure)?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_has_every_file_of_the_folder() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations");
        let files = sqlx::migrate::resolve_blocking(&folder).unwrap();
        let describe =
            |step: &Migration| (step.version, step.description.clone(), step.checksum.clone(), step.no_tx);
        let in_folder: Vec<_> = files.iter().map(|(migration, _)| describe(migration)).collect();
        assert_eq!(migrator().iter().map(describe).collect::<Vec<_>>(), in_folder);
    }
}
