//! Turns a problem document into a page: the sign-in form, or the error in words.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use gpufleet_api::ProblemDocument;
use gpufleet_compat::internal::Code;
use maud::{Markup, html};

use super::visit::Links;
use super::{frame, parts, sign_in};

/// The status and the other headers stay.
pub(super) async fn of(response: Response, links: &Links, is_sign_in: bool) -> Response {
    let (mut head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let problem: ProblemDocument = serde_json::from_slice(&body).unwrap_or_default();
    let page = match Code::parse(&problem.code) {
        Some(Code::Unauthorized) => {
            sign_in::form(links, is_sign_in.then_some("That token is unknown or revoked."))
        }
        Some(Code::Forbidden) => sign_in::form(links, Some(&problem.detail)),
        _ => in_words(links, &problem, head.status),
    };
    head.headers.remove(header::CONTENT_TYPE);
    (head, page).into_response()
}

fn in_words(links: &Links, problem: &ProblemDocument, status: StatusCode) -> Markup {
    let content = html! {
        section.card.alone {
            h1 { (problem.title) }
            p { (parts::sentence(&problem.detail)) " " code.tag { (problem.code) } }
            p {
                @if status == StatusCode::SERVICE_UNAVAILABLE { a.button href="" { "Try again" } " " }
                a.button href=(links.root()) { "Plan" } " "
                a.button href=(links.to("ui/nodes")) { "Nodes" }
            }
        }
    };
    frame::bare(links, &problem.title, &content)
}
