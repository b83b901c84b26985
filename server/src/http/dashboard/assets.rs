//! The style sheet, the script and the icon, which are inside the binary.

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::header;
use axum::routing::get;
use sha2::{Digest, Sha256};

use crate::http::app::App;

const FILES: [(&str, &str, &str); 3] = [
    ("style.css", "text/css; charset=utf-8", include_str!("assets/style.css")),
    ("script.js", "text/javascript; charset=utf-8", include_str!("assets/script.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// From the root. It changes with the files, so that a browser can keep them for good.
pub(super) fn address(name: &str) -> String {
    static VERSION: LazyLock<String> =
        LazyLock::new(|| hex::encode(&Sha256::digest(FILES.map(|(_, _, text)| text).concat())[..6]));
    format!("ui/{name}?v={}", *VERSION)
}

pub(super) fn routes() -> Router<Arc<App>> {
    FILES.into_iter().fold(Router::new(), |router, (name, kind, text)| {
        let headers = [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=31536000, immutable")];
        router.route(&format!("/ui/{name}"), get((headers, text)))
    })
}
