//! A `helm uninstall` by hand goes by the stored manifest alone. So an adopted Namespace or CRD says `keep` there too.

use anyhow::{Context, Result};
use serde_json::Value;
use shturval_api::names;
use shturval_policy::deletion;
use shturval_util::json::map_at;

use super::state::Guard;
use super::survey::resource_policy;
use crate::manifest;

impl Guard<'_> {
    /// After Helm, if it has made a revision.
    pub(super) async fn store_keep_policies(&mut self, previous: u32) -> Result<()> {
        let Some(newest) = self.history.newest.clone().filter(|it| it.revision > previous) else { return Ok(()) };
        // The stored manifest is read only if it has to change.
        if self.keep_adopted(&mut newest.known_objects().collect::<Vec<_>>()).await? {
            let mut objects = self.stored_objects(newest.revision).await?;
            self.keep_adopted(&mut objects).await?;
            self.store_objects(newest.revision, objects).await?;
        }
        Ok(())
    }

    /// A rendered manifest as it would be stored.
    pub(super) async fn with_keep_policies(&self, rendered: String) -> Result<String> {
        let mut objects = manifest::readable_objects(&rendered);
        self.keep_adopted(&mut objects).await?;
        Ok(manifest::with_objects(&rendered, objects)?.unwrap_or(rendered))
    }

    /// Returns whether it has changed any object.
    async fn keep_adopted(&self, objects: &mut [Value]) -> Result<bool> {
        let mut is_changed = false;
        for object in objects.iter_mut().filter(|object| resource_policy(object).is_none()) {
            let address = self.cluster.locate(object, &self.release.namespace).await?;
            let Some(address) = address.filter(|it| deletion::is_namespace(&it.kind) || deletion::is_crd(&it.kind))
            else {
                continue;
            };
            let live = self.cluster.metadata(&address).await.with_context(|| format!("cannot read {address}"))?;
            if live.is_some_and(|live| live.annotation(names::ADOPTED).is_some()) {
                map_at(object, &["metadata", "annotations"]).insert(names::RESOURCE_POLICY.into(), "keep".into());
                is_changed = true;
            }
        }
        Ok(is_changed)
    }
}
