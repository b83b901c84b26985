//! `gpufleet-agent run`.

use std::process::Stdio;

use nix::sys::signal::Signal;

use super::{Host, LIBCUDA, NVML};
use crate::harness::{Process, ProgramOutput, Reply, Server, eventually};

#[test]
fn run_keeps_the_server_current_and_stops_cleanly() {
    let server = Server::start();
    let host = Host::with(&[(LIBCUDA, "INIT=0")]);
    let mut agent = host.agent();
    agent.args(["run", "--server", &server.url, "--id", "n", "--label", "pool=train", "--interval", "200ms"]);
    let mut agent = Process(agent.stderr(Stdio::null()).spawn().unwrap());
    let reported = || eventually("the node is there", || (server.node_count() == 1).then_some(()));
    reported();
    assert_eq!(server.get("/fleet/targets/torch?selector=pool%3Dtrain").text, "8.0;8.9+PTX\n");

    Reply::to(server.request("DELETE", "/nodes/n"));
    reported();
    assert_eq!(host.count("probe"), 1);
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", agent.0.id())).unwrap();
    assert!(!maps.contains("libcuda"));

    host.install(LIBCUDA, "INIT=803");
    eventually("the fault is reported", || {
        (server.get("/fleet").json()["degraded_count"] == 1).then_some(())
    });
    assert_eq!(server.get("/fleet/targets/torch").text, "8.0;8.9+PTX\n");
    assert!(agent.end(Signal::SIGTERM).success());
}

#[test]
fn once_sends_only_what_is_new_and_fails_without_a_server() {
    let mut server = Server::start();
    let host = Host::with(&[(LIBCUDA, "INIT=0")]);
    let url = server.url.clone();
    let once = |label: &str| {
        ProgramOutput::of(host.agent().args([
            "run",
            "--once",
            "--id",
            "n",
            "--server",
            &url,
            "--label",
            label,
            "--state-dir",
            "state",
        ]))
    };
    once("a=1").expect(0, "reported n with 2 GPUs");
    assert_eq!(once("a=1").expect(0, "").stderr, "");
    once("a=2").expect(0, "reported n");
    server.process.end(Signal::SIGTERM);
    once("a=2").expect(2, "cannot reach");
}

#[test]
fn it_probes_and_tests_again_only_when_the_host_changes() {
    let server = Server::start();
    let host = Host::with(&[(LIBCUDA, "INIT=0 GPUS=1 ISA=4")]).boot("550.54.15", 1);
    let cycle = |flags: &[&str]| {
        let arguments =
            ["run", "--once", "--selftest", "--id", "n", "--search", "envs", "--state-dir", "state"];
        ProgramOutput::of(host.agent().args(arguments).args(["--server", &server.url]).args(flags))
            .expect(0, "");
        (host.count("probe"), host.count("selftest"))
    };
    assert_eq!(cycle(&[]), (1, 1));
    assert_eq!(cycle(&[]), (1, 1));
    let changes: [&dyn Fn(); 6] = [
        &|| host.install("envs/new/lib/libnccl.so.2", "NCCL=23207"),
        &|| host.install("envs/new/lib/libnccl.so.2", "NCCL=23208"),
        &|| {
            _ = host.write(
                "proc/driver/nvidia/version",
                "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.90.07",
            )
        },
        &|| _ = host.write("proc/driver/nvidia/capabilities/gpu0/mig/gi1/ci0/access", ""),
        &|| _ = host.write("proc/sys/kernel/random/boot_id", "another"),
        &|| _ = host.write("state/probe.json", "{\"fingerprint\":"),
    ];
    for (count, change) in (2..).zip(changes) {
        change();
        assert_eq!(cycle(&[]), (count, count));
        assert_eq!(cycle(&[]), (count, count));
    }
    std::fs::hard_link(host.path("envs/new/lib/libnccl.so.2"), host.path("shared")).unwrap();
    assert_eq!(cycle(&[]), (7, 7));
    assert_eq!(cycle(&["--reprobe-after", "1ms"]), (8, 7));
    assert_eq!(server.get("/nodes/n").json()["devices"][0]["selftest"]["max_ptx_isa"], "8.4");
}

#[test]
fn a_fault_that_ends_without_a_changed_file_is_noticed() {
    let server = Server::start();
    let host = Host::with(&[(LIBCUDA, "INIT=0"), (NVML, "GPUS=2")]);
    let mut agent = host.agent();
    agent
        .args(["run", "--server", &server.url, "--id", "n", "--interval", "100ms"])
        .env("FAKE_FABRIC", host.path("up"));
    let _agent = Process(agent.stderr(Stdio::null()).spawn().unwrap());
    let degraded = |count: u64| (server.get("/fleet").json()["degraded_count"] == count).then_some(());
    eventually("the fabric is down", || degraded(1));
    let problem = &server.get("/fleet/problems").json()["problems"][0];
    assert_eq!([&problem["code"], &problem["severity"]], ["fabric_not_ready", "broken"]);
    host.write("up", "");
    eventually("the fabric is up", || degraded(0));
}

#[test]
fn stopping_ends_a_compiler_that_hangs() {
    let host = Host::with(&[(LIBCUDA, "INIT=0")]);
    host.write("bin/nvcc", "#!/bin/sh\necho $$ >pid\nexec /bin/sleep 100\n").set_mode("bin/nvcc", 0o755);
    let mut agent = host.agent();
    let agent = agent.args(["run", "--server", "127.0.0.1:1", "--id", "n"]).stderr(Stdio::null());
    let mut agent = Process(agent.spawn().unwrap());
    let pid: u32 =
        eventually("it runs", || std::fs::read_to_string(host.path("pid")).ok()?.trim().parse().ok());
    assert!(agent.end(Signal::SIGTERM).success());
    let is_alive = || {
        std::fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| !status.contains("zombie"))
    };
    eventually("it has ended", || (!is_alive()).then_some(()));
}
