//! Finds another service whose chart has a CRD in its `crds/`, where the CRD itself does not say so: the release was
//! adopted, or its service renamed. It reads every release, so it is asked only about a CRD that would be deleted.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use shturval_api::Service;
use shturval_artifacts::ChartFile;
use shturval_cluster::{ApiError, Cluster};
use shturval_helm::{Storage, StoredRevision, manifest};
use shturval_policy::release::ReleaseName;
use shturval_util::{json, text, yaml};

use crate::crds::Appliers;
use crate::crds::others::{self, Neighbour};
use crate::shared::Sharing;

/// How many releases are read at once. Each may take tens of megabytes meanwhile.
const AT_ONCE: usize = 4;

/// What the other services' releases say.
#[derive(Default)]
pub(super) struct CrdUsers {
    /// The service, by the name of a CRD in its chart.
    by_crd: HashMap<String, String>,
    /// The service, by the name of its release. Before it was renamed, it had that name itself.
    by_release: HashMap<String, String>,
    /// A service whose subcharts cannot be had, and so may have any CRD.
    pub unknown: Option<String>,
}

impl CrdUsers {
    /// A service that needs the CRD of this name.
    pub fn of(&self, crd: &str, appliers: &Appliers) -> Option<String> {
        let renamed = self.by_release.iter().find(|(release, _)| appliers.contains(release));
        self.by_crd.get(crd).or(renamed.map(|(_, service)| service)).cloned()
    }

    /// Reads every release but the own.
    pub async fn read(&Sharing { cluster, charts, release: own, .. }: &Sharing<'_>) -> Result<Self> {
        let services = cluster.all::<Service>().await?;
        let read = services.iter().filter(|other| !own.is_of(other)).map(|service| Deployed::read(cluster, service));
        let releases: Vec<_> = futures::stream::iter(read.collect::<Vec<_>>()).buffered(AT_ONCE).try_collect().await?;
        let (mut users, mut with_subcharts) = (Self::default(), Vec::new());
        for Deployed { neighbour, crds, has_subcharts } in releases.into_iter().flatten() {
            let service = neighbour.service.name();
            users.by_crd.extend(crds.into_iter().map(|crd| (crd, service.into())));
            users.by_release.insert(ReleaseName::of(&neighbour.service).name, service.into());
            with_subcharts.extend(has_subcharts.then_some(neighbour));
        }
        // Helm stores no subcharts.
        let found = others::objects(cluster, charts, &with_subcharts).await?;
        for service in with_subcharts.iter().map(|neighbour| neighbour.service.name()) {
            let Some(crds) = found.get(service) else {
                users.unknown = Some(service.into());
                continue;
            };
            users.by_crd.extend(crds.iter().map(|crd| (json::text(&crd["metadata"]["name"]).into(), service.into())));
        }
        Ok(users)
    }
}

/// What one service's release says.
struct Deployed {
    neighbour: Neighbour,
    /// The names of those in its chart's own `crds/`.
    crds: Vec<String>,
    has_subcharts: bool,
}

impl Deployed {
    async fn read(cluster: &Cluster, service: &Arc<Service>) -> Result<Option<Self>> {
        let release = ReleaseName::of(service);
        let history = match Storage::new(cluster, &release).history().await {
            Err(error) if error.is::<ApiError>() => return Err(error),
            // A damaged release holds every deletion up by itself.
            read => read.unwrap_or_default(),
        };
        let Some(current) = history.current() else { return Ok(None) };
        let files = StoredRevision::fetch(cluster, &release.secret(current.revision)).await?.payload.chart_files()?;
        let texts = files.iter().filter(|it| it.path.starts_with("crds/")).flat_map(|it| text::decode(&it.content));
        let crds = texts.flat_map(|text| manifest::readable_objects(&text));
        Ok(Some(Self {
            neighbour: Neighbour { service: service.clone(), release: current.clone() },
            crds: crds.map(|crd| json::text(&crd["metadata"]["name"]).into()).collect(),
            has_subcharts: files.iter().any(names_subcharts),
        }))
    }
}

fn names_subcharts(file: &ChartFile) -> bool {
    let chart = || yaml::parse(&text::decode(&file.content).ok()?).ok();
    file.path == "Chart.yaml" && chart().is_some_and(|chart| !json::items(&chart["dependencies"]).is_empty())
}
