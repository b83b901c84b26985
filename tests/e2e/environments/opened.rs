//! Libraries that packages open at run time, so that their files do not name them.

use serde_json::{Value, json};

use super::described::{CUDA_12_TARGETS, Environment, file, library, needing};
use super::workspace::{assert_says, node_library};

fn package(release: &str, toolkit: &str) -> Environment {
    Environment::default().package(release, [file("package/kernels.so", toolkit, &["sm_70 sm_80"])])
}

fn doubt_on_v100(environment: &Environment) -> Value {
    environment.on_pool("v100").find("causes", "verdict", "unknown").clone()
}

/// NVBLAS is linked against cuBLAS, and nothing against NVBLAS.
fn with_cublas_wheel(environment: Environment) -> Environment {
    let cublas = library("nvidia/cublas/lib/libcublas.so.12", "12.3", &[CUDA_12_TARGETS]);
    let nvblas = needing(file("nvidia/cublas/lib/libnvblas.so.12", "", &[]), &["libcublas.so.12"]);
    environment.package("nvidia-cublas-cu12 12.3.4.1", [cublas, nvblas])
}

#[test]
fn old_releases_need_the_libraries_of_their_own_cuda() {
    for (release, toolkit, soname) in [
        ("tensorflow-gpu 1.15.5", "10.0", "libcublas.so.10.0"),
        ("tensorflow 2.3.4", "10.1", "libcudart.so.10.1"),
        ("tensorflow-gpu 2.11.0", "11.2", "libcudnn.so.8"),
        ("tensorflow 2.14.1", "11.8", "libcublas.so.11"),
        ("tensorflow 2.17.1", "12.3", "libcudnn.so.8"),
        ("onnxruntime-gpu 1.12.1", "11.6", "libcufft.so.10"),
        ("paddlepaddle-gpu 2.6.2", "11.8", "libcudnn.so.8"),
        ("ctranslate2 3.24.0", "11.2", "libcublas.so.11"),
    ] {
        assert_says(&doubt_on_v100(&package(release, toolkit))["message"], &[soname]);
        package(release, toolkit).on_node("7.0", &json!([])).fails_with("library_missing");
    }
}

#[test]
fn a_build_for_another_cuda_is_not_asked_for_them() {
    package("paddlepaddle-gpu 2.6.2", "12.0").on_node("7.0", &json!([])).runs();
}

#[test]
fn one_release_of_tensorflow_does_not_find_its_own_wheels() {
    let tensorflow = |version: &str| {
        let others = ["cudart.so.12", "cudnn.so.8", "cufft.so.11", "cusolver.so.11", "cusparse.so.12"];
        let others = others.map(|name| library(&format!("nvidia/others/lib{name}"), "", &[]));
        with_cublas_wheel(package(&format!("tensorflow {version}"), "12.3"))
            .package("nvidia-others 1", others)
    };
    assert_says(&doubt_on_v100(&tensorflow("2.16.1"))["fix"], &["nvidia/cublas/lib", "LD_LIBRARY_PATH"]);
    tensorflow("2.15.1").on_pool("v100").runs();
    tensorflow("2.16.2").on_pool("v100").runs();
}

#[test]
fn a_library_of_nvidias_that_nothing_loads_loads_no_other() {
    let ctranslate2 = || with_cublas_wheel(package("ctranslate2 4.6.3", "12.8"));
    assert_says(&doubt_on_v100(&ctranslate2())["fix"], &["LD_LIBRARY_PATH"]);

    let mut cusolver = library("nvidia/cusolver/lib/libcusolver.so.11", "", &[]);
    cusolver["run_path"] = json!(["$ORIGIN/../../cublas/lib"]);
    let beside_cusolver = || {
        ctranslate2().package("nvidia-cusolver-cu12 11.5", [needing(cusolver.clone(), &["libcublas.so.12"])])
    };
    assert_says(&doubt_on_v100(&beside_cusolver())["fix"], &["LD_LIBRARY_PATH"]);
    let torch = needing(file("torch/lib/libtorch_cuda.so", "12.8", &["sm_70"]), &["libcusolver.so.11"]);
    beside_cusolver().package("torch 2.8.0", [torch]).on_pool("v100").runs();
}

#[test]
fn speech_models_need_the_parts_of_cudnn_too() {
    let whisper = |version: &str| {
        package(&format!("ctranslate2 {version}"), "12.2").package("faster-whisper 1.1.0", [])
    };
    assert_says(&doubt_on_v100(&whisper("4.4.0"))["message"], &["libcudnn_ops_infer.so.8"]);
    assert_says(&doubt_on_v100(&whisper("4.5.0"))["message"], &["libcudnn_ops.so.9"]);

    let cublas = node_library("cublas", "12.4.5");
    let with_cudnn_9 = json!([cublas, node_library("cudnn", "9.1.0")]);
    whisper("4.5.0").on_node("8.0", &with_cudnn_9).runs();
    whisper("4.4.0").on_node("8.0", &with_cudnn_9).fails_with("library_missing");
    whisper("4.6.3").on_node("8.0", &json!([cublas])).runs();
    package("ctranslate2 4.5.0", "12.2").on_node("8.0", &json!([cublas])).runs();
}
