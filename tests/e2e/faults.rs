//! Under load, through every fault: no acknowledged report is lost, and no plan is wrong or shrunken.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::harness::{ProgramOutput, Server, column, command, eventually, report, with};
use crate::link::{Cut, Link};

/// Each writer's nodes have a capability of their own.
const CAPABILITIES: [&str; 4] = ["7.5", "8.0", "8.6", "9.0"];

/// Writers that add nodes and rewrite one that all share, and a reader that watches the plan.
struct Load {
    /// Writers take these in turn. The reader asks the first.
    urls: RwLock<Vec<String>>,
    http: Client,
    is_over: AtomicBool,
    acknowledged: Mutex<Vec<String>>,
    /// Of those, by the first server.
    acknowledged_by_first: AtomicU64,
    plans_seen: AtomicU64,
}

/// Ends the load also when the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

impl Load {
    /// Returns the ids that were acknowledged.
    fn during(servers: &[&Server], faults: impl FnOnce(&Self)) -> Vec<String> {
        let load = Self::on(servers);
        load.run(faults)
    }

    fn on(servers: &[&Server]) -> Self {
        for (index, capability) in CAPABILITIES.iter().enumerate() {
            servers[0].put(&format!("first-{index}"), &report(capability, "550.54.15"));
        }
        Self {
            urls: servers.iter().map(|server| server.url.clone()).collect::<Vec<_>>().into(),
            http: Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .timeout(Duration::from_secs(80))
                .build()
                .unwrap(),
            is_over: false.into(),
            acknowledged: Mutex::default(),
            acknowledged_by_first: (CAPABILITIES.len() as u64).into(),
            plans_seen: 0.into(),
        }
    }

    fn run(self, faults: impl FnOnce(&Self)) -> Vec<String> {
        std::thread::scope(|scope| {
            let load = &self;
            let _stop = Stop(&self.is_over);
            for writer in 0..CAPABILITIES.len() {
                scope.spawn(move || load.write(writer));
            }
            scope.spawn(|| load.read());
            self.progress();
            faults(&self);
            self.progress();
        });
        self.acknowledged.into_inner().unwrap()
    }

    /// Waits until more has been written and read.
    fn progress(&self) {
        let writes = || self.acknowledged.lock().unwrap().len();
        let reads = || self.plans_seen.load(SeqCst);
        let enough_writes = writes() + 30;
        let enough_reads = reads() + 2;
        eventually("the load gets through", || {
            (writes() > enough_writes && reads() > enough_reads).then_some(())
        });
    }

    fn write(&self, writer: usize) {
        let own = report(CAPABILITIES[writer], "580.178.04");
        let share = with(own.clone(), "problems", json!([{"code": "partial_view", "message": ""}]));
        for number in (0..10_000).take_while(|_| !self.is_over.load(SeqCst)) {
            let urls = self.urls.read().unwrap().clone();
            let id = format!("w{writer}-{number}");
            let replica = (writer + number / 2) % urls.len();
            let (path, body) = if number % 2 == 0 { ("shared", &share) } else { (&*id, &own) };
            match self.http.put(format!("{}/nodes/{path}", urls[replica])).json(body).send() {
                Ok(response) if response.status() == 200 && path == id => {
                    self.acknowledged_by_first.fetch_add(u64::from(replica == 0), SeqCst);
                    self.acknowledged.lock().unwrap().push(id);
                }
                Ok(response) if response.status() == 200 => {}
                outcome => {
                    let is_503 = |response: reqwest::blocking::Response| {
                        response.status() == 503 && response.headers().contains_key("retry-after")
                    };
                    assert!(outcome.ok().is_none_or(is_503));
                    std::thread::sleep(Duration::from_millis(50));
                }
            }
        }
    }

    fn read(&self) {
        let mut most = 0;
        while !self.is_over.load(SeqCst) {
            std::thread::sleep(Duration::from_millis(10));
            let url = self.urls.read().unwrap()[0].clone();
            let due = self.acknowledged_by_first.load(SeqCst);
            let response = self.http.get(format!("{url}/fleet/targets")).send();
            let Ok(plan) = response.and_then(|response| response.json::<Value>()) else { continue };
            assert_eq!(plan["builds"][0]["targets"], json!(["sm_75", "sm_80", "sm_86", "sm_90"]), "{plan}");
            assert_eq!(plan["builds"][0]["toolkit"], json!("12.4"));
            assert_eq!(plan["complete"], json!(true));
            let count = plan["node_count"].as_u64().unwrap();
            let is_stale = plan["warnings"].to_string().contains("snapshot_stale");
            assert!(
                count >= most && (count >= due || is_stale),
                "{count} nodes after {most}, with {due} acknowledged"
            );
            most = count;
            self.plans_seen.fetch_add(1, SeqCst);
        }
    }
}

fn assert_all_stored(server: &Server, acknowledged: &[String]) {
    let stored = server.sql("SELECT id FROM nodes JOIN reports ON node_id = id");
    let stored: std::collections::HashSet<_> = stored.lines().collect();
    assert!(acknowledged.iter().all(|id| stored.contains(&**id)));
    assert_eq!(server.get("/nodes/shared").json()["devices"].as_array().unwrap().len(), CAPABILITIES.len());
    let in_postgres = || server.sql("SELECT count(*) FROM nodes").parse::<u64>().unwrap();
    eventually("the server has every node", || (server.node_count() == in_postgres()).then_some(()));
}

#[test]
fn kill_9_of_the_server() {
    let mut server = Server::start();
    let acknowledged = Load::on(&[&server]).run(|load| {
        for _ in 0..2 {
            server.process.end(Signal::SIGKILL);
            // Another test's server may get the port meanwhile.
            load.urls.write().unwrap()[0] = "http://127.0.0.1:1".into();
            server.restart(&[]);
            load.urls.write().unwrap()[0].clone_from(&server.url);
            load.progress();
        }
    });
    assert_all_stored(&server, &acknowledged);
}

#[test]
fn kill_9_of_postgres_and_of_one_of_its_backends() {
    let server = Server::start();
    let acknowledged = Load::during(&[&server], |load| {
        let backends = server.sql(
            "SELECT pid FROM pg_stat_activity WHERE application_name = 'gpufleet' ORDER BY backend_start",
        );
        kill(Pid::from_raw(backends.lines().next().unwrap().parse().unwrap()), Signal::SIGKILL).unwrap();
        load.progress();
        let lock = std::fs::read_to_string(server.data.path().join("postgres/postmaster.pid")).unwrap();
        let postmaster = lock.lines().next().unwrap();
        kill(Pid::from_raw(postmaster.parse().unwrap()), Signal::SIGKILL).unwrap();
        eventually("another Postgres runs", || {
            let lock = std::fs::read_to_string(server.data.path().join("postgres/postmaster.pid")).ok()?;
            (lock.lines().next()? != postmaster).then_some(())
        });
    });
    assert_all_stored(&server, &acknowledged);
}

#[test]
fn a_cut_database_link() {
    let owner = Server::start();
    let link = Link::to(&owner);
    let guest = Server::with(&["--database-url", &link.url]);
    let acknowledged = Load::during(&[&guest], |load| {
        for how in [Cut::Reset, Cut::Silent] {
            link.cut(how);
            eventually("answers are stale", || {
                guest.get("/fleet").headers.contains_key("gpufleet-stale").then_some(())
            });
            link.reconnect();
            load.progress();
        }
    });
    assert_all_stored(&owner, &acknowledged);
    assert_eq!(guest.node_count(), owner.node_count());
}

#[test]
fn two_replicas_with_racing_writers() {
    let owner = Server::start();
    let guest = Server::with(&["--database-url", &owner.database_url()]);
    let acknowledged = Load::during(&[&owner, &guest], |load| (0..4).for_each(|_| load.progress()));
    assert_all_stored(&owner, &acknowledged);
    eventually("both give the same bytes", || {
        (guest.get("/fleet/targets").text == owner.get("/fleet/targets").text).then_some(())
    });
}

#[test]
fn without_postgres_reads_are_stale_and_writes_wait() {
    let owner = Server::start();
    let link = Link::to(&owner);
    let [patient, strict] =
        ["1h", "1ms"].map(|age| Server::with(&["--database-url", &link.url, "--max-stale", age]));
    let receipt = strict.put("n", &report("9.0", "580.178.04"));
    eventually("both have the node", || (patient.node_count() == 1).then_some(()));
    link.cut(Cut::Reset);
    eventually("it is too stale", || (strict.get("/fleet/targets/cmake").status == 503).then_some(()));
    eventually("it is stale", || patient.get("/fleet").headers.contains_key("gpufleet-stale").then_some(()));

    let stale = patient.get("/fleet/targets/cmake");
    assert_eq!(&*stale.text, "90-real;90-virtual\n");
    assert_eq!(stale.headers["gpufleet-warnings"], "snapshot_stale");
    assert_eq!(column(&strict.get("/fleet/targets").json()["warnings"], "code"), json!(["snapshot_expired"]));
    strict.get("/fleet/targets/cmake").is_problem(503, "snapshot_expired", "allow_stale=true");
    assert_eq!(strict.get("/fleet/targets/cmake?allow_stale=true").text, stale.text);
    let build = json!({"targets": "sm_90", "toolkit": "12.8"});
    strict.send("POST", "/fleet/check", &build).is_problem(503, "snapshot_expired", "allow_stale=true");
    assert_eq!(strict.send("POST", "/fleet/check?allow_stale=true", &build).json()["ok"], true);
    let ask = |arguments: &str| {
        ProgramOutput::of(command("gpufleet").env("GPUFLEET_SERVER", &strict.url).args(arguments.split(' ')))
    };
    for question in ["targets --format cmake", "check --targets sm_90 --toolkit 12.8"] {
        assert_eq!(ask(question).expect(2, "snapshot_expired").stdout, "");
        ask(&format!("{question} --allow-stale")).expect(0, "");
    }
    ask("problems").expect(0, "cannot reach its database");

    for (method, path, body) in [
        ("PUT", "/nodes/m", report("8.0", "580.178.04")),
        ("POST", "/nodes/n/heartbeat", receipt.clone()),
        ("POST", "/nodes/import", json!({"nodes": []})),
        ("DELETE", "/nodes/n", Value::Null),
    ] {
        let refused = strict.send(method, path, &body);
        refused.is_problem(503, "database_unavailable", "try again");
        assert!(refused.headers.contains_key("retry-after"));
    }
    assert_eq!(
        ["/readyz", "/readyz?allow_stale=true", "/healthz"].map(|path| strict.get(path).status),
        [503, 200, 200]
    );
    assert!(strict.get("/metrics").text.contains("gpufleet_snapshot_stale 1"));

    // One that starts meanwhile has nothing to answer from.
    let late = Server::with(&["--database-url", &link.url]);
    for path in ["/fleet/targets", "/fleet", "/nodes", "/readyz?allow_stale=true"] {
        late.get(path).is_problem(503, "not_loaded", "try again");
    }
    owner.put("meanwhile", &report("8.0", "580.178.04"));
    link.reconnect();
    for server in [&late, &strict] {
        eventually("it has recovered", || {
            (server.get("/fleet/targets/cmake").text == "80-real;90-real;90-virtual\n").then_some(())
        });
        eventually("it takes heartbeats", || {
            (server.send("POST", "/nodes/n/heartbeat", &receipt).status == 204).then_some(())
        });
        assert!(!server.get("/fleet").headers.contains_key("gpufleet-stale"));
    }
}

#[test]
fn an_outage_does_not_count_as_silence() {
    let owner = Server::start();
    let link = Link::to(&owner);
    let guest = Server::with(&["--database-url", &link.url]);
    let is_stale = || guest.get("/fleet").headers.contains_key("gpufleet-stale");
    let planned = |server: &Server| server.get("/fleet/targets?seen_within=6s").json()["node_count"].clone();
    guest.put("n", &report("7.0", "580.178.04"));
    link.cut(Cut::Reset);
    eventually("a server that could hear it leaves it out", || (planned(&owner) == 0).then_some(()));
    assert!(is_stale());
    assert_eq!(planned(&guest), json!(1));
    link.reconnect();
    eventually("it has recovered", || (!is_stale()).then_some(()));
    assert_eq!(planned(&guest), 1);
}
