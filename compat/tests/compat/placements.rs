//! What a placement admits, in each scheduler's form. `tests/schedulers` gives these forms to the real schedulers.

use std::collections::BTreeMap;

use gpufleet_compat::internal::place;
use gpufleet_compat::{CheckError, Placement};
use serde_json::{Value, json};

use crate::artifacts::{random_node, requests};
use crate::{brief, fleet, node, now, read, with};

const DRIVER: &str = "580.178.04";

fn try_place(nodes: &[Value], query: Value, options: Value) -> Result<Placement, CheckError> {
    let build = json!({"targets": "sm_90", "toolkit": "13.0"});
    place(&fleet(nodes), &read(&build), &read(&query), &read(&options), now())
}

fn value(nodes: &[Value], options: Value) -> Option<String> {
    try_place(nodes, json!({}), options).unwrap().value
}

fn mixed() -> Vec<Value> {
    vec![
        node("good", "9.0", DRIVER),
        node("volta", "7.0", DRIVER),
        node("doubt", "9.0", ""),
        node("amd", "gfx942", ""),
        node("cpu", "", ""),
        with(node("aside", "9.0", DRIVER), "labels", json!({"gpufleet/ignore": "true"})),
        node("twin", "9.0", DRIVER),
        node("twin:claimant-2", "7.0", DRIVER),
        node("pair", "9.0", DRIVER),
        node("pair:claimant-2", "9.0", DRIVER),
    ]
}

#[test]
fn only_nodes_that_are_known_to_run_it_are_admitted() {
    assert_eq!(value(&mixed(), json!({"format": "nodes"})).unwrap(), "good\npair");
    assert_eq!(
        value(&mixed(), json!({"format": "nodes", "allow_unknown": true})).unwrap(),
        "doubt\ngood\npair"
    );
    for format in ["nodes", "slurm-exclude", "k8s-affinity"] {
        assert_eq!(value(&mixed()[1..6], json!({"format": format})), None, "{format}");
    }
    let unread = json!({"targets": "sm_90", "toolkit": "13.0", "unread": [{"name": "x.so", "reason": "a link to nothing"}]});
    let strict = place(
        &fleet(&mixed()),
        &read(&unread),
        &read(&json!({"strict": true})),
        &read(&json!({"format": "nodes"})),
        now(),
    );
    assert_eq!(strict.unwrap().value, None);
}

#[test]
fn slurm_is_told_only_of_its_own_nodes() {
    let listed = |names: &[&str]| json!({"format": "slurm-exclude", "slurm_nodes": names});
    let placement = try_place(&mixed(), json!({}), listed(&["good", "volta", "twin", "stranger"])).unwrap();
    assert_eq!(placement.value.unwrap(), "stranger,twin,volta");
    assert_eq!(
        brief(&placement.warnings)[..2],
        ["node_unlisted: stranger", "node_unlisted: pair pair:claimant-2"]
    );
    assert_eq!(value(&mixed(), listed(&["good"])).unwrap(), "");
    assert_eq!(value(&mixed(), listed(&["volta"])), None, "the nodes that pass are of another cluster");

    let unlisted = json!({"format": "slurm-exclude"});
    let placement = try_place(&mixed(), json!({"selector": "id!=amd"}), unlisted.clone()).unwrap();
    assert_eq!(placement.value.unwrap(), "aside,cpu,doubt,twin,volta");
    assert_eq!(brief(&placement.warnings)[..2], ["cluster_unknown: ", "cluster_unknown: amd"]);
    let of_partition =
        |id, gpu, pool| with(node(id, gpu, DRIVER), "labels", json!({"partition/gpu": "true", "pool": pool}));
    let one_partition = [of_partition("hopper", "9.0", "new"), of_partition("volta", "7.0", "old")];
    let unlabelled = [node("hopper", "9.0", DRIVER), node("volta", "7.0", DRIVER)];
    for (nodes, selector) in [(&one_partition, "pool=new"), (&unlabelled, "gpu.capability=9.0")] {
        assert_eq!(
            try_place(nodes, json!({"selector": selector}), unlisted.clone()).unwrap().value.unwrap(),
            "volta"
        );
    }
    let two_clusters = [
        with(node("s", "9.0", DRIVER), "labels", json!({"partition/gpu": "true"})),
        node("k", "7.0", DRIVER),
    ];
    assert!(
        try_place(&two_clusters, json!({}), unlisted)
            .unwrap_err()
            .to_string()
            .contains("another cluster (1 node: k)")
    );
}

/// What discovery writes for a node's first GPU. Where the fleet does not know the driver, the node has one all the same.
fn labels_of(node: &Value) -> BTreeMap<String, String> {
    let arch = if node["host"]["arch"] == "aarch64" { "arm64" } else { "amd64" };
    let gpu = node["devices"].get(0).map(|gpu| gpu["capability"].as_str().unwrap_or("9.0"));
    let mut labels = BTreeMap::from([("kubernetes.io/arch".to_owned(), arch.to_owned())]);
    if let Some(gpu) = gpu.filter(|gpu| gpu.contains('.')) {
        for (stem, version) in [
            ("gpu.compute", gpu),
            ("cuda.driver-version", node["driver"]["version"].as_str().unwrap_or(DRIVER)),
        ] {
            let parts = ["major", "minor", "revision"].into_iter().zip(version.split('.'));
            labels.extend(parts.map(|(part, value)| (format!("nvidia.com/{stem}.{part}"), value.to_owned())));
        }
    }
    labels.insert("metadata.name".to_owned(), node["id"].as_str().unwrap().to_owned());
    labels
}

fn terms(affinity: &str) -> Vec<Value> {
    let affinity: Value = serde_json::from_str(affinity).unwrap();
    affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        .as_array()
        .unwrap()
        .clone()
}

fn matches(terms: &[Value], node: &Value) -> bool {
    let labels = labels_of(node);
    let holds = |expression: &Value| {
        let (value, values) =
            (labels.get(expression["key"].as_str().unwrap()), expression["values"].as_array().unwrap());
        let number = |text: &str| text.parse::<i64>().unwrap();
        match expression["operator"].as_str().unwrap() {
            "In" => values.contains(&json!(value)),
            "NotIn" => !values.contains(&json!(value)),
            _ => value.is_some_and(|value| number(value) > number(values[0].as_str().unwrap())),
        }
    };
    terms
        .iter()
        .any(|term| term.as_object().unwrap().values().flat_map(|list| list.as_array().unwrap()).all(holds))
}

#[test]
fn an_affinity_admits_the_passing_nodes_and_no_later_one_that_fails() {
    let mut random = fastrand::Rng::with_seed(18);
    let mut later_admitted = 0;
    for request in requests() {
        let nodes: Vec<_> = (0..40).map(|number| random_node(&mut random, &format!("n{number}"))).collect();
        let ask = |nodes: &[Value], format| {
            place(&fleet(nodes), &read(&request), &read(&json!({})), &read(&json!({"format": format})), now())
                .unwrap()
                .value
        };
        let Some(affinity) = ask(&nodes, "k8s-affinity") else { continue };
        let (terms, passing) = (terms(&affinity), ask(&nodes, "nodes").unwrap());
        for node in &nodes {
            assert_eq!(matches(&terms, node), passing.lines().any(|id| node["id"] == id), "{request} {node}");
        }
        for _ in 0..200 {
            let later = random_node(&mut random, "later");
            // Labels show neither a fault nor a second model.
            let is_plain = later["problems"].is_null() && later["devices"].as_array().unwrap().len() == 1;
            if is_plain && matches(&terms, &later) {
                let check = fleet(std::slice::from_ref(&later))
                    .check(&read(&request), &read(&json!({})), now())
                    .unwrap();
                assert!(check.results.iter().all(|result| result.passes), "{request} {later}");
                later_admitted += 1;
            }
        }
    }
    assert!(later_admitted > 100, "{later_admitted}");
}

#[test]
fn a_branch_is_admitted_from_the_release_that_runs_the_toolkit() {
    let options = read(&json!({"format": "k8s-affinity"}));
    let build = read(&json!({"targets": "sm_90", "toolkit": "13.2"}));
    let placement =
        place(&fleet(&[node("a", "9.0", DRIVER)]), &build, &read(&json!({})), &options, now()).unwrap();
    assert_eq!(placement.warnings, []);
    let terms = terms(&placement.value.unwrap());
    for (driver, is_admitted) in [
        ("575.57.08", false),
        ("580.48.01", false),
        ("580.65.05", false),
        ("580.65.06", true),
        ("580.82.01", true),
        ("700.10.01", true),
    ] {
        assert_eq!(matches(&terms, &node("later", "9.0", driver)), is_admitted, "{driver}");
    }
}

#[test]
fn a_users_affinity_is_narrowed_and_never_widened() {
    let named = |id| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [id]}]});
    let own = |terms| json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    let nodes = [node("a", "9.0", DRIVER), node("b", "9.0", DRIVER), node("volta", "7.0", DRIVER)];
    let merge =
        |affinity| try_place(&nodes, json!({}), json!({"format": "k8s-affinity", "affinity": affinity}));

    let theirs = with(own(json!([named("a"), {}, named("volta")])), "podAntiAffinity", json!({"kept": true}));
    let merged = merge(json!({"affinity": theirs})).unwrap().value.unwrap();
    assert_eq!(nodes.each_ref().map(|node| matches(&terms(&merged), node)), [true, false, false]);
    assert!(merged.contains(r#""podAntiAffinity":{"kept":true}"#));

    let job = |pod| json!({"kind": "Job", "spec": {"template": {"spec": pod}}});
    assert_eq!(merge(job(json!({"containers": [], "affinity": theirs}))).unwrap().value.unwrap(), merged);
    assert_eq!(
        merge(job(json!({"containers": []}))).unwrap().value,
        value(&nodes, json!({"format": "k8s-affinity"}))
    );

    for (affinity, cause) in [
        (json!({"kind": "RayJob", "spec": {}}), "no pod"),
        (own(json!([{}])), "matches no node"),
        (own(json!([{"matchExpression": []}])), "unknown field `matchExpression`"),
        (json!({"spec": {}}), "unknown field `spec`"),
        (own(json!(vec![named("a"); 3000])), "over the limit"),
    ] {
        assert!(merge(affinity).unwrap_err().to_string().contains(cause), "{cause}");
    }
}

#[test]
fn names_are_those_that_kubernetes_can_have() {
    let nodes = [
        node("GPU-1", "9.0", DRIVER),
        node("gpu_2", "9.0", DRIVER),
        node("Gpu-3", "9.0", DRIVER),
        node("gpu-3", "7.0", DRIVER),
    ];
    let placement = try_place(&nodes, json!({}), json!({"format": "k8s-affinity", "by_name": true})).unwrap();
    assert_eq!(brief(&placement.warnings), ["placed_by_name: GPU-1", "node_unlisted: gpu_2"]);
    assert_eq!(
        json!(terms(&placement.value.unwrap())),
        json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gpu-1"]}]}])
    );
}

#[test]
fn labels_are_not_used_where_they_would_admit_what_must_stay_out() {
    let broken =
        with(node("Bad_1", "9.0", DRIVER), "problems", json!([{"code": "gpu_lost", "message": "lost"}]));
    let good = node("good", "9.0", DRIVER);
    for (nodes, selector) in [(vec![good.clone(), broken], ""), (vec![good.clone()], "!spot")] {
        let affinity = try_place(&nodes, json!({"selector": selector}), json!({"format": "k8s-affinity"}))
            .unwrap()
            .value
            .unwrap();
        assert!(
            matches(&terms(&affinity), &good) && !matches(&terms(&affinity), &node("bad-1", "9.0", DRIVER)),
            "{selector}"
        );
    }
}
