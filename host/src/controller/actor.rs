//! The life of one object's task.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::{Resource, ResourceExt};
use shturval_cluster::ApiResult;
use shturval_metrics::{METRICS, PassResult};
use shturval_policy::backoff;
use tokio::sync::Notify;
use tracing::Instrument;

use super::context::Context;
use super::intake::CustomKind;

/// A write lost to somebody else's, whose event is on its way.
const AFTER_CONFLICT: Duration = Duration::from_millis(200);
/// An API server that was down must not cost minutes once it is back.
const LONGEST_AFTER_ERROR: Duration = Duration::from_secs(15);

/// What looks after one object.
pub trait Actor: Send + Sized + 'static {
    type Object: CustomKind;

    fn new(context: Arc<Context>, object: &Self::Object, wake: Arc<Notify>) -> Self;
    /// Returns when to make the next pass even if nothing wakes the actor.
    fn pass(&mut self, object: Arc<Self::Object>) -> BoxFuture<'_, ApiResult<Option<Duration>>>;
    /// The object is gone.
    fn retire(&mut self) {}
}

/// Makes passes over the object of this name until it is gone.
pub async fn live<A: Actor>(context: Arc<Context>, name: String, wake: Arc<Notify>) {
    context.synced().await;
    let controller = A::Object::kind(&()).to_lowercase();
    let (mut current, mut failures) = (None::<(Option<String>, A)>, 0);
    while !context.stopping.is_cancelled() {
        // Whatever has woken the actor so far is seen by this pass.
        wake.notified().now_or_never();
        // After a restore of etcd, what the actor remembers has never happened.
        let is_rewound = A::Object::store(&context).rewound.lock().remove(&name);
        let object = A::Object::store(&context).get(&name);
        if let Some((_, mut gone)) =
            current.take_if(|(uid, _)| object.as_ref().is_none_or(|object| object.meta().uid != *uid))
        {
            gone.retire();
        }
        current.take_if(|_| is_rewound);
        let Some(object) = object else {
            match A::Object::store(&context).unregister_actor(&name) {
                true => return,
                false => continue,
            }
        };
        let (_, actor) =
            current.get_or_insert_with(|| (object.meta().uid.clone(), A::new(context.clone(), &object, wake.clone())));
        // At this level, so that a log of errors alone still names the object.
        let (started, span) = (Instant::now(), tracing::error_span!("pass", controller, name));
        METRICS.pass_began(&controller);
        let (outcome, delay) = attempt(actor.pass(object), &mut failures).instrument(span).await;
        if outcome == PassResult::Panic {
            current = None;
        }
        METRICS.pass_ended(&controller, outcome, started.elapsed());
        let resync = context.settings.resync;
        let _ = tokio::time::timeout(delay.unwrap_or(resync).min(resync), wake.notified()).await;
    }
}

/// Makes the pass, and says when the next is due. `failures` counts those in a row.
async fn attempt(
    pass: impl Future<Output = ApiResult<Option<Duration>>>,
    failures: &mut u32,
) -> (PassResult, Option<Duration>) {
    let result = AssertUnwindSafe(pass).catch_unwind().await;
    *failures = if matches!(result, Ok(Ok(_))) { 0 } else { failures.saturating_add(1) };
    match result {
        Ok(Ok(delay)) => (PassResult::Success, delay),
        Ok(Err(error)) if matches!(error.code, 404 | 409) && *failures < 5 => {
            (PassResult::Success, Some(AFTER_CONFLICT))
        }
        Ok(Err(error)) => {
            tracing::warn!(%error, "the pass failed and is retried");
            (PassResult::Error, Some(delay_after_errors(*failures)))
        }
        Err(_) => {
            tracing::error!("the pass panicked and is retried from a clean state");
            (PassResult::Panic, Some(backoff::delay(*failures)))
        }
    }
}

/// The delay after this many errors of the API server in a row.
pub fn delay_after_errors(failures: u32) -> Duration {
    backoff::delay(failures).min(LONGEST_AFTER_ERROR)
}

/// Abandons slow work, such as a download, as soon as the object's spec changes.
pub async fn unless_changed<K: CustomKind, T>(
    context: &Context,
    object: &K,
    wake: &Notify,
    work: impl Future<Output = T>,
) -> Option<T> {
    let version = |it: &K| (it.meta().uid.clone(), it.meta().generation);
    let is_current = || K::store(context).get(&object.name_any()).is_some_and(|it| version(&it) == version(object));
    for_as_long_as(is_current, wake, work).await
}

/// Does the work unless `holds`, which is asked whenever the actor is woken, turns false first.
pub async fn for_as_long_as<T>(holds: impl Fn() -> bool, wake: &Notify, work: impl Future<Output = T>) -> Option<T> {
    let mut was_woken = false;
    let changed = async {
        while holds() {
            wake.notified().await;
            was_woken = true;
        }
    };
    let result = tokio::select! {
        biased;
        result = work => Some(result),
        () = changed => None,
    };
    // The wake-ups that were taken here are meant for the next pass.
    if was_woken {
        wake.notify_one();
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use shturval_cluster::ApiError;

    #[test]
    fn a_pass_that_panics_or_fails_is_retried_later_each_time_until_one_succeeds() {
        let failure = |code| Some(Err(ApiError { code, message: String::new() }));
        let seconds = |seconds| Some(Duration::from_secs(seconds));
        let mut failures = 0;
        for (result, outcome, delay) in [
            (None, PassResult::Panic, seconds(2)),
            (None, PassResult::Panic, seconds(4)),
            (failure(409), PassResult::Success, Some(AFTER_CONFLICT)),
            (failure(500), PassResult::Error, seconds(15)),
            (failure(409), PassResult::Error, seconds(15)),
            (Some(Ok(None)), PassResult::Success, None),
            (failure(0), PassResult::Error, seconds(2)),
        ] {
            let pass = async { result.expect("a pass with no result panics") };
            assert_eq!(attempt(pass, &mut failures).now_or_never(), Some((outcome, delay)));
        }
    }
}
