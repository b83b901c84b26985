//! `gpufleet import`, and `--inventory` on the same files.

mod files;
mod kubernetes;
mod one_host;
mod sheets;
mod slurm;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{ProgramOutput, Server, column, command, read_json, report, repository, scratch};

fn fixtures() -> PathBuf {
    repository().join("tests/fixtures/import")
}

fn fixture(name: &str) -> String {
    std::fs::read_to_string(fixtures().join(name)).unwrap()
}

/// Runs among the fixtures. `line` is split at spaces.
fn gpufleet(line: &str, input: impl AsRef<[u8]>) -> ProgramOutput {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let stdin = file.reopen().unwrap();
    ProgramOutput::of(command("gpufleet").current_dir(fixtures()).args(line.split(' ')).stdin(stdin))
}

/// A line for each node: its id, `COUNTxCAPABILITY` for each device, and whatever else it has.
#[track_caller]
fn brief(outcome: &ProgramOutput) -> Vec<String> {
    outcome.json()["nodes"].as_array().unwrap().iter().map(brief_of_node).collect()
}

fn brief_of_node(node: &Value) -> String {
    let mut words = vec![node["id"].as_str().unwrap().to_owned()];
    for device in node["devices"].as_array().unwrap() {
        let count = device["count"].as_u64().unwrap_or(1);
        let capability = device["capability"].as_str().unwrap_or("?");
        words.push(format!("{count}x{capability}"));
    }
    for fact in [&node["driver"]["version"], &node["driver"]["cuda"], &node["host"]["arch"]] {
        words.extend(fact.as_str().map(str::to_owned));
    }
    for (key, value) in node["labels"].as_object().unwrap() {
        words.push(format!("{key}={}", value.as_str().unwrap()));
    }
    for problem in node["problems"].as_array().unwrap() {
        words.push(format!("!{}", problem["code"].as_str().unwrap()));
    }
    words.join(" ")
}

#[track_caller]
fn read(arguments: &str) -> Vec<String> {
    brief(&gpufleet(&format!("import --dry-run {arguments}"), ""))
}

#[track_caller]
fn read_text(text: impl AsRef<[u8]>) -> Vec<String> {
    brief(&gpufleet("import --dry-run -", text))
}

#[track_caller]
fn read_host(text: &str) -> String {
    brief(&gpufleet("import --dry-run --id n -", text)).join("|")
}

#[test]
fn no_damage_to_a_file_makes_a_reader_panic() {
    let mut random = fastrand::Rng::with_seed(6);
    let pieces = [
        "",
        "\n",
        ",",
        "\"",
        "[",
        "]",
        "(",
        ":",
        ": ",
        "é",
        ".",
        "<",
        "&",
        "99999999999",
        "x",
        "g.",
        "|",
        "–",
        "=",
    ];
    for name in ALL_FORMS.split(' ').chain(FURTHER_FORMS.split(' ')) {
        for _ in 0..25 {
            let mut text: Vec<_> = fixture(name).chars().map(String::from).collect();
            for _ in 0..3 {
                let place = random.usize(..text.len());
                text[place] = random.choice(pieces).unwrap().to_owned();
            }
            let outcome = gpufleet("nodes --inventory -", text.concat());
            assert!(matches!(outcome.code, 0 | 2), "{}{}", text.concat(), outcome.stderr);
        }
    }
}

const ALL_FORMS: &str = "gpu-01.csv gpu-02.xml pdsh.txt nodes.json slices.json sinfo.txt mi300.txt sheet.csv";
const FURTHER_FORMS: &str =
    "ws-01.txt list-01.txt query-01.txt dcgm.txt nodes.yaml scontrol.txt slurm.conf manual.md";

#[test]
fn a_server_plans_as_the_files_do_and_as_its_export_does() {
    let server = Server::start();
    let empty = Server::start();
    let folder = scratch();
    let on = |server: &Server, line: &str, input: &str| {
        gpufleet(&format!("{line} --server {}", server.url), input)
    };
    on(&server, "import gpu-01.csv -", "host,gpu\n,T4\n").expect(2, "line 2");
    assert_eq!(server.node_count(), 0);

    let versions = || {
        assert_eq!(on(&server, &format!("import {ALL_FORMS}"), "").stdout, "imported 25 nodes\n");
        server.sql("SELECT id, nodes.xmin, reports.xmin FROM nodes JOIN reports ON node_id = id ORDER BY id")
    };
    assert_eq!(versions(), versions());
    let file = folder.path().join("fleet.json");
    std::fs::write(&file, gpufleet(&format!("import --dry-run {ALL_FORMS}"), "").stdout).unwrap();
    let offline = gpufleet(&format!("targets --json --inventory {}", file.display()), "");
    assert_eq!(offline.json(), server.get("/fleet/targets").json());

    server.put("h200", &read_json("tests/fixtures/h200-report.json"));
    server.put("broken", &json!({"devices": [{"name": "NVIDIA B200"}]}));
    on(&empty, "import -", &on(&server, "export", "").stdout).expect(0, "");
    assert_eq!(empty.get("/fleet/targets").json(), server.get("/fleet/targets").json());
}

#[test]
fn prune_retires_what_its_source_dropped_and_leaves_agents_alone() {
    let server = Server::start();
    let import =
        |flags: &str, input: &str| gpufleet(&format!("import - --server {} {flags}", server.url), input);
    let ids = || column(&server.get("/nodes").json()["items"], "id");
    import("--source other", "x gpu:a100:1 p\n").expect(0, "");
    import("--label site=a", "a[1-3] gpu:a100:1 p\nv gpu:v100:1 p\n").expect(0, "");
    server.put("a3", &report("9.0", "550.54.15"));
    assert_eq!(server.get("/nodes/a3").json()["labels"], json!({"partition/p": "true", "site": "a"}));
    let kept = import("--json", "a3 gpu:a100:1 p\n").json();
    assert_eq!(kept, json!({"stored": 0, "kept_live": 1, "retired": []}));
    assert_eq!(server.get("/nodes/a3").json()["devices"][0]["capability"], "9.0");

    import("--prune", "").expect(2, "lists no node; to prune anyway");
    import("--prune", "NODELIST GRES\n").expect(2, "lists no node; to prune anyway");
    import("--prune", "a1 gpu:a100:1 p\n").expect(2, "Retiring a2, v would change the plan");
    assert_eq!(ids(), json!(["a1", "a2", "a3", "v", "x"]));
    assert_eq!(
        import("--prune", "a1 gpu:a100:1 p\nv gpu:v100:1 p\n").stdout,
        "imported 2 nodes\nretired a2\n"
    );
    assert_eq!(import("--prune --force --json", "a1 gpu:a100:1 p\n").json()["retired"], json!(["v"]));
    import("--prune --force", "").expect(2, "--source");
    import("--prune --force --from slurm", "").expect(0, "lists no node");
    assert_eq!(ids(), json!(["a3", "x"]));

    assert_eq!(import("--json", "n[1-4500] gpu:l4:1 p\n").json()["stored"], 4500);
    assert_eq!(server.node_count(), 4502);
}
