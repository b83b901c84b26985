//! `gpufleet token`, and what a server with tokens says to those who lack one.

use super::terminal::Terminal;
use crate::harness::{ADMIN, Server};

#[test]
fn created_listed_and_revoked() {
    let server = Server::with_tokens(&[]);
    let terminal = Terminal::online("token", &server).hiding(r"(gpufleet_[a-z]+_)[0-9a-f]{64}", "$1[SECRET]");
    let as_admin = |name, line| terminal.snapshot(name, &format!("token {line} --admin-token {ADMIN}"));
    as_admin("create", "create --role read --name pipeline");
    as_admin("create_json", "create --role enrol --json");
    as_admin("revoke", "revoke 1");
    as_admin("revoke_absent", "revoke 9");
    as_admin("list", "list");
    as_admin("list_json", "list --json");
    terminal.snapshots(&[("no_token", "targets"), ("wrong_token", "targets --token wrong")]);
}
