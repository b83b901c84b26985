# shellcheck shell=bash
# The releases that later code must stay compatible with, and how to build one from its commit.

# A new release is one more line.
# shellcheck disable=SC2034 # The scripts that source this file read it.
releases=(
  a9d59204cbe189a412d205d56b60c06ca2e72923 # 0.1.0
)

# cargo_into FOLDER ARGUMENT...: runs cargo, whose results go to FOLDER. It shares compiled dependencies with the checkout.
cargo_into() {
  local shared
  shared=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
  CARGO_BUILD_BUILD_DIR=${CARGO_BUILD_BUILD_DIR:-$shared} CARGO_TARGET_DIR=$1 cargo "${@:2}"
}

# cargo_of_release COMMIT FOLDER ARGUMENT...: the same for a release, whose source it unpacks into FOLDER.
cargo_of_release() {
  local commit=$1 folder=$2
  fetch_commit "$commit"
  mkdir -p "$folder/source"
  git archive "$commit" | tar --extract --directory "$folder/source"
  # Cargo would take the release's crates for the checkout's, since they have the same names and folders. It keeps
  # apart what each wrapper compiles, so each release gets a wrapper of its own, which changes nothing.
  ln -s "$(command -v env)" "$folder/env"
  RUSTC_WORKSPACE_WRAPPER=$folder/env cargo_into "$folder" "${@:3}" --manifest-path "$folder/source/Cargo.toml"
}

# A shallow clone lacks old commits.
fetch_commit() {
  if git cat-file -e "$1^{commit}" 2>/dev/null; then return 0; fi
  if ! git fetch --quiet origin "$1"; then
    echo "This needs the release's commit $1. Use a whole clone, or run: git fetch --unshallow" >&2
    return 1
  fi
}
