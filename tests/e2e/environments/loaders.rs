//! What particular packages do that their files do not show.

use serde_json::{Value, json};

use super::described::{CUDA_12_TARGETS, Environment, file, library, needing, torch, torch_2_8, torch_2_16};
use super::workspace::{Workspace, assert_says, installed};
use crate::harness::with;
use crate::inspect::fixture;

fn package(release: &str, own: Value) -> Environment {
    Environment::default().package(release, [own])
}

#[test]
fn a_file_that_chooses_by_the_gpu_needs_its_general_kernels() {
    let fatbins = ["sm_70 sm_80 sm_86", "sm_80", "sm_70"];
    let old_torch = package("torch 1.13.1", file("torch/lib/libtorch_cuda_cu.so", "11.7", &fatbins));
    old_torch.on_pool("v100").runs();
    old_torch.on_pool("l4").runs();
    old_torch.on_pool("h100").fails_with("no_kernel_image");

    let only_narrow_loads = file("vllm/_C.abi3.so", "12.8", &["sm_80 sm_90", "sm_70"]);
    package("vllm 0.11.0", only_narrow_loads).on_pool("v100").fails_with("no_kernel_image");
    package("other 1.0", file("other/_C.so", "11.7", &fatbins)).on_pool("v100").fails_with("no_kernel_image");
}

#[test]
fn its_narrow_kernels_still_need_a_driver_that_reads_them() {
    let kernels = file("vllm/_C.abi3.so", "12.8", &[CUDA_12_TARGETS, "compute_80/8.7"]);
    package("vllm 0.11.0", kernels.clone()).on_pool("h100").runs();
    package("vllm 0.11.0", kernels).on_pool("a100").fails_with("ptx_too_new");
}

#[test]
fn a_library_that_is_opened_at_run_time_must_be_somewhere() {
    let ctranslate2 = || package("ctranslate2 4.6.0", file("ctranslate2.libs/ct.so", "12.2", &["sm_90"]));
    let unknown = ctranslate2().on_node("9.0", &json!(null));
    assert_says(unknown.find("causes", "verdict", "unknown"), &["libcublas.so.12"]);
    ctranslate2().on_node("9.0", &json!([])).fails_with("library_missing");
}

#[test]
fn only_some_packages_find_nvidias_wheels_without_a_run_path() {
    let beside_cudart = |release| {
        package(release, needing(file("faiss/libfaiss.so", "12.1", &["sm_80"]), &["libcudart.so.12"]))
            .package("nvidia-cuda-runtime-cu12 12.8.90", [library("nvidia/lib/libcudart.so.12", "", &[])])
            .on_pool("a100")
    };
    beside_cudart("faiss-gpu-cu12 1.12.0").runs();
    beside_cudart("libcudf-cu12 26.10.2").runs();
    assert_says(beside_cudart("other 1.0").find("causes", "verdict", "unknown"), &["LD_LIBRARY_PATH"]);
}

#[test]
fn a_renamed_copy_of_a_library_is_found_by_its_new_name() {
    let name = "libcudart.e8e8b82a.so.12";
    let copy = with(file(&format!("torchvision.libs/{name}"), "", &[]), "soname", json!("libcudart.so.12"));
    let image = needing(file("torchvision/image.so", "", &[]), &[name]);
    torch_2_8().package("torchvision 0.23.0", [image, copy]).on_pool("a100").runs();
}

#[test]
fn a_cause_names_all_that_a_package_lacks() {
    let files = [("a.so", "libcufft.so.11"), ("b.so", "libcurand.so.10")];
    let files = files.map(|(name, soname)| needing(file(name, "", &[]), &[soname]));
    let answer = torch_2_8().package("other 1.0", files).on_pool("a100");
    assert_says(answer.find("causes", "verdict", "unknown"), &["libcufft.so.11, libcurand.so.10"]);
}

#[test]
fn ptx_from_a_newer_nvrtc_needs_a_newer_driver() {
    let openmm = |plugin| {
        torch("2.8.0", "12.8", CUDA_12_TARGETS)
            .package("openmm 8.6.0", [file(plugin, "", &[])])
            .package("cuda-nvrtc 12.9.86", [library("libnvrtc.so.12", "", &[])])
    };
    let cause = openmm("libOpenMMCUDA.so").on_pool("a100").fails_with("ptx_too_new");
    assert_says(&cause["fix"], &["575", "CUDA 12.4 or earlier"]);
    openmm("libOpenMMCUDA.so").on_pool("h100").runs();
    openmm("libOpenMMCPU.so").on_pool("a100").runs();
}

#[test]
fn no_compiler_helps_an_old_jax_on_blackwell() {
    let jax = |version: &str| {
        let ptxas = with(file("nvidia/cuda_nvcc/bin/ptxas", "", &[]), "compiler_version", json!("12.9.86"));
        package(&format!("jax-cuda12-pjrt {version}"), file("xla_cuda_plugin.so", "", &[]))
            .package("nvidia-cuda-nvcc-cu12 12.9.86", [ptxas])
    };
    jax("0.4.30").on_pool("h100").runs();
    assert_says(&jax("0.4.30").on_pool("b200").fails_with("compiler_lacks_device"), &["a later release"]);
    jax("0.4.38").on_pool("b200").runs();
}

#[test]
fn condas_jaxlib_has_that_limit_too() {
    let jaxlib = |name| {
        let ptxas = with(file("bin/ptxas", "", &[]), "compiler_version", json!("12.9.86"));
        package("jaxlib 0.4.25", file(name, "12.0", &["sm_90 compute_90/8.0"]))
            .package("cuda-nvcc-tools 12.9.86", [ptxas])
    };
    jaxlib("jaxlib/cuda/_prng.so").on_pool("h100").runs();
    jaxlib("jaxlib/cuda/_prng.so").on_pool("b200").fails_with("compiler_lacks_device");
    jaxlib("jaxlib/xla_extension.so").on_pool("b200").runs();
}

#[test]
fn no_compiler_of_a_packages_cuda_major_may_know_the_gpu() {
    let cupy = |release| package(release, file("cupy/core.so", "", &[]));
    let cause = cupy("cupy-cuda11x 11.6.0").on_pool("b200").fails_with("compiler_lacks_device");
    assert_says(&cause, &["no NVRTC of CUDA 11", "CUDA 12.8 or later"]);
    let cause = cupy("cupy-cuda13x 13.6.0").on_pool("v100").fails_with("compiler_lacks_device");
    assert_says(&cause["fix"], &["CUDA 12.9 or earlier"]);
    for (release, pool) in [("cupy-cuda11x 11.6.0", "h100"), ("cupy-cuda12x 13.6.0", "b200")] {
        assert_eq!(cupy(release).on_pool(pool).0["causes"][0]["verdict"], "unknown");
    }
}

#[test]
fn pycuda_needs_an_nvcc_that_knows_the_gpu() {
    let pycuda = || package("pycuda 2025.1.2", file("pycuda/_driver.so", "", &[]));
    assert_says(pycuda().on_pool("h100").find("causes", "verdict", "unknown"), &["Install nvcc"]);
    let ptxas = with(file("bin/ptxas", "", &[]), "compiler_version", json!("12.4.131"));
    let with_nvcc = pycuda().package("cuda-nvcc-tools 12.4.131", [ptxas]);
    with_nvcc.on_pool("h100").runs();
    with_nvcc.on_pool("b200").fails_with("compiler_lacks_device");
}

#[test]
fn taichi_needs_only_a_driver() {
    let taichi = package("taichi 1.7.3", file("taichi/_lib/core/taichi_python.so", "", &[]));
    for capability in ["7.0", "10.0"] {
        taichi.on_node(capability, &json!([])).runs().find("packages", "verdict", "jit");
    }
}

#[test]
fn no_driver_is_asked_for_where_the_framework_has_no_code() {
    let cufft = library("nvidia/cu13/lib/libcufft.so.12", "13.0", &["sm_70 sm_90"]);
    torch_2_16().package("nvidia-cufft 12.2.0.57", [cufft]).on_pool("v100").fails_with("no_kernel_image");
}

#[test]
fn environments_that_share_files_by_hard_links_each_have_them() {
    let workspace = Workspace::new();
    workspace.install("kernels-1.0", &[("a.cubin", &fixture("sm_90a.cubin"))]);
    workspace.write(".venv/pyvenv.cfg", "");
    workspace.write("other/conda-meta/history", "");
    let shared = workspace.path().join(installed("a.cubin"));
    std::fs::hard_link(&shared, workspace.path().join("other/a.cubin")).unwrap();
    std::fs::hard_link(&shared, workspace.path().join("other/same.cubin")).unwrap();
    let description = workspace.run("inspect --json .").expect(0, "").json();
    assert_eq!(description["binaries"].as_array().unwrap().len(), 2, "{description:#}");
}

/// As lld does.
fn mark_constants_as_strings(elf: &mut [u8]) {
    const PROGRAM_DATA: u8 = 1;
    const ALLOCATED: u8 = 2;
    const MERGED_STRINGS: u8 = 0x30;
    let table = u64::from_le_bytes(elf[40..48].try_into().unwrap()) as usize;
    for header in elf[table..].chunks_exact_mut(64) {
        if (header[4], header[8]) == (PROGRAM_DATA, ALLOCATED) {
            header[8] |= MERGED_STRINGS;
        }
    }
}

#[test]
fn tensorflows_own_ptx_is_only_for_hopper_whatever_its_header_says() {
    let text = b".version 8.5\n.target sm_90a\n.address_size 64\n.visible .entry cast() { ret; }\n\0\0\0";
    let mut entry = [0; 64];
    let fields = [(0, 1), (4, 64), (8, text.len()), (24, 5), (26, 8), (28, 90)];
    for (offset, value) in fields {
        entry[offset] = u8::try_from(value).unwrap();
    }
    let length = (entry.len() + text.len()) as u64;
    let fatbin = [b"\x50\xed\x55\xba\x01\x00\x10\x00", &length.to_le_bytes()[..], &entry, text].concat();
    let bytes: Vec<_> = fatbin.iter().map(u8::to_string).collect();

    let workspace = Workspace::new();
    let mut library =
        workspace.compile(&format!("const unsigned char data[] = {{{}}};", bytes.join(",")), "");
    mark_constants_as_strings(&mut library);
    workspace.install("tensorflow-2.20.0", &[("tensorflow/libtensorflow_cc.so.2", &library)]);
    assert_says(&workspace.run("inspect --json .venv").expect(0, "").stdout, &["compute_90a"]);
    workspace.answer(".venv --selector pool=b200").fails_with("no_kernel_image");
}
