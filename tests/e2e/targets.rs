//! `/fleet`, `/fleet/targets` and `/compat`.

use serde_json::{Value, json};

use crate::harness::{Server, column, read_json, report, with};

#[test]
fn a_real_hosts_report_is_stored_whole_and_planned_for() {
    let server = Server::start();
    server.get("/fleet/targets/nvcc").is_problem(409, "no_nodes", "gpufleet-agent");
    let h200 = read_json("tests/fixtures/h200-report.json");
    server.put("hopper-01", &h200);
    let stored = server.get("/nodes/hopper-01").json();
    for (field, value) in h200.as_object().unwrap() {
        assert_eq!(stored[field], *value);
    }
    let flags = server.get("/fleet/targets/nvcc?toolkit=13.0");
    assert_eq!(flags.text, "-gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_90,code=compute_90\n");
    assert_eq!(flags.headers["content-type"], "text/plain; charset=utf-8");
    assert!(!flags.headers.contains_key("gpufleet-warnings"));
}

#[test]
fn the_example_fleet_is_answered_on_every_route() {
    let server = Server::start();
    server.import(&read_json("examples/fleet.json"));
    let fleet = server.get("/fleet").json();
    assert_eq!(fleet["node_count"], json!(12));
    assert_eq!(fleet["gpu_count"], json!(73));
    assert_eq!(column(&fleet["capabilities"], "node_count"), json!([2, 1, 3, 2, 4]));
    assert_eq!(column(&fleet["drivers"], "cuda"), json!(["12.2", "12.4", "12.8", "13.0"]));
    assert_eq!(server.get("/fleet?selector=pool%3Dserve").json()["node_count"], 3);

    assert_eq!(server.targets(), json!(["sm_70", "sm_75", "sm_80", "sm_89", "sm_90"]));
    let torch =
        server.get("/fleet/targets/TORCH?selector=pool+in+(train,+serve)&toolkit=cu128&coverage=Minimal");
    assert_eq!(torch.text, "7.5;8.0;9.0+PTX\n");
    assert_eq!(torch.headers["gpufleet-warnings"], "minor_version_compatibility");

    server.get("/fleet/targets/cmake?toolkit=13.0").is_problem(409, "plan_incomplete", "volta-01");
    let allowed = server.get("/fleet/targets/cmake?toolkit=13.0&allow_incomplete=TRUE");
    assert_eq!(allowed.text, "90-real;90-virtual\n");
    assert_eq!(allowed.headers["gpufleet-warnings"], "device_dropped, driver_too_old");

    let change = json!({"drop": "gpu.capability=7.0", "assume": [{"version": "580.65.06"}],
                        "add": [with(report("10.0", "580.178.04"), "id", json!("new"))]});
    assert_eq!(server.send("POST", "/fleet/targets", &change).json()["builds"][0]["toolkit"], "13.0");
    assert_eq!(server.send("POST", "/fleet/targets/torch", &change).text, "7.5;8.0;8.9;9.0;10.0+PTX\n");
    assert_eq!(server.get("/fleet").json(), fleet, "a what-if changed the fleet");
}

#[test]
fn the_answer_does_not_grow_with_the_fleet() {
    let server = Server::start();
    let node =
        |n: u32| with(report(["8.0", "9.0"][n as usize % 2], "550.54.15"), "id", json!(format!("n{n:04}")));
    server.import(&json!({"nodes": (0..5000).map(node).collect::<Value>()}));
    let plan = server.get("/fleet/targets");
    assert!(plan.text.len() < 3000, "{}", plan.text);
    let nodes = &plan.json()["builds"][0]["groups"][1]["nodes"];
    assert_eq!(nodes["count"], json!(2500));
    assert_eq!(nodes["selector"], json!("gpu.capability=9.0"));
    assert_eq!(nodes["sample"].as_array().unwrap().len(), 10);
}

#[test]
fn the_tables_are_served() {
    let server = Server::start();
    let ends = |path: &str, list: &str| {
        let items = server.get(path).json()[list].as_array().unwrap().clone();
        json!([items.first(), items.last()])
    };
    assert_eq!(ends("/compat/cuda/13.0.1", "targets"), json!(["sm_75", "sm_121f"]));
    assert_eq!(ends("/compat/cuda/1.0", "targets"), json!(["sm_10", "sm_11"]));
    assert_eq!(ends("/compat/cuda/12.6", "ptx"), json!(["1.0", "8.5"]));
    assert_eq!(ends("/compat/llvm/3.2", "ptx"), json!(["3.0", "3.1"]));
    assert_eq!(ends("/compat/ptx/7.8", "targets"), json!(["sm_10", "sm_90"]));
    let family = server.get("/compat/targets/10.0f").json();
    assert_eq!(family["first_toolkit"], json!("12.9"));
    assert_eq!(family["runs_on"], json!(["10.0", "10.3", "10.7"]));
    assert_eq!(server.get("/compat/targets/gfx9-4-generic").json()["runs_on"], json!(["gfx942", "gfx950"]));
    for path in ["cuda/14.0", "llvm/40", "ptx/6.9", "targets/sm_95", "targets/gfx1400"] {
        server.get(&format!("/compat/{path}")).is_problem(404, "not_in_tables", "upgrade");
    }
}
