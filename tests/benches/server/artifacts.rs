//! What 1,000 stored images cost a server with 100,000 nodes, beside a server that has the same nodes and none.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use gpufleet_simulator::{Connection, Node, Variety};
use serde_json::{Value, json};

use crate::loaded::{ADMIN, LoadedServer};
use crate::measure::{judge, number_after, quantile, requests_per_second};

const NODES: u64 = 100_000;
const ARTIFACTS: u64 = 1000;
/// The simulator's.
const POOLS: u64 = 12;
const IMAGE_NAME: &str = "trainer-image";
const CHANGES_PER_SECOND: u32 = 20;

struct Admin(Connection);

impl Admin {
    async fn of(server: &LoadedServer) -> anyhow::Result<Self> {
        Ok(Self(Connection::open(server.address).await?))
    }

    async fn send(&mut self, request: &str, body: &Value) -> anyhow::Result<String> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (status, answer) = self.0.send(request, ADMIN, "", &body).await?;
        let answer = String::from_utf8(answer.to_vec())?;
        ensure!(status == 200, "{request}: {answer}");
        Ok(answer)
    }

    async fn metrics(&mut self) -> anyhow::Result<String> {
        self.send("GET /metrics", &Value::Null).await
    }

    async fn until_all_are_current(&mut self) -> anyhow::Result<()> {
        loop {
            let (status, page) = self.0.send("GET /artifacts?limit=1000", ADMIN, "", "").await?;
            if status == 200 && !String::from_utf8_lossy(page).contains(r#""is_current":false"#) {
                return Ok(());
            }
        }
    }

    async fn checks(&mut self) -> anyhow::Result<f64> {
        self.until_all_are_current().await?;
        number_after(&self.metrics().await?, "\ngpufleet_artifact_checks_total ")
    }
}

/// No two have the same description of any file with GPU code.
fn variant(description: &str, number: u64) -> anyhow::Result<Value> {
    let name = format!("docker://registry.example.com/team/trainer:{number}");
    let mut request: Value = serde_json::from_str(&description.replace(IMAGE_NAME, &name))?;
    for binary in request["binaries"].as_array_mut().context("the description has no binaries")? {
        if let Some(bytes) = binary.pointer_mut("/fatbins/0/images/0/bytes") {
            *bytes = json!(number);
        }
    }
    Ok(request)
}

/// A quarter are for the whole fleet. Each of the others has a selector of its own, which leaves it most of the fleet.
fn query(number: u64) -> String {
    if number.is_multiple_of(4) {
        String::new()
    } else {
        format!("?selector=pool!=pool-{},rack!=rack-{number}", number % POOLS)
    }
}

fn node(capability: &str, driver: &str) -> Value {
    json!({"labels": {"pool": "new"}, "driver": {"version": driver}, "devices": [{"capability": capability}]})
}

async fn new_kind(admin: &mut Admin) -> anyhow::Result<()> {
    let failing = |metrics: String| -> Vec<String> {
        let mut lines: Vec<_> = metrics
            .lines()
            .filter(|line| line.starts_with("gpufleet_artifact_failing_nodes{"))
            .map(str::to_owned)
            .collect();
        lines.sort();
        lines
    };
    let before = failing(admin.metrics().await?);
    let began = Instant::now();
    admin.send("PUT /nodes/new-kind", &node("12.0", "580.65.06")).await?;
    // The metrics do not wake the judge, so this includes its pause.
    while failing(admin.metrics().await?).iter().zip(&before).any(|(now, before)| now == before) {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    judge("seconds until every metric shows a new kind of node", began.elapsed().as_secs_f64(), ..5.0);
    Ok(())
}

async fn impact(admin: &mut Admin) -> anyhow::Result<()> {
    let mut added = node("10.3", "580.65.06");
    added["id"] = json!("ordered");
    for (what, change) in [
        ("a new GPU", json!({"add": [added]})),
        ("a new driver on every node", json!({"assume": [{"version": "590.44.01"}]})),
        ("an old driver on every node", json!({"assume": [{"version": "470.57.02"}]})),
        ("retiring a pool", json!({"drop": "pool=pool-3"})),
    ] {
        let began = Instant::now();
        let answer = admin.send("POST /fleet/impact", &change).await?;
        let seconds = began.elapsed().as_secs_f64();
        let answer: Value = serde_json::from_str(&answer)?;
        judge(&format!("seconds for the impact of {what} ({})", answer["message"]), seconds, ..2.0);
    }
    Ok(())
}

/// While a node changes between two kinds that the fleet has, so that the artifacts are counted again and again.
async fn rate_of_plans(server: &LoadedServer) -> anyhow::Result<f64> {
    let (address, token) = (server.address, server.read_token.clone());
    let load = tokio::task::spawn_blocking(move || requests_per_second(address, "/fleet/targets", &token));
    let mut admin = Admin::of(server).await?;
    let mut turn = 0;
    while !load.is_finished() {
        turn += 1;
        admin
            .send(
                "PUT /nodes/restless",
                &serde_json::from_str(&Node::new(1, Variety::Racks, turn % 2 * 20).report())?,
            )
            .await?;
        tokio::time::sleep(Duration::from_secs(1) / CHANGES_PER_SECOND).await;
    }
    load.await?
}

pub(crate) async fn run(description: &str) -> anyhow::Result<()> {
    let (bare, _) = LoadedServer::with_fleet(Variety::Racks, NODES).await?;
    let (mut server, mut fleet) = LoadedServer::with_fleet(Variety::Racks, NODES).await?;
    let mut admin = Admin::of(&server).await?;
    let (began, resident_before) = (Instant::now(), server.resident_mib()?);
    for number in 0..ARTIFACTS {
        admin
            .send(
                &format!("PUT /artifacts/trainer:{number}{}", query(number)),
                &variant(description, number)?,
            )
            .await?;
    }
    let size = variant(description, 0)?.to_string().len() / 1000;
    println!(
        "{ARTIFACTS} artifacts of {size} KB on {NODES} nodes, added in {:.0} s",
        began.elapsed().as_secs_f64()
    );

    new_kind(&mut admin).await?;
    impact(&mut admin).await?;

    bare.settle()?;
    server.settle()?;
    let mut rates = (Vec::new(), Vec::new());
    for _ in 0..9 {
        rates.0.push(rate_of_plans(&server).await?);
        rates.1.push(rate_of_plans(&bare).await?);
    }
    let (with, without) = (quantile(rates.0, 0.5), quantile(rates.1, 0.5));
    judge(
        &format!("/fleet/targets: {with:.0}/s over {without:.0}/s without artifacts"),
        with / without,
        0.9..,
    );
    judge("growth of the peak resident MiB", server.peak_mib()? - resident_before, ..200.0);

    // The server closes a connection that was idle.
    let mut admin = Admin::of(&server).await?;
    let checks_before = admin.checks().await?;
    fleet.flood(8, Duration::from_secs(3), Node::heartbeat).await?;
    admin
        .send("PUT /nodes/known-kind", &serde_json::from_str(&Node::new(1, Variety::Racks, 0).report())?)
        .await?;
    judge("checks for heartbeats and a node of a known kind", admin.checks().await? - checks_before, ..=0.0);

    drop(server.process);
    let began = Instant::now();
    server.process = LoadedServer::launch(server.data.path(), server.address).await?;
    Admin::of(&server).await?.until_all_are_current().await?;
    println!("  after a restart, all are current in {:.1} s", began.elapsed().as_secs_f64());
    Ok(())
}
