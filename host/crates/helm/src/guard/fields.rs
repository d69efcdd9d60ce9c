//! Sees to it that a field which leaves the chart also leaves the live object.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use shturval_api::{ExtraArgs, Identity};
use shturval_cluster::{apply, found};
use shturval_policy::release::{Release, ReleaseName};
use shturval_util::json::{Values, entries, text};

use super::autoscaled::{Autoscaled, Workload};
use super::state::Guard;
use super::survey::READS_AT_ONCE;

impl Guard<'_> {
    /// Before Helm: makes its apply the owner of all that the release has written, since it removes nothing else.
    /// Returns the workloads whose replicas may have to be kept.
    pub(super) async fn ready_objects(&self, revisions: &[Arc<Release>], extra: &ExtraArgs) -> Result<Autoscaled> {
        // Of each object, the copy that has worked counts.
        let mut revisions: Vec<_> = revisions.iter().collect();
        revisions.sort_by_key(|revision| self.has_worked_last(revision));
        let objects = revisions.iter().flat_map(|revision| revision.known_objects());
        let objects: BTreeMap<_, _> = objects.map(|object| (self.key(&object), object)).collect();
        let objects: Vec<_> = objects.into_values().filter(|it| it["metadata"]["name"].is_string()).collect();

        let mut workloads = Vec::new();
        for batch in objects.chunks(READS_AT_ONCE) {
            let readied = futures::future::try_join_all(batch.iter().map(|object| self.ready_object(object, extra)));
            workloads.extend(readied.await?.into_iter().flatten());
        }
        Ok(Autoscaled::new(workloads))
    }

    async fn ready_object(&self, declared: &Value, extra: &ExtraArgs) -> Result<Option<Workload>> {
        let Some(address) = self.cluster.locate(declared, &self.release.namespace).await? else { return Ok(None) };
        let live = self.cluster.get(&address).await.with_context(|| format!("cannot read {address}"))?;
        let Some(live) = live else { return Ok(None) };
        let workload = Workload::at_risk(&address, declared, &live);
        if extra.is_server_side() {
            let united = apply::unite_owners(self.cluster, &address, live, |live| data_fields(declared, live)).await;
            // The change may be the very one that mends the webhook which refuses this.
            if let Err(error) = united {
                tracing::warn!(code = error.code, "cannot hand the fields of {address} over to Helm's apply");
            }
        }
        Ok(workload)
    }

    /// After Helm: removes the keys that have left a Secret's `stringData`, if its apply has not.
    pub(super) async fn remove_dropped_keys(&self, revisions: &[Arc<Release>], newest: &Release) -> Result<()> {
        let secrets: HashMap<_, _> = newest.parsed_objects().filter(is_secret).map(|it| (self.key(&it), it)).collect();
        for former in revisions.iter().flat_map(|revision| revision.parsed_objects()) {
            let Some(new) = secrets.get(&self.key(&former)) else { continue };
            let is_dropped = |key: &str| new["stringData"].get(key).is_none() && new["data"].get(key).is_none();
            let dropped: Vec<_> = entries(&former["stringData"]).filter(|(key, _)| is_dropped(key)).collect();
            if !dropped.is_empty() {
                self.remove_keys(new, dropped).await?;
            }
        }
        Ok(())
    }

    /// A key that has another value by now is somebody else's.
    async fn remove_keys(&self, secret: &Value, mut keys: Vec<(&String, &Value)>) -> Result<()> {
        let Some(address) = self.cluster.locate(secret, &self.release.namespace).await? else { return Ok(()) };
        let live = self.cluster.get(&address).await?.unwrap_or_default();
        keys.retain(|(key, value)| live["data"][key] == BASE64_STANDARD.encode(text(value)));
        if keys.is_empty() || live["immutable"] == true || ReleaseName::owning(&live).as_ref() != Some(self.release) {
            return Ok(());
        }
        let removals: Values = keys.into_iter().map(|(key, _)| (key.clone(), Value::Null)).collect();
        let patched = found(self.cluster.patch(&address, &json!({"data": removals})).await);
        patched.map(drop).with_context(|| format!("cannot remove keys from {address}"))
    }

    /// Tells the objects of one release apart.
    pub(super) fn key(&self, object: &Value) -> Identity {
        let [namespaced, _] = Identity::possible(object, &self.release.namespace);
        namespaced
    }
}

fn is_secret(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Secret"
}

/// The field set of the `data` that a Secret's `stringData` has become. An apply does not come to own that by itself.
fn data_fields(declared: &Value, live: &Value) -> Option<Value> {
    let keys = entries(&declared["stringData"]).filter(|(key, _)| live["data"].get(key).is_some());
    let fields: Values = keys.map(|(key, _)| (format!("f:{key}"), json!({}))).collect();
    (is_secret(declared) && live["immutable"] != true && !fields.is_empty()).then(|| json!({"f:data": fields}))
}
