//! The server's life: starting and stopping.

use std::io::{Read, Write};
use std::net::TcpStream;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::{ProgramOutput, Server, command, eventually, report, scratch};

#[test]
fn sigterm_lets_a_request_finish_and_stops_postgres() {
    let mut server = Server::start();
    let address = server.url.trim_start_matches("http://").to_owned();
    let body = r#"{"devices": []}"#;
    let mut stream = TcpStream::connect(&address).unwrap();
    let head = format!(
        "PUT /nodes/n HTTP/1.1\r\nHost: {address}\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    stream.write_all(head.as_bytes()).unwrap();
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    kill(Pid::from_raw(server.process.0.id().cast_signed()), Signal::SIGTERM).unwrap();
    eventually("the server stops listening", || TcpStream::connect(&address).err());
    stream.write_all(body.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 200"), "{response}");
    assert!(server.process.0.wait().unwrap().success());
    assert!(!server.data.path().join("postgres/postmaster.pid").exists());
}

#[test]
fn rows_restored_from_a_busier_cluster_are_read_once() {
    let mut server = Server::start();
    server.put("n", &report("9.0", "580.178.04"));
    server.sql("SET session_replication_role = replica; UPDATE nodes SET changed_by = '4000000'");
    server.process.end(Signal::SIGTERM);
    server.restart(&[]);
    assert_eq!(
        server.sql("SELECT pg_visible_in_snapshot(changed_by, pg_current_snapshot()) FROM nodes"),
        "t"
    );
    assert_eq!(server.node_count(), 1);
}

#[test]
fn a_start_that_cannot_work_says_why() {
    let start = |arguments: &[&str]| {
        ProgramOutput::of(command("gpufleet-server").env("GPUFLEET_LISTEN", "127.0.0.1:0").args(arguments))
    };
    let running = Server::start();
    start(&["--data-dir", running.data.path().to_str().unwrap()]).expect(2, "another gpufleet-server");
    start(&["--listen", running.url.trim_start_matches("http://")]).expect(2, "cannot listen");
    let wrong_kind = start(&["--database-url", "mysql://user:secret@127.0.0.1/db"]).expect(2, "postgres://");
    assert!(!wrong_kind.stderr.contains("secret"));

    let data = scratch();
    std::fs::create_dir(data.path().join("postgres")).unwrap();
    std::fs::write(data.path().join("postgres/PG_VERSION"), "99\n").unwrap();
    start(&["--data-dir", data.path().to_str().unwrap()]).expect(2, "apt-get install postgresql-99");
}

#[test]
fn a_data_directory_may_be_deep_and_have_spaces() {
    let parent = scratch();
    std::fs::set_permissions(parent.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let data = parent.path().join("my data, ".repeat(15)).join("gpufleet");
    let mut server = command("gpufleet-server");
    server.args(["--listen", "127.0.0.1:0", "--data-dir"]).arg(&data).stderr(std::process::Stdio::piped());
    let mut process = crate::harness::Process(server.spawn().unwrap());
    let log = std::io::BufRead::lines(std::io::BufReader::new(process.0.stderr.take().unwrap()));
    let lines: Vec<_> = log.take(2).map(Result::unwrap).collect();
    assert!(lines.last().unwrap().contains("listening on"), "{lines:?}");
}
