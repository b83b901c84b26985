"""Where things are, and the files and requests that several tests make."""

import json
import os
import tomllib
import urllib.request
from pathlib import Path

import yaml
from processes import run

REPOSITORY = Path(__file__).resolve().parents[2]
DIST = REPOSITORY / "dist"
DOCKER = REPOSITORY / "docker"
PACKAGING = REPOSITORY / "packaging"
TOOLS = Path(os.environ["GPUFLEET_TOOLS"])
CLUSTER_TOOLS = TOOLS / "kubernetes/bin"
VERSION = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]["version"]
PROGRAMS = ["gpufleet", "gpufleet-agent", "gpufleet-server"]
ADMIN = "admin-token-of-the-tests"
DRIVER = "550.54.15"


def get(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(urllib.request.Request(url, headers=headers), timeout=10) as response:
        return json.load(response)


def deb(program):
    return DIST / f"{program}_{VERSION.replace('-', '~', 1)}_amd64.deb"


def rpm(program):
    return DIST / f"{program}-{VERSION.replace('-', '~', 1)}-1.x86_64.rpm"


def tarball(program):
    return DIST / f"{program}-{VERSION}-x86_64-linux.tar.gz"


def wheel():
    (file,) = DIST.glob("gpufleet-*-py3-none-manylinux_2_28_x86_64.whl")
    return file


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
