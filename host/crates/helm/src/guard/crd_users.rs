//! Finds another service whose chart has a CRD in its `crds/`, where the CRD itself does not say so: the release was
//! adopted, or its service renamed. It reads every release, so it is asked only about a CRD that would be deleted.

use std::collections::HashMap;

use anyhow::Result;
use shturval_api::Service;
use shturval_cluster::ApiError;
use shturval_policy::release::ReleaseName;
use shturval_util::{json, text};

use super::state::Guard;
use crate::{Appliers, Storage, manifest, stored_chart};

/// What the other services' releases say.
#[derive(Default)]
pub(super) struct CrdUsers {
    /// The service, by the name of a CRD in the chart that Helm has stored.
    by_crd: HashMap<String, String>,
    /// The service, by the name of its release. Before it was renamed, it had that name itself.
    by_release: HashMap<String, String>,
}

impl Guard<'_> {
    pub(super) async fn crd_user(&self, crd: &str, appliers: &Appliers) -> Result<Option<String>> {
        let users = self.crd_users.get_or_try_init(|| self.read_crd_users()).await?;
        let renamed = users.by_release.iter().find(|(release, _)| appliers.contains(release));
        Ok(users.by_crd.get(crd).or(renamed.map(|(_, service)| service)).cloned())
    }

    async fn read_crd_users(&self) -> Result<CrdUsers> {
        let mut users = CrdUsers::default();
        for service in self.cluster.all::<Service>().await?.iter().filter(|other| !self.release.is_of(other)) {
            let release = ReleaseName::of(service);
            let history = match Storage::new(self.cluster, &release).history().await {
                Err(error) if error.is::<ApiError>() => return Err(error),
                // A damaged release holds every deletion up by itself.
                read => read.unwrap_or_default(),
            };
            let Some(current) = history.current() else { continue };
            let files = stored_chart(self.cluster, &release.secret(current.revision)).await?;
            let texts = files.iter().filter(|it| it.path.starts_with("crds/")).flat_map(|it| text::decode(&it.content));
            for crd in texts.flat_map(|text| manifest::readable_objects(&text)) {
                users.by_crd.insert(json::text(&crd["metadata"]["name"]).into(), service.name().into());
            }
            users.by_release.insert(release.name, service.name().into());
        }
        Ok(users)
    }
}
