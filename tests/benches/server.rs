//! The server under a simulated fleet, beside nginx and pgbench. docs/performance.md gives the method.
//! `BENCH_NODES` has the fleet sizes; 100,000 by default.

use std::fs::File;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use gpufleet_simulator::{Connection, Node, Simulator};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

const ADMIN: &str = "benchmark";
const ROUTE: &str = "/fleet/targets";
const CLIENTS: usize = 32;
const ROUNDS: usize = 3;
const FLOOD: Duration = Duration::from_secs(8);

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM).ok();
        self.0.wait().ok();
    }
}

fn free_address() -> anyhow::Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

/// Under /tmp and open to all, so that Postgres and nginx can enter it when this runs as root.
fn scratch() -> anyhow::Result<TempDir> {
    let folder = tempfile::tempdir_in("/tmp")?;
    std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    Ok(folder)
}

async fn launch(command: &mut Command, address: SocketAddr, path: &str) -> anyhow::Result<Process> {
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

struct LoadedServer {
    process: Process,
    address: SocketAddr,
    read_token: String,
    data: TempDir,
}

impl LoadedServer {
    async fn launch(data: &Path, address: SocketAddr) -> anyhow::Result<Process> {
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

    async fn with_fleet(nodes: u64) -> anyhow::Result<(Self, Simulator)> {
        let (data, address) = (scratch()?, free_address()?);
        let process = Self::launch(data.path(), address).await?;
        let mut connection = Connection::open(address).await?;
        let read_token = connection.ask("POST /tokens", ADMIN, "", r#"{"role": "read"}"#, "token").await?;
        let fleet = Simulator::start(address, Some(ADMIN), 1, nodes).await?;
        Ok((Self { process, address, read_token, data }, fleet))
    }

    async fn get(&self, connection: &mut Connection, path: &str) -> anyhow::Result<Vec<u8>> {
        let (status, body) = connection.send(&format!("GET {path}"), &self.read_token, "", "").await?;
        ensure!(status == 200, "{path}: {}", String::from_utf8_lossy(body));
        Ok(body.to_vec())
    }

    fn postgres(&self, program: &str, arguments: &[&str]) -> anyhow::Result<String> {
        let url = format!("postgres:///postgres?user=gpufleet&host={}/postgres", self.data.path().display());
        output(Command::new(program).args(arguments).arg(url))
    }

    /// Lets the database finish what earlier steps left it to do, so that it is not charged to the next.
    fn settle(&self) -> anyhow::Result<()> {
        self.postgres("psql", &["-Xq", "-c", "VACUUM ANALYZE", "-c", "CHECKPOINT"]).map(drop)
    }

    /// So that no peer runs beside that work.
    async fn until_heartbeats_are_saved(&self) -> anyhow::Result<()> {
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

    fn peak_mib(&self) -> anyhow::Result<f64> {
        Ok(number_after(
            &std::fs::read_to_string(format!("/proc/{}/status", self.process.0.id()))?,
            "VmHWM:",
        )? / 1024.0)
    }
}

fn output(command: &mut Command) -> anyhow::Result<String> {
    let done = command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    Ok(String::from_utf8(done.stdout)?)
}

fn number_after(text: &str, label: &str) -> anyhow::Result<f64> {
    let (_, rest) = text.split_once(label).with_context(|| format!("no {label} in {text}"))?;
    Ok(rest.split_whitespace().next().unwrap_or_default().parse()?)
}

fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(((values.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

fn ms_since(began: Instant) -> f64 {
    began.elapsed().as_secs_f64() * 1000.0
}

fn judge(what: &str, value: f64, target: impl std::ops::RangeBounds<f64> + std::fmt::Debug) {
    println!(
        "  {what}: {value:.2} (target {target:?}) {}",
        if target.contains(&value) { "met" } else { "MISSED" }
    );
}

async fn throughput(server: &LoadedServer) -> anyhow::Result<()> {
    let (folder, address) = (scratch()?, free_address()?);
    let root = folder.path().display();
    let plan = server.get(&mut Connection::open(server.address).await?, ROUTE).await?;
    std::fs::create_dir(folder.path().join("fleet"))?;
    std::fs::write(format!("{root}{ROUTE}"), &plan)?;
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path {root};"))
        .join(" ");
    let settings = format!(
        "daemon off; worker_processes auto; pid {root}/pid; events {{}} http {{ {temporary} access_log off; sendfile on; \
         tcp_nopush on; open_file_cache max=10; keepalive_requests 10000000; server {{ listen {address} reuseport; root {root}; }} }}"
    );
    std::fs::write(folder.path().join("nginx.conf"), settings)?;
    let _nginx = launch(
        Command::new("nginx").args(["-e", "stderr", "-c", &format!("{root}/nginx.conf")]),
        address,
        ROUTE,
    )
    .await?;
    let wrk = |address: SocketAddr| {
        let (bearer, url) =
            (format!("Authorization: Bearer {}", server.read_token), format!("http://{address}{ROUTE}"));
        let text =
            output(Command::new("wrk").args(["-t1", &format!("-c{CLIENTS}"), "-d4s", "-H", &bearer, &url]))?;
        ensure!(!text.contains("Non-2xx") && !text.contains("Socket errors"), "{text}");
        number_after(&text, "Requests/sec:")
    };
    let rounds = (0..ROUNDS)
        .map(|_| Ok((wrk(server.address)?, wrk(address)?)))
        .collect::<anyhow::Result<(Vec<_>, Vec<_>)>>()?;
    let (ours, nginx) = (quantile(rounds.0, 0.5), quantile(rounds.1, 0.5));
    judge(
        &format!("{ROUTE}, {} bytes: {ours:.0}/s over nginx's {nginx:.0}/s", plan.len()),
        ours / nginx,
        0.6..,
    );
    Ok(())
}

async fn latency(server: &LoadedServer, small: &LoadedServer) -> anyhow::Result<()> {
    let mut connections = [Connection::open(server.address).await?, Connection::open(small.address).await?];
    let mut times = [Vec::new(), Vec::new()];
    for turn in 0..20_000 {
        let (side, began) = (turn / 100 % 2, Instant::now());
        [server, small][side].get(&mut connections[side], ROUTE).await?;
        times[side].push(ms_since(began));
    }
    let [ours, at_small] = times.map(|times| quantile(times, 0.5));
    judge(
        &format!("its median of {ours:.3} ms over {at_small:.3} ms at 1,000 nodes"),
        ours / at_small,
        ..=1.2,
    );

    let mut times = Vec::new();
    for rack in 0..200 {
        // It looks at every node's labels, and leaves nearly all of them in the plan.
        let (path, began) =
            (format!("{ROUTE}?selector=rack!=rack-{rack},pool,gpu.vendor=nvidia"), Instant::now());
        server.get(&mut connections[0], &path).await?;
        times.push(ms_since(began));
    }
    let median = quantile(times.clone(), 0.5);
    judge(&format!("a new selector, median {median:.1} ms; p99 in ms"), quantile(times, 0.99), ..=20.0);
    Ok(())
}

/// Requests are due at a fixed rate and timed from then, so a slow answer also counts against those behind it.
async fn latency_while_alive(server: &LoadedServer, fleet: &mut Simulator) -> anyhow::Result<()> {
    let (minute, began) = (Duration::from_mins(1), Instant::now());
    let pipeline = async {
        let (mut connection, mut times) = (Connection::open(server.address).await?, Vec::new());
        for request in 0..12_000 {
            let due = began + minute * request / 12_000;
            // The timer wakes up to a millisecond late, which is not the server's doing.
            let is_behind = Instant::now() > due;
            tokio::time::sleep_until(due.into()).await;
            let from = if is_behind { due } else { Instant::now() };
            server.get(&mut connection, ROUTE).await?;
            times.push(ms_since(from));
        }
        anyhow::Ok(times)
    };
    let (done, times) = tokio::try_join!(fleet.live(minute, 1, 0.01), pipeline)?;
    let (changes, seconds) = (done.upgrades + done.replacements, began.elapsed().as_secs_f64());
    let what =
        format!("p99 in ms during {} heartbeats and {changes} changes in {seconds:.0} s", done.heartbeats);
    judge(&what, quantile(times, 0.99), ..10.0);
    Ok(())
}

/// Each script is a statement and the `JSON` in it, and is as likely as the others.
fn pgbench(server: &LoadedServer, nodes: usize, scripts: &[(String, String)]) -> anyhow::Result<f64> {
    let mut arguments =
        ["-n", "-Mprepared", "-j2", &format!("-c{CLIENTS}"), &format!("-T{}", FLOOD.as_secs())]
            .map(String::from)
            .to_vec();
    for (index, (statement, json)) in scripts.iter().enumerate() {
        let file = server.data.path().join(format!("{index}.sql"));
        let statement = statement.replace("JSON", &format!(":json{index}"));
        std::fs::write(&file, format!("\\set id random(1, {nodes})\n{statement};\n"))?;
        arguments.extend([format!("-f{}", file.display()), format!("-Djson{index}={json} ")]);
    }
    number_after(
        &server.postgres("pgbench", &arguments.iter().map(String::as_str).collect::<Vec<_>>())?,
        "\ntps =",
    )
}

async fn writes(server: &LoadedServer, fleet: &mut Simulator) -> anyhow::Result<()> {
    let nodes = fleet.nodes.len();
    let tables = format!(
        "CREATE TABLE peer_seen (id int PRIMARY KEY, at timestamptz); INSERT INTO peer_seen SELECT generate_series(1, {nodes}), now();
         CREATE TABLE peer_reports (id int PRIMARY KEY, report jsonb); INSERT INTO peer_reports SELECT generate_series(1, {nodes}), '{{}}'"
    );
    server.postgres("psql", &["-Xq", "-c", &tables])?;
    let update = [("UPDATE peer_seen SET at = now() WHERE id = :id".to_owned(), String::new())];
    let upsert =
        "INSERT INTO peer_reports VALUES (:id, JSON) ON CONFLICT (id) DO UPDATE SET report = excluded.report";
    let upserts: Vec<_> =
        fleet.nodes.iter().step_by(nodes / 32).map(|node| (upsert.to_owned(), node.report())).collect();

    let mut rates: [Vec<f64>; 4] = Default::default();
    // At a million nodes one round takes minutes.
    for _ in 0..if nodes <= 100_000 { ROUNDS } else { 1 } {
        server.settle()?;
        rates[1].push(pgbench(server, nodes, &update)?);
        rates[3].push(pgbench(server, nodes, &upserts)?);
        server.settle()?;
        rates[2].push(fleet.flood(CLIENTS, FLOOD, Node::upgrade).await?);
        rates[0].push(fleet.flood(CLIENTS, FLOOD, Node::heartbeat).await?);
        server.until_heartbeats_are_saved().await?;
    }
    let [heartbeats, updates, reports, upserts] = rates.map(|rates| quantile(rates, 0.5));
    judge(
        &format!("heartbeats: {heartbeats:.0}/s over pgbench's {updates:.0} updates/s"),
        heartbeats / updates,
        3.0..,
    );
    judge(
        &format!("changed reports: {reports:.0}/s over pgbench's {upserts:.0} upserts/s"),
        reports / upserts,
        0.5..,
    );
    Ok(())
}

async fn restart(mut server: LoadedServer, nodes: u64) -> anyhow::Result<()> {
    let under_load = server.peak_mib()?;
    drop(server.process);
    let began = Instant::now();
    server.process = LoadedServer::launch(server.data.path(), server.address).await?;
    judge("seconds until ready after a restart, Postgres included", began.elapsed().as_secs_f64(), ..=5.0);
    let summary = server.get(&mut Connection::open(server.address).await?, "/fleet").await?;
    ensure!(
        serde_json::from_slice::<serde_json::Value>(&summary)?["node_count"] == nodes,
        "the fleet is not whole"
    );
    judge("peak resident MiB, under load or loading", under_load.max(server.peak_mib()?), ..300.0);
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let sizes = std::env::var("BENCH_NODES").unwrap_or_else(|_| "100000".into());
    let sizes =
        sizes.split_whitespace().map(str::parse).collect::<Result<Vec<u64>, _>>().context("BENCH_NODES")?;
    let (small, _) = LoadedServer::with_fleet(1000).await?;
    for nodes in sizes {
        let began = Instant::now();
        let (server, mut fleet) = LoadedServer::with_fleet(nodes).await?;
        println!("{nodes} nodes, enrolled and reported in {:.0} s", began.elapsed().as_secs_f64());
        server.settle()?;
        throughput(&server).await?;
        latency(&server, &small).await?;
        latency_while_alive(&server, &mut fleet).await?;
        server.until_heartbeats_are_saved().await?;
        writes(&server, &mut fleet).await?;
        restart(server, nodes).await?;
    }
    Ok(())
}
