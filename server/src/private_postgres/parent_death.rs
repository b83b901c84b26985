//! The crate's only `unsafe`: a pre-exec hook.

#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::unistd::{getpid, getppid};

/// Has the kernel send `signal` to the child when the *thread* that spawns it ends, `kill -9` included.
pub(super) fn signal_when_spawner_ends(command: &mut Command, signal: Signal) {
    let parent = getpid();
    let hook = move || {
        set_pdeathsig(signal)?;
        // The parent may have died before the signal was armed.
        if getppid() == parent { Ok(()) } else { Err(nix::errno::Errno::ESRCH.into()) }
    };
    // SAFETY: between fork and exec the hook makes two system calls, and neither allocates nor locks. It runs after
    // the change of user, which would clear the setting.
    unsafe { command.pre_exec(hook) };
}
