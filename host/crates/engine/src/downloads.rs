//! Brings the charts of stored revisions into the cache, in the background. A message that needs one waits only
//! briefly, so that a repository which is slow or gone holds up no verdict, and is not asked for each.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shturval_api::Service;
use shturval_artifacts::ChartCache;
use shturval_cluster::Cluster;
use shturval_policy::backoff;
use shturval_policy::release::Release;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::repository;

/// How long a download is waited for, from its start.
const PATIENCE: Duration = Duration::from_secs(2);
/// The time from one attempt to the next, and so the longest that one may take.
const INTERVAL: Duration = backoff::LONGEST;

/// The recent attempts, by repository, chart and version.
#[derive(Default)]
pub(crate) struct Downloads(Mutex<HashMap<[String; 3], Attempt>>);

#[derive(Clone)]
struct Attempt {
    started: Instant,
    ended: CancellationToken,
}

impl Downloads {
    /// Starts the download of a revision's chart, unless there has just been one.
    pub async fn ask(
        &self,
        cluster: &Cluster,
        cache: &Arc<ChartCache>,
        service: &Arc<Service>,
        revision: &Arc<Release>,
    ) {
        let Attempt { started, ended } = {
            let attempts = &mut *self.0.lock();
            attempts.retain(|_, attempt| attempt.started.elapsed() < INTERVAL);
            let key = [&service.spec.reponame, &revision.chart, &revision.version].map(String::clone);
            let start = || Attempt::start(cluster.clone(), cache.clone(), service.clone(), revision.clone());
            attempts.entry(key).or_insert_with(start).clone()
        };
        let _ = timeout_at(started + PATIENCE, ended.cancelled()).await;
    }
}

impl Attempt {
    fn start(cluster: Cluster, cache: Arc<ChartCache>, service: Arc<Service>, revision: Arc<Release>) -> Self {
        let ended = CancellationToken::new();
        let guard = ended.clone().drop_guard();
        tokio::spawn(async move {
            let download = async {
                let repository = repository::of_service(&cluster, &service).await?;
                repository::chart_of(&repository, &cache, &service, &revision).await
            };
            if let Err(error) = timeout(INTERVAL, download).await.unwrap_or_else(|late| Err(late.into())) {
                tracing::debug!(%error, service = service.name(), "messages are masked without the deployed chart");
            }
            drop(guard);
        });
        Self { started: Instant::now(), ended }
    }
}
