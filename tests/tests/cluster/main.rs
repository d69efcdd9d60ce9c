//! The operator against a real API server and real Helm. One binary, so that most tests share one cluster.

mod commands;
mod dependencies;
mod drift;
mod examples;
mod hooks;
mod lifecycle;
mod not_drift;
mod patches;
mod plugin_limits;
mod plugins;
mod process;
mod recovery;
mod releases;
mod repositories;
mod shared_objects;
mod values;
mod webhooks;

use shturval_tests::*;

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

/// Writes a chart where Helm, run by hand, finds it.
fn archive(service: &Handle, chart: &Chart) -> String {
    service.world.workspace.write(&format!("{}/{}", service.name, chart.file_name()), chart.archive())
}

fn documents(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

/// A namespaced kind in the group `example.test`.
fn crd(kind: &str, version: &str, spec_fields: Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "properties": {
        "spec": {"type": "object", "properties": spec_fields},
        "status": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    }});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.test")},
        "spec": {
            "group": "example.test",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

/// Lets the pending Pod of a hook Job succeed, once it is there.
fn finish_hook(service: &Handle, hook: &str) {
    let pod = hook_pod(service, hook);
    service.world.api.patch("Pod", &pod, json!({"metadata": {"annotations": {"outcome": "fine"}}}));
}

fn hook_pod(service: &Handle, hook: &str) -> String {
    let query = format!("labelSelector=job-name%3D{hook}&fieldSelector=status.phase%3DPending");
    let pod =
        eventually("the hook runs", || service.world.api.list("Pod", &service.name, &query).pop().ok_or("no Pod"));
    service.at(text(&pod["metadata"]["name"]))
}
