"""Where things are, and how to run them and wait for them."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
import tomllib
import urllib.request
from pathlib import Path

import yaml

REPOSITORY = Path(__file__).resolve().parents[2]
DIST = REPOSITORY / "dist"
DOCKER = REPOSITORY / "docker"
PACKAGING = REPOSITORY / "packaging"
TOOLS = Path(os.environ["GPUFLEET_TOOLS"])
CLUSTER_TOOLS = TOOLS / "cluster/bin"
VERSION = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]["version"]
PROGRAMS = ["gpufleet", "gpufleet-agent", "gpufleet-server"]
ADMIN = "admin-token-of-the-tests"
DRIVER = "550.54.15"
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


def get(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(urllib.request.Request(url, headers=headers), timeout=10) as response:
        return json.load(response)


def deb(program):
    return DIST / f"{program}_{VERSION.replace('-', '~', 1)}_amd64.deb"


def codes(node):
    return [problem["code"] for problem in node.get("problems", [])]


def kustomize(folder=DOCKER / "kubernetes"):
    """The objects, by kind and name."""
    documents = yaml.safe_load_all(run(CLUSTER_TOOLS / "kubectl", "kustomize", folder).stdout)
    return {(document["kind"], document["metadata"]["name"]): document for document in documents}


def fake_driver(folder, *more):
    """A libcuda and an NVML of two GPUs, of capabilities 8.0 and 8.9. `more` goes into libcuda."""
    fakes = REPOSITORY / "tests/fixtures/fakes"
    libcuda = f"libcuda.so.{DRIVER}"
    folder.mkdir(parents=True, exist_ok=True)
    compile_to = ["cc", "-shared", "-fPIC", "-o"]
    run(*compile_to, folder / libcuda, "-Wl,-soname,libcuda.so.1", "-DINIT=0", "-DISA=4", fakes / "cuda.c", *more)
    run(*compile_to, folder / "libnvidia-ml.so.1", "-DGPUS=2", fakes / "nvml.c")
    (folder / "libcuda.so.1").symlink_to(libcuda)


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
