//! Reading reports, and what one report does to the last.

use std::collections::HashMap;

use gpufleet_compat::{Fleet, Inventory, Report, from_json};
use serde_json::{Value, json};

use crate::{node, read};

#[test]
fn a_file_as_windows_saves_it_reads_the_same() {
    let clean = serde_json::to_string_pretty(&json!({"nodes": [node("a", "9.0", "580.178.04")]})).unwrap();
    let windows = format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected: Inventory = from_json(clean.as_bytes()).unwrap();
    assert_eq!(from_json(windows.as_bytes()), Ok(expected.clone()));
    assert_eq!(from_json(&utf16), Ok(expected));
    assert!(from_json::<Inventory>(b"{\"nodes\": \"\xe9\"}").unwrap_err().to_string().contains("not UTF-8"));
}

#[test]
fn a_count_may_be_written_as_a_data_frame_does() {
    let count =
        |text: &str| from_json::<Report>(format!(r#"{{"devices": [{{"count": {text}}}]}}"#).as_bytes());
    assert_eq!(count("4.0").unwrap().devices[0].gpus(), 4);
    assert!(count("4.5").unwrap_err().to_string().contains("4.5 is not a count"));
}

#[test]
fn an_error_in_an_inventory_names_its_path() {
    for (nodes, cause) in [
        (
            json!([node("a", "9.0", ""), node("b", "9.x", "")]),
            "nodes[1].devices[0].capability: \"9.x\" is not",
        ),
        (json!([node("a", "9.0", ""), node("a", "8.0", "")]), "entry 1 repeats the id a"),
        (json!([{"devices": []}]), "missing field `id`"),
        (json!([{"id": "a"}]), "missing field `devices`"),
        (json!([node("../a", "", "")]), "nodes[0].id"),
    ] {
        let error = from_json::<Inventory>(json!({"nodes": nodes}).to_string().as_bytes()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        let streamed = from_json::<HashMap<String, Fleet>>(json!({"nodes": nodes}).to_string().as_bytes());
        assert!(streamed.unwrap_err().to_string().contains(cause));
    }
}

fn after(previous: &Value, next: Value) -> Value {
    json!(read::<Report>(&next).after(read(previous)))
}

fn broken(mut report: Value) -> Value {
    report["problems"] = json!([{"code": "a_code_from_a_newer_agent", "message": "broken"}]);
    report
}

fn two_gpus() -> Value {
    json!({
        "host": {"arch": "aarch64"},
        "driver": {"version": "535.183.01", "cuda": "12.2"},
        "devices": [
            {"capability": "7.0", "uuid": "GPU-1", "pci_address": "0000:01:00.0"},
            {"capability": "9.0", "uuid": "GPU-2", "pci_address": "0000:02:00.0"},
        ],
        "libraries": [{"name": "cudnn", "version": "9.14.0", "environment": "system"}],
    })
}

#[test]
fn a_clean_report_replaces_the_last_but_for_libraries_it_does_not_mention() {
    let harmless = json!([{"code": "library_version_unknown", "message": "CUPTI crashed"}]);
    let merged = after(&two_gpus(), json!({"devices": [{"capability": "8.0"}], "problems": harmless}));
    assert_eq!(merged["devices"], json!([{"capability": "8.0"}]));
    assert_eq!(merged["driver"], Value::Null);
    assert_eq!(merged["libraries"], two_gpus()["libraries"]);
    assert_eq!(after(&two_gpus(), json!({"devices": [], "libraries": []}))["libraries"], json!([]));
}

#[test]
fn a_blind_report_removes_nothing_however_often_it_comes() {
    let blind = broken(json!({"devices": [{"vendor": "nvidia", "pci_address": "0000:01:00.0"}]}));
    let merged = after(&two_gpus(), blind.clone());
    let mut expected = two_gpus();
    expected["devices"][0]["remembered"] = json!(true);
    expected["devices"][1]["remembered"] = json!(true);
    for field in ["host", "driver", "devices"] {
        assert_eq!(merged[field], expected[field]);
    }
    assert_eq!(after(&merged, blind), merged);
}

#[test]
fn a_share_of_the_gpus_is_not_counted_twice() {
    let typed = json!({"devices": [{"capability": "9.0", "count": 8}]});
    let share = broken(
        json!({"devices": [{"capability": "9.0", "uuid": "GPU-1"}, {"vendor": "nvidia", "count": 7}]}),
    );
    assert_eq!(
        after(&typed, share)["devices"],
        json!([{"capability": "9.0", "uuid": "GPU-1"}, {"capability": "9.0", "count": 7, "remembered": true}])
    );
}

#[test]
fn another_model_in_a_known_slot_stays_unknown() {
    let before =
        json!({"devices": [{"capability": "7.0", "pci_address": "0000:01:00.0", "pci_id": "10de:1db1"}]});
    let swapped = broken(json!({"devices": [{"pci_address": "0000:01:00.0", "pci_id": "10de:2330"}]}));
    assert_eq!(after(&before, swapped)["devices"].as_array().unwrap().len(), 2);
}

#[test]
fn a_new_driver_does_not_inherit_the_old_level() {
    let merged = after(&two_gpus(), broken(json!({"devices": [], "driver": {"version": "580.178.04"}})));
    assert_eq!(merged["driver"], json!({"version": "580.178.04"}));
}
