//! Nodes and ResourceSlices, as JSON and YAML.

use serde_json::{Value, json};

use super::{fixture, fixtures, gpufleet, read, read_text};
use crate::harness::read_json;

#[test]
fn kubernetes_nodes_and_slices_are_read_apart_or_together() {
    let nodes = [
        "control x86_64",
        "shared 2x7.5 535.183.01 12.2 x86_64 pool=serve",
        "mixed 1x8.6 2x? 580.126.09 13.0 aarch64 pool=train !gpu_not_described",
        "cloud 8x9.0 x86_64",
        "bare 4x? x86_64",
        "radeon 2xgfx90a x86_64",
    ];
    assert_eq!(read("nodes.json --keep-label pool"), nodes);
    let slices = ["mixed 1x8.6 1x8.9 1x8.9 580.126.09 13.0", "split 1x8.0 580.126.09 13.0"];
    assert_eq!(read("slices.json"), slices);

    let items = |name: &str| read_json(fixtures().join(name))["items"].as_array().unwrap().clone();
    let both = json!({"items": ([items("slices.json"), items("nodes.json")].concat())});
    for joined in [read("nodes.json slices.json"), read_text(both.to_string())] {
        assert_eq!(joined.len(), 7);
        assert_eq!(joined[2].as_str(), "mixed 1x8.6 1x8.9 1x8.9 580.126.09 13.0 aarch64");
    }
    assert_eq!(read_text(items("nodes.json")[3].to_string()), [nodes[3]]);
    let idle = json!({"apiVersion": "v1", "metadata": {"name": "n"}, "status": {"capacity": {"nvidia.com/gpu": "0"}}});
    assert_eq!(read_text(idle.to_string()), ["n !no_gpu"]);
    let fewer = fixture("nodes.json").replacen("\"nvidia.com/gpu\": \"8\"", "\"nvidia.com/gpu\": \"4\"", 1);
    gpufleet("import --dry-run -", fewer)
        .expect(0, "shared: the labels account for 8 nvidia.com/gpu, and the node offers 4");
}

#[test]
fn a_kubernetes_node_that_shows_a_gpu_in_another_way_is_not_without_one() {
    for (labels, capacity, expected) in [
        (json!({"kubernetes.azure.com/accelerator": "nvidia"}), json!({}), "n 1x?"),
        (json!({}), json!({"nvidia.com/A100": "4", "nvidia.com/GA102GL_A10": "1"}), "n 1x8.0 1x8.6"),
        (json!({}), json!({"volcano.sh/vgpu-number": "10"}), "n 1x?"),
        (json!({}), json!({"amd.com/cpx_nps4": "64"}), "n 8x?"),
        (json!({}), json!({"nvidia.com/hostdev": "8", "gpu.intel.com/i915": "1", "a.io/gpu": "0"}), "n"),
    ] {
        let node = json!({"metadata": {"name": "n", "labels": labels}, "status": {"capacity": capacity}});
        assert_eq!(read_text(json!({"items": [node]}).to_string()), [expected]);
    }
}

fn node(labels: &Value, capacity: &Value) -> String {
    json!({"apiVersion": "v1", "metadata": {"name": "n", "labels": labels}, "status": {"capacity": capacity}})
        .to_string()
}

#[test]
fn yaml_reads_as_json_does_unless_it_is_cut() {
    let expected = ["t4-01 2x7.5 580.65.06 x86_64", "shared-01 2x7.0", "control"];
    assert_eq!(read("nodes.yaml"), expected);
    let document = "apiVersion: v1\nkind: Node\nmetadata:\n  name: NAME\n  labels:\n    nvidia.com/gpu.product: NVIDIA-L4\n    nvidia.com/gpu.count: 4\n";
    let documents = ["a", "b"].map(|name| document.replace("NAME", name)).join("---\n");
    assert_eq!(read_text(documents), ["a 4x8.9", "b 4x8.9"]);
    let yaml = fixture("nodes.yaml");
    gpufleet("import --dry-run -", yaml.split_once("kind: List").unwrap().0)
        .expect(2, "nodes may be missing");
    let aliases: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    gpufleet("import --dry-run -", format!("apiVersion: v1\na0: &a0 x\n{aliases}"))
        .expect(2, "standard input");
}

#[test]
fn any_sign_of_a_gpu_counts_and_nothing_else_does() {
    let feature = |name: &str| json!({format!("feature.node.kubernetes.io/{name}"): "true"});
    let instance = |name: &str| json!({"node.kubernetes.io/instance-type": name});
    for (labels, expected) in [
        (feature("amd-gpu"), "n 1x?"),
        (feature("amd-vgpu"), "n 1x?"),
        (feature("amd-gpu-mi300x"), "n 1xgfx942"),
        (
            json!({"beta.amd.com/gpu.device-id.740f": "2", "beta.amd.com/gpu.device-id.738c": "1"}),
            "n 1xgfx908 2xgfx90a",
        ),
        (instance("g5.12xlarge"), "n 1x8.6"),
        (instance("Standard_NC99_v9"), "n 1x?"),
        (json!({"gpu.nvidia.com/class": "H100_NVLINK_80GB", "gpu.nvidia.com/count": "8"}), "n 8x9.0"),
        (json!({"example.com/gpu-type": "l40s"}), "n 1x8.9"),
        (json!({"gpu": "on"}), "n 1x?"),
        (json!({"node-role.kubernetes.io/gpu": ""}), "n 1x?"),
        (json!({"nvidia.com/mig-1g.10gb.product": "NVIDIA-H100-80GB-HBM3-MIG-1g.10gb"}), "n 1x9.0"),
        (json!({"gpu-v100": "true"}), "n 1x7.0"),
        (json!({"eks.amazonaws.com/nodegroup": "gpu-workers"}), "n 1x?"),
        (json!({"nvidia.com/gpu.product": "Tesla-T4", "gpu-type": "a100"}), "n 1x7.5 1x? !gpu_not_described"),
        (
            json!({"nvidia.com/gpu.product": "Orin", "nvidia.com/cuda.driver-version.full": "36.3.0"}),
            "n 1x8.7 aarch64",
        ),
        (
            json!({"alpha.eksctl.io/cluster-name": "gpu-lab", "node-type": "non-gpu", "a.io/sku-gpu-name": ""}),
            "n",
        ),
        (json!({"a.io/instance-gpu-count": "8", "a.io/instance-gpu-manufacturer": "habana"}), "n"),
        (instance("t4g.large"), "n"),
        (feature("amd-nic"), "n"),
        (feature("pci-0300_1a03.present"), "n"),
        (
            json!({"nvidia.com/gpu.present": "false", "gpu": "false", "karpenter.azure.com/sku-gpu-count": "0"}),
            "n",
        ),
        (
            json!({"cloud.google.com/gke-tpu-accelerator": "tpu-v5p-slice", "cloud.google.com/gke-accelerator-count": "4"}),
            "n",
        ),
        (
            json!({"k8s.amazonaws.com/accelerator": "inferentia", "intel.feature.node.kubernetes.io/gpu": "true"}),
            "n",
        ),
    ] {
        assert_eq!(read_text(node(&labels, &json!({}))), [expected], "{labels}");
    }
    for (key, register) in [
        (
            "hami.io/node-nvidia-register",
            "GPU-1,10,15360,100,NVIDIA-Tesla T4,0,true:GPU-2,10,23028,100,NVIDIA-NVIDIA A10,0,true:",
        ),
        (
            "volcano.sh/node-vgpu-register",
            "GPU-1,10,15360,NVIDIA-Tesla T4,true:GPU-2,10,23028,NVIDIA-NVIDIA A10,true:",
        ),
        (
            "hami.io/node-nvidia-register",
            r#"[{"id": "GPU-1", "type": "Tesla T4"}, {"id": "GPU-2", "type": "NVIDIA A10"}]"#,
        ),
    ] {
        let labels = json!({"nvidia.com/gpu.product": "Tesla-T4", "nvidia.com/gpu.count": "1"});
        let metadata = json!({"name": "n", "labels": labels, "annotations": {key: register}});
        let node = json!({"apiVersion": "v1", "metadata": metadata, "status": {"capacity": {"nvidia.com/gpu": "20"}}});
        assert_eq!(read_text(node.to_string()), ["n 1x7.5 1x8.6"]);
    }
}

#[test]
fn a_gpu_beyond_the_labels_makes_the_plan_incomplete_and_the_node_not_broken() {
    let mut labels = json!({
        "nvidia.com/gpu.product": "Tesla-T4",
        "nvidia.com/gpu.count": "1",
        "nvidia.com/cuda.driver-version.full": "580.65.06",
    });
    let with_mig = json!({"nvidia.com/gpu": "1", "nvidia.com/mig-1g.5gb": "7"});
    let passed_through = json!({"nvidia.com/gpu": "1", "nvidia.com/pgpu": "1"});
    for capacity in [&json!({"nvidia.com/gpu": "2"}), &with_mig, &passed_through] {
        let file = node(&labels, capacity);
        assert_eq!(read_text(&file), ["n 1x7.5 1x? 580.65.06 !gpu_not_described"]);
        gpufleet("targets --inventory - --format cmake", &file).expect(1, "gpu_not_described");
        assert!(!gpufleet("problems --inventory -", &file).stdout.contains("broken"));
        assert_eq!(gpufleet("targets --inventory - --format cmake --gpu gpu=8.0", &file).code, 0);
    }
    labels["nvidia.com/mig-1g.5gb.product"] = json!("NVIDIA-A100-PCIE-40GB-MIG-1g.5gb");
    assert_eq!(read_text(node(&labels, &with_mig)), ["n 1x7.5 1x8.0 580.65.06"]);
}

#[test]
fn slices_and_partitions_are_not_counted_as_gpus() {
    let gke = |key: &str, value: &str| json!({"cloud.google.com/gke-accelerator": "nvidia-tesla-a100", format!("cloud.google.com/{key}"): value});
    let shared = json!({"nvidia.com/gpu.product": "Tesla-T4", "nvidia.com/gpu.count": "4", "nvidia.com/gpu.replicas": "250"});
    let cpx = json!({"amd.com/gpu.device-id": "74a1", "amd.com/gpu.compute-memory-partition": "cpx_nps4"});
    for (labels, capacity, expected) in [
        (&gke("gke-max-shared-clients-per-gpu", "8"), json!({"nvidia.com/gpu": "16"}), "n 2x8.0"),
        (&gke("gke-gpu-partition-size", "1g.5gb"), json!({"nvidia.com/gpu": "14"}), "n 2x8.0"),
        (&shared, json!({"nvidia.com/gpu": "1k"}), "n 4x7.5"),
        (&shared, json!({"nvidia.com/gpu": "2k"}), "n 4x7.5 4x? !gpu_not_described"),
        (&cpx, json!({"amd.com/gpu": "64"}), "n 8xgfx942"),
    ] {
        assert_eq!(read_text(node(labels, &capacity)), [expected]);
    }
    let quiet =
        gpufleet("import --dry-run --driver 580.65.06 -", node(&shared, &json!({"nvidia.com/gpu": "1k"})));
    assert_eq!(quiet.stderr, "");

    let attributes = json!({"parentPciAddr": {"string": "0003:00:02.0"}, "productName": {"string": "AMD_Instinct_MI300X_OAM"}});
    let spec = json!({"driver": "gpu.amd.com", "nodeName": "n", "devices": vec![json!({"attributes": attributes}); 8]});
    assert_eq!(
        read_text(json!({"items": [{"metadata": {"name": "s"}, "spec": spec}]}).to_string()),
        ["n 1xgfx942"]
    );
}

#[test]
fn a_manifest_on_a_page_does_not_make_the_page_yaml() {
    let example = "Ask for a GPU like this:\n\n```yaml\napiVersion: v1\nkind: Pod\n```\n\n";
    assert_eq!(read_text(format!("{example}| Host | GPU |\n|--|--|\n| n | 2x L4 |\n")), ["n 2x8.9"]);
    assert_eq!(read_text(format!("{example}{}", fixture("dcgm.txt"))), read("dcgm.txt"));
    let node = "metadata:\n  name: n\n";
    for start in ["# saved\n---\napiVersion: v1\n", "kind: \"Node\"\napiVersion: v1\n"] {
        assert_eq!(read_text(format!("{start}{node}")), ["n"]);
    }
}

#[test]
fn yaml_far_down_a_page_is_not_taken_for_the_output_of_pdsh() {
    let page = "Some words first.\n".repeat(100) + &fixture("nodes.yaml").repeat(10);
    gpufleet("import --dry-run -", page).expect(2, "unchanged YAML of kubectl");
}
