"""The fixtures of the recipes' tests."""

import shutil

import pytest
from recipes import Server
from support import PROJECT, inventory


@pytest.fixture
def server(start_server):
    server = Server(start_server())
    server.load(inventory("8.0 9.0 12.0"))
    return server


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(PROJECT, tmp_path / "project")
