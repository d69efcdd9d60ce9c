//! Every step of the hooks interface, through the test plugin.

use crate::*;

fn hook(name: &str, settings: Value) {
    World::shared().load(
        name,
        "misbehaving",
        json!({"settings": settings, "grants": {"write": [{"kind": "ConfigMap"}], "read": [{"kind": "ConfigMap"}]}}),
    );
}

fn note(name: &str) -> Value {
    json!({"apply": [config_map(name, json!({"key": "$KEY"}))]})
}

#[test]
fn writes_are_made_before_and_after_each_operation_under_one_key() {
    let world = World::shared();
    hook("noted", json!({"before": note("before-$OPERATION"), "after": note("after-$OPERATION")}));
    world.installed("noted", json!({})).set(json!({"version": "1.1.0"})).ready_at(2).delete().gone();
    let key = |name: String| world.api.get("ConfigMap", &format!("noted/{name}"))["data"]["key"].take();
    let keys = ["install", "upgrade", "uninstall"]
        .map(|operation| (key(format!("before-{operation}")), key(format!("after-{operation}"))));
    assert!(keys.iter().all(|(before, after)| before == after) && keys[0] != keys[1] && keys[1] != keys[2], "{keys:?}");
}

#[test]
fn nothing_is_written_until_dependencies_and_every_hook_agree() {
    let world = World::shared();
    world.namespace("agreed");
    hook("agreed", json!({"before": note("written")}));
    world.load(
        "agreed-veto",
        "misbehaving",
        json!({"order": 1, "selector": {"services": ["agreed"]}, "settings": {"refuse": "not today"}}),
    );
    let service = world.service("agreed", json!({"dependency": ["agreed-base"]}));
    service.wait("Install", "WaitingInstallDependency");
    world.installed("agreed-base", json!({}));
    assert_eq!(service.wait("Install", "HookRefused"), "plugin agreed-veto refuses: not today");
    assert!(world.api.find("ConfigMap", "agreed/written").is_none());
    world.api.delete("ShturvalPlugin", "agreed-veto");
    assert!(world.api.find("ConfigMap", &service.ready().at("written")).is_some());
}

#[test]
fn a_change_waits_until_what_a_hook_deleted_is_gone() {
    let world = World::shared();
    let service = world.installed("lingering", json!({}));
    world.api.apply(&with(
        config_map("", json!({})),
        json!({"metadata": {"namespace": "lingering", "name": "old", "finalizers": ["example.test/hold"]}}),
    ));
    hook("lingering", json!({"before": {"delete": ["old"]}}));
    assert_contains(&service.delete().wait("Uninstall", "HookWaiting"), "ConfigMap lingering/old");
    world.api.patch("ConfigMap", "lingering/old", json!({"metadata": {"finalizers": null}}));
    service.gone();
}

#[test]
fn an_object_transform_upgrades_when_it_comes_changes_or_goes_and_a_gate_never_does() {
    let world = World::shared();
    let service = world.installed("transformed", json!({}));
    hook("transformed", json!({"before": {}}));
    assert_eq!(service.pass().revision(), 1);
    for (revision, value) in [(2, "a"), (3, "b")] {
        hook("transformed", json!({"objects": config_map("added", json!({"v": value})).to_string()}));
        assert_eq!(world.api.get("ConfigMap", &service.ready_at(revision).at("added"))["data"]["v"], value);
    }
    world.api.delete("ShturvalPlugin", "transformed");
    assert!(world.api.find("ConfigMap", &service.ready_at(4).at("added")).is_none());
}

#[test]
fn a_values_transform_that_never_settles_is_stopped() {
    hook("unsettled", json!({"values": "{\"greeting\": \"v$VERSION\"}"}));
    let service = World::shared().service("unsettled", json!({}));
    assert_contains(&service.wait("Sync", "ErrorCheckValuesDrift"), "must be deterministic");
    assert_eq!(service.revision(), 3);
}

#[test]
fn a_hook_that_fails_stops_the_change_unless_it_may_be_ignored() {
    let world = World::shared();
    for (name, settings, reason, message) in [
        ("hook-trap", json!({"before": "trap"}), "PluginFailed", "trapped: "),
        ("hook-values", json!({"values": "[1"}), "PluginFailed", "bad output: the values are not a JSON object"),
        ("hook-objects", json!({"objects": "{}"}), "ErrorRenderManifests", "is not JSON with an apiVersion and a kind"),
        (
            "hook-kind",
            json!({"before": {"apply": [{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}]}}),
            "PluginFailed",
            "grants.write lacks",
        ),
        (
            "hook-place",
            json!({"before": {"apply": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "default"}}]}}),
            "PluginFailed",
            "namespace default is not granted",
        ),
    ] {
        hook(name, settings);
        let service = world.service(name, json!({}));
        assert_contains(&service.wait_for_message("Install", reason, message), &format!("plugin {name}:"));
        assert_eq!(service.revision(), 0);
        world.api.patch("ShturvalPlugin", name, json!({"spec": {"failurePolicy": "Ignore"}}));
        assert_contains(&service.ready().event("PluginSkipped"), message);
    }
}

#[test]
fn both_hooks_of_an_uninstall_get_the_releases_values_and_one_key() {
    let world = World::shared();
    let note = |name| json!({"apply": [config_map(name, json!({"key": "$KEY", "values": "$VALUES"}))]});
    hook("same-values", json!({"before": note("before-$OPERATION"), "after": note("after-$OPERATION")}));
    let held = with_metadata(config_map("held", json!({})), "finalizers", json!(["example.test/hold"]));
    let service = world.installed("same-values", json!({"greeting": "released", "objects": [held]}));
    service.set(json!({"mode": "absent", "customvalues": {"greeting": "never released"}}));
    until("the uninstall has begun", || world.api.uid("ConfigMap", &service.at("held")).is_none());
    service.delete();
    world.api.patch("ConfigMap", &service.at("held"), json!({"metadata": {"finalizers": null}}));
    service.gone();
    let [before, after] = ["before-uninstall", "after-uninstall"]
        .map(|name| world.api.get("ConfigMap", &service.at(name))["data"].take());
    assert_contains(text(&before["values"]), "\"greeting\":\"released\"");
    assert_eq!(before, after);
}

#[test]
fn an_object_of_the_release_that_a_hook_deletes_is_not_put_back_before_the_change() {
    let world = World::shared();
    let held = with_metadata(config_map("old", json!({})), "finalizers", json!(["example.test/hold"]));
    let service = world.installed("hook-deletes", json!({"objects": [held]}));
    hook("hook-deletes", json!({"before": {"delete": ["old"]}}));
    service.set(json!({"version": "1.1.0"})).wait("Install", "HookWaiting");
    world.api.delete("ConfigMap", &service.own());
    service.told("DriftRepaired", "hook-deletes/hook-deletes");
    world.api.patch("ConfigMap", &service.at("old"), json!({"metadata": {"finalizers": null}}));
    assert_eq!(service.ready_at(2).events("DriftRepaired").len(), 1);
}
