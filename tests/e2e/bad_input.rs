//! Every refusal is a problem document that names the cause, and stores nothing.

use std::io::Read;

use serde_json::{Map, Value, json};

use crate::harness::{Reply, Server, read_json, report};

#[test]
fn bad_bodies_are_refused_whole() {
    let server = Server::start();
    let put = |body: Vec<u8>| Reply::to(server.request("PUT", "/nodes/n").body(body));
    for (body, cause) in [
        (&b""[..], "EOF"),
        (b"{\"devices\": [", "line 1"),
        (b"{\"devices\": []} x", "trailing"),
        (b"\xff", "UTF-8"),
    ] {
        put(body.to_vec()).is_problem(400, "malformed_json", cause);
    }
    let many_labels: Map<_, _> = (0..257).map(|n| (format!("k{n}"), json!(""))).collect();
    for (body, cause) in [
        (json!("text"), "a report"),
        (json!([{}, null, null, []]), "not a list"),
        (json!({}), "missing field `devices`"),
        (json!({"devices": "8"}), "devices: invalid type"),
        (json!({"devices": [[]]}), "devices[0]"),
        (json!({"devices": [], "host": []}), "host"),
        (json!({"devices": [{"capability": 9.0}]}), "devices[0].capability: invalid type"),
        (json!({"devices": [{"capability": "9.10"}]}), "\"9.10\" is not a compute capability"),
        (json!({"devices": [{"capability": "9.0", "vendor": "amd"}]}), "vendor"),
        (json!({"devices": [{"count": 0}]}), "devices[0].count"),
        (json!({"devices": [{"count": -1}]}), "devices[0].count"),
        (json!({"devices": [{"name": "H\u{0}100"}]}), "NUL"),
        (json!({"devices": [{"name": "x".repeat(5000)}]}), "limit"),
        (json!({"devices": vec![json!({}); 257]}), "limit of 256"),
        (json!({"devices": [], "driver": {"version": "latest"}}), "driver.version"),
        (json!({"devices": [], "driver": {"cuda": "0.0"}}), "driver.cuda"),
        (json!({"devices": [], "labels": {"a": "\u{0}"}}), "NUL"),
        (json!({"devices": [], "labels": {"a\u{0}": ""}}), "label key"),
        (json!({"devices": [], "labels": {"gpu.name": "x"}}), "kept for"),
        (json!({"devices": [], "labels": many_labels}), "limit of 256"),
        (json!({"devices": [], "libraries": [{"name": "cudnn", "version": "9.x"}]}), "libraries[0].version"),
    ] {
        put(body.to_string().into()).is_problem(422, "invalid_body", cause);
    }
    put(vec![b' '; 3 << 20]).is_problem(413, "body_too_large", "1 MiB");
    let unannounced = reqwest::blocking::Body::new(std::io::repeat(b' ').take(3 << 20));
    Reply::to(server.request("PUT", "/nodes/n").body(unannounced)).is_problem(413, "body_too_large", "1 MiB");

    let batch =
        json!({"nodes": [{"id": "good", "devices": []}, {"id": "bad", "devices": [{"capability": "x"}]}]});
    server.send("POST", "/nodes/import", &batch).is_problem(
        422,
        "invalid_body",
        "nodes[1].devices[0].capability",
    );
    server.send("POST", "/nodes/n/heartbeat", &json!({"digest": "\u{0}"})).is_problem(
        422,
        "invalid_body",
        "NUL",
    );
    server.send("POST", "/fleet/targets", &json!({"dorp": "a"})).is_problem(422, "invalid_body", "dorp");
    assert_eq!(server.node_count(), 0);
}

#[test]
fn a_batch_that_fails_in_the_store_leaves_nothing() {
    let server = Server::start();
    let labels = |prefix: &str| (0..200).map(|n| (format!("{prefix}{n}"), json!(""))).collect::<Map<_, _>>();
    server.put("last", &json!({"devices": [], "labels": labels("a")}));
    // More nodes than one statement takes, so some are written before the refusal.
    let mut nodes: Vec<_> = (0..2500).map(|n| json!({"id": format!("n{n}"), "devices": []})).collect();
    nodes.push(json!({"id": "last", "devices": [], "labels": labels("b")}));
    server.send("POST", "/nodes/import", &json!({"nodes": nodes})).is_problem(422, "invalid_body", "last");
    server.put("other", &report("9.0", "580.178.04"));
    assert_eq!(server.node_count(), 2);
}

#[test]
fn bad_paths_and_queries_are_refused() {
    let server = Server::start();
    for (query, cause) in [
        ("tolkit=12.8", "unknown field `tolkit`"),
        ("toolkit=12.7", "nearest are 12.6 and 12.8"),
        ("toolkit=", "cu128"),
        ("toolkit=12.8&toolkit=12.9", "duplicate"),
        ("toolkit=%00", "toolkit"),
        ("selector=a%3D%00", "NUL"),
        ("features=all", "baseline, family, arch"),
        ("seen_within=7", "7d"),
        ("allow_incomplete=maybe", "true or false"),
    ] {
        server.get(&format!("/fleet/targets?{query}")).is_problem(400, "invalid_query", cause);
    }
    server.get("/nodes?limit=0").is_problem(400, "invalid_query", "limit");
    for (path, cause) in [
        ("/nodes/a%00", "node id"),
        ("/nodes/%ff", "UTF-8"),
        ("/fleet/targets/make", "cmake"),
        ("/compat/targets/sm_80a", "9.0"),
    ] {
        server.get(path).is_problem(400, "invalid_path", cause);
    }
    server.get("/docs/nope").is_problem(404, "route_not_found", "/docs/nope");
    server.get("/nodez").is_problem(404, "route_not_found", "/nodez");
    server.send("PUT", "/fleet", &json!({})).is_problem(405, "method_not_allowed", "PUT");
}

/// Replaces one value somewhere in `value`.
fn mutate(value: &mut Value, random: &mut fastrand::Rng) {
    let children: Vec<&mut Value> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = random.choice(children).filter(|_| random.u8(..8) > 0) {
        return mutate(child, random);
    }
    let odd = [
        json!(null),
        json!(""),
        json!("\u{0}"),
        json!("é\n\"\\"),
        json!("99.9"),
        json!(u32::MAX),
        json!(1e300),
        json!([]),
        json!({}),
    ];
    *value = random.choice(odd).unwrap();
}

#[test]
fn no_mutation_of_a_real_report_gives_a_server_error() {
    let server = Server::start();
    let original = read_json("tests/fixtures/h200-report.json");
    let mut random = fastrand::Rng::with_seed(1);
    let mut statuses = std::collections::BTreeSet::new();
    for _ in 0..300 {
        let mut report = original.clone();
        mutate(&mut report, &mut random);
        statuses.insert(server.send("PUT", "/nodes/n", &report).status);
        statuses.insert(server.get("/fleet/targets").status);
    }
    assert_eq!(Vec::from_iter(statuses), [200, 422]);
}
