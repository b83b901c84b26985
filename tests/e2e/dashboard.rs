//! What the dashboard sends, and to whom. tests/browser has what a browser makes of it.

use reqwest::blocking::Client;
use reqwest::redirect::Policy;
use serde_json::json;

use crate::harness::{ADMIN, Reply, Server, eventually, report};
use crate::link::{Cut, Link};

const PAGES: [&str; 3] = ["/", "/ui/nodes", "/ui/nodes/secret-01"];

fn browser() -> Client {
    Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none()).build().unwrap()
}

fn open(server: &Server, path: &str, cookie: &str) -> Reply {
    Reply::to(
        browser()
            .get(format!("{}{path}", server.url))
            .header("accept", "text/html")
            .header("cookie", cookie.as_bytes()),
    )
}

fn sign_in(server: &Server, path: &str, token: &str, origin: &str) -> Reply {
    Reply::to(
        browser()
            .post(format!("{}{path}", server.url))
            .header("origin", origin)
            .body(format!("token={token}")),
    )
}

fn cookie(reply: &Reply) -> &str {
    reply.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap()
}

#[test]
fn no_page_shows_the_fleet_to_one_who_may_not_read_it() {
    let server = Server::with_tokens(&[]);
    server.put("secret-01", &report("9.0", "580.178.04"));
    let enrolment = server.send("POST", "/tokens", &json!({"role": "enrol"})).json();
    let reader = server.send("POST", "/tokens", &json!({"role": "read"})).json();
    let signed_in = sign_in(&server, "/", ADMIN, &server.url);
    let (name, _) = cookie(&signed_in).split_once('=').unwrap();
    for path in PAGES.into_iter().chain(["/ui/count?key=1"]) {
        for forged in ["", "=s3cret", "=9999999999 s3cret", "=", "=AAAA; ü"] {
            let page = open(&server, path, &format!("{name}{forged}"));
            assert!(
                page.status == 401 && page.text.contains("Sign in") && !page.text.contains("580"),
                "{path}"
            );
        }
        server.send_as("", "GET", path, &json!({})).is_problem(401, "unauthorized", "Bearer");
        for token in [enrolment["token"].as_str().unwrap(), &server.enrol("other")] {
            server.send_as(token, "GET", path, &json!({})).is_problem(403, "forbidden", "read");
            sign_in(&server, path, token, &server.url).is_problem(403, "forbidden", "read");
        }
        sign_in(&server, path, &"x".repeat(5000), &server.url).is_problem(401, "unauthorized", "token");
    }
    for path in PAGES {
        assert!(
            server
                .send_as(reader["token"].as_str().unwrap(), "GET", path, &json!({}))
                .text
                .contains("580.178.04")
        );
    }
}

#[test]
fn the_cookie_opens_the_pages_of_every_replica_and_nothing_else() {
    let owner = Server::with_tokens(&[]);
    owner.put("secret-01", &report("9.0", "580.178.04"));
    let guest = Server::with_tokens(&["--database-url", &owner.database_url()]);
    let signed_in = sign_in(&owner, "/ui/nodes/secret-01?limit=5", ADMIN, "https://fleet.example");
    assert_eq!(signed_in.status, 303);
    assert_eq!(signed_in.headers["location"], "../../ui/nodes/secret-01?limit=5");
    let attributes = signed_in.headers["set-cookie"].to_str().unwrap();
    assert!(["; HttpOnly", "; SameSite=Lax", "; Secure"].iter().all(|wanted| attributes.contains(wanted)));
    assert!(!attributes.contains(ADMIN));

    let cookie = cookie(&signed_in);
    for path in PAGES {
        assert_eq!(open(&guest, path, &format!("theirs=ü; {cookie}")).status, 200);
    }
    open(&guest, "/nodes", cookie).is_problem(401, "unauthorized", "Bearer");
    guest.send_as(cookie.split_once('=').unwrap().1, "GET", "/nodes", &json!({})).is_problem(
        401,
        "unauthorized",
        "",
    );
    let rotated = Server::with(&["--database-url", &owner.database_url(), "--admin-token", "another"]);
    assert_eq!(open(&rotated, "/", cookie).status, 401);
}

#[test]
fn every_page_is_under_the_policy_and_links_only_relatively() {
    let server = Server::start();
    server.put("secret-01", &report("9.0", "580.178.04"));
    let faults = [("/?selector=(", 400), ("/?toolkit=12.8&toolkit=13.0", 400), ("/ui/nodes?limit=0", 400)];
    let more = [
        ("/ui/nodes?search=a+b+c+d+e+f+g+h+i", 400),
        ("/ui/nodes/nobody", 404),
        ("/ui/nodes/", 404),
        ("/ui/nodes/%00", 400),
        ("/ui/count", 400),
        ("/ui/count?key=1&typo=1", 400),
        ("/ui/count?key=1", 404),
        ("/ui/count?key=1&artifact=none", 404),
        ("/ui/count?key=1&impact_on=none", 404),
    ];
    for (path, status) in PAGES.map(|path| (path, 200)).into_iter().chain(faults).chain(more) {
        let page = open(&server, path, "");
        let header = |name: &str| page.headers[name].to_str().unwrap();
        assert_eq!(page.status, status, "{path}");
        assert_eq!(header("content-type"), "text/html; charset=utf-8", "{path}");
        assert!(header("content-security-policy").starts_with("default-src 'none';"));
        assert!(!header("content-security-policy").contains("unsafe"));
        assert_eq!(header("cache-control"), "no-store");
        for attribute in [" href=\"", " src=\"", " action=\""] {
            let mut targets = page.text.split(attribute).skip(1);
            assert!(
                targets.all(|target| target.starts_with(['.', '#'])),
                "{path} has an absolute{attribute}"
            );
        }
    }
}

#[test]
fn an_address_cut_short_leads_to_the_overview() {
    let server = Server::start();
    for (path, overview) in [("/ui", "./"), ("/ui/", "../")] {
        let reply = open(&server, path, "");
        assert_eq!(reply.status, 303);
        assert_eq!(reply.headers["location"].to_str().unwrap(), overview);
    }
}

#[test]
fn the_count_of_ignored_nodes_leads_to_exactly_those() {
    let server = Server::start();
    let gpu = report("9.0", "580.178.04");
    let nodes = [
        ("aside-gpu", &gpu, "a", "true"),
        ("aside-cpu", &json!({"devices": []}), "a", "yes"),
        ("never-ignored", &gpu, "a", "false"),
        ("other-pool", &gpu, "b", "true"),
    ];
    for (id, report, pool, ignore) in nodes {
        server.put(id, report);
        let labels = json!({"labels": {"pool": pool, "gpufleet/ignore": ignore}});
        server.send("PATCH", &format!("/nodes/{id}"), &labels).json();
    }
    let overview = open(&server, "/?selector=pool%3Da", "").text;
    let (before_text, _) = overview.split_once("\">2 ignored</a>").unwrap();
    let (_, link) = before_text.rsplit_once("href=\".").unwrap();
    let list = open(&server, &link.replace("&amp;", "&"), "").text;
    assert_eq!(nodes.map(|(id, ..)| list.contains(id)), [true, true, false, false]);
}

#[test]
fn without_postgres_the_plan_is_shown_as_stale_and_then_withheld() {
    let owner = Server::start();
    owner.put("secret-01", &report("9.0", "580.178.04"));
    let link = Link::to(&owner);
    let [patient, strict] =
        ["1h", "1ms"].map(|age| Server::with(&["--database-url", &link.url, "--max-stale", age]));
    link.cut(Cut::Reset);
    let stale = |server, code| {
        eventually(code, || Some(open(server, "/", "").text).filter(|text| text.contains(code)))
    };
    let page = stale(&patient, "snapshot_stale");
    assert!(page.contains("code=sm_90") && page.contains("The database did not answer"));
    assert!(!stale(&strict, "snapshot_expired").contains("code=sm_90"));
    assert!(open(&strict, "/?allow_stale=true", "").text.contains("code=sm_90"));
    let list = open(&patient, "/ui/nodes", "");
    assert!(list.status == 503 && list.text.contains("Try again"));
}

#[test]
fn an_overview_is_kept_only_while_it_is_true() {
    let server = Server::start();
    let receipt = server.put("n", &report("9.0", "580.178.04"));
    let shows = |text: &str| server.get("/").text.contains(text);
    assert!(shows("covers 1 GPU node"));
    server.put("m", &report("9.0", "580.178.04"));
    assert!(shows("covers 2 GPU nodes"));

    // It falls silent by the passing of time alone.
    server.sql("UPDATE nodes SET last_seen = now() - interval '897 seconds' WHERE id = 'n'");
    eventually("it is silent", || shows("1 silent").then_some(()));
    assert_eq!(server.send("POST", "/nodes/n/heartbeat", &receipt).status, 204);
    assert!(!shows("1 silent"));
}
