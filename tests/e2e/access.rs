//! Who may call.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{ADMIN, ProgramOutput, Reply, Server, command, eventually};

#[test]
fn without_a_token_only_this_machine_is_served() {
    ProgramOutput::of(command("gpufleet-server").args(["--listen", "0.0.0.0:0"]))
        .expect(2, "GPUFLEET_ADMIN_TOKEN");
    ProgramOutput::of(command("gpufleet-server").env("GPUFLEET_ADMIN_TOKEN", ""))
        .expect(2, "GPUFLEET_ADMIN_TOKEN");
    let server = Server::start();
    let with = |header, value: &str| Reply::to(server.request("GET", "/fleet").header(header, value));
    with("host", "rebound.example").is_problem(403, "foreign_origin", "Host");
    with("origin", "http://page.example").is_problem(403, "foreign_origin", "Origin");
    assert_eq!(with("host", "localhost:1").status, 200);
    assert_eq!(with("origin", &server.url).status, 200);
    server.send("POST", "/tokens", &json!({"role": "read"})).is_problem(
        409,
        "tokens_off",
        "GPUFLEET_ADMIN_TOKEN",
    );
}

#[test]
fn every_route_allows_exactly_its_roles() {
    let server = Server::with_tokens(&[]);
    let token = |role| {
        server.send("POST", "/tokens", &json!({"role": role})).json()["token"].as_str().unwrap().to_owned()
    };
    // The schemas' examples name the node hopper-01.
    let revoked = token("admin");
    server.send("DELETE", "/tokens/1", &Value::Null);
    let read = token("read");
    let enrol = token("enrol");
    let admin = token("admin");
    let pipeline = server.send("POST", "/tokens", &json!({"role": "read", "writes_artifacts": true})).json();
    let other_key = server.enrol("other");
    let mut expected = BTreeMap::from([
        ("GET /healthz", "anyone"),
        ("GET /readyz", "anyone"),
        ("POST /enrol", "enrol admin"),
        ("PUT /artifacts/example", "pipeline admin"),
        ("DELETE /artifacts/example", "pipeline admin"),
        ("PUT /nodes/hopper-01", "own admin"),
        ("POST /nodes/hopper-01/heartbeat", "own admin"),
    ]);
    let for_admins = [
        "GET /tokens",
        "POST /tokens",
        "DELETE /tokens/0",
        "PATCH /nodes/hopper-01",
        "DELETE /nodes/hopper-01",
        "POST /nodes/import",
        "POST /nodes/import/prune",
    ];
    expected.extend(for_admins.map(|route| (route, "admin")));
    let for_readers = [
        "GET /artifacts",
        "GET /artifacts/example",
        "GET /artifacts/example/history",
        "POST /fleet/impact",
        "POST /fleet/place",
        "GET /compat/cuda/12.8",
        "GET /compat/llvm/20",
        "GET /compat/ptx/8.7",
        "GET /compat/targets/sm_90",
        "GET /fleet",
        "GET /fleet/history",
        "GET /fleet/libraries",
        "GET /fleet/problems",
        "GET /fleet/suggest/torch",
        "POST /fleet/suggest/torch",
        "GET /fleet/targets",
        "POST /fleet/targets",
        "GET /fleet/targets/nvcc",
        "POST /fleet/targets/nvcc",
        "POST /fleet/check",
        "GET /metrics",
        "GET /nodes",
        "GET /nodes/hopper-01",
        "GET /nodes/hopper-01/history",
    ];
    expected.extend(for_readers.map(|route| (route, "read pipeline admin")));

    let document = server.get("/openapi.json").json();
    for (method, path, operation) in crate::openapi::operations(&document) {
        let own = server.enrol("hopper-01");
        let strangers =
            [("", "none"), ("s3cre", "wrong"), ("gpufleet_admin_0", "made-up"), (&*revoked, "revoked")];
        let known = [
            (&*read, "read"),
            (pipeline["token"].as_str().unwrap(), "pipeline"),
            (&*enrol, "enrol"),
            (&*other_key, "other"),
            (&*own, "own"),
            (&*admin, "admin"),
        ];
        let body = &operation["requestBody"]["content"]["application/json"]["example"];
        let mut allowed = Vec::new();
        for (refusal, callers) in [(401, &strangers[..]), (403, &known)] {
            for (secret, name) in callers {
                let status = server.send_as(secret, &method, &path, body).status;
                assert!(
                    status == refusal || !matches!(status, 401 | 403 | 500..),
                    "{method} {path} as {name}: {status}"
                );
                allowed.extend((status != refusal).then_some(*name));
            }
        }
        let allowed =
            if allowed.len() == strangers.len() + known.len() { "anyone".into() } else { allowed.join(" ") };
        assert_eq!(expected.remove(&*format!("{method} {path}")), Some(&*allowed), "{method} {path}");
    }
    assert_eq!(expected, BTreeMap::new());
}

#[test]
fn tokens_are_hashed_unlogged_and_revoked_on_every_replica() {
    let mut server = Server::with_tokens(&["--log-requests"]);
    let replica = Server::with(&["--database-url", &server.database_url()]);
    let url = server.url.clone();
    let cli = |arguments: &str| {
        ProgramOutput::of(
            command("gpufleet")
                .env("GPUFLEET_ADMIN_TOKEN", ADMIN)
                .args(["--server", &url])
                .args(arguments.split(' ')),
        )
    };
    let printed = cli("token create --role read --name ci").expect(0, "").stdout;
    let secret = printed.strip_suffix('\n').unwrap();
    assert!(secret.len() > 64 && !secret.contains(char::is_whitespace));

    // The replica has no admin token, but its database now holds one.
    eventually("the replica requires tokens", || (replica.get("/fleet").status == 401).then_some(()));
    let status = |server: &Server| server.send_as(secret, "GET", "/fleet", &Value::Null).status;
    assert_eq!(status(&server), 200);
    assert_eq!(status(&replica), 200);
    assert!(cli("token list").expect(0, "").stdout.contains("read"));
    cli("token revoke 1").expect(0, "");
    cli("token revoke 2").expect(2, "no token 2");
    assert_eq!(status(&server), 401);
    eventually("the replica refuses it", || (status(&replica) == 401).then_some(()));

    let log = std::fs::read_to_string(server.data.path().join("server.log")).unwrap();
    let dump = ProgramOutput::of(std::process::Command::new("pg_dump").arg(server.database_url()))
        .expect(0, "")
        .stdout;
    let everything = [&log, &dump, &cli("token list --json").stdout];
    assert!(
        log.contains("/tokens")
            && everything.iter().all(|text| !text.contains(&secret[20..]) && !text.contains(ADMIN))
    );

    server.process.end(nix::sys::signal::Signal::SIGTERM);
    server.restart(&[]);
    assert_eq!(server.get("/fleet").status, 401);
}

#[test]
fn an_agent_with_the_admin_token_reports_without_enrolling() {
    let server = Server::with_tokens(&[]);
    let agent = |token| {
        let arguments = ["run", "--once", "--id", "n", "--server", &server.url];
        ProgramOutput::of(command("gpufleet-agent").args(arguments).env("GPUFLEET_TOKEN", token))
    };
    agent("").expect(2, "GPUFLEET_TOKEN");
    assert!(!agent(ADMIN).expect(0, "reported n").stderr.contains("enrolled"));
}
