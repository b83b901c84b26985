//! The `gpufleet` command.

use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::harness::{
    ProgramOutput, Server, column, command, gpufleet, read_json, report, repository, scratch, with,
    write_script,
};

fn on_example(line: &str) -> ProgramOutput {
    gpufleet(repository(), &format!("{line} --inventory examples/fleet.json"))
}

#[test]
fn a_server_and_its_export_answer_alike() {
    let server = Server::start();
    let folder = scratch();
    server.import(&read_json("examples/fleet.json"));
    server.put("h200", &read_json("tests/fixtures/h200-report.json"));
    server
        .put("ada-01", &json!({"devices": [], "problems": [{"code": "probe_hung", "message": "\u{1b}[2J"}]}));
    server.put("mi300", &json!({"devices": [{"capability": "gfx942:sramecc+"}]}));
    let online = |line: &str| gpufleet(folder.path(), &format!("{line} --server {}", server.url));
    let export = online("export");
    std::fs::write(folder.path().join("fleet.json"), &export.stdout).unwrap();
    let new = json!({"nodes": [with(report("10.0", "580.178.04"), "id", json!("new"))]});
    std::fs::write(folder.path().join("new.json"), new.to_string()).unwrap();

    for (line, code) in [
        ("targets", 0),
        ("targets --json --features ARCH --selector zone=b", 0),
        ("targets --json --toolkit cu130", 1),
        ("targets --format env --llvm 18 --seen-within 1d --host-arch amd64", 0),
        ("targets --format hip --vendor amd --coverage minimal --ptx none", 0),
        ("targets --format nvcc --toolkit 13.0", 1),
        ("targets --format nvcc --toolkit 13.0 --allow-incomplete", 0),
        ("targets --format nvrtc", 2),
        ("targets --selector pool=none", 1),
        ("targets --json --add new.json --drop id=turing-01 --assume-driver 570.26@gpu.capability=7.0", 0),
        ("nodes", 0),
        ("nodes list --json --selector pool=train", 0),
        ("nodes show ada-01", 0),
    ] {
        let online = online(line);
        let offline = gpufleet(folder.path(), &format!("{line} --inventory fleet.json"));
        assert_eq!(online.code, code, "{line}");
        assert_eq!(online.stdout, offline.stdout, "{line}");
        assert_eq!(online.stderr, offline.stderr, "{line}");
        assert!(offline.code == code && !online.stdout.contains('\u{1b}'), "{line}");
    }
    let plan = server.get("/fleet/targets").json();
    assert_eq!(online("targets --json").json(), plan);
    assert_eq!(online("targets --format torch").stdout, server.get("/fleet/targets/torch").text);

    let fresh = Server::start();
    fresh.import(&export.json());
    assert_eq!(fresh.get("/fleet/targets").json(), plan);
}

#[test]
fn the_manual_shows_the_real_answer() {
    let answer = on_example("targets").expect(0, "").stdout;
    let manual = std::fs::read_to_string(repository().join("docs/planning.md")).unwrap();
    assert!(manual.contains(&answer), "{answer}");
    let stuck = on_example("targets --toolkit 13.0").expect(1, "").stdout;
    assert!(
        stuck.contains("NOT complete") && stuck.contains("upgrade the driver to 580.65.06 or later (6 nodes"),
        "{stuck}"
    );
}

#[test]
fn a_refused_format_prints_no_value() {
    let refused = on_example("targets --format cmake --toolkit 13.0").expect(1, "--allow-incomplete");
    assert_eq!(refused.stdout, "");
    let warned = on_example("targets --format cmake --toolkit 12.9 --selector zone=b")
        .expect(0, "minor_version_compatibility");
    assert_eq!(warned.stdout, "89-real;90-real;90-virtual\n");
    on_example("targets --toolkit 12").expect(2, "12.8, 12.8.1, v12.8 or cu128");
    on_example("targets --server 127.0.0.1:1").expect(2, "not both");
    on_example("nodes retire volta-01").expect(2, "needs a server");
    gpufleet(repository(), "targets --inventory Cargo.toml").expect(2, "Cargo.toml");
}

#[test]
fn an_empty_variable_is_unset_and_a_flag_wins_over_a_set_one() {
    for server in ["", "127.0.0.1:1"] {
        let mut gpufleet = command("gpufleet");
        gpufleet.current_dir(repository()).envs([("GPUFLEET_SERVER", server), ("GPUFLEET_TIMEOUT", "")]);
        ProgramOutput::of(gpufleet.args(["targets", "--inventory", "examples/fleet.json"])).expect(0, "");
    }
}

#[test]
fn a_lock_holds_until_the_fleet_needs_another_build() {
    let folder = scratch();
    let fleet = folder.path().join("fleet.json");
    let lock = folder.path().join("gpufleet.lock");
    std::fs::copy(repository().join("examples/fleet.json"), &fleet).unwrap();
    let run = |line: &str| gpufleet(folder.path(), &format!("targets --inventory fleet.json {line}"));
    run("--locked").expect(2, "--lock gpufleet.lock");
    run("--lock gpufleet.lock --toolkit 13.0").expect(1, "not written");
    run("--lock gpufleet.lock").expect(0, "");
    let written = std::fs::read(&lock).unwrap();

    assert_eq!(
        run("--locked --drop id=hopper-01 --format torch").expect(0, "").stdout,
        "7.0;7.5;8.0;8.9;9.0+PTX\n"
    );
    let changed = run("--lock gpufleet.lock --locked --drop id=turing-01 --format torch");
    assert_eq!(changed.expect(1, "- nvidia-x86_64-cuda12: target sm_75").stdout, "");
    run("--locked --assume-driver 550.54.15@pool=research").expect(1, "+ nvidia-x86_64-cuda12: toolkit 12.4");
    assert_eq!(std::fs::read(&lock).unwrap(), written);

    run("--lock fleet.json").expect(2, "replaces only a lock file");
    assert_eq!(read_json(&fleet), read_json("examples/fleet.json"));
    std::fs::write(&lock, r#"{"lock_version": 2}"#).unwrap();
    run("--locked").expect(2, "newer gpufleet");
}

#[test]
fn nodes_are_labelled_and_retired() {
    let server = Server::start();
    server.import(&read_json("examples/fleet.json"));
    let run = |line: &str| gpufleet(repository(), &format!("nodes {line} --server {}", server.url));
    assert_eq!(
        run("label turing-01 a=b- spot- --json").json()["labels"],
        json!({"a": "b-", "pool": "serve", "zone": "a"})
    );
    for refused in ["retire", "retire --selector=", "retire volta-01 typo", "retire volta-01 --selector a=b"]
    {
        run(refused).expect(2, "");
    }
    assert_eq!(
        run("retire --selector pool=research --dry-run").stdout,
        "would retire volta-01\nwould retire volta-02\n"
    );
    run("retire --selector pool=research --silent-for 1h").expect(0, "no node matches");
    assert_eq!(server.node_count(), 12);
    run("retire --selector pool!=serve").expect(0, "");
    run("retire ada-01").expect(0, "");
    assert_eq!(column(&run("--json").json()["items"], "id"), json!(["ada-02", "turing-01"]));
}

#[test]
fn export_reads_every_page() {
    let server = Server::start();
    let nodes: Vec<_> = (0..2100).map(|n| json!({"id": format!("n{n:04}"), "devices": []})).collect();
    server.import(&json!({"nodes": nodes}));
    let export = gpufleet(repository(), &format!("export --server {}", server.url)).json();
    assert_eq!(column(&export["nodes"], "id"), column(&json!(nodes), "id"));
}

#[test]
fn toolkit_auto_asks_nvcc() {
    let folder = scratch();
    let nvcc = folder.path().join("nvcc");
    let auto = || {
        let arguments = "targets --inventory examples/fleet.json --toolkit auto --json".split(' ');
        ProgramOutput::of(command("gpufleet").current_dir(repository()).env("CUDACXX", &nvcc).args(arguments))
    };
    auto().expect(2, "found no nvcc");
    write_script(&nvcc, "echo 'Cuda compilation tools, release 12.6, V12.6.85'");
    assert_eq!(auto().expect(0, "is CUDA 12.6").json()["builds"][0]["toolkit"], "12.6");
}

#[test]
fn retries_are_bounded_and_a_silent_server_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let ask = |flags: &str| {
        gpufleet(repository(), &format!("targets --server {} {flags}", listener.local_addr().unwrap()))
    };
    let answer = |status: &str, body: &str| {
        let (mut stream, _) = listener.accept().unwrap();
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        write!(
            stream,
            "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
    };
    let plan = on_example("targets --json").stdout;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..3).for_each(|_| answer("502 Bad Gateway", "<html>"));
            answer("200 OK", &plan);
        });
        ask("--retries 1").expect(2, "HTTP 502");
        ask("--retries 1").expect(0, "");
    });
    ask("--retries 0 --timeout 200ms").expect(2, "timed out");
}

#[test]
fn completions_know_the_formats() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            gpufleet(repository(), &format!("completions {shell}")).stdout.contains("github-matrix"),
            "{shell}"
        );
    }
}

#[test]
fn man_pages_name_the_variables_but_not_their_values() {
    let folder = scratch();
    let mut man = command("gpufleet");
    man.args(["man", "new"]).current_dir(&folder);
    ProgramOutput::of(man.env("GPUFLEET_SERVER", "http://builders.invalid").env("GPUFLEET_TOKEN", ""))
        .expect(0, "");
    for name in ["gpufleet.1", "gpufleet-targets.1", "gpufleet-token-create.1"] {
        let page = std::fs::read_to_string(folder.path().join("new").join(name)).unwrap();
        assert!(page.contains("GPUFLEET_SERVER") && page.contains("GPUFLEET_TOKEN"), "{page}");
        assert!(!page.contains("builders"), "{page}");
    }
    gpufleet(folder.path(), "man /dev/null").expect(2, "cannot write into /dev/null");
}
