//! What the operator and `plan` tell a user whose check would silently do nothing.

use crate::*;

/// Waits until the plugin's warnings are exactly as many as `parts`, and each has its part.
#[track_caller]
fn warns(plugin: &str, parts: &[&str]) {
    eventually(&format!("{plugin} warns of {parts:?}"), || {
        let status = World::shared().api.get("ShturvalPlugin", plugin)["status"].take();
        let warnings = items(&status["warnings"]);
        let fits =
            warnings.len() == parts.len() && warnings.iter().zip(parts).all(|(it, part)| text(it).contains(part));
        if fits && status["ready"] == true { Ok(()) } else { Err(status.to_string()) }
    });
}

#[test]
fn a_check_that_matches_nothing_is_told_with_its_cure() {
    let world = World::shared();
    let check = |version: &str, kind: &str| json!({"apiVersion": version, "kind": kind, "current": "true"});
    world.plugin("in-vain", cel(json!([check("apps/v1", "Deploymnet"), check("v1", "Pod"), check("v1", "ConfigMap")])));
    warns("in-vain", &["there is no service in-vain yet"]);
    let service = world.installed("in-vain", json!({"replicas": 0}));
    warns("in-vain", &["checks[0] matches nothing: there is no Deploymnet.apps", "use a probe with `objects`"]);
    assert_contains(&world.plugin_is("in-vain", "Loaded"), "did you mean Deployment?");

    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    service.set_values(json!({"replicas": 0, "objects": [pod]}));
    warns("in-vain", &["Deploymnet"]);
}

#[test]
fn so_is_a_grant_or_a_probe_of_a_kind_that_the_cluster_lacks() {
    let world = World::shared();
    world.installed("ungranted", json!({}));
    let read = json!([{"kind": "batch/Job"}, {"kind": "pods"}, {"kind": "Job"}, {"kind": "Pod"}]);
    let probe =
        json!({"name": "a", "objects": {"apiVersion": "apps/v1beta1", "kind": "Deployment"}, "healthy": "true"});
    world.plugin("ungranted", with(probes(json!([probe])), json!({"grants": {"read": read}})));
    let cures = [
        r#"write {group: "batch", kind: Job}"#,
        "Pod and not pods",
        r#"kind Job of the group "batch"?"#,
        "write apiVersion: apps/v1",
    ];
    warns("ungranted", &cures);
}

#[test]
fn plan_loads_the_settings_of_built_ins() {
    let world = World::shared();
    world.installed("mistyped", json!({}));
    let spec = with(
        cel(json!([{"apiVersion": "v1", "current": "status.ready =="}])),
        json!({"selector": {"services": ["mistyped"]}}),
    );
    let ran = world.cli(&["plan", "-f=-"], &resource("ShturvalPlugin", "mistyped", spec).to_string());
    assert_eq!(ran.code, 1, "{ran:?}");
    assert_contains(&ran.stdout, "would not load: settings: checks[0]");
    assert_contains(&ran.stdout, "note: its plugin mistyped would not load");
}
