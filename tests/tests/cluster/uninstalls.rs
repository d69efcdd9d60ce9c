//! What an uninstall deletes, when it is over, and how it is called off.

use crate::*;

/// Values with a ConfigMap `held`, which outlasts its deletion until [`let_go`].
fn held() -> Value {
    json!({"objects": [with_metadata(config_map("held", json!({})), "finalizers", json!(["example.test/hold"]))]})
}

fn let_go(service: &Handle) {
    service.world.api.patch("ConfigMap", &service.at("held"), json!({"metadata": {"finalizers": null}}));
}

#[test]
fn an_uninstall_is_over_when_its_objects_are_gone_also_across_a_restart() {
    let world = World::start(&["--settle-time=0"]);
    let base = world.installed("base", json!({}));
    let top = world.service("top", json!({"dependency": ["base"], "customvalues": held()}));
    top.ready().delete();
    base.delete();
    top.wait_for_message("Uninstall", "ServiceUninstalling", "waiting until these are gone: ConfigMap top/held");
    world.restart_operator();
    base.pass().wait("Uninstall", "WaitingUninstallDependency");
    assert_eq!(base.history(), [(1, "deployed".into())]);
    let_go(&top);
    top.gone();
    base.gone();
    assert_eq!(top.revision() + base.revision(), 0);
}

#[test]
fn the_policies_delete_and_orphan_do_not_wait_for_objects() {
    for policy in ["Delete", "Orphan"] {
        let service = World::shared().installed(&format!("impatient-{}", policy.to_lowercase()), held());
        service.delete().wait_for_message("Uninstall", "ServiceUninstalling", "held");
        service.annotate("deletion-policy", policy).gone();
        assert_eq!(service.revision(), 0, "{policy}");
    }
}

#[test]
fn a_service_that_is_wanted_again_while_its_objects_go_gets_them_back() {
    let service = World::shared().installed("second-thoughts", held());
    service.set(json!({"mode": "absent"})).wait_for_message("Uninstall", "ServiceUninstalling", "held");
    service.set(json!({"mode": "auto"})).wait("Install", "Installed");
    let_go(&service);
    until("the last object is back", || service.world.api.uid("ConfigMap", &service.at("held")).is_some());
    assert_eq!(service.ready().history(), [(1, "deployed".into())]);
}

#[test]
fn an_uninstall_that_a_hook_refused_is_called_off_without_loss() {
    let world = World::shared();
    let service = world.installed("called-off", json!({"objects": [claim("data")], "hooks": {"pre-delete": "broken"}}));
    let uids = || [world.api.uid("ConfigMap", &service.own()), world.api.uid(CLAIM, &service.at("data"))];
    let before = uids();
    service.set(json!({"mode": "absent"})).wait("Uninstall", "ErrorRemoveService");
    service.set(json!({"mode": "auto", "extraargs": {"no-hooks": "true"}})).ready();
    assert_eq!(uids(), before);

    // An uninstall that is asked for does delete the claim.
    service.delete().gone();
    assert_eq!(uids(), [None, None]);
}

#[test]
fn an_uninstall_keeps_what_would_take_along_what_has_to_stay_or_is_marked_by_hand() {
    // Whether a CRD may go depends on the charts of all other services.
    let world = World::start(&["--settle-time=0"]);
    let namespaces = ["host-of-object", "host-of-release", "host-of-claim", "host-of-nothing"];
    let mut objects = vec![crd("Tenant", "v1", json!({})), crd("Vacancy", "v1", json!({})), claim("marked")];
    objects.extend(namespaces.map(namespace));
    let mut kept = with_metadata(claim("kept"), "namespace", json!("host-of-claim"));
    kept["metadata"]["annotations"]["helm.sh/resource-policy"] = json!("keep");
    objects.push(kept);
    let service = world.installed("landlord", json!({"objects": objects}));
    service.set(json!({"version": "1.1.0"})).ready_at(2);
    world.api.list("Tenant", "", "");
    let tenant = json!({"apiVersion": "example.test/v1", "kind": "Tenant", "metadata": {"name": "one"}});
    let guest = with_metadata(config_map("guest", json!({})), "namespace", json!("host-of-object"));
    install_by_hand(&world.handle("host-of-release"), &json!({"objects": [tenant, guest]}), &[]);
    world.api.patch(
        CLAIM,
        "landlord/marked",
        json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}),
    );

    service.delete().gone();
    assert_eq!(namespaces.map(|name| world.api.uid("Namespace", name).is_some()), [true, true, true, false]);
    assert_eq!(
        ["tenants", "vacancys"].map(|it| world.api.uid(CRD, &format!("{it}.example.test")).is_some()),
        [true, false]
    );
    assert!(world.api.uid(CLAIM, "landlord/marked").is_some());
    service.told("ObjectKept", "Tenant host-of-release/one of release host-of-release would go with it");
}

#[test]
fn a_namespace_stays_for_an_object_whose_kind_is_not_in_the_preferred_version_of_its_group() {
    let world = World::shared();
    for (kind, version) in [("Veteran", "v1"), ("Novice", "v1alpha3")] {
        world.api.apply(&crd(kind, version, json!({})));
        world.api.list(kind, "", "");
    }
    let service = world.installed("mentor", json!({"objects": [namespace("host-of-novice")]}));
    let metadata = json!({"name": "one", "namespace": "host-of-novice"});
    let novice = json!({"apiVersion": "example.test/v1alpha3", "kind": "Novice", "metadata": metadata});
    install_by_hand(&world.handle("pupil"), &json!({"objects": [novice]}), &[]);

    service.delete().gone();
    assert!(world.api.find("Novice", "host-of-novice/one").is_some());
    service.told("ObjectKept", "Novice host-of-novice/one of release pupil would go with it");
}

#[test]
fn the_history_that_somebody_else_has_kept_is_left_alone() {
    let service = World::shared().handle("kept-history");
    install_by_hand(&service, &json!({}), &[]);
    run(&mut service.helm("uninstall", &["--keep-history"]), "").ok();
    service.world.service("kept-history", json!({"mode": "absent"})).wait("Uninstall", "Uninstalled");
    assert_eq!(service.history(), [(1, "uninstalled".into())]);
}

#[test]
fn deleting_the_crd_of_the_services_uninstalls_nothing() {
    let world = World::start(&[]);
    let service = world.installed("survivor", json!({}));
    world.api.delete(CRD, "shturvalserviceconfigs.ops.shturval.tech");
    world.api.wait_until_gone(CRD, "shturvalserviceconfigs.ops.shturval.tech");
    assert_eq!(service.history(), [(1, "deployed".into())]);
}

#[test]
fn a_critical_service_whose_deletion_is_refused_is_still_looked_after_and_satisfies_its_dependents() {
    let world = World::shared();
    let base = world.service("refused", json!({"iscritical": true, "customvalues": {"replicas": 1}}));
    base.ready().delete().wait("Uninstall", "ServiceIsCritical");
    world.api.delete("ConfigMap", &base.own());
    base.event("DriftRepaired");
    let top = world.service("refused-top", json!({"dependency": ["refused"]}));
    top.ready();

    let pod = base.at(text(&world.api.list("Pod", "refused", "")[0]["metadata"]["name"]));
    world.api.patch("Pod", &pod, json!({"metadata": {"annotations": {"outcome": "broken"}}}));
    base.wait("Healthy", "ErrorServiceNotHealthy");
    top.set(json!({"version": "1.1.0"})).wait("Install", "WaitingInstallDependency");
    top.delete().gone();
    base.set(json!({"iscritical": false})).gone();
}
