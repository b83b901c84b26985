//! `gpufleet import` and `gpufleet export`.

use serde_json::json;

use super::terminal::Terminal;
use crate::harness::{Server, report};

#[test]
fn of_each_form() {
    let terminal = Terminal::offline("import");
    for file in [
        "clush.txt",
        "gpu-01.csv",
        "gpu-02.xml",
        "mi300.txt",
        "nodes.json",
        "pdsh.txt",
        "sheet.csv",
        "sinfo.txt",
        "slices.json",
    ] {
        terminal.snapshot(&file.replace('.', "_"), &format!("import --dry-run import/{file}"));
    }
    terminal.write("notes.txt", "nothing of GPUs");
    terminal.snapshot("unknown_form", "import --dry-run notes.txt");
    terminal.snapshot("export_of_file", "export --inventory fleet.json --selector pool=research");
}

#[test]
fn into_a_server() {
    let server = Server::start();
    server.put("hopper-01", &report("9.0", "580.178.04"));
    let terminal = Terminal::online("import", &server);
    let rest = terminal.run("export --inventory fleet.json --selector pool!=research").expect(0, "");
    terminal.write("rest.json", rest.stdout);
    terminal.write("empty.json", json!({"nodes": []}).to_string());
    terminal.snapshots(&[
        ("stored", "import fleet.json --source lab"),
        ("stored_json", "import import/gpu-01.csv --label rack=7 --json"),
        ("prune_refused", "import rest.json --source lab --prune"),
        ("prune_of_nothing", "import empty.json --source lab --prune"),
        ("prune_forced", "import rest.json --source lab --prune --force"),
        ("export", "export --selector gpu.capability>=8.6,pool!=serve"),
    ]);
}
