//! Edits the manifest of a stored revision for the time of one run of Helm.

use anyhow::Result;
use serde_json::Value;
use shturval_util::json::{map_at, text};

use super::state::Guard;
use crate::manifest;
use crate::release::{rewrite, stored_manifest};

/// A manifest that has been replaced.
pub(super) struct StandIn {
    revision: u32,
    original: String,
    edited: String,
}

impl StandIn {
    /// Whether an object has been given another `apiVersion`.
    pub fn has_other_versions(&self) -> bool {
        let original = manifest::readable_objects(&self.original);
        manifest::readable_objects(&self.edited).iter().any(|object| !original.contains(object))
    }
}

impl Guard<'_> {
    /// The objects of a revision, as [`Guard::store_objects`] takes them back.
    pub(super) async fn stored_objects(&self, revision: u32) -> Result<Vec<Value>> {
        Ok(manifest::readable_objects(&stored_manifest(self.cluster, &self.release.secret(revision)).await?))
    }

    /// Replaces the objects of a revision one for one. Null drops one. None if nothing differs.
    pub(super) async fn store_objects(&mut self, revision: u32, objects: Vec<Value>) -> Result<Option<StandIn>> {
        let original = stored_manifest(self.cluster, &self.release.secret(revision)).await?;
        let Some(edited) = manifest::with_objects(&original, objects)? else { return Ok(None) };
        self.swap_manifest(revision, &original, &edited).await?;
        self.refresh().await?;
        Ok(Some(StandIn { revision, original, edited }))
    }

    /// Helm fails on a stored object whose kind the cluster no longer serves, before it looks at the new ones. Such an
    /// object gets a version that is served, or else is gone already, and is left out.
    pub(super) async fn rid_of_unserved_kinds(&mut self, revision: u32) -> Result<Option<StandIn>> {
        self.cluster.forget_kinds();
        let mut objects = self.stored_objects(revision).await?;
        for object in &mut objects {
            match self.cluster.kind_in_any_version(text(&object["apiVersion"]), text(&object["kind"])).await? {
                Some(kind) => object["apiVersion"] = kind.api_version.clone().into(),
                None => *object = Value::Null,
            }
        }
        self.store_objects(revision, objects).await
    }

    /// Puts the original back, also into the copy that a rollback has made.
    pub(super) async fn take_back_stand_in(&mut self, stand_in: Option<StandIn>) -> Result<()> {
        let Some(StandIn { revision, original, edited }) = stand_in else { return Ok(()) };
        let newest = self.history.newest.as_ref().filter(|it| it.is_rollback).map(|newest| newest.revision);
        for record in self.history.records.iter().filter(|it| it.revision == revision || Some(it.revision) == newest) {
            self.swap_manifest(record.revision, &edited, &original).await?;
        }
        self.refresh().await
    }

    async fn swap_manifest(&self, revision: u32, old: &str, new: &str) -> Result<()> {
        let swap = |stored: &mut Value| {
            if stored["manifest"] == old {
                map_at(stored, &[]).insert("manifest".into(), new.into());
            }
        };
        rewrite(self.cluster, &self.release.secret(revision), swap).await
    }
}
