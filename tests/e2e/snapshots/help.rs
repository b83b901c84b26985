//! The help of the three programs, and their answers to misuse.

use super::terminal::Terminal;
use crate::harness::{Programs, command};
use crate::release::help_pages;

/// `--help` of a program and of each subcommand that it lists.
fn snapshots_of_help(program: &str) {
    let top = Terminal::new("help", &command(program));
    top.snapshot(program, "--help");

    // Every subcommand repeats these flags, and the program's own help shows them.
    let shared_flags = r"(?s)\nWhere the fleet is:\n.*\n(----- stderr)";
    let below = top.hiding(shared_flags, "\n[SHARED FLAGS]\n\n$1");
    for name in help_pages(&Programs::current(), program).keys() {
        if let Some((_, subcommand)) = name.split_once(' ') {
            below.snapshot(&name.replace(' ', "_"), &format!("{subcommand} --help"));
        }
    }
}

#[test]
fn of_the_command() {
    snapshots_of_help("gpufleet");
}

#[test]
fn of_the_agent() {
    snapshots_of_help("gpufleet-agent");
}

#[test]
fn of_the_server() {
    snapshots_of_help("gpufleet-server");
}

#[test]
fn misuse() {
    Terminal::offline("misuse").snapshots(&[
        ("unknown_subcommand", "target"),
        ("bad_toolkit", "targets --toolkit 12"),
        ("bad_word", "targets --features all"),
        ("bad_selector", "targets --selector pool=(a"),
        ("two_sources", "targets --inventory fleet.json --server 127.0.0.1:1"),
        ("absent_inventory", "targets --inventory absent.json"),
        ("reading_flag_without_file", "targets --server 127.0.0.1:1 --driver 550.54.15"),
        ("needs_a_server", "history --inventory fleet.json"),
        ("man_into_a_file", "man fleet.json"),
    ]);
    let server = Terminal::new("misuse", &command("gpufleet-server"));
    server.snapshot("certificate_without_key", "--tls-cert cert.pem");
}
