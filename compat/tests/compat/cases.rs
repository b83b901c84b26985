//! The planner against fleets whose plans were worked out separately.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{plan, strings};

#[test]
fn every_case_gives_its_plan() {
    let file: Value = serde_json::from_str(include_str!("../data/plans.json")).unwrap();
    let cases = file["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 30);
    for case in cases {
        let (name, expected) = (&case["name"], &case["expect"]);
        let plan = plan(case["nodes"].as_array().unwrap(), case["query"].clone());
        assert_eq!(plan.complete, expected["complete"], "{name}");
        let uncovered = plan.uncovered.iter().flat_map(|finding| &finding.nodes.sample).sorted().dedup();
        assert_eq!(json!(strings(uncovered)), expected["uncovered"], "{name}");
        if let Some(portable) = expected.get("portable_ptx") {
            assert_eq!(json!(plan.portable_ptx), *portable, "{name}");
        }
        let wanted = expected["builds"].as_array().unwrap();
        assert_eq!(plan.builds.len(), wanted.len(), "{name}");
        for wanted in wanted {
            let agrees =
                |build: Value| wanted.as_object().unwrap().iter().all(|(key, value)| build[key] == *value);
            assert!(
                plan.builds.iter().any(|build| agrees(json!(build))),
                "{name}: {wanted} in {}",
                json!(plan)
            );
        }
    }
}
