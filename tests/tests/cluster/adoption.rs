//! Namespaces and CRDs that a chart renders, and that are there before it does.

use crate::*;

fn with_fields(kind: &str, fields: &[&str]) -> Value {
    crd(kind, "v1", fields.iter().map(|field| (*field, json!({"type": "string"}))).collect())
}

fn live(kind: &str) -> Value {
    World::shared().api.get(CRD, &format!("{}s.example.test", kind.to_lowercase()))
}

fn has_field(kind: &str, field: &str) -> bool {
    live(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"][field]
        .is_object()
}

/// Version 1.0.0 has the CRD in `crds/`, and 2.0.0 has it among its templates, with one more field.
fn moving(kind: &str) -> [Chart; 2] {
    [
        Chart::app("1.0.0").file("crds/crd.yaml", with_fields(kind, &["a"]).to_string()),
        Chart::app("2.0.0").file("templates/crd.yaml", with_fields(kind, &["a", "b"]).to_string()),
    ]
}

#[test]
fn a_chart_renders_its_own_namespace_but_takes_no_other() {
    let world = World::shared();
    let labelled = with_metadata(namespace("renders-home"), "labels", json!({"team": "a"}));
    let service = world.installed("renders-home", json!({"objects": [labelled]}));
    service.told("ObjectAdopted", "Namespace renders-home");
    assert_eq!(
        (&world.api.get("Namespace", "renders-home")["metadata"]["labels"]["team"], service.revision()),
        (&json!("a"), 1)
    );

    let lodger = json!({"namespace": "renders-home", "customvalues": {"objects": [labelled]}});
    world.service("lodger", lodger).wait_for_message("Install", "ErrorInstallService", "release renders-home owns it");
    world.handle("lodger").delete().gone();
    world.namespace("somebodys");
    service.set_values(json!({"objects": [namespace("somebodys")]}));
    service.wait_for_message("Install", "ErrorUpdateService", "Namespace somebodys exists");
    service.delete().gone();
    assert!(world.api.uid("Namespace", "renders-home").is_some());
}

#[test]
fn a_crd_moves_into_the_templates_whoever_has_installed_it() {
    let world = World::shared();
    for (name, kind, is_by_hand) in [("migrant", "Migrant", false), ("shifter", "Shifter", true)] {
        let _server = publish(name, moving(kind));
        if is_by_hand {
            let service = world.handle(name);
            run(&mut service.helm("install", &[&archive(&service, &moving(kind)[0]), "--create-namespace"]), "").ok();
        }
        let service = world.service(name, json!({"reponame": name}));
        service.ready();
        let (uid, planned) =
            (live(kind)["metadata"]["uid"].take(), plan(&service, json!({"reponame": name, "version": "2.0.0"})));
        assert_eq!((&planned["action"], &planned["error"]), (&json!("upgrade"), &Value::Null), "{planned}");
        service.set(json!({"version": "2.0.0"})).ready_at(2).told("ObjectAdopted", "CustomResourceDefinition");
        assert!(has_field(kind, "b") && live(kind)["metadata"]["uid"] == uid);
    }
}

#[test]
fn a_crd_that_has_moved_outlives_the_uninstall_since_others_may_need_it() {
    let (world, _server) = (World::shared(), publish("roamers", moving("Roamer")));
    let mover = world.service("roamer", json!({"reponame": "roamers"}));
    mover.ready().set(json!({"version": "2.0.0"})).ready_at(2).delete().gone();
    assert!(world.api.uid(CRD, "roamers.example.test").is_some());
}

#[test]
fn somebody_elses_crd_is_not_taken_over() {
    let world = World::shared();
    world.api.apply(&with_fields("Foreigner", &["a"]));
    let service = world.service("foreigner", json!({"customvalues": {"objects": [with_fields("Foreigner", &["a"])]}}));
    service.wait_for_message("Install", "ErrorInstallService", "take-ownership");
    service.delete().gone();
    assert_eq!(live("Foreigner")["metadata"]["annotations"], Value::Null);
}

#[test]
fn a_crd_that_a_release_has_left_behind_is_updated_from_crds_and_from_templates() {
    let world = World::shared();
    for (name, kind, folder) in [("heir", "Heir", "crds"), ("heiress", "Heiress", "templates")] {
        let kept = with_metadata(with_fields(kind, &["a"]), "annotations", json!({"helm.sh/resource-policy": "keep"}));
        world.installed(&format!("{name}-before"), json!({"objects": [kept]})).delete().gone();
        let newer = with_fields(kind, &["a", "b"]).to_string();
        let _server = publish(name, [Chart::app("1.0.0").file(&format!("{folder}/crd.yaml"), newer)]);
        world.service(name, json!({"reponame": name})).ready();
        assert!(has_field(kind, "b"), "{folder}");
    }
}

#[test]
fn what_was_adopted_outlives_a_rollback_and_an_uninstall_by_hand() {
    let world = World::shared();
    let [old, new] = moving("Stayer");
    let _server = publish("stayer", [old, new.file("templates/namespace.yaml", namespace("stayer").to_string())]);
    let service = world.service("stayer", json!({"reponame": "stayer"}));
    service.ready().set(json!({"version": "2.0.0"})).ready_at(2);
    let planned = plan(&service, json!({"reponame": "stayer", "version": "2.0.0", "customvalues": {"greeting": "b"}}));
    assert_eq!(items(&planned["objects"]).len(), 1, "{planned}");
    let by_hand = |verb: &str, arguments: &[&str]| {
        service.set(json!({"mode": "manual"})).wait("Ready", "Manual");
        run(&mut service.helm(verb, arguments), "").ok();
        for object in [live("Stayer"), world.api.get("Namespace", "stayer")] {
            assert_eq!(object["metadata"]["deletionTimestamp"], Value::Null, "{verb}");
        }
    };
    by_hand("rollback", &["1"]);
    service.set(json!({"mode": "auto"})).ready_at(4).pass().wait("Sync", "InSync");
    by_hand("uninstall", &[]);
}

#[test]
fn a_crd_is_not_taken_from_a_release_that_is_stored_elsewhere_nor_narrowed_once_that_is_gone() {
    let world = World::shared();
    world.namespace("far-storage");
    let owner = json!({"meta.helm.sh/release-name": "far", "meta.helm.sh/release-namespace": "far-target"});
    world.api.apply(&with_metadata(with_fields("Remote", &["a", "b"]), "annotations", owner));
    // As Flux stores a release that has a target namespace.
    let labels = json!({"owner": "helm", "name": "far", "status": "deployed", "version": "1"});
    let metadata = json!({"name": "sh.helm.release.v1.far.v1", "namespace": "far-storage", "labels": labels});
    world.api.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}));

    let service = world.service("remote", json!({"customvalues": {"objects": [with_fields("Remote", &["a"])]}}));
    service.wait_for_message("Install", "ErrorInstallService", "release far owns it");
    world.api.delete("Secret", "far-storage/sh.helm.release.v1.far.v1");
    service.wait_for_message("Install", "ErrorInstallService", "it would drop");
    assert!(has_field("Remote", "b"));
    service.delete().gone();
}
