//! The command line: a file for each command, with its flags and its output.

mod compile;
mod dispatch;
mod manual;
mod output;
mod probe;
mod run;
mod selftest;

pub use self::dispatch::main;
