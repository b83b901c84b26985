# shellcheck shell=bash
# Writes to the job's log, summary and outputs. The names of nodes and files are users' text, and stay text in each.

# GitHub drops a step's summary if it is over 1 MiB, and a step writes two blocks.
readonly MAX_BLOCK_BYTES=300000

# Nobody can put it into a name beforehand.
random_word() {
  od -An -N16 -tx1 /dev/urandom | tr -d ' \n'
}

# show HEADING FILE: in the log and in the summary.
show() {
  local heading=$1 file=$2 resume
  resume=$(random_word)
  # Until the word comes again, the runner obeys no workflow command.
  printf '::stop-commands::%s\n%s\n::%s::\n' "$resume" "$(cat "$file")" "$resume"
  {
    printf '### %s\n\n' "$heading"
    # Unlike a fence, an indented block cannot be closed by its own text. Markdown also ends a line at a return.
    tr -d '\r' <"$file" | LC_ALL=C awk -v most="$MAX_BLOCK_BYTES" '
      (bytes += length($0) + 5) <= most { print "    " $0 }
      END { if (bytes > most) print "\nThe log has the rest." }'
    echo
  } >>"$GITHUB_STEP_SUMMARY"
}

# annotate LEVEL TEXT
annotate() {
  local text=${2//%/%25}
  text=${text//$'\r'/%0D}
  echo "::$1 title=gpufleet::${text//$'\n'/%0A}"
}

# fail HEADING FILE STATUS: ends the step.
fail() {
  show "$1" "$2"
  annotate error "$(head -n 10 "$2")"
  exit "$3"
}

# annotate_warnings FILE
annotate_warnings() {
  local warning
  sed -n -E 's/^(gpufleet: warning|Warning): //p' "$1" | while read -r warning; do
    annotate warning "$warning"
  done
}

# set_output NAME FILE
set_output() {
  local end
  end=$(random_word)
  printf '%s<<%s\n%s\n%s\n' "$1" "$end" "$(cat "$2")" "$end" >>"$GITHUB_OUTPUT"
}
