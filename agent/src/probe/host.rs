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
    if is_in_container {
        return host;
    }
    host.os = std::fs::read_to_string("/etc/os-release").ok().and_then(|file| {
        let name = file.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="))?;
        Some(Text::lossy(name.trim_matches(['"', '\''])))
    });
    let getconf = Command::new("/usr/bin/getconf").arg("GNU_LIBC_VERSION").env_clear().output().ok();
    host.glibc = getconf
        .and_then(|output| str::from_utf8(&output.stdout).ok()?.strip_prefix("glibc ").map(Text::lossy));
    host
}
