"""A real server for each test that asks for one."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def binaries():
    return Path(__file__).resolve().parents[1] / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"


def servers(binaries):
    """Yields a function that starts one with these flags, and returns its URL."""
    with contextlib.ExitStack() as stack:

        def start(*flags):
            data = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
            command = [binaries / "gpufleet-server", "--listen", "127.0.0.1:0", "--data-dir", data, *flags]
            process = stack.enter_context(
                subprocess.Popen(command, env={"PATH": os.environ["PATH"]}, stderr=subprocess.PIPE, text=True)
            )
            stack.callback(process.terminate)
            return next(line for line in process.stderr if "listening on" in line).split()[-1]

        yield start


@pytest.fixture
def start_server(binaries):
    yield from servers(binaries)


@pytest.fixture(scope="session")
def start_shared_server(binaries):
    yield from servers(binaries)
