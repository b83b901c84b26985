"""The release's wheel, and the CMake module in each of the command's four archives. All run without Rust."""

import re
import shutil
import sys
import zipfile

import pytest
from processes import run
from support import DIST, REPOSITORY, TOOLS, VERSION, deb, rpm, tarball, wheel
from wheels import install_in_venv, path_without_rust

MAIN_JOB = ["targets", "--inventory", "fleet.json", "--selector", "pool=train", "--format", "torch"]
CHECK_A_FILE = """
cmake_minimum_required(VERSION 3.18)
project(user NONE)
find_package(gpufleet REQUIRED)
add_library(hopper SHARED IMPORTED)
set_target_properties(hopper PROPERTIES IMPORTED_LOCATION "${CMAKE_SOURCE_DIR}/libhopper.so")
gpufleet_check(hopper --inventory fleet.json --selector gpu.capability=9.0)
"""


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    shutil.copy(REPOSITORY / "examples/fleet.json", tmp_path)
    shutil.copy(REPOSITORY / "tests/fixtures/built/libhopper.so", tmp_path)
    monkeypatch.chdir(tmp_path)


def test_the_wheel_has_the_releases_own_program_and_no_path_of_the_builder():
    with zipfile.ZipFile(wheel()) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    program = files.pop(next(name for name in files if name.endswith("/scripts/gpufleet")))
    assert program == (DIST / "bin/amd64/gpufleet").read_bytes()
    assert [name for name, content in files.items() if bytes(REPOSITORY) in content or name.endswith(".pyc")] == []


def test_pip_installs_the_command_and_the_module(tmp_path):
    path = path_without_rust(install_in_venv(wheel(), tmp_path / "venv"))
    assert shutil.which("cargo", path=path) is None
    assert run("gpufleet", *MAIN_JOB, PATH=path).stdout == "8.0;9.0+PTX\n"
    ask = "import gpufleet; print(gpufleet.check('libhopper.so', selector='gpu.capability=9.0')['node_count'])"
    assert run("python", "-c", ask, PATH=path, GPUFLEET_INVENTORY="fleet.json").stdout == "4\n"


def test_uvx_runs_the_command():
    uvx = [TOOLS / "uv/bin/uvx", "--offline", "--no-cache", "--no-config", "--python", sys.executable]
    assert run(*uvx, wheel(), *MAIN_JOB, PATH=path_without_rust()).stdout == "8.0;9.0+PTX\n"


def test_the_manuals_lines_install_the_wheel(tmp_path):
    manual = (REPOSITORY / "docs/install.md").read_text()
    lines = re.search(r"## From a wheel\n.*?```sh\n(.*?)```", manual, re.DOTALL)[1]
    (tmp_path / "dist").symlink_to(DIST)
    run(sys.executable, "-m", "venv", "venv")
    folders = {"UV_TOOL_DIR": "tools", "UV_TOOL_BIN_DIR": "links", "UV_CACHE_DIR": "cache"}
    settings = {name: str(tmp_path / folder) for name, folder in folders.items()}
    path = path_without_rust(tmp_path / "venv/bin", TOOLS / "uv/bin")
    assert run("sh", "-ec", lines, PATH=path, UV_OFFLINE="1", **settings).stdout.endswith(f"gpufleet {VERSION}\n")
    for program in ["venv/bin/gpufleet", "links/gpufleet"]:
        assert run(program, *MAIN_JOB).stdout == "8.0;9.0+PTX\n"

    (tmp_path / "CMakeLists.txt").write_text(CHECK_A_FILE)
    run(TOOLS / "cmake/bin/cmake", "-B", "build", f"-Dgpufleet_ROOT={tmp_path}/tools/gpufleet", PATH=path)


def unpack(kind, root):
    """Returns the folder that holds the command."""
    root.mkdir()
    match kind:
        case "wheel":
            return install_in_venv(wheel(), root)
        case "tarball":
            run("tar", "-xzf", tarball("gpufleet"), "-C", root, "--strip-components=1")
            return root / "bin"
        case "deb":
            run("dpkg-deb", "--extract", deb("gpufleet"), root)
        case "rpm":
            run("rpm", "--install", "--nodeps", "--root", root, rpm("gpufleet"))
    return root / "usr/bin"


@pytest.mark.parametrize("kind", ["wheel", "tarball", "deb", "rpm"])
def test_cmake_finds_the_module_beside_the_command(tmp_path, kind):
    (tmp_path / "CMakeLists.txt").write_text(CHECK_A_FILE)
    cmake = TOOLS / "cmake/bin/cmake"
    path = path_without_rust(unpack(kind, tmp_path / "root"))
    run(cmake, "-B", "build", PATH=path)
    assert f"gpufleet_DIR:PATH={tmp_path}/root/" in (tmp_path / "build/CMakeCache.txt").read_text()
    assert "The check passes" in run(cmake, "--build", "build", PATH=path).stdout
