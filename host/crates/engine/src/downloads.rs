//! Brings the charts of stored revisions into the cache, in the background. A message that needs one waits only
//! briefly, so that a repository which is slow or gone holds up no verdict, and is not asked for each.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shturval_api::Service;
use shturval_artifacts::{Archive, ChartCache};
use shturval_cluster::Cluster;
use shturval_policy::backoff;
use shturval_policy::release::Release;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::repository;

/// How long a message waits for a download, from its start.
const PATIENCE: Duration = Duration::from_secs(2);
/// The time from one attempt to the next, and so the longest that one may take.
const INTERVAL: Duration = backoff::LONGEST;

/// The charts of stored revisions, from the repositories that the cluster has.
pub struct Downloads {
    pub(crate) cluster: Cluster,
    cache: Arc<ChartCache>,
    patience: Duration,
    /// The recent ones, by repository, chart and version.
    attempts: Mutex<HashMap<[String; 3], Attempt>>,
}

#[derive(Clone)]
struct Attempt {
    started: Instant,
    ended: CancellationToken,
}

impl Downloads {
    pub(crate) fn new(cluster: Cluster, cache: Arc<ChartCache>) -> Self {
        Self { cluster, cache, patience: PATIENCE, attempts: Mutex::default() }
    }

    /// For a command, which waits until each download has ended. Only the cluster's repositories may fill its `cache`.
    pub fn patient(cluster: Cluster, cache: Arc<ChartCache>) -> Self {
        Self { patience: INTERVAL, ..Self::new(cluster, cache) }
    }

    /// The archives of a revision's chart that have arrived.
    pub(crate) fn fetched(&self, service: &Service, revision: &Release) -> Vec<Arc<Archive>> {
        self.cache.fetched(&service.spec.reponame, &revision.chart, &revision.version)
    }

    /// Starts the download of a revision's chart, unless there has just been one.
    pub(crate) async fn ask(&self, service: &Arc<Service>, revision: &Arc<Release>) {
        let Attempt { started, ended } = {
            let attempts = &mut *self.attempts.lock();
            attempts.retain(|_, attempt| attempt.started.elapsed() < INTERVAL);
            let key = [&service.spec.reponame, &revision.chart, &revision.version].map(String::clone);
            let start = || Attempt::start(self.cluster.clone(), self.cache.clone(), service.clone(), revision.clone());
            attempts.entry(key).or_insert_with(start).clone()
        };
        let _ = timeout_at(started + self.patience, ended.cancelled()).await;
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
