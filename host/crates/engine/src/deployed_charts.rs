//! Downloads the charts of stored revisions and renders them again, in the background. A verdict that needs either
//! waits only briefly, so that a slow repository or a large chart holds up none.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use shturval_api::Service;
use shturval_artifacts::{Archive, ChartCache};
use shturval_cluster::Cluster;
use shturval_helm::Helm;
use shturval_policy::release::Release;
use shturval_policy::snapshot::Snapshot;
use tokio::sync::Semaphore;

use crate::background::{Background, INTERVAL};
use crate::lookups::{LookedUp, Rendition};
use crate::repository;

/// How long a verdict waits for a download or a rendering, from its start.
pub(crate) const BRIEFLY: Duration = Duration::from_secs(2);
/// How long any other message waits for a rendering. Unlike a verdict, it is not written again.
pub(crate) const PATIENTLY: Duration = Duration::from_secs(30);
/// How long the result of a rendering is kept.
const LIFETIME: Duration = Duration::from_hours(24);
/// An outage can hit every service, and each Helm process takes up to 200 MiB.
const MAX_RENDERINGS: usize = 1;

/// The charts of stored revisions, from the repositories that the cluster has.
pub struct DeployedCharts {
    pub(crate) cluster: Cluster,
    cache: Arc<ChartCache>,
    /// None if a command has found no Helm.
    helm: Option<Arc<Helm>>,
    /// How long a message waits for a download.
    patience: Duration,
    downloads: Background<()>,
    renderings: Background<Arc<LookedUp>>,
    turns: Arc<Semaphore>,
}

impl DeployedCharts {
    pub(crate) fn new(cluster: Cluster, cache: Arc<ChartCache>, helm: Arc<Helm>) -> Self {
        Self { patience: BRIEFLY, ..Self::patient(cluster, cache, Some(helm)) }
    }

    /// For a command, which waits until each download has ended. Only the cluster's repositories may fill its `cache`.
    pub fn patient(cluster: Cluster, cache: Arc<ChartCache>, helm: Option<Arc<Helm>>) -> Self {
        Self {
            cluster,
            cache,
            helm,
            patience: INTERVAL,
            downloads: Background::keeping_results_for(INTERVAL),
            renderings: Background::keeping_results_for(LIFETIME),
            turns: Semaphore::new(MAX_RENDERINGS).into(),
        }
    }

    /// The archives of a revision's chart that have arrived.
    pub(crate) fn fetched(&self, service: &Service, revision: &Release) -> Vec<Arc<Archive>> {
        self.cache.fetched(&service.spec.reponame, &revision.chart, &revision.version)
    }

    /// Starts the download of a revision's chart, unless there has just been one.
    pub(crate) async fn download(&self, service: Arc<Service>, revision: Arc<Release>) {
        let key = format!("download {}/{} {}", service.spec.reponame, revision.chart, revision.version);
        let (cluster, cache) = (self.cluster.clone(), self.cache.clone());
        let download = async move {
            let repository = repository::of_service(&cluster, &service).await?;
            repository::chart_of(&repository, &cache, &service, &revision).await.map(drop)
        };
        self.downloads.ask(&key, self.patience, download).await;
    }

    /// Why a search for a release's private words has stayed inexact.
    pub(crate) fn obstacle(&self, snapshot: &Snapshot) -> &'static str {
        if snapshot.history.live_revisions().iter().any(|it| self.fetched(&snapshot.service, it).is_empty()) {
            "the deployed chart cannot be downloaded"
        } else if self.helm.is_none() {
            "Helm is not on the PATH"
        } else {
            "Helm cannot render the deployed chart again: it fails with or without the cluster, or takes too long"
        }
    }

    /// None until [`Self::render`] has succeeded.
    pub(crate) fn looked_up(&self, rendition: &Rendition) -> Option<Arc<LookedUp>> {
        self.renderings.result(rendition.key())
    }

    /// Starts to find out what `lookup` has put into some objects, unless that is known or has just been tried.
    pub(crate) async fn render(&self, rendition: Arc<Rendition>, archive: Arc<Archive>, patience: Duration) {
        let key = rendition.key().to_owned();
        let (cluster, helm, turns) = (self.cluster.clone(), self.helm.clone(), self.turns.clone());
        let render = async move {
            let (helm, _turn) = (helm.context("there is no Helm")?, turns.acquire().await?);
            rendition.find_looked_up(&cluster, &helm, &archive).await.map(Arc::new)
        };
        self.renderings.ask(&key, patience, render).await;
    }
}
