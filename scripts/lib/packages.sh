# shellcheck shell=bash
# Installs or builds what the other scripts need, when it is missing.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# install_packages "DEBIAN PACKAGES" "FEDORA PACKAGES"
install_packages() {
  local -a debian fedora
  read -ra debian <<<"$1"
  read -ra fedora <<<"$2"
  if command -v apt-get >/dev/null; then
    echo "Installing $1" >&2
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${debian[@]}" >&2
  elif command -v dnf >/dev/null; then
    echo "Installing $2" >&2
    as_root dnf install -y -q "${fedora[@]}" >&2
  else
    echo "Install these with your package manager, then try again: $1" >&2
    return 1
  fi
}

# need COMMAND "DEBIAN PACKAGES" "FEDORA PACKAGES"
need() {
  command -v "$1" >/dev/null || install_packages "$2" "$3"
}

need_build_tools() {
  if ! command -v cargo >/dev/null; then
    echo "Install Rust 1.95 or later first: https://rustup.rs" >&2
    return 1
  fi
  need cc build-essential gcc
  need curl curl curl
}

# build_programs [NAME]: all of them by default. There are no examples. Asking for them gives the dependencies the
# features that they have in scripts/test, so that the two share one compilation.
build_programs() {
  local -a programs=(--bins)
  [ $# = 0 ] || programs=(--bin "$1")
  cargo build --locked --workspace "${programs[@]}" --examples
}

need_postgres() {
  compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || compgen -G '/usr/pgsql-*/bin/initdb' >/dev/null ||
    need initdb postgresql postgresql-server
}
