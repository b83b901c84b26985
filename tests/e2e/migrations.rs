//! The later migrations carry over the rows of the first. The databases of releases are in `release/upgrade.rs`.

use serde_json::json;

use crate::harness::{Server, column, report, repository};

/// In the tables of the first migration: an agent's node with libraries and a problem, and a retired import.
const FIRST_ROWS: &str = r#"
    INSERT INTO classes VALUES ('\x01' || substr(sha256(''), 2), '{"arch": "x86_64", "driver_version": "535.183.01", "driver_cuda": null,
        "gpus": [{"capability": "7.0", "vendor": "nvidia", "name": null, "count": 1}], "faults": ["gpu_lost"]}');
    INSERT INTO library_sets VALUES (sha256(''), '[{"name": "cudnn", "version": "9.14.0", "environment": "system"}]');
    INSERT INTO nodes (id, class_key, reported_labels, imported_labels, operator_labels, report_digest, last_seen, retired_at)
    SELECT 'agent', key, '{"a": "1"}'::jsonb, '{"b": "2"}'::jsonb, '{"c": "3"}'::jsonb, repeat('ab', 32), now(), NULL FROM classes
    UNION ALL SELECT 'gone', key, '{}', '{}', '{"kept": "yes"}', NULL, NULL, now() FROM classes;
    INSERT INTO reports VALUES
        ('agent', '{"labels": {}, "driver": {"version": "535.183.01"}, "devices": [{"capability": "7.0"}],
                    "problems": [{"code": "gpu_lost", "message": "GPU 1"}]}', sha256('')),
        ('gone', '{"labels": {}, "devices": [], "problems": []}', NULL)"#;

#[test]
fn a_database_of_the_first_migration_opens_whole() {
    let owner = Server::start();
    let migration = std::fs::read_to_string(repository().join("migrations/0001_inventory.sql")).unwrap();
    owner.sql("CREATE DATABASE old");
    let url = owner.url_of_database("old");
    let checksum = owner.sql("SELECT checksum FROM _sqlx_migrations WHERE version = 1");
    let ledger = format!(
        "CREATE TABLE _sqlx_migrations (version bigint PRIMARY KEY, description text, installed_on timestamptz DEFAULT now(),
                                        success boolean, checksum bytea, execution_time bigint);
         INSERT INTO _sqlx_migrations VALUES (1, 'inventory', now(), true, '{checksum}', 0)"
    );
    crate::harness::sql(&url, &[&migration, &ledger, FIRST_ROWS].join(";\n"));

    let server = Server::with(&["--database-url", &url]);
    assert_eq!(server.node_count(), 1);
    assert_eq!(server.targets(), json!(["sm_70"]));
    let node = server.get("/nodes/agent").json();
    assert_eq!(node["labels"], json!({"a": "1", "b": "2", "c": "3"}));
    assert_eq!(node["libraries"][0]["version"], json!("9.14.0"));
    assert_eq!(
        column(&server.get("/fleet/problems").json()["problems"], "code"),
        json!(["gpu_lost", "cudnn_dropped_device"])
    );
    assert_eq!(
        server.send("POST", "/nodes/agent/heartbeat", &json!({"digest": "ab".repeat(32)})).status,
        204
    );

    server.put("gone", &report("9.0", "580.178.04"));
    assert_eq!(server.get("/nodes/gone").json()["labels"], json!({"kept": "yes"}));
}
