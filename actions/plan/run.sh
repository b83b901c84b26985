#!/usr/bin/env bash
# The step of action.yml: explains the plan in the summary, and gives its value as an output.
set -euo pipefail
source "$(dirname "$0")/../inputs.sh"
source "$(dirname "$0")/../report.sh"
work=$(mktemp -d "$RUNNER_TEMP/gpufleet.XXXXXX")

provide_command "$work/install" &>"$work/log" || fail "gpufleet is not installed" "$work/log" 2

flags=()
add_flag flags toolkit "$INPUT_TOOLKIT"
add_shared_flags flags
gpufleet targets "${flags[@]}" &>"$work/plan" || fail "gpufleet: no usable plan" "$work/plan" $?
show "gpufleet: the plan" "$work/plan"

flags+=("--format=$INPUT_FORMAT")
add_flag flags build "$INPUT_BUILD"
gpufleet targets "${flags[@]}" >"$work/value" 2>"$work/log" || fail "gpufleet: no value" "$work/log" $?
# A format has warnings that the plan lacks.
cat "$work/value" "$work/log" >"$work/both"
show "gpufleet: the value" "$work/both"
annotate_warnings "$work/log"
set_output value "$work/value"
