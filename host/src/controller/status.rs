//! The only writes to our own objects: the status, and our own part of the metadata.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use shturval_api::condition::{Conditions, READY, Stamp};
use shturval_api::{Address, Kind, names};
use shturval_cluster::{ApiResult, Lenient, OPERATOR};
use shturval_util::{digest, json};

use super::context::Context;
use super::intake::{self, CustomKind};

/// Two operators without election that disagree would otherwise overwrite each other as fast as they can.
const RESTORE_INTERVAL: Duration = Duration::from_secs(10);

/// Writes a status only if it has changed. A CRD may prune our fields, so the new status is compared with the last
/// one that was sent, and the stored one with what the server made of that.
pub struct StatusWriter {
    sent: String,
    echo: String,
    conditions: Conditions,
    /// When it has last put back a status that somebody else had overwritten.
    restored: Option<Instant>,
}

fn fingerprint(status: impl serde::Serialize) -> String {
    digest::fingerprint(&json!(status))
}

/// A fingerprint without the times and wordings in which two operators may differ although they agree.
fn loose_fingerprint(status: impl serde::Serialize) -> String {
    let mut status = json!(status);
    json::remove(&mut status, "/rollout/message");
    for list in ["/conditions", "/checks"] {
        let entries = status.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for entry in entries.filter_map(Value::as_object_mut) {
            entry.retain(|key, _| !["lastTransitionTime", "toleratedSince", "message"].contains(&key.as_str()));
        }
    }
    digest::fingerprint(&status)
}

/// Some tools read the field, and others the condition.
fn signs_of_readiness(status: impl serde::Serialize) -> usize {
    let status = json!(status);
    let is_ready = |condition: &&Value| condition["type"] == READY && condition["status"] == "True";
    json::items(&status["conditions"]).iter().filter(is_ready).count() + usize::from(status["ready"] == true)
}

fn address<K: Resource<DynamicType = ()>>(object: &K) -> Address {
    Kind::of::<K>(false).at("", &object.name_any())
}

impl StatusWriter {
    pub fn new(stored: Option<impl serde::Serialize>, conditions: &Conditions) -> Self {
        Self {
            sent: fingerprint(&stored),
            echo: loose_fingerprint(&stored),
            conditions: conditions.clone(),
            restored: None,
        }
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
        if sent == self.sent {
            if loose_fingerprint(stored.status()) == self.echo {
                return Ok(());
            }
            let pause = self.restored.and_then(|at| RESTORE_INTERVAL.checked_sub(at.elapsed()));
            if let Some(pause) = pause.filter(|_| signs_of_readiness(stored.status()) <= signs_of_readiness(status)) {
                K::store(context).wake_in(&object.name_any(), pause);
                return Ok(());
            }
            self.restored = Some(Instant::now());
        }
        // A merge patch would keep removed values and drop null ones.
        let patch = json!([{"op": "test", "path": "/metadata/uid", "value": object.meta().uid}, {"op": "add", "path": "/status", "value": status}]);
        let reply: Lenient<K> = context.engine.cluster.json_patch(&address(object), Some("status"), patch).await?;
        (self.sent, self.echo) = (sent, loose_fingerprint(reply.0.status()));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_statuses_count_as_one_unless_they_differ_in_more_than_times_and_wordings() {
        let condition = json!({"status": "True", "reason": "Installed", "message": "a", "lastTransitionTime": "a"});
        let status = json!({
            "ready": true,
            "conditions": [condition],
            "rollout": {"phase": "Rejected", "message": "a"},
            "appliedCustomValues": {"message": "a"},
        });
        for (pointer, is_same) in [
            ("/conditions/0/lastTransitionTime", true),
            ("/conditions/0/message", true),
            ("/rollout/message", true),
            ("/conditions/0/status", false),
            ("/conditions/0/reason", false),
            ("/rollout/phase", false),
            ("/appliedCustomValues/message", false),
            ("/ready", false),
        ] {
            let mut other = status.clone();
            *other.pointer_mut(pointer).unwrap() = "b".into();
            assert_eq!(loose_fingerprint(&other) == loose_fingerprint(&status), is_same, "{pointer}");
        }
    }
}
