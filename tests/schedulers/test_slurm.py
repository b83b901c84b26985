"""A real Slurm runs jobs with our exclude list on the passing nodes only."""

import json
import os
import shutil
from pathlib import Path

import pytest
from processes import run

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a cluster")

DEBIAN = Path(os.environ["GPUFLEET_TOOLS"]) / "slurm-bookworm"
WITH_CLUSTER = Path(__file__).parents[1] / "conformance/slurm/with-cluster"
CLUSTER = ["volta-1", "hopper-1", "hopper-2", "hopper-old", "twin", "stranger"]
CONFIGURATION = """ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool/%n
SlurmdPidFile=/run/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
"""
# The fleet lacks `stranger`, and has a claimant and the nodes of another cluster, whose names Slurm would refuse.
FLEET = [
    ("volta-1", "7.0", "580.178.04"),
    ("hopper-1", "9.0", "580.178.04"),
    ("hopper-2", "9.0", "580.178.04"),
    ("hopper-old", "9.0", "535.183.01"),
    ("twin", "9.0", "580.178.04"),
    ("twin:claimant-2", "7.0", "580.178.04"),
    ("elsewhere-1", "7.0", "580.178.04"),
    ("elsewhere-2", "9.0", "580.178.04"),
]
# Each job holds a whole node for a second, so eight together would reach every node that they may use.
JOBS = """set -eu
cd /mnt
place() { ./gpufleet place --inventory fleet.json --toolkit 13.0 --format slurm-exclude "$@"; }
jobs() { sbatch --wait --array=1-8 --exclusive --output=/dev/null --wrap "echo \\$SLURMD_NODENAME >>$1; sleep 1" "$2"; }
jobs unsteered --comment=none
excluded=$(place --targets sm_90)
jobs steered --exclude="$excluded"
place --targets sm_90 --selector 'id notin (hopper-2)' >excluded.txt
jobs by-file --exclude=/mnt/excluded.txt
place --targets sm_100 >nowhere || echo "status $?" >>nowhere
"""


def test_jobs_run_on_the_passing_nodes_only(binaries, tmp_path):
    lines = [
        f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port} CPUs=1"
        for port, name in enumerate(CLUSTER, 18731)
    ]
    (tmp_path / "slurm.conf").write_text(
        CONFIGURATION + "\n".join(lines) + "\nPartitionName=gpu Nodes=ALL Default=YES\n"
    )
    (tmp_path / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    nodes = [
        {"id": name, "driver": {"version": driver}, "devices": [{"capability": gpu}]} for name, gpu, driver in FLEET
    ]
    (tmp_path / "fleet.json").write_text(json.dumps({"nodes": nodes}))
    shutil.copy(binaries / "gpufleet", tmp_path)
    run(WITH_CLUSTER, DEBIAN, tmp_path, "sh", "-c", JOBS, timeout=300)

    ran_on = {name: set((tmp_path / name).read_text().split()) for name in ["unsteered", "steered", "by-file"]}
    assert ran_on == {"unsteered": set(CLUSTER), "steered": {"hopper-1", "hopper-2"}, "by-file": {"hopper-1"}}
    assert (tmp_path / "nowhere").read_text() == "status 1\n"
