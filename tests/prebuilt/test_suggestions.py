"""What `gpufleet suggest` names is installed with its own shell line, and must then pass `gpufleet check`."""

import json
import os
import shutil
from pathlib import Path

import pytest
from processes import run

TOOLS = Path(os.environ["GPUFLEET_TOOLS"])
HEADER = "host,gpu,count,driver,arch\n"
FLEETS = {
    "hopper": "h100,H100,8,580.178.04,x86_64",
    "volta_and_rtx_5090": "v100,V100,4,570.86.15,x86_64\nrtx,RTX 5090,1,570.86.15,x86_64",
    "old_drivers_and_b200": "v100,V100,4,535.183.01,x86_64\nl4,L4,1,550.54.15,x86_64\nb200,B200,8,570.86.15,x86_64",
    "turing_to_b300": "t4,T4,1,580.178.04,x86_64\nl40,L40S,4,595.45.04,x86_64\nb300,B300,8,580.178.04,x86_64",
    "arm": "gh200,GH200,1,580.178.04,aarch64\ngb200,GB200,4,580.178.04,aarch64",
    "pascal_and_b200": "p100,P100,4,580.178.04,x86_64\nb200,B200,8,580.178.04,x86_64",
    "pascal_and_a100": "p100,P100,4,580.178.04,x86_64\na100,A100,8,580.178.04,x86_64",
    "ampere_on_535": "a100,A100,8,535.183.01,x86_64",
}


@pytest.fixture(scope="session")
def install(tmp_path_factory, binaries):
    """Gives the description of what a shell line installs. Only that is kept, since an environment has 5 GB."""
    descriptions = {}

    def description_of(line):
        if line not in descriptions:
            folder = tmp_path_factory.mktemp("environment")
            environment = folder / "venv"
            run(TOOLS / "prebuilt-python/bin/python", "-m", "venv", environment)
            path = f"{environment}/bin:{TOOLS}/prebuilt/bin:{os.environ['PATH']}"
            settings = {"UV_NO_CACHE": "1", "PIP_NO_CACHE_DIR": "1", "PIP_NO_COMPILE": "0"}
            run("sh", "-c", line, PATH=path, VIRTUAL_ENV=str(environment), timeout=1800, **settings)
            descriptions[line] = folder / "description.json"
            descriptions[line].write_text(run(binaries / "gpufleet", "inspect", "--json", environment).stdout)
            shutil.rmtree(environment)
        return descriptions[line]

    return description_of


@pytest.fixture
def gpufleet(binaries, tmp_path):
    def answer(fleet, *arguments, status=0):
        inventory = tmp_path / "fleet.csv"
        inventory.write_text(HEADER + FLEETS[fleet])
        done = run(binaries / "gpufleet", *arguments, "--inventory", inventory, "--json", status=status)
        return json.loads(done.stdout)

    return answer


@pytest.mark.parametrize("package", ["torch", "jax"])
@pytest.mark.parametrize("fleet", FLEETS)
def test_each_suggested_build_passes_on_its_nodes(fleet, package, gpufleet, install):
    builds = gpufleet(fleet, "suggest", package)["builds"]
    reachable = [build for build in builds if not build["index_url"] or os.environ.get("WITH_PYTORCH_INDEX")]
    for build in reachable:
        platform = " --python-platform aarch64-manylinux_2_39" if fleet == "arm" else ""
        description = install(build["uv"] + platform)
        check = gpufleet(fleet, "check", description, "--selector", f"id in ({','.join(build['nodes']['sample'])})")
        assert check["runs_on"]["sample"] == build["nodes"]["sample"]
    if reachable != builds:
        pytest.skip("a build is on PyTorch's own index, which needs WITH_PYTORCH_INDEX=1")


def test_the_fix_of_a_failing_check_installs_with_pip_and_passes(gpufleet, install):
    for_another_fleet = gpufleet("hopper", "suggest", "jax")["builds"][0]["uv"]
    failure = gpufleet("volta_and_rtx_5090", "check", install(for_another_fleet), status=1)
    (line,) = {cause["fix"].split("`")[1] for cause in failure["causes"] if "`" in (cause["fix"] or "")}
    assert line == gpufleet("volta_and_rtx_5090", "suggest", "jax")["builds"][0]["pip"]
    assert gpufleet("volta_and_rtx_5090", "check", install(line))["runs_on"]["count"] == 2
