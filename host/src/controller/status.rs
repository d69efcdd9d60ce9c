//! The only writes to our own objects: the status, and our own part of the metadata.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use shturval_api::condition::{Conditions, Stamp};
use shturval_api::{Address, Kind, names};
use shturval_cluster::{ApiResult, Lenient, OPERATOR};
use shturval_util::digest;

use super::context::Context;
use super::intake::{self, CustomKind};

/// Writes a status only if it has changed. A CRD may prune our fields, so the new status is compared with the last
/// one that was sent, and the stored one with what the server made of that.
pub struct StatusWriter {
    sent: String,
    echo: String,
    conditions: Conditions,
}

fn fingerprint(status: impl serde::Serialize) -> String {
    digest::fingerprint(&json!(status))
}

fn address<K: Resource<DynamicType = ()>>(object: &K) -> Address {
    Kind::of::<K>(false).at("", &object.name_any())
}

impl StatusWriter {
    pub fn new(stored: Option<impl serde::Serialize>, conditions: &Conditions) -> Self {
        let stored = fingerprint(stored);
        Self { sent: stored.clone(), echo: stored, conditions: conditions.clone() }
    }

    pub async fn write<K: CustomKind>(
        &mut self,
        context: &Context,
        object: &K,
        status: &K::Status,
        conditions: &Conditions,
    ) -> ApiResult<()> {
        let Some(stored) = K::store(context).get(&object.name_any()).filter(|it| it.meta().uid == object.meta().uid)
        else {
            return Ok(());
        };
        let sent = fingerprint(status);
        if sent == self.sent && fingerprint(stored.status()) == self.echo {
            return Ok(());
        }
        // A merge patch would keep removed values and drop null ones.
        let patch = json!([{"op": "test", "path": "/metadata/uid", "value": object.meta().uid}, {"op": "add", "path": "/status", "value": status}]);
        let reply: Lenient<K> = context.engine.cluster.json_patch(&address(object), Some("status"), patch).await?;
        (self.sent, self.echo) = (sent, fingerprint(reply.0.status()));
        intake::offer(context, reply.0);
        shturval_policy::notices::transitions(&self.conditions, conditions)
            .into_iter()
            .for_each(|notice| context.events.emit(object, notice));
        self.conditions = conditions.clone();
        Ok(())
    }
}

/// The stamp of a condition that is set now.
pub fn stamp(object: &impl Resource) -> Stamp {
    Stamp { generation: object.meta().generation.unwrap_or_default(), time: Timestamp::now() }
}

/// Patches the metadata, and fails with a conflict unless `object` is current.
pub async fn patch_metadata<K: CustomKind>(context: &Context, object: &K, mut metadata: Value) -> ApiResult<Arc<K>> {
    metadata["resourceVersion"] = json!(object.meta().resource_version);
    let reply: Lenient<K> =
        context.engine.cluster.merge(&address(object), &json!({"metadata": metadata}), OPERATOR).await?;
    Ok(intake::offer(context, reply.0))
}

/// The object's finalizers, with or without ours.
pub fn finalizers(object: &impl Resource, with_ours: bool) -> Vec<&str> {
    let others = object.finalizers().iter().map(String::as_str).filter(|name| *name != names::FINALIZER);
    others.chain(with_ours.then_some(names::FINALIZER)).collect()
}
