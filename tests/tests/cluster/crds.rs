//! The `crds/` folder of a chart.

use crate::*;

/// A CRD whose spec has one text field for each letter.
fn lettered(kind: &str, letters: &str) -> Value {
    crd(kind, "v1", letters.chars().map(|letter| (letter.to_string(), json!({"type": "string"}))).collect())
}

fn live(kind: &str) -> Value {
    World::shared().api.get(CRD, &format!("{}s.example.test", kind.to_lowercase()))
}

fn letters(kind: &str) -> String {
    let schema = &live(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    schema["properties"]["spec"]["properties"].as_object().unwrap().keys().cloned().collect()
}

fn bringing(version: &str, crd: &Value) -> Chart {
    Chart::app(version).file("crds/crd.yaml", crd.to_string())
}

#[test]
fn crds_are_upgraded_first_unless_that_would_do_harm() {
    let world = World::shared();
    let chart = |version, crd: Value| Chart::app(version).file("crds/widget.yaml", crd.to_string());
    let (size, both) =
        (json!({"size": {"type": "integer"}}), json!({"size": {"type": "integer"}, "colour": {"type": "string"}}));
    let server = Repository::of([
        chart("1.0.0", crd("Widget", "v1", size)),
        chart("2.0.0", crd("Widget", "v1", both.clone())),
        chart("3.0.0", crd("Widget", "v2", both)),
    ])
    .serve();
    world.add_repository("widgets", json!({"url": server.url}));
    let widget = |spec: Value| json!({"objects": [{"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": "one"}, "spec": spec}]});
    let service = world.service("widgets", json!({"reponame": "widgets", "customvalues": widget(json!({"size": 1}))}));
    service.ready().set(json!({"version": "2.0.0", "customvalues": widget(json!({"colour": "red"}))})).ready();
    assert_eq!(world.api.get("Widget", "widgets/one")["spec"]["colour"], "red");
    assert_contains(&service.set(json!({"version": "3.0.0"})).ready().event("ObjectKept"), "keeps version v1");
    service.delete().gone();
    assert_eq!(world.api.get("CustomResourceDefinition", "widgets.example.test")["spec"]["versions"][1]["name"], "v1");
}

#[test]
fn a_crd_that_another_release_owns_is_skipped_and_outlives_that_release() {
    let world = World::shared();
    let owner =
        world.installed("gadget-owner", json!({"objects": [crd("Gadget", "v1", json!({"own": {"type": "string"}}))]}));
    let server =
        Repository::of([Chart::app("1.0.0").file("crds/gadget.yaml", crd("Gadget", "v1", json!({})).to_string())])
            .serve();
    world.add_repository("gadgets", json!({"url": server.url}));
    assert_contains(
        &world.service("gadget-user", json!({"reponame": "gadgets"})).ready().event("CrdSkipped"),
        "release gadget-owner owns it",
    );
    owner.delete().gone();
    owner.told("ObjectKept", "the chart of service gadget-user has it in crds/");
    assert_contains(&world.api.get("CustomResourceDefinition", "gadgets.example.test").to_string(), "\"own\"");
}

#[test]
fn a_crd_that_moves_to_the_crds_folder_and_back_keeps_its_objects() {
    let (world, crd) = (World::shared(), lettered("Mover", "a"));
    let templated = with_metadata(crd.clone(), "annotations", json!({"helm.sh/resource-policy": "keep"}));
    let first = Chart::app("1.0.0").file("templates/crd.yaml", templated.to_string());
    let unmarked = Chart::app("1.1.0").file("templates/crd.yaml", crd.to_string());
    let _server = publish("crd-mover", [first, unmarked, bringing("2.0.0", &crd)]);
    let service = world.service("crd-mover", json!({"reponame": "crd-mover"}));
    service.ready();
    world.api.apply(&yaml("{apiVersion: example.test/v1, kind: Mover, metadata: {namespace: default, name: mine}}"));
    let uids =
        || [world.api.uid(CRD, "movers.example.test"), world.api.uid("Mover", "default/mine")].map(Option::unwrap);
    let before = uids();
    for (revision, version) in [(2, "2.0.0"), (3, "1.0.0")] {
        service.set(json!({"version": version})).ready_at(revision);
        assert_eq!(uids(), before);
    }
    // The chart has not dropped it, so not even this lets it go.
    service
        .annotate("prune", "all")
        .set(json!({"version": "1.1.0"}))
        .ready_at(4)
        .set(json!({"version": "2.0.0"}))
        .ready_at(5);
    assert_eq!(uids(), before);
}

#[test]
fn crds_are_applied_for_a_new_version_or_a_new_set_or_when_one_is_missing() {
    let world = World::shared();
    let chart = |version: &str| {
        let metadata = format!(
            "{{apiVersion: v2, name: app, version: {version}, dependencies: [{{name: more, version: 1.0.0, condition: extra}}]}}"
        );
        bringing(version, &lettered("Timer", "a"))
            .file("Chart.yaml", metadata)
            .file("charts/more/Chart.yaml", "{apiVersion: v2, name: more, version: 1.0.0}")
            .file("charts/more/crds/crd.yaml", lettered("Extra", "az").to_string())
    };
    let _server = publish("crd-timing", ["1.0.0", "1.1.0"].map(chart));
    let service = world.service("crd-timing", json!({"reponame": "crd-timing", "customvalues": {"extra": false}}));
    service.ready();
    world.api.patch(CRD, "timers.example.test", json!({"spec": lettered("Timer", "ab")["spec"]}));
    world.api.apply(&lettered("Extra", "z"));
    service.set(json!({"customvalues": {"greeting": "hi"}})).ready_at(2);
    assert_eq!(["Timer", "Extra"].map(letters), ["ab", "z"]);
    service.set(json!({"customvalues": {"extra": true}})).ready_at(3);
    assert_eq!(["Timer", "Extra"].map(letters), ["ab", "az"]);
    service.set(json!({"version": "1.1.0"})).ready_at(4);
    assert_eq!(letters("Timer"), "a");

    world.api.delete(CRD, "extras.example.test");
    world.api.wait_until_gone(CRD, "extras.example.test");
    service.set(json!({"customvalues": {"greeting": "hello"}})).ready_at(5);
    assert_eq!(letters("Extra"), "az");
    // Without its repository, it would keep the CRDs of other tests.
    service.delete().gone();
}

#[test]
fn an_older_chart_does_not_shrink_the_crd_of_a_service_that_exists() {
    let (world, small) = (World::shared(), lettered("Pair", "a"));
    let charts = ["1.0.0", "1.1.0", "1.2.0"].map(|version| bringing(version, &small));
    let _server = publish("crd-pairs", charts.into_iter().chain([bringing("2.0.0", &lettered("Pair", "ab"))]));
    let [older, newer] = [("crd-older", "1.0.0"), ("crd-newer", "2.0.0")].map(|(name, version)| {
        let service = world.service(name, json!({"reponame": "crd-pairs", "version": version}));
        service.ready();
        service
    });
    let loss = "would drop property v1.spec.b, which service crd-newer has applied";
    assert_contains(&plan(&older, json!({"reponame": "crd-pairs", "version": "1.1.0"}))["notes"].to_string(), loss);
    older.set(json!({"version": "1.1.0"})).ready_at(2).told("CrdSkipped", loss);
    assert_eq!(letters("Pair"), "ab");
    // A service that has come and gone in between does not end the protection.
    world.service("crd-newest", json!({"reponame": "crd-pairs", "version": "2.0.0"})).ready().delete().gone();
    older.set(json!({"version": "1.0.0"})).ready_at(3);
    assert_eq!(letters("Pair"), "ab");
    newer.delete().gone();
    older.set(json!({"version": "1.2.0"})).ready_at(4);
    assert_eq!(letters("Pair"), "a");
}

#[test]
fn a_crd_that_names_no_service_shrinks_only_if_it_is_the_deployed_charts() {
    let world = World::shared();
    let versions = [("1.0.0", "abc"), ("2.0.0", "ab"), ("3.0.0", "a")];
    let _server =
        publish("crd-unnamed", versions.map(|(version, letters)| bringing(version, &lettered("Stray", letters))));
    let service = world.service("crd-unnamed", json!({"reponame": "crd-unnamed"}));
    service.ready();
    for (revision, found, version, expected) in [(2, "abc", "2.0.0", "ab"), (3, "abz", "3.0.0", "abz")] {
        let patch = json!({"metadata": {"annotations": null}, "spec": lettered("Stray", found)["spec"]});
        world.api.patch(CRD, "strays.example.test", patch);
        service.set(json!({"version": version})).ready_at(revision);
        assert_eq!(letters("Stray"), expected);
    }
    service.told("CrdSkipped", "annotate it ops.shturval.tech/applied-by=crd-unnamed");
}

#[test]
fn an_injected_ca_bundle_stays() {
    let world = World::shared();
    let converted = |letters, bundle: &str| {
        let client = json!({"url": "https://127.0.0.1:1/", "caBundle": bundle});
        let mut crd = lettered("Bundle", letters);
        crd["spec"]["conversion"] =
            json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
        crd
    };
    let [placeholder, injected] = [(); 2].map(|()| base64(Authority::default().pem()));
    let versions = [("1.0.0", "a", ""), ("2.0.0", "ab", &placeholder), ("3.0.0", "abc", "Cg==")];
    let _server = publish(
        "crd-bundle",
        versions.map(|(version, letters, bundle)| bringing(version, &converted(letters, bundle))),
    );
    let service = world.service("crd-bundle", json!({"reponame": "crd-bundle"}));
    service.ready();
    let pointer = "/spec/conversion/webhook/clientConfig/caBundle";
    world.api.patch(CRD, "bundles.example.test", json!([{"op": "add", "path": pointer, "value": injected}]));
    for (revision, (version, expected, _)) in (2..).zip(&versions[1..]) {
        service.set(json!({"version": version})).ready_at(revision);
        assert_eq!(
            (letters("Bundle"), live("Bundle").pointer(pointer)),
            (expected.to_string(), Some(&json!(injected)))
        );
    }
}

#[test]
fn a_crd_loses_a_property_only_once_the_upgrade_has_succeeded() {
    let versions = [("1.0.0", "ab"), ("2.0.0", "ac")];
    let _server =
        publish("crd-failing", versions.map(|(version, letters)| bringing(version, &lettered("Shrinker", letters))));
    let service = World::shared().service("crd-failing", json!({"reponame": "crd-failing"}));
    service.ready().set(json!({"version": "2.0.0", "customvalues": {"raw": "{{ fail \"no\" }}"}}));
    service.wait("Install", "ErrorUpdateService");
    assert_eq!(letters("Shrinker"), "ab");
    service.set_values(failing(json!({}))).wait_for_message("Install", "ErrorUpdateService", "post-upgrade");
    assert_eq!(letters("Shrinker"), "abc");
    service.set_values(json!({})).ready();
    assert_eq!(letters("Shrinker"), "ac");
}
