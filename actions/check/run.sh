#!/usr/bin/env bash
# The step of action.yml: runs the check, and puts its answer in the summary.
set -euo pipefail
source "$(dirname "$0")/../inputs.sh"
source "$(dirname "$0")/../report.sh"
work=$(mktemp -d "$RUNNER_TEMP/gpufleet.XXXXXX")

provide_command "$work/install" &>"$work/log" || fail "gpufleet is not installed" "$work/log" 2

flags=()
add_shared_flags flags
paths=()
add_lines paths "$INPUT_PATHS"
status=0
gpufleet check "${flags[@]}" -- "${paths[@]}" >"$work/answer" 2>"$work/log" || status=$?
# The conclusion comes first.
cat "$work/log" >>"$work/answer"
annotate_warnings "$work/answer"
case $status in
0) show "gpufleet: the check passes" "$work/answer" ;;
1) fail "gpufleet: the check fails" "$work/answer" 1 ;;
*) fail "gpufleet could not check" "$work/answer" "$status" ;;
esac
