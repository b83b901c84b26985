"""Installs the command's wheel as a user does: outside the checkout, with no index and no Rust."""

import os
import shutil
import sys
from pathlib import Path

from processes import run

PIP_INSTALL = ["-m", "pip", "install", "--quiet", "--no-index"]
FOLDERS_WITHOUT_RUST = [
    folder
    for folder in os.environ["PATH"].split(os.pathsep)
    if not any(shutil.which(program, path=folder) for program in ["cargo", "rustc", "gpufleet"])
]


def path_without_rust(*first):
    return os.pathsep.join([*map(str, first), *FOLDERS_WITHOUT_RUST])


def debug_wheel():
    """The one of `build_test_wheel`, in scripts/lib/wheel.sh."""
    (wheel,) = Path(os.environ["GPUFLEET_WHEELS"]).glob("*.whl")
    return wheel


def pip_install(*arguments, python=sys.executable, **variables):
    run(python, *PIP_INSTALL, *arguments, PATH=path_without_rust(), **variables)


def install_in_venv(wheel, folder):
    """Returns the environment's `bin`."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    install = ["-m", "pip", "--python", folder / "bin/python", *PIP_INSTALL[2:]]
    run(sys.executable, *install, wheel, PATH=path_without_rust())
    return folder / "bin"
