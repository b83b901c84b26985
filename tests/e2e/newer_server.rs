//! The command, against a server whose answers have words that this release lacks.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::harness::{ProgramOutput, gpufleet, repository, scratch};

fn offline(line: &str) -> Value {
    gpufleet(repository(), &format!("{line} --json --inventory examples/fleet.json")).json()
}

/// Runs the command against a server that gives one answer.
fn answered_with(answer: &Value, line: &str) -> ProgramOutput {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let body = answer.to_string();
    std::thread::spawn(move || {
        let (stream, _) = listener.accept().unwrap();
        let mut request = BufReader::new(&stream);
        request.fill_buf().unwrap();
        write!(
            &stream,
            "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        // Closing with part of the request unread would reset the connection.
        std::io::copy(&mut request, &mut std::io::sink()).ok();
    });
    gpufleet(repository(), &format!("{line} --server {address}"))
}

#[test]
fn a_new_verdict_is_shown_and_the_servers_conclusion_holds() {
    let line = "check --targets 7.0;7.5;8.0;9.0 --toolkit 12.2";
    let mut answer = offline(line);
    answer["results"][0]["verdict"] = json!("emulated");
    answer["results"][0]["code"] = json!("runs_emulated");
    let shown = answered_with(&answer, line).expect(0, "");
    assert!(shown.stdout.contains("emulated (runs_emulated) on 2 nodes"), "{}", shown.stdout);
    assert_eq!(answered_with(&answer, &format!("{line} --json")).json(), answer);
    assert!(answered_with(&answer, &format!("{line} --junit -")).stdout.contains("<skipped"));

    answer["ok"] = json!(false);
    answer["results"][0]["passes"] = json!(false);
    let junit = answered_with(&answer, &format!("{line} --junit -")).expect(1, "");
    assert!(junit.stdout.contains("type=\"runs_emulated\""), "{}", junit.stdout);
}

#[test]
fn a_new_vendors_build_is_shown_and_locked_and_does_not_stop_the_others() {
    let mut answer = offline("targets");
    let build = json!({"name": "acme-x86_64", "vendor": "acme", "host_arch": "x86_64", "targets": ["rocket2"],
        "ptx": [], "groups": [], "limits": []});
    answer["builds"].as_array_mut().unwrap().push(build);
    assert!(answered_with(&answer, "targets").expect(0, "").stdout.contains("rocket2"));
    let cmake = answered_with(&answer, "targets --format cmake").expect(0, "");
    assert_eq!(cmake.stdout, "70-real;75-real;80-real;89-real;90-real;90-virtual\n");
    answered_with(&answer, "targets --format github-matrix").expect(2, "Upgrade gpufleet");

    let folder = scratch();
    let lock = format!("targets --lock {}", folder.path().join("gpufleet.lock").display());
    answered_with(&answer, &lock).expect(0, "");
    answered_with(&answer, &format!("{lock} --locked")).expect(0, "");
}

#[test]
fn a_mistyped_word_in_a_lock_file_is_still_refused() {
    let folder = scratch();
    let file = folder.path().join("gpufleet.lock");
    let lock = format!("targets --inventory examples/fleet.json --lock {}", file.display());
    gpufleet(repository(), &lock).expect(0, "");
    let written = std::fs::read_to_string(&file).unwrap();
    for (word, mistyped) in [("\"nvidia\"", "\"nvdia\""), ("\"sm_75\"", "\"sm_7five\"")] {
        std::fs::write(&file, written.replace(word, mistyped)).unwrap();
        gpufleet(repository(), &format!("{lock} --locked")).expect(2, mistyped);
    }
}

#[test]
fn a_new_vendors_gpu_is_listed_and_exported() {
    let devices = json!([{"vendor": "acme", "capability": "rocket2"}]);
    let page = json!({"items": [{"id": "a", "devices": devices}], "next": null});
    assert!(answered_with(&page, "nodes").expect(0, "").stdout.contains("rocket2"));
    assert_eq!(answered_with(&page, "export").json()["nodes"][0]["devices"], devices);
}

#[test]
fn a_new_severity_is_shown_and_never_passes_for_harmless() {
    let nobody = json!({"count": 0, "sample": []});
    let problem = json!({"code": "on_fire", "severity": "urgent", "message": "It burns", "paths": [],
        "environments": [], "nodes": {"count": 1, "sample": ["a"]}});
    let answer = json!({"node_count": 1, "problems": [problem], "unreported": nobody});
    assert!(answered_with(&answer, "problems").expect(0, "").stdout.contains("urgent on_fire"));
    answered_with(&answer, "problems --fail-on broken").expect(1, "");
}
