//! Code that packages carry and most programs never run: static copies of NVIDIA's libraries, profilers and extras.

use serde_json::{Value, json};

use super::described::{CUDA_12_TARGETS, Environment, file, library, needing};
use super::workspace::assert_says;

fn package(release: &str, own: Value) -> Environment {
    Environment::default().package(release, [own])
}

fn beside_kernels(release: &str, own: Value) -> Environment {
    package(release, own).package("kernels 1.0", [file("kernels/_C.so", "12.2", &[CUDA_12_TARGETS])])
}

fn among_data(mut file: Value) -> Value {
    file["fatbins"][0]["role"] = json!("on_demand");
    file
}

#[test]
fn a_static_cublas_has_kernels_for_single_gpus() {
    let fatbins = ["sm_37 sm_50 sm_60 sm_70", "sm_35 sm_50 sm_60 sm_61 sm_70 sm_75", "sm_35", "sm_75"];
    let torch = package("torch 1.10.2", file("torch/lib/libtorch_cuda.so", "10.2", &fatbins));
    torch.on_pool("v100").runs();
    torch.on_pool("a100").fails_with("no_kernel_image");
}

#[test]
fn ptx_does_not_save_the_cublas_of_cuda_10_0() {
    let fatbins = ["sm_35 sm_60 sm_70 compute_70/6.3", "sm_35"];
    let faiss = |toolkit| package("faiss-gpu 1.7.2", file("faiss/_swigfaiss.so", toolkit, &fatbins));
    faiss("10.0").on_pool("v100").runs();
    let cause = faiss("10.0").on_pool("a100").fails_with("no_kernel_image");
    assert_says(&cause, &["cuBLAS", "above compute capability 7.5", "CUDA 11.0 or later"]);
    faiss("11.4").on_pool("a100").runs();

    let kernels = file("tensorflow_core/_internal.so", "10.0", &fatbins[..1]);
    package("tensorflow-gpu 1.15.5", kernels.clone()).on_pool("h100").fails_with("no_kernel_image");
    package("other 1.0", kernels).on_pool("h100").runs();
}

#[test]
fn no_driver_makes_a_later_cutensor_take_a_v100() {
    let fatbins = ["sm_75 sm_80 compute_50/8.8", "sm_80"];
    let cutensor = |release| package(release, library("cutensor/lib/libcutensor.so.2", "12.9", &fatbins));
    let cause = cutensor("cutensor-cu12 2.9.0").on_node("7.0", &json!([])).fails_with("no_kernel_image");
    assert_says(&cause, &["From 2.4 on", "No driver helps"]);
    cutensor("cutensor-cu12 2.9.0").on_node("7.5", &json!([])).runs();
    cutensor("cutensor-cu12 2.2.0").on_node("7.0", &json!([])).runs();
}

#[test]
fn xgboost_runs_without_its_static_nccl_but_not_without_its_own_kernels() {
    let on_h100 = |release, own| {
        let mut file = file("xgboost/lib/libxgboost.so", "11.8", &[own, "sm_70 sm_80", "sm_70 sm_80"]);
        file["fatbins"][1]["role"] = json!("linked");
        file["fatbins"][2]["role"] = json!("relocatable");
        package(release, file).on_pool("h100")
    };
    let with_ptx = "sm_70 sm_80 compute_80/7.8";
    on_h100("xgboost 1.7.6", with_ptx).runs().find("packages", "verdict", "partial");
    on_h100("xgboost 1.7.6", "sm_70 sm_80").fails_with("no_kernel_image");
    on_h100("xgboost 2.1.0", with_ptx).fails_with("no_kernel_image");
}

#[test]
fn a_profilers_code_fails_no_environment() {
    for (release, name) in [
        ("cudatoolkit 11.8.0", "lib/libcupti.so"),
        ("nsight-compute 2025.2.1.3", "nsight-compute-2025.2.1/host/libcupti.so.10.2"),
        ("pytorch 1.11.0", "torch/lib/libtorch_cpu.so"),
    ] {
        beside_kernels(release, among_data(file(name, "", &["sm_70 sm_75"]))).on_pool("b200").runs();
    }
    let cublas = library("lib/libcublas.so.11", "11.0", &["sm_70 sm_80"]);
    beside_kernels("cudatoolkit 11.0.3", cublas).on_pool("b200").fails_with("no_kernel_image");
}

#[test]
fn a_part_that_is_opened_on_request_gives_a_note() {
    for (release, name, needs) in [
        ("paddlepaddle-gpu 2.6.2", "paddle/libs/libflashattn.so", &[][..]),
        ("cupauliprop-cu12 0.5.0", "cuquantum/lib/libcupauliprop.so.0", &[]),
        ("cudensitymat-cu12 0.7.0", "cuquantum/lib/libcudensitymat.so.0", &["libcurand.so.10"]),
        ("cutensor-cu12 2.9.0", "cutensor/lib/libcutensorMp.so.2", &["libnccl.so.2"]),
    ] {
        let answer = beside_kernels(release, needing(file(name, "12.2", &["sm_80"]), needs)).on_pool("v100");
        assert_says(&answer.runs().0, &["optional_part"]);
    }
}

#[test]
fn tensorflow_needs_the_kernels_among_its_data() {
    let fatbins = ["sm_60 sm_70 sm_80 compute_90a/8.0", "sm_60 sm_70 sm_80 sm_90 compute_90/8.1"];
    let kernels = among_data(file("tensorflow/libtensorflow_cc.so.2", "12.3", &fatbins));
    package("tensorflow 2.16.1", kernels).on_pool("b200").fails_with("no_kernel_image");
}
