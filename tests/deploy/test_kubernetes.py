"""The manifests, on a real API server and controllers. There is no kubelet, so pods are made but not started."""

import json

import pytest
from control_plane import control_plane
from processes import background, eventually, run
from support import CLUSTER_TOOLS, DOCKER, kustomize

NODES = {
    "cpu": {},
    "operator": {"nvidia.com/gpu.present": "true"},
    "google": {"cloud.google.com/gke-accelerator": "nvidia-l4"},
    "instinct": {"feature.node.kubernetes.io/amd-gpu": "true"},
    "guest": {"feature.node.kubernetes.io/amd-vgpu": "true"},
    "windows": {"kubernetes.io/os": "windows"},
}
TAINTS = [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}, {"key": "dedicated", "effect": "NoExecute"}]


@pytest.fixture(scope="module")
def kubectl(folder):
    with control_plane(CLUSTER_TOOLS, folder, "gpufleet") as (call, config):
        objects = [
            {
                "apiVersion": "node.k8s.io/v1",
                "kind": "RuntimeClass",
                "metadata": {"name": "nvidia"},
                "handler": "nvidia",
            }
        ]
        for name, labels in NODES.items():
            metadata = {"name": name, "labels": {"kubernetes.io/os": "linux"} | labels}
            objects.append({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"taints": TAINTS}})
        call("create", "-f", "-", stdin="\n".join(map(json.dumps, objects)))
        controllers = [f"--kubeconfig={config}", "--secure-port=0", "--leader-elect=false"]
        controllers += ["--controllers=daemonset,deployment,replicaset,statefulset,serviceaccount,podgc"]
        with background(CLUSTER_TOOLS / "kube-controller-manager", *controllers):
            yield call


def apply(kubectl, manifests, **options):
    """Pod Security only warns of a workload whose pods it would refuse."""
    return kubectl("apply", "--validate=strict", "--warnings-as-errors", "-k", manifests, **options)


def pods(kubectl, name):
    return json.loads(kubectl("get", "pods", "-o", "json", "-l", f"app.kubernetes.io/name={name}").stdout)["items"]


def agents(kubectl, expected):
    """Each node's pod spec, once the nodes have exactly the pods of the `expected` DaemonSets."""

    def node(pod):
        terms = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        return terms["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]

    def as_expected():
        found = pods(kubectl, "gpufleet-agent")
        placed = [(node(pod), pod["metadata"]["labels"]["gpufleet/nodes"]) for pod in found]
        assert sorted(placed) == sorted(expected.items())
        return {node(pod): pod["spec"] for pod in found}

    return eventually(as_expected)


def test_the_default_is_restricted_and_reaches_every_tainted_linux_node(kubectl):
    apply(kubectl, DOCKER / "kubernetes")
    labels = json.loads(kubectl("get", "namespace", "gpufleet", "-o", "json").stdout)["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
    eventually(lambda: len(pods(kubectl, "gpufleet-server")) == 2)
    eventually(lambda: len(pods(kubectl, "gpufleet-postgres")) == 1)
    specs = agents(kubectl, dict.fromkeys(["cpu", "operator", "google", "instinct", "guest"], "default"))
    (agent,) = specs["cpu"]["containers"]
    (node_id,) = [variable for variable in agent["env"] if variable["name"] == "GPUFLEET_ID"]
    assert node_id["valueFrom"]["fieldRef"]["fieldPath"] == "spec.nodeName"
    assert {*agent["resources"]["limits"], *agent["resources"]["requests"]} == {"cpu", "memory"}

    objects = kustomize()
    assert objects["Deployment", "gpufleet-server"]["spec"]["strategy"] == {"type": "Recreate"}
    assert not any(kind == "Secret" for kind, _ in objects)
    for name in ["gpufleet-server", "gpufleet-postgres"]:
        selector = ",".join(f"{key}={value}" for key, value in objects["Service", name]["spec"]["selector"].items())
        selected = kubectl("get", "pods", "-o", "name", "-l", selector).stdout.split()
        assert selected == [f"pod/{pod['metadata']['name']}" for pod in pods(kubectl, name)]


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [("tolerations:", "toleration:", "unknown field"), ("runAsNonRoot: true", "runAsNonRoot: false", "PodSecurity")],
)
def test_the_api_server_refuses_a_wrong_manifest(kubectl, with_components, right, wrong, complaint):
    manifests = with_components()
    apply(kubectl, manifests)
    run("sed", "-i", f"s/{right}/{wrong}/", manifests / "agent/daemonset.yaml")
    flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    assert complaint in kubectl("apply", *flags, "-k", manifests, status=1).stderr


def test_the_server_can_use_another_postgres(kubectl, with_components):
    manifests = with_components()
    run("sed", "-i", "/- components.postgres/d", manifests / "kustomization.yaml")
    objects = kustomize(manifests)
    (server,) = objects["Deployment", "gpufleet-server"]["spec"]["template"]["spec"]["containers"]
    secret_keys = [variable["valueFrom"]["secretKeyRef"]["key"] for variable in server["env"]]
    assert secret_keys == ["admin-token", "database-url"]
    assert not any("postgres" in name for _, name in objects)
    apply(kubectl, manifests)


def test_each_component_takes_its_own_nodes(kubectl, with_components):
    apply(kubectl, with_components("nvidia-runtime", "gke", "amd"))
    expected = {"cpu": "default", "operator": "nvidia-runtime", "google": "gke", "instinct": "amd", "guest": "amd"}
    specs = agents(kubectl, expected)
    runtimes = {node: spec["runtimeClassName"] for node, spec in specs.items() if "runtimeClassName" in spec}
    assert runtimes == {"operator": "nvidia"}
    containers = {node: spec["containers"][0] for node, spec in specs.items()}
    privileged = {node for node, c in containers.items() if c["securityContext"].get("privileged")}
    assert privileged == {"google", "instinct", "guest"}
    assert all(spec["securityContext"]["runAsNonRoot"] for spec in specs.values())
    assert all(spec["priority"] > 0 and spec["preemptionPolicy"] == "Never" for spec in specs.values())
    ((image, settings),) = {(c["image"], c["envFrom"][0]["configMapRef"]["name"]) for c in containers.values()}
    assert image.startswith("gpufleet-agent:")
    assert "GPUFLEET_SERVER" in kubectl("get", "configmap", settings, "-o", "json").stdout
