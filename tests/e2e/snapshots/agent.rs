//! `gpufleet-agent`, on the fake driver.
//!
//! The machine that runs the tests may have CUDA libraries of its own. With `--in-container` the agent looks at none,
//! and elsewhere their sections are hidden.

use super::terminal::Terminal;
use crate::agent::{Host, LIBCUDA, NVML};
use crate::harness::Server;

const MODULE: &str = "550.54.15";

fn host(libcuda: &str, libraries: &[(&str, &str)]) -> Host {
    let file = format!("libcuda.so.{MODULE}");
    let path = format!("lib/{file}");
    let driver = [(path.as_str(), libcuda), (NVML, "GPUS=2")];
    let host = Host::with(&[&driver, libraries].concat()).boot(MODULE, 2).named("gpu-01");
    host.link(LIBCUDA, &file).link("lib/libcuda.so", &file);
    host
}

fn terminal(host: &Host) -> Terminal {
    Terminal::new("agent", &host.agent())
        .hiding(r#""agent_version": "[^"]+""#, r#""agent_version": "[VERSION]""#)
        .hiding(r"(?m)^(host +gpu-01, x86_64), .*", "$1, [OS]")
        .hiding(r"(?m)^environment (system|/.*)\n(  .*\n)+\n", "")
}

#[test]
fn of_a_healthy_host() {
    let host = host("INIT=0 ISA=4", &[]);
    terminal(&host).snapshots(&[
        ("probe", "probe --in-container"),
        ("probe_json", "probe --in-container --json"),
        ("selftest", "selftest --in-container"),
        ("search_in_container", "probe --in-container --search envs"),
    ]);
}

#[test]
fn of_an_environment() {
    let libraries = [
        ("venv/lib/libcudart.so.12", "CUDART=12040"),
        ("venv/lib/libcupti.so.12", "CUPTI=22"),
        ("venv/lib/libcusparse.so.12", "CUSPARSE=4"),
        ("venv/lib/libnvrtc.so.12", "RTC=nvrtc"),
    ];
    let host = host("INIT=0 ISA=4", &libraries);
    let terminal = terminal(&host);
    std::os::unix::fs::symlink(host.path("venv"), terminal.path("venv")).unwrap();
    terminal.snapshots(&[
        ("probe_environment", "probe --search venv"),
        ("selftest_environment", "selftest --search venv --environment venv"),
    ]);
}

#[test]
fn of_broken_hosts() {
    for (name, libcuda, subcommand) in [
        ("probe_mismatch", "INIT=803", "probe"),
        ("probe_fabric", "INIT=802", "probe"),
        ("selftest_miscounts", "INIT=0 ISA=4 SECOND=MISCOUNTS", "selftest"),
        ("selftest_without_gpu", "INIT=100", "selftest"),
    ] {
        terminal(&host(libcuda, &[])).snapshot(name, &format!("{subcommand} --in-container"));
    }
}

#[test]
fn reporting_to_a_server() {
    let server = Server::with_tokens(&[]);
    let token = server.send("POST", "/tokens", &serde_json::json!({"role": "enrol"})).json();
    let host = host("INIT=0", &[]);
    let mut agent = host.agent();
    agent.env("GPUFLEET_SERVER", &server.url).env("GPUFLEET_TOKEN", token["token"].as_str().unwrap());
    Terminal::new("agent", &agent).snapshots(&[
        ("run_without_id", "run --once --in-container"),
        ("run_with_wrong_token", "run --once --in-container --id gpu-01 --token wrong"),
        ("run", "run --once --in-container --id gpu-01"),
    ]);
}
