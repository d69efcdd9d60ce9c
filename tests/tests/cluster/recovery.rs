//! Somebody's Helm, or that of an earlier version of the operator, is killed in the middle of an operation.

use crate::*;

/// Runs Helm by hand until its hook is pending, and kills it.
fn kill_during(service: &Handle, verb: &str, more: &[&str], hook: &str) {
    let mut helm = service.world.workspace.spawn("helm", &mut service.helm(verb, more));
    hook_pod(service, hook);
    helm.kill();
}

fn manual(name: &str, values: Value) -> Handle<'static> {
    let service = World::shared().installed(name, values);
    service.set(json!({"mode": "manual"})).wait("Ready", "Manual");
    service
}

#[test]
fn a_killed_upgrade_goes_back_to_the_deployed_revision_and_then_on() {
    let service = manual("cut-upgrade", json!({}));
    let chart = archive(&service, &Chart::app("1.0.0"));
    // A failure in between, so that the previous revision is not the one to go back to.
    assert_ne!(run(&mut service.helm("upgrade", &[&chart, "--history-max=2", "--set=replicas=-1"]), "").code, 0);
    kill_during(&service, "upgrade", &[&chart, "--history-max=2", "--set=hooks.pre-upgrade=slow"], "pre-upgrade");
    let action = |version| plan(&service, json!({"mode": "auto", "version": version}))["action"].take();
    assert_eq!(["1.0.0", "1.1.0"].map(action), ["none", "upgrade"]);
    service.set(json!({"mode": "auto", "version": "1.1.0"})).ready_at(5);
    assert_contains(&service.event("ReleaseRollback"), "rolling back to revision 1");
    assert_eq!(service.status()["currentVersion"], "1.1.0");
}

#[test]
fn a_killed_rollback_is_rolled_back() {
    let service = manual("cut-rollback", json!({"hooks": {"pre-rollback": "slow"}}));
    run(&mut service.helm("upgrade", &[&archive(&service, &Chart::app("1.0.0")), "--reset-values"]), "").ok();
    kill_during(&service, "rollback", &["1"], "pre-rollback");
    service.set(json!({"mode": "auto", "customvalues": null})).ready_at(4);
    assert_contains(&service.event("ReleaseRollback"), "revision 2");
}

#[test]
fn a_rollback_that_fails_is_reported_and_an_upgrade_follows() {
    let service = manual("bad-rollback", json!({"hooks": {"pre-rollback": "broken"}}));
    kill_during(
        &service,
        "upgrade",
        &[&archive(&service, &Chart::app("1.0.0")), "--set=hooks.pre-upgrade=slow"],
        "pre-upgrade",
    );
    service.set(json!({"mode": "auto"})).event("ErrorRollbackService");
    assert_eq!(service.ready().history().last().unwrap().1, "deployed");
}

#[test]
fn a_killed_uninstall_gets_its_missing_objects_back_and_keeps_the_rest() {
    let values = json!({"hooks": {"pre-delete": "slow"}, "objects": [claim("data"), config_map("lost", json!({}))]});
    let service = manual("cut-uninstall", values);
    let api = &service.world.api;
    let uids = || [api.uid("ConfigMap", &service.own()), api.uid(CLAIM, &service.at("data"))].map(Option::unwrap);
    let before = uids();
    kill_during(&service, "uninstall", &[], "pre-delete");
    until("the release is uninstalling", || service.history() == [(1, "uninstalling".into())]);
    api.delete("ConfigMap", &service.at("lost"));
    service.set(json!({"mode": "auto", "version": "^1.0"})).ready_at(2);
    assert_eq!((uids(), &service.status()["currentVersion"]), (before, &json!("1.0.0")));
    assert!(api.uid("ConfigMap", &service.at("lost")).is_some());
}

#[test]
fn recovery_keeps_the_claim_of_the_upgrade_that_it_rolls_back() {
    let service = manual("cut-claim", json!({}));
    let values = json!({"hooks": {"post-upgrade": "slow"}, "objects": [claim("data"), config_map("new", json!({}))]});
    let values = service.world.workspace.write("cut-claim/values.json", values.to_string());
    kill_during(&service, "upgrade", &[&archive(&service, &Chart::app("1.0.0")), "--values", &values], "post-upgrade");
    service.set(json!({"mode": "auto"})).ready_at(3).told("ObjectKept", "cut-claim/data");
    let api = &service.world.api;
    assert!(api.uid(CLAIM, &service.at("data")).is_some() && api.uid("ConfigMap", &service.at("new")).is_none());
}

#[test]
fn a_release_that_is_pending_is_left_alone_until_the_time_out() {
    let world = World::start(&["--pending-timeout=1h"]);
    let service = world.installed("patient", json!({}));
    let chart = archive(&service, &Chart::app("1.0.0"));
    kill_during(&service, "upgrade", &[&chart, "--set=hooks.pre-upgrade=slow"], "pre-upgrade");
    assert_contains(&service.wait("Install", "ReleasePending"), "revision 2 is pending-upgrade");
    world.api.delete("ConfigMap", &service.own());
    assert_eq!(service.pass().revision(), 2);
    assert!(world.api.find("ConfigMap", &service.own()).is_none(), "nothing is repaired meanwhile");
    service.delete().gone();
}

#[test]
fn a_first_install_that_was_killed_is_retried() {
    let service = World::shared().handle("cut-install");
    kill_during(
        &service,
        "install",
        &[&archive(&service, &Chart::app("1.0.0")), "--create-namespace", "--set=hooks.pre-install=slow"],
        "pre-install",
    );
    assert_eq!(
        World::shared().installed("cut-install", json!({})).history(),
        [(1, "failed".into()), (2, "deployed".into())]
    );
}

#[test]
fn a_helm_that_hangs_is_killed() {
    let script = "[ \"$1\" = version ] && exec echo v4.0.0\ntrap '' TERM\nwhile :; do sleep 1; done";
    let (world, _) = world_with_helm(script, &["--helm-timeout=300ms"]);
    let service = world.service("hangs", json!({}));
    assert_contains(&service.wait("Install", "ErrorInstallService"), "Helm timed out");
    service.set(json!({"mode": "manual"})).wait("Ready", "Manual");
    until("it has ended", || world.operator().process.children().is_empty());
}

#[test]
fn a_pin_of_an_earlier_version_keeps_nothing_and_goes_with_the_next_change() {
    let world = World::shared();
    let service =
        world.installed("pinned", json!({"objects": [claim("stays"), claim("leaves"), config_map("goes", json!({}))]}));
    let pin = json!({"helm.sh/resource-policy": "keep", "ops.shturval.tech/pinned": "true"});
    for (kind, name) in [(CLAIM, "stays"), (CLAIM, "leaves"), ("ConfigMap", "goes")] {
        world.api.patch(kind, &service.at(name), json!({"metadata": {"annotations": pin}}));
    }
    service.set_values(json!({"objects": [claim("stays")]})).ready_at(2);
    for name in ["stays", "leaves"] {
        let annotations = world.api.get(CLAIM, &service.at(name))["metadata"]["annotations"].to_string();
        assert!(!annotations.contains("keep") && !annotations.contains("tech/pinned"), "{annotations}");
    }
    assert_eq!(world.api.uid("ConfigMap", &service.at("goes")), None);
}
