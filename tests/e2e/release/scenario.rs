//! Fills a server with a small fleet and its past, through one release's agent and command.
//!
//! Every driver is of CUDA 12, which gets no more toolkits. So new rows in the tables change no answer about it.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::agent::{Host, LIBCUDA, NVML};
use crate::harness::{ADMIN, ProgramOutput, Programs, Server, read_json, repository, scratch, write_script};

/// The folder of an agent's `--state-dir`, under its host.
pub(super) const STATE: &str = "state";

const LIBRARIES: [(&str, &str); 6] = [
    ("lib/libcudart.so.12", "CUDART=12040"),
    ("lib/libnccl.so.2", "NCCL=22105"),
    ("lib/libnvrtc.so.12", "RTC=nvrtc"),
    ("first/libnvJitLink.so.12", "NVJITLINK=3"),
    ("envs/train/lib/libnvJitLink.so.12", "NVJITLINK=9"),
    ("envs/train/lib/libcusparse.so.12", "CUSPARSE=0"),
];

fn host(folder: TempDir, libraries: &[(&str, &str)], gpus: u8) -> Host {
    Host::in_folder(folder, libraries).boot("550.54.15", gpus).named("gpu-host")
}

/// A host with two GPUs, a compiler, and libraries in two environments. Its driver reads less PTX than the tables
/// say, so that the stored result of its self-test shows in answers.
pub(super) fn host_with_libraries(folder: TempDir) -> Host {
    let driver = [(LIBCUDA, "INIT=0 ISA=2"), (NVML, "GPUS=2")];
    let host = host(folder, &[&driver[..], &LIBRARIES].concat(), 2);
    std::fs::create_dir(host.path("bin")).unwrap();
    write_script(&host.path("bin/nvcc"), "echo 'Cuda compilation tools, release 12.4, V12.4.131'");
    host
}

/// `run --once`, as `id`.
pub(super) fn agent_once(programs: &Programs, host: &Host, server: &Server, id: &str) -> Command {
    let mut agent = host.agent_of(programs);
    agent.args(["run", "--once", "--state-dir", STATE, "--id", id, "--server", &server.url]);
    agent
}

pub(super) struct Scenario<'a> {
    programs: &'a Programs,
    server: &'a Server,
    /// Tokens by their names, and nodes' keys by the ids that their nodes end up with.
    pub(super) secrets: BTreeMap<String, String>,
}

impl<'a> Scenario<'a> {
    pub(super) fn new(programs: &'a Programs, server: &'a Server) -> Self {
        Self { programs, server, secrets: BTreeMap::new() }
    }

    /// Runs the command as an admin, among the fixtures. It must succeed.
    #[track_caller]
    pub(super) fn gpufleet(&self, line: &str) -> ProgramOutput {
        let mut command = self.programs.command("gpufleet");
        command.env("GPUFLEET_SERVER", &self.server.url).env("GPUFLEET_TOKEN", ADMIN);
        command.current_dir(repository().join("tests/fixtures")).args(line.split(' '));
        ProgramOutput::of(&mut command).expect(0, "")
    }

    pub(super) fn create_tokens(&mut self) {
        for (name, role) in [("read", "read"), ("enrol", "enrol"), ("admin", "admin"), ("revoked", "read")] {
            let created = self.gpufleet(&format!("token create --role {role} --name {name}"));
            self.secrets.insert(name.to_owned(), created.stdout.trim().to_owned());
        }
        self.gpufleet("token revoke 4");
    }

    /// The prune retires `turing-01` and the nodes whose driver is of CUDA 13.
    pub(super) fn import_nodes(&self) {
        self.gpufleet("import ../../examples/fleet.json --source lab --label rack=1");
        let folder = scratch();
        let rest = folder.path().join("rest.json");
        let kept = "export --inventory ../../examples/fleet.json --selector driver.cuda<13.0,id!=turing-01";
        std::fs::write(&rest, self.gpufleet(kept).stdout).unwrap();
        self.gpufleet(&format!("import {} --source lab --label rack=1 --prune --force", rest.display()));
        self.gpufleet("import import/mi300.txt");
        self.gpufleet("import import/gpu-01.csv --label rack=2");
    }

    /// Enrols `host` as `gpu-02`, and reports its libraries and its self-test.
    pub(super) fn report_libraries(&mut self, host: &Host) {
        let flags = ["--selftest", "--search", "envs", "--label", "pool=train"];
        self.enrol(host, "gpu-02", &flags, "gpu-02");
    }

    /// Two hosts claim `twin`. The first is broken, and its problems name files in `folder`.
    pub(super) fn claim_one_id_twice(&mut self, folder: TempDir) {
        let first = host(folder, &[(LIBCUDA, "INIT=802"), (NVML, "GPUS=2")], 2);
        self.enrol(&first, "twin", &["--in-container"], "twin:claimant-2");
        let second = host(scratch(), &[(LIBCUDA, "INIT=0 GPUS=1"), (NVML, "GPUS=1")], 1);
        self.enrol(&second, "twin", &["--in-container"], "twin");
    }

    /// Labels two nodes, and retires one that has an agent.
    pub(super) fn act_as_operator(&mut self) {
        let sold = host(scratch(), &[(LIBCUDA, "INIT=0"), (NVML, "GPUS=2")], 2);
        self.enrol(&sold, "gone", &["--in-container"], "gone");
        self.gpufleet("nodes label gone reason=sold");
        self.gpufleet("nodes retire gone");
        self.gpufleet("nodes label gpu-02 owner=ml pool=research");
        self.gpufleet("nodes label volta-02 gpufleet/ignore=true");
    }

    fn enrol(&mut self, host: &Host, id: &str, flags: &[&str], name_of_key: &str) {
        let mut agent = agent_once(self.programs, host, self.server, id);
        agent.args(flags).env("GPUFLEET_TOKEN", &self.secrets["enrol"]);
        ProgramOutput::of(&mut agent)
            .expect(0, &format!("enrolled {id}"))
            .expect(0, &format!("reported {id}"));
        let key = read_json(host.path(STATE).join("key.json"));
        assert_eq!(key["id"], json!(id));
        self.secrets.insert(name_of_key.to_owned(), key["key"].as_str().unwrap().to_owned());
    }
}
