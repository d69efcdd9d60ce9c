//! When Helm's `--wait` takes an object for ready, and a hook for done. These are Helm's rules and not the health
//! plugins', because `extraargs` mean what they do in Helm.

use serde_json::Value;
use shturval_api::{ExtraArgs, group_of};
use shturval_util::json::{items, text};

/// How an object is waited for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Strategy {
    /// Whether the rules are those of Helm 3, which knows only the built-in kinds.
    is_legacy: bool,
    /// Whether a Job has to be complete, and not only started.
    awaits_jobs: bool,
}

impl Strategy {
    /// None if only hooks are waited for.
    pub fn of(extra: &ExtraArgs) -> Option<Self> {
        let wait = extra.wait.filter(|strategy| *strategy != "hookOnly")?;
        Some(Self { is_legacy: wait == "legacy", awaits_jobs: extra.wait_for_jobs })
    }
}

/// How far an object is.
#[derive(Clone, Debug, PartialEq)]
pub enum Readiness {
    /// The wait for it is over.
    Ready,
    /// It is not ready yet, for this reason.
    Waiting(String),
    /// It will not become ready, for this reason.
    Failed(String),
}

use Readiness::{Failed, Ready, Waiting};

/// Whether the Job or Pod of a hook has ended.
pub fn of_hook(object: &Value) -> Readiness {
    match (text(&object["kind"]), text(&object["status"]["phase"])) {
        ("Job", _) if is_true(object, "Complete") => Ready,
        ("Job", _) if is_true(object, "Failed") => Failed(explain(object, "Failed")),
        ("Pod", "Succeeded") => Ready,
        ("Pod", "Failed") => Failed("its phase is Failed".into()),
        _ => Waiting("it has not finished".into()),
    }
}

/// Whether a Job or Pod has yet to end.
pub fn is_running(object: &Value) -> bool {
    matches!(of_hook(object), Waiting(_))
}

/// Whether an object of the manifest is ready.
pub fn of(object: &Value, strategy: Strategy) -> Readiness {
    let (spec, status) = (&object["spec"], &object["status"]);
    let kind = (group_of(text(&object["apiVersion"])), text(&object["kind"]));
    if kind == ("apps", "Deployment") && spec["paused"] == true {
        return Ready;
    }
    if let Some(unready) = by_convention(object).filter(|_| !strategy.is_legacy || kind.0 == "apps") {
        return unready;
    }
    let wanted = spec["replicas"].as_i64().unwrap_or(1);
    match kind {
        ("apps", "Deployment") => deployment(object, wanted, strategy),
        ("apps", "StatefulSet") => stateful_set(object, wanted),
        ("apps", "DaemonSet") => daemon_set(object, strategy),
        ("apps", "ReplicaSet") if !strategy.is_legacy => {
            at_least(status, wanted, &["availableReplicas", "readyReplicas"])
        }
        ("batch", "Job") if strategy.awaits_jobs => of_hook(object),
        ("batch", "Job") if strategy.is_legacy => Ready,
        ("batch", "Job") if is_true(object, "Failed") => of_hook(object),
        ("batch", "Job") => {
            ready_if(status["startTime"].is_string() || is_true(object, "Complete"), "it has not started")
        }
        ("", "Pod") => {
            let has_ended = matches!(text(&status["phase"]), "Succeeded" | "Failed") && !strategy.is_legacy;
            ready_if(has_ended || is_true(object, "Ready"), "it is not ready")
        }
        ("", "PersistentVolumeClaim") => ready_if(status["phase"] == "Bound", "it is not bound"),
        ("", "Service") if strategy.is_legacy && spec["type"] == "LoadBalancer" => {
            let addresses = [&status["loadBalancer"]["ingress"], &spec["externalIPs"]];
            ready_if(addresses.iter().any(|it| !items(it).is_empty()), "it has no address")
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition") if is_false(object, "NamesAccepted") => {
            Failed(explain(object, "NamesAccepted"))
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            ready_if(is_true(object, "Established"), "it is not established")
        }
        _ if !strategy.is_legacy && condition(object, "Ready").is_some() && !is_true(object, "Ready") => {
            Waiting(explain(object, "Ready"))
        }
        _ => Ready,
    }
}

/// What the fields say that any kind may have. None if they have nothing against the object.
fn by_convention(object: &Value) -> Option<Readiness> {
    let (metadata, observed) = (&object["metadata"], &object["status"]["observedGeneration"]);
    if metadata["deletionTimestamp"].is_string() {
        Some(Waiting("it is being deleted".into()))
    } else if observed.is_number() && metadata["generation"].is_number() && *observed != metadata["generation"] {
        Some(Waiting("its controller has not seen the change".into()))
    } else if is_true(object, "Reconciling") {
        Some(Waiting(explain(object, "Reconciling")))
    } else {
        is_true(object, "Stalled").then(|| Failed(explain(object, "Stalled")))
    }
}

fn deployment(object: &Value, wanted: i64, strategy: Strategy) -> Readiness {
    let (status, progress) = (&object["status"], condition(object, "Progressing").map(|it| text(&it["reason"])));
    if strategy.is_legacy {
        let spare = unavailable(&object["spec"]["strategy"], wanted, f64::floor);
        // The Pods of the new template that are ready, if all old ones still are.
        let new_and_ready =
            count(status, "readyReplicas") - count(status, "replicas") + count(status, "updatedReplicas");
        return ready_if(progress.is_some() && new_and_ready >= wanted - spare, "too few of its new Pods are ready");
    }
    if progress == Some("ProgressDeadlineExceeded") {
        return Failed(explain(object, "Progressing"));
    }
    let has_no_deadline = object["spec"]["progressDeadlineSeconds"] == i32::MAX;
    let is_rolled_out = (has_no_deadline || progress == Some("NewReplicaSetAvailable"))
        && count(status, "replicas") <= wanted
        && is_true(object, "Available");
    match at_least(status, wanted, &["updatedReplicas", "availableReplicas", "readyReplicas"]) {
        Ready => ready_if(is_rolled_out, "its rollout has not ended"),
        unready => unready,
    }
}

fn stateful_set(object: &Value, wanted: i64) -> Readiness {
    let (status, strategy) = (&object["status"], &object["spec"]["updateStrategy"]);
    if strategy["type"] == "OnDelete" {
        return Ready;
    }
    let is_updated = match strategy["rollingUpdate"]["partition"].as_i64() {
        Some(partition) => count(status, "updatedReplicas") >= wanted - partition,
        None => status["currentRevision"] == status["updateRevision"],
    };
    match at_least(status, wanted, &["readyReplicas"]) {
        Ready => ready_if(is_updated && count(status, "replicas") <= wanted, "its rollout has not ended"),
        unready => unready,
    }
}

fn daemon_set(object: &Value, strategy: Strategy) -> Readiness {
    let (status, updates) = (&object["status"], &object["spec"]["updateStrategy"]);
    let wanted = count(status, "desiredNumberScheduled");
    if status["observedGeneration"].is_null() {
        return Waiting("its controller has not seen it".into());
    }
    if !strategy.is_legacy {
        return at_least(status, wanted, &["updatedNumberScheduled", "numberAvailable", "numberReady"]);
    }
    match at_least(status, wanted, &["updatedNumberScheduled"]) {
        _ if updates["type"] == "OnDelete" => Ready,
        Ready => at_least(status, wanted - unavailable(updates, wanted, f64::ceil), &["numberReady"]),
        unready => unready,
    }
}

/// A strategy's `maxUnavailable`, which may be a share of `wanted`.
fn unavailable(strategy: &Value, wanted: i64, round: fn(f64) -> f64) -> i64 {
    let limit = &strategy["rollingUpdate"]["maxUnavailable"];
    let share = text(limit).strip_suffix('%').and_then(|percent| percent.parse::<f64>().ok());
    limit.as_i64().or(share.map(|percent| round(percent * wanted as f64 / 100.0) as i64)).unwrap_or(0)
}

fn at_least(status: &Value, wanted: i64, fields: &[&str]) -> Readiness {
    let short = fields.iter().find(|field| count(status, field) < wanted);
    short.map_or(Ready, |field| Waiting(format!("{field} is {} of {wanted}", count(status, field))))
}

fn count(status: &Value, field: &str) -> i64 {
    status[field].as_i64().unwrap_or(0)
}

fn ready_if(is_ready: bool, otherwise: &str) -> Readiness {
    if is_ready { Ready } else { Waiting(otherwise.into()) }
}

fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)
}

fn is_true(object: &Value, kind: &str) -> bool {
    condition(object, kind).is_some_and(|condition| condition["status"] == "True")
}

fn is_false(object: &Value, kind: &str) -> bool {
    condition(object, kind).is_some_and(|condition| condition["status"] == "False")
}

fn explain(object: &Value, kind: &str) -> String {
    let found = condition(object, kind).unwrap_or(&Value::Null);
    let parts = [text(&found["reason"]), text(&found["message"])].into_iter().filter(|part| !part.is_empty());
    parts.fold(format!("its condition {kind} is {}", text(&found["status"])), |all, part| format!("{all}: {part}"))
}

#[cfg(test)]
mod tests {
    use shturval_util::yaml;

    use super::*;

    #[test]
    fn each_strategy_waits_for_what_helm_does() {
        let rolling = "apiVersion: apps/v1, kind: Deployment, \
            spec: {replicas: 4, strategy: {rollingUpdate: {maxUnavailable: 25%}}}";
        let conditions = |reason| {
            format!("conditions: [{{type: Available, status: 'True'}}, {{type: Progressing, reason: {reason}}}]")
        };
        let pods =
            |ready| format!("replicas: 4, updatedReplicas: 4, readyReplicas: {ready}, availableReplicas: {ready}");
        let (job, custom) =
            ("apiVersion: batch/v1, kind: Job", "apiVersion: a.test/v1, kind: A, metadata: {generation: 2}");
        // By `watcher`, by `watcher` with Jobs, and by `legacy`: ready, waiting or failed.
        for (head, status, expected) in [
            (rolling, String::new(), "www"),
            (rolling, format!("{}, {}", pods(4), conditions("NewReplicaSetAvailable")), "rrr"),
            (rolling, format!("{}, {}", pods(3), conditions("ReplicaSetUpdated")), "wwr"),
            (rolling, format!("{}, {}", pods(0), conditions("ProgressDeadlineExceeded")), "ffw"),
            ("apiVersion: apps/v1, kind: Deployment, spec: {paused: true}", String::new(), "rrr"),
            (
                "apiVersion: apps/v1, kind: StatefulSet",
                "readyReplicas: 1, currentRevision: a, updateRevision: b".into(),
                "www",
            ),
            ("apiVersion: apps/v1, kind: DaemonSet", String::new(), "www"),
            ("apiVersion: apps/v1, kind: DaemonSet", "observedGeneration: 1".into(), "rrr"),
            (job, "startTime: now".into(), "rwr"),
            (job, "conditions: [{type: Failed, status: 'True'}]".into(), "ffr"),
            ("apiVersion: v1, kind: Service, spec: {type: LoadBalancer}", String::new(), "rrw"),
            ("apiVersion: v1, kind: PersistentVolumeClaim", "phase: Pending".into(), "www"),
            (custom, String::new(), "rrr"),
            (custom, "observedGeneration: 1".into(), "wwr"),
            (custom, "conditions: [{type: Ready, status: 'False'}]".into(), "wwr"),
            (custom, "conditions: [{type: Stalled, status: 'True'}]".into(), "ffr"),
        ] {
            let object = yaml::parse(&format!("{{{head}, status: {{{status}}}}}")).unwrap();
            let found = [(false, false), (false, true), (true, false)].map(|(is_legacy, awaits_jobs)| {
                match of(&object, Strategy { is_legacy, awaits_jobs }) {
                    Ready => 'r',
                    Waiting(_) => 'w',
                    Failed(_) => 'f',
                }
            });
            assert_eq!(String::from_iter(found), expected, "{object}");
        }
    }
}
