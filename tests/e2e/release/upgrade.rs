//! Opens what each release wrote, and expects the answers that the release itself gave.

use std::collections::BTreeMap;
use std::process::Command;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Release;
use super::answers::{Response, differences};
use super::scenario::{STATE, agent_once, host_with_libraries};
use crate::harness::{
    ADMIN, ProgramOutput, Programs, Server, eventually, gpufleet, read_json, report, scratch,
};

/// An entry of `requests.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct RequestRecord {
    /// A name in `secrets.json`.
    pub(super) bearer: String,
    pub(super) request: String,
    pub(super) body: Option<Value>,
    pub(super) response: Response,
}

/// An entry of `commands.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct CommandRecord {
    pub(super) line: String,
    pub(super) response: Response,
}

/// Returns the owner of a Postgres, and a server on the release's database in it.
pub(super) fn restore(release: &Release, programs: Programs) -> (Server, Server) {
    let owner = Server::with_tokens_of(programs.clone(), &[]);
    owner.sql("CREATE DATABASE restored");
    let url = owner.url_of_database("restored");
    let mut psql = Command::new("psql");
    psql.args(["--no-psqlrc", "--quiet", "--single-transaction", "--set=ON_ERROR_STOP=1", &url, "--file"]);
    ProgramOutput::of(psql.arg(release.path("database.sql"))).expect(0, "");

    // By default a server would forget history that is as old as this.
    let server = Server::with_tokens_of(programs, &["--database-url", &url, "--history-retention", "36500d"]);
    (owner, server)
}

#[test]
fn a_released_database_gives_the_released_answers() {
    for release in Release::all() {
        let (_owner, server) = restore(&release, Programs::current());
        let secrets: BTreeMap<String, String> = release.json("secrets.json");
        let records: Vec<RequestRecord> = release.json("requests.json");
        let mut breaks = Vec::new();
        for RequestRecord { bearer, request, body, response } in &records {
            let current = Response::of_server(&server, &secrets[bearer], request, body.as_ref());
            breaks.extend(response.breaks(&format!("{request} as {bearer}"), &current));
        }
        release.assert_unbroken(&breaks);
    }
}

/// The restored rows bear the transaction ids of another cluster, both lower and higher than this one's.
#[test]
fn a_released_database_takes_new_writes() {
    for release in Release::all() {
        let (_owner, server) = restore(&release, Programs::current());
        let secrets: BTreeMap<String, String> = release.json("secrets.json");

        server.put("pascal", &report("6.0", "550.54.15"));
        let change = eventually("the plan's change is recorded", || {
            let newest = server.get("/fleet/history").json()["items"][0].clone();
            (newest["nodes"]["sample"] == json!(["pascal"])).then_some(newest)
        });
        assert!(change["added"].to_string().contains("target sm_60"), "{change}");

        let enrolled = server.send_as(&secrets["enrol"], "POST", "/enrol", &json!({"id": "new"})).json();
        let key = enrolled["key"].as_str().unwrap();
        server.send_as(key, "PUT", "/nodes/new", &report("8.0", "550.54.15")).json();

        // The displaced host's key still writes to its own node, and not over its rival's.
        let rival = server.get("/nodes/twin").json();
        server
            .send_as(&secrets["twin:claimant-2"], "PUT", "/nodes/twin", &report("8.9", "570.124.06"))
            .json();
        assert_eq!(server.get("/nodes/twin:claimant-2").json()["driver"]["version"], "570.124.06");
        assert_eq!(server.get("/nodes/twin").json(), rival);
    }
}

#[test]
fn a_released_key_file_lets_the_new_agent_report() {
    for release in Release::all() {
        let (_owner, server) = restore(&release, Programs::current());
        let host = host_with_libraries(scratch());
        for file in ["key.json", "receipt.json"] {
            host.write(&format!("{STATE}/{file}"), &release.text(file));
        }
        // It has no token, so it cannot enrol again.
        let mut agent = agent_once(&Programs::current(), &host, &server, "gpu-02");
        ProgramOutput::of(agent.args(["--label", "upgraded=yes"])).expect(0, "reported gpu-02");
        let labels = &server.get("/nodes/gpu-02").json()["labels"];
        assert_eq!(*labels, json!({"owner": "ml", "pool": "research", "upgraded": "yes"}));
    }
}

#[test]
fn released_files_give_the_released_answers() {
    for release in Release::all() {
        let records: Vec<CommandRecord> = release.json("commands.json");
        let mut breaks = Vec::new();
        for CommandRecord { line, response } in &records {
            let current = Response::of_command(&Programs::current(), &release.folder(), line);
            breaks.extend(response.breaks(line, &current));
        }
        release.assert_unbroken(&breaks);
    }
}

#[test]
fn a_released_lock_file_is_replaced_by_one_that_says_the_same() {
    for release in Release::all() {
        let folder = scratch();
        for file in ["export.json", "gpufleet.lock"] {
            std::fs::write(folder.path().join(file), release.text(file)).unwrap();
        }
        gpufleet(folder.path(), "targets --inventory export.json --lock gpufleet.lock").expect(0, "");
        let written = read_json(folder.path().join("gpufleet.lock"));
        release.assert_unbroken(&differences("gpufleet.lock: ", &release.json("gpufleet.lock"), &written));
    }
}

#[test]
fn a_released_export_is_imported_with_the_locked_plan() {
    for release in Release::all() {
        let server = Server::with_tokens(&[]);
        let online =
            |line| gpufleet(&release.folder(), &format!("{line} --server {} --token {ADMIN}", server.url));
        online("import export.json").expect(0, "");
        online("targets --locked").expect(0, "");
        let exported: Value = release.json("export.json");
        assert_eq!(server.node_count(), exported["nodes"].as_array().unwrap().len() as u64);
    }
}
