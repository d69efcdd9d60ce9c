use super::fields::explanation;
use crate::health::Opinion;
use crate::{Value, condition, condition_holds};

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn stale(object: &Value) -> Option<Opinion> {
    let generation = object["metadata"]["generation"].as_i64().unwrap_or(0);
    (generation > count(object, "observedGeneration")).then(unseen)
}

fn unseen() -> Opinion {
    Opinion::progressing("its controller has not seen the latest spec yet")
}

/// Progressing while the status counter is below `wanted`.
fn short_of(object: &Value, field: &str, wanted: Option<i64>, state: &str) -> Option<Opinion> {
    let (have, wanted) = (count(object, field), wanted?);
    (have < wanted).then(|| Opinion::progressing(format!("{have} of {wanted} Pods are {state}")))
}

fn failure(object: &Value, kind: &str) -> Option<Opinion> {
    condition(object, kind).filter(|found| found["status"] == "True").map(|found| Opinion::degraded(explanation(found)))
}

fn fine() -> Opinion {
    Opinion::healthy("")
}

pub(super) fn deployment(object: &Value) -> Opinion {
    if object["spec"]["paused"] == true {
        return Opinion::suspended("the rollout is paused");
    }
    let updated = count(object, "updatedReplicas");
    let old = count(object, "replicas").saturating_sub(updated);
    stale(object)
        .or_else(|| {
            condition(object, "Progressing")
                .filter(|progress| progress["reason"] == "ProgressDeadlineExceeded")
                .map(|_| Opinion::degraded("the rollout exceeded its progress deadline"))
        })
        .or_else(|| short_of(object, "updatedReplicas", object["spec"]["replicas"].as_i64(), "updated"))
        .or_else(|| (old > 0).then(|| Opinion::progressing(format!("{old} old Pods are still to be replaced"))))
        .or_else(|| short_of(object, "availableReplicas", Some(updated), "available"))
        .unwrap_or_else(fine)
}

pub(super) fn stateful_set(object: &Value) -> Opinion {
    let replicas = object["spec"]["replicas"].as_i64();
    let strategy = &object["spec"]["updateStrategy"];
    let rollout = || {
        if strategy["type"] == "RollingUpdate" && strategy["rollingUpdate"].is_object() {
            let wanted = replicas?.saturating_sub(strategy["rollingUpdate"]["partition"].as_i64()?);
            return short_of(object, "updatedReplicas", Some(wanted), "updated");
        }
        let behind = object["status"]["updateRevision"] != object["status"]["currentRevision"];
        (behind && strategy["type"] != "OnDelete").then(|| Opinion::progressing("the rolling update is not finished"))
    };
    stale(object)
        .or_else(|| (count(object, "observedGeneration") == 0).then(unseen))
        .or_else(|| short_of(object, "readyReplicas", replicas, "ready"))
        .or_else(rollout)
        .unwrap_or_else(fine)
}

pub(super) fn daemon_set(object: &Value) -> Opinion {
    let desired = Some(count(object, "desiredNumberScheduled"));
    stale(object)
        .or_else(|| (object["spec"]["updateStrategy"]["type"] == "OnDelete").then(fine))
        .or_else(|| short_of(object, "updatedNumberScheduled", desired, "updated"))
        .or_else(|| short_of(object, "numberAvailable", desired, "available"))
        .unwrap_or_else(fine)
}

pub(super) fn replica_set(object: &Value) -> Opinion {
    stale(object)
        .or_else(|| failure(object, "ReplicaFailure"))
        .or_else(|| short_of(object, "availableReplicas", object["spec"]["replicas"].as_i64(), "available"))
        .unwrap_or_else(fine)
}

pub(super) fn job(object: &Value) -> Opinion {
    failure(object, "Failed")
        .or_else(|| condition_holds(object, "Suspended").then(|| Opinion::suspended("the Job is suspended")))
        .or_else(|| condition_holds(object, "Complete").then(fine))
        .unwrap_or_else(|| Opinion::progressing("the Job has not finished"))
}
