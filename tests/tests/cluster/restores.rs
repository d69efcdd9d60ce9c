//! A service that comes back without the patches or plugins that its release was built with changes nothing.

use crate::*;

const PATCH: &str = "ShturvalServicePatch";

fn greeting() -> Value {
    json!({"customvalues": {"greeting": "patched"}})
}

/// Deletes the service and its patch of the same name, and leaves the release.
fn orphan(service: &Handle) {
    service.annotate("deletion-policy", "Orphan").delete().gone();
    service.world.api.wait_until_gone(PATCH, &service.name);
}

/// A release that was built with a patch, and whose service is gone.
fn orphaned(name: &str, spec: &Value, patch: Value) -> Handle<'static> {
    let service = World::shared().handle(name);
    service.patch(name, patch);
    service.world.service(name, spec.clone()).ready();
    service.world.api.wait_for_reason(PATCH, name, "Applied", "Applied");
    orphan(&service);
    service
}

#[test]
fn an_upgrade_waits_for_the_patch_that_a_stale_owner_reference_has_cost() {
    let world = World::shared();
    let service = world.handle("restored");
    service.patch("restored", greeting());
    world.service("restored", json!({"iscritical": true})).ready();
    world.api.wait_for_reason(PATCH, "restored", "Applied", "Applied");
    let saved = ["ssp/restored", "ssc/restored"].map(|name| world.kubectl(&["get", name, "-o=yaml"], "").ok());
    orphan(&service);
    let shown = world.cli(&["plan", "-f=-", "-o=json"], &saved[1]).json()["services"][0].take();
    assert_eq!((&shown["action"], &shown["reason"]), (&json!("refuse"), &json!("PatchesMissing")));

    world.kubectl(&["apply", "-f=-"], &saved[0]).ok();
    world.api.wait_until_gone(PATCH, "restored");
    world.kubectl(&["apply", "-f=-"], &saved[1]).ok();
    assert_contains(&service.wait("Install", "PatchesMissing"), "patch restored");
    world.api.delete("ConfigMap", &service.own());
    world.api.wait("ConfigMap", &service.own(), "/data/greeting", "patched");
    service.patch("restored", greeting());
    assert_eq!(service.ready().revision(), 1);

    // Once the restore is whole, a patch that goes was deleted on purpose.
    let uid = service.object()["metadata"]["uid"].take();
    let secret = service.at("sh.helm.release.v1.restored.v1");
    world.api.wait("Secret", &secret, "/metadata/labels/ops.shturval.tech~1service-uid", uid);
    world.api.delete(PATCH, "restored");
    assert_eq!(service.ready_at(2).rendered()["greeting"], "hello");
}

#[test]
fn an_edit_or_a_new_retry_goes_on_without_the_patch() {
    let ways: [(_, fn(&Handle)); 2] = [
        ("restore-edit", |service| _ = service.set(json!({"iscritical": true}))),
        ("restore-retry", |service| _ = service.annotate("retry", "new")),
    ];
    for (name, go_on) in ways {
        let service = orphaned(name, &json!({}), greeting());
        let annotations = json!({"ops.shturval.tech/retry": "from the backup"});
        service.world.api.apply(&with_metadata(World::service_manifest(name, json!({})), "annotations", annotations));
        service.wait("Install", "PatchesMissing");
        go_on(&service);
        assert_eq!(service.ready_at(2).rendered()["greeting"], "hello");
    }
}

#[test]
fn a_patch_that_set_the_mode_is_waited_for_too() {
    let absent = json!({"mode": "absent"});
    let service = orphaned("restore-absent", &absent, json!({"mode": "auto"}));
    service.world.service("restore-absent", absent).wait("Uninstall", "PatchesMissing");
    assert_eq!(service.history(), [(1, "deployed".into())]);

    let service = World::shared().installed("restore-manual", json!({}));
    service.patch("restore-manual", json!({"mode": "manual"}));
    service.wait("Ready", "Manual");
    service.world.api.wait_for_reason(PATCH, "restore-manual", "Applied", "Applied");
    orphan(&service);
    let api = &service.world.api;
    api.patch("ConfigMap", &service.own(), json!({"data": {"greeting": "by hand"}}));
    service.world.service("restore-manual", json!({})).wait("Install", "PatchesMissing");
    assert_eq!(api.get("ConfigMap", &service.own())["data"]["greeting"], "by hand");
}

#[test]
fn a_missing_patch_is_named_even_if_no_change_is_due() {
    let service = orphaned("restore-idle-patch", &json!({}), json!({}));
    service.world.service("restore-idle-patch", json!({})).ready().told("PatchesMissing", "patch restore-idle-patch");
    assert_contains(&service.wait("Install", "Installed"), "patch restore-idle-patch");
    assert_contains(&plan(&service, json!({}))["notes"].to_string(), "patch restore-idle-patch");
}

#[test]
fn the_record_follows_patches_that_make_no_revision() {
    let world = World::shared();
    let service = world.handle("restore-adopted");
    install_by_hand(&service, &greeting()["customvalues"], &[]);
    service.patch("restore-adopted", greeting());
    service.patch("restore-idle", json!({}));
    world.service("restore-adopted", json!({})).ready();
    world.api.delete(PATCH, "restore-idle");
    world.api.wait("ShturvalServiceConfig", "restore-adopted", "/status/appliedPatches", json!(["restore-adopted"]));
    orphan(&service);
    let message = world.service("restore-adopted", json!({})).wait("Install", "PatchesMissing");
    assert_contains(&message, "missing now: patch restore-adopted;");
    assert_eq!(service.revision(), 1);
}

#[test]
fn patches_and_plugins_that_go_with_their_crd_are_waited_for_across_a_restart() {
    let world = World::start(&["--settle-time=0"]);
    let (patched, transformed) = (world.handle("patched"), world.handle("transformed"));
    let add_inputs = || {
        patched.patch("patched", greeting());
        world.load("transformed", "misbehaving", json!({"settings": {"values": "{\"greeting\": \"transformed\"}"}}));
    };
    add_inputs();
    let services = ["patched", "transformed"].map(|name| world.installed(name, json!({})));
    let plurals = ["shturvalservicepatches", "shturvalplugins"];
    for plural in plurals {
        world.api.delete(CRD, &format!("{plural}.ops.shturval.tech"));
        world.api.wait_until_gone(CRD, &format!("{plural}.ops.shturval.tech"));
    }
    assert_contains(&patched.wait("Install", "PatchesMissing"), "patch patched");
    assert_contains(&transformed.wait("Install", "PatchesMissing"), "plugin transformed");

    world.operator().process.kill();
    for plural in plurals {
        let file = source(&format!("crds/{plural}.yaml")).display().to_string();
        world.kubectl(&["apply", "--server-side", "-f", &file], "").ok();
        world.kubectl(&["wait", "--for=condition=Established", "-f", &file], "").ok();
    }
    world.restart_operator();
    until("both have been looked at", || world.operator().metrics().matches("shturval_service_ready{").count() == 2);
    services.iter().for_each(|service| drop(service.wait("Install", "PatchesMissing")));
    add_inputs();
    assert_eq!(services.map(|service| service.ready().revision()), [1, 1]);
}
