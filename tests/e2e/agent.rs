//! The agent, on hosts made of fake libraries and an empty sysfs.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Outcome, Process, Reply, Server, column, command, eventually, repository, scratch};

struct Host(TempDir);

impl Host {
    /// Each library is its path under the host, and the macro that says what it is.
    fn with(libraries: &[(&str, &str)]) -> Self {
        let host = Self(scratch());
        for folder in ["first", "lib"] {
            std::fs::create_dir(host.path(folder)).unwrap();
        }
        // An empty library hides any real NVML of the machine that runs the tests.
        for (path, macros) in libraries.iter().chain(&[("lib/libnvidia-ml.so.1", "")]) {
            host.install(path, macros);
        }
        host
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn install(&self, path: &str, macros: &str) {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-o"])
            .arg(self.path("new"))
            .arg(repository().join("tests/fixtures/fake_cuda.c"));
        Outcome::of(cc.args(macros.split_whitespace().map(|name| format!("-D{name}")))).expect(0, "");
        std::fs::rename(self.path("new"), self.path(path)).unwrap();
    }

    fn agent(&self) -> Command {
        let mut agent = command("gpufleet-agent");
        let folders = std::env::join_paths([self.path("first"), self.path("lib")]).unwrap();
        agent.env("LD_LIBRARY_PATH", folders).env("GPUFLEET_HOST_ROOT", self.0.path());
        agent
    }

    /// Without what the real machine adds: its own libraries, and the lack of NVML.
    fn probe(&self, arguments: &[&str]) -> Value {
        let mut report =
            Outcome::of(self.agent().args(["probe", "--json"]).args(arguments)).expect(0, "").json();
        let is_ours = |item: &Value| item.to_string().contains(self.0.path().to_str().unwrap());
        report["libraries"].as_array_mut().unwrap().retain(is_ours);
        report["problems"].as_array_mut().unwrap().retain(|problem| {
            problem["code"] == "no_gpu" || (is_ours(problem) && problem["code"] != "nvml_unavailable")
        });
        report
    }
}

#[test]
fn a_host_with_only_a_stub_has_no_gpu_and_says_so() {
    let host = Host::with(&[("lib/libcuda.so.1", "INIT=34")]);
    let report = host.probe(&[]);
    assert_eq!((&report["devices"], &report["driver"]), (&json!([]), &Value::Null));
    assert_eq!(column(&report["problems"], "code"), json!(["no_gpu"]));
    assert_eq!(report["host"]["arch"], std::env::consts::ARCH);
    assert!(Outcome::of(host.agent().arg("probe")).stdout.contains("This host has no GPU"));
}

#[test]
fn devices_come_from_the_libcuda_that_programs_load_not_from_a_stub() {
    let report =
        Host::with(&[("first/libcuda.so", "INIT=34 BARE"), ("lib/libcuda.so.1", "INIT=0")]).probe(&[]);
    assert_eq!((&report["driver"]["cuda"], &report["problems"]), (&json!("12.4"), &json!([])));
    assert_eq!(
        report["devices"][1],
        json!({"name": "Fake 1", "vendor": "nvidia", "capability": "8.9", "uuid": "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1",
               "pci_address": "0000:02:00.0", "memory_mib": 16384, "warp_size": 32})
    );
}

#[test]
fn libraries_are_the_loaders_pick_and_one_crash_costs_nothing_else() {
    let host = Host::with(&[
        ("lib/libcuda.so.1", "INIT=0"),
        ("first/libcudart.so.12", "CUDART=12080"),
        ("lib/libcudart.so.12", "CUDART=12010"),
        ("lib/libcudart.so.11.0", "CUDART=11080"),
        ("lib/libcupti.so.13", "CUPTI=0"),
        ("lib/libcupti.so.12", "CUPTI=26"),
        ("lib/libcusparse.so.12", "CUSPARSE"),
    ]);
    std::os::unix::fs::symlink("gone", host.path("first/libcusparse.so.12")).unwrap();
    let report = host.probe(&[]);
    assert_eq!(
        column(&report["libraries"], "name"),
        json!(["cudart", "cudart", "cupti", "cupti", "cusparse"])
    );
    assert_eq!(column(&report["libraries"], "version"), json!(["12.8", "11.8", null, null, "12.5.10"]));
    assert_eq!(column(&report["libraries"], "version_code"), json!([12080, 11080, null, 26, 12510]));
    assert_eq!(column(&report["problems"], "code"), json!(["library_version_unknown"]));
    assert_eq!(column(&report["devices"], "capability"), json!(["8.0", "8.9"]));
}

#[test]
fn a_broken_driver_is_a_problem_in_a_valid_report() {
    for (macros, timeout, code, cause) in [
        ("INIT=802", "25s", "cuda_init_failed", "fabricmanager"),
        ("INIT=54321", "25s", "cuda_init_failed", "54321"),
        ("INIT=0 BARE", "25s", "cuda_unreadable", "cuDeviceGetCount"),
        ("INIT=-1", "3s", "probe_hung", "in time"),
    ] {
        let host = Host::with(&[("lib/libcuda.so.1", macros), ("lib/libcudart.so.12", "CUDART=12080")]);
        let report = host.probe(&["--probe-timeout", timeout]);
        assert_eq!(column(&report["problems"], "code"), json!([code]));
        assert!(report["problems"][0]["message"].as_str().unwrap().contains(cause), "{report}");
        assert_eq!(report["libraries"][0]["version"], "12.8");
    }
}

#[test]
fn root_loads_nothing_that_another_user_can_write() {
    let host = Host::with(&[("lib/libcuda.so.1", "INIT=0"), ("first/libcudart.so.12", "CUDART=12080")]);
    std::fs::set_permissions(host.path("first"), PermissionsExt::from_mode(0o777)).unwrap();
    let expected = if nix::unistd::geteuid().is_root() { json!([null]) } else { json!(["12.8"]) };
    assert_eq!(column(&host.probe(&[])["libraries"], "version"), expected);
}

#[test]
fn run_keeps_the_server_current_and_stops_cleanly() {
    let (server, host) = (Server::start(), Host::with(&[("lib/libcuda.so.1", "INIT=0")]));
    let mut agent = host.agent();
    agent.args(["run", "--server", &server.url, "--id", "n", "--label", "pool=train", "--interval", "200ms"]);
    let mut agent = Process(agent.stderr(std::process::Stdio::null()).spawn().unwrap());
    let reported = || eventually("the node is there", || (server.node_count() == 1).then_some(()));
    reported();
    assert_eq!(server.get("/fleet/targets/torch?selector=pool%3Dtrain").text, "8.0;8.9+PTX\n");

    Reply::to(server.request("DELETE", "/nodes/n"));
    reported();

    host.install("lib/libcuda.so.1", "INIT=803");
    eventually("the fault is reported", || {
        (server.get("/fleet").json()["degraded_count"] == 1).then_some(())
    });
    assert_eq!(server.get("/fleet/targets/torch").text, "8.0;8.9+PTX\n");
    assert!(agent.end(Signal::SIGTERM).success());
}

#[test]
fn once_sends_only_what_is_new_and_fails_without_a_server() {
    let (mut server, host) = (Server::start(), Host::with(&[("lib/libcuda.so.1", "INIT=0")]));
    let url = server.url.clone();
    let once = |label: &str| {
        let arguments = ["run", "--once", "--id", "n", "--server", &url, "--label", label, "--state-dir"];
        Outcome::of(host.agent().args(arguments).arg(host.path("state")))
    };
    once("a=1").expect(0, "reported n with 2 GPUs");
    assert_eq!(once("a=1").expect(0, "").stderr, "");
    once("a=2").expect(0, "reported n");
    server.process.end(Signal::SIGTERM);
    once("a=2").expect(2, "cannot reach");
}
