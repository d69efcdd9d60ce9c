//! Watches that fail, go silent, or see etcd go back in time.

use crate::*;

fn pod() -> Value {
    let metadata = json!({"name": "app", "annotations": {"ops.shturval.tech/drift": "ignore"}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": "app", "image": "app"}]}})
}

#[test]
fn no_verdict_rests_on_a_watch_that_is_lost() {
    let plane = ControlPlane::start();
    let all_but_watching = |plane: &ControlPlane, forbidden: &str| {
        let ours = ["serviceconfigs", "servicepatches", "repoconfigs", "plugins"].map(|it| format!("shturval{it}"));
        let watched = ["pods", "secrets", "configmaps", "limitranges"].map(String::from).into_iter().chain(ours);
        let watched: Vec<_> = watched.filter(|it| it != forbidden).collect();
        let verbs = ["get", "list", "create", "update", "patch", "delete"];
        let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}, {"apiGroups": ["*"], "resources": watched, "verbs": ["watch"]}]);
        grant(plane, &rules.to_string());
    };
    all_but_watching(&plane, "");
    let relay = Relay::start(&plane, "limited");
    let world = World::on(plane, &[&relay.flag, "--settle-time=0"]);
    let (base, plain) = (world.installed("base", json!({"objects": [pod()]})), world.installed("plain", json!({})));
    let settings = json!({"health": {"get": {"kind": "LimitRange", "name": "any"}}});
    world.load("reader", "misbehaving", json!({"settings": settings, "grants": {"read": [{"kind": "LimitRange"}]}}));
    let reader = world.installed("reader", json!({}));
    let since = || condition(&plain.object(), "Ready")["lastTransitionTime"].clone();
    let before = since();

    all_but_watching(&world, "pods");
    base.wait_for_message("Healthy", "ErrorCheckServiceHealth", "cannot watch Pod in v1");
    base.wait_for_message("Sync", "GitOpsEngineNotReady", "forbidden");
    let top = world.service("top", json!({"dependency": ["base"]}));
    top.wait("Install", "WaitingInstallDependency");
    assert!(world.operator().process.log().lines().any(|it| it.contains("WARN") && it.contains("cannot watch Pod")));

    all_but_watching(&world, "limitranges");
    top.ready();
    relay.cut();
    reader.wait_for_message("Healthy", "ErrorCheckServiceHealth", "cannot watch LimitRange");
    assert_eq!(since(), before, "a watch that is back at once, or that it does not need, is nothing to a service");

    all_but_watching(&world, "shturvalservicepatches");
    plain.wait_for_message("Healthy", "ErrorCheckServiceHealth", "cannot watch ShturvalServicePatch");
    all_but_watching(&world, "");
    for service in [base, plain, reader] {
        service.ready().wait("Sync", "InSync");
    }
}

#[test]
fn connections_that_go_silent_are_replaced() {
    let plane = ControlPlane::start();
    let relay = Relay::start(&plane, "operator");
    let world = World::on(plane, &[&relay.flag]);
    let service = world.installed("silent", json!({"objects": [pod()]}));
    relay.silence();
    world.api.patch("Pod", &service.at("app"), json!({"metadata": {"annotations": {"outcome": "broken"}}}));
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "CrashLoopBackOff");
}

#[test]
fn nothing_is_repaired_after_a_switch_to_manual_that_the_watch_has_yet_to_deliver() {
    let plane = ControlPlane::start();
    let relay = Relay::start(&plane, "operator");
    let world = World::on(plane, &[&relay.flag]);
    let service = world.installed("unheard", json!({}));
    relay.silence_watch_of(|| {
        _ = world.api.patch("ShturvalServiceConfig", "unheard", json!({"metadata": {"annotations": {"note": "1"}}}))
    });
    service.set(json!({"mode": "manual"}));
    world.api.patch("ConfigMap", &service.own(), json!({"data": {"greeting": "by hand"}}));
    service.wait("Ready", "Manual");
    assert_eq!(world.api.get("ConfigMap", &service.own())["data"]["greeting"], "by hand");
}

#[test]
fn an_operator_whose_watch_has_missed_a_bad_edit_does_not_end_its_rejection() {
    let world = World::on(ControlPlane::start(), &["--settle-time=0", "--max-history=9"]);
    let service = world.installed("behind", json!({}));
    service.verify_upgrades("1h", "1s");
    let relay = Relay::start(&world, "operator");
    let second = Operator::start(&world, "second", &[&relay.flag, "--settle-time=0"]);
    second.wait_until_verified(1);
    let note = json!({"metadata": {"annotations": {"note": "1"}}});
    relay.silence_watch_of(|| _ = world.api.patch("ShturvalServiceConfig", "behind", note));
    let passes = second.passes();
    second.process.set_paused(true);
    service.set_values(json!({"hooks": {"pre-upgrade": "broken"}}));
    service.wait("Install", REJECTED);

    // To the second, the restored revision is just what the service asks for.
    second.process.set_paused(false);
    until("the second has looked at the whole history", || {
        service.pass();
        second.passes() > passes + 3
    });
    let target = world.api.get("Secret", &service.at("sh.helm.release.v1.behind.v1"));
    assert!(target["metadata"]["labels"]["ops.shturval.tech/rejected"].is_string());
    assert_eq!(service.pass().revision(), 3);
}

#[test]
fn a_patch_is_not_tied_to_a_service_whose_deletion_the_watch_has_yet_to_deliver() {
    let (service_kind, patch_kind) = ("ShturvalServiceConfig", "ShturvalServicePatch");
    let plane = ControlPlane::start();
    let relay = Relay::start(&plane, "operator");
    let world = World::on(plane, &[&relay.flag]);
    let service = world.installed("replaced", json!({}));
    relay.silence_watch_of(|| _ = service.annotate("deletion-policy", "Orphan"));
    service.delete();
    world.api.patch(service_kind, "replaced", json!({"metadata": {"finalizers": null}}));
    service.gone();
    let uid = world.service("replaced", json!({})).object()["metadata"]["uid"].take();

    // Kubernetes deletes a patch that names the former service as its owner.
    service.patch("replaced", json!({"customvalues": {"greeting": "patched"}}));
    let patch = world.api.wait(patch_kind, "replaced", "/metadata/labels/ops.shturval.tech~1ssc", "replaced");
    assert!(items(&patch["metadata"]["ownerReferences"]).iter().all(|owner| owner["uid"] == uid), "{patch}");
    relay.cut();
    world.api.wait(patch_kind, "replaced", "/metadata/ownerReferences/0/uid", uid);
}

#[test]
fn a_restored_etcd_is_followed() {
    let world = World::start(&["--settle-time=0"]);
    let service = world.installed("restored", json!({"greeting": "before"}));
    world.back_up_etcd();
    // Resource versions must not catch up by themselves.
    let mut filler = with_metadata(config_map("filler", json!({})), "namespace", json!("default"));
    for number in 0..1000 {
        filler["data"] = json!({"number": number.to_string()});
        world.api.apply(&filler);
    }
    service.set_values(json!({"greeting": "lost"})).ready_at(2);
    let later = world.installed("later", json!({}));

    world.restore_etcd();
    world.api.patch("ConfigMap", &service.own(), json!({"data": {"greeting": "edited"}}));
    world.api.wait("ConfigMap", &service.own(), "/data/greeting", "before");
    assert_eq!((service.pass().ready().revision(), later.revision()), (1, 0));
    service.set_values(json!({"greeting": "after"})).ready_at(2);
    assert_eq!(service.rendered()["greeting"], "after");
}
