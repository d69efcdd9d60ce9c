use crate::*;

const PATCH: &str = "ShturvalServicePatch";

#[test]
fn patches_that_exist_first_are_part_of_the_first_install_in_order() {
    let world = World::shared();
    let service = world.handle("early");
    service.patch("early-b", json!({"patchOrder": 1, "customvalues": {"x": "b", "-greeting": ""}}));
    service.patch("early-a", json!({"patchOrder": 1, "customvalues": {"x": "a", "list": [3]}}));
    service.patch("early-z", json!({"customvalues": {"x": "z", "z": true}}));
    world.api.wait_for_reason(PATCH, "early-a", "Accepted", "SSCNotFound");
    world.api.wait_for_reason(PATCH, "early-a", "Applied", "NotAppliedYet");

    world.installed("early", json!({"greeting": "own", "list": [1, 2]}));
    service.wait("Patch", "PatchesApplied");
    let (status, merged) = (service.status(), json!({"x": "b", "z": true, "list": [3]}));
    assert_eq!(
        (&status["appliedPatches"], &status["appliedCustomValues"]),
        (&json!(["early-z", "early-a", "early-b"]), &merged)
    );
    assert_eq!(run(&mut service.helm("get values", &["-o=json"]), "").json(), merged);
    assert_eq!((service.revision(), &service.rendered()["greeting"]), (1, &json!("hello")));

    world.api.wait_for_reason(PATCH, "early-a", "Accepted", "Accepted");
    world.api.wait_for_reason(PATCH, "early-a", "Applied", "Applied");
    let metadata = &world.api.get(PATCH, "early-a")["metadata"];
    assert_eq!(
        (&metadata["labels"]["ops.shturval.tech/ssc"], &metadata["ownerReferences"][0]["uid"]),
        (&json!("early"), &service.object()["metadata"]["uid"])
    );
    service.delete().gone();
    world.api.wait_until_gone(PATCH, "early-a");
}

#[test]
fn retargeting_a_patch_updates_both_services() {
    let world = World::shared();
    let (first, second) = (world.installed("target-one", json!({})), world.installed("target-two", json!({})));
    first.patch("wanderer", json!({"customvalues": {"greeting": "patched"}}));
    first.ready_at(2);
    second.patch("wanderer", json!({"customvalues": {"greeting": "patched"}}));
    assert_eq!(first.ready_at(3).rendered()["greeting"], "hello");
    assert_eq!(second.ready_at(2).rendered()["greeting"], "patched");
    let patch = world.api.wait(PATCH, "wanderer", "/metadata/ownerReferences/0/name", "target-two");
    assert_eq!(items(&patch["metadata"]["ownerReferences"]).len(), 1);
}

#[test]
fn a_patch_that_overrides_the_mode_is_named() {
    let service = World::shared().service("overridden", json!({"mode": "absent"}));
    service.wait("Ready", "Absent");
    service.patch("switch-on", json!({"mode": "auto"}));
    service.ready();
    assert_contains(&service.wait("Patch", "PatchesApplied"), "patch switch-on overrides mode absent with auto");
    assert_eq!(service.object()["spec"]["mode"], "absent");
}

#[test]
fn a_deletion_that_kubectl_dropped_counts_and_is_reported() {
    let world = World::shared();
    let service = world.installed("dropped", json!({"greeting": "own"}));
    let patch = |values: Value| {
        resource(PATCH, "dropped", json!({"shturvalServiceConfigName": "dropped", "customvalues": values})).to_string()
    };
    world.kubectl(&["apply", "-f=-"], &patch(json!({"a": 1}))).ok();
    world.kubectl(&["apply", "-f=-"], &patch(json!({"a": 1, "-greeting": null}))).ok();
    assert_contains(&service.wait_for_message("Patch", "PatchesApplied", "so -greeting counts"), "--server-side");
    until("the chart's default is back", || service.rendered()["greeting"] == "hello");
}
