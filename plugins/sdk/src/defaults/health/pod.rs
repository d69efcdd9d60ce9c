use super::fields::text;
use crate::health::Opinion;
use crate::{Value, condition_holds, items};

pub(super) fn pod(object: &Value) -> Opinion {
    let status = &object["status"];
    let containers = items(&status["containerStatuses"]);
    let policy = text(&object["spec"]["restartPolicy"]);
    let long_running = policy == "Always";
    if long_running && let Some(stuck) = containers.iter().find_map(cannot_start) {
        return stuck;
    }
    match text(&status["phase"]) {
        "Pending" => Opinion::progressing("the Pod is pending"),
        "Succeeded" => Opinion::healthy(""),
        "Failed" => Opinion::degraded(status["message"].as_str().unwrap_or("the Pod failed")),
        "Running" if long_running && condition_holds(object, "Ready") => Opinion::healthy(""),
        "Running" if long_running => match containers.iter().find(|it| it["lastState"]["terminated"].is_object()) {
            Some(restarted) => Opinion::degraded(format!("container {} has restarted", text(&restarted["name"]))),
            None => Opinion::progressing("the Pod is not ready"),
        },
        "Running" if matches!(policy, "Never" | "OnFailure") => Opinion::progressing("the Pod has not finished"),
        phase => Opinion::unknown(format!("the Pod's phase is {phase:?}")),
    }
}

fn cannot_start(container: &Value) -> Option<Opinion> {
    let reason = text(&container["state"]["waiting"]["reason"]);
    (reason.starts_with("Err") || reason.ends_with("Error") || reason.ends_with("BackOff"))
        .then(|| Opinion::degraded(format!("container {} is in {reason}", text(&container["name"]))))
}
