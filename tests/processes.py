"""Runs programs, and waits for them."""

import contextlib
import os
import signal
import socket
import subprocess
import time

INHERITED = {k: v for k, v in os.environ.items() if not k.startswith(("GPUFLEET_", "DATABASE_URL", "PG", "POSTGRES"))}


def run(*command, status=0, stdin="", cwd=None, user=None, timeout=600, **variables):
    done = subprocess.run(
        [str(word) for word in command],
        env=INHERITED | variables,
        input=stdin,
        cwd=cwd,
        user=user,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert status is None or done.returncode == status, f"{command}:\n{done.stdout}\n{done.stderr}"
    return done


@contextlib.contextmanager
def background(*command, stop=signal.SIGTERM, **options):
    """Its output goes to pytest, which shows it if a test fails."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, env=INHERITED, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(stop)
            try:
                process.wait(60)
            finally:
                process.kill()


def eventually(check, seconds=120):
    """The first true value of `check`, which may meanwhile fail to connect or to assert."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            value = check()
            assert value
            return value
        except (AssertionError, OSError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.3)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
