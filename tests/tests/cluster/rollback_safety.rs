//! A rollback loses no data, and takes nothing from others.

use crate::*;

#[test]
fn it_keeps_the_claim_that_the_bad_revision_has_brought() {
    let service = judged(World::shared(), "back-claim", json!({}));
    let objects = [claim("data"), config_map("extra", json!({}))];
    service.set_values(json!({"greeting": "bad", "objects": objects})).wait("Install", REJECTED);
    service.told("ObjectKept", "back-claim/data");
    let found =
        [(CLAIM, "data"), ("ConfigMap", "extra")].map(|(kind, name)| service.world.api.uid(kind, &service.at(name)));
    assert_eq!(found.map(|uid| uid.is_some()), [true, false]);
}

#[test]
fn a_claim_that_has_grown_and_a_version_that_is_stored_do_not_stop_it() {
    let (api, mut data, mut definition) = (&World::shared().api, claim("data"), crd("Ratchet", "v1", json!({})));
    // A newer version would become the preferred one of the group that the other tests share.
    definition["metadata"]["name"] = "ratchets.ratchet.test".into();
    definition["spec"]["group"] = "ratchet.test".into();
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "growing"}});
    api.apply(&with(class, json!({"provisioner": "example.test/none", "allowVolumeExpansion": true})));
    let size = json!({"storage": "1Gi"});
    let spec = json!({"storageClassName": "growing", "accessModes": ["ReadWriteOnce"], "capacity": size, "hostPath": {"path": "/none"}});
    api.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "growing"}, "spec": spec}));
    data["spec"]["storageClassName"] = "growing".into();
    let service = judged(World::shared(), "back-grown", json!({"objects": [data, definition]}));
    api.patch(CLAIM, &service.at("data/status"), json!({"status": {"phase": "Bound"}}));

    data["spec"]["resources"]["requests"]["storage"] = "2Gi".into();
    let old = definition["spec"]["versions"][0].take();
    definition["spec"]["versions"] =
        json!([with(old.clone(), json!({"storage": false})), with(old, json!({"name": "v2"}))]);
    service.set_values(json!({"greeting": "bad", "objects": [data, definition]}));
    assert_contains(&service.wait("Install", REJECTED), "not healthy in time");
    service.told("RollbackPartial", "keeps its size of 2Gi").told("RollbackPartial", "stored in version v2");
    assert_eq!((service.revision(), &service.rendered()["greeting"]), (3, &json!("hello")));
}

#[test]
fn it_leaves_the_crds_folder_as_it_is() {
    let chart = |version, field: &str| {
        Chart::app(version).file("crds/it.yaml", crd("Latch", "v1", json!({field: {"type": "string"}})).to_string())
    };
    let _server = publish("back-crds", [chart("1.0.0", "old"), chart("1.1.0", "new")]);
    let service = judged(World::shared(), "back-crds", json!({}));
    service.set(json!({"reponame": "back-crds", "version": "1.1.0", "customvalues": {"greeting": "bad"}}));
    service.wait("Install", REJECTED);
    assert_contains(&service.world.api.get(CRD, "latchs.example.test")["spec"].to_string(), "\"new\"");
}

#[test]
fn it_does_not_take_back_an_object_that_has_moved_to_another_release() {
    let world = World::shared();
    let moving = with_metadata(config_map("back-moving", json!({})), "namespace", json!("default"));
    let service = world.installed("back-giver", json!({"objects": [moving]}));
    service.set_values(json!({})).ready_at(2);
    world.installed("back-taker", json!({"objects": [moving]}));
    let message = service.annotate("rollback-to", "1/a").wait("Install", "ErrorRollbackService");
    assert_contains(&message, "now belongs to release back-taker");
    assert_eq!(service.annotate("retry", "a").ready().revision(), 2);
}

#[test]
fn it_does_not_overwrite_what_somebody_has_made_since() {
    let (made, hook) = (config_map("db", json!({"by": "chart"})), config_map("early", json!({})));
    let service = World::shared().installed("back-foreign", json!({"objects": [made, hook]}));
    service.set_values(json!({"objects": [chart_hook(hook, "post-upgrade")]})).ready_at(2);
    let own = with_metadata(config_map("db", json!({"by": "hand"})), "namespace", json!("back-foreign"));
    service.world.api.apply(&own);
    let message = service.annotate("rollback-to", "1/a").wait("Install", "ErrorRollbackService");
    assert_contains(&message, "ConfigMap back-foreign/db exists");
    assert_eq!(service.world.api.get("ConfigMap", &service.at("db"))["data"]["by"], "hand");
    service.world.api.delete("ConfigMap", &service.at("db"));
    until("it has gone back", || service.history().last() == Some(&(3, "deployed".into())));
}

#[test]
fn its_failure_shows_no_old_password_and_leaves_a_failed_revision_failed() {
    let world = World::shared();
    let raw = "{apiVersion: v1, kind: ConfigMap, metadata: {name: login}, data: {it: '{{ .Values.password }}'}}";
    let service = world.installed("back-refused", json!({"password": "the-old-one", "raw": raw}));
    service
        .set(json!({"customvalues": failing(json!({"password": "the-new-one"}))}))
        .wait("Install", "ErrorUpdateService");
    service.annotate("suspend", "true").wait("Install", "Suspended");
    let failed = service.revision();
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"], "resourceNames": ["login"]});
    let validation =
        json!({"expression": "!object.data.it.contains('old')", "messageExpression": "'not ' + object.data.it"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    let selector = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": service.name}}});
    apply_policy(world, &service.name, policy, json!({"matchResources": selector}));
    let dry_run = ["-n", "back-refused", "patch", "cm/login", "--dry-run=server", "-p", r#"{"data": {"it": "old"}}"#];
    until("the policy is in force", || world.kubectl(&dry_run, "").code != 0);

    let message =
        service.annotate("rollback-to", "1/a").annotate("suspend", "false").wait("Install", "ErrorRollbackService");
    assert!(message.contains("denied request: not ") && !message.contains("the-old-one"), "{message}");
    let worked: Vec<_> =
        service.history().into_iter().filter(|(_, state)| ["deployed", "superseded"].contains(&&**state)).collect();
    assert_eq!(worked, [(1, "deployed".into())], "revision {failed} had failed");
    service.set(json!({"mode": "manual"}));
}

#[test]
fn a_stateful_set_follows_a_rollback_and_a_fix_and_keeps_its_ready_pods() {
    let raw = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, selector: {matchLabels: {a: b}}, \
        template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: '{{ .Values.image }}'}]}}}}";
    let service = judged(World::shared(), "back-stuck", json!({"raw": raw}));
    let api = &service.world.api;
    let (first, set_image) =
        (api.uid("Pod", &service.at("db-0")), |it| service.set(json!({"customvalues": {"image": it}})));
    set_image("broken").wait("Install", REJECTED);
    service.told("PodReplaced", "back-stuck/db-1").wait("Healthy", "Healthy");
    assert_eq!(api.uid("Pod", &service.at("db-0")), first);

    service.annotate("rollout-timeout", "1h");
    set_image("broken-too").wait_for_message("Healthy", ILL, "CrashLoopBackOff");
    set_image("mended").rollout_is("Verified", 5);
}

#[test]
fn no_hooks_gets_it_past_a_hook_that_fails() {
    let service = judged(World::shared(), "back-hooked", json!({"hooks": {"pre-rollback": "broken"}}));
    let waited = greet(&service, "bad").world.cli(&["wait", "back-hooked"], "");
    assert!(waited.code == 1 && waited.stdout.contains("ErrorRollbackService"), "{waited:?}");
    let message = service.set(json!({"extraargs": {"no-hooks": "true"}})).wait("Install", REJECTED);
    assert_contains(&message, "back at revision 1 until a new chart, new values or a retry, because revision 2 ");
}
