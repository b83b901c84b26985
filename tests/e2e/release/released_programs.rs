//! A release's agent and command against this checkout's server, as in a fleet whose server is upgraded first:
//!
//! `GPUFLEET_RELEASED_BIN=FOLDER cargo test --workspace --test e2e -- --ignored released_programs`

use serde_json::json;

use super::answers::Response;
use super::scenario::{Scenario, agent_once, host_with_libraries};
use crate::harness::{ProgramOutput, Programs, Server, column, eventually, repository, scratch};

/// Each prints JSON or a build tool's value, and has this exit status.
const QUESTIONS: [(&str, i32); 19] = [
    ("targets --json", 0),
    ("targets --json --toolkit 13.0", 1),
    ("targets --json --features arch --coverage minimal --ptx none --llvm 18 --seen-within 1d", 0),
    ("targets --json --drop pool=serve --assume-driver 570.26@gpu.capability=7.0", 0),
    ("targets --format nvcc --vendor nvidia --host-arch x86_64", 0),
    ("targets --format github-matrix", 0),
    ("targets --format cmake --toolkit 13.0", 1),
    ("check --json built/libkernels.a built/hip.o built/libseparate.so built/lto.o", 1),
    ("check --json --targets sm_80,compute_80 --toolkit 12.4 --selector id=gpu-02 --strict", 0),
    ("check --json --preset jax --library nccl=2.27 --selector id=gpu-02", 1),
    ("libraries --json", 0),
    ("problems --json --fail-on broken", 1),
    ("nodes --json", 0),
    ("nodes show twin:claimant-2 --json", 0),
    ("nodes show gone --json", 2),
    ("nodes retire --selector pool=serve --dry-run --json", 0),
    ("history --json", 0),
    ("history gone --json", 0),
    ("token list --json", 0),
];

#[test]
#[ignore = "needs a release's binaries in GPUFLEET_RELEASED_BIN"]
fn the_released_command_answers_as_the_new_one() {
    let released = Programs::released();
    let server = Server::with_tokens(&[]);
    let mut scenario = Scenario::new(&released, &server);
    scenario.create_tokens();
    scenario.import_nodes();
    scenario.report_libraries(&host_with_libraries(scratch()));
    scenario.claim_one_id_twice(scratch());
    scenario.act_as_operator();
    // The released `token list` must survive it.
    server.send("POST", "/tokens", &json!({"role": "read", "writes_artifacts": true})).json();

    let ids = "ada-01 ada-02 ampere-01 ampere-02 ampere-03 gpu-01 gpu-02 mi300 twin twin:claimant-2 volta-01 volta-02";
    let export = scenario.gpufleet("export").json();
    assert_eq!(column(&export["nodes"], "id"), json!(ids.split(' ').collect::<Vec<_>>()));
    assert_eq!(export["nodes"], server.get("/nodes").json()["items"]);
    server.send_as(&scenario.secrets["revoked"], "GET", "/fleet", &json!({})).is_problem(
        401,
        "unauthorized",
        "",
    );

    let folder = repository().join("tests/fixtures");
    let mut breaks = Vec::new();
    for (question, status) in QUESTIONS {
        let line = format!("{question} --server {} --token {}", server.url, scenario.secrets["admin"]);
        let old = Response::of_command(&released, &folder, &line);
        assert_eq!(old.status, status, "{question}: {}", old.body);
        breaks.extend(old.breaks(question, &Response::of_command(&Programs::current(), &folder, &line)));
    }
    assert!(breaks.is_empty(), "{}", breaks.join("\n"));
}

#[test]
#[ignore = "needs a release's binaries in GPUFLEET_RELEASED_BIN"]
fn the_released_agent_enrols_reports_and_beats() {
    let released = Programs::released();
    let server = Server::with_tokens(&[]);
    let token = server.send("POST", "/tokens", &json!({"role": "enrol"})).json();
    let host = host_with_libraries(scratch());
    let cycle = |label: &str| {
        let mut agent = agent_once(&released, &host, &server, "n");
        agent.args(["--selftest", "--search", "envs", "--label", label]);
        ProgramOutput::of(agent.env("GPUFLEET_TOKEN", token["token"].as_str().unwrap())).expect(0, "")
    };

    cycle("a=1").expect(0, "enrolled n").expect(0, "reported n with 2 GPUs");
    let node = server.get("/nodes/n").json();
    let mut selftest = host.agent_of(&released);
    let sent = ProgramOutput::of(selftest.args(["selftest", "--json", "--search", "envs"])).json();
    for part in ["host", "driver", "devices", "libraries", "compilers"] {
        assert_eq!(node[part], sent[part], "{part}");
    }

    // Times have whole seconds, so the first heartbeat may not show.
    eventually("a heartbeat is noted", || {
        assert_eq!(cycle("a=1").stderr, "", "a heartbeat was not enough");
        (server.get("/nodes/n").json()["last_seen"] != node["last_seen"]).then_some(())
    });

    let changed = cycle("a=2").expect(0, "reported n");
    assert!(!changed.stderr.contains("enrolled"), "{}", changed.stderr);
    assert_eq!(server.get("/nodes/n").json()["labels"], json!({"a": "2"}));

    // Another report makes the server ask for the agent's again, and retirement revokes its key.
    server.put("n", &json!({"devices": [{"capability": "8.0"}, {"capability": "8.9"}]}));
    cycle("a=2").expect(0, "reported n");
    assert_eq!(server.send("DELETE", "/nodes/n", &json!({})).status, 204);
    cycle("a=2").expect(0, "enrolled n");
    assert_eq!(server.get("/nodes/n").json()["devices"], sent["devices"]);
}
