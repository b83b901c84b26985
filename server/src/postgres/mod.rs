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

use anyhow::{Context, bail};
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use self::data_dir::DataDir;
use self::supervisor::Supervisor;

const ROLE: &str = "gpufleet";
/// Only names the socket.
const PORT: u16 = 5432;
/// Long enough for crash recovery on a slow disk.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// A predecessor that is still shutting down makes the first starts fail; a real fault makes all fail.
const MAX_FAILED_STARTS: u32 = 50;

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
        let log = File::options().create(true).append(true).open(data_dir.log());
        command.stderr(log.with_context(|| format!("cannot write {}", data_dir.log().display()))?);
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
        loop {
            match self.connect_options().connect().await {
                Ok(connection) => return Ok(sqlx::Connection::close(connection).await?),
                Err(error)
                    if began.elapsed() > START_TIMEOUT || self.supervisor.exits() > MAX_FAILED_STARTS =>
                {
                    let log = std::fs::read(self.data_dir.log()).unwrap_or_default();
                    let log = String::from_utf8_lossy(&log);
                    let last = log.lines().rfind(|line| !line.contains("LOG:")).unwrap_or_default();
                    bail!("Postgres did not start ({error}); {} says: {last}", self.data_dir.log().display());
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(25)).await,
            }
        }
    }
}
