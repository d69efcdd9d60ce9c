//! The rules of `default-health`. They follow the verdicts of Argo CD's gitops-engine.

mod fields;
mod others;
mod pod;
mod workloads;

use self::fields::text;
use crate::health::{Opinion, Status};
use crate::{Value, condition_holds, group_and_kind};

type Rule = fn(&Value) -> Opinion;

/// Judges a live object. A kind without a rule gets no opinion.
pub fn check_object(object: &Value) -> Opinion {
    if let Some(opinion) = deletion(object) {
        return opinion;
    }
    const ANY: &[&str] = &[];
    let (rule, versions): (Rule, &[&str]) = match group_and_kind(object) {
        ("apps", "Deployment") => (workloads::deployment, &["v1"]),
        ("apps", "StatefulSet") => (workloads::stateful_set, &["v1"]),
        ("apps", "DaemonSet") => (workloads::daemon_set, &["v1"]),
        ("apps", "ReplicaSet") => (workloads::replica_set, &["v1"]),
        ("batch", "Job") => (workloads::job, &["v1"]),
        ("", "Pod") => (pod::pod, &["v1"]),
        ("", "Service") => (others::service, &["v1"]),
        ("", "PersistentVolumeClaim") => (others::volume_claim, &["v1"]),
        ("networking.k8s.io" | "extensions", "Ingress") => (others::load_balancer, ANY),
        ("apiregistration.k8s.io", "APIService") => (others::api_service, &["v1", "v1beta1"]),
        ("autoscaling", "HorizontalPodAutoscaler") => (others::autoscaler, &["v1", "v2"]),
        ("argoproj.io", "Workflow") => (others::workflow, ANY),
        _ => return Opinion::none(),
    };
    let version = text(&object["apiVersion"]).rsplit('/').next().unwrap_or_default();
    if !versions.is_empty() && !versions.contains(&version) {
        return Opinion::unknown(format!("there is no health rule for version {version} of this kind"));
    }
    match malformed_field(object) {
        Some(field) => Opinion::unknown(format!("{field} has the wrong type")),
        None => rule(object),
    }
}

/// Judges an object that the release declares but the cluster lacks.
pub fn check_missing(declared: &Value) -> Opinion {
    if is_temporary_job(declared) {
        return Opinion::healthy("removed after it finished");
    }
    Opinion::new(Status::Missing, "does not exist")
}

/// The verdict on an object of any kind that is being deleted, other than a finished Job whose time is up.
pub fn deletion(object: &Value) -> Option<Opinion> {
    let is_deleted = !object["metadata"]["deletionTimestamp"].is_null();
    let goes_by_design =
        is_temporary_job(object) && ["Complete", "Failed"].iter().any(|end| condition_holds(object, end));
    (is_deleted && !goes_by_design).then(|| Opinion::progressing("is being deleted"))
}

fn is_temporary_job(object: &Value) -> bool {
    group_and_kind(object) == ("batch", "Job") && !object["spec"]["ttlSecondsAfterFinished"].is_null()
}

fn malformed_field(object: &Value) -> Option<String> {
    for section in ["spec", "status"] {
        let fields = match &object[section] {
            Value::Null => continue,
            Value::Object(fields) => fields,
            _ => return Some(section.into()),
        };
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            let is_counter = name == "replicas" || name == "observedGeneration" || name.ends_with("Replicas");
            if (is_counter && !value.is_i64()) || (name == "conditions" && !value.is_array()) {
                return Some(format!("{section}.{name}"));
            }
        }
    }
    None
}
