# shellcheck shell=bash
# Packs the command into a wheel with maturin, without compiling it again.

source "$(dirname "${BASH_SOURCE[0]}")/tools.sh"

# pack_wheel REPORT FOLDER [FLAG...]: REPORT holds what cargo printed with --message-format=json, when it built the command.
# The flags go to maturin.
pack_wheel() {
  provide maturin from_pypi maturin==1.16.0
  CARGO=$PWD/scripts/lib/finished-cargo CARGO_REPORT=$1 "$tools/maturin/bin/maturin" build --quiet --out "$2" "${@:3}"
}

# build_test_wheel: builds the programs as build_programs does, and exports the folder of a wheel of that command.
build_test_wheel() {
  local target
  target=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
  export GPUFLEET_WHEELS=$target/test-wheel
  rm -rf "$GPUFLEET_WHEELS"
  mkdir -p "$GPUFLEET_WHEELS"
  cargo build --locked --workspace --bins --examples --message-format=json-render-diagnostics >"$target/test-wheel.json"
  pack_wheel "$target/test-wheel.json" "$GPUFLEET_WHEELS" --compatibility linux --auditwheel skip --compression-method stored
}
