//! Spreads work that waits for child processes over a few threads.

use std::sync::{Mutex, PoisonError, mpsc};

/// `work` for each item, on up to `width` threads, in the items' order. A rayon pool would fail as a whole on a host
/// that is out of threads, which the agent must still report.
pub(crate) fn in_parallel<I: Sync, O: Send>(
    items: &[I],
    width: usize,
    work: impl Fn(&I) -> O + Sync,
) -> Vec<O> {
    let queue = Mutex::new(items.iter().enumerate());
    let next_item = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let (sender, receiver) = mpsc::channel();
    let drain_queue = || {
        while let Some((index, item)) = next_item() {
            let result = work(item);
            sender.send((index, result)).ok();
        }
    };
    std::thread::scope(|scope| {
        // Where no more threads can be had, this one does their share.
        for _ in 1..width.min(items.len()) {
            std::thread::Builder::new().spawn_scoped(scope, drain_queue).ok();
        }
        drain_queue();
    });
    let mut results: Vec<_> = receiver.try_iter().collect();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
