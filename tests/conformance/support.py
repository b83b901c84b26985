"""The tools, the fleets to plan for, and what a built file holds."""

import functools
import json
import os
import random
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PROJECT = Path(__file__).with_name("project")
TOOLS = Path(os.environ["GPUFLEET_TOOLS"])
BINARIES = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
CUDA = {"12.9": TOOLS / "cuda12", "13.5": next(TOOLS.glob("cuda13/lib/*/site-packages/nvidia/cu13"))}


def environment(toolkit="13.5", **variables):
    folders = [BINARIES, CUDA[toolkit] / "bin", TOOLS / "python/bin", TOOLS / "llvm/bin", TOOLS / "ci/bin"]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GPUFLEET_", "CUDA", "DATABASE_URL"))}
    path = ":".join([*map(str, folders), os.environ["PATH"]])
    # NVIDIA's wheels keep their libraries in lib, where nvcc looks in lib64.
    return inherited | {"PATH": path, "LIBRARY_PATH": str(CUDA[toolkit] / "lib")} | variables


def run(*command, toolkit="13.5", cwd=None, stdin=None, status=0, **variables):
    done = subprocess.run(
        [str(word) for word in command],
        env=environment(toolkit, **variables),
        cwd=cwd,
        input=stdin or "",
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert status is None or done.returncode == status, f"{command}:\n{done.stdout}\n{done.stderr}"
    return done


def inventory(capabilities, driver="620.10"):
    nodes = [
        {"id": f"n{index}", "driver": {"version": driver}, "devices": [{"capability": capability}]}
        for index, capability in enumerate(capabilities.split())
    ]
    return json.dumps({"nodes": nodes})


@dataclass(frozen=True)
class Case:
    toolkit: str
    capabilities: str
    flags: str = ""
    driver: str = "620.10"

    def __str__(self):
        return f"{self.toolkit} {self.capabilities} {self.flags}".strip()

    def ask(self, *flags, status=0):
        flags = ["--toolkit", self.toolkit, "--allow-incomplete", *self.flags.split(), *flags]
        fleet = inventory(self.capabilities, self.driver)
        return run("gpufleet", "targets", "--inventory", "-", *flags, stdin=fleet, status=status)

    def value(self, output_format, *flags):
        return self.ask("--format", output_format, *flags).stdout.strip()

    def build(self, *flags):
        (build,) = json.loads(self.ask("--json", *flags).stdout)["builds"]
        return build


@functools.cache
def cases():
    """Every target of both toolkits under each kind of features, then seeded random fleets."""
    desktop = {"12.9": "5.0 5.2 6.0 6.1 7.0 7.5 8.0 8.6 8.9 9.0 10.0 10.3 12.0 12.1"}
    desktop["13.5"] = "7.5 8.0 8.6 8.9 9.0 10.0 10.3 10.7 12.0 12.1"
    tegra = {"12.9": "5.3 6.2 7.2 8.7 10.1", "13.5": "8.7 8.8 11.0"}
    found = []
    rng = random.Random(1)
    for toolkit, driver in [("12.9", "575.57.08"), ("13.5", "620.10")]:
        for capabilities in [desktop[toolkit], tegra[toolkit]]:
            found += [Case(toolkit, capabilities, f"--features {f}", driver) for f in ["baseline", "family", "arch"]]
        found.append(Case(toolkit, "10.0 10.3 12.0 12.1", "--features family --coverage minimal --ptx highest", driver))
        found.append(Case(toolkit, "13.0", "", driver))
        for _ in range(12):
            capabilities = rng.sample([*desktop[toolkit].split(), "10.9", "13.0"], rng.randint(2, 4))
            flags = [
                f"--features {rng.choice(['baseline', 'baseline', 'family', 'arch'])}",
                f"--coverage {rng.choice(['native', 'minimal'])}",
                f"--ptx {rng.choice(['highest', 'lowest', 'none'])}",
            ]
            found.append(Case(toolkit, " ".join(["8.0", *capabilities]), " ".join(flags), driver))
    return found


def planned(build):
    return sorted(build["targets"] + [f"{ptx['target']} {ptx['isa']}" for ptx in build["ptx"]])


def images(file, toolkit):
    """What cuobjdump finds, in the spelling of `planned`. Only its full dump shows the suffix f."""
    dump = run("cuobjdump", "--all-fatbin", file, toolkit=toolkit).stdout
    entries = re.findall(r"Fatbin (elf|ptx) code:\n=+\narch = sm_(\w+)\ncode version = \[(\d+),(\d+)\]", dump)
    assert len(entries) == dump.count("Fatbin ")
    return sorted(f"sm_{arch}" if kind == "elf" else f"compute_{arch} {a}.{b}" for kind, arch, a, b in entries)
