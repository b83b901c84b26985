//! `gpufleet targets`.

use serde_json::json;

use super::terminal::{BothSources, Terminal};
use crate::harness::{Server, eventually, report, with};
use crate::link::{Cut, Link};

#[test]
fn of_a_healthy_fleet() {
    let fleet = BothSources::new("targets", "fleet.json");
    let blackwell = with(report("10.0", "570.124.06"), "id", json!("blackwell-01"));
    fleet.write("new.json", json!({"nodes": [blackwell]}).to_string());
    fleet.snapshots(&[
        ("table", "targets"),
        ("json", "targets --json --selector id=volta-01"),
        ("minimal", "targets --coverage minimal --ptx lowest"),
        ("newer_toolkit", "targets --toolkit 12.9"),
        ("incomplete", "targets --toolkit 13.0"),
        ("old_llvm", "targets --llvm 14"),
        ("no_nodes", "targets --selector pool=none"),
        ("what_if_add", "targets --add new.json"),
        ("what_if_drop", "targets --drop pool=research"),
        ("what_if_driver", "targets --assume-driver 570.26@gpu.capability<9.0"),
        ("hint_ptx", "targets --toolkit 11.7 --ptx none --selector id=hopper-01"),
    ]);
}

#[test]
fn in_each_format() {
    let fleet = BothSources::new("formats", "fleet.json");
    let formats =
        "nvcc cmake torch xla bazel paddle cupy clang llc rustc spack nix env github-env github-matrix";
    for format in formats.split(' ') {
        fleet.snapshots(&[(format, &format!("targets --format {format}"))]);
    }
    fleet.snapshots(&[
        ("nvrtc", "targets --format nvrtc --toolkit 12.2"),
        ("allowed_incomplete", "targets --format cmake --toolkit 13.0 --allow-incomplete"),
        ("refused_incomplete", "targets --format cmake --toolkit 13.0"),
        ("refused_no_cubin", "targets --format cmake --toolkit 11.7 --ptx none"),
        ("refused_no_nodes", "targets --format cmake --selector pool=none"),
        ("refused_no_toolkit", "targets --format nvrtc"),
        ("refused_ptx_too_new", "targets --format nvrtc --toolkit 12.9"),
        ("refused_suffix", "targets --format paddle --features arch"),
        ("refused_no_one_target", "targets --format llc --features arch"),
        ("refused_wrong_vendor", "targets --format hip"),
        ("refused_unknown_build", "targets --format cmake --build other"),
    ]);
}

#[test]
fn of_a_troubled_fleet() {
    BothSources::new("targets", "troubled.json").snapshots(&[
        ("troubled", "targets --toolkit 12.8"),
        ("troubled_without_toolkit", "targets --selector gpu.capability<9.0 --vendor nvidia"),
        ("several_builds", "targets --format cmake --selector gpu.capability>=9.0"),
        ("hip", "targets --format hip --vendor amd --allow-incomplete"),
        ("hipcc", "targets --format hipcc --selector id=mi300-01"),
    ]);
    Terminal::offline("targets").snapshots(&[
        ("hint_coverage", "targets --inventory awkward.json --selector id=radeon --coverage minimal"),
        (
            "hint_coverage_in_format",
            "targets --inventory awkward.json --selector id=radeon --coverage minimal --format hip",
        ),
        ("broken_nodes", "targets --inventory awkward.json --selector state=broken"),
    ]);
}

#[test]
fn with_a_lock_file() {
    let terminal = Terminal::offline("lock");
    let targets = |name, flags| terminal.snapshot(name, &format!("targets --inventory fleet.json {flags}"));
    targets("absent", "--locked");
    targets("not_written", "--lock gpufleet.lock --toolkit 13.0 --selector id=volta-01");
    targets("written", "--lock gpufleet.lock --format torch");
    terminal.snapshot_of_file("file", "gpufleet.lock");
    targets("holds", "--locked --format torch");
    targets("differs", "--locked --toolkit 13.0");
    terminal.write("newer.lock", r#"{"lock_version": 2}"#);
    targets("newer", "--lock newer.lock --locked");
    terminal.write("notes.txt", "notes");
    targets("other_file", "--lock notes.txt");
}

#[test]
fn from_a_server_without_its_database() {
    let owner = Server::start();
    let link = Link::to(&owner);
    let server = Server::with(&["--database-url", &link.url, "--max-stale", "1ms"]);
    server.put("n", &report("9.0", "580.178.04"));
    link.cut(Cut::Reset);
    eventually("it is too stale", || (server.get("/fleet/targets/cmake").status == 503).then_some(()));
    Terminal::online("stale", &server).hiding(r"\b(\d+m )?\d+(s|ms|ns)\b", "[AGE]").snapshots(&[
        ("refused_format", "targets --format cmake --retries 0"),
        ("allowed_format", "targets --format cmake --allow-stale"),
        ("refused_check", "check --targets sm_90 --toolkit 12.8 --retries 0"),
        ("problems", "problems"),
    ]);
}
