//! What the server keeps of an import's source, and `/nodes/import/prune`.

use serde_json::{Value, json};

use crate::harness::{Reply, Server, column, report, with};

fn import(server: &Server, source: &str, nodes: &[(&str, &str)]) {
    let node = |(id, capability): &(&str, &str)| with(report(capability, "550.54.15"), "id", json!(id));
    let nodes: Value = nodes.iter().map(node).collect();
    server.send("POST", &format!("/nodes/import?source={source}"), &json!({"nodes": nodes})).json();
}

fn prune(server: &Server, keep: &[&str], force: bool) -> Reply {
    server.send("POST", "/nodes/import/prune", &json!({"sources": ["a"], "keep": keep, "force": force}))
}

fn ids(server: &Server) -> Value {
    column(&server.get("/nodes").json()["items"], "id")
}

#[test]
fn a_prune_retires_only_its_sources_nodes_and_guards_the_plan() {
    let server = Server::start();
    import(&server, "a", &[("h1", "9.0"), ("h2", "9.0"), ("taken", "9.0"), ("v1", "7.0"), ("odd", "6.1")]);
    import(&server, "b", &[("other", "9.0")]);
    server.put("taken", &report("9.0", "550.54.15"));
    server.send("PATCH", "/nodes/odd", &json!({"labels": {"gpufleet/ignore": "true"}})).json();

    prune(&server, &[], false).is_problem(409, "nothing_listed", "force");
    let change = "h2, odd, v1 would change the plan from [nvidia-x86_64-cuda12 with CUDA 12.4: sm_70 sm_90";
    prune(&server, &["h1"], false).is_problem(409, "prune_changes_plan", change);
    assert_eq!(server.node_count(), 6);

    assert_eq!(prune(&server, &["h1", "v1"], false).json(), json!({"retired": ["h2", "odd"]}));
    assert_eq!(prune(&server, &["h1", "v1"], false).json(), json!({"retired": []}));
    assert_eq!(prune(&server, &[], true).json(), json!({"retired": ["h1", "v1"]}));
    assert_eq!(ids(&server), json!(["other", "taken"]));
    assert_eq!(server.targets(), json!(["sm_90"]));
    import(&server, "a", &[("v1", "7.0")]);
    assert_eq!(server.targets(), json!(["sm_70", "sm_90"]));
}

#[test]
fn importing_again_writes_no_row() {
    let server = Server::start();
    server.put("live", &report("9.0", "580.178.04"));
    let nodes = json!({"nodes": [
        {"id": "live", "labels": {"rack": "1"}, "devices": []},
        {"id": "whole", "labels": {"rack": "2"}, "devices": [{"capability": "8.0"}], "libraries": [{"name": "nccl"}]},
        {"id": "part", "devices": [{"name": "?", "count": 2}], "problems": [{"code": "gpu_lost", "message": ""}]},
    ]});
    let versions = |nodes: &Value| {
        server.import(nodes);
        server.sql("SELECT id, nodes.xmin, reports.xmin FROM nodes JOIN reports ON node_id = id ORDER BY id")
    };
    let first = versions(&nodes);
    assert_eq!(versions(&nodes), first);
    assert_ne!(versions(&json!({"nodes": [{"id": "live", "devices": []}]})), first);
}
