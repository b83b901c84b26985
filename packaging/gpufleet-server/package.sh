# shellcheck shell=bash disable=SC2034
# The .deb and the .rpm of the server. scripts/lib/system-packages.sh reads this, and the scripts beside it.
summary="Keeps a GPU fleet's inventory and answers build pipelines"
description="The server takes the reports of agents, and says which CUDA targets and PTX to
build. It runs a private Postgres unless it is given another. Its service
starts once it is enabled."
section="admin"
requires=(useradd)
recommends=(ca-certificates gpufleet postgres)
settings=server.env
