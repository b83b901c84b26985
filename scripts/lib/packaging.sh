# shellcheck shell=bash
# Turns a built program into a tarball and a .deb. A PREFIX is a folder, named for its program, of what goes under /usr.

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
  local program=${3##*/} share=$3/share man=man completions=completions
  [ "$program" != gpufleet-server ] || man=--write-man completions=--print-completions
  install -D "$1" "$3/bin/$program"
  mkdir -p "$share"/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
  env -i "$2" "$man" "$share/man/man1"
  gzip -9n "$share"/man/man1/*
  env -i "$2" "$completions" bash >"$share/bash-completion/completions/$program"
  env -i "$2" "$completions" zsh >"$share/zsh/site-functions/_$program"
  env -i "$2" "$completions" fish >"$share/fish/vendor_completions.d/$program.fish"
  if [ "$program" != gpufleet ]; then
    install -D -m 644 -t "$3/lib/systemd/system" "docker/systemd/$program"*.service
    install -D -m 644 -t "$share/doc/$program" "docker/systemd/${program#gpufleet-}.env"
  fi
}

# pack_tarball PREFIX FILE: one for /usr/local.
pack_tarball() {
  local program=${1##*/} top
  top=$(basename "$2" .tar.gz)
  local root=$1.tar/$top
  mkdir "$1.tar"
  cp -a "$1" "$root"
  install -D -m 644 -t "$root/share/doc/$program" LICENSE
  find "$root" -name '*.service' -exec sed -i "s|=/usr/bin/$program|=/usr/local/bin/$program|" {} +
  tar --create --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -C "$1.tar" "$top" |
    gzip -9n >"$2"
}

# pack_deb PREFIX VERSION ARCHITECTURE GLIBC FOLDER
pack_deb() {
  # To dpkg, 1.0.0~rc.1 is before 1.0.0.
  local program=${1##*/} root=$1.deb version=${2/-/\~} maintainer=${GPUFLEET_MAINTAINER:-The gpufleet contributors}
  local material=docker/deb/$program doc=$root/usr/share/doc/$program settings=${program#gpufleet-}.env
  mkdir -p "$root/DEBIAN"
  cp -a "$1" "$root/usr"
  mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
  install -D -m 644 -t "$doc" docker/deb/copyright
  if [ -f "$doc/$settings" ]; then
    # It will hold a token.
    install -D -m 600 -t "$root/etc/gpufleet" "$doc/$settings"
    rm "$doc/$settings"
    echo "/etc/gpufleet/$settings" >"$root/DEBIAN/conffiles"
    install -t "$root/DEBIAN" "$material"/{postinst,prerm,postrm}
  fi
  (cd "$root" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums)
  cat - <(grep -v '^Depends:' "$material/control") >"$root/DEBIAN/control" <<CONTROL
Package: $program
Version: $version
Architecture: $3
Maintainer: $maintainer
Installed-Size: $(du --summarize --apparent-size --block-size=1K "$root/usr" | cut -f1)
Priority: optional
Depends: libc6 (>= $4)$(sed -n 's/^Depends:/,/p' "$material/control")
CONTROL
  # An old dpkg cannot read zstd, which is Ubuntu's default.
  dpkg-deb --root-owner-group -Zxz --build "$root" "$5/${program}_${version}_$3.deb" >/dev/null
}
