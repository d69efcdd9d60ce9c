//! No change does what going back could not undo: it leaves the step out, or waits for an approval.

use crate::*;

const WAITS: &str = "ApprovalRequired";

fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

fn held(service: &Handle, name: &str) -> Value {
    service.world.api.get("Secret", &service.at(name))["data"].take()
}

fn kept(service: &Handle) -> Vec<String> {
    items(&service.status()["keptObjects"]).iter().map(|object| text(&object["name"]).into()).collect()
}

fn lettered(kind: &str, letters: &str) -> Value {
    crd(kind, "v1", letters.chars().map(|letter| (letter.to_string(), json!({"type": "string"}))).collect())
}

fn custom(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.test/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn stateful_set(replicas: u8) -> Value {
    let mut set = deployment(json!({"replicas": replicas}), json!({}));
    set["kind"] = "StatefulSet".into();
    set["metadata"]["annotations"] = json!({"ops.shturval.tech/health": "ignore"});
    set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete"});
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim("")["spec"]}]);
    json!({"objects": [set]})
}

#[test]
fn a_crd_keeps_the_properties_that_are_in_use_through_upgrades_and_repairs() {
    let world = World::shared();
    let labelled =
        |letters| json!({"objects": [with_metadata(lettered("Sprocket", letters), "labels", json!({"a": "b"}))]});
    let service = world.installed("sprockets", labelled("abc"));
    world.api.apply(&with_metadata(custom("Sprocket", "mine", json!({"b": "2"})), "namespace", json!("sprockets")));
    service.set_values(labelled("ad")).ready_at(2).told("ObjectKept", "keeps property v1.spec.b, which stored");

    world.api.patch(CRD, "sprockets.example.test", json!({"metadata": {"labels": {"a": "edited"}}}));
    world.api.wait(CRD, "sprockets.example.test", "/metadata/labels/a", "b");
    let properties = || {
        let schema = &world.api.get(CRD, "sprockets.example.test")["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        schema["properties"]["spec"]["properties"].as_object().unwrap().keys().cloned().collect::<String>()
    };
    assert_eq!(properties(), "abd");
    service.annotate("prune", "all").set_values(labelled("a")).ready_at(3);
    assert_eq!(properties(), "a");
}

#[test]
fn a_crd_from_the_crds_folder_keeps_them_when_its_version_is_reverted() {
    let chart = |version, letters| Chart::app(version).file("crds/crd.yaml", lettered("Pinion", letters).to_string());
    let _server = publish("pinions", [chart("1.0.0", "a"), chart("2.0.0", "ab")]);
    let service = World::shared().service("pinions", json!({"reponame": "pinions", "version": "2.0.0"}));
    let api = &service.ready().world.api;
    api.apply(&with_metadata(custom("Pinion", "mine", json!({"b": "2"})), "namespace", json!("pinions")));
    service.set(json!({"version": "1.0.0"})).ready_at(2).told("ObjectKept", "keeps property v1.spec.b");
    assert_contains(&api.get(CRD, "pinions.example.test")["spec"].to_string(), "\"b\"");
}

#[test]
fn a_secret_stays_beside_data_is_listed_and_goes_with_prune() {
    let world = World::shared();
    let (key, plain) = (secret("key", json!({"it": "first"})), config_map("plain", json!({})));
    let service = world.installed("keyring", json!({"objects": [key]}));
    service.set_values(json!({})).ready_at(2);
    assert_eq!((world.api.uid("Secret", "keyring/key"), service.events("ObjectKept")), (None, vec![]));

    service.set_values(json!({"objects": [key, claim("data"), claim("logs"), claim("wal"), plain]})).ready_at(3);
    service
        .set_values(json!({}))
        .ready_at(4)
        .told("ObjectKept", "Secret keyring/key is kept, because it may be the key");
    until("all four are listed", || kept(&service).len() == 4);
    world.api.delete(CLAIM, "keyring/logs");
    service.set_values(json!({"objects": [claim("wal")]})).ready_at(5);
    until("what has gone or come back is not", || kept(&service) == ["key", "data"]);

    assert_contains(&world.cli(&["prune", "keyring"], "").ok(), "keyring/data would be deleted");
    world.api.patch("Secret", "keyring/key", json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}));
    let pruned = world.cli(&["prune", "keyring", "--yes"], "");
    assert_contains(&pruned.stdout, "keyring/key stays, because its resource policy says so");
    until("the claim has gone", || kept(&service) == ["key"]);
    assert_eq!((pruned.code, world.api.uid(CLAIM, "keyring/wal").is_some()), (1, true));
}

#[test]
fn a_key_that_somebody_has_filled_outlasts_every_kind_of_write() {
    let world = World::shared();
    let hook = chart_hook(secret("hooked", json!({"it": ""})), "pre-install,pre-upgrade");
    let values = |data| json!({"objects": [secret("ca", data), hook]});
    let service = world.installed("filled-in", values(json!({"it": "", "own": "1"})));
    for name in ["ca", "hooked"] {
        world.api.patch("Secret", &service.at(name), json!({"stringData": {"it": "filled"}}));
    }
    let filled = held(&service, "ca")["it"].take();
    let changes = [
        (json!({}), json!({"it": "", "own": "2"})),
        (json!({"server-side": "false"}), json!({"own": "3"})),
        (json!({"force": "true"}), json!({"own": "4"})),
    ];
    for (revision, (extra, data)) in (2..).zip(changes) {
        service.set(json!({"extraargs": extra, "customvalues": values(data)})).ready_at(revision);
        assert_eq!([&held(&service, "ca")["it"], &held(&service, "hooked")["it"]], [&filled; 2], "{extra}");
    }
    service.set_values(values(json!({"it": "other"}))).wait_for_message("Install", WAITS, "filled-in/ca holds in it");
    service.set_values(json!({})).ready_at(5).told("ObjectKept", "no revision has what its key it holds");
}

#[test]
fn a_takeover_replaces_a_live_secret_only_once_that_is_approved() {
    let world = World::shared();
    world.namespace("taker");
    world.handle("taker").secret("key", json!({"same": "a", "password": "live"}));
    let objects = json!({"objects": [secret("key", json!({"same": "a", "password": "rendered"}))]});
    let service = world.service("taker", json!({"extraargs": {"take-ownership": "true"}, "customvalues": objects}));
    service.wait_for_message("Install", WAITS, "Secret taker/key holds in password, which");
    assert_eq!((service.revision(), text(&held(&service, "key")["password"])), (0, "bGl2ZQ=="));
    assert_contains(&world.cli(&["approve", "taker"], "").ok(), "Secret taker/key: taken over");
    assert_eq!(text(&held(service.ready(), "key")["password"]), "cmVuZGVyZWQ=");
    assert_contains(&world.cli(&["approve", "taker"], "").stderr, "waits for no approval");
}

#[test]
fn fewer_replicas_that_delete_claims_need_an_approval_each_time() {
    let world = World::shared();
    let service = world.installed("shrinker", stateful_set(3));
    let planned = plan(&service, json!({"customvalues": stateful_set(2)}));
    let message = service.set_values(stateful_set(2)).wait_for_message("Install", WAITS, "the claims data-web-2");
    assert_eq!((text(&planned["action"]), text(&planned["message"])), ("refuse", &*message));
    world.cli(&["approve", "shrinker"], "").ok();
    service.ready_at(2).set_values(stateful_set(3)).ready_at(3);
    service.set_values(stateful_set(2)).wait("Install", WAITS);

    service.set_values(stateful_set(3)).ready();
    world.api.patch("StatefulSet", "shrinker/web", json!({"spec": {"replicas": 4}}));
    service.wait_for_message("Sync", "DriftDetected", "a repair would scale StatefulSet shrinker/web down");
    service.annotate("rollback-to", "2/test").wait_for_message("Install", WAITS, "data-web-2, data-web-3");
    assert_contains(&world.cli(&["approve", "shrinker"], "").ok(), "shrinker: rollback to 1.0.0");
    world.api.wait("StatefulSet", "shrinker/web", "/spec/replicas", 2);
}

#[test]
fn a_finalizer_or_a_sync_option_keeps_an_object() {
    let world = World::shared();
    world.installed("finalized-kinds", json!({"objects": [lettered("Topic", ""), lettered("Route", "")]}));
    let argos = |name, options| {
        with_metadata(config_map(name, json!({})), "annotations", json!({"argocd.argoproj.io/sync-options": options}))
    };
    let lasting = argos("lasting", "Delete=false");
    let objects = [
        custom("Topic", "a", json!({})),
        custom("Route", "a", json!({})),
        argos("unpruned", "Validate=false, Prune=false"),
    ];
    let service =
        world.installed("finalized", json!({"objects": ([&objects[..], std::slice::from_ref(&lasting)].concat())}));
    for kind in ["Topic", "Route"] {
        world.api.patch(kind, "finalized/a", json!({"metadata": {"finalizers": ["example.test/clean-up"]}}));
    }
    service.set_values(json!({"objects": [lasting]})).ready_at(2).delete().gone();
    let is_going = |kind| world.api.get(kind, "finalized/a")["metadata"]["deletionTimestamp"].is_string();
    assert_eq!((is_going("Topic"), is_going("Route")), (false, true));
    for name in ["unpruned", "lasting"] {
        assert!(world.api.uid("ConfigMap", &service.at(name)).is_some(), "{name}");
    }
}

#[test]
fn a_flag_that_is_not_carried_out_stops_the_next_change_and_nothing_else() {
    let service = World::shared().installed("unverified", json!({}));
    service.set(json!({"extraargs": {"verify": "true"}})).ready().told("ExtraArgIgnored", "verify");
    greet(&service, "hello").wait_for_message("Install", "ErrConvertParams", "verify");
    assert_eq!(service.revision(), 1);
    service.delete().gone();
}

#[test]
fn a_null_that_kubectl_drops_counts_and_makes_no_revision_of_an_adopted_release() {
    let (world, service) = (World::shared(), World::shared().handle("nullified"));
    let apply = |values| {
        let manifest = World::service_manifest("nullified", json!({"customvalues": values}));
        world.kubectl(&["apply", "-f=-"], &manifest.to_string()).ok();
    };
    let stored = || run(&mut service.helm("get values", &["--output=json"]), "").json();
    install_by_hand(&service, &json!({"a": 1}), &[]);
    apply(json!({"a": 1, "first": null}));
    assert_eq!(service.ready().pass().revision(), 1);
    apply(json!({"a": 2, "first": null}));
    service.ready_at(2);
    assert_eq!(stored(), json!({"a": 2, "first": null}));

    apply(json!({"a": 2, "first": null, "deep": {"second": null}}));
    service.ready_at(3);
    let patch = json!({"shturvalServiceConfigName": "nullified", "customvalues": {"-a": null}});
    world.kubectl(&["apply", "-f=-"], &resource("ShturvalServicePatch", "nullified", patch).to_string()).ok();
    service.ready_at(4);
    assert_eq!((stored(), service.pass().revision()), (json!({"first": null, "deep": {"second": null}}), 4));
}

#[test]
fn a_hook_loses_no_more_than_any_other_object() {
    let (world, service) = (World::shared(), World::shared().handle("hooked-data"));
    world.namespace("hooked-data");
    service.secret("key", json!({"password": "live"}));
    let values = |letters| {
        let objects = [lettered("Cog", letters), secret("key", json!({"password": "rendered"}))];
        json!({"objects": objects.map(|object| chart_hook(object, "pre-install,pre-upgrade"))})
    };
    world.service("hooked-data", json!({"customvalues": values("ab")})).wait_for_message(
        "Install",
        WAITS,
        "in password",
    );
    world.cli(&["approve", "hooked-data"], "").ok();
    world.api.await_versions(&lettered("Cog", "ab"));
    world.api.apply(&with_metadata(custom("Cog", "mine", json!({"b": "2"})), "namespace", json!("hooked-data")));
    world.api.patch("Secret", "hooked-data/key", json!({"stringData": {"added": "unseal"}}));
    service.set_values(values("a")).ready_at(2).told("ObjectKept", "keeps property v1.spec.b");
    assert_eq!(held(&service, "key")["added"], "dW5zZWFs");
}

#[test]
fn a_password_that_was_changed_before_the_adoption_is_neither_repaired_nor_reset() {
    let (world, service) = (World::shared(), World::shared().handle("rotated-by-hand"));
    let values = json!({"objects": [secret("key", json!({"password": "initial"}))]});
    install_by_hand(&service, &values, &[]);
    world.api.patch("Secret", &service.at("key"), json!({"stringData": {"password": "rotated"}}));
    // Times are to the second, and an edit in the service's first second is drift.
    let now = || {
        let made = world.kubectl(&["create", "configmap", "clock", "--dry-run=server", "-o=json"], "").json();
        made["metadata"]["creationTimestamp"].clone()
    };
    let edited = now();
    until("the API server's clock has moved on", || now() != edited);
    world.service(&service.name, json!({"customvalues": values}));
    service.told("ObjectKept", "keeps /data/password, which somebody had edited");
    world.api.patch("Secret", &service.at("key"), json!({"metadata": {"labels": {"edited": "again"}}}));
    greet(&service, "upgraded").ready_at(2).wait("Sync", "InSync");
    assert_eq!(held(&service, "key")["password"], "cm90YXRlZA==");
}

#[test]
fn prune_leaves_a_claim_that_the_release_still_mounts() {
    let mut mounting = deployment(json!({}), json!({}));
    mounting["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]);
    let service = World::shared().installed("still-mounted", json!({"objects": [claim("data"), mounting]}));
    service.set_values(json!({"objects": [mounting]})).ready_at(2);
    let pruned = service.world.cli(&["prune", "still-mounted", "--yes"], "").stdout;
    assert_contains(&pruned, "stays, because the release's Deployment web needs it");
}

/// In a world of its own, since that service keeps every CRD from being deleted.
#[test]
fn a_crd_stays_if_the_subcharts_of_another_service_cannot_be_fetched() {
    let world = World::start(&["--settle-time=0"]);
    let owner = world.installed("owner", json!({"objects": [lettered("Unsure", "")]}));
    let chart = Chart::app("1.0.0")
        .file(
            "Chart.yaml",
            "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: inner, version: 1.0.0}]}",
        )
        .file("charts/inner/Chart.yaml", "{apiVersion: v2, name: inner, version: 1.0.0}");
    let other = world.handle("other");
    run(&mut other.helm("install", &[&archive(&other, &chart), "--create-namespace"]), "").ok();
    world.service("other", json!({"reponame": "gone"})).ready();
    owner.delete().gone();
    owner.told("ObjectKept", "the chart of service other cannot be downloaded");
    assert!(world.api.uid(CRD, "unsures.example.test").is_some());
}

#[test]
fn what_a_job_has_put_in_place_of_a_placeholder_outlasts_a_retry_and_a_hooks_clean_up() {
    let (world, service) = (World::shared(), World::shared().handle("placeholders"));
    world.namespace("placeholders");
    service.secret("passing", json!({"it": "mine"}));
    let mut passing = chart_hook(secret("passing", json!({"it": ""})), "pre-install");
    passing["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = "hook-succeeded".into();
    let placeholder = |name| secret(name, json!({"it": "placeholder"}));
    let objects = json!([passing, placeholder("plain"), chart_hook(placeholder("hooked"), "pre-install")]);
    let values = |image: &str| json!({"objects": objects, "hooks": {"post-install": image}});
    world.service("placeholders", json!({"customvalues": values("broken")})).annotate("drift", "warn");
    service.wait("Install", "ErrorInstallService");
    for name in ["plain", "hooked"] {
        world.api.patch("Secret", &service.at(name), json!({"stringData": {"it": "mine"}}));
    }
    service.set_values(values("fine")).ready();
    assert_eq!(["passing", "plain", "hooked"].map(|name| held(&service, name)["it"].take()), ["bWluZQ=="; 3]);
}
