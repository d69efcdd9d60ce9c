//! The rule for a Pod. Its message also explains the workload that the Pod belongs to, so it has to stay the same while
//! the kubelet goes round its retries.

use super::fields::text;
use crate::health::Opinion;
use crate::{Value, condition, condition_holds, items};

/// A container that has restarted this often, and is not ready, is in a crash loop between two back-offs too.
const LOOPING_RESTARTS: i64 = 2;

pub(super) fn pod(object: &Value) -> Opinion {
    let status = &object["status"];
    let containers = items(&status["containerStatuses"]);
    let all_containers = || items(&status["initContainerStatuses"]).iter().chain(containers);
    let policy = text(&object["spec"]["restartPolicy"]);
    let long_running = policy == "Always";
    match (text(&status["phase"]), all_containers().find_map(|container| cannot_start(container, object))) {
        ("Succeeded", _) => Opinion::healthy(""),
        ("Failed", _) => Opinion::degraded(failure(status, all_containers())),
        (_, Some(cause)) if long_running => Opinion::degraded(cause),
        ("Pending" | "Running", Some(cause)) => Opinion::progressing(cause),
        ("Pending", _) => Opinion::progressing(match pending_reason(object, all_containers()) {
            Some(reason) => format!("the Pod is pending: {reason}"),
            None => "the Pod is pending".into(),
        }),
        ("Running", _) if long_running && condition_holds(object, "Ready") => Opinion::healthy(""),
        ("Running", _) if long_running => {
            match containers.iter().find(|it| it["lastState"]["terminated"].is_object() && !has_recovered(it, object)) {
                Some(it) => {
                    Opinion::degraded(format!("container {} has restarted{}", text(&it["name"]), last_exit(it)))
                }
                None => Opinion::progressing("the Pod is not ready"),
            }
        }
        ("Running", _) if matches!(policy, "Never" | "OnFailure") => Opinion::progressing("the Pod has not finished"),
        (phase, _) => Opinion::unknown(format!("the Pod's phase is {phase:?}")),
    }
}

fn cannot_start(container: &Value, pod: &Value) -> Option<String> {
    let (name, waiting) = (text(&container["name"]), &container["state"]["waiting"]);
    let is_looping = container["ready"] == false && container["restartCount"].as_i64() >= Some(LOOPING_RESTARTS);
    match text(&waiting["reason"]) {
        "ErrImagePull" | "ImagePullBackOff" => {
            Some(format!("container {name} cannot pull its image (ErrImagePull, ImagePullBackOff)"))
        }
        // This one names a missing Secret or ConfigMap. The messages of others may quote the container's arguments.
        reason @ "CreateContainerConfigError" => {
            Some(format!("container {name} is in {reason}: {}", text(&waiting["message"])))
        }
        reason if reason.starts_with("Err") || reason.ends_with("Error") || reason.ends_with("BackOff") => {
            Some(format!("container {name} is in {reason}{}", last_exit(container)))
        }
        _ if is_looping && has_just_failed(container) && !has_recovered(container, pod) => {
            Some(format!("container {name} is in CrashLoopBackOff{}", last_exit(container)))
        }
        _ => None,
    }
}

/// Whether the Pod has been ready since the container last started, so that its restarts are history. The times are
/// in UTC and of one format, and so compare as text.
fn has_recovered(container: &Value, pod: &Value) -> bool {
    let unready_since = condition(pod, "Ready").map_or("", |ready| text(&ready["lastTransitionTime"]));
    container["state"]["running"]["startedAt"].as_str().is_some_and(|started| started < unready_since)
}

fn termination(container: &Value) -> Option<&Value> {
    ["state", "lastState"].into_iter().map(|field| &container[field]["terminated"]).find(|it| it.is_object())
}

fn has_just_failed(container: &Value) -> bool {
    termination(container).is_some_and(|ended| ended["exitCode"] != 0)
}

/// Empty if the container has never ended.
fn last_exit(container: &Value) -> String {
    let Some(ended) = termination(container) else { return String::new() };
    match ended["reason"].as_str() {
        Some(reason) => format!(" after exit code {} ({reason})", ended["exitCode"]),
        None => format!(" after exit code {}", ended["exitCode"]),
    }
}

fn failure<'a>(status: &Value, mut containers: impl Iterator<Item = &'a Value>) -> String {
    match (status["message"].as_str(), containers.find(|container| has_just_failed(container))) {
        (Some(message), _) => message.into(),
        (None, Some(failed)) => format!("container {} has failed{}", text(&failed["name"]), last_exit(failed)),
        (None, None) => "the Pod failed".into(),
    }
}

/// Only the reason: the scheduler's message counts nodes, and changes with each that comes or goes.
fn pending_reason<'a>(pod: &'a Value, mut containers: impl Iterator<Item = &'a Value>) -> Option<&'a str> {
    let unscheduled = condition(pod, "PodScheduled").filter(|scheduled| scheduled["status"] == "False");
    let waiting = || containers.find_map(|container| container["state"]["waiting"]["reason"].as_str());
    unscheduled.and_then(|scheduled| scheduled["reason"].as_str()).or_else(waiting)
}
