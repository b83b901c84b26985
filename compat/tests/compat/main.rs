//! The crate's tests, in one binary.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests fail as tests do")]

mod artifacts;
mod cases;
mod checks;
mod checks_of_libraries;
mod codes;
mod containers;
mod explanations;
mod fixes;
mod formats;
mod import_gaps;
mod kernel_module;
mod libraries;
mod measured;
mod measured_isa;
mod newer_server;
mod orin;
mod overview;
mod placements;
mod properties;
mod reports;
mod selectors;
mod spellings;
mod suggestions;
mod what_if;

use gpufleet_compat::{Finding, Fleet, Inventory, Plan, PlanQuery, Timestamp, from_json};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const NOW: &str = "2026-12-25T12:00:00Z";

fn now() -> Timestamp {
    NOW.parse().unwrap()
}

fn read<T: DeserializeOwned>(value: &Value) -> T {
    from_json(value.to_string().as_bytes()).unwrap()
}

/// `capabilities` is a list with spaces; an empty `driver` is unknown.
fn node(id: &str, capabilities: &str, driver: &str) -> Value {
    let devices: Vec<_> = capabilities.split_whitespace().map(|c| json!({"capability": c})).collect();
    json!({"id": id, "devices": devices, "driver": (!driver.is_empty()).then(|| json!({"version": driver}))})
}

fn with(mut node: Value, field: &str, value: Value) -> Value {
    node[field] = value;
    node
}

fn fleet(nodes: &[Value]) -> Fleet {
    Fleet::from(&read::<Inventory>(&json!({"nodes": nodes})))
}

fn plan(nodes: &[Value], query: Value) -> Plan {
    fleet(nodes).plan(&read::<PlanQuery>(&query), now())
}

fn strings(items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

/// Each finding as `code: id id`.
fn brief<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<String> {
    findings.into_iter().map(|f| format!("{}: {}", f.code, strings(&f.nodes.sample).join(" "))).collect()
}
