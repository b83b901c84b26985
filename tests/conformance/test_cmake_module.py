"""The CMake module, as the wheel installs it, with real compilers."""

import pytest
from recipes import ON_13_5, recipe
from support import CUDA, TOOLS, environment, images, inventory, run
from wheels import debug_wheel, install_in_venv

ON_12_9 = ["compute_120 8.8", "sm_120", "sm_80", "sm_90"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return install_in_venv(debug_wheel(), tmp_path_factory.mktemp("with a space") / "venv")


@pytest.fixture
def cmake(installed, project):
    """Runs in the project with the environment activated. Returns all that it prints, on one line."""

    def call(*words, toolkit="13.5", **options):
        path = f"{installed}:{environment(toolkit)['PATH']}"
        done = run("cmake", *words, cwd=project, toolkit=toolkit, PATH=path, no_proxy="127.0.0.1", **options)
        return " ".join((done.stdout + done.stderr).split())

    return call


def write_project(project, lines, fleet, languages="CUDA"):
    start = f"cmake_minimum_required(VERSION 3.18)\nproject(kernel {languages})\nfind_package(gpufleet REQUIRED)\n"
    (project / "CMakeLists.txt").write_text(start + lines)
    (project / "fleet.json").write_text(fleet)


@pytest.mark.parametrize(("toolkit", "planned"), [("13.5", ON_13_5), ("12.9", ON_12_9)])
def test_the_recipe_builds_the_plan_and_checks_it_in_each_build(cmake, server, project, toolkit, planned):
    (project / "CMakeLists.txt").write_text(recipe("CMake"))
    options = {"toolkit": toolkit, "GPUFLEET_SERVER": server.url}
    assert "Warning" not in cmake("-B", "build", "-DCMAKE_CUDA_ARCHITECTURES=75", **options)
    assert "The check passes" in cmake("--build", "build", **options)
    assert images(project / "build/libkernel.a", toolkit) == planned

    server.add_kepler()
    assert "kepler" in cmake("--build", "build", status=2, **options)
    assert "kepler" in cmake("-B", "build", status=1, **options)


def test_the_compiler_in_use_decides_and_not_the_one_on_path(cmake, project):
    lines = "gpufleet_cuda_architectures(--inventory fleet.json)\n"
    write_project(project, lines, inventory("7.0", "535.183.01"))
    assert "CUDA 13" in cmake("-B", "new", status=1)
    printed = cmake("-B", "old", f"-DCMAKE_CUDA_COMPILER={CUDA['12.9']}/bin/nvcc")
    assert "for the fleet: 70-real;70-virtual" in printed
    assert "CMake Warning" in printed
    assert "(minor_version_compatibility)" in printed


def test_flags_reach_both_commands_whole(cmake, project):
    flags = """--inventory fleet.json --features arch --selector "gpu.capability in (9.0, 10.0),id!='a;b'" """
    lines = f"""
        gpufleet_cuda_architectures({flags})
        add_library(kernel SHARED kernel.cu)
        gpufleet_check(kernel {flags} --strict)
    """
    write_project(project, lines, inventory("3.7 9.0 10.0"))
    cmake("-B", "build")
    assert "The check passes" in cmake("--build", "build")
    assert images(project / "build/libkernel.so", "13.5") == ["sm_100a", "sm_90a"]


def test_clang_is_planned_for_with_its_toolkit(cmake, project, tmp_path):
    lines = "gpufleet_cuda_architectures(--inventory fleet.json)\nadd_library(kernel STATIC kernel.cu)\n"
    write_project(project, lines, inventory("7.0 9.0", "575.57.08"))
    # clang wants NVIDIA's own layout of the toolkit, and a header of cuRAND that this kernel does not use.
    cuda = tmp_path / "cuda"
    cuda.mkdir()
    for folder in [CUDA["12.9"] / "bin", CUDA["12.9"] / "nvvm", *CUDA["12.9"].glob("targets/*/[il]*")]:
        (cuda / folder.name).symlink_to(folder)
    (project / "curand_mtgp32_kernel.h").touch()
    # conda's clang looks for conda's C++ library and linker.
    system = "--no-default-config --target=x86_64-linux-gnu --sysroot=/ --gcc-toolchain=/usr --ld-path=/usr/bin/ld"
    flags = f"-I{project} --cuda-path={cuda} {system}"
    clang = [f"-DCMAKE_CUDA_COMPILER={TOOLS}/offload/bin/clang++-22", f"-DCUDAToolkit_ROOT={CUDA['12.9']}"]
    printed = cmake("-B", "build", *clang, toolkit="12.9", CUDAFLAGS=flags)
    assert "for the fleet: 70-real;90-real;90-virtual" in printed
    cmake("--build", "build", toolkit="12.9")
    assert images(project / "build/libkernel.a", "12.9") == ["compute_90 8.8", "sm_70", "sm_90"]


@pytest.mark.parametrize(
    ("line", "advice"),
    [("gpufleet_cuda_architectures()", "after project(NAME CUDA)"), ("gpufleet_check(kernel)", "after add_library()")],
)
def test_a_call_that_comes_too_early_says_so(cmake, project, line, advice):
    write_project(project, line, inventory("8.0"), languages="NONE")
    assert advice in cmake("-B", "build", status=1)
