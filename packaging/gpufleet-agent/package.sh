# shellcheck shell=bash disable=SC2034
# The .deb and the .rpm of the agent. scripts/lib/system-packages.sh reads this, and the scripts beside it.
summary="Reports a host's GPUs, driver and CUDA libraries to gpufleet"
description="The agent needs no toolkit and no particular driver, and runs as a user of its
own. Its service starts once it is configured and enabled."
section="admin"
requires=(useradd)
recommends=(ca-certificates)
settings=agent.env
