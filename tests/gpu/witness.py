"""Prints what JAX's version module reads, and which library files it loaded to do so."""

import importlib
import importlib.util
import json
from pathlib import Path

plugin = next(name for name in ("jax_cuda13_plugin", "jax_cuda12_plugin") if importlib.util.find_spec(name))
# The plugin's package loads the libraries of its own environment first, as it does when JAX starts.
importlib.import_module("jax").devices()
versions = importlib.import_module(f"{plugin}._versions")
calls = [name for name in dir(versions) if name.endswith("_get_version") or name == "cuda_device_count"]
read = {name: getattr(versions, name)() for name in calls}
read["cuda_compute_capability"] = versions.cuda_compute_capability(0)
mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "/libcu" in line}
print(json.dumps({"versions": read, "files": sorted(mapped)}))
