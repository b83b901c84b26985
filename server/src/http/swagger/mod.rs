//! `/docs` and `/openapi.json`. The page is our own, since Swagger UI's has no viewport and redirects by an absolute path.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::middleware::map_response;
use axum::response::{Redirect, Response};
use axum::routing::get;
use maud::{DOCTYPE, Markup, html};
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::app::App;
use super::error::{ApiError, ApiResult};
use super::extract::NoParams;
use super::openapi;

pub(super) fn routes() -> Router<Arc<App>> {
    let document = Bytes::from(openapi::document());
    let show_document = async |_: NoParams| ([(header::CONTENT_TYPE, "application/json")], document);
    let file = |content_type, text: &'static str| get(([(header::CONTENT_TYPE, content_type)], text));
    // For the library's own page, which comes with its files. The validator is an outside service.
    let config = Config::from("../../openapi.json").validator_url("none");
    Router::from(SwaggerUi::new("/docs/swagger-ui").config(config))
        .layer(map_response(name_missing_file))
        .route("/docs", get(async || Redirect::to("docs/")))
        .route("/docs/", get(page))
        .route("/docs/index.html", get(page))
        .route("/docs/script.js", file("text/javascript; charset=utf-8", include_str!("script.js")))
        .route("/docs/style.css", file("text/css; charset=utf-8", include_str!("style.css")))
        .route("/openapi.json", get(show_document))
}

async fn page(State(app): State<Arc<App>>) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "API · gpufleet" }
                link rel="icon" href="../ui/icon.svg";
                link rel="stylesheet" href="swagger-ui/swagger-ui.css";
                link rel="stylesheet" href="style.css";
                script defer src="swagger-ui/swagger-ui-bundle.js" {}
                script defer src="script.js" {}
            }
            body {
                header {
                    a href="../" { "Dashboard" }
                    @if !app.authenticator.requires_tokens() {
                        p #tokens-off {
                            "This server has no tokens, so you cannot try POST /tokens and POST /enrol here. "
                            "Start it with GPUFLEET_ADMIN_TOKEN to turn tokens on."
                        }
                    }
                }
                main #swagger-ui {}
            }
        }
    }
}

/// Swagger UI's own 404 has no body.
async fn name_missing_file(uri: Uri, response: Response) -> ApiResult<Response> {
    if response.status() == StatusCode::NOT_FOUND { Err(ApiError::no_such_route(&uri)) } else { Ok(response) }
}
