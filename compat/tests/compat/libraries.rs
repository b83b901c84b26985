//! Library floors, the safe CUDA version, and the list of problems.

use serde_json::{Value, json};

use crate::{fleet, node, now, read, strings, with};

/// `software` is a list of `name=version` with spaces; ptxas is a compiler, and `?` an unknown version of major 12.
fn installed(node: Value, software: &str) -> Value {
    let item = |pair: &str| {
        let (name, version) = pair.split_once('=').unwrap();
        json!({"name": name, "version": (version != "?").then_some(version), "path": format!("/lib/lib{name}.so.12")})
    };
    let (compilers, libraries): (Vec<_>, Vec<_>) =
        software.split_whitespace().map(item).partition(|i| i["name"] == "ptxas");
    with(with(node, "libraries", json!(libraries)), "compilers", json!(compilers))
}

fn problems(nodes: &[Value]) -> Vec<Value> {
    fleet(nodes).problems(None, now()).problems.iter().map(|problem| json!(problem)).collect()
}

fn codes(nodes: &[Value]) -> String {
    problems(nodes).iter().map(|problem| problem["code"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_hazard_holds_exactly_within_its_bounds() {
    for (gpus, driver, software, expected) in [
        ("7.0", "570", "cudnn=9.11.0", "cudnn_dropped_device"),
        ("7.0", "570", "cuDNN=9.11.0", "cudnn_dropped_device"),
        ("7.0", "570", "cudnn=9.10.2", ""),
        ("7.5", "570", "cudnn=9.11.0", ""),
        ("10.0", "580", "cublas=12.8.0", "cublas_stream_corruption"),
        ("11.0", "580", "cublas=13.1.9", "cublas_stream_corruption"),
        ("10.0", "580", "cublas=12.6.4", ""),
        ("10.0", "580", "cublas=13.2.0", ""),
        ("9.0 12.0", "580", "cublas=12.9.1", ""),
        ("9.0 9.0", "580", "cudnn=9.8.0 cublas=12.9.0", "cudnn_multi_gpu"),
        ("9.0", "580", "cudnn=9.8.0 cublas=12.9.0", ""),
        ("9.0 9.0", "580", "cudnn=9.10.1 cublas=12.9.0", ""),
        ("9.0 9.0", "580", "cudnn=9.8.0 cublas=12.8.4", ""),
        ("9.0 9.0", "580", "cudnn=9.8.0", ""),
        ("9.0", "580", "cudnn=9.10.0.56", "cudnn_abi_break"),
        ("9.0", "580", "cusparse=12.3.1 nvjitlink=12.3", "nvjitlink_too_old"),
        ("9.0", "580", "cusparse=12.3.1 nvjitlink=12.4", ""),
        ("9.0", "580", "cusparse=12.6.3 nvjitlink=12.1 nvjitlink=13.0", ""),
        ("9.0", "580", "cusparse=11.7.5 nvjitlink=12.0", ""),
        ("10.0", "580", "nvrtc=12.6", "nvrtc_lacks_device"),
        ("7.0", "580", "nvrtc=13.0", "nvrtc_lacks_device"),
        ("9.0", "550", "nvrtc=12.8", "nvrtc_newer_than_driver"),
        // 12.6 writes the ISA of 12.5.
        ("9.0", "555", "nvrtc=12.6", ""),
        ("9.0", "570", "cupti=13.0.1", "cupti_newer_than_driver"),
        ("9.0", "520", "cupti=?", "cupti_newer_than_driver"),
        ("9.0", "535", "cupti=12.9.79", ""),
        ("9.0", "580", "ptxas=12.6.77", "ptxas_miscompiles"),
        ("9.0", "580", "ptxas=12.6.85 ptxas=11.8.89", ""),
        ("8.9", "580", "ptxas=12.4.131", ""),
        ("12.1", "580", "ptxas=12.8.93", "ptxas_lacks_device"),
        ("12.1", "580", "ptxas=12.9.86", ""),
        ("12.1", "580", "ptxas=12.8.93 ptxas=13.1.80", ""),
        ("12.1", "580", "ptxas=12.8.93 ptxas=?", ""),
        ("11.0", "580", "ptxas=12.8.93 ptxas=12.9.86", "ptxas_lacks_device"),
        ("10.1", "580", "ptxas=13.0.88", ""),
        ("7.0", "580", "ptxas=13.0.88", "ptxas_lacks_device"),
        ("7.0", "580", "cudart=13.0", "runtime_lacks_device"),
        ("12.0", "580", "cudart=12.6", "runtime_lacks_device"),
        ("9.0", "570", "cudart=13.0", "runtime_newer_than_driver"),
        ("9.0", "535", "cudart=12.9 cudnn=? nvrtc=?", ""),
        ("", "", "cudnn=9.10.0", ""),
    ] {
        assert_eq!(
            codes(&[installed(node("n", gpus, driver), software)]),
            expected,
            "{gpus} {driver} {software}"
        );
    }
}

#[test]
fn triton_is_judged_by_its_own_copies_of_ptxas() {
    let ptxas = |path: &str, version: &str| json!({"name": "ptxas", "version": version, "path": path});
    let bundled = ptxas("/venv/triton/backends/nvidia/bin/ptxas", "12.8.93");
    let beside = |other| problems(&[with(node("n", "12.1", "580"), "compilers", json!([bundled, other]))]);
    assert!(beside(ptxas("/venv/triton/backends/nvidia/bin/ptxas-blackwell", "12.9.86")).is_empty());

    let found = beside(ptxas("/venv/bin/ptxas", "13.0.88"));
    assert_eq!((&found[0]["severity"], &found[0]["paths"]), (&json!("hazard"), &json!([bundled["path"]])));
    let fix = found[0]["fix"].as_str().unwrap();
    assert!(fix.contains("CUDA 12.9 or later") && fix.contains("TRITON_PTXAS_PATH"), "{fix}");
}

#[test]
fn a_hazard_is_one_problem_though_only_some_of_its_gpus_have_a_last_branch() {
    let found = problems(&["7.0", "8.0"].map(|gpu| installed(node(gpu, gpu, "470.256.02"), "cupti=12.4")));
    assert_eq!((found.len(), &found[0]["nodes"]["count"]), (1, &json!(2)));
    assert_eq!(
        found[0]["fix"],
        "Install CUPTI 11, or upgrade the driver. On nodes with compute capability 7.0, use no driver branch after 580"
    );
}

#[test]
fn no_fix_is_a_driver_that_has_dropped_the_gpu() {
    let fix = |gpu, driver| problems(&[installed(node("n", gpu, driver), "cupti=12.4")])[0]["fix"].clone();
    assert_eq!(fix("3.7", "470.256.02"), "Install CUPTI 11");
    assert_eq!(
        fix("7.0", "470.256.02"),
        "Install CUPTI 11, or upgrade the driver. On nodes with compute capability 7.0, use no driver branch after 580"
    );
}

#[test]
fn hazards_stay_within_an_environment_and_name_its_files() {
    let libraries = json!([
        {"name": "cudnn", "version": "9.8.0", "environment": "/a", "path": "/a/libcudnn.so.9", "header_version": "9.9.0"},
        {"name": "cublas", "version": "12.9.1", "environment": "/b"},
        {"name": "nccl", "version": "2.27.3", "header_version": "2.27.7", "shadowed_by": {"path": "/x", "version": "2.28.1"}},
        {"name": "nvrtc", "version": "12.8", "targets": ["sm_90"]},
    ]);
    let found = problems(&[with(node("n", "9.0 9.0", "580"), "libraries", libraries)]);
    assert_eq!(
        strings(found.iter().map(|p| &p["code"])),
        [r#""headers_mismatch""#, r#""tables_contradicted""#]
    );
    assert_eq!(
        (&found[0]["paths"], &found[0]["environments"]),
        (&json!(["/a/libcudnn.so.9"]), &json!(["/a"]))
    );
}

#[test]
fn broken_nodes_come_first_and_the_list_does_not_grow_with_the_fleet() {
    let problem = |code: &str, message: &str| json!({"code": code, "message": message});
    let lost = |index| {
        with(
            node(&format!("l{index}"), "9.0", "580"),
            "problems",
            json!([problem("gpu_lost", &format!("GPU {index}"))]),
        )
    };
    let mut nodes: Vec<_> = (0..500).map(lost).collect();
    nodes.extend([
        with(
            node("fabric", "9.0", "580"),
            "problems",
            json!([problem("fabric_not_ready", "a"), problem("cuda_init_failed", "b")]),
        ),
        with(node("job", "9.0", "580"), "problems", json!([problem("partial_view", "c")])),
        with(node("login", "", ""), "problems", json!([problem("no_gpu", "d")])),
        with(node("silent", "9.0", "580"), "last_seen", json!("2026-12-01T00:00:00Z")),
    ]);
    assert_eq!(codes(&nodes), format!("fabric_not_ready {}node_silent partial_view", "gpu_lost ".repeat(21)));
    let found = problems(&nodes);
    assert_eq!((&found[21]["nodes"]["count"], &found[21]["severity"]), (&json!(480), &json!("broken")));
    assert_eq!(found[23]["severity"], "notice");
    assert_eq!(fleet(&nodes).problems(None, now()).unreported.count, 503);
}

#[test]
fn a_floor_is_the_oldest_of_its_major_and_says_whom_it_does_not_speak_for() {
    let mut nodes = vec![
        installed(node("a", "9.0", "580"), "cudnn=9.8.0 cudnn=8.9.7 cublas=12.9.1 cufft=11.4.1"),
        installed(node("b", "9.0", "580"), "cudnn=9.8.1 cublas=? cufft=11.4.1"),
        installed(node("c", "8.0", "580"), "cudnn=9.12.0 cublas=12.4.5 cufft=11.4.1"),
        installed(node("amd", "gfx942", ""), "hip=6.3.42134"),
        with(
            installed(node("odd", "9.0", "580"), "cudnn=9.1.0"),
            "labels",
            json!({"gpufleet/ignore": "true"}),
        ),
    ];
    let floors = |nodes: &[Value]| {
        let libraries = fleet(nodes).libraries(&read(&json!({})), now());
        assert_eq!(strings(&libraries.ignored.sample), ["odd"]);
        strings(libraries.floors.iter().map(|f| {
            let sets = [&f.nodes, &f.unknown, &f.missing].map(|set| strings(&set.sample).join(","));
            format!("{} {} {} {}", f.name, f.floor.as_ref().unwrap(), f.complete, sets.join("/"))
        }))
    };
    assert_eq!(
        floors(&nodes),
        [
            "cublas 12.4.5 false c/b/",
            "cudnn 8.9.7 false a//b,c",
            "cudnn 9.8.0 true a,b//",
            "cufft 11.4.1 true a,b,c//",
            "hip 6.3.42134 true amd//"
        ]
    );
    nodes[2]["problems"] = json!([{"code": "library_search_failed", "message": ""}]);
    assert_eq!(floors(&nodes)[2], "cudnn 9.8.0 false a,b/c/");
    nodes[2] = with(
        node("c", "9.0", "580"),
        "libraries",
        json!([
            {"name": "cudnn", "version": "9.12.0", "environment": "/conda", "shadows": [{"path": "/conda/x", "version": "9.5.0"}]},
            {"name": "cudnn", "version": "9.12.0", "shadows": [{"path": "/never/loaded", "version": "9.0.0"}]},
        ]),
    );
    assert_eq!(floors(&nodes)[2], "cudnn 9.5.0 true c//");
    nodes[2] = node("c", "", "");
    nodes.push(node("unreported", "9.0", "580"));
    assert_eq!(floors(&nodes)[2], "cudnn 9.8.0 false a,b//");
}

#[test]
fn the_safe_version_is_the_lowest_runtime_or_driver_and_gates_the_callbacks() {
    let safe = |nodes: &[(&str, &str)]| {
        let node = |(index, (driver, software)): (usize, &(&str, &str))| {
            installed(node(&format!("n{index}"), "8.0", driver), software)
        };
        let safe = fleet(&nodes.iter().enumerate().map(node).collect::<Vec<_>>())
            .libraries(&read(&json!({})), now())
            .safe_cuda;
        let counts = strings(
            safe.cupti_callbacks.iter().map(|(category, names)| format!("{category}={}", names.len())),
        );
        format!(
            "{} {} {} {}",
            json!(safe.version),
            safe.complete,
            strings(&safe.nodes.sample).join(","),
            counts.join(" ")
        )
    };
    assert_eq!(safe(&[("580", "cudart=12.8")]), r#""12.8" true n0 graph=3 graph_node=8 kernel=1 resource=5"#);
    assert_eq!(
        safe(&[("580", "cudart=12.8"), ("550", "cudart=12.9")]),
        r#""12.4" true n1 graph=3 graph_node=6 kernel=1 resource=5"#
    );
    assert_eq!(
        safe(&[("580", "cudart=13.0 cudart=11.8")]),
        r#""11.8" true n0 graph=0 graph_node=0 kernel=0 resource=0"#
    );
    assert!(safe(&[("580", "cudart=13.0"), ("570", "")]).starts_with(r#""12.8" false n1"#));
    assert!(safe(&[("", "")]).starts_with("null false"));
}
