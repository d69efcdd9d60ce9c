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
    for (name, kind, is_by_hand) in [("mover", "Mover", false), ("shifter", "Shifter", true)] {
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
fn a_crd_that_has_moved_outlives_the_uninstall_while_another_service_needs_it() {
    let (world, _server) = (World::shared(), publish("roamers", moving("Roamer")));
    let [mover, other] = ["roamer", "roamer-other"].map(|name| world.service(name, json!({"reponame": "roamers"})));
    other.ready();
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
