use gpufleet_compat::{Plan, PlanQuery, WhatIf};
use serde_json::{Value, json};

use crate::{brief, fleet, node, now, read, strings};

fn imagine(change: Value) -> Result<Plan, String> {
    let mut fleet = fleet(&[node("v", "7.0", "535.183.01"), node("h", "9.0", "580.178.04")]);
    read::<WhatIf>(&change).plan(&mut fleet, &PlanQuery::default(), now()).map_err(|error| error.to_string())
}

fn first_build(change: Value) -> String {
    let build = &imagine(change).unwrap().builds[0];
    format!("{} {}", build.toolkit.unwrap(), strings(&build.targets).join(" "))
}

#[test]
fn each_change_shows_in_the_plan() {
    assert_eq!(first_build(json!({})), "12.2 sm_70 sm_90");
    assert_eq!(first_build(json!({"add": [node("b", "10.0", "580.178.04")]})), "12.8 sm_70 sm_90 sm_100");
    assert_eq!(first_build(json!({"drop": "gpu.capability=7.0"})), "13.0 sm_90");
    assert_eq!(
        first_build(json!({"assume": [{"selector": "id=v", "version": "570.26"}]})),
        "12.8 sm_70 sm_90"
    );
    assert_eq!(first_build(json!({"inventory": {"nodes": [node("t", "7.5", "550.54.15")]}})), "12.4 sm_75");
    assert_eq!(
        first_build(json!({"drop": "id=v", "add": [node("v", "8.0", "580.178.04")]})),
        "13.0 sm_80 sm_90"
    );
}

#[test]
fn a_driver_that_cannot_drive_the_gpu_leaves_it_uncovered() {
    let plan = imagine(json!({"assume": [{"version": "470.256.02"}]})).unwrap();
    assert_eq!((plan.complete, brief(&plan.uncovered)), (false, strings(["driver_predates_device: h"])));
    let plan = imagine(json!({"assume": [{"version": "590.44.01"}]})).unwrap();
    assert_eq!((plan.complete, brief(&plan.uncovered)), (false, strings(["driver_dropped_device: v"])));
}

#[test]
fn thor_changes_its_name_with_the_stack() {
    let inventory = json!({"nodes": [node("t", "10.1", "570.26")]});
    assert_eq!(first_build(json!({"inventory": inventory, "assume": [{"cuda": "13.0"}]})), "13.0 sm_110");
    assert_eq!(first_build(json!({"inventory": {"nodes": [node("t", "11.0", "570.26")]}})), "12.8 sm_101");
}

#[test]
fn a_change_that_would_do_nothing_is_refused() {
    assert!(imagine(json!({"drop": "pool=tarin"})).unwrap_err().contains("matches no node"));
    assert!(imagine(json!({"add": [node("h", "9.0", "")]})).unwrap_err().contains("a node h already"));
    assert!(imagine(json!({"assume": [{"selector": "id=v"}]})).unwrap_err().contains("`version`"));
}
