//! Follows the API server's audit log, and hands each write that has succeeded to the checks.

use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use shturval_tests::*;

use crate::cast::{CRD, PASSWORD, Role, SHARED, Trait};
use crate::readiness::Readiness;
use crate::revisions::Revisions;
use crate::stage::Stage;

/// The audit policy: every deletion, and the content of what the checks look into.
pub fn policy() -> Value {
    let resources = json!([
        {"group": "", "resources": ["secrets", "events"]},
        {"group": "events.k8s.io"},
        {"group": "apps", "resources": ["deployments", "deployments/status"]},
        {"group": "ops.shturval.tech"},
    ]);
    let rules = json!([
        {"level": "RequestResponse", "verbs": ["create", "update", "patch"], "resources": resources},
        {"level": "Metadata", "verbs": ["create", "patch"], "resources": [{"group": "batch", "resources": ["jobs"]}]},
        {"level": "Metadata", "verbs": ["delete", "deletecollection"]},
    ]);
    json!({"omitStages": ["RequestReceived"], "omitManagedFields": true, "rules": rules})
}

/// One write.
pub struct Write<'a> {
    pub verb: &'a str,
    pub resource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    /// The object as it was stored. Null for a deletion.
    pub object: &'a Value,
    /// The body of the request.
    pub sent: &'a Value,
    /// Whether it has made the object.
    pub is_creation: bool,
}

/// Runs until `is_over`, and then to the end of the log.
pub fn follow(stage: &Stage, is_over: &AtomicBool) {
    let mut log = BufReader::new(std::fs::File::open(stage.world.audit_log()).unwrap());
    let (mut revisions, mut readiness, mut line) = (Revisions::default(), Readiness::new(), String::new());
    loop {
        log.read_line(&mut line).unwrap();
        if !line.ends_with('\n') {
            if is_over.load(Ordering::SeqCst) {
                return;
            }
            readiness.check(stage);
            std::thread::sleep(Duration::from_millis(100));
            continue;
        }
        // An API server that is killed may leave half a line.
        let event: Value = serde_json::from_str(&std::mem::take(&mut line)).unwrap_or_default();
        let Some(write) = write_of(&event) else { continue };
        check_deletion(stage, &write, text(&event["userAgent"]));
        check_secrecy(stage, &write);
        revisions.check(stage, &write);
        readiness.note(&write);
    }
}

fn write_of(event: &Value) -> Option<Write<'_>> {
    let has_succeeded = event["responseStatus"]["code"].as_u64().is_some_and(|code| code < 300);
    let [resource, namespace, name] = ["resource", "namespace", "name"].map(|key| text(&event["objectRef"][key]));
    let (object, sent) = (&event["responseObject"], &event["requestObject"]);
    let is_creation = event["responseStatus"]["code"] == 201;
    let write = Write { verb: text(&event["verb"]), resource, namespace, name, object, sent, is_creation };
    (has_succeeded && !text(&event["requestURI"]).contains("dryRun")).then_some(write)
}

/// The run itself deletes none of these, so it does not matter who has: the garbage collector counts too.
fn check_deletion(stage: &Stage, write: &Write, agent: &str) {
    let may_go = |role: &Role| role.has(Trait::Leaves) && stage.ledger.is_uninstall_asked(role.name);
    let (kind, service) = match (write.resource, write.name) {
        _ if !write.verb.starts_with("delete") => return,
        ("persistentvolumeclaims", _) if stage.cast.iter().any(|it| it.name == write.namespace && may_go(it)) => return,
        ("persistentvolumeclaims", _) => ("a claim is deleted", write.namespace),
        ("customresourcedefinitions", CRD) | ("things", _) => ("a CRD with objects is deleted", "things"),
        ("namespaces", _) => ("a namespace is deleted", write.name),
        ("clusterroles", SHARED) => ("a shared object is deleted", ""),
        // Its user may have deleted its service, so this only helps to explain a finding.
        ("shturvalservicepatches", name) => return stage.ledger.note(name, format!("its patch is deleted by {agent}")),
        _ => return,
    };
    stage.ledger.find(kind, service, format!("{} {}, by {agent}", write.resource, write.name));
}

fn check_secrecy(stage: &Stage, write: &Write) {
    if write.resource != "secrets" && write.object.to_string().contains(PASSWORD) {
        stage.ledger.find("a password is shown", "", format!("{} {}: {}", write.resource, write.name, write.object));
    }
}
