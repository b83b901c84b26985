//! The gpufleet agent: it probes one host's GPUs, driver and libraries, and reports them to a server.
//!
//! Each layer imports only from those after it: `commands`, `daemon`, `selftest`, `probe`, `child`, `survey`,
//! `bindings`. The single files beside them import no layer.

mod bindings;
mod child;
mod commands;
mod daemon;
mod parallel;
mod paths;
mod probe;
mod problems;
mod selftest;
mod survey;
mod table;

pub use commands::main;
