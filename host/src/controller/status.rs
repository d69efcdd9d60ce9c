//! The only writes to our own objects: the status, and our own part of the metadata.

use std::sync::Arc;

use kube::core::object::HasStatus;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use shturval_api::condition::{APPLIED, Condition, Conditions, DEGRADED, PROGRESSING, READY};
use shturval_api::{Address, Kind, Reason, names};
use shturval_cluster::{ApiResult, Lenient, OPERATOR};
use shturval_util::digest;

use super::actor::Actor;
use super::{Context, store};

type Status<A> = <<A as Actor>::Object as HasStatus>::Status;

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

    pub async fn write<A: Actor>(
        &mut self,
        context: &Arc<Context>,
        object: &A::Object,
        status: &Status<A>,
        conditions: &Conditions,
    ) -> ApiResult<()> {
        let Some(stored) = A::store(context).get(&object.name_any()).filter(|it| it.meta().uid == object.meta().uid)
        else {
            return Ok(());
        };
        let sent = fingerprint(status);
        if sent == self.sent && fingerprint(stored.status()) == self.echo {
            return Ok(());
        }
        // A merge patch would keep removed values and drop null ones.
        let patch = json!([{"op": "test", "path": "/metadata/uid", "value": object.meta().uid}, {"op": "add", "path": "/status", "value": status}]);
        let reply: Lenient<A::Object> = context.cluster.json_patch(&address(object), Some("status"), patch).await?;
        (self.sent, self.echo) = (sent, fingerprint(reply.0.status()));
        store::offer::<A>(context, reply.0);
        self.announce(context, object, conditions);
        Ok(())
    }

    fn announce(&mut self, context: &Context, object: &impl Resource<DynamicType = ()>, conditions: &Conditions) {
        // These are followed at once by an Event that says more.
        let mut told = [
            Reason::Installing,
            Reason::Upgrading,
            Reason::ServiceUninstalling,
            Reason::NotAppliedYet,
            Reason::Loading,
            Reason::Absent,
        ]
        .to_vec();
        // That of a change which is ready at once has just been sent.
        let was_changing = |old: &Condition| {
            Reason::named(&old.reason).is_some_and(|it| matches!(it, Reason::Installing | Reason::Upgrading))
        };
        told.extend(self.conditions.get(READY).is_some_and(was_changing).then_some(Reason::Ready));
        for condition in &conditions.0 {
            let is_new = self
                .conditions
                .get(&condition.kind)
                .is_none_or(|old| (&old.status, &old.reason) != (&condition.status, &condition.reason));
            let is_notable = match condition.holds() {
                true => [READY, APPLIED].contains(&&*condition.kind),
                false => ![PROGRESSING, DEGRADED].contains(&&*condition.kind),
            };
            if let Some(reason) =
                Reason::named(&condition.reason).filter(|reason| is_new && is_notable && !told.contains(reason))
            {
                told.push(reason);
                let is_rollout =
                    conditions.get(PROGRESSING).is_some_and(|it| it.holds() && it.reason == condition.reason);
                context.events.emit(
                    object,
                    !condition.holds() && !condition.is_progress() && !is_rollout,
                    reason,
                    &condition.message,
                );
            }
        }
        self.conditions = conditions.clone();
    }
}

/// Fails with a conflict unless `object` is current.
pub async fn patch_metadata<A: Actor>(
    context: &Arc<Context>,
    object: &A::Object,
    mut metadata: Value,
) -> ApiResult<Arc<A::Object>> {
    metadata["resourceVersion"] = json!(object.meta().resource_version);
    let reply: Lenient<A::Object> =
        context.cluster.merge(&address(object), &json!({"metadata": metadata}), OPERATOR).await?;
    Ok(store::offer::<A>(context, reply.0))
}

pub fn has_finalizer(object: &impl Resource) -> bool {
    object.finalizers().iter().any(|name| name == names::FINALIZER)
}

/// The object's finalizers, with or without ours.
pub fn finalizers(object: &impl Resource, with_ours: bool) -> Vec<&str> {
    let others = object.finalizers().iter().map(String::as_str).filter(|name| *name != names::FINALIZER);
    others.chain(with_ours.then_some(names::FINALIZER)).collect()
}
