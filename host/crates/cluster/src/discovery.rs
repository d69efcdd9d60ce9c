//! Kinds are looked up one API version at a time, so that an aggregated API that is down troubles only its own.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use parking_lot::Mutex;
use shturval_api::Kind;

use crate::error::{ApiResult, found};

type Kinds = tokio::sync::Mutex<Vec<Arc<Kind>>>;

/// What all the APIs of a cluster serve.
pub struct Discovered {
    /// Every kind, in the most preferred version that has it.
    pub kinds: Vec<Arc<Kind>>,
    /// The API versions that are down, and whose kinds are therefore missing.
    pub unavailable: Vec<String>,
}

/// The kinds that the cluster is known to serve, by API version.
#[derive(Default)]
pub(super) struct Discovery {
    by_api_version: Mutex<HashMap<String, Arc<Kinds>>>,
}

impl Discovery {
    /// Only what was found is remembered: a missing kind may be installed at any moment.
    pub(crate) async fn resolve(
        &self,
        api_version: &str,
        kind: &str,
        ask: impl Future<Output = ApiResult<APIResourceList>>,
    ) -> ApiResult<Option<Arc<Kind>>> {
        let entry = self.by_api_version.lock().entry(api_version.into()).or_default().clone();
        let mut kinds = entry.lock().await;
        if !kinds.iter().any(|known| known.name == kind) {
            *kinds = kinds_in(api_version, ask.await)?;
        }
        if kinds.is_empty() {
            self.by_api_version.lock().remove(api_version);
        }
        Ok(kinds.iter().find(|known| known.name == kind).cloned())
    }

    pub(crate) fn forget(&self, api_version: &str) {
        self.by_api_version.lock().remove(api_version);
    }
}

/// The kinds in the server's answer about one API version. There are none if it does not serve that version.
pub(crate) fn kinds_in(api_version: &str, answer: ApiResult<APIResourceList>) -> ApiResult<Vec<Arc<Kind>>> {
    let resources = found(answer)?.into_iter().flat_map(|list| list.resources);
    let kinds = resources.filter(|resource| !resource.name.contains('/')).map(|resource| Kind {
        api_version: api_version.into(),
        name: resource.kind,
        plural: resource.name,
        namespaced: resource.namespaced,
    });
    Ok(kinds.map(Arc::new).collect())
}
