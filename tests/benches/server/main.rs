//! The server under a simulated fleet, beside nginx and pgbench. docs/performance.md gives the method.
//! `BENCH_NODES` has the fleet sizes; 100,000 by default. With `BENCH_ARTIFACT`, the saved description of an image, it
//! measures only what stored artifacts cost.

mod artifacts;
mod loaded;
mod measure;
mod unlike;

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use gpufleet_simulator::{Connection, Node, Simulator, Variety};

use crate::loaded::{LoadedServer, free_address, launch, scratch};
use crate::measure::{CLIENTS, judge, ms_since, number_after, quantile, requests_per_second};

const ROUTE: &str = "/fleet/targets";
const ROUNDS: usize = 3;
const FLOOD: Duration = Duration::from_secs(8);

/// The targets that depend on the fleet's size.
struct Limits {
    selector_ms: f64,
    living_ms: f64,
    ready_seconds: f64,
    memory_mib: f64,
}

impl Limits {
    fn of(nodes: u64) -> Self {
        if nodes <= 100_000 {
            Self { selector_ms: 3.0, living_ms: 10.0, ready_seconds: 5.0, memory_mib: 300.0 }
        } else {
            Self { selector_ms: 20.0, living_ms: 50.0, ready_seconds: 50.0, memory_mib: 600.0 }
        }
    }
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
    let wrk = |address| requests_per_second(address, ROUTE, &server.read_token);
    let rounds = (0..ROUNDS)
        .map(|_| Ok((wrk(server.address)?, wrk(address)?)))
        .collect::<anyhow::Result<(Vec<_>, Vec<_>)>>()?;
    let (ours, nginx) = (quantile(rounds.0, 0.5), quantile(rounds.1, 0.5));
    judge(
        &format!("{ROUTE}, {} bytes: {ours:.0}/s over nginx's {nginx:.0}/s", plan.len()),
        ours / nginx,
        0.8..,
    );
    Ok(())
}

async fn latency(server: &LoadedServer, small: &LoadedServer, limits: &Limits) -> anyhow::Result<()> {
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
        // It tests two labels, and leaves nearly all of them in the plan.
        let (path, began) =
            (format!("{ROUTE}?selector=rack!=rack-{rack},pool,gpu.vendor=nvidia"), Instant::now());
        server.get(&mut connections[0], &path).await?;
        times.push(ms_since(began));
    }
    let median = quantile(times.clone(), 0.5);
    judge(
        &format!("a new selector, median {median:.1} ms; p99 in ms"),
        quantile(times, 0.99),
        ..=limits.selector_ms,
    );
    Ok(())
}

/// A server keeps an overview until the fleet changes. A new selector that chooses every node gets none that is kept.
async fn overview(server: &LoadedServer, of_ten: &LoadedServer) -> anyhow::Result<()> {
    let mut connections = [Connection::open(server.address).await?, Connection::open(of_ten.address).await?];
    for (what, is_kept) in [("the overview", true), ("an overview that is not kept", false)] {
        let mut times = [Vec::new(), Vec::new()];
        for turn in 0..200 {
            let path = if is_kept { "/".to_owned() } else { format!("/?selector=!absent-{turn}") };
            let (side, began) = (turn % 2, Instant::now());
            [server, of_ten][side].get(&mut connections[side], &path).await?;
            times[side].push(ms_since(began));
        }
        let [ours, at_ten] = times.map(|times| quantile(times, 0.5));
        judge(&format!("{what}: {ours:.1} ms over {at_ten:.1} ms at ten nodes"), ours / at_ten, ..=3.0);
    }
    Ok(())
}

/// Requests are due at a fixed rate and timed from then, so a slow answer also counts against those behind it.
async fn latency_while_alive(
    server: &LoadedServer,
    fleet: &mut Simulator,
    limits: &Limits,
) -> anyhow::Result<()> {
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
    let what = format!("seconds for a minute's {} heartbeats and {changes} changes", done.heartbeats);
    judge(&what, seconds, ..61.0);
    judge("p99 in ms meanwhile", quantile(times, 0.99), ..limits.living_ms);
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
        server.until_heartbeats_are_saved().await?;
        server.settle()?;
        rates[1].push(pgbench(server, nodes, &update)?);
        rates[3].push(pgbench(server, nodes, &upserts)?);
        server.settle()?;
        rates[2].push(fleet.flood(CLIENTS, FLOOD, Node::upgrade).await?);
        rates[0].push(fleet.flood(CLIENTS, FLOOD, Node::heartbeat).await?);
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

async fn restart(mut server: LoadedServer, nodes: u64, limits: &Limits) -> anyhow::Result<()> {
    let under_load = server.peak_mib()?;
    drop(server.process);
    let began = Instant::now();
    server.process = LoadedServer::launch(server.data.path(), server.address).await?;
    judge(
        "seconds until ready after a restart, Postgres included",
        began.elapsed().as_secs_f64(),
        ..=limits.ready_seconds,
    );
    let summary = server.get(&mut Connection::open(server.address).await?, "/fleet").await?;
    ensure!(
        serde_json::from_slice::<serde_json::Value>(&summary)?["node_count"] == nodes,
        "the fleet is not whole"
    );
    judge(
        "peak resident MiB, under load or loading",
        under_load.max(server.peak_mib()?),
        ..limits.memory_mib,
    );
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    if let Some(description) = std::env::var_os("BENCH_ARTIFACT") {
        return artifacts::run(&std::fs::read_to_string(description)?).await;
    }
    let sizes = std::env::var("BENCH_NODES").unwrap_or_else(|_| "100000".into());
    let sizes =
        sizes.split_whitespace().map(str::parse).collect::<Result<Vec<u64>, _>>().context("BENCH_NODES")?;
    unlike::run().await?;
    let (small, _) = LoadedServer::with_fleet(Variety::Racks, 1000).await?;
    let (of_ten, _) = LoadedServer::with_fleet(Variety::Racks, 10).await?;
    for nodes in sizes {
        let (began, limits) = (Instant::now(), Limits::of(nodes));
        let (server, mut fleet) = LoadedServer::with_fleet(Variety::Racks, nodes).await?;
        println!("{nodes} nodes, enrolled and reported in {:.0} s", began.elapsed().as_secs_f64());
        server.settle()?;
        throughput(&server).await?;
        latency(&server, &small, &limits).await?;
        if nodes <= 100_000 {
            overview(&server, &of_ten).await?;
        }
        writes(&server, &mut fleet).await?;
        latency_while_alive(&server, &mut fleet, &limits).await?;
        restart(server, nodes, &limits).await?;
    }
    Ok(())
}
