"""However the wheel is installed, the module runs the program that came with it."""

import os
import sys
from pathlib import Path

import pytest
from processes import run
from wheels import debug_wheel, install_in_venv, path_without_rust, pip_install

UV = Path(os.environ["GPUFLEET_TOOLS"]) / "uv/bin/uv"
OFFLINE = ["--offline", "--no-cache", "--no-config", "--python", sys.executable]
MAIN_JOB = ["targets", "--inventory", "fleet.json", "--selector", "pool=train", "--format", "torch"]
ASK = "import gpufleet; print(gpufleet.value('torch', inventory='fleet.json', selector='pool=train'))"
ANSWER = "8.0;9.0+PTX\n"
# A virtual environment's Python takes no user's packages.
BASE_PYTHON = Path(sys.base_prefix) / "bin/python3"


@pytest.fixture
def decoy(tmp_path):
    """Another gpufleet: first on PATH, and where the record of `pip install --target` points."""
    program = tmp_path / "bin/gpufleet"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\necho 1.0\n")
    program.chmod(0o755)
    return {"PATH": path_without_rust(program.parent)}


def test_a_virtual_environment(tmp_path, decoy):
    folder = install_in_venv(debug_wheel(), tmp_path / "venv")
    assert run("gpufleet", *MAIN_JOB, PATH=path_without_rust(folder)).stdout == ANSWER
    assert run(folder / "python", "-c", ASK, **decoy).stdout == ANSWER
    assert run(folder / "python", "-m", "gpufleet", *MAIN_JOB, **decoy).stdout == ANSWER
    run(folder / "python", "-m", "gpufleet", *MAIN_JOB, "--toolkit", "13.0", status=1)

    (folder / "gpufleet").unlink()
    assert "Install gpufleet again" in run(folder / "python", "-c", ASK, status=1, **decoy).stderr


def test_a_users_folder(tmp_path, decoy):
    user = {"PYTHONUSERBASE": str(tmp_path / "user"), "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    pip = [sys.executable, "-m", "pip", "--python", BASE_PYTHON]
    run(*pip, "install", "--no-index", "--ignore-installed", "--user", debug_wheel(), **user)
    assert (tmp_path / "user/bin/gpufleet").exists()
    assert run(BASE_PYTHON, "-c", ASK, **user, **decoy).stdout == ANSWER


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_target_folder(tmp_path, decoy, installer):
    target = tmp_path / "some/target"
    if installer == "pip":
        pip_install("--target", target, debug_wheel())
    else:
        run(UV, "pip", "install", *OFFLINE, "--target", target, debug_wheel())
    assert run(sys.executable, "-c", ASK, PYTHONPATH=str(target), **decoy).stdout == ANSWER


def test_uv_run_and_uvx(decoy):
    with_wheel = ["--no-project", "--with", debug_wheel()]
    assert run(UV, "run", *OFFLINE, *with_wheel, "python", "-c", ASK, **decoy).stdout == ANSWER
    assert run(UV.with_name("uvx"), *OFFLINE, debug_wheel(), *MAIN_JOB, **decoy).stdout == ANSWER


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_isolated_build_environment(tmp_path, decoy, installer):
    """The project's build backend asks, and then stops the build with the answer."""
    Path("pyproject.toml").write_text(
        f'[build-system]\nrequires = ["gpufleet @ {debug_wheel().as_uri()}"]\n'
        'build-backend = "backend"\nbackend-path = ["."]\n'
    )
    Path("backend.py").write_text(f"{ASK}\nraise SystemExit(1)\n")
    build = [sys.executable, "-m", "pip", "wheel"] if installer == "pip" else [UV, "build", "--wheel", *OFFLINE]
    done = run(*build, "--no-index", ".", status=None, **decoy)
    assert ANSWER in done.stdout + done.stderr
