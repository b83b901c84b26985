"""The options and fixtures that several files share."""

import shutil
import tempfile
from pathlib import Path

import pytest
from processes import run
from support import DOCKER


def pytest_addoption(parser):
    parser.addoption("--from-source", action="store_true", help="also compile the programs inside the images")


@pytest.fixture(scope="module")
def folder():
    """Unlike pytest's own, other users can enter it."""
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="gpufleet-deploy.") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture
def with_components(tmp_path):
    """Copies the manifests, with these components turned on as a user would."""

    def copy(*names):
        manifests = shutil.copytree(DOCKER / "kubernetes", tmp_path / "kubernetes")
        for name in names:
            run("sed", "-i", f"s|# - components/{name}$|- components/{name}|", manifests / "kustomization.yaml")
        return manifests

    return copy
