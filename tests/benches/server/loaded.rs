//! A server with a simulated fleet.

use std::fs::File;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::ensure;
use gpufleet_simulator::{Connection, Simulator, Variety};
use nix::sys::signal::{Signal, kill};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::measure::{number_after, output};

pub(crate) const ADMIN: &str = "benchmark";

pub(crate) struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM).ok();
        self.0.wait().ok();
    }
}

pub(crate) fn free_address() -> anyhow::Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

/// Under /tmp and open to all, so that Postgres and nginx can enter it when this runs as root.
pub(crate) fn scratch() -> anyhow::Result<TempDir> {
    let folder = tempfile::tempdir_in("/tmp")?;
    std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    Ok(folder)
}

pub(crate) async fn launch(
    command: &mut Command,
    address: SocketAddr,
    path: &str,
) -> anyhow::Result<Process> {
    let (process, began) = (Process(command.spawn()?), Instant::now());
    let ask = async || {
        anyhow::Ok(Connection::open(address).await?.send(&format!("GET {path}"), "", "", "").await?.0)
    };
    while ask().await.ok() != Some(200) {
        ensure!(began.elapsed() < Duration::from_mins(5), "{command:?} did not start");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(process)
}

pub(crate) struct LoadedServer {
    pub(crate) process: Process,
    pub(crate) address: SocketAddr,
    pub(crate) read_token: String,
    pub(crate) data: TempDir,
}

impl LoadedServer {
    pub(crate) async fn launch(data: &Path, address: SocketAddr) -> anyhow::Result<Process> {
        let mut server =
            Command::new(Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("release/gpufleet-server"));
        server.args(["--listen", &address.to_string(), "--admin-token", ADMIN, "--data-dir"]).arg(data);
        launch(
            server.env_remove("DATABASE_URL").stderr(File::create(data.join("server.log"))?),
            address,
            "/readyz",
        )
        .await
    }

    pub(crate) async fn with_fleet(variety: Variety, nodes: u64) -> anyhow::Result<(Self, Simulator)> {
        let (data, address) = (scratch()?, free_address()?);
        let process = Self::launch(data.path(), address).await?;
        let mut connection = Connection::open(address).await?;
        let read_token = connection.ask("POST /tokens", ADMIN, "", r#"{"role": "read"}"#, "token").await?;
        let fleet = Simulator::start(address, Some(ADMIN), 1, variety, nodes).await?;
        Ok((Self { process, address, read_token, data }, fleet))
    }

    pub(crate) async fn get(&self, connection: &mut Connection, path: &str) -> anyhow::Result<Vec<u8>> {
        let (status, body) = connection.send(&format!("GET {path}"), &self.read_token, "", "").await?;
        ensure!(status == 200, "{path}: {}", String::from_utf8_lossy(body));
        Ok(body.to_vec())
    }

    pub(crate) fn postgres(&self, program: &str, arguments: &[&str]) -> anyhow::Result<String> {
        let url = format!("postgres:///postgres?user=gpufleet&host={}/postgres", self.data.path().display());
        output(Command::new(program).args(arguments).arg(url))
    }

    /// Lets the database finish what earlier steps left it to do, so that it is not charged to the next.
    pub(crate) fn settle(&self) -> anyhow::Result<()> {
        self.postgres("psql", &["-Xq", "-c", "VACUUM ANALYZE", "-c", "CHECKPOINT"]).map(drop)
    }

    /// So that no peer runs beside that work.
    pub(crate) async fn until_heartbeats_are_saved(&self) -> anyhow::Result<()> {
        let began = Instant::now();
        let unsaved = async || {
            let metrics = self.get(&mut Connection::open(self.address).await?, "/metrics").await?;
            number_after(&String::from_utf8(metrics)?, "\ngpufleet_heartbeats_unsaved ")
        };
        while unsaved().await? > 0.0 {
            ensure!(began.elapsed() < Duration::from_mins(10), "heartbeats are not being saved");
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        Ok(())
    }

    pub(crate) fn processor_seconds(&self) -> anyhow::Result<f64> {
        let clock = clock_getcpuclockid(Pid::from_raw(self.process.0.id().cast_signed()))?;
        Ok(Duration::from(clock.now()?).as_secs_f64())
    }

    pub(crate) fn peak_mib(&self) -> anyhow::Result<f64> {
        self.memory_mib("VmHWM:")
    }

    pub(crate) fn resident_mib(&self) -> anyhow::Result<f64> {
        self.memory_mib("VmRSS:")
    }

    fn memory_mib(&self, label: &str) -> anyhow::Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.0.id()))?;
        Ok(number_after(&status, label)? / 1024.0)
    }
}
