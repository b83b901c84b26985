# shellcheck shell=bash
# Installs pinned tools from PyPI, conda-forge, npm, crates.io and Debian into a cache outside the checkout.

source "$(dirname "${BASH_SOURCE[0]}")/packages.sh"
tools=${GPUFLEET_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/gpufleet/tools}

# provide NAME INSTALLER PACKAGE...: fills $tools/NAME, unless it already holds exactly these packages.
provide() {
  local folder=$tools/$1 installer=$2
  shift 2
  [ "$(cat "$folder/.packages" 2>/dev/null)" != "$*" ] || return 0
  echo "Installing $* into $folder" >&2
  rm -rf "$folder"
  mkdir -p "$tools"
  "$installer" "$folder" "$@"
  echo "$*" >"$folder/.packages"
}

from_pypi() {
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv python3
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --no-cache-dir --no-compile "${@:2}"
}

# Unpacks wheels without their dependencies. Needs `provide python` first.
wheel_folder() {
  "$tools/python/bin/pip" install --quiet --no-cache-dir --no-compile --no-deps --target "$@"
}

# Keeps wheels as they are. Needs `provide python` first.
wheel_files() {
  "$tools/python/bin/pip" download --quiet --no-cache-dir --no-deps --dest "$@"
}

from_conda_forge() {
  local conda
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "This needs micromamba, mamba or conda on PATH: https://mamba.readthedocs.io" >&2
    return 1
  fi
  "$conda" create --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" >/dev/null
}

# With the Node.js of `provide ci` if that came first, and otherwise the machine's.
from_npm() {
  PATH=$tools/ci/bin:$PATH npm install --silent --no-audit --no-fund --prefix "$1" "${@:2}"
}

# Not optimised: these tools run for seconds, and the optimiser would take many minutes.
from_crates_io() {
  CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16 \
    PATH=$1/bin:$PATH cargo install --quiet --locked --root "$@"
}

# from_debootstrap FOLDER SUITE [OPTION...]: a Debian system root. Needs root.
from_debootstrap() {
  need debootstrap "debootstrap debian-archive-keyring" debootstrap
  debootstrap --variant=minbase "${@:3}" "$2" "$1" >/dev/null
  rm -rf "$1"/var/cache/apt/archives/*.deb "$1"/var/lib/apt/lists/*_*
}

# need_slurm SUITE...: each Debian's Slurm in a system root, since conda-forge's has no slurmctld. Needs root.
need_slurm() {
  local suite
  need ip iproute2 iproute
  need hostname hostname hostname
  for suite; do
    provide "slurm-$suite" from_debootstrap "$suite" --include=slurmctld,slurmd,slurm-client,munge
  done
}

need_uv() {
  provide uv from_pypi uv==0.13.8
}

need_kubernetes() {
  provide kubernetes from_conda_forge kubernetes-client=1.34.3 kubernetes-server=1.34.3 etcd=3.4.16
}

# Exports CHROMIUM, and provides the Python that drives it.
need_browser() {
  [ -n "${CHROMIUM:-}" ] || command -v chromium-browser >/dev/null || need chromium "chromium fonts-dejavu-core" chromium
  CHROMIUM=${CHROMIUM:-$(command -v chromium || command -v chromium-browser)}
  export CHROMIUM
  provide browser from_pypi pytest==9.2.0 playwright==1.66.1
}

# A container registry, and skopeo to fill it.
need_registry() {
  need docker-registry docker-registry docker-distribution
  need skopeo skopeo skopeo
}
