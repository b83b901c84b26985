//! Runs work that takes milliseconds off the async threads.

use std::fmt::Display;

use tokio::sync::oneshot;

use super::error::{ApiError, ApiResult};

pub(super) async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> ApiResult<T> {
    let (sender, result) = oneshot::channel();
    // Boxed, so that tokio's task machinery is compiled once, and not again for every caller.
    let task: Box<dyn FnOnce() + Send> = Box::new(move || {
        sender.send(work()).ok();
    });
    tokio::task::spawn_blocking(task).await.map_err(lost)?;
    result.await.map_err(lost)
}

fn lost(cause: impl Display) -> ApiError {
    tracing::error!("a request's work was lost: {cause}");
    ApiError::internal("A bug in the server; its log has the cause.")
}
