"""The module, as the wheel installs it."""

import importlib
import os
import shutil
from pathlib import Path

import pytest
from wheels import debug_wheel, pip_install

REPOSITORY = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def gpufleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    pip_install("--target", folder, debug_wheel())
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield importlib.import_module("gpufleet")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """A folder outside the checkout, with the example fleet and a library that has only sm_90."""
    shutil.copy(REPOSITORY / "examples/fleet.json", tmp_path)
    shutil.copy(REPOSITORY / "tests/fixtures/built/libhopper.so", tmp_path)
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("GPUFLEET_") and name != "GPUFLEET_WHEELS"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
