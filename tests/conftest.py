"""A real server for each test that asks for one."""

import contextlib
import subprocess
import tempfile

import pytest
from support import BINARIES, environment


@pytest.fixture
def start_server():
    """Starts it with these flags, and returns its URL."""
    with contextlib.ExitStack() as stack:

        def start(*flags):
            data = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
            command = [BINARIES / "gpufleet-server", "--listen", "127.0.0.1:0", "--data-dir", data, *flags]
            process = stack.enter_context(
                subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True)
            )
            stack.callback(process.terminate)
            return next(line for line in process.stderr if "listening on" in line).split()[-1]

        yield start
