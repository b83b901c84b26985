//! The changes of nodes and of the plan.

use serde_json::{Value, json};

use crate::harness::{ProgramOutput, Reply, Server, column, command, eventually, report, with};

fn messages(server: &Server, id: &str) -> Vec<String> {
    let mut messages: Vec<String> = serde_json::from_value(column(
        &server.get(&format!("/nodes/{id}/history")).json()["items"],
        "message",
    ))
    .unwrap();
    messages.reverse();
    messages
}

#[test]
fn each_change_of_a_node_is_kept_also_after_it_retires() {
    let server = Server::start();
    let cudnn = |version| json!([{"name": "cudnn", "version": version}]);
    server.put("n", &with(report("9.0", "535.183.01"), "libraries", cudnn("9.8.0")));
    for _ in 0..2 {
        server.put("n", &report("9.0", "580.65.06"));
    }
    server.put("n", &with(report("9.0", "580.65.06"), "libraries", cudnn("9.14.0")));
    server.send("PATCH", "/nodes/n", &json!({"labels": {"pool": "train"}})).json();
    server.put("n", &json!({"devices": [], "problems": [{"code": "probe_hung", "message": "no answer"}]}));
    server.put("n", &report("10.0", "580.65.06"));
    for _ in 0..2 {
        Reply::to(server.request("DELETE", "/nodes/n"));
    }
    assert_eq!(
        messages(&server, "n"),
        [
            "reported with GPUs 1 × GPU (9.0), driver 535.183.01",
            "driver 535.183.01 to 580.65.06",
            "cudnn 9.8.0 to 9.14.0",
            "label pool train added",
            "problem probe_hung (no answer) added",
            "GPUs 1 × GPU (9.0) to 1 × GPU (10.0)",
            "problem probe_hung (no answer) removed",
            "retired",
        ]
    );
    let first = server.get("/nodes/n/history?limit=5").json();
    let second =
        server.get(&format!("/nodes/n/history?limit=3&cursor={}", first["next"].as_str().unwrap())).json();
    assert_eq!(column(&second["items"], "kind"), json!(["library", "driver", "added"]));
    assert_eq!(second["next"], Value::Null);
    server.get("/nodes/never/history").is_problem(404, "node_not_found", "never");
    let listed =
        ProgramOutput::of(command("gpufleet").args(["history", "n", "--server", &server.url])).expect(0, "");
    assert!(listed.stdout.contains("driver 535.183.01 to 580.65.06"));
}

#[test]
fn each_change_of_the_plan_is_kept_once_with_the_nodes_that_caused_it() {
    let owner = Server::start();
    let guest = Server::with(&["--database-url", &owner.database_url()]);
    let node = |id: &str, capability, driver| with(report(capability, driver), "id", json!(id));
    owner.put("h1", &report("9.0", "580.178.04"));
    guest.put("h2", &report("9.0", "580.178.04"));
    // Only the V100s matter: the other is a new kind of node, and needs nothing new.
    guest.import(&json!({"nodes": [node("v1", "7.0", "535.183.01"), node("v2", "7.0", "535.183.01"), node("h3", "9.0", "570.124.06")]}));
    owner.put("v1", &report("7.0", "550.54.15"));
    owner.send("PATCH", "/nodes/v2", &json!({"labels": {"gpufleet/ignore": "true"}})).json();

    let history = guest.get("/fleet/history").json();
    assert_eq!(column(&column(&history["items"], "nodes"), "sample"), json!([["v2"], ["v1", "v2"], ["h1"]]));
    let last = &history["items"][0];
    assert_eq!(last["digest"], owner.get("/fleet/targets").json()["digest"]);
    assert!(
        last["removed"].to_string().contains("toolkit 12.2")
            && last["added"].to_string().contains("toolkit 12.4")
    );
    let listed =
        ProgramOutput::of(command("gpufleet").args(["history", "--server", &owner.url])).expect(0, "");
    assert!(
        listed.stdout.contains("by 2 nodes: v1, v2\n")
            && listed.stdout.contains("+ nvidia-x86_64-cuda12: target sm_70")
    );
}

#[test]
fn old_changes_are_forgotten_but_for_the_last_plan() {
    let owner = Server::start();
    owner.put("n", &report("8.0", "535.183.01"));
    owner.put("n", &report("8.0", "580.178.04"));
    owner.sql("UPDATE node_history SET at = at - interval '31 days'; UPDATE plan_history SET at = at - interval '31 days'");
    owner.put("n", &report("8.0", "580.200.01"));
    let _forgetful = Server::with(&["--database-url", &owner.database_url(), "--history-retention", "30d"]);
    eventually("they are gone", || {
        (messages(&owner, "n") == ["driver 580.178.04 to 580.200.01"]).then_some(())
    });
    assert_eq!(owner.sql("SELECT count(*) FROM plan_history"), "1");
}
