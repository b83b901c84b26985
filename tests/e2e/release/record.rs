//! Makes a release's folder of fixtures with that release's own programs:
//!
//! `GPUFLEET_RELEASED_BIN=FOLDER cargo test --workspace --test e2e -- --ignored record_release`

use std::collections::BTreeMap;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::answers::Response;
use super::scenario::{STATE, Scenario, host_with_libraries};
use super::upgrade::{CommandRecord, RequestRecord, restore};
use super::{Release, flags, openapi};
use crate::agent::Host;
use crate::harness::{ADMIN, ProgramOutput, Programs, Server, repository, sql};

/// A cluster that restores the dump has not reached the transaction ids that follow these.
const USE_UP_TRANSACTION_IDS: &str =
    "DO $$ BEGIN FOR i IN 1..20000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$";

/// Moves every time into the past, without firing triggers. All agents are then silent, as they will be whenever the
/// fixtures are read, and so no answer depends on the clock.
const AGE_EVERY_ROW: &str = "
    SET session_replication_role = replica;
    DO $$ DECLARE found record; BEGIN
        FOR found IN SELECT table_name, column_name FROM information_schema.columns
                     WHERE table_schema = 'public' AND data_type = 'timestamp with time zone' LOOP
            EXECUTE format('UPDATE %I SET %2$I = %2$I - interval ''3 years''', found.table_name, found.column_name);
        END LOOP;
    END $$";

/// Asked with the read token.
const READS: [&str; 24] = [
    "/fleet",
    "/fleet/targets",
    "/fleet/targets?toolkit=12.8&features=arch&selector=rack%3D1",
    "/fleet/targets?seen_within=1d&coverage=minimal&vendor=nvidia",
    "/fleet/targets/nvcc",
    "/fleet/targets/hip",
    "/fleet/targets/nvrtc",
    "/fleet/libraries",
    "/fleet/problems",
    "/fleet/history",
    "/fleet/history?limit=1&cursor=3",
    "/nodes",
    "/nodes?selector=owner%3Dml,pool%3Dresearch&limit=1",
    "/nodes?silent_for=1d&selector=id!%3Dgpu-02",
    "/nodes/twin:claimant-2",
    "/nodes/gone",
    "/nodes/gone/history",
    "/nodes/gpu-02/history",
    "/nodes/turing-01/history",
    "/nodes/twin/history",
    "/nodes/twin:claimant-2/history",
    "/nodes/volta-02/history",
    "/compat/cuda/12.4",
    "/tokens",
];

/// Run in the release's folder.
const COMMANDS: [&str; 9] = [
    "targets --inventory export.json --json",
    "targets --inventory export.json --locked --format cmake",
    "targets --inventory export.json --locked --format cmake --drop pool=research",
    "nodes --inventory export.json --json --selector id=gpu-02",
    "problems --inventory export.json --json",
    "libraries --inventory export.json --json",
    "check --inventory export.json --json ../built/libkernels.a --selector id=gpu-02 --preset jax",
    "export --inventory export.json",
    INSPECT,
];
const INSPECT: &str = "inspect --json ../built/libhopper.so ../built/libseparate.so ../built/libkernels.a \
                       ../built/hip.o ../built/kernel.ptx ../built/lto.o ../built/sm_90a.cubin ../built/zstd.fatbin";

#[test]
#[ignore = "writes a release's fixtures; it needs GPUFLEET_RELEASED_BIN"]
fn record_release() {
    let programs = Programs::released();
    let version = ProgramOutput::of(programs.command("gpufleet").arg("--version")).expect(0, "").stdout;
    let release = Release { version: version.split_whitespace().last().unwrap().to_owned() };
    let is_new = std::fs::create_dir(release.folder()).is_ok();
    assert!(is_new, "{} is recorded already; delete it to record it again", release.folder().display());

    let recorder = Recorder { programs, release };
    recorder.interfaces();
    let secrets = recorder.database();
    let (_owner, server) = restore(&recorder.release, recorder.programs.clone());
    recorder.files(&server);
    recorder.commands();
    recorder.requests(&server, &secrets);
    recorder.assert_nothing_of_this_machine();
}

struct Recorder {
    programs: Programs,
    release: Release,
}

impl Recorder {
    fn write(&self, file: &str, text: &str) {
        std::fs::write(self.release.path(file), text).unwrap();
    }

    fn write_json(&self, file: &str, value: &Value, depth: usize) {
        self.write(file, &(unfolded(value, depth, "") + "\n"));
    }

    fn gpufleet(&self, line: &str) -> String {
        let mut command = self.programs.command("gpufleet");
        ProgramOutput::of(command.current_dir(self.release.folder()).args(line.split(' ')))
            .expect(0, "")
            .stdout
    }

    fn interfaces(&self) {
        self.write("help.txt", &flags::transcript(&self.programs));
        let mut document =
            ProgramOutput::of(self.programs.command("gpufleet-server").arg("--print-openapi")).json();
        openapi::strip_wording(&mut document);
        self.write_json("openapi.json", &document, 3);
    }

    /// Returns the secrets that the database knows.
    fn database(&self) -> BTreeMap<String, String> {
        let owner = Server::with_tokens_of(self.programs.clone(), &[]);
        owner.sql("CREATE DATABASE fleet");
        let url = owner.url_of_database("fleet");
        let mut server = Server::with_tokens_of(self.programs.clone(), &["--database-url", &url]);
        let host = host_with_libraries(fixed_folder("gpufleet-host"));

        let mut scenario = Scenario::new(&self.programs, &server);
        scenario.create_tokens();
        scenario.import_nodes();
        owner.sql(USE_UP_TRANSACTION_IDS);
        scenario.report_libraries(&host);
        scenario.claim_one_id_twice(fixed_folder("gpufleet-twin"));
        scenario.act_as_operator();
        let secrets = scenario.secrets;
        self.write_json("secrets.json", &json!(secrets), 1);
        self.agent_state(&host);

        server.process.end(Signal::SIGTERM);
        sql(&url, AGE_EVERY_ROW);
        self.write("database.sql", &dump(&url));
        secrets
    }

    fn agent_state(&self, host: &Host) {
        for file in ["key.json", "receipt.json"] {
            self.write(file, &std::fs::read_to_string(host.path(STATE).join(file)).unwrap());
        }
    }

    fn files(&self, server: &Server) {
        self.write("export.json", &self.gpufleet(&format!("export --server {} --token {ADMIN}", server.url)));
        self.gpufleet("targets --inventory export.json --lock gpufleet.lock");
        self.write("inspect.json", &self.gpufleet(INSPECT));
    }

    fn commands(&self) {
        let records = COMMANDS.map(|line| CommandRecord {
            line: line.to_owned(),
            response: Response::of_command(&self.programs, &self.release.folder(), line),
        });
        self.write_json("commands.json", &json!(records), 4);
    }

    fn requests(&self, server: &Server, secrets: &BTreeMap<String, String>) {
        let mut records = Vec::new();
        for (bearer, request, body) in self.questions() {
            let response = Response::of_server(server, &secrets[bearer], &request, body.as_ref());
            records.push(RequestRecord { bearer: bearer.to_owned(), request, body, response });
        }
        self.write_json("requests.json", &json!(records), 4);
    }

    /// The name of each one's secret, its method and path, and its body. Those that write come last.
    fn questions(&self) -> Vec<(&'static str, String, Option<Value>)> {
        let receipt = self.release.json::<Value>("receipt.json")["receipt"].clone();
        let report = json!({"driver": {"version": "550.54.15"}, "devices": [{"capability": "8.0"}]});
        let others = [
            ("admin", "GET /tokens", None),
            ("revoked", "GET /fleet", None),
            ("enrol", "GET /fleet", None),
            ("read", "POST /fleet/check?selector=id%3Dgpu-02", Some(self.release.json("inspect.json"))),
            ("read", "POST /fleet/check?vendor=amd", Some(self.release.json("inspect.json"))),
            ("read", "POST /fleet/targets/torch", Some(json!({"drop": "pool=research"}))),
            ("gone", "PUT /nodes/gone", Some(report.clone())),
            ("gpu-02", "PUT /nodes/twin", Some(report)),
            ("gpu-02", "POST /nodes/gpu-02/heartbeat", Some(receipt)),
            (
                "admin",
                "POST /nodes/import/prune",
                Some(json!({"sources": ["lab"], "keep": ["ada-01"], "force": true})),
            ),
            ("admin", "POST /nodes/import", Some(json!({"nodes": [{"id": "gone", "devices": []}]}))),
            ("read", "GET /nodes/gone", None),
        ];
        let reads = READS.map(|path| ("read", format!("GET {path}"), None));
        let others = others.map(|(bearer, request, body)| (bearer, request.to_owned(), body));
        reads.into_iter().chain(others).collect()
    }

    fn assert_nothing_of_this_machine(&self) {
        let hostname = format!("\"{}\"", nix::unistd::gethostname().unwrap().display());
        for entry in std::fs::read_dir(self.release.folder()).unwrap() {
            let path = entry.unwrap().path();
            let text = std::fs::read_to_string(&path).unwrap();
            for trace in [&hostname, repository().to_str().unwrap(), "/tmp/.tmp", "\"/usr/", "\"/opt/"] {
                assert!(
                    !text.contains(trace),
                    "{} holds {trace}; record on a machine without CUDA",
                    path.display()
                );
            }
        }
    }
}

/// For a host whose paths stand in the fixtures, so its name has no random part.
fn fixed_folder(name: &str) -> TempDir {
    tempfile::Builder::new().prefix(name).rand_bytes(0).tempdir_in("/tmp").unwrap()
}

/// Plain SQL, without the comments and settings that belong to one version of Postgres.
fn dump(url: &str) -> String {
    let mut pg_dump = Command::new("pg_dump");
    pg_dump.args(["--no-owner", "--no-privileges", "--encoding=UTF8", url]).env("PGTZ", "UTC");
    let text = ProgramOutput::of(&mut pg_dump).expect(0, "").stdout;
    let dropped = ["--", "\\restrict", "\\unrestrict", "SET transaction_timeout"];
    let is_kept = |line: &&str| *line != "\n" && !dropped.iter().any(|start| line.starts_with(start));
    text.split_inclusive('\n').filter(is_kept).collect()
}

/// JSON with a line for each member down to `depth`, which is short and still suits grep.
fn unfolded(value: &Value, depth: usize, indent: &str) -> String {
    let inner = format!("{indent} ");
    let member = |(name, child): (&String, &Value)| {
        format!("{inner}{}: {}", json!(name), unfolded(child, depth - 1, &inner))
    };
    let item = |child: &Value| format!("{inner}{}", unfolded(child, depth - 1, &inner));
    match value {
        Value::Object(object) if depth > 0 && !object.is_empty() => {
            let lines: Vec<_> = object.iter().map(member).collect();
            format!("{{\n{}\n{indent}}}", lines.join(",\n"))
        }
        Value::Array(list) if depth > 0 && !list.is_empty() => {
            let lines: Vec<_> = list.iter().map(item).collect();
            format!("[\n{}\n{indent}]", lines.join(",\n"))
        }
        _ => value.to_string(),
    }
}
