//! Artifacts: stored, judged again as the fleet changes, and shared by replicas.

use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{
    ADMIN, ProgramOutput, Reply, Server, column, command, eventually, report, repository, scratch, with,
};

const DRIVER: &str = "580.178.04";

fn build(targets: &str) -> Value {
    json!({"targets": targets, "toolkit": "12.8"})
}

fn run(server: &Server, line: &str) -> ProgramOutput {
    ProgramOutput::of(
        command("gpufleet")
            .current_dir(repository())
            .env("GPUFLEET_SERVER", &server.url)
            .args(line.split(' ')),
    )
}

fn metric(server: &Server, name: &str) -> Option<u64> {
    let text = server.get("/metrics").text;
    text.lines().find_map(|line| line.strip_prefix(&format!("gpufleet_{name} "))?.parse().ok())
}

fn history(server: &Server, name: &str) -> Value {
    server.get(&format!("/artifacts/{name}/history")).json()["items"].clone()
}

fn verdicts(server: &Server) -> Value {
    let page = server.get("/artifacts").json();
    page["items"].as_array().unwrap().iter().map(|item| json!([item["name"], item["ok"]])).collect()
}

/// On a copy of the database that `statement` has changed while no server was following it.
fn start_after_downtime(server: &Server, statement: &str) -> Server {
    server.sql("CREATE DATABASE copy");
    let copy = server.url_of_database("copy");
    let script = r#"pg_dump "$0" | psql -Xq "$1" && psql -Xq "$1" -c "$2""#;
    ProgramOutput::of(Command::new("sh").args(["-c", script, &server.database_url(), &copy, statement]))
        .expect(0, "");
    Server::with(&["--database-url", &copy])
}

#[test]
fn a_gpu_that_reports_to_another_replica_changes_the_verdict_the_history_and_the_metric() {
    let owner = Server::start();
    let guest = Server::with(&["--database-url", &owner.database_url()]);
    let failing = r#"artifact_failing_nodes{artifact="kernels"}"#;
    owner.put("hopper", &report("9.0", DRIVER));
    let added = run(&owner, "artifacts add kernels tests/fixtures/built/sm_90a.cubin").expect(0, "");
    assert!(added.stdout.starts_with("Stored kernels. It passes today"), "{}", added.stdout);
    assert_eq!(metric(&owner, failing), Some(0));
    assert_eq!(verdicts(&guest), json!([["kernels", true]]));

    guest.put("blackwell", &report("10.0", DRIVER));
    // Nothing asks for the verdict meanwhile, so the servers must notice by themselves.
    eventually("both metrics show it", || {
        [&owner, &guest].iter().all(|server| metric(server, failing) == Some(1)).then_some(())
    });
    let shown = owner.get("/artifacts/kernels").json();
    assert_eq!(
        (&shown["ok"], &shown["is_current"], &shown["nodes"]["fails"]),
        (&json!(false), &json!(true), &json!(1))
    );
    assert_eq!(shown["check"]["results"][0]["code"], "no_kernel_image");
    assert!(run(&owner, "artifacts show kernels").expect(1, "").stdout.contains("blackwell"));

    assert_eq!(owner.send("DELETE", "/nodes/blackwell", &Value::Null).status, 204);
    assert_eq!(verdicts(&guest), json!([["kernels", true]]));
    let changes = history(&owner, "kernels");
    assert_eq!(
        column(&changes, "kind"),
        json!(["passes", "fails", "added"]),
        "each once, though both replicas saw it"
    );
    for (change, what) in
        [(&changes[0], "1 node retired"), (&changes[1], "1 node added, with GPU 10.0 and driver 580.178.04")]
    {
        assert!(change["message"].as_str().unwrap().contains(what), "{change}");
        assert_eq!(change["nodes"]["sample"], json!(["blackwell"]));
    }
}

#[test]
fn changes_in_one_round_after_another_each_have_their_entry_and_cause() {
    let server = Server::start();
    server.put("hopper", &report("9.0", DRIVER));
    server.send("PUT", "/artifacts/x", &build("sm_90")).json();
    for capability in ["7.0", "9.0", "10.0", "8.0", "9.0"] {
        server.put("restless", &report(capability, DRIVER));
        verdicts(&server);
    }
    let changes = history(&server, "x");
    assert_eq!(column(&changes, "kind"), json!(["passes", "changed", "fails", "passes", "fails", "added"]));
    assert!(
        changes.as_array().unwrap()[..5]
            .iter()
            .all(|change| change["nodes"]["sample"] == json!(["restless"]))
    );
}

#[test]
fn agents_that_no_server_could_hear_change_no_verdict() {
    let server = Server::start();
    server.import(&json!({"nodes": [with(report("9.0", DRIVER), "id", json!("hopper"))]}));
    server.put("volta", &report("7.0", DRIVER));
    server.send("PUT", "/artifacts/x?seen_within=1h", &build("sm_90")).json();
    let later = start_after_downtime(&server, "UPDATE nodes SET last_seen = last_seen - interval '2 hours'");
    for artifact in [&later.get("/artifacts").json()["items"][0], &later.get("/artifacts/x").json()] {
        assert_eq!((&artifact["ok"], &artifact["is_current"]), (&json!(false), &json!(false)), "{artifact}");
    }
    assert_eq!(column(&history(&later, "x"), "kind"), json!(["added"]));
}

#[test]
fn a_heartbeat_or_a_known_kind_of_node_causes_no_check() {
    let server = Server::start();
    let receipt = server.put("a", &report("9.0", DRIVER));
    server.send("PUT", "/artifacts/x", &build("sm_90")).json();
    let checks = || {
        // The list waits until the server has seen every change.
        verdicts(&server);
        metric(&server, "artifact_checks_total")
    };
    assert_eq!(checks(), Some(1));
    assert_eq!(server.send("POST", "/nodes/a/heartbeat", &receipt).status, 204);
    server.put("b", &with(report("9.0", DRIVER), "labels", json!({"pool": "new"})));
    assert_eq!(checks(), Some(1));
    assert_eq!(server.get("/artifacts").json()["items"][0]["nodes"]["runs"], 2);
    server.put("c", &report("9.0", "570.124.06"));
    assert_eq!(checks(), Some(2));
}

#[test]
fn adding_again_replaces_and_like_descriptions_are_stored_once() {
    let server = Server::start();
    server.put("volta", &with(report("7.0", DRIVER), "labels", json!({"pool": "old"})));
    server.put("hopper", &report("9.0", DRIVER));
    let descriptions = || server.sql("SELECT count(*) FROM artifact_descriptions");
    let added = run(&server, "artifacts add a --targets sm_90 --toolkit 12.8").expect(0, "");
    assert!(added.stdout.starts_with("Stored a. It FAILS today"), "{}", added.stdout);
    run(&server, "artifacts add b --targets sm_90 --toolkit 12.8 --selector !pool --strict").expect(0, "");
    assert_eq!((verdicts(&server), descriptions()), (json!([["a", false], ["b", true]]), "1".into()));
    assert!(
        run(&server, "artifacts show b").expect(0, "").stdout.contains("with --selector !pool --strict.")
    );
    assert_eq!(server.get("/artifacts?limit=1").json()["next"], "a");
    assert_eq!(column(&server.get("/artifacts?cursor=a").json()["items"], "name"), json!(["b"]));

    let again = || {
        Reply::to(
            server
                .request("PUT", "/artifacts/a")
                .header("idempotency-key", "0123456789abcdef")
                .json(&build("sm_70 sm_90")),
        )
    };
    assert_eq!((again().json()["ok"].clone(), again().status), (json!(true), 200));
    assert_eq!(descriptions(), "2");
    run(&server, "artifacts remove a").expect(0, "");
    run(&server, "artifacts remove a").expect(2, "no artifact a");
    assert_eq!((verdicts(&server), descriptions()), (json!([["b", true]]), "1".into()));
    assert_eq!(metric(&server, r#"artifact_ok{artifact="a"}"#), None);
    let changes = history(&server, "a");
    assert_eq!(column(&changes, "kind"), json!(["removed", "replaced", "added"]));
    assert_eq!(changes[2]["nodes"]["sample"], json!(["volta"]));
}

#[test]
fn bad_artifacts_and_those_past_a_limit_are_refused() {
    let server = Server::start();
    let put = |path: &str, body: &Value| server.send("PUT", path, body);
    put("/artifacts/a%2Fb", &build("sm_90")).is_problem(400, "invalid_path", "an artifact's name");
    put("/artifacts/a", &build("hopper")).is_problem(422, "invalid_body", "hopper");
    put("/artifacts/a", &with(build("sm_90"), "what_if", json!({}))).is_problem(
        422,
        "invalid_body",
        "/fleet/impact",
    );
    // Each image is 3 bytes when it is sent, and about 80 when it is stored.
    let swelling = json!({"binaries": [{"name": "a", "fatbins": [{"images": vec![json!({}); 250_000]}]}]});
    put("/artifacts/a", &swelling).is_problem(413, "body_too_large", "16 MiB");
    server.get("/artifacts/a").is_problem(404, "artifact_not_found", "no artifact a");
    server.get("/artifacts/a/history").is_problem(404, "artifact_not_found", "no artifact a");

    put("/artifacts/a", &build("sm_90")).json();
    server.sql("UPDATE artifacts SET description_bytes = 1 << 30");
    put("/artifacts/b", &build("sm_90")).is_problem(409, "artifact_limit_reached", "1024 MiB");
    put("/artifacts/a", &build("sm_90")).json();
    server.sql(
        "INSERT INTO artifacts (name, description_key, description_bytes, options, ok, signature)
         SELECT n, description_key, 1, options, ok, signature FROM artifacts, generate_series(2, 2000) AS n",
    );
    put("/artifacts/b", &build("sm_90")).is_problem(409, "artifact_limit_reached", "2000 artifacts");
    put("/artifacts/a", &build("sm_80")).json();
}

#[test]
fn artifacts_survive_a_kill_a_backup_and_a_restore() {
    let mut server = Server::start();
    server.put("hopper", &report("9.0", DRIVER));
    server.send("PUT", "/artifacts/kept?selector=gpu.vendor=nvidia", &build("sm_90")).json();
    let kept = server.get("/artifacts/kept").json();
    server.process.end(Signal::SIGKILL);
    server.restart(&[]);
    assert_eq!(server.get("/artifacts/kept").json(), kept);

    let backup = server.data.path().join("backup.sql");
    let postgres = |program, flags: &[&str]| {
        ProgramOutput::of(Command::new(program).args(flags).arg("-f").arg(&backup).arg(server.database_url()))
            .expect(0, "")
    };
    postgres("pg_dump", &["--clean", "--if-exists", "--no-owner"]);
    server.send("PUT", "/artifacts/kept", &build("sm_80")).json();
    server.send("PUT", "/artifacts/later", &build("sm_90")).json();
    postgres("psql", &["-Xq", "-v", "ON_ERROR_STOP=1"]);
    eventually("the backup's artifacts are back", || {
        (server.get("/artifacts").status == 200 && verdicts(&server) == json!([["kept", true]])).then_some(())
    });
    assert_eq!(server.get("/artifacts/kept").json()["options"], kept["options"]);
    server.put("volta", &report("7.0", DRIVER));
    assert_eq!(column(&history(&server, "kept"), "kind"), json!(["fails", "added"]));
}

#[test]
fn a_verdict_does_not_pass_by_being_old() {
    let mut owner = Server::start();
    let guest = Server::with(&["--database-url", &owner.database_url()]);
    owner.put("hopper", &report("9.0", DRIVER));
    guest.send("PUT", "/artifacts/x", &build("sm_90")).json();
    owner.process.end(Signal::SIGTERM);
    eventually("it is stale", || (guest.warnings() == json!(["snapshot_stale"])).then_some(()));
    for artifact in [&guest.get("/artifacts").json()["items"][0], &guest.get("/artifacts/x").json()] {
        assert_eq!((&artifact["ok"], &artifact["is_current"]), (&json!(false), &json!(false)), "{artifact}");
    }
    let metrics = ["failing_nodes", "ok", "current"]
        .map(|name| metric(&guest, &format!("artifact_{name}{{artifact=\"x\"}}")));
    assert_eq!(metrics, [None, Some(0), Some(0)]);
    assert!(run(&guest, "artifacts show x").expect(1, "").stdout.contains("NOT CURRENT"));
    assert!(guest.get("/ui/artifacts").text.contains("not current for 1 of 1 artifact"));
    guest.get("/artifacts/other").is_problem(503, "verdicts_not_current", "database");
    guest.send("POST", "/fleet/impact", &json!({"drop": "id=hopper"})).is_problem(
        503,
        "verdicts_not_current",
        "database",
    );
    assert_eq!(run(&guest, "place --artifact x").expect(0, "cannot reach its database").stdout, "hopper\n");

    owner.restart(&[]);
    eventually("it is current again", || (verdicts(&guest) == json!([["x", true]])).then_some(()));
}

#[test]
fn a_change_that_no_server_saw_is_recorded_with_the_failing_nodes() {
    let server = Server::start();
    server.put("volta", &with(report("7.0", DRIVER), "labels", json!({"pool": "old"})));
    server.put("hopper", &report("9.0", DRIVER));
    server.send("PUT", "/artifacts/x?selector=!pool", &build("sm_90")).json();
    let later = start_after_downtime(&server, "UPDATE nodes SET reported_labels = '{}'");
    let change = eventually("it is recorded", || {
        Some(history(&later, "x")[0].clone()).filter(|change| change["kind"] == "fails")
    });
    assert!(change["message"].as_str().unwrap().contains("No server was running"), "{change}");
    assert_eq!(change["nodes"]["sample"], json!(["volta"]));
}

#[test]
fn silence_alone_changes_the_verdict_of_an_artifact_that_leaves_silent_nodes_out() {
    let server = Server::start();
    server.import(&json!({"nodes": [with(report("9.0", DRIVER), "id", json!("hopper"))]}));
    server.send("PUT", "/artifacts/x?seen_within=3s", &build("sm_90")).json();
    eventually("the new node is seen to fail", || {
        server.put("volta", &report("7.0", DRIVER));
        (history(&server, "x")[0]["kind"] == "fails").then_some(())
    });
    let change = eventually("it passes again", || {
        Some(history(&server, "x")[0].clone()).filter(|change| change["kind"] == "passes")
    });
    assert!(change["message"].as_str().unwrap().contains("silent for too long"), "{change}");
}

#[test]
fn impact_exits_with_1_if_an_artifact_would_newly_fail() {
    let server = Server::start();
    server.put("hopper", &with(report("9.0", "570.124.06"), "labels", json!({"pool": "train"})));
    assert!(
        run(&server, "impact --assume-driver 580.65.06")
            .expect(0, "")
            .stdout
            .starts_with("No artifact is stored")
    );
    server.send("PUT", "/artifacts/old?selector=pool=train", &build("sm_90")).json();
    server.send("PUT", "/artifacts/new", &json!({"targets": "sm_90 sm_100", "toolkit": "13.0"})).json();

    let upgrade = run(&server, "impact --assume-driver 580.65.06 --json").expect(0, "").json();
    assert_eq!(column(&upgrade["newly_passing"], "name"), json!(["new"]));
    let folder = scratch();
    let file = folder.path().join("order.csv");
    std::fs::write(&file, "host,gpu,driver,pool\nb200-[1-4],B200,580.65.06,train\n").unwrap();
    // The column `pool` is kept unasked, since an artifact's selector names it.
    let order = run(&server, &format!("impact --add {}", file.display())).expect(1, "").stdout;
    assert!(order.starts_with("1 of 2 artifacts would newly FAIL.\n\nold\n"), "{order}");
    assert!(
        order.contains("no_kernel_image) on 4 nodes: b200-1") && order.contains("code=sm_100"),
        "{order}"
    );
    std::fs::write(&file, "host,gpu,driver\nb200-1,B200,580.65.06\n").unwrap();
    let unlabelled = run(&server, &format!("impact --add {}", file.display())).expect(0, "").stdout;
    assert!(unlabelled.contains("For 1, the selector matches none of the added nodes"), "{unlabelled}");
    run(&server, "impact").expect(2, "--assume-driver");
    run(&server, "impact --drop pool=none").expect(2, "matches no node");
    assert_eq!(verdicts(&server), json!([["new", false], ["old", true]]));
}

#[test]
fn a_pipelines_token_keeps_the_role_that_released_commands_know() {
    let server = Server::with_tokens(&[]);
    let admin = |line: &str| run(&server, &format!("{line} --token {}", ADMIN));
    let token = admin("token create --role read --write-artifacts").expect(0, "").stdout;
    run(&server, &format!("artifacts add x --targets sm_90 --toolkit 12.8 --token {}", token.trim()))
        .expect(0, "");
    let listed = &server.get("/tokens").json()["items"][0];
    assert_eq!((&listed["role"], &listed["writes_artifacts"]), (&json!("read"), &json!(true)));
    assert!(admin("token list").stdout.contains("read+artifacts"));
    admin("token create --role enrol --write-artifacts").expect(2, "--role read");
    server.send("POST", "/tokens", &json!({"role": "enrol", "writes_artifacts": true})).is_problem(
        422,
        "invalid_body",
        "role read",
    );
}
