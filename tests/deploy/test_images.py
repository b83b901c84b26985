"""The images, built by buildah on a base from debootstrap, and run with the settings that the manifests give them."""

import json
import shutil
import signal
from pathlib import Path

import pytest
from processes import background, eventually, free_port, run
from support import ADMIN, DOCKER, DRIVER, REPOSITORY, TOOLS, VERSION, codes, fake_driver, get, kustomize, write

PASSWORD = "p@ss/word"


class Buildah:
    def __init__(self, folder):
        self.command = ["buildah", "--root", folder / "images", "--runroot", folder / "run", "--storage-driver", "vfs"]

    def __call__(self, *words, **options):
        return run(*self.command, *words, **options).stdout.strip()

    def build(self, target, tag, *flags):
        flags = ["--isolation=chroot", "--pull-never", "--build-arg=BASE_IMAGE=base", *flags]
        self("build", *flags, "-f", DOCKER / "Dockerfile", "--target", target, "--tag", tag, REPOSITORY, timeout=3600)

    def start(self, image):
        return self("from", "--pull-never", image)

    def running(self, container, *command, flags=(), **variables):
        """The command line that runs `command` as the image's user."""
        settings = [f"--env={name}={value}" for name, value in variables.items()]
        return [*self.command, "run", "--isolation=chroot", *flags, *settings, container, "--", *command]

    def config(self, image):
        return json.loads(self("inspect", "--type=image", image))["OCIv1"]["config"]

    def main(self, image, *arguments, **options):
        """The command line that a runtime would give the image."""
        config = self.config(image)
        return self.running(self.start(image), *config["Entrypoint"], *config.get("Cmd", []), *arguments, **options)


def make_rust_image(buildah):
    """What Rust's slim image is: Debian, gcc and a toolchain. It trusts what this machine does."""
    container = buildah.start("base")
    install = "apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates gcc libc6-dev"
    run(*buildah.running(container, "sh", "-c", install))
    toolchain = Path(run("rustc", "--print", "sysroot").stdout.strip())
    for part in ["bin", "lib"]:
        buildah("copy", container, toolchain / part, f"/usr/local/{part}")
    buildah("copy", container, "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/certs/")
    # The recipe is under test, and not the optimizer, which takes most of the time.
    buildah("config", "--env=CARGO_PROFILE_RELEASE_OPT_LEVEL=0", "--env=CARGO_PROFILE_RELEASE_LTO=off", container)
    buildah("commit", "--rm", container, "rust")


@pytest.fixture(scope="module")
def buildah(folder):
    buildah = Buildah(folder)
    container = buildah("from", "scratch")
    buildah("copy", container, TOOLS / "debian", "/")
    buildah("config", "--env=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
    buildah("commit", "--rm", container, "base")
    for target in ["server", "agent"]:
        buildah.build(target, target, "--build-arg=BINARIES=release")
    return buildah


@pytest.fixture(scope="module")
def postgres(folder):
    """The address of one that asks for the password, as the image `postgres` does."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    data = folder / "postgres"
    port = free_port()
    write(folder / "password", PASSWORD)
    data.mkdir()
    shutil.chown(data, "nobody")
    as_nobody = {"user": "nobody", "cwd": folder}
    run(programs / "initdb", "-U", "gpufleet", "-A", "scram-sha-256", "--pwfile=password", data, **as_nobody)
    address = ["-h", "127.0.0.1", "-p", port]
    with background(programs / "postgres", "-D", data, *address, "-k", "", stop=signal.SIGINT, **as_nobody):
        eventually(lambda: run(programs / "createdb", *address, "-U", "gpufleet", "gpufleet", PGPASSWORD=PASSWORD))
        yield f"127.0.0.1:{port}"


def container_of(objects, kind, name):
    (container,) = objects[kind, name]["spec"]["template"]["spec"]["containers"]
    return container


def settings(objects, container, references):
    """A container's variables, as a kubelet would work them out from these secrets' keys and fields."""
    config_map = container["envFrom"][0]["configMapRef"]["name"]
    variables = dict(objects["ConfigMap", config_map]["data"])
    for variable in container["env"]:
        source = variable.get("valueFrom", {})
        reference = source.get("secretKeyRef", {}).get("key") or source.get("fieldRef", {}).get("fieldPath")
        variables[variable["name"]] = references[reference] if reference else variable["value"]
    return variables


@pytest.fixture(scope="module")
def server(buildah, postgres):
    objects = kustomize()
    address = f"127.0.0.1:{free_port()}"
    container = container_of(objects, "Deployment", "gpufleet-server")
    variables = settings(objects, container, {"admin-token": ADMIN, "postgres-password": PASSWORD})
    variables["DATABASE_URL"] = variables["DATABASE_URL"].replace("@gpufleet-postgres/", f"@{postgres}/")
    with background(*buildah.main("server", GPUFLEET_LISTEN=address, **variables)):
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"]:
            eventually(lambda probe=probe: get(f"http://{address}{container[probe]['httpGet']['path']}"))
        yield f"http://{address}"


@pytest.fixture(scope="module")
def enrol_token(buildah, server):
    create = ["gpufleet", "token", "create", "--role", "enrol", "--server", server]
    return run(*buildah.running(buildah.start("server"), *create, GPUFLEET_ADMIN_TOKEN=ADMIN)).stdout.strip()


@pytest.mark.parametrize(("image", "most_mib"), [("server", 48), ("agent", 16)])
def test_an_image_is_not_roots_and_adds_little_to_its_base(buildah, image, most_mib):
    def mib(container):
        return int(run("du", "-sm", "--apparent-size", buildah("mount", container)).stdout.split()[0])

    container = buildah.start(image)
    check = "test -s /etc/ssl/certs/ca-certificates.crt && id -u"
    assert run(*buildah.running(container, "sh", "-c", check)).stdout == "65532\n"
    assert mib(container) - mib(buildah.start("base")) <= most_mib


def test_neither_image_starts_without_its_settings(buildah):
    assert "set GPUFLEET_ADMIN_TOKEN" in run(*buildah.main("server"), status=2).stderr
    assert "GPUFLEET_ID" in run(*buildah.main("agent", "--server", "127.0.0.1:1"), status=2).stderr


def test_the_agents_image_reports_to_the_servers(buildah, server, enrol_token):
    objects = kustomize()
    container = container_of(objects, "DaemonSet", "gpufleet-agent")
    variables = settings(objects, container, {"spec.nodeName": "real.internal", "enrol-token": enrol_token})
    once = buildah.main("agent", "--once", **variables | {"GPUFLEET_SERVER": server})
    assert "enrolled real.internal" in run(*once).stderr
    assert run(*once).stderr == "", "the key and the receipt were kept"
    node = get(f"{server}/nodes/real.internal", ADMIN)
    assert sorted(node["host"]) == ["agent_version", "arch", "kernel"]
    assert "libraries" not in node


def test_pods_follow_each_other_on_a_gpu_node(buildah, server, enrol_token, folder, with_components):
    host = folder / "host"
    write(host / "proc/driver/nvidia/version", f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {DRIVER}  Sun")
    for bus, byte in [(1, "a0"), (2, "a1")]:
        uuid = "-".join(byte * count for count in [4, 2, 2, 2, 6])
        write(host / f"proc/driver/nvidia/gpus/0000:0{bus}:00.0/information", f"GPU UUID: \t GPU-{uuid}\n")
    fake_driver(folder / "driver/lib64")
    objects = kustomize(with_components("gke"))

    def pod(name, *volumes):
        references = {"spec.nodeName": "gpu", "enrol-token": enrol_token}
        variables = settings(objects, container_of(objects, "DaemonSet", name), references)
        flags = [f"--volume={volume}:ro" for volume in [f"{host}:/host", *volumes]]
        command = buildah.main(
            "agent", "--once", "--host-root=/host", flags=flags, **variables | {"GPUFLEET_SERVER": server}
        )
        assert "enrolled gpu" in run(*command).stderr
        node = get(f"{server}/nodes/gpu", ADMIN)
        assert node["driver"]["version"] == DRIVER
        assert "libraries" not in node
        return codes(node), [gpu.get("capability") for gpu in node["devices"]]

    assert pod("gpufleet-agent") == (["partial_view"], [None, None])
    # NVIDIA's runtime puts the driver in one of the loader's default folders.
    (folder / "driver/lib64/ld-linux-x86-64.so.2").symlink_to("/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2")
    assert pod("gpufleet-agent", f"{folder}/driver/lib64:/usr/lib64") == ([], ["8.0", "8.9"])
    assert pod("gpufleet-agent") == (["partial_view"], ["8.0", "8.9"])
    mounts = container_of(objects, "DaemonSet", "gpufleet-agent-gke")["volumeMounts"]
    (place,) = [mount["mountPath"] for mount in mounts if mount["name"] == "driver"]
    assert pod("gpufleet-agent-gke", f"{folder}/driver:{place}") == ([], ["8.0", "8.9"])


def test_the_images_can_be_compiled_from_the_checkout(buildah, pytestconfig):
    if not pytestconfig.getoption("--from-source"):
        pytest.skip("it takes minutes; give --from-source")
    make_rust_image(buildah)
    for target in ["server", "agent"]:
        # With layers, the second image reuses the first one's compilation.
        buildah.build(target, "compiled", "--layers", "--build-arg=RUST_IMAGE=rust")
        version = run(*buildah.running(buildah.start("compiled"), f"gpufleet-{target}", "--version")).stdout
        assert version == f"gpufleet-{target} {VERSION}\n"
