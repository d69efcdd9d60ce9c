//! The one rule that needs more than the object itself.

use shturval_plugin_sdk::{ObjectRef, Value, group_and_kind, host};

/// The scheduler sets it once a Pod needs the claim. From then on, the claim waits for its provisioner.
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// Older charts name the class in this annotation, which outranks the field.
const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// Whether this is a claim that is unbound only because no Pod has asked for it.
pub fn waits_for_consumer(object: &Value) -> bool {
    let (metadata, spec) = (&object["metadata"], &object["spec"]);
    let is_unasked = group_and_kind(object) == ("", "PersistentVolumeClaim")
        && object["status"]["phase"] == "Pending"
        && metadata["deletionTimestamp"].is_null()
        && metadata["annotations"][SELECTED_NODE].is_null()
        && spec["volumeName"].as_str().is_none_or(str::is_empty);
    let name = metadata["annotations"][BETA_CLASS].as_str().or(spec["storageClassName"].as_str());
    let Some(name) = name.filter(|name| is_unasked && !name.is_empty()) else {
        return false;
    };
    let class = ObjectRef {
        api_version: "storage.k8s.io/v1".into(),
        kind: "StorageClass".into(),
        namespace: None,
        name: name.into(),
    };
    // In doubt the claim is not bound yet, which is not ready.
    host::get(&class).ok().flatten().is_some_and(|class| class["volumeBindingMode"] == "WaitForFirstConsumer")
}
