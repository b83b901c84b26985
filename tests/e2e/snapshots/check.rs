//! `gpufleet check`.

use serde_json::json;

use super::terminal::{BothSources, Terminal};
use crate::harness::{report, with};
use crate::inspect::fixture;

#[test]
fn of_a_healthy_fleet() {
    BothSources::new("check", "fleet.json").snapshots(&[
        ("passes", "check --targets 7.0;7.5;8.0;9.0+PTX --toolkit 12.2"),
        ("fails", "check --targets sm_80,sm_90,sm_100 --toolkit 12.8"),
        ("strict", "check --targets compute_70 --toolkit 12.2 --strict --selector pool=train"),
        ("files", "check built/libkernels.a built/libhopper.so --selector pool=train"),
        ("json", "check built/lz4.fatbin --json --selector zone=a,pool!=serve"),
        ("junit", "check built/lz4.fatbin --junit - --selector zone=a,pool!=serve"),
        ("other_vendor", "check built/hip.o"),
        ("no_nodes", "check built/lz4.fatbin --selector pool=none"),
    ]);
    Terminal::offline("check").snapshots(&[
        ("no_toolkit", "check --targets sm_90 --inventory fleet.json"),
        ("no_subject", "check"),
    ]);
}

#[test]
fn with_each_kind_of_fix() {
    let fleet = BothSources::new("check_fixes", "awkward.json");
    fleet.write("mixed.fatbin", [fixture("lz4.fatbin"), fixture("zstd.fatbin")].concat());
    fleet.write("anonymous.cubin", cubin_without_toolkit());
    fleet.snapshots(&[
        ("runtime_too_new", "check built/libhopper.so --selector id=a100-old"),
        ("cubin_too_new", "check built/sm_100f.cubin --selector id=b200-old"),
        ("compression", "check built/zstd.fatbin --selector id=a100-old"),
        ("ptx_too_new", "check built/libseparate.so --selector id=h100"),
        ("lone_ptx_too_new", "check built/kernel.ptx --selector id=h100"),
        ("lone_cubin", "check built/sm_90a.cubin --selector id=a100-old"),
        ("other_toolkit", "check --targets sm_90 --toolkit 12.4 --selector id=b200-old"),
        ("lacks_features", "check --targets sm_90 --toolkit 12.8 --features arch --selector id=h100"),
        ("replace_plain", "check --targets sm_100 --toolkit 13.0 --features family --selector id=b200"),
        ("hint_allow_partial", "check mixed.fatbin --selector id=h100"),
        ("partial", "check mixed.fatbin --allow-partial *.fatbin --selector id=h100"),
        ("hint_host_arch", "check built/libhopper.so --selector id=grace"),
        ("amd", "check built/hip.o --vendor amd --selector id!=no-capability"),
        ("driver_unknown", "check built/lz4.fatbin --selector id=no-driver"),
        ("device_unknown", "check built/lz4.fatbin --selector id=no-capability"),
        ("toolkit_unknown", "check anonymous.cubin --selector id=h100"),
        ("image_unknown", "check built/lto.o --selector id=h100"),
        ("tables_outdated", "check --targets compute_90 --toolkit 99.1 --selector id=future"),
        ("broken_nodes", "check --targets sm_37,sm_80,compute_80 --toolkit 11.8 --selector state=broken"),
        ("library_version", "check --library cudnn=9.12.0 --selector pool=libraries"),
        ("library_shadowed", "check --library cudnn=9.12.0 --environment /opt/venv --selector id=lib-venv"),
        ("library_unchecked", "check --library magma=2.7,hip=6.3 --selector id=lib-old"),
        ("preset_jax", "check --preset jax --selector id=lib-old"),
        ("preset_linked", "check built/libhopper.so --preset linked --selector id=lib-old"),
    ]);
}

/// A real cubin, with its toolkit's note overwritten.
fn cubin_without_toolkit() -> Vec<u8> {
    let mut cubin = fixture("sm_90a.cubin");
    let version_field = 20..24;
    cubin[version_field].fill(0);
    cubin
}

#[test]
fn of_a_silent_node() {
    let terminal = Terminal::offline("check");
    let mut node = with(report("9.0", "580.178.04"), "id", json!("silent"));
    node["last_seen"] = json!("2025-01-01T00:00:00Z");
    terminal.write("old.json", json!({"exported_at": "2025-02-01T00:00:00Z", "nodes": [node]}).to_string());
    terminal.snapshots(&[
        ("silent", "check --targets sm_90 --toolkit 12.8 --inventory old.json"),
        ("unseen", "check --targets sm_90 --toolkit 12.8 --inventory old.json --seen-within 7d"),
    ]);
}
