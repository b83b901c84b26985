//! Answers with words that only a newer server knows are read and written out whole. Requests with them are refused.

use gpufleet_compat::internal::ServedNode;
use gpufleet_compat::{
    Check, CheckQuery, Fleet, Format, Inventory, Node, Outline, Plan, PlanQuery, Problems, Report, Verdict,
    from_json,
};
use serde_json::{Value, json};

use crate::{brief, fleet, node, now, plan, read};

fn hopper() -> [Value; 1] {
    [node("h", "9.0", "580.65.06")]
}

fn plan_with_a_new_vendor() -> Value {
    let mut served = json!(plan(&hopper(), json!({})));
    let mut build = served["builds"][0].clone();
    build["name"] = json!("acme-x86_64");
    build["vendor"] = json!("acme");
    build["targets"] = json!(["rocket2"]);
    build["groups"][0]["capability"] = json!("rocket2");
    build["groups"][0]["image"] = json!("rocket2");
    build["groups"][0]["runs"] = json!("translated");
    served["builds"].as_array_mut().unwrap().push(build);
    served
}

#[test]
fn a_check_keeps_a_new_verdict_and_code() {
    let request = read(&json!({"targets": "sm_80,sm_90", "toolkit": "12.8"}));
    let mut served = json!(fleet(&hopper()).check(&request, &CheckQuery::default(), now()).unwrap());
    served["results"][0]["verdict"] = json!("emulated");
    served["results"][0]["code"] = json!("runs_emulated");
    served["results"][0]["capability"] = json!("rocket2");
    served["results"][0]["image"] = json!("rocket2");
    served["unused"][0]["target"] = json!("rocket1");

    let check: Check = read(&served);
    assert!(check.ok);
    assert!(check.results[0].verdict > Verdict::Fails, "it must not pass for a known verdict");
    assert_eq!(check.results[0].verdict_word(), "emulated");
    assert_eq!(json!(check), served);
}

#[test]
fn a_plan_and_its_outline_keep_a_new_vendor() {
    let served = plan_with_a_new_vendor();
    let plan: Plan = read(&served);
    assert_eq!(json!(plan), served);

    let outline = json!(plan.outline());
    assert_eq!(outline["builds"][1]["vendor"], "acme");
    assert_eq!(read::<Outline>(&outline), plan.outline());
}

#[test]
fn a_format_writes_the_builds_that_it_knows_and_refuses_the_others() {
    let plan: Plan = read(&plan_with_a_new_vendor());
    let query = PlanQuery::default();
    assert_eq!(plan.render(Format::Cmake, &query).unwrap().text, "90-real;90-virtual");
    let refusal = plan.render(Format::GithubMatrix, &query).unwrap_err();
    assert_eq!(refusal.code, "target_unspellable");
    assert!(refusal.detail.contains("acme-x86_64") && refusal.detail.contains("Upgrade gpufleet"));
}

#[test]
fn a_format_never_skips_a_new_target() {
    let mut served = json!(plan(&hopper(), json!({})));
    served["builds"][0]["targets"] = json!(["sm_90", "sm_130x"]);
    let refusal = read::<Plan>(&served).render(Format::Nvcc, &PlanQuery::default()).unwrap_err();
    assert_eq!(refusal.code, "target_unspellable");
}

#[test]
fn problems_keep_a_new_severity() {
    let mut served = json!(fleet(&[node("h", "9.0", "")]).problems(None, now()));
    served["problems"][0]["severity"] = json!("urgent");
    assert_eq!(json!(read::<Problems>(&served)), served);
}

#[test]
fn a_served_node_keeps_a_new_vendors_gpu_and_is_not_planned_for_as_complete() {
    let devices =
        json!([{"vendor": "acme", "capability": "rocket2"}, {"vendor": "nvidia", "capability": "9.0"}]);
    let served =
        json!({"id": "a", "labels": {}, "driver": {"version": "580"}, "devices": devices, "problems": []});
    let ServedNode(node) = read(&served);
    assert_eq!(json!(node), served);

    let mut inventory = Inventory::default();
    inventory.nodes.push(node);
    let plan = Fleet::from(&inventory).plan(&PlanQuery::default(), now());
    assert_eq!(brief(&plan.uncovered), ["device_unknown: a"]);
}

#[test]
fn requests_and_files_with_such_words_are_still_refused() {
    for vendor in ["acme", "unrecognized"] {
        let node = json!({"id": "a", "devices": [{"vendor": vendor}]}).to_string();
        assert!(from_json::<Node>(node.as_bytes()).is_err());
        assert!(from_json::<PlanQuery>(json!({"vendor": vendor}).to_string().as_bytes()).is_err());
    }
    assert!(from_json::<Report>(br#"{"devices": [{"capability": "rocket2"}]}"#).is_err());
}
