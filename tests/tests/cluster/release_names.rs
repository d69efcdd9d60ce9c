//! The annotation `release-name`, and two services that name one release.

use crate::*;

const ANNOTATION: &str = "ops.shturval.tech/release-name";

/// A service for the release `release` in the namespace of the same name.
fn naming<'a>(world: &'a World, name: &str, release: &str, spec: Value) -> Handle<'a> {
    let manifest = World::service_manifest(name, with(json!({"namespace": release}), spec));
    world.api.apply(&with_metadata(manifest, "annotations", json!({ANNOTATION: release})));
    world.handle(name)
}

#[test]
fn a_release_of_another_name_is_installed_followed_and_removed_and_keeps_that_name() {
    let world = World::shared();
    let (release, crd) = (world.handle("named-release"), crd("Named", "v1", json!({})));
    let values = json!({"customvalues": {"objects": [config_map("extra", json!({})), crd]}});
    let service = naming(world, "named-service", &release.name, values);
    service.ready_at(1);
    assert_eq!((release.revision(), service.revision()), (1, 0));

    run(&mut release.helm("upgrade", &[&archive(&release, &Chart::app("1.1.0")), "--reuse-values"]), "").ok();
    service.ready_at(3).annotate("release-name", "another");
    assert_contains(&service.wait("Install", "ReleaseNameChangeRefused"), "called named-release");
    service.annotate("release-name", "named-release").ready().set_values(json!({})).ready_at(4);
    world.api.wait_until_gone("ConfigMap", &release.at("extra"));

    service.annotate("release-name", "another").delete().gone();
    assert_eq!((release.revision(), world.api.find("ConfigMap", &release.own())), (0, None));
}

#[test]
fn the_later_of_two_services_touches_nothing_until_the_first_lets_go() {
    let world = World::start(&["--settle-time=0"]);
    // It is the older object, but names the release later.
    let later = world.service("a-later", json!({"mode": "absent", "namespace": "shop"}));
    later.wait("Ready", "Absent");
    let first = world.installed("shop", json!({}));
    later.annotate("release-name", "shop");
    assert_contains(&later.wait("Ready", "ReleaseConflict"), "belongs to service shop");

    let deleted = naming(&world, "deleted", "shop", json!({"mode": "manual"}));
    deleted.wait("Ready", "ReleaseConflict");
    world.restart_operator();
    later.set(json!({"mode": "auto", "version": "1.1.0"})).wait("Ready", "ReleaseConflict");
    deleted.delete().gone();
    assert_eq!(first.pass().ready().history(), [(1, "deployed".into())]);

    let uid = world.api.uid("ConfigMap", "shop/shop");
    first.delete().gone();
    later.ready_at(2);
    assert_eq!(world.api.uid("ConfigMap", "shop/shop"), uid);
}

#[test]
fn a_crd_stays_for_a_service_that_has_adopted_a_release_with_it() {
    let world = World::shared();
    let [own, inner, disabled] = ["Inherited", "Nested", "Unwanted"].map(|kind| crd(kind, "v1", json!({})));
    let owner = world.installed("crd-giver", json!({"objects": [own, inner, disabled]}));
    let metadata = "{apiVersion: v2, name: app, version: 1.0.0, dependencies: \
        [{name: inner, version: 1.0.0}, {name: spare, version: 1.0.0, condition: spared}]}";
    let chart = Chart::app("1.0.0")
        .file("Chart.yaml", metadata)
        .file("crds/a.yaml", own.to_string())
        .file("charts/inner/Chart.yaml", "{apiVersion: v2, name: inner, version: 1.0.0}")
        .file("charts/inner/crds/a.yaml", inner.to_string())
        .file("charts/spare/Chart.yaml", "{apiVersion: v2, name: spare, version: 1.0.0}")
        .file("charts/spare/crds/a.yaml", disabled.to_string());
    let release = world.handle("crd-heir");
    let arguments = [&archive(&release, &chart), "--create-namespace", "--skip-crds", "--set=spared=false"];
    run(&mut release.helm("install", &arguments), "").ok();
    let _server = publish("crd-heir", [chart]);
    let spec = json!({"reponame": "crd-heir", "customvalues": {"spared": false}});
    let heir = naming(world, "crd-heir-service", "crd-heir", spec);
    heir.ready_at(1);

    owner.delete().gone();
    let stays = |name| world.api.find(CRD, name).is_some_and(|crd| crd["metadata"]["deletionTimestamp"].is_null());
    let names = ["inheriteds.example.test", "nesteds.example.test", "unwanteds.example.test"];
    assert_eq!(names.map(stays), [true, true, false]);
    // Without its repository, it would keep the CRDs of other tests.
    heir.delete().gone();
}

#[test]
fn an_invalid_name_leaves_the_release_of_the_services_own_name_alone() {
    let release = World::shared().handle("misnamed");
    install_by_hand(&release, &json!({}), &[]);
    let manifest = World::service_manifest("misnamed", json!({"mode": "absent"}));
    release.world.api.apply(&with_metadata(manifest, "annotations", json!({ANNOTATION: "Mis_named"})));
    assert_contains(&release.wait("Ready", "ErrConvertParams"), "release-name");
    release.delete().gone();
    assert_eq!(release.history(), [(1, "deployed".into())]);
}
