"""Runs the recipes of docs/pipelines.md and docs/python.md, as written, against a real server."""

import re
import zipfile
from functools import partial
from xml.etree import ElementTree

from recipes import ON_13_5, recipe
from support import CUDA, TOOLS, images, run
from wheels import debug_wheel, pip_install


def shell(heading, server, project, **options):
    return run("sh", "-c", recipe(heading), cwd=project, GPUFLEET_SERVER=server.url, no_proxy="127.0.0.1", **options)


def assert_stops_on_an_uncovered_node(heading, server, project):
    server.add_kepler()
    assert "kepler" in shell(heading, server, project, status=1).stderr


def test_curl(server, project):
    shell("curl", server, project, toolkit="12.9")
    assert images(project / "kernel.o", "12.9") == ["compute_120 8.8", "sm_120", "sm_80", "sm_90"]
    server.add_kepler()
    shell("curl", server, project, toolkit="12.9", status=22)


def test_cmake(server, project):
    shell("CMake without the module", server, project)
    assert images(project / "build/libkernel.a", "13.5") == ON_13_5
    shell("Checking what was built", server, project)
    assert_stops_on_an_uncovered_node("CMake without the module", server, project)
    shell("Checking what was built", server, project, status=1)
    (failure,) = ElementTree.parse(project / "gpufleet.xml").findall("*/*[@classname='build/libkernel.a']/failure")
    assert "kepler" in failure.text


def build_extension(tmp_path, project, build):
    """`build` gets more variables, and leaves a wheel in dist. Returns the images of its extension."""
    # The linker wants this name, which NVIDIA's wheel leaves out.
    (tmp_path / "libcudart.so").symlink_to(CUDA["13.5"] / "lib/libcudart.so.13")
    build(LIBRARY_PATH=str(tmp_path))
    with zipfile.ZipFile(next(project.glob("dist/*.whl"))) as wheel:
        extension = wheel.extract(next(name for name in wheel.namelist() if name.endswith(".so")), tmp_path)
    return images(extension, "13.5")


def test_pytorch_extension(server, project, tmp_path):
    assert build_extension(tmp_path, project, partial(shell, "PyTorch extension", server, project)) == ON_13_5
    assert_stops_on_an_uncovered_node("PyTorch extension", server, project)


def test_pytorch_extension_through_the_python_module(server, project, tmp_path):
    pip_install("--target", tmp_path / "installed", debug_wheel())
    (project / "setup.py").write_text(recipe("In a setup.py", "python"))
    (project / "test_fleet.py").write_text(recipe("In a test", "python"))
    settings = {"PYTHONPATH": str(tmp_path / "installed"), "GPUFLEET_SERVER": server.url, "no_proxy": "127.0.0.1"}
    python = partial(run, "python", "-m", cwd=project, **settings)
    build = partial(python, "pip", "wheel", "--no-build-isolation", "--no-deps", "--wheel-dir", "dist", ".")
    assert build_extension(tmp_path, project, build) == ON_13_5
    assert "1 passed" in python("pytest", "test_fleet.py").stdout

    server.add_kepler()
    assert re.search("CheckFailed.*kepler", python("pytest", "test_fleet.py", status=1).stdout, re.DOTALL)
    assert re.search("PlanIncomplete.*kepler", build(status=1).stderr, re.DOTALL)


def test_bazel(server, project, tmp_path):
    settings = ["startup --batch", f"startup --output_user_root={tmp_path}/bazel", "common --noenable_bzlmod"]
    (project / ".bazelrc").write_text("\n".join(settings))
    shell("Bazel", server, project, JAVA_HOME=str(TOOLS / "ci/lib/jvm"), CONDA_PREFIX=str(TOOLS / "ci"))
    expected = "compute_80:sm_80;compute_90:sm_90;compute_120:sm_120,compute_120"
    assert (project / "bazel-bin/archs.txt").read_text() == expected
    assert_stops_on_an_uncovered_node("Bazel", server, project)


def test_gitlab_ci(server, project, tmp_path):
    (project / ".gitlab-ci.yml").write_text(recipe("GitLab CI"))
    run("git", "init", cwd=project)
    run("git", "add", ".", cwd=project)
    runner = [TOOLS / "gitlab/node_modules/.bin/gitlab-ci-local", "--variable", f"GPUFLEET_SERVER={server.url}"]
    run(*runner, cwd=project, HOME=str(tmp_path))
    assert images(project / "build/libkernel.a", "13.5") == ON_13_5
    server.add_kepler()
    failed = run(*runner, cwd=project, HOME=str(tmp_path), status=1)
    assert "kepler" in failed.stdout + failed.stderr


def test_lock_files(server, project):
    assert shell("Lock files", server, project).stdout.endswith("80-real;90-real;120-real;120-virtual\n")
