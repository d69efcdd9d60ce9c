//! Real drift, and health that follows the cluster.

use crate::*;

fn edit_greeting(service: &Handle) {
    service.world.api.patch("ConfigMap", &service.own(), json!({"data": {"greeting": "edited"}}));
}

fn greeting(service: &Handle) -> Value {
    service.world.api.get("ConfigMap", &service.own())["data"]["greeting"].take()
}

#[test]
fn edited_and_deleted_objects_are_put_back_without_a_revision() {
    let world = World::shared();
    let port = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"selector": {"a": "b"}, "ports": [{"port": 80}]}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"word": "open-sesame"}});
    let service = world.installed("edited", json!({"replicas": 1, "objects": [port, secret]}));
    for (kind, name, patch, pointer, expected) in [
        ("Deployment", "edited", json!({"spec": {"replicas": 5}}), "/spec/replicas", json!(1)),
        ("Service", "web", json!({"spec": {"ports": [{"port": 81}]}}), "/spec/ports/0/port", json!(80)),
        ("Service", "web", json!({"spec": {"selector": {"c": "d"}}}), "/spec/selector", json!({"a": "b"})),
        (
            "Secret",
            "login",
            json!({"data": {"word": base64("guess-again")}}),
            "/data/word",
            json!(base64("open-sesame")),
        ),
        (
            "ConfigMap",
            "edited",
            json!({"metadata": {"labels": null}}),
            "/metadata/labels/app.kubernetes.io~1managed-by",
            json!("Helm"),
        ),
    ] {
        world.api.patch(kind, &service.at(name), patch);
        world.api.wait(kind, &service.at(name), pointer, expected);
    }
    world.api.delete("Deployment", &service.own());
    let restored =
        world.api.wait("Deployment", &service.own(), "/metadata/annotations/meta.helm.sh~1release-name", "edited");
    assert!(items(&restored["metadata"]["managedFields"]).iter().any(|entry| entry["manager"] == "helm"));
    until("each repair has its Event", || service.events("DriftRepaired").len() == 6);
    let events = service.event("DriftRepaired");
    assert_contains(&events, "Secret edited/login was edited at /data/word");
    assert!(!events.contains("sesame") && !events.contains(&base64("guess-again")));
    assert_eq!(service.ready().revision(), 1);
    service.set(json!({"version": "1.1.0"})).ready_at(2);
}

#[test]
fn what_is_done_with_helm_by_hand_is_undone() {
    let service =
        World::shared().service("undone", json!({"version": "~1.0 || ~1.1", "customvalues": {"greeting": "ours"}}));
    service.ready();
    run(&mut service.helm("upgrade", &[&archive(&service, &Chart::app("1.1.0")), "--set=greeting=theirs"]), "").ok();
    assert_eq!(greeting(service.ready_at(3)), "ours");
    run(&mut service.helm("rollback", &["2"]), "").ok();
    assert_eq!(greeting(service.ready_at(5)), "ours");
    run(&mut service.helm("upgrade", &[&archive(&service, &Chart::app("1.0.0")), "--reuse-values"]), "").ok();
    assert_eq!(service.ready_at(7).status()["currentVersion"], "1.1.0");
    run(&mut service.helm("uninstall", &[]), "").ok();
    assert_eq!(greeting(service.ready_at(1)), "ours");
    assert_eq!(service.events("DriftRepaired"), [""; 0]);
}

#[test]
fn a_reinstall_brings_back_the_version_that_was_there() {
    let service = World::shared().installed("same-again", json!({}));
    service.set(json!({"version": "^1.0"})).ready_at(1);
    run(&mut service.helm("uninstall", &[]), "").ok();
    until("it is installed again", || service.history().iter().any(|(_, state)| state == "deployed"));
    assert_eq!(service.pass().ready().status()["currentVersion"], "1.0.0");
    assert_eq!(service.revision(), 1);
}

#[test]
fn of_an_object_that_is_rendered_twice_the_last_copy_counts() {
    // Charts give a namespace even to objects that have none.
    let role = |copy: &str| {
        let metadata = json!({"name": "two-roles", "namespace": copy, "labels": {"copy": copy}});
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata})
    };
    let settings = |copy: &str| with_metadata(config_map("both", json!({})), "labels", json!({"copy": copy}));
    for (name, kind, place, copies) in [
        ("two-roles", "ClusterRole", "two-roles", ["first", "last"].map(role)),
        ("two-copies", "ConfigMap", "two-copies/both", ["first", "last"].map(settings)),
    ] {
        let (service, api) = (World::shared().installed(name, json!({"objects": copies})), &World::shared().api);
        api.patch(kind, place, json!({"metadata": {"labels": {"copy": "edited"}}}));
        api.wait(kind, place, "/metadata/labels/copy", "last");
        let version = || api.get(kind, place)["metadata"]["resourceVersion"].take();
        let repaired = version();
        service.pass().pass().wait("Sync", "InSync");
        assert_eq!(version(), repaired, "{name}");

        let planned = plan(&service, json!({"customvalues": {"objects": copies, "greeting": "other"}}));
        assert_eq!([&planned["objects"], &planned["steps"]].map(|it| items(it).len()), [1, 1], "{planned:#}");
    }
}

#[test]
fn warn_reports_and_ignore_is_silent() {
    let service = World::shared().installed("opt-out", json!({}));
    service.annotate("drift", "warn").pass();
    edit_greeting(&service);
    assert_contains(&service.wait("Sync", "DriftDetected"), "ConfigMap opt-out/opt-out was edited at /data/greeting");
    run(
        &mut service
            .helm("upgrade", &[&archive(&service, &Chart::app("1.0.0")), "--force-conflicts", "--set=greeting=theirs"]),
        "",
    )
    .ok();
    service.wait_for_message("Sync", "DriftDetected", "changed by hand: the values differ");
    service.annotate("drift", "ignore").wait("Sync", "DriftIgnored");
    assert_eq!(greeting(service.ready()), "theirs");
    service.annotate("drift", "correct").ready_at(3);
}

#[test]
fn an_object_or_a_field_can_opt_out() {
    let world = World::shared();
    let annotated = |name, key: &str, value| {
        with(
            config_map(name, json!({"a": "1", "b": "1"})),
            json!({"metadata": {"name": name, "annotations": {format!("ops.shturval.tech/{key}"): value}}}),
        )
    };
    let service = world.installed("fields", json!({"objects": [annotated("whole", "drift", "ignore"), annotated("part", "drift-ignore-fields", "/data/a")]}));
    for name in ["whole", "part"] {
        world.api.patch("ConfigMap", &service.at(name), json!({"data": {"a": "2", "b": "2"}}));
    }
    world.api.wait("ConfigMap", &service.at("part"), "/data", json!({"a": "2", "b": "1"}));
    assert_eq!(world.api.get("ConfigMap", &service.pass().at("whole"))["data"], json!({"a": "2", "b": "2"}));
}

#[test]
fn a_fight_is_given_up_and_the_rival_is_named() {
    let service = World::shared().installed("fight", json!({}));
    until("repairs stop", || {
        if greeting(&service) == "hello" {
            edit_greeting(&service);
        }
        condition(&service.object(), "Sync")["reason"] == "DriftConflict"
    });
    assert_contains(&service.wait("Degraded", "DriftConflict"), "field manager meddler keeps undoing the repair");
    assert!(service.events("DriftRepaired").len() <= 6);
    service.world.api.wait("ConfigMap", &service.own(), "/data/greeting", "hello");
}

#[test]
fn health_follows_a_workload_long_after_its_install() {
    let world = World::shared();
    let service = world.installed("later", json!({"replicas": 1}));
    let pod = service.at(text(&world.api.list("Pod", "later", "")[0]["metadata"]["name"]));
    world.api.patch("Pod", &pod, json!({"metadata": {"annotations": {"outcome": "broken"}}}));
    assert_contains(&service.wait("Ready", "ErrorServiceNotHealthy"), "Deployment later/later is Progressing");
    let status = service.status();
    assert_eq!((&status["ready"], &status["unhealthyObjects"][0]["plugin"]), (&json!(false), &json!("default-health")));
    world.api.patch("Pod", &pod, json!({"metadata": {"annotations": {"outcome": "fine"}}}));
    assert!(service.ready().status()["unhealthyObjects"].is_null());
}

#[test]
fn a_custom_kind_is_watched_only_while_a_release_has_it() {
    let world = World::shared();
    world.api.apply(&crd("Gizmo", "v1", json!({"size": {"type": "integer"}})));
    world.api.list("Gizmo", "", "");
    let watches = || {
        let metrics = world.api.read("/metrics").unwrap();
        let line = text(&metrics)
            .lines()
            .find(|line| line.starts_with("apiserver_longrunning_requests") && line.contains("gizmos"))
            .map(String::from);
        line.map_or(0, |line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap())
    };
    let gizmo =
        json!({"apiVersion": "example.test/v1", "kind": "Gizmo", "metadata": {"name": "one"}, "spec": {"size": 1}});
    let service = world.installed("gizmos", json!({"objects": [gizmo]}));
    world.api.patch("Gizmo", "gizmos/one", json!({"spec": {"size": 2}}));
    world.api.wait("Gizmo", "gizmos/one", "/spec/size", 1);
    // The garbage collector comes to watch it too.
    until("both watch", || watches() == 2);
    service.set_values(json!({})).ready_at(2);
    until("the operator has stopped watching", || watches() == 1);
}

#[test]
fn a_service_that_leaves_manual_for_an_upgrade_does_not_go_back_to_its_old_release_first() {
    let world = World::shared();
    let service = world.installed("taken-back", json!({"replicas": 1}));
    service.set(json!({"mode": "manual"})).wait("Ready", "Manual");
    world.api.patch("Deployment", &service.own(), json!({"spec": {"replicas": 2}}));
    let spec = json!({"mode": "auto", "customvalues": {"replicas": 2}, "dependency": ["taken-back-base"]});
    service.set(spec).wait("Healthy", "Healthy");
    world.installed("taken-back-base", json!({}));
    assert_eq!(service.ready_at(2).events("DriftRepaired"), [""; 0]);
}
