//! The checker's verdicts and fixes on GPU code.

use gpufleet_compat::*;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::measured::rows;
use crate::{brief, fleet, node, now, plan, properties, read, strings, with};

const H100: (&str, &str) = ("9.0", "580.178.04");

pub(crate) fn check(nodes: &[Value], request: Value, query: Value) -> Check {
    fleet(nodes).check(&read(&request), &read(&query), now()).unwrap()
}

/// A result as `verdict code`, or else `verdict image`.
pub(crate) fn gist(result: &CheckResult) -> String {
    let detail = result.code.clone().or(result.image.as_ref().map(ToString::to_string));
    [result.verdict.to_string()].into_iter().chain(detail).join(" ")
}

/// `images` is a list with spaces, all of CUDA 12.9; PTX may name another ISA, as in `compute_90@9.5`.
fn fatbin(images: &str) -> Value {
    let image = |image: &str| match image.split_once('@').unwrap_or((image, "8.8")) {
        (target, isa) if target.starts_with("compute_") => json!({"target": target, "isa": isa, "bytes": 10}),
        (target, _) => json!({"target": target, "toolkit": "12.9", "bytes": 100}),
    };
    json!({"images": images.split(' ').map(image).collect_vec()})
}

fn in_role(role: &str, images: &str) -> Value {
    with(fatbin(images), "role", json!(role))
}

fn binary(name: &str, fatbins: &[Value]) -> Value {
    json!({"name": name, "host_arch": "x86_64", "toolkit": "12.9", "fatbins": fatbins})
}

#[track_caller]
fn only_result(request: Value, (capability, driver): (&str, &str), query: Value) -> CheckResult {
    check(&[node("n", capability, driver)], request, query).results.into_iter().exactly_one().unwrap()
}

#[track_caller]
fn judge(fatbins: &[Value], gpu: (&str, &str)) -> CheckResult {
    only_result(json!({"binaries": [binary("a", fatbins)]}), gpu, json!({}))
}

#[test]
fn the_check_gives_the_outcome_and_the_error_of_every_load_on_an_h200() {
    for row in rows(include_str!("../data/h200-loads.csv"), 189) {
        let mut isas = row["ptx_isa"].split(' ').cycle();
        let compression = row["form"].ends_with("=size").then_some("zstd");
        let image = |target: &str| match target.starts_with("sm_") {
            true => json!({"target": target, "toolkit": row["toolkit"], "compression": compression}),
            false => json!({"target": target, "isa": isas.next()}),
        };
        let images = row["images"].split(' ').map(image).collect_vec();
        let file =
            json!({"name": "a", "kind": row["form"].split(' ').next(), "fatbins": [{"images": images}]});
        let result = only_result(json!({"binaries": [file]}), H100, json!({}));
        if row["code"] == "0" {
            assert!(result.verdict <= Verdict::Jit, "{row:?}: {result:?}");
            let taken = result.image.unwrap().to_string();
            assert!(
                row["ran_arch"].is_empty() || taken.ends_with(&format!("_{}", row["ran_arch"])),
                "{row:?}"
            );
        } else {
            assert_eq!(result.verdict, Verdict::Fails, "{row:?}");
            assert!(result.message.contains(&format!("CUDA error {},", row["code"])), "{row:?}: {result:?}");
        }
    }
}

#[test]
fn a_file_is_as_good_as_its_worst_fatbin() {
    let stub = with(fatbin("sm_52"), "has_kernels", json!(false));
    for (fatbins, expected) in [
        (vec![fatbin("sm_90"), stub], "native sm_90"),
        (vec![fatbin("sm_90"), fatbin("sm_80 compute_80")], "jit compute_80"),
        (vec![fatbin("sm_90"), fatbin("sm_80")], "fails no_kernel_image"),
        (vec![fatbin("sm_90"), fatbin("compute_80@9.1")], "fails ptx_too_new"),
        (vec![fatbin("sm_90"), fatbin("sm_100a sm_120f")], "partial sm_90"),
        (vec![fatbin("sm_90"), fatbin("sm_80 sm_100a")], "fails no_kernel_image"),
        (vec![fatbin("sm_100a"), fatbin("sm_120a")], "fails no_kernel_image"),
        // These kernels are meant for this very device.
        (vec![fatbin("sm_90"), fatbin("compute_90a@9.1")], "fails ptx_too_new"),
        (vec![fatbin("sm_90"), in_role("on_demand", "sm_80")], "partial sm_90"),
        (vec![in_role("on_demand", "sm_80")], "fails no_kernel_image"),
    ] {
        assert_eq!(gist(&judge(&fatbins, H100)), expected, "{fatbins:?}");
    }
    for (fatbins, expected) in [
        ([fatbin("sm_90"), fatbin("sm_80")], "partial sm_90"),
        ([fatbin("sm_70"), fatbin("sm_80")], "fails no_kernel_image"),
    ] {
        let file = with(binary("a", &fatbins), "allow_partial", json!(true));
        assert_eq!(gist(&only_result(json!({"binaries": [file]}), H100, json!({}))), expected);
    }
}

#[test]
fn separately_compiled_parts_stand_in_only_for_what_was_linked_from_them() {
    let (linked, part) = (in_role("linked", "sm_80"), |images| in_role("relocatable", images));
    assert!(
        judge(&[linked.clone(), part("sm_80")], H100).message.contains("500, \"named symbol not found\"")
    );
    let lto = json!({"role": "relocatable", "images": [{"form": "lto", "target": "compute_80"}]});
    for (fatbins, expected) in [
        (vec![linked.clone(), part("sm_80 compute_80")], "jit compute_80"),
        (vec![linked.clone(), part("sm_80 compute_80"), part("sm_80")], "fails no_kernel_image"),
        (vec![linked.clone(), part("compute_80@9.5")], "fails ptx_too_new"),
        (vec![linked, lto.clone()], "fails no_kernel_image"),
        (vec![in_role("linked", "sm_90"), part("compute_80@9.5")], "native sm_90"),
        (vec![in_role("linked", "sm_90"), part("compute_80"), fatbin("sm_80")], "fails no_kernel_image"),
        (vec![part("sm_90")], "native sm_90"),
        (vec![lto], "unknown image_unknown"),
    ] {
        assert_eq!(gist(&judge(&fatbins, H100)), expected, "{fatbins:?}");
    }
}

#[test]
fn each_failure_names_the_flag_the_toolkit_or_the_driver() {
    for (targets, toolkit, gpu, code, fix) in [
        ("sm_80", "12.4", H100, "no_kernel_image", "Add -gencode=arch=compute_90,code=sm_90"),
        (
            "sm_100a",
            "13.0",
            ("10.3", "580.178.04"),
            "no_kernel_image",
            "Add -gencode=arch=compute_103a,code=sm_103a",
        ),
        (
            "sm_90",
            "12.4",
            ("12.0", "570.124.06"),
            "no_kernel_image",
            "Add -gencode=arch=compute_90,code=compute_90, or build with CUDA 12.8 to 12.9 and add -gencode=arch=compute_120,code=sm_120",
        ),
        (
            "compute_80",
            "13.3",
            H100,
            "ptx_too_new",
            "Add -gencode=arch=compute_90,code=sm_90, or upgrade the driver to 610.43.02 or later",
        ),
        (
            "sm_90",
            "13.0",
            ("9.0", "575.57.08"),
            "driver_too_old",
            "Upgrade the driver to 580.65.06 or later, or build with CUDA 11.8 to 12.9",
        ),
        // No driver would help a V100 to run CUDA 13's code.
        (
            "sm_75",
            "13.0",
            ("7.0", "535.183.01"),
            "driver_too_old",
            "Build with CUDA 9.0 to 12.9 and add -gencode=arch=compute_70,code=sm_70",
        ),
        (
            "sm_80 --compress-mode=size",
            "12.8",
            ("8.0", "535.183.01"),
            "compression_unsupported",
            "Build with --compress-mode=speed, or upgrade the driver to 550.54.14 or later",
        ),
        ("gfx90a", "12.8", ("gfx942:sramecc+", ""), "no_kernel_image", "Add --offload-arch=gfx942"),
        // clang refuses gfx90a beside gfx90a:xnack+.
        (
            "gfx90a:xnack+",
            "12.8",
            ("gfx90a:xnack-", ""),
            "no_kernel_image",
            "Replace gfx90a:xnack+ with --offload-arch=gfx90a",
        ),
    ] {
        let result = only_result(json!({"targets": targets, "toolkit": toolkit}), gpu, json!({}));
        assert_eq!((result.code.as_deref(), result.fix.as_deref()), (Some(code), Some(fix)), "{targets}");
    }
    let packed = json!({"targets": "sm_80 --compress-mode=size", "toolkit": "12.8"});
    assert_eq!(gist(&only_result(packed, ("8.0", "550.54.14"), json!({}))), "native sm_80");
}

#[test]
fn a_fix_suits_the_kind_of_file_and_the_toolkit_that_wrote_its_ptx() {
    // Linked against libcudart.so.12. More PTX from CUDA 12.9 would be as unreadable.
    let ptx_only = with(binary("a", &[fatbin("compute_80")]), "toolkit", json!("12.0"));
    let cubin = json!({"name": "a", "kind": "cubin", "fatbins": [fatbin("sm_80")]});
    for (file, gpu, fix) in [
        (
            ptx_only,
            ("12.0", "570.124.06"),
            "Add -gencode=arch=compute_120,code=sm_120, or upgrade the driver to 575.51.03 or later",
        ),
        (cubin, H100, "Compile it with -cubin -arch=sm_90"),
    ] {
        assert_eq!(only_result(json!({"binaries": [file]}), gpu, json!({})).fix.unwrap(), fix);
    }
}

#[test]
fn features_must_be_in_the_image_that_the_driver_takes() {
    for (targets, features, capability, expected) in [
        ("sm_90,sm_90a", "arch", "9.0", "native sm_90a"),
        ("sm_90,compute_90a", "arch", "9.0", "fails no_kernel_image"),
        ("sm_100f", "family", "10.3", "compatible sm_100f"),
        ("sm_100f", "arch", "10.0", "fails no_kernel_image"),
        ("sm_100f,sm_103", "family", "10.3", "fails no_kernel_image"),
        ("sm_80", "arch", "8.0", "native sm_80"),
    ] {
        let (request, query) =
            (json!({"targets": targets, "toolkit": "13.0"}), json!({"features": features}));
        assert_eq!(gist(&only_result(request, (capability, H100.1), query)), expected, "{targets}");
    }
    let plain = only_result(
        json!({"targets": "sm_100", "toolkit": "13.0"}),
        ("10.0", H100.1),
        json!({"features": "family"}),
    );
    assert_eq!(plain.fix.unwrap(), "Replace sm_100 with -gencode=arch=compute_100f,code=sm_100f");
}

#[test]
fn what_cannot_be_told_is_unknown() {
    let untold = json!({"name": "a", "fatbins": [{"images": [{"target": "sm_90"}]}]});
    assert_eq!(gist(&only_result(json!({"binaries": [untold]}), H100, json!({}))), "unknown toolkit_unknown");
    for (images, gpu, expected) in [
        ("sm_90", ("9.0", ""), "unknown driver_unknown"),
        ("sm_80", ("9.0", ""), "fails no_kernel_image"),
        ("sm_101", ("11.0", "580.00"), "unknown tables_outdated"),
        ("gfx90a:xnack+", ("gfx90a", ""), "unknown device_unknown"),
        ("gfx90a:xnack+ gfx90a:xnack-", ("gfx90a:sramecc+", ""), "native gfx90a:xnack-"),
        ("gfx11-generic", ("gfx1101", ""), "compatible gfx11-generic"),
    ] {
        assert_eq!(gist(&judge(&[fatbin(images)], gpu)), expected, "{images}");
    }
}

#[test]
fn a_check_passes_only_if_it_showed_something() {
    let (known, unknown) = (node("a", H100.0, H100.1), node("b", "9.0", ""));
    let targets = |list| json!({"targets": list, "toolkit": "12.9"});
    let empty = json!({"binaries": [binary("host", &[])]});
    for (nodes, request, strict, message) in [
        (
            vec![known.clone(), unknown.clone()],
            targets("sm_90"),
            false,
            "passes on 2 nodes, but some verdicts are unknown",
        ),
        (
            vec![known.clone(), unknown.clone()],
            targets("sm_90"),
            true,
            "FAILS on 1 of 2 nodes, because it is strict",
        ),
        (vec![known.clone()], targets("compute_90"), false, "passes on 1 node"),
        (vec![known.clone()], targets("compute_90"), true, "FAILS on 1 of 1 node, because it is strict"),
        (vec![unknown], targets("sm_90"), false, "FAILS: every verdict is unknown"),
        (vec![node("cpu", "", "")], targets("sm_90"), false, "FAILS: no node with a GPU matches"),
        (
            vec![known.clone()],
            targets("gfx942"),
            false,
            "FAILS: no node has a GPU of the vendor that the code is for",
        ),
        (vec![known.clone()], empty.clone(), false, "FAILS: no GPU code was found"),
        (vec![known.clone()], with(empty, "presets", json!(["jax"])), false, "FAILS: no GPU code was found"),
        (vec![known], json!({}), false, "FAILS: no GPU code was found"),
    ] {
        let check = check(&nodes, request, json!({"strict": strict}));
        assert_eq!(
            (check.ok, check.message),
            (message.starts_with("passes"), format!("The check {message}"))
        );
    }
}

#[test]
fn no_node_is_left_out_silently() {
    let hopper = |id| node(id, H100.0, H100.1);
    let problem = |code| json!([{"code": code, "message": ""}]);
    let nodes = [
        with(hopper("arm"), "host", json!({"arch": "aarch64"})),
        with(hopper("broken"), "problems", problem("cuda_init_failed")),
        with(hopper("ignored"), "labels", json!({"gpufleet/ignore": "true"})),
        node("mi300", "gfx942", ""),
        node("mislisted", "9.0", "470.256.02"),
        node("mixed", "8.0 9.0", H100.1),
        with(hopper("nameless"), "devices", json!([{"vendor": "nvidia"}])),
        with(hopper("share"), "problems", problem("partial_view")),
        with(hopper("silent"), "last_seen", json!("2026-12-01T00:00:00Z")),
    ];
    let x86 = with(binary("x86", &[fatbin("sm_90")]), "toolkit", json!(null));
    let answer = check(&nodes, json!({"binaries": [x86]}), json!({}));
    let by_node =
        answer.results.iter().map(|r| format!("{}: {}", strings(&r.nodes.sample).join(" "), gist(r)));
    assert_eq!(
        by_node.sorted().collect_vec(),
        [
            "arm: fails wrong_host_arch",
            "broken: fails node_broken",
            "mislisted: fails driver_too_old",
            "mixed share silent: native sm_90",
            "mixed: fails no_kernel_image",
            "nameless: unknown device_unknown",
        ]
    );
    assert_eq!(
        brief(&answer.warnings),
        ["node_ignored: ignored", "node_silent: silent", "vendor_unchecked: mi300"]
    );
    assert_eq!(answer.node_count, 7);

    let arm = with(binary("arm", &[fatbin("sm_90")]), "host_arch", json!("aarch64"));
    let both = check(&nodes, json!({"binaries": [x86, arm]}), json!({"selector": "id in (arm,share)"}));
    let pairs = both.results.iter().map(|r| format!("{} on {}", r.binary, r.nodes.sample[0])).collect_vec();
    assert!(both.ok && pairs == ["x86 on share", "arm on arm"], "{both:?}");
}

#[test]
fn targets_that_no_node_takes_are_listed_with_their_size() {
    let file =
        binary("a", &[fatbin("sm_70 sm_80 sm_86 compute_80 compute_120"), fatbin("sm_70 sm_80 sm_90")]);
    let nodes = [node("a", "8.0", H100.1), node("h", H100.0, H100.1)];
    let unused = check(&nodes, json!({"binaries": [file]}), json!({})).unused;
    let sizes = unused.iter().map(|unused| format!("{} {:?}", unused.target, unused.bytes)).collect_vec();
    assert_eq!(sizes, ["sm_70 Some(200)", "sm_86 Some(100)", "compute_120 Some(10)"]);

    let nameless = with(node("n", "", H100.1), "devices", json!([{}]));
    assert_eq!(check(&[nodes[0].clone(), nameless], json!({"binaries": [file]}), json!({})).unused, []);
}

#[test]
fn targets_are_read_as_each_tool_spells_them() {
    let ask = |targets, toolkit: Option<&str>| {
        let request = read(&json!({"targets": targets, "toolkit": toolkit}));
        fleet(&[node("n", "9.0 gfx942", H100.1)]).check(&request, &CheckQuery::default(), now())
    };
    for (targets, expected) in [
        (" SM_80, compute_80 ,\r\n", "sm_80,compute_80"),
        ("80-real;90a;120-virtual", "sm_80,sm_90a,compute_90a,compute_120"),
        ("\"8.0 9.0a;12.0+PTX\"", "sm_80,sm_90a,sm_120,compute_120"),
        (
            "-gencode arch=compute_80,code=[sm_80,sm_86] \\\n -gencode=arch=compute_90,code=\\\"compute_90\\\"",
            "sm_80,sm_86,compute_90",
        ),
        ("-gencode=arch=compute_100f,code=sm_103 -gencode=arch=compute_120,code=sm_120", "sm_103f,sm_120"),
        ("-arch=sm_90a", "sm_90a,compute_90,compute_90a"),
        ("-arch compute_80 -code sm_86", "sm_86"),
        ("-code=sm_80 -arch=compute_80", "sm_80"),
        ("-arch=compute_100f -code=sm_100 -code=sm_103", "sm_100f,sm_103f"),
        ("-code=sm_86 -gencode arch=compute_100f,code=sm_100 -arch=compute_80", "sm_86,sm_100f"),
        ("--offload-arch=gfx90a:xnack- --offload-arch=gfx9-4-generic", "gfx9-4-generic,gfx90a:xnack-"),
    ] {
        assert_eq!(ask(targets, Some("12.9")).unwrap().results[0].binary.as_str(), expected);
    }
    for (targets, toolkit, cause) in [
        ("sm_80", None, "give the toolkit"),
        ("sm_70", Some("13.0"), "CUDA 13.0 cannot build sm_70, which needs 9.0 to 12.9"),
        ("12.0", Some("12.4"), "CUDA 12.4 cannot build sm_120, which needs 12.8 or later"),
        ("sm_91", Some("12.4"), "has no target sm_91"),
        ("native", Some("12.4"), "\"native\" is not a target"),
        ("sm_80 -O3", Some("12.4"), "\"-O3\" is not a target"),
        ("sm_80 --compress-mode=sise", Some("12.8"), "\"sise\" is not a mode of compression"),
        ("sm_80a", Some("12.4"), "suffix a exists from"),
        ("sm_90 -gencode arch=compute_80", Some("12.4"), "needs a code="),
        (" ; ", Some("12.4"), "is not a target"),
    ] {
        let error = ask(targets, toolkit).unwrap_err().to_string();
        assert!(error.contains(cause), "{targets}: {error}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 80, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_plan_passes_the_check_on_every_working_node(nodes in properties::nodes(), query in properties::query()) {
        let query = with(query, "llvm", Value::Null);
        let plan = plan(&nodes, query.clone());
        for build in &plan.builds {
            let targets = strings(&build.targets).into_iter().chain(build.ptx.iter().map(|p| p.target.to_string()));
            let request = json!({"targets": targets.collect_vec().join(","), "toolkit": build.toolkit});
            let check = check(&nodes, request, json!({"features": query["features"]}));
            for (group, id) in build.groups.iter().flat_map(|group| group.nodes.sample.iter().map(move |id| (group, id))) {
                let is_its = |r: &&CheckResult| r.nodes.sample.contains(id) && r.capability.as_ref() == Some(&group.capability);
                let result = check.results.iter().find(is_its).unwrap();
                if !matches!(result.code.as_deref(), Some("node_broken" | "driver_unknown")) {
                    prop_assert_eq!((result.verdict, result.image.as_ref()), (group.runs.into(), Some(&group.image)));
                }
            }
        }
    }

    #[test]
    fn the_flag_and_toolkit_of_a_fix_do_fix(nodes in properties::nodes(), toolkit in "11\\.8|12\\.[0489]|13\\.[05]") {
        let failing = check(&nodes, json!({"targets": "sm_86,compute_86", "toolkit": toolkit}), json!({}));
        for result in failing.results.iter().filter(|result| result.verdict == Verdict::Fails) {
            let fix = result.fix.as_deref().unwrap_or_default().to_lowercase();
            let Some((_, flag)) = fix.rsplit_once("add -gencode") else { continue };
            let flag = format!("-gencode{}", flag.split(' ').next().unwrap().trim_end_matches([',', '.']));
            let toolkit = fix.split_once("build with cuda ").map_or(&*toolkit, |(_, rest)| rest.split(' ').next().unwrap());
            let fixed = check(&nodes, json!({"targets": flag, "toolkit": toolkit}), json!({}));
            let is_its = |r: &&CheckResult| r.capability == result.capability && r.nodes.sample.contains(&result.nodes.sample[0]);
            let after = fixed.results.iter().find(is_its).unwrap();
            prop_assert!(after.passes || after.code.as_deref() == Some("node_broken"), "{fix}: {after:?}");
        }
    }
}

#[test]
fn a_missing_amd_target_has_the_workarounds_that_suit_its_node() {
    for (gpus, targets, version, hidden) in [
        ("gfx1031", "gfx1030", Some("10.3.0"), None),
        ("gfx1030", "gfx1032", Some("10.3.2"), None),
        ("gfx1103", "gfx1030;gfx1100", Some("11.0.0"), None),
        ("gfx90c:xnack-", "gfx900:xnack-", Some("9.0.0"), None),
        ("gfx90c:xnack-", "gfx900:xnack+", None, None),
        ("gfx1031", "gfx1100", None, None),
        ("gfx90a", "gfx908", None, None),
        ("gfx950", "gfx942", None, None),
        ("gfx1100 gfx1036", "gfx1100", None, Some("gfx1036")),
        // The override would reach the gfx1100 too.
        ("gfx1100 gfx1035", "gfx1030;gfx1100", None, Some("gfx1035")),
        ("gfx1030 gfx1036", "gfx1030", Some("10.3.0"), Some("gfx1036")),
        ("gfx1100 gfx1036", "gfx942", None, None),
    ] {
        let result = check(&[node("n", gpus, "")], json!({"targets": targets}), json!({})).results.remove(0);
        assert_eq!(gist(&result), "fails no_kernel_image");
        let processor = result.capability.unwrap().to_string().replace(":xnack-", "");
        let mut expected = vec![format!("Add --offload-arch={processor}")];
        expected.extend(
            version.map(|to| format!("try HSA_OVERRIDE_GFX_VERSION={to}, which is unsupported by AMD")),
        );
        expected.extend(hidden.map(|gpu| {
            format!("if the program does not need the {gpu}, leave it out of HIP_VISIBLE_DEVICES")
        }));
        assert_eq!(result.fix.unwrap(), expected.join(", or "), "{targets} on {gpus}");
    }
}

#[test]
fn zstd_matters_only_in_the_image_that_the_driver_takes() {
    let image =
        |target, compression| json!({"target": target, "toolkit": "12.8", "compression": compression});
    let fatbin = json!({"images": [image("sm_80", "lz4"), image("sm_90", "zstd")]});
    let request = json!({"binaries": [{"name": "libcublas.so.12", "fatbins": [fatbin]}]});
    let verdict = |capability| {
        gist(&check(&[node("n", capability, "535.183.01")], request.clone(), json!({})).results[0])
    };
    assert_eq!(verdict("8.0"), "native sm_80");
    assert_eq!(verdict("9.0"), "fails compression_unsupported");
}
