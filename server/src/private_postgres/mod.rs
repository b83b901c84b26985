//! A private Postgres, run from the machine's own binaries: durable, and reachable only through a socket inside its
//! 0700 data directory.

mod binaries;
mod data_dir;
mod parent_death;
mod supervisor;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::bail;
use backon::{ConstantBuilder, Retryable};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, Connection};

use self::data_dir::{DataDir, ROLE};
use self::supervisor::{PORT, Supervisor};

/// Long enough for crash recovery on a slow disk.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const CONNECT_INTERVAL: Duration = Duration::from_millis(25);

/// Stops Postgres when dropped.
pub(crate) struct PrivatePostgres {
    supervisor: Supervisor,
    cluster: File,
    data_dir: DataDir,
}

impl PrivatePostgres {
    pub(crate) async fn start(path: Option<PathBuf>) -> anyhow::Result<Self> {
        let data_dir = DataDir::lock(path)?;
        let bin = binaries::find(data_dir.major()?)?;
        data_dir.initialize(&bin)?;

        let mut command = data_dir.command(&bin.join("postgres"));
        command.arg("-D").arg(data_dir.cluster()).args(["-p", &PORT.to_string()]);
        for setting in ["listen_addresses=", "unix_socket_directories=.", "fsync=on", "log_checkpoints=off"] {
            command.args(["-c", setting]);
        }
        command.stderr(data_dir.open_log()?);
        let postgres = Self {
            supervisor: Supervisor::start(command, data_dir.cluster())?,
            cluster: File::open(data_dir.cluster())?,
            data_dir,
        };
        postgres.wait_until_ready().await?;
        tracing::info!("private Postgres is running in {}", postgres.data_dir.cluster().display());
        Ok(postgres)
    }

    pub(crate) fn connect_options(&self) -> PgConnectOptions {
        // A socket's path must stay under about 100 bytes. Through the open directory it does, however deep that is.
        let socket_dir = format!("/proc/self/fd/{}", self.cluster.as_raw_fd());
        let options = PgConnectOptions::new_without_pgpass().socket(socket_dir).port(PORT);
        options.username(ROLE).database("postgres").ssl_mode(PgSslMode::Disable)
    }

    async fn wait_until_ready(&self) -> anyhow::Result<()> {
        let began = Instant::now();
        let options = self.connect_options();
        let connect = || options.connect();
        let backoff = ConstantBuilder::new().with_delay(CONNECT_INTERVAL).without_max_times();
        let may_still_start =
            |_: &sqlx::Error| began.elapsed() <= START_TIMEOUT && !self.supervisor.keeps_failing();
        match connect.retry(backoff).sleep(tokio::time::sleep).when(may_still_start).await {
            Ok(connection) => Ok(connection.close().await?),
            Err(error) => {
                let log = self.data_dir.log();
                let last_error = self.data_dir.last_logged_error();
                bail!("Postgres did not start ({error}); {} says: {last_error}", log.display())
            }
        }
    }
}
