//! Kinds are looked up one API version at a time, so that an aggregated API that is down troubles only its own.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResourceList};
use parking_lot::Mutex;

use super::address::api_path;
use super::{ApiResult, Cluster, JSON, Kind, found};

type Kinds = tokio::sync::Mutex<Vec<Arc<Kind>>>;

#[derive(Default)]
pub(super) struct Discovery {
    by_api_version: Mutex<HashMap<String, Arc<Kinds>>>,
}

impl Discovery {
    /// Only what was found is remembered: a missing kind may be installed at any moment.
    pub(super) async fn resolve(
        &self,
        cluster: &Cluster,
        api_version: &str,
        kind: &str,
    ) -> ApiResult<Option<Arc<Kind>>> {
        let entry = self.by_api_version.lock().entry(api_version.into()).or_default().clone();
        let mut kinds = entry.lock().await;
        if !kinds.iter().any(|known| known.name == kind) {
            *kinds = cluster.kinds_in(api_version).await?;
        }
        if kinds.is_empty() {
            self.by_api_version.lock().remove(api_version);
        }
        Ok(kinds.iter().find(|known| known.name == kind).cloned())
    }

    fn forget(&self) {
        self.by_api_version.lock().clear();
    }
}

impl Cluster {
    async fn kinds_in(&self, api_version: &str) -> ApiResult<Vec<Arc<Kind>>> {
        let list: Option<APIResourceList> = found(self.read(&api_path(api_version), JSON).await)?;
        let resources = list.into_iter().flat_map(|list| list.resources).filter(|it| !it.name.contains('/'));
        let kinds = resources.map(|it| Kind {
            api_version: api_version.into(),
            name: it.kind,
            plural: it.name,
            namespaced: it.namespaced,
        });
        Ok(kinds.map(Arc::new).collect())
    }

    /// Every kind that has namespaces, in the preferred version of its group. An API that is down is left out.
    pub async fn namespaced_kinds(&self) -> ApiResult<Vec<Arc<Kind>>> {
        let list: APIGroupList = self.read("/apis", JSON).await?;
        let preferred = list.groups.into_iter().filter_map(|group| Some(group.preferred_version?.group_version));
        let mut kinds = self.kinds_in("v1").await?;
        for api_version in preferred {
            match self.kinds_in(&api_version).await {
                Err(error) if error.code == 503 => {}
                found => kinds.extend(found?),
            }
        }
        kinds.retain(|kind| kind.namespaced);
        Ok(kinds)
    }

    /// For when it matters that a kind may have been removed since it was looked up.
    pub fn forget_kinds(&self) {
        self.discovery.forget();
    }
}
