//! A parameter in a fix reaches the program that shows it as data, and an upgrade loses no GPU.

use gpufleet_compat::internal::Phrase;
use gpufleet_compat::{CheckResult, Format, Plan, PlanQuery};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::checks::check;
use crate::suggestions::environment;
use crate::{node, plan, read};

fn in_brackets(phrase: &Phrase) -> String {
    phrase.spelled(|parameter, value| format!("<{parameter}:{value}>"))
}

fn plan_without_ptx() -> Plan {
    plan(&[node("b", "10.0", "580.65.06")], json!({"toolkit": "12.2", "ptx": "none"}))
}

#[test]
fn a_parameter_survives_json() {
    let served = json!(plan_without_ptx());
    let finding = &served["uncovered"][0];
    assert!(finding["fix"].as_str().unwrap().starts_with("Allow PTX with ptx=highest, or "));
    assert_eq!(
        finding["fix_parts"][1],
        json!({"text": "ptx=highest", "parameter": "ptx", "value": "highest"})
    );

    let phrase = read::<Plan>(&served).uncovered[0].fix_phrase().unwrap();
    assert!(in_brackets(&phrase).starts_with("Allow PTX with <ptx:highest>, or "));
}

#[test]
fn a_fix_without_a_parameter_has_no_parts() {
    let served = json!(plan(&[node("h", "9.0", "")], json!({})));
    assert!(served["warnings"][0]["fix"].as_str().unwrap().ends_with(", or state the toolkit"));
    assert_eq!(served["warnings"][0].get("fix_parts"), None);
}

#[test]
fn an_older_servers_fix_is_shown_as_it_came() {
    let mut served = json!(plan_without_ptx());
    served["uncovered"][0].as_object_mut().unwrap().remove("fix_parts");
    let phrase = read::<Plan>(&served).uncovered[0].fix_phrase().unwrap();
    assert_eq!(in_brackets(&phrase), served["uncovered"][0]["fix"]);
}

#[test]
fn a_refusal_keeps_the_parameters_of_its_causes() {
    let refusal = plan_without_ptx().render(Format::Nvcc, &PlanQuery::default()).unwrap_err();
    assert!(refusal.detail.contains("with ptx=highest,"));
    assert!(in_brackets(refusal.phrase()).contains("with <ptx:highest>,"));
}

#[test]
fn text_that_looks_like_a_parameter_stays_text() {
    let query = json!({"build": "a ptx=none"});
    let refusal =
        plan(&[node("h", "9.0", "580")], query.clone()).render(Format::Nvcc, &read(&query)).unwrap_err();
    assert!(in_brackets(refusal.phrase()).contains("\"a ptx=none\""));
}

const CAUTION: &str = "On nodes with compute capability 6.0 or 7.0, use no driver branch after 580";

fn old_and_new_gpus(driver: &str) -> [Value; 3] {
    ["6.0", "7.0", "8.0"].map(|capability| node(capability, capability, driver))
}

#[test]
fn a_plans_upgrade_stops_at_the_last_branch_of_the_gpus() {
    let nodes = old_and_new_gpus("535.183.01");
    let limits = plan(&nodes, json!({})).builds.remove(0).limits;
    let oldest_driver = limits.into_iter().find(|limit| limit.finding.code == "oldest_driver").unwrap();
    let fix = oldest_driver.finding.fix.unwrap();
    assert!(fix.ends_with(CAUTION), "{fix}");

    let advice = plan(&old_and_new_gpus("470.256.02"), json!({"toolkit": "12.8"})).advice;
    let advice = advice.into_iter().exactly_one().unwrap();
    assert_eq!(advice.nodes.count, 3);
    assert!(advice.message.ends_with(CAUTION), "{}", advice.message);

    let query = json!({"toolkit": "12.8"});
    let refusal = plan(&nodes, query.clone()).render(Format::Nvrtc, &read(&query)).unwrap_err();
    assert!(refusal.detail.contains(CAUTION), "{}", refusal.detail);
}

#[test]
fn a_checks_upgrade_stops_there_too_and_the_cause_stays_one() {
    let request = environment(json!({"name": "kernels", "version": "1.0"}), "12.9", "sm_60 sm_70 sm_80");
    let check = check(&old_and_new_gpus("470.256.02"), json!(request), json!({}));
    let fix = check.causes.into_iter().exactly_one().unwrap().fix.unwrap();
    assert_eq!(
        fix,
        format!("Upgrade the driver to 525.60.13 or later, or install a build for CUDA 11. {CAUTION}")
    );
    let is_cautioned =
        |result: &CheckResult| result.fix.as_deref().unwrap().contains("no driver branch after 580");
    assert_eq!(check.results.iter().map(is_cautioned).collect_vec(), [true, true, false]);
}
