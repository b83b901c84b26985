//! The style sheet, the script and the icon, which are inside the binary.

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::header;
use axum::routing::get;
use sha2::{Digest, Sha256};

use crate::http::app::App;

struct Asset {
    name: &'static str,
    content_type: &'static str,
    text: &'static str,
}

const ASSETS: [Asset; 3] = [
    Asset {
        name: "style.css",
        content_type: "text/css; charset=utf-8",
        text: include_str!("assets/style.css"),
    },
    Asset {
        name: "script.js",
        content_type: "text/javascript; charset=utf-8",
        text: include_str!("assets/script.js"),
    },
    Asset { name: "icon.svg", content_type: "image/svg+xml", text: include_str!("assets/icon.svg") },
];

static VERSION: LazyLock<String> = LazyLock::new(|| {
    let all_text = ASSETS.map(|asset| asset.text).concat();
    hex::encode(&Sha256::digest(all_text)[..6])
});

/// From the root. It changes with the files, so that a browser can keep them for good.
pub(super) fn address(name: &str) -> String {
    format!("ui/{name}?v={}", *VERSION)
}

pub(super) fn routes() -> Router<Arc<App>> {
    let mut router = Router::new();
    for Asset { name, content_type, text } in ASSETS {
        let headers =
            [(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "max-age=31536000, immutable")];
        router = router.route(&format!("/ui/{name}"), get((headers, text)));
    }
    router
}
