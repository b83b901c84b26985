"""A real kube-scheduler binds pods with our affinity to exactly the passing nodes, of seeded random fleets.

Each node gets a pod that can go only there. There is no kubelet, so pods are placed and never started.
"""

import json
import os
import random
import re
import tempfile
from pathlib import Path

import pytest
from control_plane import control_plane
from processes import background, eventually, run

REPOSITORY = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ["GPUFLEET_TOOLS"]) / "kubernetes/bin"
GPUS = ["7.0", "7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "12.0"]
DRIVERS = ["470.57.02", "535.183.01", "550.127.08", "570.124.06", "580.65.05", "580.65.06", "580.178.04"]
REQUIREMENT = "cuda>=12.8 brand=tesla,driver>=535,driver<536 brand=tesla,driver>=550,driver<551"
BUILDS = [
    ["--targets", "sm_80 sm_90", "--toolkit", "12.4"],
    ["--targets", "sm_75 sm_80 compute_80", "--toolkit", "12.8"],
    ["--targets", "sm_80 sm_90 sm_100 sm_120", "--toolkit", "13.2"],
    ["image.json"],
]


@pytest.fixture(scope="module")
def kubectl():
    without_kubelet = "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        control_plane(PROGRAMS, Path(folder), "default", without_kubelet) as (call, config),
        background(PROGRAMS / "kube-scheduler", f"--kubeconfig={config}", "--secure-port=0", "--leader-elect=false"),
    ):
        yield call


def random_node(chance, name, is_plain=False):
    """A node as the fleet knows it, and the labels that GPU feature discovery gives it."""
    gpu, driver = chance.choice(GPUS), chance.choice(DRIVERS)
    arch = chance.choice(["amd64"] * 5 + ["arm64"])
    pool = chance.choice(["a", "b"])
    device = {"capability": gpu, "brand": chance.choice(["tesla", "geforce"])}
    node = {
        "id": name,
        "labels": {"pool": pool},
        "host": {"arch": arch},
        "driver": {"version": driver},
        "devices": [device],
    }
    driver_label, third = chance.choice([("cuda.driver-version", "revision"), ("cuda.driver", "rev")])
    labels = {"kubernetes.io/arch": arch, "pool": pool}
    for stem, version in [("gpu.compute", gpu), (driver_label, driver)]:
        labels |= {
            f"nvidia.com/{stem}.{part}": value
            for part, value in zip(["major", "minor", third], version.split("."), strict=False)
        }
    match None if is_plain else chance.randrange(14):
        case 0:
            node["problems"] = [{"code": "cuda_init_failed", "message": "cuInit failed"}]
        case 1:
            node["labels"]["gpufleet/ignore"] = "true"
        case 2:
            node["devices"].append({"capability": chance.choice(GPUS)})
        case 3:
            del node["driver"]
        case 4:
            node["devices"] = chance.choice([[], [{"capability": "gfx942"}]])
            labels = {"kubernetes.io/arch": arch, "pool": pool}
    return node, labels


def bound_nodes(kubectl, labels_by_node, affinity):
    room = {"cpu": "8", "memory": "8Gi", "pods": "10"}
    objects = []
    for name, labels in labels_by_node.items():
        metadata = {"name": name, "labels": labels | {"only": name}}
        objects.append({"kind": "Node", "metadata": metadata, "status": {"capacity": room, "allocatable": room}})
    for name in labels_by_node:
        spec = {"affinity": affinity, "nodeSelector": {"only": name}, "containers": [{"name": "job", "image": "job"}]}
        objects.append({"kind": "Pod", "metadata": {"name": name}, "spec": spec})

    def create(kind):
        items = [{"apiVersion": "v1"} | item for item in objects if item["kind"] == kind]
        kubectl("create", "--validate=strict", "-f", "-", stdin="\n".join(map(json.dumps, items)))

    def decided():
        pods = json.loads(kubectl("get", "pods", "-o", "json").stdout)["items"]
        own = [pod for pod in pods if pod["metadata"]["name"] in labels_by_node]
        # A refusal counts only if the scheduler had seen every node.
        refusals = [
            pod["status"].get("conditions", [{}])[0].get("message", "") for pod in own if "nodeName" not in pod["spec"]
        ]
        return all(f"0/{len(labels_by_node)} nodes" in refusal for refusal in refusals) and own

    try:
        create("Node")
        create("Pod")
        return {pod["spec"]["nodeName"] for pod in eventually(decided) if "nodeName" in pod["spec"]}
    finally:
        kubectl("delete", "--raw", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0")
        kubectl("delete", "--raw", "/api/v1/nodes")


@pytest.fixture
def gpufleet(binaries, tmp_path):
    code = [{"images": [{"target": f"sm_{gpu}", "toolkit": "12.8"} for gpu in [70, 80, 90, 100]]}]
    platform = {"host_arch": "x86_64", "root": "image", "variables": {"NVIDIA_REQUIRE_CUDA": REQUIREMENT}}
    kernels = {"name": "image/opt/kernels.so", "host_arch": "x86_64", "fatbins": code}
    (tmp_path / "image.json").write_text(
        json.dumps({"images": [{"name": "image", "platforms": [platform]}], "binaries": [kernels]})
    )

    def call(nodes, *words):
        (tmp_path / "fleet.json").write_text(json.dumps({"nodes": nodes}))
        return run(binaries / "gpufleet", *words, "--inventory", "fleet.json", cwd=tmp_path, status=None).stdout

    return call


def passing(gpufleet, nodes, build):
    """By `check`, which knows nothing of placement."""
    named = [node | {"labels": node["labels"] | {"name": node["id"]}} for node in nodes]
    pools = json.loads(gpufleet(named, "check", *build, "--by", "name", "--json"))["pools"]
    return {pool["value"] for pool in pools if pool["runs"]}


def random_fleet(seed, count, is_plain=False):
    chance = random.Random(seed)
    pairs = [
        random_node(chance, f"{'later' if is_plain else 'node'}-{seed}-{number}", is_plain) for number in range(count)
    ]
    return [node for node, _ in pairs], {node["id"]: labels for node, labels in pairs}


@pytest.mark.parametrize("seed", range(8))
def test_pods_are_bound_to_exactly_the_passing_nodes_also_those_that_arrive_later(kubectl, gpufleet, seed):
    build = BUILDS[seed % len(BUILDS)]
    nodes, labels = random_fleet(seed, 40)
    affinity = json.loads(gpufleet(nodes, "place", *build, "--format", "k8s-affinity"))
    later_nodes, later_labels = random_fleet(100 + seed, 20, is_plain=True)
    bound = bound_nodes(kubectl, labels | later_labels, affinity)

    assert set() < bound & set(labels) == passing(gpufleet, nodes, build) < set(labels)
    # Labels show no brand, so a node that passes only by its brand is not admitted unseen.
    for node in later_nodes:
        node["devices"][0]["brand"] = "geforce"
    assert bound & set(later_labels) == passing(gpufleet, later_nodes, build)


@pytest.mark.parametrize(
    "flags", [["--selector", "pool=a"], ["--affinity", "own.json"], ["--by-name", "--affinity", "own.json"]]
)
def test_a_selector_or_the_pods_own_affinity_narrows_it(kubectl, gpufleet, tmp_path, flags):
    in_pools = [{"matchExpressions": [{"key": "pool", "operator": "In", "values": [pool]}]} for pool in "ac"]
    required = {"nodeSelectorTerms": [*in_pools, {}]}
    (tmp_path / "own.json").write_text(
        json.dumps({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}})
    )
    nodes, labels = random_fleet(200 + len("".join(flags)), 40)
    affinity = json.loads(gpufleet(nodes, "place", *BUILDS[0], "--format", "k8s-affinity", *flags))
    everywhere = passing(gpufleet, nodes, BUILDS[0])
    assert (
        set()
        < bound_nodes(kubectl, labels, affinity)
        == {name for name in everywhere if labels[name]["pool"] == "a"}
        < everywhere
    )


def test_the_manuals_recipe_keeps_the_jobs_own_affinity(kubectl, start_server, binaries, tmp_path):
    manual = (REPOSITORY / "docs/placement.md").read_text()
    recipe = next(block for block in re.findall(r"```sh\n(.*?)```", manual, re.DOTALL) if "kubectl" in block)
    in_pool = {"key": "pool", "operator": "In", "values": ["train"]}
    required = {"nodeSelectorTerms": [{"matchExpressions": [in_pool]}]}
    pod = {"restartPolicy": "Never", "containers": [{"name": "job", "image": "job"}]}
    pod["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": {"template": {"spec": pod}}}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    (tmp_path / "kubeconfig").write_text(kubectl("config", "view", "--raw").stdout)
    settings = {
        "PATH": f"{binaries}:{PROGRAMS}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "KUBECONFIG": "kubeconfig",
    }
    prepare = f"gpufleet import {REPOSITORY}/examples/fleet.json\n"
    prepare += "gpufleet artifacts add trainer:1.4 --targets sm_90 --toolkit 12.8"
    run("sh", "-ec", f"{prepare}\n{recipe}", cwd=tmp_path, GPUFLEET_SERVER=start_server(), **settings)

    stored = json.loads(kubectl("get", "job", "job", "-o", "json").stdout)["spec"]["template"]["spec"]["affinity"]
    terms = stored["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert terms and all(term["matchExpressions"][0] == in_pool and len(term["matchExpressions"]) > 1 for term in terms)
