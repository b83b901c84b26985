//! The OpenAPI document: utoipa's, with what all routes share added once, and examples from the real planner.

mod examples;
mod fields;
mod json;
mod operations;
mod problems;
mod requests;

use gpufleet_api::ProblemDocument;
use gpufleet_compat::{
    AnyTarget, Coverage, Features, Format, HostArch, Llvm, Period, Prebuilt, PtxChoice, PtxIsa, Selector,
    Toolkit,
};
use serde_json::json;
use utoipa::OpenApi;

use self::examples::Examples;
use self::json::members;
use super::access::Permission;
use super::routes;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "gpufleet",
        description = "Which CUDA targets and PTX should I build for this cluster? Start at `GET /fleet/targets`.\n\n\
            Every error is a problem document (RFC 9457) with a stable `code`. Later releases may add codes. An unknown \
            query parameter is an error. An unknown field in a report is ignored.\n\n\
            The examples are safe to try on a real server. They write only a node, an artifact and a read token that \
            are named `gpufleet-docs:example`. That node has no GPU, so no plan changes. In each group, try `PUT` \
            first: it makes what the other examples use. `DELETE` removes it again.",
    ),
    // Relative to the document, so that it is right under a proxy's path too.
    servers((url = ".", description = "This server")),
    tags(
        (name = "fleet", description = "What to build."),
        (name = "artifacts", description = "What was shipped, and where it runs."),
        (name = "nodes", description = "The inventory."),
        (name = "access", description = "Tokens, and nodes' keys."),
        (name = "compat", description = "What each toolkit, LLVM, ISA and target supports."),
        (name = "health", description = "Probes for load balancers and orchestrators."),
    ),
    components(schemas(
        ProblemDocument, AnyTarget, Coverage, Features, Format, HostArch, Llvm, Period, Prebuilt, PtxChoice, PtxIsa, Selector, Toolkit,
    ))
)]
struct DocumentRoot;

/// As served and as committed.
pub(crate) fn document() -> String {
    let of_fleet = routes::of_fleet().into_openapi();
    let guarded = routes::guarded().into_openapi();
    let open = routes::open().into_openapi();
    let cached_paths = paths(&of_fleet);
    let open_paths = paths(&open);
    let mut document =
        json!(DocumentRoot::openapi().merge_from(of_fleet).merge_from(guarded).merge_from(open));
    document["components"]["securitySchemes"] = json!({"token": {
        "type": "http", "scheme": "bearer", "description": "A token or a node's key, if the server has tokens.",
    }});

    let examples = Examples::compute();
    let schemas = document["components"]["schemas"].clone();
    for (path, methods) in members(&mut document["paths"]) {
        for (method, operation) in members(methods) {
            let method = method.to_uppercase().parse().unwrap_or_default();
            if cached_paths.contains(path) {
                operations::add_cache_headers(operation, &method);
            }
            if !open_paths.contains(path) {
                operations::add_security(operation, &Permission::of_route(&method, path));
            }
            operations::add_idempotency_key(operation);
            operations::add_input_errors(operation);
            operations::add_examples(operation, &examples);
            operations::add_request_example(operation, path, &schemas);
        }
    }
    fields::complete(&mut document["components"]["schemas"], &examples.bodies);
    document.sort_all_objects();
    format!("{document:#}\n")
}

fn paths(part: &utoipa::openapi::OpenApi) -> Vec<String> {
    part.paths.paths.keys().cloned().collect()
}
