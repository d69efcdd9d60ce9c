//! The `crds/` of other services' charts, as their repositories have them. The copy that Helm stores has no subcharts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use shturval_api::{Repo, Service};
use shturval_artifacts::{ChartCache, Repository};
use shturval_cluster::{Cluster, Reads};
use shturval_policy::release::Release;
use tokio::time::{Instant, timeout_at};

use super::chart;
use crate::repository;

/// For all charts of one repository. One that hangs must not hold up the operation that asks.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Another service that has a release.
pub struct Neighbour {
    /// It names the repository of the chart.
    pub service: Arc<Service>,
    /// Its current revision.
    pub release: Arc<Release>,
}

/// The objects in the `crds/` of each chart and its enabled subcharts, by the name of the service. One whose chart
/// cannot be had is left out.
pub async fn objects(
    cluster: &Cluster,
    cache: &ChartCache,
    others: &[Neighbour],
) -> Result<HashMap<String, Vec<Value>>> {
    if others.is_empty() {
        return Ok(HashMap::new());
    }
    let (mut found, reads) = (HashMap::new(), Reads::once(cluster));
    for repo in cluster.all::<Repo>().await? {
        let name = repo.metadata.name.as_deref().unwrap_or_default();
        let users: Vec<_> = others.iter().filter(|other| other.service.spec.reponame == name).collect();
        if users.is_empty() {
            continue;
        }
        let Ok(repository) = repository::open(name, &repo.spec, &reads).await else { continue };
        let deadline = Instant::now() + TIMEOUT;
        for other in users {
            let service = other.service.name();
            match fetch(&repository, cache, other, deadline).await {
                Ok(objects) => drop(found.insert(service.to_owned(), objects)),
                Err(error) => tracing::warn!(%error, service, "cannot read the crds/ of a service's subcharts"),
            }
        }
    }
    Ok(found)
}

async fn fetch(
    repository: &Repository,
    cache: &ChartCache,
    other: &Neighbour,
    deadline: Instant,
) -> Result<Vec<Value>> {
    let Neighbour { service, release } = other;
    let objects = chart::objects_of_release(release, repository, cache, service);
    timeout_at(deadline, objects).await.context("the repository does not answer")?
}
