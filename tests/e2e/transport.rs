//! TLS, proxies, compression, ETags, metrics and logs.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::harness::{ProgramOutput, Reply, Server, command, report, scratch};

/// Serves one CONNECT to `target`, and returns the request's line.
fn proxy_once(listener: &TcpListener, target: &str) -> String {
    let (client, _) = listener.accept().unwrap();
    let server = TcpStream::connect(target).unwrap();
    let head: Vec<_> =
        BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| std::io::copy(&mut &server, &mut &client));
        std::io::copy(&mut &client, &mut &server).ok();
        server.shutdown(std::net::Shutdown::Both).ok();
    });
    head[0].clone()
}

#[test]
fn clients_reach_a_tls_server_with_a_private_ca_and_through_a_proxy() {
    let folder = scratch();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:fleet.invalid";
    for (name, extra) in [("ca", ""), ("other", ""), ("server", leaf)] {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem {extra}"
        );
        ProgramOutput::of(Command::new("openssl").args(arguments.split_whitespace()).current_dir(&folder))
            .expect(0, "");
    }
    let server = Server::with(&["--tls-cert", &path("server.pem"), "--tls-key", &path("server.key")]);
    let client = |name: &str, ca: &str| {
        let mut client = command(name);
        client.envs([
            ("GPUFLEET_SERVER", &*server.url),
            ("GPUFLEET_CA_CERT", &path(ca)),
            ("GPUFLEET_RETRIES", "0"),
        ]);
        client
    };
    ProgramOutput::of(client("gpufleet-agent", "ca.pem").args(["run", "--once", "--id", "n"]))
        .expect(0, "reported n");
    ProgramOutput::of(client("gpufleet", "other.pem").arg("nodes")).expect(2, "certificate");
    ProgramOutput::of(client("gpufleet", "ca.key").arg("nodes")).expect(2, "no PEM certificate");
    let mismatched = ["--tls-cert", &path("server.pem"), "--tls-key", &path("other.key")];
    ProgramOutput::of(command("gpufleet-server").args(mismatched)).expect(2, "cannot use the certificate");

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let target = server.url.trim_start_matches("https://");
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    // Only the proxy, which goes to this test's server, is given the name. Without tokens the server then refuses it.
    for (variable, host, code, cause) in
        [("GPUFLEET_PROXY", target, 0, ""), ("HTTPS_PROXY", "fleet.invalid:8750", 2, "foreign_origin")]
    {
        std::thread::scope(|scope| {
            let request = scope.spawn(|| proxy_once(&listener, target));
            let mut nodes = client("gpufleet", "ca.pem");
            let outcome = ProgramOutput::of(nodes.env(variable, &proxy).args([
                "nodes",
                "--server",
                &format!("https://{host}"),
            ]));
            assert_eq!(request.join().unwrap(), format!("CONNECT {host} HTTP/1.1"));
            outcome.expect(code, cause);
        });
    }
}

#[test]
fn the_fleet_routes_answer_304_until_their_answer_changes() {
    let server = Server::start();
    server.put("n", &report("9.0", "580.178.04"));
    let routes = ["", "/targets", "/targets/nvcc", "/libraries", "/problems", "/history"]
        .map(|route| format!("/fleet{route}"));
    let tags = routes.each_ref().map(|route| server.get(route).headers["etag"].to_str().unwrap().to_owned());
    let ask = |index: usize, known: &str| {
        Reply::to(server.request("GET", &routes[index]).header("if-none-match", known))
    };
    for (index, tag) in tags.iter().enumerate() {
        let unchanged = ask(index, &format!("\"other\", W/{tag}"));
        assert_eq!(unchanged.status, 304);
        assert_eq!(&*unchanged.text, "");
        assert_eq!(unchanged.headers["etag"].to_str().unwrap(), &**tag);
    }
    let head = Reply::to(server.request("HEAD", "/fleet/targets?llvm=20"));
    let get = server.get("/fleet/targets?llvm=20");
    assert_eq!(head.headers["etag"], get.headers["etag"]);
    assert_eq!(&*head.text, "");
    assert_eq!(get.json()["complete"], json!(true));
    server.put("twin", &report("9.0", "580.178.04"));
    assert_eq!([1, 2].map(|index| ask(index, &tags[index]).status), [200, 304]);
    server.put("other", &report("8.0", "550.54.15"));
    assert!(tags.iter().enumerate().all(|(index, tag)| ask(index, tag).status == 200));
    // More questions than the cache holds.
    assert!((0..1100).all(|n| server.get(&format!("/fleet?selector=id!%3D{n}")).json()["node_count"] == 3));
}

#[test]
fn a_body_is_limited_also_after_it_is_decompressed() {
    let server = Server::start();
    let put = |encoding, bytes: Vec<u8>| {
        Reply::to(server.request("PUT", "/nodes/n").header("content-encoding", encoding).body(bytes))
    };
    let packed = |spaces: usize| {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        write!(encoder, "{}{}", report("9.0", "580.178.04"), " ".repeat(spaces)).unwrap();
        encoder.finish().unwrap()
    };
    put("gzip", packed(1 << 20)).is_problem(413, "body_too_large", "1 MiB");
    put("gzip", b"{}".into()).is_problem(400, "body_unreadable", "not gzip");
    put("br", packed(0)).is_problem(415, "unsupported_encoding", "gzip");
    assert_eq!(server.node_count(), 0);
    put("GZIP", packed(1000)).json();
    assert_eq!(server.targets(), json!(["sm_90"]));
}

#[test]
fn requests_are_counted_and_logged_with_their_ids() {
    let server = Server::with(&["--log-format", "json", "--log-requests"]);
    server.put("n", &report("9.0", "580.178.04"));
    server.put("odd", &json!({"devices": [{"name": "\"} 1\nfake"}]}));
    let id_for = |given| {
        Reply::to(server.request("GET", "/nodes/gone").header("x-request-id", given)).headers["x-request-id"]
            .clone()
    };
    assert_eq!(id_for("from-proxy.1"), "from-proxy.1");
    assert_ne!(id_for("two words"), id_for("two words"));
    server.get("/no/such/route");

    let metrics = server.get("/metrics").text;
    for line in [
        r#"gpufleet_http_requests_total{method="GET",route="/nodes/{id}",status="404"} 3"#,
        r#"gpufleet_http_requests_total{method="GET",route="unknown",status="404"} 1"#,
        r#"gpufleet_nodes{state="all"} 2"#,
        r#"gpufleet_nodes_by_capability{capability="unknown"} 1"#,
        r#"gpufleet_nodes_by_driver{driver="580.178.04",cuda="13.0"} 1"#,
        "gpufleet_plan_complete 0",
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
    let log = std::fs::read_to_string(server.data.path().join("server.log")).unwrap();
    let entries: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let entry = entries.iter().find(|entry| entry["request_id"] == "from-proxy.1").unwrap();
    assert_eq!(entry["path"], json!("/nodes/gone"));
    assert_eq!(entry["status"], json!(404));
}
