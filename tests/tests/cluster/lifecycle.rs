//! Modes, deletion, and the errors that people meet first.

use crate::*;

#[test]
fn a_service_is_installed_upgraded_and_removed() {
    let world = World::shared();
    let service = world.service("whole-life", json!({"serviceclass": "web", "customvalues": {"replicas": 2}}));
    world.kubectl(&["wait", "--for=condition=Ready", "--timeout=120s", "ssc/whole-life"], "").ok();
    for (condition, reason) in [
        ("Install", "Installed"),
        ("Sync", "InSync"),
        ("Healthy", "Healthy"),
        ("UpdateNamespace", "NamespaceLabelled"),
        ("Progressing", "Settled"),
        ("Degraded", "Settled"),
    ] {
        service.wait(condition, reason);
    }
    let object = service.object();
    assert_eq!(object["metadata"]["finalizers"], json!(["ops.shturval.tech/finalizer"]));
    assert_eq!(object["metadata"]["labels"]["shturval.tech/class"], "web");
    assert_eq!((&object["status"]["ready"], &object["status"]["currentMode"]), (&json!(true), &json!("auto")));
    assert_eq!(
        world.api.get("Namespace", "whole-life")["metadata"]["labels"]["shturval.tech/system-namespace"],
        "true"
    );

    service.set(json!({"version": "1.1.0"})).ready_at(2).set(json!({"version": "v2.0.0"})).ready_at(3);
    assert_contains(&service.event("Upgraded"), "app 1.1.0");
    assert_eq!(world.helm(&["list", "-n", "whole-life", "-o=json"]).json()[0]["chart"], "app-2.0.0");
    assert_eq!((&service.status()["currentVersion"], service.history().len()), (&json!("2.0.0"), 2));
    assert_eq!(
        condition(&service.object(), "Patch")["lastTransitionTime"],
        condition(&object, "Patch")["lastTransitionTime"]
    );
    assert_contains(&world.kubectl(&["get", "ssc", "whole-life"], "").ok(), "whole-life   auto   app     2.0.0");

    service.delete().gone();
    assert_eq!(service.revision(), 0);
    assert!(world.api.find("Deployment", &service.own()).is_none());
    assert!(world.api.get("Namespace", "whole-life")["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn each_stage_of_a_change_is_reported() {
    let hooks = json!({"pre-install": "slow", "pre-upgrade": "slow", "pre-delete": "slow"});
    let service = World::shared().service("stages", json!({"customvalues": {"hooks": hooks}}));
    service.wait("Progressing", "Installing");
    finish_hook(&service, "pre-install");
    service.ready().set(json!({"version": "1.1.0"})).wait("Ready", "Upgrading");
    finish_hook(&service, "pre-upgrade");
    service.ready().set(json!({"mode": "absent"})).wait("Uninstall", "ServiceUninstalling");
    finish_hook(&service, "pre-delete");
    service.wait("Uninstall", "Uninstalled");
    assert_eq!(
        (service.revision(), &service.status()["ready"], &service.status()["currentVersion"]),
        (0, &json!(false), &Value::Null)
    );
}

#[test]
fn common_mistakes_get_their_reason_and_heal() {
    let world = World::shared();
    for (name, spec, reason, message) in [
        (
            "no-repo",
            json!({"reponame": "chart"}),
            "RuntimeRepositoryNotReady",
            "no ShturvalRepoConfig chart; did you mean charts?",
        ),
        (
            "no-chart",
            json!({"chart": "apps"}),
            "ErrorInstallService",
            "repository charts has no chart apps; did you mean app?",
        ),
        ("no-version", json!({"version": "1.2.0"}), "ErrorInstallService", "the nearest are: 2.0.0, 1.1.0, 1.0.0"),
        (
            "bad-template",
            json!({"customvalues": {"raw": "{{ .Values.no.such }}"}}),
            "ErrorInstallService",
            "app/templates/more.yaml",
        ),
        ("bad-version", json!({"version": "one"}), "ErrConvertParams", "spec.version: \"one\" is not a version"),
        ("bad-argument", json!({"extraargs": {"--timeout": "soon"}}), "ErrConvertParams", "extraargs.--timeout"),
    ] {
        let service = world.service(name, spec);
        service.wait_for_message("Install", reason, message);
        service.wait("Degraded", reason);
        world.service(name, json!({})).ready();
    }
}

#[test]
fn manual_changes_and_checks_nothing() {
    let world = World::shared();
    let service = world.installed("by-hand", json!({}));
    service.set(json!({"mode": "manual", "version": "2.0.0"})).wait("Ready", "Manual");
    world.api.delete("ConfigMap", &service.own());
    assert_eq!((service.pass().revision(), &service.status()["ready"]), (1, &json!(true)));
    assert!(world.api.find("ConfigMap", &service.own()).is_none());
}

#[test]
fn a_critical_release_stays_until_the_flag_is_lifted() {
    let service = World::shared().service("critical", json!({"iscritical": true}));
    service.ready().set(json!({"mode": "absent"})).wait("Uninstall", "ServiceIsCritical");
    service.annotate("deletion-policy", "Delete").delete();
    assert_contains(&service.wait("Uninstall", "ServiceIsCritical"), "set spec.iscritical to false");
    assert_eq!(service.revision(), 1);
    service.set(json!({"iscritical": false})).gone();
    assert_eq!(service.revision(), 0);
}

#[test]
fn a_critical_service_without_a_release_can_go() {
    let service = World::shared().service("critical-empty", json!({"iscritical": true, "reponame": "none"}));
    service.wait("Install", "RuntimeRepositoryNotReady");
    service.delete().gone();
}

#[test]
fn deletion_keeps_a_release_that_is_manual_in_any_way_or_orphaned() {
    let world = World::shared();
    let ways: [(_, fn(&Handle)); 3] = [
        ("kept-spec", |service| _ = service.set(json!({"mode": "manual"}))),
        // Deleted at once, before the operator can have merged the patch.
        ("kept-patch", |service| service.patch("kept-patch", json!({"mode": "manual"}))),
        ("kept-orphan", |service| _ = service.annotate("deletion-policy", "Orphan")),
    ];
    for (name, prepare) in ways {
        let service = world.installed(name, json!({}));
        prepare(&service);
        service.delete().gone();
        assert_eq!(service.history(), [(1, "deployed".into())], "{name}");
        service.event("ReleaseKept");
    }
}

#[test]
fn a_manual_patch_that_is_collected_first_still_keeps_the_release() {
    let world = World::shared();
    let service = world.service("kept-cascade", json!({"iscritical": true}));
    service.ready().patch("kept-cascade", json!({"mode": "manual"}));
    service.wait("Ready", "Manual");
    world.kubectl(&["delete", "ssc/kept-cascade", "--cascade=foreground", "--timeout=120s"], "").ok();
    assert_eq!(service.revision(), 1);
}

#[test]
fn a_misspelt_deletion_policy_uninstalls_nothing() {
    let service = World::shared().installed("misspelt-policy", json!({}));
    service.annotate("deletion-policy", "orphan").delete();
    assert_contains(&service.wait("Uninstall", "ErrorConvertParams"), "deletion-policy");
    service.annotate("deletion-policy", "Orphan").gone();
    assert_eq!(service.revision(), 1);
}

#[test]
fn a_release_cannot_move_but_is_removed_from_where_it_is() {
    let world = World::shared();
    let service = world.installed("mover", json!({}));
    assert_contains(
        &service.set(json!({"namespace": "mover-new"})).wait("Install", "NamespaceChangeRefused"),
        "set mode: absent first",
    );
    assert!(world.api.find("Namespace", "mover-new").is_none());
    service.set(json!({"mode": "absent"})).wait("Uninstall", "Uninstalled");
    service.set(json!({"mode": "auto"})).ready();
    assert!(
        world.api.find("ConfigMap", "mover/mover").is_none()
            && world.api.find("ConfigMap", "mover-new/mover").is_some()
    );
}

#[test]
fn a_namespace_label_that_is_set_is_left_alone() {
    let world = World::shared();
    let labels = json!({"shturval.tech/system-namespace": "false"});
    world
        .api
        .apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "labelled", "labels": labels}}));
    world.installed("labelled", json!({}));
    assert_eq!(world.api.get("Namespace", "labelled")["metadata"]["labels"]["shturval.tech/system-namespace"], "false");
}

#[test]
fn extraargs_reach_helm_only_from_the_allow_list() {
    let arguments = json!({"--no-hooks": "", "description": "--set a=b; $(x)", "debug": "true"});
    let service = World::shared()
        .service("arguments", json!({"extraargs": arguments, "customvalues": {"hooks": {"pre-install": "broken"}}}));
    assert_contains(&service.ready().event("ExtraArgIgnored"), "debug");
    assert_eq!(run(&mut service.helm("history", &["-o=json"]), "").json()[0]["description"], "--set a=b; $(x)");
}

#[test]
fn a_failed_uninstall_is_reported_and_keeps_the_finalizer() {
    let service = World::shared().installed("stubborn", json!({"hooks": {"pre-delete": "broken"}}));
    assert_contains(&service.delete().wait("Uninstall", "ErrorRemoveService"), "pre-delete");
    service.set(json!({"extraargs": {"no-hooks": "true"}})).gone();
}

/// Other tests rely on this to say that there was no upgrade.
#[test]
fn waiting_for_a_pass_outlasts_the_upgrade_that_it_makes() {
    let service = World::shared().installed("whole-pass", json!({}));
    assert_eq!(service.set(json!({"version": "1.1.0"})).pass().history().last(), Some(&(2, "deployed".into())));
}

#[test]
fn a_reinstall_labels_a_namespace_that_has_lost_its_label() {
    let (service, label) = (World::shared().installed("relabelled", json!({})), "shturval.tech/system-namespace");
    service.set(json!({"mode": "absent"})).wait("Ready", "Absent");
    service.world.api.patch("Namespace", "relabelled", json!({"metadata": {"labels": {label: null}}}));
    service.set(json!({"mode": "auto"})).ready();
    assert_eq!(service.world.api.get("Namespace", "relabelled")["metadata"]["labels"][label], "true");
}
