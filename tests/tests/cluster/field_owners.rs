//! A field that leaves the chart leaves the cluster, whoever of Helm's names has written it.

use crate::*;

fn service_on(port: u16) -> Value {
    let spec = json!({"ports": [{"name": "http", "port": port, "targetPort": 80}]});
    json!({"objects": [{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec}]})
}

fn helm_owners(object: &Value) -> usize {
    items(&object["metadata"]["managedFields"]).iter().filter(|entry| entry["manager"] == "helm").count()
}

#[test]
fn a_repaired_port_has_one_owner_and_can_be_changed() {
    let world = World::shared();
    let service = world.installed("repaired-port", service_on(80));
    world.api.patch(
        "Service",
        &service.at("web"),
        json!([{"op": "replace", "path": "/spec/ports/0/port", "value": 81}]),
    );
    service.event("DriftRepaired");
    assert_eq!(helm_owners(&world.api.get("Service", &service.at("web"))), 1);
    service.set_values(service_on(8080)).ready_at(2);
    assert_eq!(items(&world.api.get("Service", &service.at("web"))["spec"]["ports"]).len(), 1);
}

#[test]
fn a_second_owner_that_an_earlier_repair_has_left_does_not_block_a_change() {
    let world = World::shared();
    let service = world.installed("second-owner", service_on(80));
    service.annotate("drift", "ignore").wait("Sync", "DriftIgnored");
    for (manager, port) in [("meddler", 81), ("helm", 80)] {
        let patch = json!({"spec": service_on(port)["objects"][0]["spec"]}).to_string();
        world
            .kubectl(
                &[
                    "-n",
                    &service.name,
                    "patch",
                    "service/web",
                    "--type=merge",
                    "-p",
                    &patch,
                    "--field-manager",
                    manager,
                ],
                "",
            )
            .ok();
    }
    assert_eq!(helm_owners(&world.api.get("Service", &service.at("web"))), 2);
    service.set_values(service_on(8080)).ready_at(2);
    assert_eq!(service.events("ClientSideApply"), [""; 0]);
}

#[test]
fn a_key_that_leaves_string_data_leaves_the_secret_and_a_controllers_stays() {
    let world = World::shared();
    let values = |entries: Value| json!({"objects": [{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": entries}]});
    for (name, server_side) in [("string-data", "true"), ("string-data-client", "false")] {
        let first = values(json!({"user": "u", "old": "t", "filled": ""}));
        let service = world.service(name, json!({"customvalues": first, "extraargs": {"server-side": server_side}}));
        service.ready();
        world.api.patch("Secret", &service.at("login"), json!({"data": {"filled": base64("f"), "added": base64("a")}}));
        service.set_values(values(json!({"user": "u"}))).ready_at(2);
        let expected = json!({"user": base64("u"), "filled": base64("f"), "added": base64("a")});
        assert_eq!(world.api.get("Secret", &service.at("login"))["data"], expected, "{name}");
    }
}

#[test]
fn such_a_key_is_gone_before_the_new_pods_start() {
    let world = World::shared();
    let secret = |entries: Value| json!([{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": entries}]);
    let service = world.installed("string-data-early", json!({"objects": secret(json!({"user": "u", "old": "t"}))}));
    service.set_values(json!({"objects": secret(json!({"user": "u"})), "hooks": {"post-upgrade": "slow"}}));
    hook_pod(&service, "post-upgrade");
    assert_eq!(world.api.get("Secret", &service.at("login"))["data"], json!({"user": base64("u")}));
    finish_hook(&service, "post-upgrade");
    service.ready_at(2);
}

#[test]
fn a_key_that_nobody_owns_outlives_an_upgrade() {
    let world = World::shared();
    let secret = |entries: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": entries});
    let service = world.installed("unowned-key", json!({"objects": [secret(json!({"user": "u", "old": "t"}))]}));
    // An apply comes to own `stringData`, and not the `data` that it turns into.
    let added = secret(json!({"token": "a"})).to_string();
    world.kubectl(&["apply", "--server-side", "-n", &service.name, "-f", "-"], &added).ok();
    service.set_values(json!({"objects": [secret(json!({"user": "u"}))]})).ready_at(2);
    let expected = json!({"user": base64("u"), "token": base64("a")});
    assert_eq!(world.api.get("Secret", &service.at("login"))["data"], expected);
}

#[test]
fn a_strategy_that_was_changed_by_hand_is_repaired() {
    let world = World::shared();
    let recreated = deployment(json!({"strategy": {"type": "Recreate"}}), json!({}));
    let service = world.installed("hand-strategy", json!({"objects": [recreated]}));
    world.api.patch("Deployment", &service.at("web"), json!({"spec": {"strategy": {"type": "RollingUpdate"}}}));
    world.api.wait("Deployment", &service.at("web"), "/spec/strategy", json!({"type": "Recreate"}));
}

#[test]
fn blank_items_that_helm_has_piled_up_and_a_claims_volume_are_no_drift() {
    let world = World::shared();
    let (mut web, mut data) = (deployment(json!({"replicas": 1}), json!({})), claim("data"));
    web["spec"]["template"]["spec"]["imagePullSecrets"] = json!([{"name": null}]);
    data["spec"]["volumeName"] = json!("");
    let service = world.installed("blank-items", json!({"objects": [web, data]}));
    web["metadata"]["labels"] = json!({"applied": "again"});
    service.set_values(json!({"objects": [web, data]})).ready_at(2);
    let pod = || world.api.get("Deployment", &service.at("web"))["spec"]["template"].take();
    let before = pod();
    assert_eq!(before["spec"]["imagePullSecrets"], json!([{}, {}]));

    world.api.patch(CLAIM, &service.at("data"), json!({"spec": {"volumeName": "bound"}}));
    world.api.patch("Deployment", &service.at("web"), json!({"spec": {"replicas": 2}}));
    service.event("DriftRepaired");
    service.pass().wait("Sync", "InSync");
    assert_eq!((pod(), service.events("DriftRepaired").len()), (before, 1));
}

#[test]
fn a_field_of_a_failed_revision_goes_even_if_that_revision_has_been_pruned() {
    let service = World::shared().installed("stale-field", json!({"objects": [deployment(json!({}), json!({}))]}));
    let values =
        |container: Value, hooks: Value| json!({"objects": [deployment(json!({}), container)], "hooks": hooks});
    service.set_values(values(json!({"args": ["--no-auth"]}), json!({"post-upgrade": "broken"})));
    service.wait_for_message("Install", "ErrorUpdateService", "post-upgrade");
    service.set_values(values(json!({}), json!({"pre-upgrade": "broken"})));
    service.wait_for_message("Install", "ErrorUpdateService", "pre-upgrade");
    until("only the newest failure is left", || service.history().len() == 2);
    service.set_values(values(json!({}), json!({}))).ready();
    assert_eq!(arguments(&service), Value::Null);
}

fn arguments(service: &Handle) -> Value {
    service.world.api.get("Deployment", &service.at("web"))["spec"]["template"]["spec"]["containers"][0]["args"].take()
}

#[test]
fn a_field_that_was_written_client_side_goes_although_its_hand_over_fails() {
    let (world, proxy) = proxied(ControlPlane::start());
    let values = |container: Value| json!({"objects": [deployment(json!({}), container)]});
    let adopted = |name: &str| {
        let old = values(json!({"args": ["--no-auth"]}));
        install_by_hand(&world.handle(name), &old, &["--server-side=false"]);
        world.installed(name, old)
    };

    let service = adopted("blip");
    let is_write = |line: &str| line.contains(" PATCH ") && line.contains("/deployments/") && !line.contains("dryRun");
    let sprung = proxy.fail_next(Failure::Refused(500), is_write);
    service.set_values(values(json!({}))).ready_at(2);
    assert_eq!((sprung.try_iter().count(), arguments(&service)), (1, Value::Null));

    let service = adopted("policed");
    enforce(&service, "!has(object.spec.template.spec.containers[0].args)", None);
    let touch = json!({"metadata": {"labels": {"a": "b"}}});
    until("the policy is in force", || world.api.try_patch("Deployment", &service.at("web"), &touch).is_err());
    assert_eq!(arguments(service.set_values(values(json!({}))).ready_at(2)), Value::Null);
}
