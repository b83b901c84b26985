# shellcheck shell=bash
# Turns the inputs that both actions have into a command and its flags. An empty input is one that was not given.

# add_flag ARRAY NAME VALUE
add_flag() {
  local -n list=$1
  if [ -n "$3" ]; then list+=("--$2=$3"); fi
}

# add_lines ARRAY TEXT: each line that is not empty is one argument.
add_lines() {
  local -n lines=$1
  local line
  while read -r line; do
    if [ -n "$line" ]; then lines+=("$line"); fi
  done <<<"$2"
}

# add_shared_flags ARRAY
add_shared_flags() {
  add_flag "$1" server "$INPUT_SERVER"
  add_flag "$1" inventory "$INPUT_INVENTORY"
  add_flag "$1" selector "$INPUT_SELECTOR"
  add_lines "$1" "$INPUT_FLAGS"
  # Other users of the runner can read a command line.
  if [ -n "$INPUT_TOKEN" ]; then export GPUFLEET_TOKEN=$INPUT_TOKEN; fi
}

# provide_command FOLDER: installs the input `package` there, so that the job's own Python stays as it is.
provide_command() {
  if [ -n "$INPUT_PACKAGE" ]; then
    python3 -m pip install --quiet --no-deps --target "$1" -- "$INPUT_PACKAGE" || return
    PATH=$1/bin:$PATH
  fi
  if ! command -v gpufleet >/dev/null; then
    echo "gpufleet is not on PATH. Install it in an earlier step, or give a wheel as the input package." >&2
    return 2
  fi
}
