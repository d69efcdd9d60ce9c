//! Finds another service whose chart has a CRD in its `crds/`, where the CRD itself does not say so: the release was
//! adopted, or its service renamed. It reads every release, so it is asked only about a CRD that would be deleted.

use std::collections::HashMap;

use anyhow::Result;
use shturval_api::Service;
use shturval_artifacts::ChartFile;
use shturval_cluster::ApiError;
use shturval_helm::{Storage, StoredRevision, manifest};
use shturval_policy::release::ReleaseName;
use shturval_util::{json, text, yaml};

use crate::crds::Appliers;
use crate::crds::others::{self, Neighbour};
use crate::shared::Sharing;

/// What the other services' releases say.
#[derive(Default)]
pub(super) struct CrdUsers {
    /// The service, by the name of a CRD in its chart.
    by_crd: HashMap<String, String>,
    /// The service, by the name of its release. Before it was renamed, it had that name itself.
    by_release: HashMap<String, String>,
}

impl CrdUsers {
    /// A service that needs the CRD of this name.
    pub fn of(&self, crd: &str, appliers: &Appliers) -> Option<String> {
        let renamed = self.by_release.iter().find(|(release, _)| appliers.contains(release));
        self.by_crd.get(crd).or(renamed.map(|(_, service)| service)).cloned()
    }

    /// Reads every release but the own.
    pub async fn read(&Sharing { cluster, charts, release: own, .. }: &Sharing<'_>) -> Result<Self> {
        let (mut users, mut with_subcharts) = (Self::default(), Vec::new());
        for service in cluster.all::<Service>().await?.iter().filter(|other| !own.is_of(other)) {
            let release = ReleaseName::of(service);
            let history = match Storage::new(cluster, &release).history().await {
                Err(error) if error.is::<ApiError>() => return Err(error),
                // A damaged release holds every deletion up by itself.
                read => read.unwrap_or_default(),
            };
            let Some(current) = history.current() else { continue };
            let files =
                StoredRevision::fetch(cluster, &release.secret(current.revision)).await?.payload.chart_files()?;
            let texts = files.iter().filter(|it| it.path.starts_with("crds/")).flat_map(|it| text::decode(&it.content));
            for crd in texts.flat_map(|text| manifest::readable_objects(&text)) {
                users.by_crd.insert(json::text(&crd["metadata"]["name"]).into(), service.name().into());
            }
            if files.iter().any(names_subcharts) {
                with_subcharts.push(Neighbour { service: service.clone(), release: current.clone() });
            }
            users.by_release.insert(release.name, service.name().into());
        }
        // Helm stores no subcharts.
        for (service, crd) in others::objects(cluster, charts, &with_subcharts).await? {
            users.by_crd.insert(json::text(&crd["metadata"]["name"]).into(), service);
        }
        Ok(users)
    }
}

fn names_subcharts(file: &ChartFile) -> bool {
    let chart = || yaml::parse(&text::decode(&file.content).ok()?).ok();
    file.path == "Chart.yaml" && chart().is_some_and(|chart| !json::items(&chart["dependencies"]).is_empty())
}
