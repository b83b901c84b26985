# shellcheck shell=bash disable=SC2034
# The .deb and the .rpm of the command. scripts/lib/system-packages.sh reads this.
summary="Tells a build pipeline which CUDA targets and PTX to build for a GPU fleet"
description="The command asks a gpufleet server, or reads an inventory file, and answers in
a build tool's own syntax. It also proves that built files will load on every
node."
section=devel
recommends=(ca-certificates)
