//! Who may call.

use crate::harness::{Outcome, Reply, Server, command};

#[test]
fn without_a_token_only_this_machine_is_served() {
    Outcome::of(command("gpufleet-server").args(["--listen", "0.0.0.0:0"])).expect(2, "GPUFLEET_ADMIN_TOKEN");
    Outcome::of(command("gpufleet-server").env("GPUFLEET_ADMIN_TOKEN", "")).expect(2, "GPUFLEET_ADMIN_TOKEN");
    let server = Server::start();
    let with = |header, value: &str| Reply::to(server.request("GET", "/fleet").header(header, value));
    with("host", "rebound.example").is_problem(403, "foreign_origin", "Host");
    with("origin", "http://page.example").is_problem(403, "foreign_origin", "Origin");
    assert_eq!((with("host", "localhost:1").status, with("origin", &server.url).status), (200, 200));
}

#[test]
fn with_a_token_every_documented_route_but_health_needs_it() {
    let server = Server::with(&["--admin-token", "s3cret"]);
    for (method, path, _) in crate::openapi::operations(&server.get("/openapi.json").json()) {
        let status = |token| Reply::to(server.request(&method, &path).bearer_auth(token)).status;
        let is_open = path == "/healthz" || path == "/readyz";
        assert_eq!(status("s3cre") != 401, is_open, "{method} {path}");
        assert_ne!(status("s3cret"), 401, "{method} {path}");
    }
    let agent = |token| {
        let arguments = ["run", "--once", "--id", "n", "--server", &server.url];
        Outcome::of(command("gpufleet-agent").args(arguments).env("GPUFLEET_TOKEN", token))
    };
    agent("").expect(2, "GPUFLEET_TOKEN");
    agent("s3cret").expect(0, "reported n");
    assert!(!std::fs::read_to_string(server.data.path().join("server.log")).unwrap().contains("s3cre"));
}
