//! Which Pods may explain why a workload is not healthy, and what their verdicts add to its own.

use serde_json::Value;
use shturval_api::{Status, Verdict};
use shturval_util::json::{entries, items, text};

/// An object that runs Pods from a template.
pub struct Workload<'a>(&'a Value);

impl<'a> Workload<'a> {
    /// None if the object has no Pods of its own.
    pub fn of(object: &'a Value) -> Option<Self> {
        let workload = Self(object);
        (object["spec"]["template"].is_object() && !workload.selector().is_empty()).then_some(workload)
    }

    /// Its label selector, as the API server takes it in a query.
    pub fn selector(&self) -> String {
        let selector = &self.0["spec"]["selector"];
        let labels = entries(&selector["matchLabels"]).map(|(key, value)| format!("{key}={}", text(value)));
        let expressions = items(&selector["matchExpressions"]).iter().map(|expression| {
            let (key, values) = (text(&expression["key"]), items(&expression["values"]).iter().map(text));
            match text(&expression["operator"]) {
                "Exists" => key.into(),
                "DoesNotExist" => format!("!{key}"),
                operator => format!("{key} {} ({})", operator.to_lowercase(), values.collect::<Vec<_>>().join(",")),
            }
        });
        labels.chain(expressions).collect::<Vec<_>>().join(",")
    }

    /// Whether the Pod is one of its own that should work and does not. The Pods of hooks often have the same labels.
    pub fn suspects(&self, pod: &Value) -> bool {
        let (own, status) = (&self.0["metadata"], &pod["status"]);
        let is_own = |owner: &Value| {
            let parent = text(&owner["name"]).rsplit_once('-').map(|(parent, _)| parent);
            owner["uid"] == own["uid"] || (owner["kind"] == "ReplicaSet" && parent == own["name"].as_str())
        };
        let is_ready = items(&status["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True");
        // An evicted Pod has been replaced, and lingers.
        let is_over = status["phase"] == "Succeeded" || (status["phase"] == "Failed" && !self.is_job());
        items(&pod["metadata"]["ownerReferences"]).iter().any(is_own)
            && pod["metadata"]["deletionTimestamp"].is_null()
            && !is_ready
            && !is_over
    }

    /// Whether a Pod in this state makes the rollout a failure. A Job is meant to retry.
    pub fn fails_with(&self, pod: Status) -> bool {
        pod == Status::Degraded && !self.is_job()
    }

    fn is_job(&self) -> bool {
        self.0["kind"] == "Job"
    }
}

/// A workload's message with the verdict on one of its Pods.
pub fn explain(message: &str, pod: &str, verdict: &Verdict) -> String {
    format!("{message}{}Pod {pod}: {}", if message.is_empty() { "" } else { "; " }, verdict.message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn workload(kind: &str, selector: Value) -> Value {
        json!({"kind": kind, "metadata": {"name": "web", "uid": "1"}, "spec": {"template": {}, "selector": selector}})
    }

    #[test]
    fn a_selector_becomes_a_query() {
        let expressions = json!([
            {"key": "b", "operator": "NotIn", "values": ["x", "y"]},
            {"key": "c", "operator": "Exists"},
            {"key": "d", "operator": "DoesNotExist"},
        ]);
        let object = workload("Deployment", json!({"matchLabels": {"a": "1"}, "matchExpressions": expressions}));
        assert_eq!(Workload::of(&object).unwrap().selector(), "a=1,b notin (x,y),c,!d");
        assert!(Workload::of(&workload("Deployment", json!({}))).is_none());
    }

    #[test]
    fn only_its_own_pods_that_should_work_are_suspects() {
        let replica_set = |name: &str| json!({"kind": "ReplicaSet", "name": name, "uid": "2"});
        let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        for (kind, owner, status, is_suspect) in [
            ("Deployment", replica_set("web-abc"), json!({"phase": "Pending"}), true),
            ("Deployment", replica_set("web-other-abc"), json!({"phase": "Pending"}), false),
            ("Deployment", json!({"kind": "Job", "name": "web-hook", "uid": "3"}), json!({}), false),
            ("Deployment", replica_set("web-abc"), ready, false),
            ("Deployment", replica_set("web-abc"), json!({"phase": "Failed"}), false),
            ("Job", json!({"uid": "1"}), json!({"phase": "Failed"}), true),
            ("Job", json!({"uid": "1"}), json!({"phase": "Succeeded"}), false),
        ] {
            let object = workload(kind, json!({"matchLabels": {"a": "1"}}));
            let pod = json!({"metadata": {"ownerReferences": [owner]}, "status": status});
            assert_eq!(Workload::of(&object).unwrap().suspects(&pod), is_suspect, "{kind} {pod}");
        }
    }
}
