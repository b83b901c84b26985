//! The machine itself.

use std::ffi::OsStr;
use std::process::Command;

use gpufleet_compat::{Host, Text};

pub(super) fn probe(is_in_container: bool) -> Host {
    let text = |value: &OsStr| Text::lossy(&value.to_string_lossy());
    let mut host = Host::default();
    host.agent_version = Some(Text::lossy(env!("CARGO_PKG_VERSION")));
    if let Ok(uname) = nix::sys::utsname::uname() {
        host.arch = uname.machine().to_string_lossy().parse().ok();
        host.hostname = (!is_in_container).then(|| text(uname.nodename()));
        host.kernel = Some(text(uname.release()));
    }
    // A container shares only the kernel with its host.
    if !is_in_container {
        host.os = os_name();
        host.glibc = glibc_version();
    }
    host
}

fn os_name() -> Option<Text> {
    let release = std::fs::read_to_string("/etc/os-release").ok()?;
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="))?;
    Some(Text::lossy(name.trim_matches(['"', '\''])))
}

fn glibc_version() -> Option<Text> {
    let output = Command::new("/usr/bin/getconf").arg("GNU_LIBC_VERSION").env_clear().output().ok()?;
    let printed = str::from_utf8(&output.stdout).ok()?;
    printed.strip_prefix("glibc ").map(Text::lossy)
}
