//! A stored check stays equal to a check that is made anew, and says what changed it.

use std::collections::BTreeSet;
use std::sync::Arc;

use gpufleet_compat::internal::{CodePool, FleetView, Outcome, Standing, StoredCheck};
use gpufleet_compat::{
    ArtifactOptions, CheckQuery, CheckRequest, Fleet, Impact, Inventory, Labels, Node, NodeCounts, NodeSet,
    Profile, Stack,
};
use serde_json::{Value, json};

use crate::{fleet, node, now, read, strings, with};

fn stored(request: &Value, options: &Value) -> StoredCheck {
    StoredCheck::new(&read(request), &read(options), &mut CodePool::default()).unwrap()
}

fn view(fleet: &Fleet) -> FleetView {
    FleetView::new(Arc::new(fleet.clone()), now())
}

fn put(fleet: &mut Fleet, node: &Value) {
    let node: Node = read(node);
    let stack = Arc::new(Stack::from(&node.report));
    fleet.put(node.id.clone(), Profile::from(&node.report), &node.report.labels, stack, node.last_seen);
}

fn pick<'a, T>(random: &mut fastrand::Rng, choices: &'a [T]) -> &'a T {
    &choices[random.usize(..choices.len())]
}

pub(crate) fn random_node(random: &mut fastrand::Rng, id: &str) -> Value {
    let gpus = pick(random, &["7.0", "8.0", "8.0", "8.9", "9.0", "9.0", "10.0", "7.0 9.0", "gfx942", ""]);
    let driver = pick(random, &["", "470.57.02", "535.183.01", "570.124.06", "580.178.04", "580.178.04"]);
    let mut node = node(id, gpus, driver);
    node["labels"] = json!({"pool": pick(random, &["a", "b"])});
    if let Some(gpu) = node["devices"].get_mut(0) {
        gpu["count"] = json!(pick(random, &[1, 2, 8]));
        gpu["brand"] = json!(pick(random, &[None, Some("tesla"), Some("geforce")]));
    }
    let cudnn =
        |version| json!([{"name": "cudnn", "version": version}, {"name": "cublas", "version": "12.9.1"}]);
    node["libraries"] = pick(random, &[Value::Null, json!([]), cudnn("9.8.0"), cudnn("9.14.0")]).clone();
    match random.u8(..14) {
        0 => node["labels"][Labels::IGNORE] = json!("true"),
        1 => node["labels"][Labels::CONTAINER_RUNTIME] = json!("cdi"),
        2 => node["host"] = json!({"arch": "aarch64"}),
        3 => node["problems"] = json!([{"code": "cuda_init_failed", "message": "cuInit failed"}]),
        4 => node["devices"] = json!([{"name": "a new GPU"}]),
        5 => node["last_seen"] = json!("2026-12-01T00:00:00Z"),
        _ => {}
    }
    node
}

/// Builds, libraries, environments of both vendors, a policy, an unread file, and images.
pub(crate) fn requests() -> Vec<Value> {
    let code = |targets: &[&str]| json!([{"images": targets.iter().map(|target| json!({"target": target, "toolkit": "12.8", "bytes": target.len()})).collect::<Vec<_>>()}]);
    let torch = |folder: &str, built_for, targets: &[&str], needs: &[&str]| {
        let package = json!({"name": "torch", "version": "2.8.0", "environment": folder, "is_installed": true, "built_for": built_for});
        let file = json!({"name": format!("{folder}/torch/lib/libtorch.so"), "package": "torch", "environment": folder,
            "host_arch": "x86_64", "needs": needs, "fatbins": code(targets)});
        (package, file)
    };
    let (cuda, cuda_file) = torch("cuda", "cuda 12.8", &["sm_80", "sm_90", "sm_100"], &["libcudnn.so.9"]);
    let (rocm, rocm_file) = torch("rocm", "rocm 6.4", &["gfx942"], &[]);
    let environment = json!({"packages": [cuda], "binaries": [cuda_file]});
    let accept = json!({"accept": [{"package": "torch", "code": "no_kernel_image", "gpus": "7.0", "reason": "unused there"}]});
    let requirement = "cuda>=12.8 brand=tesla,driver>=535,driver<536";
    let platform =
        json!({"host_arch": "x86_64", "root": "image", "variables": {"NVIDIA_REQUIRE_CUDA": requirement}});
    let kernels = json!({"name": "image/opt/kernels.so", "host_arch": "x86_64", "fatbins": code(&["sm_70", "sm_80", "sm_90", "sm_100"])});
    vec![
        json!({"targets": "sm_70 sm_80 sm_90 sm_100", "toolkit": "12.8"}),
        json!({"targets": "8.0+PTX", "toolkit": "12.4"}),
        json!({"targets": "sm_80 sm_90", "toolkit": "13.2"}),
        json!({"targets": "gfx942"}),
        json!({"libraries": {"cudnn": "9.8.0"}}),
        json!({"binaries": [{"name": "empty.so", "fatbins": []}]}),
        with(environment.clone(), "policy", accept),
        with(environment.clone(), "unread", json!([{"name": "x.so", "reason": "a link to nothing"}])),
        environment,
        json!({"packages": [cuda, rocm], "binaries": [cuda_file, rocm_file]}),
        json!({"images": [{"name": "image", "platforms": [platform, {"host_arch": "aarch64"}]}], "binaries": [kernels]}),
    ]
}

#[test]
fn a_kept_verdict_equals_a_new_check_through_random_changes() {
    let mut random = fastrand::Rng::with_seed(18);
    let all_options = [
        json!({}),
        json!({"strict": true, "selector": "id!=n0"}),
        json!({"selector": "pool=a,driver.version>=535"}),
        json!({"vendor": "nvidia", "host_arch": "x86_64", "seen_within": "1d"}),
        json!({"features": "arch", "selector": "gpu.capability<9.0"}),
    ];
    let mut passed = 0;
    for (request, options) in
        requests().iter().flat_map(|request| all_options.iter().map(move |options| (request, options)))
    {
        let check = stored(request, options);
        assert_eq!(check.request(), read(request));
        let mut query = CheckQuery::from(&read::<ArtifactOptions>(options));
        query.by = Some("pool".parse().unwrap());
        let (mut fleet, mut earlier) = (Fleet::default(), None::<Standing>);
        for _ in 0..60 {
            let id = format!("n{}", random.u8(..5));
            if random.u8(..5) < 2 {
                fleet.remove(&id.parse().unwrap())
            } else {
                put(&mut fleet, &random_node(&mut random, &id))
            }
            let standing = check.standing(&view(&fleet), earlier.as_ref());
            let anew = fleet.check(&read::<CheckRequest>(request), &query, now()).unwrap();
            let context = format!("{request} {options} {}", anew.message);
            assert_eq!(standing.ok, anew.ok, "{context}");
            let pools = check.pools(&standing, query.by.as_ref().unwrap());
            assert!(pools.into_values().eq(anew.pools.iter().map(NodeCounts::from)), "{context}");
            assert_eq!(standing.nodes.runs, anew.runs_on.count, "{context}");
            if let Some(earlier) = earlier.filter(|earlier| earlier.signature != standing.signature) {
                assert_eq!(strings(check.change(&earlier, &standing).nodes.sample), [id], "{context}");
            }
            passed += usize::from(anew.ok);
            earlier = Some(standing);
        }
    }
    assert!((300..3000).contains(&passed), "{passed} of 3,300 passed, so one answer is hardly tested");
}

#[test]
fn many_nodes_that_change_at_once_are_counted_as_a_new_check_counts_them() {
    let mut random = fastrand::Rng::with_seed(19);
    let mut random_fleet = || {
        let ids =
            (0..2000).filter(|_| random.u8(..10) > 0).map(|number| format!("n{number}")).collect::<Vec<_>>();
        fleet(&ids.iter().map(|id| random_node(&mut random, id)).collect::<Vec<_>>())
    };
    let (before, after) = (random_fleet(), random_fleet());
    for selector in ["pool=a,gpu.capability<10.0", "id!=n7,pool"] {
        let (request, options) =
            (json!({"targets": "sm_80", "toolkit": "12.8"}), json!({"selector": selector}));
        let check = stored(&request, &options);
        let earlier = check.standing(&view(&before), None);
        let later = check.standing(&view(&after), Some(&earlier));
        let anew = after.check(&read(&request), &read(&options), now()).unwrap();
        assert_eq!(
            (later.nodes.runs, later.nodes.total() - later.nodes.not_served),
            (anew.runs_on.count, anew.node_count)
        );

        let is_failing = |standing, id: &_| check.outcome_on(standing, id) == Some(Outcome::Fails);
        let ids: BTreeSet<_> = after.nodes().map(|node| node.id).collect();
        let newly_failing = ids.into_iter().filter(|id| is_failing(&later, id) && !is_failing(&earlier, id));
        let impact = check.impact(&"x".parse().unwrap(), &read(&json!({})), &earlier, &later);
        assert_eq!(impact.newly_failing[0].nodes, NodeSet::of_ids(newly_failing.collect()));
    }
}

fn hopper_build() -> StoredCheck {
    stored(&json!({"targets": "sm_90", "toolkit": "13.0"}), &json!({"selector": "pool!=lab"}))
}

#[test]
fn only_a_new_kind_of_node_is_judged() {
    let check = hopper_build();
    let mut nodes = fleet(&[node("a", "9.0", "580.178.04"), node("b", "9.0", "580.178.04")]);
    let mut standing = check.standing(&view(&nodes), None);
    assert_eq!(standing.judged_kinds, 1);
    let with_libraries = with(node("d", "9.0", "580.178.04"), "libraries", json!([{"name": "nccl"}]));
    let in_lab = with(node("e", "7.0", "535.183.01"), "labels", json!({"pool": "lab"}));
    for (added, judged) in [
        (node("c", "9.0", "580.178.04"), 0),
        (with_libraries, 0),
        (in_lab, 0),
        (node("f", "9.0", "570.124.06"), 1),
    ] {
        put(&mut nodes, &added);
        standing = check.standing(&view(&nodes), Some(&standing));
        assert_eq!(standing.judged_kinds, judged, "{added}");
    }
    assert_eq!(standing.message(), "It fails on 1 of 5 nodes");
}

#[test]
fn a_change_names_what_happened_to_its_nodes() {
    let check = hopper_build();
    let mut nodes = fleet(&[node("a", "9.0", "580.178.04"), node("b", "9.0", "580.178.04")]);
    let mut earlier = check.standing(&view(&nodes), None);
    let labelled = |pool| with(node("b", "9.0", "570.124.06"), "labels", json!({"pool": pool}));
    for (changed, message) in [
        (
            labelled("train"),
            "It fails on 1 of 2 nodes, after this change: 1 node with driver 570.124.06 in place of 580.178.04",
        ),
        (
            labelled("lab"),
            "It runs on 1 node, after this change: 1 node no longer in the selector, with GPU 9.0 and driver 570.124.06",
        ),
        (
            node("c", "10.0", "580.178.04"),
            "It fails on 1 of 2 nodes, after this change: 1 node added, with GPU 10.0 and driver 580.178.04",
        ),
    ] {
        put(&mut nodes, &changed);
        let later = check.standing(&view(&nodes), Some(&earlier));
        assert_eq!(check.change(&earlier, &later).message, message);
        earlier = later;
    }
    put(&mut nodes, &node("d", "10.0", "580.178.04"));
    assert_eq!(
        check.standing(&view(&nodes), Some(&earlier)).signature,
        earlier.signature,
        "one more of a failing kind is no news"
    );
}

#[test]
fn one_broken_node_hides_no_other_cause_on_its_model() {
    let check = stored(&json!({"libraries": {"cudnn": "9.12.0"}}), &json!({}));
    let with_cudnn = |id, version| {
        with(node(id, "8.0", "580.178.04"), "libraries", json!([{"name": "cudnn", "version": version}]))
    };
    let broken =
        with(with_cudnn("a", "9.12.0"), "problems", json!([{"code": "gpu_lost", "message": "lost"}]));
    let mut nodes = fleet(&[broken, with_cudnn("b", "9.12.0")]);
    let mut earlier = check.standing(&view(&nodes), None);
    for (changed, ending) in [
        (with_cudnn("b", "9.8.0"), "with other libraries or compilers"),
        (with_cudnn("a", "9.12.0"), "with the problem gpu_lost solved"),
    ] {
        put(&mut nodes, &changed);
        let later = check.standing(&view(&nodes), Some(&earlier));
        assert_ne!(later.signature, earlier.signature, "{ending}");
        assert!(check.change(&earlier, &later).message.ends_with(ending));
        earlier = later;
    }
}

/// Each list as `list: ids: codes`.
fn impact(nodes: &[Value], change: Value) -> Vec<String> {
    let (check, real) = (hopper_build(), view(&Fleet::from(&read::<Inventory>(&json!({"nodes": nodes})))));
    let today = check.standing(&real, None);
    let after = check.standing(&real.imagine(&read(&change)).unwrap(), Some(&today));
    let impact = Impact::joined([check.impact(&"build".parse().unwrap(), &read(&change), &today, &after)]);
    assert_eq!(impact.ok, impact.newly_failing.is_empty());
    let lists = [
        ("fails", impact.newly_failing),
        ("unknown", impact.newly_unknown),
        ("passes", impact.newly_passing),
    ];
    let entries =
        lists.iter().flat_map(|(list, artifacts)| artifacts.iter().map(move |artifact| (list, artifact)));
    let line = |(list, artifact): (_, &gpufleet_compat::ArtifactImpact)| {
        let codes = strings(artifact.causes.iter().flat_map(|cause| &cause.code));
        format!("{list}: {}: {}", strings(&artifact.nodes.sample).join(" "), codes.join(" "))
    };
    entries.map(line).collect()
}

#[test]
fn an_impact_has_only_what_is_new() {
    let (good, old, volta) = (
        node("good", "9.0", "580.178.04"),
        node("old", "9.0", "570.124.06"),
        node("volta", "7.0", "580.178.04"),
    );
    let all = [good.clone(), old.clone(), volta];
    let upgrade = json!({"assume": [{"version": "580.65.06"}]});
    assert_eq!(impact(&all, upgrade.clone()), ["passes: old: driver_too_old"]);
    assert_eq!(impact(&all, json!({"drop": "id=volta"})), [""; 0]);
    assert_eq!(impact(&all, json!({"assume": [{"version": "575.57.08"}]})), ["fails: good: driver_too_old"]);
    assert_eq!(impact(&[good.clone(), old], json!({"drop": "id=old"})), ["passes: old: driver_too_old"]);

    let only_good = [good];
    assert_eq!(impact(&only_good, upgrade), [""; 0]);
    assert_eq!(impact(&only_good, json!({"drop": "id=good"})), ["fails: good: "]);
    assert_eq!(
        impact(&only_good, json!({"add": [node("new", "10.0", "580.178.04")]})),
        ["fails: new: no_kernel_image"]
    );
    assert_eq!(
        impact(&only_good, json!({"add": [node("new", "9.0", "")]})),
        ["unknown: new: driver_unknown"]
    );
}
