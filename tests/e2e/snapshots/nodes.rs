//! `gpufleet nodes` and `gpufleet history`.

use super::terminal::{BothSources, Terminal};
use crate::harness::{Server, column, eventually, report};

#[test]
fn listed_and_shown() {
    BothSources::new("nodes", "troubled.json").snapshots(&[
        ("default", "nodes"),
        ("list", "nodes list --selector gpu.vendor=amd"),
        ("list_json", "nodes list --json --selector pool=legacy"),
        ("show", "nodes show ampere-01"),
        ("show_json", "nodes show cloud-07 --json"),
        ("ids_and_selector", "nodes show cloud-07 --selector pool=legacy"),
    ]);
    Terminal::offline("nodes").snapshot("absent_in_file", "nodes show absent --inventory fleet.json");
}

/// Waits until the plan's history has `count` entries, so that no two changes share one.
fn await_plan_changes(server: &Server, count: usize) {
    eventually("the plan's change is recorded", || {
        let times = column(&server.get("/fleet/history").json()["items"], "at");
        (times.as_array().unwrap().len() == count).then_some(())
    });
}

#[test]
fn changed_and_their_history() {
    let server = Server::start();
    server.put("volta", &report("7.0", "535.183.01"));
    await_plan_changes(&server, 1);
    server.put("volta", &report("7.0", "550.127.08"));
    await_plan_changes(&server, 2);
    server.put("hopper", &report("9.0", "570.124.06"));
    await_plan_changes(&server, 3);
    Terminal::online("nodes", &server).snapshots(&[
        ("label", "nodes label volta pool=old spot-"),
        ("label_json", "nodes label hopper pool=train --json"),
        ("live", "nodes"),
        ("absent_on_server", "nodes show absent"),
        ("retire_nothing", "nodes retire"),
        ("retire_no_match", "nodes retire --silent-for 7d"),
        ("retire_dry_run", "nodes retire --selector pool=old --dry-run"),
        ("retire_json", "nodes retire volta --dry-run --json"),
        ("retire", "nodes retire volta"),
    ]);
    await_plan_changes(&server, 4);
    Terminal::online("history", &server).snapshots(&[
        ("of_plan", "history"),
        ("of_plan_json", "history --json --cursor 2"),
        ("of_node", "history volta"),
        ("of_node_json", "history hopper --json"),
    ]);
}
