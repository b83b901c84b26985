//! Which of a package's files are judged, and on which nodes.

use serde_json::json;

use super::described::{
    CUDA_12_TARGETS, CUDA_13_TARGETS, Environment, bitsandbytes, file, onnxruntime_1_32, torch, torch_2_8,
};
use super::workspace::{Workspace, assert_says};
use crate::harness::with;

#[test]
fn bitsandbytes_is_judged_by_the_file_for_torchs_cuda() {
    let answer = torch_2_8().package("bitsandbytes 0.51.0", bitsandbytes()).on_pool("a100").runs();
    assert_eq!(answer.judged("bitsandbytes"), ["libbitsandbytes_cuda128.so"]);
    assert_says(&answer.0["not_judged"], &["_cuda126.so", "_cuda130.so", "_xpu2025.so", "Intel"]);

    // Its other files have code for a B200, and do not save it.
    let older = torch("2.8.0", "12.6", "sm_100").package("bitsandbytes 0.51.0", bitsandbytes());
    assert_eq!(
        older.on_pool("b200").fails_with("no_kernel_image")["packages"],
        json!(["bitsandbytes 0.51.0"])
    );
}

#[test]
fn a_later_bitsandbytes_takes_the_nearest_minor() {
    let environment = torch("2.8.0", "12.9", CUDA_12_TARGETS).package("bitsandbytes 0.51.0", bitsandbytes());
    assert_eq!(environment.on_pool("h100").runs().judged("bitsandbytes"), ["libbitsandbytes_cuda128.so"]);
}

#[test]
fn a_wheel_alone_passes_where_some_alternative_does() {
    let mut wheel = Environment::default().package("bitsandbytes 0.51.0", bitsandbytes()).description();
    wheel["packages"][0]["is_installed"] = json!(false);
    let workspace = Workspace::new();
    workspace.write("wheel.json", wheel.to_string());
    workspace.answer("wheel.json --selector host.arch=x86_64").runs();
    workspace.use_node("6.0", &json!(null));
    workspace.answer("wheel.json").fails();
}

#[test]
fn a_rule_holds_only_for_its_package_and_versions() {
    for release in ["bitsandbytes 0.30.0", "bitsandbytes nightly", "other 0.51.0"] {
        torch_2_8().package(release, bitsandbytes()).on_pool("a100").fails_with("driver_too_old");
    }
}

#[test]
fn cusparselt_is_a_note_on_a_v100() {
    let answer = torch_2_8().on_pool("v100").runs();
    assert_says(&answer.0["not_judged"], &["libcusparseLt.so.0", "8.0 and later only"]);
    let text = torch_2_8().save().check("env.json --selector pool=v100").expect(0, "").stdout;
    assert_says(&text, &["cuSPARSELt serves compute capability 8.0 and later only"]);
    assert_eq!(torch_2_8().on_pool("a100").judged("cusparseLt"), ["libcusparseLt.so.0"]);
}

#[test]
fn nvshmem_is_a_note_on_a_p100() {
    let nvshmem = file("nvidia/nvshmem/lib/libnvshmem_host.so.3", "12.6", &["sm_70 sm_80 sm_90"]);
    let workspace =
        torch("2.14.1", "12.6", "sm_60 sm_70").package("nvidia-nvshmem-cu12 3.4.5", [nvshmem]).save();
    workspace.use_node("6.0", &json!(null));
    assert_says(&workspace.answer("env.json").runs().0["warnings"], &["optional_part", "NVSHMEM serves"]);
}

#[test]
fn an_environment_is_for_its_frameworks_vendor() {
    let environment = torch_2_8().package("bitsandbytes 0.51.0", bitsandbytes());
    let alone = environment.on_pool("mi300x").fails();
    assert_eq!(alone.0["runs_on"]["count"], 0);
    assert_says(&alone.0["warnings"], &["torch 2.8.0 is built for CUDA"]);

    let beside_others = environment.save().answer("env.json --selector host.arch=x86_64").runs();
    assert_eq!(beside_others.0["runs_on"]["count"], 60);
    assert_says(&beside_others.0["warnings"], &["Not served", "mi300x-01"]);

    let for_rocm = Environment::default()
        .package("torch 2.8.0", [file("torch/lib/libtorch_hip.so", "", &["gfx942"])])
        .built_for("rocm 6.4")
        .package("bitsandbytes 0.51.0", bitsandbytes());
    assert_eq!(for_rocm.on_pool("mi300x").runs().judged("bitsandbytes"), ["libbitsandbytes_rocm64.so"]);
    for_rocm.on_pool("h100").fails();
}

fn vllm(attention_2: &str) -> Environment {
    let files = [
        file("vllm/_C.abi3.so", "13.0", &[CUDA_13_TARGETS]),
        file("vllm/_deepselect_C.abi3.so", "13.0", &["sm_100a"]),
        file("vllm/vllm_flash_attn/_vllm_fa2_C.abi3.so", "13.0", &[attention_2]),
        file("vllm/vllm_flash_attn/_vllm_fa3_C.abi3.so", "13.0", &["sm_90a"]),
    ];
    torch("2.14.0", "13.0", CUDA_13_TARGETS).package("vllm 0.35.0", files)
}

#[test]
fn vllms_modules_are_judged_only_on_their_gpus() {
    let environment = vllm(CUDA_13_TARGETS);
    assert_eq!(
        environment.on_pool("h100").runs().judged("_C"),
        ["_C.abi3.so", "_vllm_fa2_C.abi3.so", "_vllm_fa3_C.abi3.so"]
    );
    assert_eq!(
        environment.on_pool("b200").runs().judged("_C"),
        ["_C.abi3.so", "_deepselect_C.abi3.so", "_vllm_fa2_C.abi3.so"]
    );
    let remaining = vllm("sm_80 compute_80/9.5").on_pool("h100").fails_with("ptx_too_new");
    assert_eq!(remaining["packages"], json!(["vllm 0.35.0"]));
}

#[test]
fn the_fix_for_a_cuda_13_package_is_a_driver_or_another_build() {
    let environment = Environment::default().package("onnxruntime-gpu 1.32.0", [onnxruntime_1_32()]);
    let cause = environment.on_pool("a100").fails_with("driver_too_old");
    assert_says(&cause["fix"], &["driver to 580", "CUDA 12"]);
    assert!(!cause.to_string().contains("sm_80"), "{cause}");
}

#[test]
fn packages_without_code_for_a_gpu_still_fail() {
    let cause =
        torch("2.6.0", "12.4", "sm_50 sm_70 sm_80 sm_90").on_pool("b200").fails_with("no_kernel_image");
    assert_says(&cause["fix"], &["No driver helps", "CUDA 12.8 or later"]);

    let provider = file("onnxruntime/capi/libonnxruntime_providers_cuda.so", "12.2", &["sm_70 sm_80 sm_90a"]);
    let environment = Environment::default().package("onnxruntime-gpu 1.23.0", [provider]);
    environment.on_node("12.0", &json!(null)).fails_with("no_kernel_image");
}

#[test]
fn an_extension_with_only_sm_90a_fails_on_a_b200() {
    let extension = file("mine/_C.so", "12.8", &["sm_90a"]);
    let own = torch_2_8().own_file(extension.clone());
    own.on_pool("h100").runs();
    let cause = own.on_pool("b200").fails_with("no_kernel_image");
    assert_eq!((&cause["packages"], &cause["files"]), (&json!([]), &json!([extension["name"]])));
    assert_says(&cause["fix"], &["-gencode", "sm_100"]);

    torch_2_8().package("theirs 1.0", [extension.clone()]).on_pool("b200").fails_with("no_kernel_image");
    // Nor does a rule for vLLM's file excuse a file of that name with no owner.
    let name = json!(".venv/vllm/vllm_flash_attn/_vllm_fa3_C.abi3.so");
    torch_2_8().own_file(with(extension, "name", name)).on_pool("b200").fails_with("no_kernel_image");
}

#[test]
fn a_file_that_chooses_by_gpu_may_lack_only_its_special_kernels() {
    let vllm = |fatbins: &[&str]| {
        torch("2.14.0", "13.0", CUDA_13_TARGETS)
            .package("vllm 0.35.0", [file("vllm/_C.abi3.so", "13.0", fatbins)])
    };
    vllm(&[CUDA_13_TARGETS, "sm_80"]).on_pool("b200").runs().find("packages", "verdict", "partial");
    vllm(&["sm_75 sm_80 sm_90", "sm_100"]).on_pool("b200").fails_with("no_kernel_image");
    let of_another = file("theirs/_C.abi3.so", "12.8", &[CUDA_12_TARGETS, "sm_80"]);
    torch_2_8().package("theirs 1.0", [of_another]).on_pool("b200").fails_with("no_kernel_image");
}
