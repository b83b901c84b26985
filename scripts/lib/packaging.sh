# shellcheck shell=bash
# Turns a built program into a tarball. A PREFIX is a folder, named for its program, of what goes under /usr.

# ensure_glibc BINARY VERSION: fails if it needs a newer one.
ensure_glibc() {
  local newest
  newest=$(readelf --version-info --wide "$1" | grep -oP 'Name: GLIBC_\K\S+' | sort --version-sort | tail -1)
  if ! printf '%s\n' "$newest" "$2" | sort --version-sort --check=quiet; then
    echo "$1 needs glibc $newest, which is newer than $2" >&2
    return 1
  fi
}

# lay_out BINARY RUNNABLE PREFIX: RUNNABLE is the same program, built for this machine.
lay_out() {
  local binary=$1 runnable=$2 prefix=$3
  local program=${prefix##*/}
  rm -rf "$prefix"
  install -D "$binary" "$prefix/bin/$program"
  write_manual "$runnable" "$prefix/share"
  if [ "$program" = gpufleet ]; then
    install -D -m 644 -t "$prefix/share/cmake/gpufleet" cmake/gpufleet-config.cmake
  else
    install -D -m 644 -t "$prefix/lib/systemd/system" "packaging/systemd/$program"*.service
  fi
}

# write_manual RUNNABLE SHARE_FOLDER: the man pages and the shells' completions.
write_manual() {
  local runnable=$1 share=$2
  local program=${runnable##*/} man=man completions=completions
  if [ "$program" = gpufleet-server ]; then
    man=--write-man
    completions=--print-completions
  fi
  mkdir -p "$share"/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
  env -i "$runnable" "$man" "$share/man/man1"
  gzip -9n "$share"/man/man1/*
  env -i "$runnable" "$completions" bash >"$share/bash-completion/completions/$program"
  env -i "$runnable" "$completions" zsh >"$share/zsh/site-functions/_$program"
  env -i "$runnable" "$completions" fish >"$share/fish/vendor_completions.d/$program.fish"
}

# pack_tarball PREFIX FILE: one for /usr/local.
pack_tarball() {
  local prefix=$1 file=$2
  local program=${prefix##*/} staging=$prefix.tar top
  top=$(basename "$file" .tar.gz)
  rm -rf "$staging"
  mkdir "$staging"
  cp -a "$prefix" "$staging/$top"
  install -D -m 644 -t "$staging/$top/share/doc/$program" LICENSE
  if [ "$program" != gpufleet ]; then
    install -m 644 -t "$staging/$top/share/doc/$program" "packaging/systemd/${program#gpufleet-}.env"
  fi
  find "$staging" -name '*.service' -exec sed -i "s|=/usr/bin/$program|=/usr/local/bin/$program|" {} +
  tar --create --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -C "$staging" "$top" |
    gzip -9n >"$file"
}
