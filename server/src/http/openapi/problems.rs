//! Example errors, made by the code that gives the real ones.

use gpufleet_compat::{Report, Toolkit, from_json};

use super::examples::Examples;
use crate::http::access::Permission;
use crate::http::error::ApiError;
use crate::http::extract;
use crate::http::routes::{compat, import, nodes, tokens};
use crate::store::{StoreError, too_many_artifacts};

/// The usual meaning of an error status, and an error that `operation` gives with it. The meaning is empty where the
/// route states its own.
pub(super) fn example(
    operation: &str,
    status: &str,
    examples: &Examples,
) -> Option<(&'static str, ApiError)> {
    let status: u16 = status.parse().ok()?;
    let id = &examples.node_id;
    Some(match (status, operation) {
        (400, _) => {
            let error = "12.7".parse::<Toolkit>().err()?;
            let error = ApiError::invalid_query(format!("Query parameter toolkit: {error}"));
            ("The path or query is invalid, or the body is not JSON.", error)
        }
        (401, _) => ("The server has tokens, and the request has no valid one.", ApiError::unauthorized()),
        (403, _) => (
            "The token does not allow it. Or the server has no tokens, and the request is not local.",
            Permission::Admin.denied(),
        ),
        (404, "revoke_token") => ("There is no such token.", tokens::no_such_token(7)),
        (404, _) if operation.contains("artifact") || operation == "place_job" => {
            ("There is no such artifact.", ApiError::no_such_artifact(&"trainer:1.4".parse().ok()?))
        }
        (404, _) if operation.starts_with("describe_") => {
            ("It is not in the tables.", compat::not_in_tables("CUDA 14.0"))
        }
        (404, _) => ("The fleet has no such node.", ApiError::no_such_node(id)),
        (408, _) => ("The body took more than a minute.", extract::too_slow()),
        (409, "send_heartbeat") => ("", nodes::report_wanted(id)),
        (409, "report_node") => ("", StoreError::ReportOutdated(id.clone()).into()),
        (409, "create_token" | "enrol_node") => {
            ("The server has no tokens, or the `Idempotency-Key` was already used.", tokens::tokens_off())
        }
        (409, "add_artifact") => {
            ("The server already has the most artifacts that it allows.", too_many_artifacts().into())
        }
        (409, "label_node") => ("", nodes::label_is_reported("pool")),
        (409, "prune_nodes") => ("", import::nothing_listed()),
        (409, _) => ("The value would leave some node without code.", examples.refusal.clone()?.into()),
        (413, _) => ("The body is over the limit.", extract::too_large(1)),
        (415, _) => ("The body is compressed, but not with gzip.", extract::unknown_encoding()),
        (422, _) => {
            let error = from_json::<Report>(br#"{"devices": [{"capability": "hopper"}]}"#).err()?;
            ("A field has the wrong type or an impossible value. Nothing was stored.", error.into())
        }
        (500, _) => ("A fault of the server. Trying again will not help.", ApiError::database_fault()),
        (503, _) => (
            "Postgres does not answer, the fleet is not loaded yet, or the server is busy.",
            ApiError::database_unavailable(),
        ),
        _ => return None,
    })
}
