//! `atomic` and `cleanup-on-fail` take back what a failed attempt made, and nothing else.

use crate::*;

/// Waits for a failure, and stops the retries so that what it has left can be looked at.
fn fails(service: &Handle, reason: &str) -> String {
    let message = service.wait("Install", reason);
    service.set(json!({"mode": "manual"})).wait("Ready", "Manual");
    message
}

fn exists(service: &Handle, kind: &str, name: &str) -> bool {
    service.world.api.uid(kind, &service.at(name)).is_some()
}

#[test]
fn a_failed_atomic_install_is_uninstalled_but_for_its_claim() {
    let values = json!({"replicas": -1, "objects": [claim("data")]});
    let service =
        World::shared().service("atomic-new", json!({"extraargs": {"atomic": "true"}, "customvalues": values}));
    service.told("ErrorInstallService", "the release has been uninstalled").told("ObjectKept", "atomic-new/data");
    fails(&service, "ErrorInstallService");
    assert_eq!([exists(&service, CLAIM, "data"), exists(&service, "ConfigMap", "atomic-new")], [true, false]);
}

#[test]
fn a_failed_atomic_reinstall_deletes_nothing_that_was_there() {
    let world = World::shared();
    let service = world.installed("atomic-again", json!({"objects": [claim("data")], "hooks": {"pre-delete": "slow"}}));
    service.annotate("prune", "all").set(json!({"mode": "manual"})).wait("Ready", "Manual");
    let uids = || [world.api.uid("ConfigMap", &service.own()), world.api.uid(CLAIM, &service.at("data"))];
    let before = uids();
    world.api.delete("Secret", &service.at("sh.helm.release.v1.atomic-again.v1"));
    let values = json!({"replicas": -1, "objects": [claim("data"), config_map("new", json!({}))]});
    service.set(json!({"mode": "auto", "extraargs": {"atomic": "true"}, "customvalues": values}));
    fails(&service, "ErrorInstallService");
    assert_eq!(
        (uids(), exists(&service, "ConfigMap", "new"), exists(&service, "Job", "pre-delete")),
        (before.clone(), false, false)
    );

    // Nor does the install that succeeds take them for the failed one's.
    service.set_values(json!({})).set(json!({"mode": "auto"})).ready();
    assert_eq!(uids(), before);
}

#[test]
fn a_failed_atomic_install_runs_no_uninstall_hook_if_the_claim_of_a_hook_was_there() {
    let world = World::shared();
    world.namespace("atomic-hooked");
    world.api.apply(&with_metadata(claim("data"), "namespace", json!("atomic-hooked")));
    let hooked = with_metadata(claim("data"), "annotations", json!({"helm.sh/hook": "pre-install"}));
    let values = json!({"replicas": -1, "objects": [hooked], "hooks": {"pre-delete": "broken"}});
    let service = world.service("atomic-hooked", json!({"extraargs": {"atomic": "true"}, "customvalues": values}));
    fails(&service, "ErrorInstallService");
    assert_eq!([exists(&service, CLAIM, "data"), exists(&service, "Job", "pre-delete")], [true, false]);
}

#[test]
fn a_failed_upgrade_is_undone_but_for_claims_and_what_it_took_over() {
    let world = World::shared();
    for (option, greeting) in [("atomic", "hello"), ("cleanup-on-fail", "half applied")] {
        let service = world.installed(&format!("undo-{option}"), json!({}));
        world.api.apply(&with_metadata(config_map("older", json!({})), "namespace", json!(service.name)));
        let objects = [claim("data"), config_map("older", json!({})), config_map("new", json!({}))];
        let values = half_refused(json!({"greeting": "half applied", "objects": objects}));
        service.set(json!({"extraargs": {option: "true", "take-ownership": "true"}, "customvalues": values}));
        assert_contains(&fails(&service, "ErrorUpdateService"), "nowhere");
        let found = [(CLAIM, "data"), ("ConfigMap", "older"), ("ConfigMap", "new")]
            .map(|(kind, name)| exists(&service, kind, name));
        assert_eq!((found, &service.rendered()["greeting"]), ([true, true, false], &json!(greeting)), "{option}");
    }
}

#[test]
fn atomic_waits_for_the_objects_and_rolls_back_if_they_never_get_ready() {
    let service = World::shared().installed("atomic-waits", json!({}));
    service.set(
        json!({"extraargs": {"atomic": "true", "timeout": "5s"}, "customvalues": {"replicas": 1, "image": "slow"}}),
    );
    service.told("ErrorUpdateService", "rolled back to revision 1");
    fails(&service, "ErrorUpdateService");
    assert!(!exists(&service, "Deployment", "atomic-waits"));
}
