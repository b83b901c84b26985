//! The examples that "Try it out" sends to a real server, where they differ from those of the schemas.
//!
//! Those that write touch only `NAME`, which no real node, artifact or source has. None changes a plan, and none
//! depends on a real node being there.

use gpufleet_compat::Report;
use serde_json::{Value, json};

use super::examples::read;

/// No host has a name with a colon.
const NAME: &str = "gpufleet-docs:example";

/// Of the parameter in the path of `route`.
pub(super) fn path_parameter(route: &str) -> Option<Value> {
    let is_stored = route.starts_with("/nodes/") || route.starts_with("/artifacts/");
    is_stored.then(|| json!(NAME))
}

/// `schema` is that of the operation's body.
pub(super) fn body(operation: &str, schema: &str) -> Option<Value> {
    // A node without a GPU is in no plan and no check.
    let report = json!({"host": {"arch": "x86_64"}, "driver": {"version": "580.178.04"}, "devices": []});
    let blackwell = json!({"id": "what-if:new", "driver": {"version": "570.124.06"}, "devices": [{"capability": "10.0"}]});
    Some(match operation {
        "report_node" => report,
        "send_heartbeat" => json!({"digest": read::<Report>(&report).digest()}),
        "import_nodes" => json!({"nodes": [{"id": NAME, "labels": {"owner": "docs"}, "devices": []}]}),
        "prune_nodes" => json!({"sources": [NAME], "keep": [NAME], "force": false}),
        "label_node" => json!({"labels": {"note": "an example", "owner": null}}),
        "enrol_node" => json!({"id": NAME}),
        "create_token" => json!({"role": "read", "name": NAME}),
        // This PTX runs on every NVIDIA GPU from Maxwell on, so the artifact raises no alert there.
        "add_artifact" => json!({"targets": "compute_50", "toolkit": "11.0"}),
        _ if schema == "WhatIf" => {
            json!({"add": [blackwell], "assume": [{"selector": "id=what-if:new", "version": "580.178.04"}]})
        }
        _ => return None,
    })
}
