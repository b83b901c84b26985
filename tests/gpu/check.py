"""The checks that need a real GPU. docs/verification.md says what they show."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from host import HERE, Json, exit_status, expect, fetch, parser_for, probe, run, serve

WITH_VENV = ("--search", sys.prefix)


def toolkit_root() -> Path:
    return Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parent.parent


def libraries(report: Json, environment: str) -> dict[str, Json]:
    return {library["name"]: library for library in report["libraries"] if library["environment"] == environment}


def codes(problems: Json) -> list[str]:
    return [problem["code"] for problem in problems]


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
    for library in libraries(report, "system").values():
        path = Path(library["path"])
        mapped = str(path.resolve()) in run(sys.executable, "-I", "-c", script, path.name).split()
        expect(f"dlopen maps {path} ({library.get('version')})", mapped, True)


def compare_with_packages(report: Json) -> None:
    """Outside wheels, a library's real file is named for its version. CUPTI's is named for a year."""
    for environment in ["system", str(toolkit_root())]:
        for name, library in libraries(report, environment).items():
            if name.startswith("hip"):
                continue
            if name != "cupti":
                named = Path(library["path"]).resolve().name.split(".so.")[1]
                expect(
                    f"{name} {library['version']} of {environment}",
                    f"{named}.".startswith(f"{library['version']}."),
                    True,
                )
            expect(
                "  its headers", library.get("header_version"), None if name.startswith("nv") else library["version"]
            )
    nvcc = next(compiler for compiler in report["compilers"] if compiler["name"] == "nvcc")
    expect("nvcc", [nvcc["version"]], re.findall(r", V([\d.]+)", run(nvcc["path"], "--version")))


def compare_with_jax(report: Json) -> None:
    """JAX brings its own libraries: those of the virtual environment that this script runs in."""
    jax = json.loads(run(sys.executable, HERE / "witness.py", XLA_PYTHON_CLIENT_PREALLOCATE="false").splitlines()[-1])
    read = jax["versions"]
    major, minor = map(int, report["driver"]["cuda"].split("."))
    expect("JAX's driver", major * 1000 + minor * 10, read["cuda_driver_get_version"])
    expect("JAX's device count", len(report["devices"]), read["cuda_device_count"])
    expect(
        "JAX's capability", int(report["devices"][0]["capability"].replace(".", "")), read["cuda_compute_capability"]
    )
    for name in ["cudart", "cudnn", "cublas", "cupti", "cufft", "cusolver", "cusparse"]:
        library = libraries(report, sys.prefix)[name]
        call = "cuda_runtime_get_version" if name == "cudart" else f"{name}_get_version"
        expect(f"JAX's {name} ({library.get('version')})", library.get("version_code"), read[call])
        expect("  from the reported file", str(Path(library["path"]).resolve()) in jax["files"], True)


def check_diagnoses(binaries: Path, healthy: Json) -> None:
    stubs, compat = toolkit_root() / "lib64/stubs", toolkit_root() / "compat"
    with tempfile.TemporaryDirectory() as linked:
        Path(linked, "libcuda.so.1").symlink_to(stubs / "libcuda.so")
        for first, wanted in [
            (stubs, ["library_stub_libcuda"]),
            (Path(linked), ["stub_libcuda", "cuda_init_failed"]),
            (compat, ["cuda_compat_outdated", "cuda_init_failed"]),
        ]:
            report = probe(binaries, LD_LIBRARY_PATH=f"{first}:{os.environ.get('LD_LIBRARY_PATH', '')}")
            expect(f"with {first} first", codes(report["problems"]), wanted)
            expect("  the fix names it", str(first) in report["problems"][0]["fix"], True)
            expect("  the GPU", report["devices"][0]["capability"], healthy["devices"][0]["capability"])
            expect("  the driver", report["driver"]["version"], healthy["driver"]["version"])


def check_container_mode(binaries: Path, healthy: Json) -> None:
    """As the image runs it: not as root, and with whatever libcuda of its own another base may bring."""
    # The library's path would be one in the image.
    driver = {name: value for name, value in healthy["driver"].items() if name != "libcuda_path"}
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        agent = shutil.copy(binaries / "gpufleet-agent", folder)
        Path(folder, "libcuda.so.1").symlink_to(toolkit_root() / "lib64/stubs/libcuda.so")
        as_the_image = ["setpriv", "--reuid=65532", "--regid=65532", "--clear-groups"] if os.geteuid() == 0 else []
        for first in ["/nowhere", folder, toolkit_root() / "compat"]:
            path = f"{first}:{os.environ.get('LD_LIBRARY_PATH', '')}"
            report = json.loads(run(*as_the_image, agent, "probe", "--json", "--in-container", LD_LIBRARY_PATH=path))
            expect(f"in a container, with {first} first", codes(report["problems"]), [])
            expect("  the host's driver", report["driver"], driver)
            expect("  the host's GPUs", report["devices"] == healthy["devices"], True)
            expect("  the image's libraries", report.get("libraries"), None)


def check_selftest(binaries: Path, url: str) -> Json:
    run(binaries / "gpufleet-agent", "run", "--server", url, "--id", "this-host", "--once", "--selftest", *WITH_VENV)
    stored = json.loads(fetch(f"{url}/nodes/this-host"))
    report = json.loads(run(binaries / "gpufleet-agent", "selftest", "--json", *WITH_VENV))
    expect("the server has the self-test", stored["devices"] == report["devices"], True)
    result = report["devices"][0]["selftest"]
    for step in result["steps"]:
        expect(f"self-test: {step['name']} {step.get('path', '')} {step.get('detail', '')}", step["outcome"], "passed")
    tabled = json.loads(fetch(f"{url}/compat/cuda/{report['driver']['cuda']}"))["ptx"][-1]
    expect("the highest ISA that loads", result["max_ptx_isa"], tabled)
    expect("the fleet's problems", json.loads(fetch(f"{url}/fleet/problems"))["problems"], [])
    return report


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
    return json.dumps(report, indent=2).replace(sys.prefix, "/opt/venv") + "\n"


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--save-report", type=Path, help="write the report here, with its identifiers replaced")
    options = parser.parse_args()

    report = probe(options.bin, *WITH_VENV)
    compare_with_nvidia_smi(report)
    expect(
        "CUDA_VISIBLE_DEVICES hides nothing", probe(options.bin, *WITH_VENV, CUDA_VISIBLE_DEVICES="") == report, True
    )
    compare_with_the_loader(report)
    compare_with_packages(report)
    compare_with_jax(report)
    check_diagnoses(options.bin, report)
    check_container_mode(options.bin, report)
    with serve(options.bin, options.postgres) as url:
        tested = check_selftest(options.bin, url)
        run_planned_kernels(options.bin, url, report)
    if options.save_report:
        options.save_report.write_text(anonymized(tested))
    return exit_status()


if __name__ == "__main__":
    sys.exit(main())
