//! Upgrades and rollbacks of workloads that an autoscaler looks after.

use crate::*;

fn autoscaler() -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let metadata = json!({"name": "web", "annotations": {"ops.shturval.tech/health": "ignore"}});
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": {"scaleTargetRef": target, "maxReplicas": 9}})
}

/// A Deployment that declares this number, or none, and perhaps its autoscaler.
fn values(replicas: Option<u32>, is_autoscaled: bool, greeting: &str) -> Value {
    let mut web = deployment(json!({"replicas": replicas}), json!({}));
    web["spec"].as_object_mut().unwrap().retain(|_, field| !field.is_null());
    let objects: Vec<_> = [web].into_iter().chain(is_autoscaled.then(autoscaler)).collect();
    json!({"objects": objects, "greeting": greeting})
}

/// The number of replicas, and the generation, which shows that it has not been another in between.
fn scale_of(service: &Handle) -> (Value, Value) {
    let web = service.world.api.get("Deployment", &service.at("web"));
    (web["spec"]["replicas"].clone(), web["metadata"]["generation"].clone())
}

fn scale(service: &Handle, replicas: u32) {
    service.world.api.patch("Deployment", &service.at("web/scale"), json!({"spec": {"replicas": replicas}}));
}

#[test]
fn an_upgrade_and_its_rollback_keep_the_replicas_and_the_release_keeps_the_charts_number() {
    let world = World::shared();
    let service = world.installed("autoscaled-upgrade", values(Some(1), false, "a"));
    world.api.apply(&with_metadata(autoscaler(), "namespace", json!(service.name)));
    scale(&service, 4);
    let before = scale_of(&service);
    service.set_values(values(Some(1), false, "b")).ready_at(2);
    assert_eq!(scale_of(&service), before);

    let failing = with(values(Some(1), false, "c"), json!({"hooks": {"post-upgrade": "broken"}}));
    service.set(json!({"customvalues": failing, "extraargs": {"atomic": "true"}}));
    service.wait_for_message("Install", "ErrorUpdateService", "has been rolled back");
    service.set_values(values(Some(1), false, "b")).ready();
    assert_eq!(scale_of(&service), before);

    world.api.delete("HorizontalPodAutoscaler", &service.at("web"));
    world.api.wait("Deployment", &service.at("web"), "/spec/replicas", 1);
}

#[test]
fn turning_a_charts_autoscaling_on_keeps_the_replicas_and_turning_it_off_sets_them() {
    let world = World::shared();
    for (name, server_side) in [("autoscaling-on", "true"), ("autoscaling-on-client", "false")] {
        let spec = json!({"customvalues": values(Some(3), false, "a"), "extraargs": {"server-side": server_side}});
        let service = world.service(name, spec);
        let before = scale_of(service.ready());
        for (revision, greeting) in [(2, "a"), (3, "b")] {
            service.set_values(values(None, true, greeting)).ready_at(revision);
            assert_eq!(scale_of(&service), before, "{name} at revision {revision}");
        }
        service.set_values(values(Some(2), false, "b")).ready_at(4);
        assert_eq!((scale_of(&service).0, service.events("DriftRepaired")), (json!(2), Vec::new()));
    }
}

#[test]
fn a_repair_keeps_the_replicas_that_an_upgrade_has_kept() {
    let world = World::shared();
    let service = world.installed("autoscaled-repair", values(Some(3), false, "a"));
    service.set_values(values(None, true, "a")).ready_at(2);
    let edit = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "edited"}]);
    world.api.patch("Deployment", &service.at("web"), edit);
    service.event("DriftRepaired");
    assert_eq!(scale_of(&service).0, 3);
}
