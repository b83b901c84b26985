"""Measures rows of compat/data/prebuilt-wheels.csv from the real wheels, and writes them into that file.

Each requirement is installed with all its dependencies. `gpufleet inspect` gives the toolkit and the targets of the
package's main library. Then `gpufleet check` judges the whole environment on every GPU under every driver. Where that
is worse than the targets alone promise, the row gets a limit.
"""

import argparse
import csv
import datetime
import itertools
import json
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from email.parser import Parser
from pathlib import Path
from typing import Any

DATA = Path(__file__).resolve().parents[2] / "compat/data"
TABLE = DATA / "prebuilt-wheels.csv"
MAIN_LIBRARIES = {"torch": "libtorch_cuda.so", "jax": "xla_cuda_plugin.so"}
REQUIREMENT = re.compile(r"(?P<package>torch|jax)(\[(?P<extra>cuda\d+)\])?==(?P<version>[\d.]+)(\+cu\d+)?")
OLDEST_DRIVER_BRANCH = 450
PYTHONS_FROM_NEWEST = [f"3.{minor}" for minor in range(25, 7, -1)]

Json = dict[str, Any]


@dataclass(frozen=True)
class Row:
    package: str
    version: str
    variant: str
    pins: str
    host_arch: str
    on_pypi: str
    python: str
    newest_python: str
    toolkit: str
    targets: str
    limits: str
    basis: str
    date: str
    source: str

    def key(self) -> tuple[str, ...]:
        return (self.package, self.version, self.variant, self.pins, self.host_arch)

    def preference(self) -> tuple[object, ...]:
        """The order of the table: the newest release, then the newest CUDA, then the fewest pins."""
        newest_first = [-number for number in numbers(self.version)], [-number for number in numbers(self.toolkit)]
        return (self.package, newest_first, self.pins, self.host_arch)


@dataclass(frozen=True)
class Case:
    """One GPU under one driver."""

    capability: str
    driver: str
    cuda: str

    @property
    def id(self) -> str:
        return f"{self.capability}-on-{self.driver}"


def numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".")]


def rows_of(table: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(line for line in table.read_text().splitlines() if not line.startswith("#")))


def all_cases(host_arch: str) -> list[Case]:
    """By capability, and then from the oldest driver."""
    targets = [row for row in rows_of(DATA / "targets.csv") if host_arch == "aarch64" or row["tegra"] == "false"]
    digits = [row["target"].removeprefix("sm_") for row in targets if row["target"][-1].isdigit()]
    toolkits = [row for row in rows_of(DATA / "toolkits.csv") if row["driver"]]
    drivers = [row for row in toolkits if numbers(row["driver"])[0] >= OLDEST_DRIVER_BRANCH]
    return [Case(f"{own[:-1]}.{own[-1]}", row["driver"], row["toolkit"]) for own in digits for row in drivers]


class Probe:
    """Runs gpufleet on a fleet that has a node for each case."""

    def __init__(self, program: Path, host_arch: str, folder: Path) -> None:
        self.program = program
        self.cases = all_cases(host_arch)
        self.inventory = folder / "fleet.json"
        nodes = [
            {
                "id": case.id,
                "labels": {"case": case.id},
                "host": {"arch": host_arch},
                "driver": {"version": case.driver},
                "devices": [{"capability": case.capability, "count": 8}],
            }
            for case in self.cases
        ]
        self.inventory.write_text(json.dumps({"nodes": nodes}))

    def answer(self, *arguments: str | Path) -> Json:
        done = subprocess.run([self.program, *arguments, "--json"], stdout=subprocess.PIPE, check=False)
        if done.returncode not in (0, 1):
            raise SystemExit(f"gpufleet {arguments[0]} failed")
        answer: Json = json.loads(done.stdout)
        return answer

    def running(self, *subject: str | Path) -> set[Case]:
        pools = self.answer("check", "--inventory", self.inventory, "--by", "case", *subject)["pools"]
        ids = {pool["value"] for pool in pools if pool["runs"]}
        return {case for case in self.cases if case.id in ids}

    def culprit(self, description: Path, case: Case) -> str:
        check = self.answer("check", "--inventory", self.inventory, "--selector", f"id={case.id}", description)
        title: str = check["causes"][0]["packages"][0]
        return title.split()[0]


def main_code(description: Json, package: str) -> tuple[str, list[str]]:
    """The toolkit, and the targets of most fatbins. The others hold a few more kernels for single GPUs."""
    name = MAIN_LIBRARIES[package]
    library = next(binary for binary in description["binaries"] if binary["name"].endswith(f"/{name}"))
    registered = [fatbin for fatbin in library["fatbins"] if fatbin["has_kernels"] and fatbin["role"] == "registered"]
    counts: Counter[frozenset[str]] = Counter()
    for fatbin in registered:
        counts[frozenset(image["target"] for image in fatbin["images"])] += fatbin["count"]
    targets = counts.most_common(1)[0][0]
    of_images = (image["toolkit"] for fatbin in registered for image in fatbin["images"] if image["toolkit"])
    toolkit = library["toolkit"] or max(of_images, key=numbers)
    return toolkit, sorted(targets, key=lambda target: (target.startswith("compute"), len(target), target))


def limits(probe: Probe, description: Path, toolkit: str, targets: list[str]) -> Iterator[str]:
    promised = probe.running("--targets", ",".join(targets), "--toolkit", toolkit)
    running = probe.running(description)
    found: defaultdict[str, list[str]] = defaultdict(list)
    for capability, of_gpu in itertools.groupby(probe.cases, lambda case: case.capability):
        cases = [case for case in of_gpu if case in promised]
        failing = [case for case in cases if case not in running]
        if failing:
            later = cases[cases.index(failing[-1]) + 1 :]
            limit = f"{capability}@{later[0].cuda}" if later else capability
            found[probe.culprit(description, failing[-1])].append(limit)
    return (f"{dependency}: {' '.join(gpus)}" for dependency, gpus in sorted(found.items()))


def least_python(environment: Path, package: str, version: str) -> str:
    (metadata,) = environment.glob(f"{package}-{version}*.dist-info/METADATA")
    found = re.search(r">=\s*(\d+\.\d+)", Parser().parsestr(metadata.read_text())["Requires-Python"])
    return found[1] if found else ""


def newest_python(resolver: list[str | Path], requirement: str) -> str:
    """Metadata states no upper bound, but there are wheels only for the Pythons of their time."""
    for python in PYTHONS_FROM_NEWEST:
        command = [*resolver, "--no-deps", "--only-binary", ":all:", "--python-version", python, "-"]
        if subprocess.run(command, input=requirement, text=True, capture_output=True, check=False).returncode == 0:
            return python
    raise SystemExit(f"{requirement} has no wheel")


def measure(options: argparse.Namespace, folder: Path) -> Row:
    wanted = REQUIREMENT.fullmatch(options.requirement)
    if not wanted:
        raise SystemExit(f"{options.requirement} is not such as torch==2.8.0 or jax[cuda12]==0.6.2")
    package, version = wanted["package"], wanted["version"]
    environment = folder / "site-packages"
    platform = ["--python-platform", f"{options.host_arch}-manylinux_2_39"]
    index = ["--index-url", options.index_url] if options.index_url else []
    install = [options.uv, "pip", "install", "--quiet", "--only-binary", ":all:", "--target", environment]
    install += ["--python-version", options.python]
    if subprocess.run([*install, *platform, *index, options.requirement, *options.pins], check=False).returncode:
        raise SystemExit(f"{options.requirement} could not be installed")

    probe = Probe(options.gpufleet, options.host_arch, folder)
    described = probe.answer("inspect", environment)
    description = folder / "description.json"
    description.write_text(json.dumps(described))
    toolkit, targets = main_code(described, package)
    compiled = f"jax-{wanted['extra']}-plugin=={version}" if package == "jax" else options.requirement
    return Row(
        package=package,
        version=version,
        variant=wanted["extra"] or f"cu{toolkit.replace('.', '')}",
        pins=" ".join(options.pins),
        host_arch=options.host_arch,
        on_pypi="false" if options.index_url else "true",
        python=least_python(environment, package, version),
        newest_python=newest_python([options.uv, "pip", "compile", *platform, *index], compiled),
        toolkit=toolkit,
        targets=" ".join(targets),
        limits="; ".join(limits(probe, description, toolkit, targets)),
        basis="measured",
        date=str(datetime.date.today()),
        source="the wheels with their dependencies",
    )


def store(row: Row) -> None:
    comments = [line for line in TABLE.read_text().splitlines(keepends=True) if line.startswith("#")]
    rows = {known.key(): known for known in (Row(**cells) for cells in rows_of(TABLE))} | {row.key(): row}
    with TABLE.open("w") as table:
        table.writelines(comments)
        writer = csv.DictWriter(table, [field.name for field in fields(Row)], lineterminator="\n")
        writer.writeheader()
        writer.writerows(asdict(own) for own in sorted(rows.values(), key=Row.preference))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/measure-prebuilt", description=__doc__)
    parser.add_argument("requirement", help="such as torch==2.8.0, torch==2.8.0+cu126 or jax[cuda12]==0.6.2")
    parser.add_argument("pins", nargs="*", help="further requirements, such as nvidia-cudnn-cu12<9.11")
    parser.add_argument("--host-arch", choices=["x86_64", "aarch64"], default="x86_64")
    parser.add_argument("--python", default="3.12", help="the Python whose wheels are read")
    parser.add_argument("--index-url", help="PyTorch's index of a variant that is not on PyPI")
    parser.add_argument("--gpufleet", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--uv", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        row = measure(options, Path(folder))
    store(row)
    print(",".join(asdict(row).values()))


if __name__ == "__main__":
    main()
