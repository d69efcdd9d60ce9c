//! The kinds that run no Pods themselves.

use super::fields::{explanation, text};
use crate::health::Opinion;
use crate::{Value, condition, items};

pub(super) fn service(object: &Value) -> Opinion {
    if object["spec"]["type"] == "LoadBalancer" { load_balancer(object) } else { Opinion::healthy("") }
}

pub(super) fn load_balancer(object: &Value) -> Opinion {
    match items(&object["status"]["loadBalancer"]["ingress"]) {
        [] => Opinion::progressing("no load balancer address yet"),
        _ => Opinion::healthy(""),
    }
}

pub(super) fn volume_claim(object: &Value) -> Opinion {
    match text(&object["status"]["phase"]) {
        "Bound" => Opinion::healthy(""),
        "Pending" => Opinion::progressing("the claim is not bound yet"),
        "Lost" => Opinion::degraded("the claim has lost its volume"),
        phase => Opinion::unknown(format!("the claim's phase is {phase:?}")),
    }
}

pub(super) fn api_service(object: &Value) -> Opinion {
    match condition(object, "Available") {
        Some(available) if available["status"] == "True" => Opinion::healthy(""),
        Some(available) => Opinion::progressing(format!("not available: {}", explanation(available))),
        None => Opinion::progressing("not available yet"),
    }
}

pub(super) fn autoscaler(object: &Value) -> Opinion {
    if object["apiVersion"] != "autoscaling/v1" {
        return scaling(items(&object["status"]["conditions"]));
    }
    let annotation = object["metadata"]["annotations"]["autoscaling.alpha.kubernetes.io/conditions"].as_str();
    match serde_json::from_str::<Vec<Value>>(annotation.unwrap_or("[]")) {
        Ok(conditions) => scaling(&conditions),
        Err(error) => Opinion::unknown(format!("the conditions annotation is not a JSON list: {error}")),
    }
}

fn scaling(conditions: &[Value]) -> Opinion {
    let is_failure = |condition: &&Value| {
        matches!(
            (text(&condition["type"]), text(&condition["reason"])),
            ("AbleToScale", "FailedGetScale" | "FailedUpdateScale")
                | (
                    "ScalingActive",
                    "FailedGetResourceMetric"
                        | "FailedGetObjectMetric"
                        | "FailedGetPodsMetric"
                        | "FailedGetExternalMetric"
                        | "FailedComputeMetricsReplicas"
                        | "InvalidSelector"
                )
        )
    };
    let works = |it: &Value| matches!(text(&it["type"]), "AbleToScale" | "ScalingLimited") && it["status"] == "True";
    match conditions.iter().find(is_failure) {
        Some(failure) => Opinion::degraded(explanation(failure)),
        None if conditions.iter().any(works) => Opinion::healthy(""),
        None => Opinion::progressing("not able to scale yet"),
    }
}

pub(super) fn workflow(object: &Value) -> Opinion {
    let message = text(&object["status"]["message"]);
    match text(&object["status"]["phase"]) {
        "" | "Pending" | "Running" => Opinion::progressing(message),
        "Succeeded" => Opinion::healthy(message),
        "Failed" | "Error" => Opinion::degraded(message),
        phase => Opinion::unknown(format!("the workflow's phase is {phase:?}")),
    }
}
