# shellcheck shell=bash
# Makes a program's .deb and .rpm from one description: its PREFIX (see packaging.sh), and the folder packaging/PROGRAM.
# That folder has package.sh and, for a service, the scripts postinst, prerm and postrm, which both formats run.

# What the two families call each thing that a description needs. Other names are the same in both.
# shellcheck disable=SC2034 # names_in reads them.
declare -A debian_names=([useradd]=passwd [postgres]="postgresql (>= 13)") \
  rpm_names=([useradd]=/usr/sbin/useradd [postgres]="postgresql-server >= 13")

# The oldest that the programs run on.
glibc=2.28
maintainer=${GPUFLEET_MAINTAINER:-The gpufleet contributors}

# read_description PROGRAM: sets the variables of its package.sh.
read_description() {
  summary="" description="" section="" settings="" requires=() recommends=()
  # shellcheck source=/dev/null
  source "packaging/$1/package.sh"
}

# names_in TABLE NAME...: one list, with commas.
names_in() {
  local -n table=$1
  local name list=""
  for name in "${@:2}"; do list+=${list:+, }${table[$name]:-$name}; done
  echo "$list"
}

# stage_root PREFIX ROOT: the files that both formats install.
stage_root() {
  local prefix=$1 root=$2
  rm -rf "$root"
  mkdir -p "$root"
  cp -a "$prefix" "$root/usr"
  if [ -n "$settings" ]; then
    # It will hold a token.
    install -D -m 600 -t "$root/etc/gpufleet" "packaging/systemd/$settings"
  fi
}

# pack_deb PREFIX VERSION ARCHITECTURE FOLDER
pack_deb() {
  local prefix=$1 architecture=$3 folder=$4 script
  # To dpkg and rpm, 1.0.0~rc.1 is before 1.0.0.
  local version=${2/-/\~} program=${prefix##*/} root=$prefix.deb
  read_description "$program"
  stage_root "$prefix" "$root"
  mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
  install -D -m 644 -t "$root/usr/share/doc/$program" packaging/copyright
  local size
  size=$(du --summarize --apparent-size --block-size=1K "$root" | cut -f1)

  mkdir "$root/DEBIAN"
  cat >"$root/DEBIAN/control" <<END
Package: $program
Version: $version
Architecture: $architecture
Section: $section
Priority: optional
Maintainer: $maintainer
Installed-Size: $size
Depends: $(names_in debian_names "libc6 (>= $glibc)" "${requires[@]}")
Recommends: $(names_in debian_names "${recommends[@]}")
Description: $summary
 ${description//$'\n'/$'\n' }
END
  if [ -n "$settings" ]; then echo "/etc/gpufleet/$settings" >"$root/DEBIAN/conffiles"; fi
  for script in "packaging/$program"/{postinst,prerm,postrm}; do
    if [ -f "$script" ]; then install "$script" "$root/DEBIAN"; fi
  done
  # xz, since an old dpkg cannot read zstd.
  dpkg-deb --root-owner-group -Zxz --build "$root" "$folder" >/dev/null
  rm -rf "$root"
}

# pack_rpm PREFIX VERSION PROCESSOR FOLDER
pack_rpm() {
  local prefix=$1 version=${2/-/\~} processor=$3 folder=$4
  local program=${prefix##*/} work
  work=$(realpath --canonicalize-missing "$prefix.rpm")
  read_description "$program"
  stage_root "$prefix" "$work/root"
  install -D -m 644 -t "$work/root/usr/share/licenses/$program" LICENSE
  write_spec "$program" "$version" "$work/root" >"$work/spec"
  rpmbuild --quiet -bb --target "$processor-linux" --define "_topdir $work" --define "_rpmdir $(realpath "$folder")" "$work/spec"
  rm -rf "$work"
}

# write_spec PROGRAM VERSION ROOT: rpmbuild itself adds the libraries and the glibc that the program needs.
write_spec() {
  local program=$1 version=$2 root=$3 pair
  cat <<END
# RHEL 8 reads this format and this compression.
%global _rpmformat 4
%global _binary_payload w6.xzdio
%global _build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
# The files are finished, and go in as they are.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
# The same files give the same bytes.
%global _buildhost reproducible
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1

Name: $program
Version: $version
Release: 1
Summary: $summary
License: Apache-2.0
Packager: ${maintainer//%/%%}
Recommends: $(names_in rpm_names "${recommends[@]}")
${requires[*]:+Requires(post): $(names_in rpm_names "${requires[@]}")}

%description
$description

%install
cp -a "$root/." "%{buildroot}"

%files
END
  # The system owns the other folders.
  find "$root" -mindepth 1 \
    -type d -name 'gpufleet*' -printf '%%dir /%P\n' -o \
    -type f -path "$root/etc/*" -printf '%%config(noreplace) /%P\n' -o \
    -type f -name LICENSE -printf '%%license /%P\n' -o \
    -type f -printf '/%P\n'
  for pair in post:postinst preun:prerm postun:postrm; do
    if [ -f "packaging/$program/${pair#*:}" ]; then
      printf '\n%%%s\n' "${pair%:*}"
      sed 's/%/%%/g' "packaging/$program/${pair#*:}"
    fi
  done
}
