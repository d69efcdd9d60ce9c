//! Work that goes on when its caller has stopped waiting, and that is not started twice.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use shturval_policy::backoff;
use tokio::sync::SetOnce;
use tokio::time::{Instant, timeout, timeout_at};

/// The time from one attempt to the next, and so the longest that one may take.
pub(crate) const INTERVAL: Duration = backoff::LONGEST;

/// The recent jobs of one sort, each under a key that says what it does.
pub(crate) struct Background<T> {
    /// How long a result is kept.
    lifetime: Duration,
    jobs: Mutex<HashMap<String, Job<T>>>,
}

#[derive(Clone)]
struct Job<T> {
    started: Instant,
    /// None if it has failed.
    outcome: Arc<SetOnce<Option<T>>>,
}

impl<T: Clone + Send + Sync + 'static> Background<T> {
    pub fn keeping_results_for(lifetime: Duration) -> Self {
        Self { lifetime, jobs: Mutex::default() }
    }

    /// None until the job has succeeded.
    pub fn result(&self, key: &str) -> Option<T> {
        self.jobs.lock().get(key)?.outcome.get()?.clone()
    }

    /// Starts the `work`, unless it has just been done or tried. Waits until it has ended, or has run for `patience`.
    pub async fn ask(&self, key: &str, patience: Duration, work: impl Future<Output = Result<T>> + Send + 'static) {
        let Job { started, outcome } = {
            let jobs = &mut *self.jobs.lock();
            let lifetime = |job: &Job<T>| if let Some(Some(_)) = job.outcome.get() { self.lifetime } else { INTERVAL };
            jobs.retain(|_, job| job.started.elapsed() < lifetime(job));
            jobs.entry(key.into()).or_insert_with(|| Job::start(key.into(), work)).clone()
        };
        let _ = timeout_at(started + patience, outcome.wait()).await;
    }
}

impl<T: Send + Sync + 'static> Job<T> {
    fn start(key: String, work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        let outcome = Arc::new(SetOnce::new());
        let sender = outcome.clone();
        tokio::spawn(async move {
            let result = timeout(INTERVAL, work).await.unwrap_or_else(|late| Err(late.into()));
            let _ = sender.set(result.inspect_err(|error| tracing::debug!(%error, job = key, "a job has failed")).ok());
        });
        Self { started: Instant::now(), outcome }
    }
}
