//! Keeps the answers of the fleet's `GET` routes until the fleet changes, and gives each an ETag.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::Response;
use gpufleet_api::STALE_HEADER;
use gpufleet_compat::{Period, Timestamp};
use http_body_util::BodyExt;
use parking_lot::RwLock;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use crate::snapshot::Snapshot;

const MAX_ENTRIES: usize = 1024;
const MAX_BYTES: usize = 32 << 20;

/// All that an answer depends on besides its URL. The time decides who is silent, and moves once a second.
#[derive(PartialEq, Eq, Default)]
struct Generation {
    version: u64,
    now: Timestamp,
    stale_for: Option<Period>,
}

/// Requests that miss together share one slot, and so one computation.
type CacheSlot = Arc<OnceCell<CachedResponse>>;

#[derive(Default)]
struct CacheSlots {
    generation: Generation,
    by_url: HashMap<Box<str>, CacheSlot>,
    bytes: AtomicUsize,
}

pub(super) struct ResponseCache {
    snapshot: Arc<Snapshot>,
    slots: RwLock<CacheSlots>,
}

impl ResponseCache {
    pub(super) fn new(snapshot: Arc<Snapshot>) -> Self {
        Self { snapshot, slots: RwLock::default() }
    }

    /// A full cache hands out slots that it does not keep.
    fn slot(&self, uri: &Uri, stale_for: Option<Period>) -> CacheSlot {
        let generation = Generation { version: self.snapshot.version(), now: self.snapshot.now(), stale_for };
        let url = uri.path_and_query().map_or("", |url| url.as_str());
        if let Some(slot) = self.existing_slot(&generation, url) {
            return slot;
        }
        let mut slots = self.slots.write();
        if slots.generation != generation {
            *slots = CacheSlots { generation, ..CacheSlots::default() };
        }
        let is_full = slots.by_url.len() >= MAX_ENTRIES || slots.bytes.load(Ordering::Relaxed) >= MAX_BYTES;
        if is_full {
            return CacheSlot::default();
        }
        slots.bytes.fetch_add(url.len(), Ordering::Relaxed);
        Arc::clone(slots.by_url.entry(url.into()).or_default())
    }

    fn existing_slot(&self, generation: &Generation, url: &str) -> Option<CacheSlot> {
        let slots = self.slots.read();
        if slots.generation == *generation { slots.by_url.get(url).cloned() } else { None }
    }

    /// Answers from `slot`, and fills it first if it is empty.
    async fn respond(&self, slot: CacheSlot, mut request: Request, next: Next) -> Response {
        // The body is needed for the tag. For `HEAD` it is taken off again further out.
        *request.method_mut() = Method::GET;
        let if_none_match: Vec<_> =
            request.headers().get_all(header::IF_NONE_MATCH).iter().cloned().collect();
        let compute = async || {
            let response = next.run(request).await;
            let cached = CachedResponse::of(response).await;
            self.slots.read().bytes.fetch_add(cached.body.len(), Ordering::Relaxed);
            cached
        };
        slot.get_or_init(compute).await.to_response(&if_none_match)
    }
}

struct CachedResponse {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

impl CachedResponse {
    async fn of(response: Response) -> Self {
        let (parts, body) = response.into_parts();
        // These bodies are in memory already.
        let body = body.collect().await.map(|collected| collected.to_bytes()).unwrap_or_default();
        let mut headers = parts.headers;
        if parts.status == StatusCode::OK {
            if let Some(tag) = entity_tag(&body) {
                headers.insert(header::ETAG, tag);
            }
            headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        }
        Self { status: parts.status, headers, body }
    }

    fn to_response(&self, if_none_match: &[HeaderValue]) -> Response {
        let is_unchanged = self.headers.get(header::ETAG).is_some_and(|tag| is_listed(tag, if_none_match));
        let (status, body) = if is_unchanged {
            (StatusCode::NOT_MODIFIED, Body::empty())
        } else {
            (self.status, Body::from(self.body.clone()))
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().clone_from(&self.headers);
        response
    }
}

/// Of the content alone, so that replicas agree on it.
fn entity_tag(body: &[u8]) -> Option<HeaderValue> {
    let hash = hex::encode(&Sha256::digest(body)[..16]);
    HeaderValue::try_from(format!("\"{hash}\"")).ok()
}

fn is_listed(tag: &HeaderValue, if_none_match: &[HeaderValue]) -> bool {
    let lists = if_none_match.iter().filter_map(|list| list.to_str().ok());
    let mut listed = lists.flat_map(|list| list.split(',')).map(str::trim);
    // A proxy that compresses makes the tag a weak one.
    listed.any(|known| known == "*" || known.trim_start_matches("W/") == tag)
}

fn seen_within(uri: &Uri) -> Option<Period> {
    let mut parameters = form_urlencoded::parse(uri.query()?.as_bytes());
    let (_, value) = parameters.find(|(name, _)| name == "seen_within")?;
    value.parse().ok()
}

/// Wraps every route that answers from the snapshot, and says when that is stale.
pub(super) async fn answer(
    State(cache): State<Arc<ResponseCache>>,
    request: Request,
    next: Next,
) -> Response {
    let needs_fresh_heartbeats = cache.snapshot.show_heartbeats_for(seen_within(request.uri())).await;
    let stale_for = cache.snapshot.stale_for();
    let mut response = if matches!(*request.method(), Method::GET | Method::HEAD) {
        let slot =
            if needs_fresh_heartbeats { CacheSlot::default() } else { cache.slot(request.uri(), stale_for) };
        cache.respond(slot, request, next).await
    } else {
        next.run(request).await
    };
    if let Some(age) = stale_for {
        let seconds = Duration::from(age).as_secs();
        response.headers_mut().insert(HeaderName::from_static(STALE_HEADER), seconds.into());
    }
    response
}
