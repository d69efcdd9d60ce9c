//! A stored manifest with a kind, or a version of one, that the cluster no longer serves.

use crate::*;

fn object(kind: &str, version: &str, name: &str) -> Value {
    json!({"apiVersion": format!("example.test/{version}"), "kind": kind, "metadata": {"name": name}})
}

fn define(crd: &Value, served: &str) {
    let world = World::shared();
    world.api.apply(crd);
    let path = format!("/apis/example.test/{served}/{}", text(&crd["spec"]["names"]["plural"]));
    eventually("the kind is served", || world.api.read(&path));
}

#[test]
fn a_kind_that_is_gone_holds_up_neither_the_upgrade_that_drops_it_nor_its_plan() {
    let world = World::shared();
    define(&crd("Fossil", "v1", json!({})), "v1");
    let service = world.installed("fossils", json!({"objects": [object("Fossil", "v1", "one")]}));
    let manifest = || run(&mut service.helm("get manifest", &["--revision=1"]), "").ok();
    let stored = manifest();
    world.api.delete(CRD, "fossils.example.test");
    world.api.wait_until_gone(CRD, "fossils.example.test");

    let planned = plan(&service, json!({}));
    assert_eq!((&planned["action"], &planned["error"]), (&json!("upgrade"), &Value::Null), "{planned}");
    service.set_values(json!({})).ready_at(2);
    assert_eq!(manifest(), stored);
}

#[test]
fn objects_of_a_version_that_is_gone_are_upgraded_or_removed_through_another() {
    let world = World::shared();
    let serving = |old: bool| {
        let mut both = crd("Remnant", "v1", json!({}));
        let beta =
            with(both["spec"]["versions"][0].clone(), json!({"name": "v1beta7", "served": old, "storage": false}));
        both["spec"]["versions"].as_array_mut().unwrap().push(beta);
        both
    };
    define(&serving(true), "v1beta7");
    let old = json!({"objects": [object("Remnant", "v1beta7", "stays"), object("Remnant", "v1beta7", "goes")]});
    let [upgraded, removed] = ["remnants", "remnants-removed"].map(|name| world.installed(name, old.clone()));
    let find = |service: &Handle, name: &str| {
        world.api.read(&format!("/apis/example.test/v1/namespaces/{}/remnants/{name}", service.name)).ok()
    };
    let uid = find(&upgraded, "stays").unwrap()["metadata"]["uid"].take();
    define(&serving(false), "v1");
    until("the old version is gone", || world.api.read("/apis/example.test/v1beta7").is_err());

    upgraded.set_values(json!({"objects": [object("Remnant", "v1", "stays")]})).ready_at(2);
    assert_eq!((&find(&upgraded, "stays").unwrap()["metadata"]["uid"], find(&upgraded, "goes")), (&uid, None));
    removed.delete().gone();
    assert_eq!(find(&removed, "stays"), None);
}

#[test]
fn a_rollback_does_not_empty_an_object_whose_old_version_had_other_fields() {
    let world = World::shared();
    let serving = |old: bool| {
        let mut both = crd("Heirloom", "v1", json!({"size": {"type": "string"}}));
        let beta = crd("Heirloom", "v1beta6", json!({"bulk": {"type": "string"}}))["spec"]["versions"][0].take();
        both["spec"]["versions"].as_array_mut().unwrap().push(with(beta, json!({"served": old, "storage": false})));
        both
    };
    let values = |version, spec| json!({"objects": [with(object("Heirloom", version, "one"), json!({"spec": spec}))]});
    define(&serving(true), "v1beta6");
    let service = world.installed("heirlooms", values("v1beta6", json!({"bulk": "1"})));
    service.annotate("drift", "ignore").wait("Sync", "DriftIgnored");
    define(&serving(false), "v1");
    until("the old version is gone", || world.api.read("/apis/example.test/v1beta6").is_err());

    let failing = with(values("v1", json!({"size": "1"})), json!({"hooks": {"post-upgrade": "broken"}}));
    service.set(json!({"customvalues": failing, "extraargs": {"atomic": "true"}}));
    service.wait_for_message("Install", "ErrorUpdateService", "undoing it failed too");
    let live = world.api.read("/apis/example.test/v1/namespaces/heirlooms/heirlooms/one").ok().unwrap();
    assert_eq!(live["spec"], json!({"size": "1"}));
    service.delete().gone();
}
