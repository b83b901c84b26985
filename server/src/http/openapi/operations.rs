//! Adds to an operation what many share: headers, security, errors and examples.

use axum::http::{Method, StatusCode};
use serde_json::{Value, json};

use super::examples::Examples;
use super::json::{items, members, referenced, remove};
use super::{problems, requests};
use crate::http::access::Permission;
use crate::http::error::PROBLEM_JSON;

const ACCESS_ERRORS: [StatusCode; 4] = [
    StatusCode::UNAUTHORIZED,
    StatusCode::FORBIDDEN,
    StatusCode::INTERNAL_SERVER_ERROR,
    StatusCode::SERVICE_UNAVAILABLE,
];
const BODY_ERRORS: [StatusCode; 4] = [
    StatusCode::REQUEST_TIMEOUT,
    StatusCode::PAYLOAD_TOO_LARGE,
    StatusCode::UNSUPPORTED_MEDIA_TYPE,
    StatusCode::UNPROCESSABLE_ENTITY,
];

pub(super) fn add_cache_headers(operation: &mut Value, method: &Method) {
    let header = |description| json!({"description": description, "schema": {"type": "string"}});
    let headers = &mut operation["responses"]["200"]["headers"];
    headers["Gpufleet-Stale"] =
        header("The age of the answer, in seconds. It is sent only while Postgres is unreachable.");
    if method == Method::GET {
        headers["ETag"] =
            header("Send it back as `If-None-Match`. The status is then 304 if the answer has not changed.");
        operation["responses"]["304"] =
            json!({"description": "The answer has not changed since the `ETag` in `If-None-Match`."});
    }
}

/// Those that a second sending would do again. The others are the same however often they are sent.
const KEYED_OPERATIONS: [&str; 8] = [
    "add_artifact",
    "remove_artifact",
    "create_token",
    "enrol_node",
    "import_nodes",
    "label_node",
    "prune_nodes",
    "retire_node",
];

pub(super) fn add_idempotency_key(operation: &mut Value) {
    if !KEYED_OPERATIONS.iter().any(|id| operation["operationId"] == *id) {
        return;
    }
    let key = json!({
        "name": "Idempotency-Key", "in": "header", "required": false,
        "description": "A random text. If you send the same request with the same key within an hour, you get the first answer again, and nothing changes.",
        "schema": {"type": "string", "pattern": "^[!-~]{16,255}$"},
        "example": "0b8e6c1e-5d0a-4f0e-9a55-3c1f6f1d2b7a",
    });
    operation["parameters"] =
        items(operation, "parameters").iter_mut().map(Value::take).chain([key]).collect();
}

pub(super) fn add_security(operation: &mut Value, permission: &Permission) {
    let description = operation["description"].as_str().unwrap_or_default();
    let description = format!("{description}\n\nWith tokens on, it needs {}.", permission.describe());
    operation["description"] = json!(description);
    operation["security"] = json!([{}, {"token": []}]);
    add_responses(operation, &ACCESS_ERRORS);
}

pub(super) fn add_input_errors(operation: &mut Value) {
    add_responses(operation, &[StatusCode::BAD_REQUEST]);
    if operation.get("requestBody").is_some() {
        add_responses(operation, &BODY_ERRORS);
    }
}

/// They are empty until `add_examples` describes them.
fn add_responses(operation: &mut Value, statuses: &[StatusCode]) {
    for status in statuses {
        operation["responses"][status.as_str()] = json!({});
    }
}

pub(super) fn add_examples(operation: &mut Value, examples: &Examples) {
    if let Some(body) = operation.get_mut("requestBody") {
        add_body_example(body, examples);
    }
    let id = operation["operationId"].as_str().unwrap_or_default().to_owned();
    for (status, response) in members(&mut operation["responses"]) {
        let Some((description, error)) = problems::example(&id, status, examples) else {
            add_body_example(response, examples);
            continue;
        };
        if response["description"].as_str().is_none_or(str::is_empty) {
            response["description"] = json!(description);
        }
        let schema = json!({"$ref": "#/components/schemas/ProblemDocument"});
        response["content"] = json!({PROBLEM_JSON: {"schema": schema, "example": error.document()}});
    }
    // Swagger UI would send an optional parameter's own example unasked; one on its schema is only shown.
    for parameter in items(operation, "parameters") {
        if let Some(example) = remove(parameter, "example") {
            parameter["schema"]["examples"] = json!([example]);
        }
    }
}

/// Fills in all that "Try it out" needs. `route` is a template.
pub(super) fn add_request_example(operation: &mut Value, route: &str, schemas: &Value) {
    let id = operation["operationId"].as_str().unwrap_or_default();
    let schema = referenced(&operation["requestBody"]["content"]["application/json"]["schema"]);
    if let Some(body) = requests::body(id, schema.unwrap_or_default()) {
        operation["requestBody"]["content"]["application/json"]["example"] = body;
    }
    // Swagger UI fills a field only with the parameter's own example.
    for parameter in items(operation, "parameters").iter_mut().filter(|parameter| parameter["in"] == "path") {
        let own = &parameter["schema"];
        let shared = referenced(own).map(|name| &schemas[name]);
        let of_schema = [own].into_iter().chain(shared).find_map(|schema| schema["examples"].get(0)).cloned();
        parameter["example"] = json!(requests::path_parameter(route).or(of_schema));
    }
}

fn add_body_example(body: &mut Value, examples: &Examples) {
    let Some(content) = body.get_mut("content") else { return };
    for (_, media) in members(content) {
        if media.get("example").is_none() {
            let of_schema = referenced(&media["schema"]).and_then(|schema| examples.body(schema));
            media["example"] = of_schema.unwrap_or(&examples.text).clone();
        }
    }
}
