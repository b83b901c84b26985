# shellcheck shell=bash
# Runs scripts one after another, and reports the result and the time of each.

# run_steps SCRIPT...: a failure does not stop the later scripts, so that one run shows every failure.
run_steps() {
  local script started result status=0
  local -a summary=()
  for script; do
    echo "==> $script"
    started=$SECONDS
    result=passed
    if ! "$script"; then
      result=FAILED
      status=1
    fi
    summary+=("$(describe_step "$script" "$result" $((SECONDS - started)))")
    echo "<== ${summary[-1]}"
  done
  echo
  printf '%s\n' "${summary[@]}"
  describe_step total "" "$SECONDS"
  return "$status"
}

# describe_step NAME RESULT SECONDS
describe_step() {
  printf '%-24s %-6s %3d min %02d s\n' "$1" "$2" $(($3 / 60)) $(($3 % 60))
}
