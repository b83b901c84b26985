"""The checks that need a real GPU. docs/verification.md says what they show."""

import argparse
import contextlib
import csv
import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent.parent
Json = Any
outcomes: list[bool] = []


def expect(what: str, found: object, wanted: object) -> None:
    outcomes.append(found == wanted)
    print(f"ok    {what}: {found}" if found == wanted else f"FAIL  {what}: {found}, not {wanted}", flush=True)


def run(*command: str | Path, **variables: str) -> str:
    return subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.PIPE, text=True).stdout


def probe(binaries: Path, **variables: str) -> Json:
    return json.loads(run(binaries / "gpufleet-agent", "probe", "--json", **variables))


def fetch(url: str, body: bytes | None = None) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, body, timeout=30) as response:
        return str(response.read().decode())


def compare_with_nvidia_smi(report: Json) -> None:
    fields = "uuid,name,compute_cap,driver_version,memory.total,pci.bus_id,mig.mode.current"
    listing = run("nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits")
    rows = list(csv.reader(listing.splitlines(), skipinitialspace=True))
    expect("GPUs", len(report["devices"]), len(rows))
    for uuid, name, capability, driver, memory, bus, mig in rows:
        device = next(device for device in report["devices"] if device["uuid"] == uuid)
        expect("name", device["name"], name)
        expect("capability", device["capability"], capability)
        expect("memory", device["memory_mib"], int(memory))
        expect("PCI address", device["pci_address"], bus[-12:].lower())
        expect("MIG", device.get("mig_enabled", False), mig == "Enabled")
        expect("driver", report["driver"]["version"], driver)
    expect("CUDA level", [report["driver"]["cuda"]], re.findall(r"CUDA (?:UMD )?Version: ([\d.]+)", run("nvidia-smi")))
    expect("problems", report["problems"], [])


def compare_with_the_loader(report: Json) -> None:
    """Each reported file must be the one that a real dlopen of its soname maps."""
    script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(open('/proc/self/maps').read())"
    for library in report["libraries"]:
        path = Path(library["path"])
        mapped = str(path.resolve()) in run(sys.executable, "-I", "-c", script, path.name).split()
        expect(f"dlopen maps {path} ({library.get('version')})", mapped, True)


def compare_with_jax(binaries: Path) -> None:
    """JAX brings its own libraries, so the agent gets their folders on its library path."""
    jax = json.loads(run(sys.executable, HERE / "witness.py", XLA_PYTHON_CLIENT_PREALLOCATE="false").splitlines()[-1])
    folders = dict.fromkeys(str(Path(file).parent) for file in jax["files"] if "site-packages" in file)
    report = probe(binaries, LD_LIBRARY_PATH=":".join([*folders, os.environ.get("LD_LIBRARY_PATH", "")]))
    read = jax["versions"]
    major, minor = map(int, report["driver"]["cuda"].split("."))
    expect("JAX's driver", major * 1000 + minor * 10, read["cuda_driver_get_version"])
    expect("JAX's device count", len(report["devices"]), read["cuda_device_count"])
    expect(
        "JAX's capability", int(report["devices"][0]["capability"].replace(".", "")), read["cuda_compute_capability"]
    )
    for name in ["cudart", "cudnn", "cublas", "cupti", "cufft", "cusolver", "cusparse"]:
        library = next(library for library in report["libraries"] if library["name"] == name)
        call = "cuda_runtime_get_version" if name == "cudart" else f"{name}_get_version"
        expect(f"JAX's {name} ({library.get('version')})", library.get("version_code"), read[call])


@contextlib.contextmanager
def serve(binaries: Path, postgres: Path | None) -> Iterator[str]:
    variables = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
    if postgres:
        variables |= {"PATH": f"{postgres}/bin:{os.environ['PATH']}", "LD_LIBRARY_PATH": f"{postgres}/deps"}
    with tempfile.TemporaryDirectory(dir="/tmp") as data:
        command = [str(binaries / "gpufleet-server"), "--listen", "127.0.0.1:0", "--data-dir", data]
        with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as server:
            try:
                for line in server.stderr or []:
                    if "listening on " in line:
                        yield line.split()[-1]
                        return
                    print(line, end="")
                raise SystemExit("the server did not start")
            finally:
                server.terminate()


def launch(flags: str) -> str:
    """Builds the kernel with these flags and runs it; returns the image that ran, or CUDA's error."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "kernel")
        run("nvcc", *flags.split(), "-o", program, HERE / "kernel.cu")
        return subprocess.run([program], check=False, stdout=subprocess.PIPE, text=True).stdout.strip()


def run_planned_kernels(binaries: Path, url: str, report: Json) -> None:
    run(binaries / "gpufleet-agent", "run", "--server", url, "--id", "this-host", "--once")
    expect("the server's devices", json.loads(fetch(f"{url}/nodes/this-host"))["devices"] == report["devices"], True)
    toolkit = re.findall(r"release ([\d.]+)", run("nvcc", "--version"))[0]
    own = "sm_" + report["devices"][0]["capability"].replace(".", "")
    flags = f"{url}/fleet/targets/nvcc?toolkit={toolkit}"
    expect(f"kernel built with {fetch(flags).strip()}", launch(fetch(flags)), own)
    expect("kernel built for features=arch", launch(fetch(f"{flags}&features=arch")), f"{own}a")

    other = {"id": "t4", "driver": {"version": "580.178.04"}, "devices": [{"capability": "7.5"}]}
    fetch(f"{url}/nodes/import", json.dumps({"nodes": [other]}).encode())
    expect("kernel built for a mixed fleet", launch(fetch(flags)), own)
    expect("kernel built for the other node, by its PTX", launch(fetch(f"{flags}&selector=id=t4")), "sm_75")
    without_ptx = launch(fetch(f"{flags}&selector=id=t4&ptx=none"))
    expect("the same without PTX", without_ptx, "no kernel image is available for execution on the device")


def anonymized(report: Json) -> str:
    report["host"]["hostname"] = "hopper-01"
    for index, device in enumerate(report["devices"], start=1):
        device["uuid"] = f"GPU-00000000-0000-0000-0000-{index:012}"
    return json.dumps(report, indent=2) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=REPOSITORY / "target/release", help="the folder of the binaries")
    parser.add_argument("--postgres", type=Path, help="a Postgres that is not installed: its bin/ and deps/ folders")
    parser.add_argument("--save-report", type=Path, help="write the report here, with its identifiers replaced")
    options = parser.parse_args()

    report = probe(options.bin)
    compare_with_nvidia_smi(report)
    expect("CUDA_VISIBLE_DEVICES hides nothing", probe(options.bin, CUDA_VISIBLE_DEVICES="") == report, True)
    compare_with_the_loader(report)
    compare_with_jax(options.bin)
    with serve(options.bin, options.postgres) as url:
        run_planned_kernels(options.bin, url, report)
    if options.save_report:
        options.save_report.write_text(anonymized(report))
    print(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
