//! The GPU libraries that an environment has, and those that it needs.

use serde_json::json;

use super::described::{CUDA_12_TARGETS, Environment, file, library, needing, onnxruntime_1_32, torch_2_8};
use super::workspace::{Workspace, assert_says, node_library};
use crate::harness::with;
use crate::inspect::fixture;

#[test]
fn an_environments_own_cublas_shows_its_hazard() {
    let answer = torch_2_8().on_pool("b200").runs();
    assert_says(answer.find("warnings", "code", "cublas_stream_corruption"), &["cuBLAS 12.8.4", "b200-01"]);
    assert_eq!(torch_2_8().on_pool("h100").runs().0["warnings"], json!([]));
}

#[test]
fn the_fix_for_too_new_a_cudnn_is_a_version_bound() {
    let jax = |cudnn: &str| {
        let plugin = file("jax_plugins/xla_cuda12/xla_cuda_plugin.so", "12.9", &[CUDA_12_TARGETS]);
        Environment::default()
            .package("jax-cuda12-pjrt 0.12.1", [plugin])
            .package("nvidia-cublas-cu12 12.9.3.13", [library("nvidia/cublas/lib/libcublas.so.12", "", &[])])
            .package(
                "nvidia-cuda-runtime-cu12 12.9.79",
                [library("nvidia/cuda_runtime/lib/libcudart.so.12", "", &[])],
            )
            .package(
                "nvidia-nvjitlink-cu12 12.9.86",
                [library("nvidia/nvjitlink/lib/libnvJitLink.so.12", "", &[])],
            )
            .package(
                &format!("nvidia-cudnn-cu12 {cudnn}"),
                [library("nvidia/cudnn/lib/libcudnn.so.9", "", &[])],
            )
    };
    let cause = jax("9.29.0.40").on_pool("v100").fails_with("library_hazard");
    assert_says(&cause["fix"], &["nvidia-cudnn-cu12<9.11"]);
    jax("9.29.0.40").on_pool("a100").runs();
    jax("9.10.2.21").on_pool("v100").runs();
}

#[test]
fn only_a_jax_that_checks_cudnn_refuses_to_start() {
    let jax = |version: &str| {
        let kernels = file("xla_cuda_plugin.so", "12.3", &[CUDA_12_TARGETS]);
        let ptxas = with(file("nvidia/cuda_nvcc/bin/ptxas", "", &[]), "compiler_version", json!("12.9.86"));
        Environment::default()
            .package(&format!("jax-cuda12-pjrt {version}"), [kernels])
            .package("nvidia-cuda-nvcc-cu12 12.9.86", [ptxas])
            .package("nvidia-cuda-runtime-cu12 12.9.79", [library("nvidia/libcudart.so.12", "", &[])])
            .package("nvidia-cublas-cu12 12.9.3.13", [library("nvidia/libcublas.so.12", "", &[])])
            .package("nvidia-cudnn-cu12 9.8.0.87", [library("nvidia/libcudnn.so.9", "", &[])])
            .on_pool("a100")
    };
    jax("0.6.1").runs().find("warnings", "code", "cudnn_multi_gpu");
    jax("0.6.2").fails_with("library_hazard");
}

#[test]
fn a_stub_has_no_hazard() {
    let stub = library("lib/stubs/libcublas.so.12", "", &[]);
    let answer = torch_2_8().package("libcublas-dev 12.9.1.4", [stub]).on_pool("b200").runs();
    assert_eq!(
        answer.list("warnings").iter().filter(|own| own["code"] == "cublas_stream_corruption").count(),
        1
    );
}

#[test]
fn a_library_that_the_environment_lacks_is_sought_on_the_node() {
    let provider = needing(onnxruntime_1_32(), &["libcublasLt.so.13", "libcuda.so.1"]);
    let environment = torch_2_8().package("onnxruntime-gpu 1.32.0", [provider]);

    let unknown = environment.on_pool("h100");
    assert_says(
        unknown.find("causes", "verdict", "unknown"),
        &["libraries_unknown", "needs libcublasLt.so.13,"],
    );
    assert_eq!(unknown.0["runs_on"]["count"], 0);

    let node_with = |version| json!([node_library("cublaslt", version)]);
    for libraries in [json!([]), node_with("12.8.4")] {
        let cause = environment.on_node("9.0", &libraries).fails_with("library_missing");
        assert_eq!(cause["packages"], json!(["onnxruntime-gpu 1.32.0"]));
        assert_says(&cause["message"], &["libcublasLt.so.13"]);
    }
    environment.on_node("9.0", &node_with("13.1.0")).runs();
}

#[test]
fn a_library_is_found_along_the_run_path() {
    let environment = |run_path: &str| {
        let extension = needing(file("theirs/_C.so", "12.8", &["sm_90"]), &["libcublas.so.12"]);
        torch_2_8().package("theirs 1.0", [with(extension, "run_path", json!([run_path]))])
    };
    environment("$ORIGIN/../nvidia/cublas/lib").on_node("9.0", &json!([])).runs();
    let astray = environment("$ORIGIN").on_node("9.0", &json!([]));
    assert_says(astray.find("causes", "verdict", "unknown"), &["libcublas.so.12", "nvidia/cublas/lib"]);
}

#[test]
fn a_library_goes_by_its_soname_and_not_by_a_links_name() {
    let workspace = Workspace::new();
    workspace.use_node("9.0", &json!([]));
    let cublas = |major| workspace.compile("int f;", &format!("-Wl,-soname,libcublas.so.{major}"));
    workspace.write("twelve/libcublas.so.12", cublas(12));
    workspace.write("app/libcublas.so.11", cublas(11));
    workspace.link("app/libcublas.so", "libcublas.so.11");
    workspace.write("app/ext.so", workspace.compile("int g;", "twelve/libcublas.so.12 -Wl,-rpath,$ORIGIN"));
    workspace.write("app/kernel.cubin", fixture("sm_90a.cubin"));

    assert_says(
        &workspace.answer("app --preset linked").fails_with("library_missing"),
        &["ext.so", "cuBLAS"],
    );
    workspace.use_node("9.0", &json!([node_library("cublas", "12.8.4")]));
    workspace.answer("app --preset linked").runs();

    workspace.use_node("9.0", &json!([]));
    workspace.write("app/libcublas.so.12.8.4", cublas(12));
    workspace.link("app/libcublas.so.12", "libcublas.so.12.8.4");
    workspace.answer("app --preset linked").runs();
}

#[test]
fn a_library_that_a_package_opens_at_run_time_is_needed_too() {
    let own = file("ctranslate2.libs/libctranslate2.so", "12.4", &["sm_90"]);
    let environment = Environment::default().package("ctranslate2 4.6.0", [own]);
    assert_says(&environment.on_node("9.0", &json!([])).fails_with("library_missing"), &["libcublas.so.12"]);
    environment.on_node("9.0", &json!([node_library("cublas", "12.8.4")])).runs();
}
