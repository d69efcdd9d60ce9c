//! The steps that going back could not undo, and that cannot be left out. A change that has one waits for an approval.

use serde_json::{Value, json};
use shturval_api::names;
use shturval_util::json::{items, text};
use shturval_util::text::listed;

use super::filled;
use super::inventory::Former;
use crate::{marks, replicas};

/// How many names or losses a message has room for.
const MAX_SHOWN: usize = 5;
/// What stands between the token and the effects in the message of a change that waits.
const BECAUSE: &str = ", because it would ";

/// Something that a change would destroy for good.
#[derive(Clone, Debug)]
pub struct Loss {
    /// For a person. It goes on from "it would".
    pub effect: String,
    /// What an approval is given for. It is never shown.
    pub subject: Value,
}

/// What a change needs before it may begin.
#[derive(Debug, PartialEq)]
pub struct Approval {
    /// The value that the annotation `approve` has to have.
    pub token: String,
    /// What would be lost. It goes on from "it would".
    pub effects: String,
}

impl Approval {
    /// For these losses in the `change` of this service. None if there are none.
    pub(super) fn of(losses: &[Loss], service: &str, change: &Value) -> Option<Self> {
        let subjects: Vec<_> = losses.iter().map(|loss| &loss.subject).collect();
        let effects = listed(losses.iter().map(|loss| &loss.effect), MAX_SHOWN, "; and ");
        (!losses.is_empty()).then(|| Self { token: marks::hash(&json!([service, change, subjects])), effects })
    }

    /// What the condition of the service says while the change waits.
    pub fn message(&self, service: &str) -> String {
        let (Self { token, effects }, key) = (self, names::APPROVE);
        format!(
            "the change waits for `shturval-operator approve {service}`, or the annotation {key}={token}\
             {BECAUSE}{effects}"
        )
    }

    /// Reads such a message.
    pub fn parse(message: &str) -> Option<Self> {
        let (token, effects) = message.split_once('=')?.1.split_once(BECAUSE)?;
        Some(Self { token: token.into(), effects: effects.into() })
    }
}

/// What writing `object` over `live` would destroy. `former` is what the release has declared of it.
pub fn of_write(object: &Value, live: &Value, former: &Former) -> Option<Loss> {
    let (name, metadata) = (shturval_api::ObjectRef::of(live), &live["metadata"]);
    let keys = filled::replaced_keys(object, live, former);
    if !keys.is_empty() {
        let shown = listed(keys.keys(), MAX_SHOWN, ", ");
        let effect = format!("replace what {name} holds in {shown}, which the deployed revision lacks");
        // Without the uid, nobody can try passwords against the token.
        return Some(Loss { effect, subject: json!([metadata["uid"], keys]) });
    }
    let effect = match doomed_claims(object, live, former) {
        Some(claims) => format!("scale {name} down, which deletes {claims}"),
        None if reclaims(object, live) => format!("have Kubernetes erase {name}, which no claim holds any more"),
        None => return None,
    };
    Some(Loss { subject: json!([metadata["uid"], effect]), effect })
}

/// The claims of the replicas that go, if those are deleted with them. Custom resources have copied these fields from
/// the StatefulSet.
fn doomed_claims(object: &Value, live: &Value, former: &Former) -> Option<String> {
    // A field that the release has declared, and leaves out now, gets its default.
    let field = |pointer: &str| {
        let given = |object: &'_ Value| object.pointer(pointer).filter(|it| !it.is_null()).cloned();
        let is_dropped = former.copies.iter().any(|copy| given(copy).is_some());
        given(object).or(given(live).filter(|_| !is_dropped)).unwrap_or_default()
    };
    let start = "/spec/ordinals/start";
    let ordinals = |start: Option<i64>, count: Option<i64>| {
        let start = start.unwrap_or(0);
        start..start.saturating_add(count.unwrap_or(replicas::DEFAULT))
    };
    let now = ordinals(live.pointer(start).and_then(Value::as_i64), replicas::of(live));
    let after = ordinals(field(start).as_i64(), field(replicas::POINTER).as_i64());
    let going = (now.start..now.end.min(after.start)).chain(now.start.max(after.end)..now.end);
    let going: Vec<_> = going.take(replicas::MAX_COUNTED).collect();
    if going.is_empty() || field("/spec/persistentVolumeClaimRetentionPolicy/whenScaled") != "Delete" {
        return None;
    }
    if live["kind"] != "StatefulSet" {
        return Some("the claims of the replicas that go".into());
    }
    let (templates, owner) = (items(&live["spec"]["volumeClaimTemplates"]), text(&live["metadata"]["name"]));
    let claims_of =
        |ordinal| templates.iter().map(move |it| format!("{}-{owner}-{ordinal}", text(&it["metadata"]["name"])));
    let claims = listed(going.into_iter().flat_map(claims_of), MAX_SHOWN, ", ");
    (!claims.is_empty()).then(|| format!("the claims {claims}"))
}

/// Whether a volume that is only still there for its reclaim policy gets another one.
fn reclaims(object: &Value, live: &Value) -> bool {
    let policy = |volume: &Value| volume["spec"]["persistentVolumeReclaimPolicy"].as_str().map(|it| it != "Retain");
    live["status"]["phase"] == "Released" && policy(live) == Some(false) && policy(object) == Some(true)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use shturval_util::yaml;

    use super::*;

    fn effect([former, live, new]: [Value; 3]) -> String {
        let former = Arc::new(former);
        let former = Former { worked: Some(former.clone()), copies: vec![former], ..Former::default() };
        of_write(&new, &live, &former).map(|loss| loss.effect).unwrap_or_default()
    }

    #[test]
    fn fewer_replicas_are_a_loss_only_where_their_claims_go() {
        let set = |spec: &str| {
            let spec = spec.replace("DELETES", "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}");
            let spec = format!("{{volumeClaimTemplates: [{{metadata: {{name: data}}}}], {spec}}}");
            json!({"kind": "StatefulSet", "metadata": {"name": "db"}, "spec": yaml::parse(&spec).unwrap()})
        };
        for (specs, claims) in [
            (["replicas: 3, DELETES", "replicas: 3, DELETES", "replicas: 2, DELETES"], "data-db-2"),
            (["replicas: 3, DELETES", "replicas: 3, DELETES", "DELETES"], "data-db-1, data-db-2"),
            (["replicas: 1, DELETES", "replicas: 2, DELETES", "replicas: 1, DELETES"], "data-db-1"),
            (["replicas: 2", "replicas: 2, DELETES", "replicas: 1"], "data-db-1"),
            (["replicas: 2", "replicas: 2", "replicas: 2, ordinals: {start: 1}, DELETES"], "data-db-0"),
            (["DELETES", "replicas: 3, DELETES", "DELETES"], ""),
            (["replicas: 2, DELETES", "replicas: 2, DELETES", "replicas: 3, DELETES"], ""),
            (["replicas: 3, DELETES", "replicas: 3, DELETES", "replicas: 2"], ""),
        ] {
            assert_eq!(effect(specs.map(set)).split("the claims ").last(), Some(claims), "{specs:?}");
        }
    }

    #[test]
    fn a_reclaim_policy_is_a_loss_only_for_a_volume_without_a_claim() {
        let volume =
            |policy, phase| json!({"spec": {"persistentVolumeReclaimPolicy": policy}, "status": {"phase": phase}});
        for (phase, is_loss) in [("Released", true), ("Bound", false)] {
            let objects = [volume("Retain", ""), volume("Retain", phase), volume("Delete", "")];
            assert_eq!(!effect(objects).is_empty(), is_loss, "{phase}");
        }
    }

    #[test]
    fn an_approval_holds_for_one_change_and_its_losses() {
        let loss = |subject: u8| Loss { effect: "lose, for good".into(), subject: subject.into() };
        let token = |subject, change: u8| Approval::of(&[loss(subject)], "db", &change.into()).unwrap().token;
        assert!(token(1, 1) != token(2, 1) && token(1, 1) != token(1, 2));
        let approval = Approval::of(&[loss(1)], "db", &1.into()).unwrap();
        assert_eq!(Approval::parse(&approval.message("db")), Some(approval));
        assert_eq!(Approval::of(&[], "db", &Value::Null), None);
    }
}
