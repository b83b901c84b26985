//! Which prebuilt package suits a fleet, and the same table as the fix of a failing check.

use gpufleet_compat::{CheckQuery, CheckRequest, PlanQuery, Prebuilt, Suggestion, WhatIf};
use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use crate::{brief, fleet, node, now, read, strings, with};

const PACKAGES: [Prebuilt; 3] = [Prebuilt::Torch, Prebuilt::Jax, Prebuilt::CudaImage];
const CAPABILITIES: [&str; 12] =
    ["3.7", "5.2", "6.0", "7.0", "7.5", "8.0", "8.9", "9.0", "10.0", "10.3", "12.0", "12.1"];
const DRIVERS: [&str; 8] = [
    "470.256.02",
    "525.147.05",
    "535.183.01",
    "550.54.15",
    "570.86.15",
    "575.57.08",
    "580.178.04",
    "595.45.04",
];

fn suggest_where(package: Prebuilt, nodes: &[Value], query: Value) -> Suggestion {
    fleet(nodes).suggest(package, &read(&query), now())
}

fn suggest(package: Prebuilt, nodes: &[Value]) -> Suggestion {
    suggest_where(package, nodes, json!({}))
}

/// Each build as `title: id id`.
fn builds(suggestion: &Suggestion) -> Vec<String> {
    let builds = suggestion.builds.iter();
    builds.map(|build| format!("{}: {}", build.title, strings(&build.nodes.sample).join(" "))).collect()
}

fn named(id: &str, name: &str, capability: &str, driver: &str) -> Value {
    with(node(id, "", driver), "devices", json!([{"name": name, "capability": capability}]))
}

fn on_arm(node: Value) -> Value {
    with(node, "host", json!({"arch": "aarch64"}))
}

#[test]
fn pascal_gets_the_last_release_for_cuda_12_from_pytorchs_index() {
    let nodes = [node("p100", "6.0", "580.178.04"), node("a100", "8.0", "580.178.04")];
    let suggestion = suggest(Prebuilt::Torch, &nodes);
    assert!(suggestion.complete);
    assert_eq!(builds(&suggestion), ["torch 2.14.1 for cu126: a100 p100"]);
    let build = &suggestion.builds[0];
    assert_eq!(
        build.pip.as_deref(),
        Some("pip install 'torch==2.14.1+cu126' --index-url https://download.pytorch.org/whl/cu126")
    );
    assert_eq!(build.uv.as_deref(), Some("uv pip install 'torch==2.14.1+cu126' --torch-backend cu126"));
    assert_eq!(
        json!(build.variables),
        json!({"CONDA_OVERRIDE_CUDA": "12.6", "CONDA_OVERRIDE_CUDA_ARCH": "6.0", "UV_TORCH_BACKEND": "cu126"})
    );
    assert_eq!(brief(&build.limits), ["no_kernel_image: p100"]);
    assert!(build.upgrades.is_empty() && !build.is_measured);
    assert_eq!(brief(&suggestion.warnings), ["facts_read: "]);
}

#[test]
fn volta_and_blackwell_share_one_older_release() {
    let nodes = [node("v100", "7.0", "570.86.15"), node("rtx5090", "12.0", "570.86.15")];
    let suggestion = suggest(Prebuilt::Torch, &nodes);
    assert_eq!(builds(&suggestion), ["torch 2.10.0 for cu128: rtx5090 v100"]);
    let build = &suggestion.builds[0];
    assert_eq!(build.pip.as_deref(), Some("pip install 'torch==2.10.0'"));
    assert!(build.is_measured && suggestion.warnings.is_empty());
    assert_eq!(json!([build.oldest_python, build.newest_python]), json!(["3.10", "3.14"]));
    assert_eq!(
        brief(&build.limits),
        ["driver_too_old: rtx5090", "no_kernel_image: rtx5090", "no_kernel_image: v100"]
    );
    assert!(build.limits[1].message.ends_with("12.0: 2.11.0 to 2.14.1 for cu126"), "{}", build.limits[1]);
    assert!(build.upgrades.is_empty(), "no driver gives CUDA 13 to a V100");
}

#[test]
fn jax_on_volta_pins_cudnn() {
    let suggestion = suggest(Prebuilt::Jax, &[node("v100", "7.0", "580.178.04")]);
    let build = &suggestion.builds[0];
    assert!(build.requirements[0].starts_with("jax[cuda12]=="));
    assert_eq!(build.requirements[1..], ["nvidia-cudnn-cu12<9.11"]);
    assert!(build.limits.iter().any(|limit| limit.message.contains("nvidia-cudnn-cu12 that fails")));

    let unpinned = suggest(Prebuilt::Jax, &[node("a100", "8.0", "550.54.15")]);
    assert_eq!(unpinned.builds[0].requirements.len(), 1);
}

#[test]
fn a_dependency_can_need_a_newer_driver_than_the_wheel() {
    let nodes = [node("p100", "6.0", "470.256.02"), node("t4", "7.5", "470.256.02")];
    let suggestion = suggest(Prebuilt::Torch, &nodes);
    assert_eq!(builds(&suggestion), ["torch 2.7.1 for cu118: p100"]);
    assert_eq!(brief(&suggestion.uncovered), ["driver_too_old: t4"]);
    assert!(suggestion.uncovered[0].message.contains("a triton that needs a newer driver"));
    assert_eq!(suggestion.uncovered[0].fix.as_deref(), Some("Upgrade the driver to 525.60.13 or later"));
    let for_pascal = suggestion.builds[0].upgrades[0].fix.as_deref().unwrap();
    assert!(for_pascal.ends_with("6.0, use no driver branch after 580"), "{for_pascal}");
}

#[test]
fn a_cublas_that_can_corrupt_data_is_told_of() {
    for (package, (driver, is_warned)) in
        iproduct!([Prebuilt::Torch, Prebuilt::Jax], [("570.86.15", true), ("595.45.04", false)])
    {
        let suggestion = suggest(package, &[node("b200", "10.0", driver), node("h100", "9.0", driver)]);
        assert_eq!(
            brief(&suggestion.warnings).contains(&"cublas_stream_corruption: b200".to_owned()),
            is_warned
        );
    }
}

#[test]
fn of_the_jetsons_only_thor_gets_a_base_image() {
    let nodes = [on_arm(node("thor", "11.0", "580.00")), on_arm(node("orin", "8.7", "540.4.0"))];
    let suggestion = suggest(Prebuilt::CudaImage, &nodes);
    assert_eq!(builds(&suggestion), ["nvidia/cuda:13.0.3-devel-ubuntu22.04: thor"]);
    assert!(suggestion.uncovered[0].message.contains("not for this Jetson"));
}

#[test]
fn the_newest_release_comes_with_the_tables_date() {
    let suggestion = suggest(Prebuilt::Torch, &[node("h100", "9.0", "620.10")]);
    assert!(suggestion.builds[0].limits.is_empty() && suggestion.builds[0].index_url.is_none());
    assert_eq!(brief(&suggestion.warnings), ["newer_may_exist: "]);
    assert!(suggestion.warnings[0].message.contains("as of 20"));
}

#[test]
fn a_fleet_that_no_one_build_suits_is_split_into_the_fewest() {
    let nodes = [
        node("p100", "6.0", "580.178.04"),
        node("v100", "7.0", "580.178.04"),
        node("a100", "8.0", "580.178.04"),
        node("b200", "10.0", "580.178.04"),
    ];
    let suggestion = suggest(Prebuilt::Torch, &nodes);
    assert!(suggestion.complete && suggestion.message.starts_with("No one build runs on all 4 nodes"));
    let parts = suggestion.builds.iter().map(|build| strings(&build.nodes.sample).join(" ")).collect_vec();
    assert_eq!(parts, ["a100 b200", "p100 v100"]);
    assert_eq!(suggestion.builds[1].title, "torch 2.14.1 for cu126");
}

#[test]
fn an_arm_host_does_not_get_pypis_build_without_cuda() {
    let x86 = [node("v100", "7.0", "570.86.15"), node("b200", "10.0", "570.86.15")];
    let with_arm = [&x86[..], &[on_arm(node("gh200", "9.0", "570.86.15"))]].concat();
    let suggestion = suggest(Prebuilt::Torch, &with_arm);
    assert_eq!(suggestion.builds[0].requirements, ["torch==2.10.0+cu128"]);
    assert!(!suggestion.builds[0].is_measured);
}

#[test]
fn what_is_unknown_or_not_in_the_table_is_never_left_out_silently() {
    let cases = [
        (node("n", "gfx942", ""), "no_prebuilt"),
        (with(node("n", "", "580.178.04"), "devices", json!([{"name": "new GPU"}])), "device_unknown"),
        (node("n", "15.0", "700.10"), "tables_outdated"),
        (node("n", "3.0", "470.256.02"), "no_prebuilt"),
        (node("n", "7.0", "418.87.01"), "driver_too_old"),
        (on_arm(node("n", "7.2", "540.4.0")), "no_prebuilt"),
        (with(node("n", "7.0", "535.183.01"), "host", json!({"arch": "ppc64le"})), "no_prebuilt"),
    ];
    for (package, (odd, code)) in iproduct!(PACKAGES, &cases) {
        let suggestion = suggest(package, &[node("a100", "8.0", "580.178.04"), odd.clone()]);
        assert_eq!(brief(&suggestion.uncovered), [format!("{code}: n")], "{package} {odd}");
        assert!(!suggestion.complete && suggestion.message.ends_with("1 of 2 nodes are NOT covered"));
        assert_eq!(strings(&suggestion.builds[0].nodes.sample), ["a100"]);
    }
    let mixed = [node("a100", "8.0", "580.178.04"), node("mi300", "gfx942", "")];
    assert!(suggest_where(Prebuilt::Torch, &mixed, json!({"vendor": "nvidia"})).complete);
    assert!(!suggest(Prebuilt::Torch, &[]).complete);
}

#[test]
fn an_unknown_driver_makes_it_a_guess() {
    let suggestion = suggest(Prebuilt::Torch, &[node("v100", "7.0", "")]);
    assert_eq!(builds(&suggestion), ["torch 2.14.1 for cu126: v100"]);
    assert!(!suggestion.complete && suggestion.message.contains("GUESS"));
    assert_eq!(brief(&suggestion.warnings)[0], "driver_unknown: v100");
    let with_gap = suggest(Prebuilt::Torch, &[node("v100", "7.0", ""), node("mi300", "gfx942", "")]);
    assert!(with_gap.message.contains("GUESS") && with_gap.message.contains("NOT covered"));
}

#[test]
fn an_image_admits_an_older_driver_only_on_data_centre_gpus_and_within_a_major() {
    let image = |node| {
        let suggestion = suggest(Prebuilt::CudaImage, &[node]);
        let uses_compat = suggestion.warnings.iter().any(|warning| warning.code == "cuda_compat_used");
        (suggestion.builds[0].version.to_string(), uses_compat)
    };
    let cases = [
        (named("n", "NVIDIA A100-SXM4-80GB", "8.0", "535.183.01"), "12.9.1", true),
        (named("n", "NVIDIA A100-SXM4-80GB", "8.0", "555.42.02"), "12.5.1", false),
        (named("n", "NVIDIA GeForce RTX 3090", "8.6", "535.183.01"), "12.2.2", false),
        (node("n", "8.0", "535.183.01"), "12.2.2", false),
        (named("n", "Tesla V100-SXM2-32GB", "7.0", "580.178.04"), "12.9.1", false),
        (named("n", "Tesla K80", "3.7", "470.256.02"), "11.4.3", false),
    ];
    for (node, version, uses_compat) in cases {
        assert_eq!(image(node.clone()), (version.to_owned(), uses_compat), "{node}");
    }
}

/// Some nodes whose drivers can drive their GPUs.
fn random_fleet(random: &mut fastrand::Rng) -> Vec<Value> {
    let mut nodes = Vec::new();
    for number in 0..random.usize(1..6) {
        let (capability, driver) = (random.choice(CAPABILITIES).unwrap(), random.choice(DRIVERS).unwrap());
        let brand = random.choice(["nvidia", "geforce"]).unwrap();
        let devices = json!([{"capability": capability, "brand": brand}]);
        let candidate = with(node(&format!("n{number}"), "", driver), "devices", devices);
        if fleet(std::slice::from_ref(&candidate)).problems(None, now()).problems.is_empty() {
            nodes.push(candidate);
        }
    }
    nodes
}

#[test]
fn each_node_is_in_one_build_or_uncovered_and_each_upgrade_gives_what_it_promises() {
    let mut random = fastrand::Rng::with_seed(19);
    let mut upgraded = 0;
    for (_, package) in iproduct!(0..150, PACKAGES) {
        let nodes = random_fleet(&mut random);
        let suggestion = suggest(package, &nodes);
        let of_builds = suggestion.builds.iter().map(|build| &build.nodes);
        let sets = of_builds.chain(suggestion.uncovered.iter().map(|finding| &finding.nodes));
        let ids = sets.flat_map(|set| strings(&set.sample)).sorted().collect_vec();
        assert_eq!(ids, nodes.iter().map(|node| node["id"].as_str().unwrap()).collect_vec());

        for build in suggestion.builds.iter().filter(|build| !build.upgrades.is_empty()) {
            let assume = build.upgrades.iter().map(|upgrade| {
                let version = upgrade.fix.as_ref().unwrap().split(' ').nth(4).unwrap();
                json!({"version": version, "selector": upgrade.nodes.selector})
            });
            let change: WhatIf = read(&json!({"assume": assume.collect_vec()}));
            let query =
                read(&json!({"selector": format!("id in ({})", build.nodes.sample.iter().join(","))}));
            let after = change.suggest(&mut fleet(&nodes), package, &query, now()).unwrap();
            let promised = format!("{} needs a newer driver", after.builds[0].title);
            assert_eq!((after.builds.len(), &build.upgrades[0].message), (1, &promised), "{nodes:?}");
            upgraded += 1;
        }
    }
    assert!(upgraded > 50, "{upgraded}");
}

#[test]
fn each_suggested_image_passes_a_check_of_its_requirement() {
    let mut table = csv::Reader::from_reader(&include_bytes!("../data/nvidia-require.csv")[..]);
    let rows: Vec<_> = table.records().try_collect().unwrap();
    let mut random = fastrand::Rng::with_seed(20);
    let mut checked = 0;
    for nodes in (0..150).map(|_| random_fleet(&mut random)) {
        for build in suggest(Prebuilt::CudaImage, &nodes).builds {
            let is_its_row = |row: &&csv::StringRecord| {
                row[0].starts_with(&format!("{}.", build.toolkit)) && &row[1] == "amd64"
            };
            let Some(row) = rows.iter().find(is_its_row) else { continue };
            let exemptions = iproduct!(row[3].split(' '), row[4].split(' '))
                .map(|(branch, brand)| format!("brand={brand},driver>={branch},driver<{branch}.9999"));
            let requirement = [row[2].to_owned()].into_iter().chain(exemptions).join(" ");
            let selector = json!({"selector": build.nodes.selector});
            let check = fleet(&nodes).check(&image_requiring(&requirement), &read(&selector), now()).unwrap();
            assert!(
                check.causes.iter().all(|cause| cause.code.as_deref() != Some("requirement_unmet")),
                "{nodes:?}"
            );
            let query = with(selector, "toolkit", json!(build.toolkit));
            assert!(fleet(&nodes).plan(&read(&query), now()).complete, "{nodes:?}");
            checked += 1;
        }
    }
    assert!(checked > 50, "{checked}");
}

#[test]
fn an_overview_has_each_packages_own_answer() {
    let nodes = [node("v100", "7.0", "535.183.01"), node("mi300", "gfx942", "")];
    let query = json!({"vendor": "nvidia"});
    let overview = fleet(&nodes).overview(&read::<PlanQuery>(&query), None, now());
    assert_eq!(overview.suggestions, PACKAGES.map(|package| suggest_where(package, &nodes, query.clone())));
}

fn image_requiring(expression: &str) -> CheckRequest {
    let platform =
        json!({"host_arch": "x86_64", "root": "image", "variables": {"NVIDIA_REQUIRE_CUDA": expression}});
    let code = json!({"name": "image/k.ptx", "kind": "ptx", "fatbins": [{"images": [{"target": "compute_35", "isa": "6.0"}]}]});
    read(&json!({"binaries": [code], "images": [{"name": "image", "platforms": [platform]}]}))
}

/// An installed package with one library, which has cubins for these targets.
pub(crate) fn environment(package: Value, toolkit: &str, targets: &str) -> CheckRequest {
    let images = targets.split(' ').map(|target| json!({"target": target, "toolkit": toolkit})).collect_vec();
    let library = json!({"name": "venv/lib/libgpu.so", "package": package["name"], "environment": "venv",
        "toolkit": toolkit, "fatbins": [{"images": images}]});
    let package = with(with(package, "environment", json!("venv")), "is_installed", json!(true));
    read(&json!({"binaries": [library], "packages": [package]}))
}

fn torch(version: &str, toolkit: &str) -> Value {
    json!({"name": "torch", "version": version, "built_for": format!("cuda {toolkit}")})
}

fn fixes(request: &CheckRequest, nodes: &[Value]) -> Vec<String> {
    let check = fleet(nodes).check(request, &CheckQuery::default(), now()).unwrap();
    check.causes.into_iter().filter(|cause| !cause.passes).filter_map(|cause| cause.fix).collect()
}

#[test]
fn a_failing_check_names_the_build_that_suits_all_its_nodes() {
    let for_cuda_13 = environment(torch("2.16.0", "13.2"), "13.2", "sm_75 sm_80 sm_90 sm_100 sm_120");
    let (v100, b200) = (node("v100", "7.0", "580.178.04"), node("b200", "10.0", "580.178.04"));
    let cases = [
        (
            vec![v100.clone()],
            "all checked nodes, make a new environment with `pip install 'torch==2.14.1+cu126' --index-url ",
        ),
        (
            vec![v100, b200.clone()],
            "all checked nodes, make a new environment with `pip install 'torch==2.10.0'`",
        ),
        (
            vec![node("p100", "6.0", "580.178.04"), b200],
            "for these nodes, make a new environment with `pip install 'torch==2.14.1+cu126'",
        ),
        (vec![node("a100", "8.0", "550.54.15")], "'torch==2.14.1+cu126'"),
        (vec![node("a100", "8.0", "550.54.15"), node("h100", "9.0", "")], "whose GPUs and driver are known"),
    ];
    for (nodes, words) in cases {
        let fixes = fixes(&for_cuda_13, &nodes);
        assert!(fixes.len() == 1 && fixes[0].contains(words), "{fixes:?}");
    }
}

#[test]
fn a_fix_keeps_the_installed_release_if_it_can_and_never_repeats_what_failed() {
    let p100 = [node("p100", "6.0", "580.178.04")];
    let for_cuda_12_8 = environment(torch("2.8.0", "12.8"), "12.8", "sm_70 sm_80");
    assert!(fixes(&for_cuda_12_8, &p100)[0].contains("'torch==2.8.0+cu126'"));
    let unlike_its_row = environment(torch("2.14.1+cu126", "12.6"), "12.6", "sm_70 sm_80");
    assert!(fixes(&unlike_its_row, &p100)[0].contains("'torch==2.13.0+cu126'"));
    let of_conda = environment(with(torch("2.8.0", "12.8"), "is_conda", json!(true)), "12.8", "sm_70");
    assert!(!fixes(&of_conda, &p100)[0].contains("pip"));
}

#[test]
fn jax_and_a_base_image_get_their_fixes_from_the_table_too() {
    let v100 = [named("v100", "Tesla V100-SXM2-32GB", "7.0", "550.54.15")];
    let jax = environment(json!({"name": "jax-cuda13-plugin", "version": "0.12.1"}), "13.0", "sm_75 sm_80");
    let fix = &fixes(&jax, &v100)[0];
    assert!(
        fix.contains("`pip install 'jax[cuda12]==") && fix.contains("'nvidia-cudnn-cu12<9.11'`"),
        "{fix}"
    );
    assert!(
        fixes(&image_requiring("cuda>=12.8"), &v100)[0].ends_with("use nvidia/cuda:12.4.1-devel-ubuntu22.04")
    );
}
