"""A Debian that systemd boots in a container, with no network but loopback."""

import contextlib
import json
import subprocess
from pathlib import Path

from processes import background, eventually, run
from support import ADMIN, REPOSITORY, TOOLS, fake_driver, write

AGENT = "gpufleet-agent.service"
SERVER = "gpufleet-server.service"
ADDRESS = "127.0.0.1:18750"
NSPAWN = ["systemd-nspawn", "--quiet", "--register=no", "--link-journal=no"]
# Without a systemd of this machine's own, nothing can make a unit for the container.
NSPAWN += [] if Path("/run/systemd/system").exists() else ["--keep-unit"]


class Machine:
    def __init__(self, root, init):
        self.root = root
        self.init = init

    def __call__(self, line, status=0):
        clean = ["env", "-i", "PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive"]
        done = run("nsenter", "--all", "--target", self.init, *clean, "sh", "-ec", f"exec 2>&1; {line}", status=status)
        return done.stdout.strip()

    def ask(self, words):
        return self(f"gpufleet --server {ADDRESS} --token {ADMIN} {words}")

    def node(self):
        return json.loads(self.ask("nodes show n --json"))

    def show(self, unit, name):
        return self(f"systemctl show --value --property={name} {unit}")

    def configure(self, name, **variables):
        with (self.root / f"etc/gpufleet/{name}.env").open("a") as file:
            file.writelines(f"{key}={value}\n" for key, value in variables.items())

    def enable_services(self):
        """As docs/deploy.md says, after the packages are installed."""
        assert self(f"systemctl is-active {SERVER} {AGENT}", status=None).split() == ["inactive"] * 2
        self.configure("server", GPUFLEET_LISTEN=ADDRESS, GPUFLEET_ADMIN_TOKEN=ADMIN)
        self(f"systemctl enable --now {SERVER}")
        token = eventually(lambda: self.ask("token create --role enrol"))
        self.configure("agent", GPUFLEET_SERVER=ADDRESS, GPUFLEET_TOKEN=token, GPUFLEET_ID="n")
        self.configure("agent", GPUFLEET_SEARCH="/home", GPUFLEET_SELFTEST="true", GPUFLEET_INTERVAL="1s")
        self(f"systemctl enable --now {AGENT}")
        eventually(self.node)

    def service_processes(self):
        return {self.show(unit, "MainPID") for unit in [AGENT, SERVER]}


def add_gpus(root):
    """A driver whose device file only root can make, and a library in someone's home."""
    fake_driver(root / "usr/lib/x86_64-linux-gnu", Path(__file__).with_name("needs.c"))
    write(root / "usr/bin/nvidia-modprobe", "#!/bin/sh\nmknod -m 666 /dev/nvidia-uvm c 1 3\n", 0o755)
    library = root / "home/someone/env/lib/libnccl.so.2"
    library.parent.mkdir(parents=True)
    run("cc", "-shared", "-fPIC", "-DNCCL=23207", "-o", library, REPOSITORY / "tests/fixtures/fakes/library.c")


@contextlib.contextmanager
def booted(folder, *packages):
    root = folder / "root"
    run("cp", "-a", TOOLS / "debian", root)
    names = " ".join(["systemd", "postgresql", *packages])
    install = f"apt-get update -qq && apt-get install -y -qq --no-install-recommends {names}"
    resolver = ["--resolv-conf=bind-host", "--bind-ro=/etc/hosts"]
    run(*NSPAWN, *resolver, "--pipe", "-D", root, "-E", "DEBIAN_FRONTEND=noninteractive", "sh", "-c", install)
    add_gpus(root)
    boot = ["--private-network", "--console=passive", "--boot", "-D", root, "systemd.mask=postgresql.service"]
    with background(*NSPAWN, *boot, stdout=subprocess.DEVNULL) as nspawn:
        init = eventually(lambda: run("pgrep", "--parent", nspawn.pid, "--exact", "systemd").stdout.strip())
        machine = Machine(root, init)
        eventually(lambda: machine("systemctl is-active multi-user.target"))
        yield machine
