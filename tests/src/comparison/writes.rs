//! What has been written to a cluster, and in which order, by its audit log.

use std::fs::File;
use std::io::{BufRead, BufReader};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{ControlPlane, text};

/// One write of a chart's object that has succeeded.
pub struct Write {
    is_deletion: bool,
    is_creation: bool,
    /// The audit log's `objectRef`.
    object: Value,
}

impl Write {
    /// The object's URL path.
    pub fn path(&self) -> String {
        let [group, version, namespace, resource, name] =
            ["apiGroup", "apiVersion", "namespace", "resource", "name"].map(|key| text(&self.object[key]));
        let api = if group.is_empty() { "api".into() } else { format!("apis/{group}") };
        let is_namespaced = !namespace.is_empty() && resource != "namespaces";
        let scope = if is_namespaced { format!("/namespaces/{namespace}") } else { String::new() };
        format!("/{api}/{version}{scope}/{resource}/{name}")
    }

    /// Whether it has made a Job or a Pod.
    fn is_run(&self) -> bool {
        self.is_creation && ["jobs", "pods"].contains(&self.resource())
    }

    fn resource(&self) -> &str {
        text(&self.object["resource"])
    }
}

/// The audit log of one cluster, as far as it has not been read.
pub struct Trail(Mutex<BufReader<File>>);

impl Trail {
    /// The audit policy that it needs.
    pub fn policy() -> Value {
        let rule =
            json!({"level": "Metadata", "users": ["operator"], "verbs": ["create", "update", "patch", "delete"]});
        json!({"omitStages": ["RequestReceived"], "rules": [rule]})
    }

    pub fn of(plane: &ControlPlane) -> Self {
        Self(BufReader::new(File::open(plane.audit_log()).unwrap()).into())
    }

    /// The writes since the last call. The release's own namespace, and the bookkeeping of either, are left out.
    pub fn news(&self, namespace: &str) -> Vec<Write> {
        let write = |mut event: Value| {
            let (code, object) = (event["responseStatus"]["code"].as_u64()?, event["objectRef"].take());
            let [group, resource, name] = ["apiGroup", "resource", "name"].map(|key| text(&object[key]));
            let is_bookkeeping = ["ops.shturval.tech", "authorization.k8s.io"].contains(&group)
                || resource == "events"
                || (resource, name) == ("namespaces", namespace)
                || ["sh.helm.release.v1.", "shturval-operator-"].iter().any(|start| name.starts_with(start));
            let counts = code < 300 && !is_bookkeeping && !text(&event["requestURI"]).contains("dryRun");
            counts.then(|| Write { is_deletion: event["verb"] == "delete", is_creation: code == 201, object })
        };
        let log = &mut *self.0.lock();
        log.lines().filter_map(|line| write(serde_json::from_str(&line.unwrap()).unwrap())).collect()
    }
}

/// The operator has to make the very Jobs and Pods that Helm makes, in the same order.
pub fn assert_same_runs(ours: &[Write], helms: &[Write], heading: &str) {
    let [our_runs, helms_runs] = [ours, helms].map(|writes| {
        let runs = writes.iter().filter(|write| write.is_run());
        runs.map(|write| without_digits(&write.path())).collect::<Vec<_>>()
    });
    assert_eq!(our_runs, helms_runs, "{heading}: the Jobs and Pods that are made");
}

/// Helm writes what has not changed too, and the objects of one kind in any order. So the kinds that the operator makes
/// and deletes have to come in Helm's order.
pub fn assert_same_order(ours: &[Write], helms: &[Write], heading: &str) {
    let [ours, helms] = [ours, helms].map(|writes| {
        // The operator updates those in `crds/` too.
        let writes = writes.iter().filter(|write| write.resource() != "customresourcedefinitions");
        let mut kinds: Vec<_> = writes.map(|write| (write.is_deletion, write.resource())).collect();
        kinds.dedup();
        kinds
    });
    let mut rest = helms.iter();
    let is_subsequence = ours.iter().all(|step| rest.any(|other| other == step));
    assert!(is_subsequence, "{heading}: the operator's order is\n{ours:?}\nand Helm's is\n{helms:?}");
}

/// A name may have the time in it.
fn without_digits(path: &str) -> String {
    path.replace(|character: char| character.is_ascii_digit(), "")
}
