//! All that speaks HTTP: the API's routes, the dashboard, and what stands before them.

mod access;
mod app;
mod artifacts;
mod blocking;
mod cache;
mod dashboard;
mod error;
mod extract;
mod idempotency;
mod listen;
mod metrics;
mod observe;
mod openapi;
mod paging;
mod router;
mod routes;
mod swagger;
mod work;

pub(crate) use self::access::Authenticator;
pub(crate) use self::app::{App, Doubts};
pub(crate) use self::listen::{Tls, bind, serve};
pub(crate) use self::openapi::document as openapi_document;
pub(crate) use self::router::router;
