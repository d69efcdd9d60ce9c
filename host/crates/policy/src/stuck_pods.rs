//! The Pods that a StatefulSet never replaces. It waits for each Pod to be ready before it goes on, even for one whose
//! template has been given up, so neither a rollback nor a fix would ever reach it.

use serde_json::Value;
use shturval_util::json::text;

use crate::pods::Workload;

/// Whether a live StatefulSet is replacing its Pods by itself, or has yet to say.
pub fn is_updating(set: &Value) -> bool {
    let count = |field: &str| set["status"][field].as_i64().unwrap_or_default();
    set["spec"]["updateStrategy"]["type"] != "OnDelete"
        && (!has_caught_up(set) || count("updatedReplicas") < count("replicas"))
}

fn has_caught_up(set: &Value) -> bool {
    set["status"]["observedGeneration"] == set["metadata"]["generation"]
}

/// Whether this Pod is in the way of such a set, and has to be deleted. It is not ready, so nothing is lost. One from
/// the last template that was rolled out whole may only be restarting, so it is spared except after a rollback.
pub fn is_stuck(set: &Value, pod: &Value, is_rollback: bool) -> bool {
    let metadata = &pod["metadata"];
    let is_unready = Workload::of(set).is_some_and(|workload| workload.suspects(pod));
    let has_template = |which: &str| metadata["labels"]["controller-revision-hash"] == set["status"][which];
    let is_given_up = !has_template("updateRevision") && (is_rollback || !has_template("currentRevision"));
    let number = |pointer| set.pointer(pointer).and_then(Value::as_u64).unwrap_or_default();
    let first = number("/spec/ordinals/start") + number("/spec/updateStrategy/rollingUpdate/partition");
    let is_due = text(&metadata["name"]).rsplit('-').next().and_then(|ordinal| ordinal.parse().ok()) >= Some(first);
    has_caught_up(set) && is_unready && is_given_up && is_due
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_unready_pod_of_a_template_that_is_given_up_is_stuck() {
        let set = json!({
            "metadata": {"uid": "set", "generation": 3},
            "spec": {
                "selector": {"matchLabels": {"app": "db"}},
                "template": {},
                "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 1}},
            },
            "status": {"observedGeneration": 3, "replicas": 3, "currentRevision": "old", "updateRevision": "new"},
        });
        let pod = json!({
            "metadata": {"name": "db-2", "ownerReferences": [{"uid": "set"}], "labels": {"controller-revision-hash": "bad"}},
            "status": {"conditions": [{"type": "Ready", "status": "False"}]},
        });
        const TEMPLATE: &str = "/pod/metadata/labels/controller-revision-hash";
        for (pointer, value, expected) in [
            (TEMPLATE, json!("bad"), [true, true]),
            (TEMPLATE, json!("old"), [false, true]),
            (TEMPLATE, json!("new"), [false, false]),
            ("/pod/status/conditions/0/status", json!("True"), [false, false]),
            ("/pod/metadata/name", json!("db-0"), [false, false]),
            ("/pod/metadata/ownerReferences/0/uid", json!("other"), [false, false]),
            ("/set/status/observedGeneration", json!(2), [false, false]),
            ("/set/spec/updateStrategy/type", json!("OnDelete"), [false, false]),
        ] {
            let mut both = json!({"set": set, "pod": pod});
            both.pointer_mut(pointer).unwrap().clone_from(&value);
            let is_deleted =
                |is_rollback| is_updating(&both["set"]) && is_stuck(&both["set"], &both["pod"], is_rollback);
            assert_eq!([false, true].map(is_deleted), expected, "{pointer} {value}");
        }
    }
}
