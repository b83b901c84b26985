//! The server's life: starting, stopping, and being killed.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::harness::{Outcome, Server, column, command, eventually, report, scratch};

#[test]
fn every_acknowledged_report_survives_kill_9() {
    let mut server = Server::start();
    let acknowledged = Mutex::new(Vec::new());
    let pid = Pid::from_raw(server.process.0.id().cast_signed());
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let (server, acknowledged) = (&server, &acknowledged);
            scope.spawn(move || {
                for id in (0..240).map(|n| format!("w{writer}-{n}")) {
                    let request =
                        server.request("PUT", &format!("/nodes/{id}")).json(&report("9.0", "580.178.04"));
                    let Ok(response) = request.send() else { return };
                    assert_eq!(response.status(), 200);
                    let mut acknowledged = acknowledged.lock().unwrap();
                    acknowledged.push(json!(id));
                    if acknowledged.len() == 100 {
                        kill(pid, Signal::SIGKILL).unwrap();
                    }
                }
            });
        }
    });
    server.process.0.wait().unwrap();
    server.restart(&[]);
    let stored = column(&server.get("/nodes?limit=1000").json()["items"], "id");
    let acknowledged = acknowledged.into_inner().unwrap();
    assert!((100..960).contains(&acknowledged.len()), "the kill did not land among the writes");
    assert!(acknowledged.iter().all(|id| stored.as_array().unwrap().contains(id)));
    assert_eq!(server.targets(), json!(["sm_90"]));
}

fn postgres_pid(server: &Server) -> Pid {
    let lock = std::fs::read_to_string(server.data.path().join("postgres/postmaster.pid")).unwrap();
    Pid::from_raw(lock.lines().next().unwrap().parse().unwrap())
}

#[test]
fn the_private_postgres_comes_back_after_kill_9() {
    let server = Server::start();
    server.put("before", &report("8.0", "580.178.04"));
    kill(postgres_pid(&server), Signal::SIGKILL).unwrap();
    eventually("a report is stored again", || {
        assert_eq!(server.targets()[0], "sm_80");
        let reply = server.send("PUT", "/nodes/after", &report("9.0", "580.178.04"));
        assert!(matches!(reply.status, 200 | 503), "{}", reply.text);
        (reply.status == 200).then_some(())
    });
    assert_eq!(column(&server.get("/nodes").json()["items"], "id"), json!(["after", "before"]));
}

#[test]
fn sigterm_lets_a_request_finish_and_stops_postgres() {
    let mut server = Server::start();
    let (address, body) = (server.url.trim_start_matches("http://").to_owned(), r#"{"devices": []}"#);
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
fn a_server_on_a_database_url_follows_the_database_and_outlasts_it() {
    let mut owner = Server::start();
    let guest = Server::with(&["--database-url", &owner.database_url()]);
    assert!(!guest.data.path().join("postgres").exists());
    owner.put("n", &report("9.0", "580.178.04"));
    eventually("the other server has the node", || (guest.node_count() == 1).then_some(()));
    assert_eq!(guest.get("/readyz").json()["status"], "ok");

    owner.process.end(Signal::SIGTERM);
    let refused = guest.send("PUT", "/nodes/m", &report("8.0", "580.178.04"));
    refused.is_problem(503, "database_unavailable", "try again");
    assert!(refused.headers.contains_key("retry-after"));
    assert_eq!((guest.get("/readyz").status, guest.get("/healthz").status), (503, 200));
    assert_eq!(guest.targets(), json!(["sm_90"]));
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
        Outcome::of(command("gpufleet-server").env("GPUFLEET_LISTEN", "127.0.0.1:0").args(arguments))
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
