//! Moves a call that keeps computing off the threads that run the watches and repairs.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::{Notify, oneshot};

/// Runs `work` here until `is_slow` is notified, and the rest of it on a thread of its own. Most calls are over long
/// before that, and a thread would cost them more than they take. Dropping this ends the work.
pub(super) async fn run<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
    is_slow: Arc<Notify>,
) -> Result<T> {
    let mut work = Box::pin(work);
    tokio::select! {
        biased;
        () = is_slow.notified() => {}
        result = &mut work => return Ok(result),
    }
    let ((mut sender, receiver), runtime) = (oneshot::channel(), tokio::runtime::Handle::current());
    let finish = async move {
        tokio::select! {
            result = work => drop(sender.send(result)),
            () = sender.closed() => {}
        }
    };
    let span = tracing::Span::current();
    let thread = std::thread::Builder::new().name("plugin-call".into());
    thread.spawn(move || span.in_scope(|| runtime.block_on(finish))).context("cannot start a thread")?;
    receiver.await.context("its thread has ended")
}
