//! The cluster refuses a write, or fails for a while.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::*;

const UPDATE_FAILS: &str = "ErrorUpdateService";

/// A server for reviews of any kind. `answer` gets the request, and gives the response or else none for a 503.
/// Its `clientConfig` is returned too.
fn webhook(answer: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static) -> (Server, Value) {
    let authority = Authority::default();
    let server = Server::start_with(Some(authority.server_config(false)), move |request| {
        let review: Value = serde_json::from_slice(&request.body).unwrap();
        let Some(response) = answer(&review["request"]) else { return Reply::status(503) };
        let response = with(response, json!({"uid": review["request"]["uid"]}));
        let body = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
        Reply::ok(body.to_string()).header("content-type", "application/json".into())
    });
    let config = json!({"url": server.url, "caBundle": base64(authority.pem())});
    (server, config)
}

/// It judges the updates of the ConfigMaps in one namespace.
fn admission(namespace: &str, config: Value) -> Value {
    let hook = json!({
        "name": format!("{namespace}.example.test"),
        "clientConfig": config,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]}],
    });
    let (version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": namespace}));
    json!({"apiVersion": version, "kind": "ValidatingWebhookConfiguration", "metadata": metadata, "webhooks": [hook]})
}

fn await_webhook(service: &Handle, server: &Server) {
    until("the webhook is called", || {
        let _ = service.world.api.try_patch("ConfigMap", &service.own(), &json!({"metadata": {"labels": {"a": "b"}}}));
        !server.requests().is_empty()
    });
}

/// Whether the image of the service's Deployment is `broken`, for a webhook that its Pods are to serve.
fn is_broken(name: &str) -> bool {
    let deployment = World::shared().api.find("Deployment", &format!("{name}/{name}")).unwrap_or_default();
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] == "broken"
}

#[test]
fn a_refused_upgrade_changes_nothing_and_runs_no_hook() {
    let service = World::shared().installed("refused-whole", json!({"replicas": 0}));
    let (number, quantity) = (json!({"replicas": -1}), json!({"resources": {"limits": {"memory": "1GB"}}}));
    for (flaw, cause) in [(number, "spec.replicas"), (quantity, "quantities must match")] {
        service.set_values(with(json!({"replicas": 0, "greeting": "new", "hooks": {"pre-upgrade": "slow"}}), flaw));
        assert_contains(&service.wait_for_message("Install", UPDATE_FAILS, cause), "nothing has been changed");
    }
    assert_eq!((service.revision(), &service.rendered()["replicas"]), (1, &json!(0)));
    assert!(service.world.api.find("Job", &service.at("pre-upgrade")).is_none());
}

#[test]
fn an_upgrade_can_raise_the_limit_that_a_policy_holds_it_to() {
    let values = |limit: u32, wanted: u32| {
        let limits = config_map("limits", json!({"most": limit.to_string()}));
        json!({"objects": [limits, deployment(json!({"minReadySeconds": wanted}), json!({}))]})
    };
    let service = World::shared().installed("policy-limit", values(1, 1));
    enforce(&service, "object.spec.minReadySeconds <= int(params.data.most)", Some("limits"));
    let excess = json!({"spec": {"minReadySeconds": 9}});
    until("the policy is in force", || service.world.api.try_patch("Deployment", &service.at("web"), &excess).is_err());
    service.set_values(values(1, 2)).wait_for_message("Install", UPDATE_FAILS, "nothing has been changed");
    assert!(service.set_values(values(2, 2)).ready().revision() > 1);
}

#[test]
fn a_service_does_not_stand_in_the_way_of_its_own_port() {
    let exposed = |name: &str, port: u16, spec: Value| {
        let spec = with(json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": port}]}), spec);
        let metadata = json!({"name": name, "annotations": {"ops.shturval.tech/health": "ignore"}});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
    };
    let values = |class: &str| {
        let hook = chart_hook(exposed("hook", 30011, json!({})), "pre-install,pre-upgrade");
        let balancer = exposed("web", 30012, json!({"type": "LoadBalancer", "loadBalancerClass": class}));
        json!({"objects": [hook, balancer], "hooks": {"pre-upgrade": "slow"}})
    };
    let service = World::shared().installed("own-port", values("example.test/a"));
    hook_pod(service.set_values(values("example.test/b")), "pre-upgrade");
    // That is what such a hook is for.
    service.world.api.delete("Service", &service.at("web"));
    finish_hook(&service, "pre-upgrade");
    service.ready_at(2);
}

#[test]
fn a_refusal_shows_no_password_that_the_chart_has_made_up() {
    let raw = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {it: {{ upper \"tr0ub4dor\" }}, user: made-up} }
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: made-up},
  spec: {controller: {{ .Values.image }}.example/{{ upper \"tr0ub4dor\" }} } }";
    let service = World::shared().installed("made-up", json!({"raw": raw}));
    let message = service.set(json!({"customvalues": {"image": "other"}})).wait("Install", UPDATE_FAILS);
    assert_contains(&message, "IngressClass made-up");
    assert!(message.contains("other.example/***") && !message.contains("TR0UB4DOR"), "{message}");
}

#[test]
fn a_repair_and_a_verdict_show_no_password_that_the_chart_has_made_up() {
    let raw = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {it: {{ upper \"tr0ub4dor\" }} } }
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: made-up-later},
  spec: {controller: fine.example/{{ upper \"tr0ub4dor\" }} } }";
    let service =
        World::shared().installed("made-up-later", json!({"raw": raw, "objects": [deployment(json!({}), json!({}))]}));
    let (api, kind, name) = (&service.world.api, "IngressClass", &service.name);
    // Another class takes its place, and cannot be changed back.
    service.set(json!({"mode": "manual"})).wait("Ready", "Manual");
    let marks = api.get(kind, name)["metadata"].take();
    api.delete(kind, name);
    api.wait_until_gone(kind, name);
    let metadata = json!({"name": name, "labels": marks["labels"], "annotations": marks["annotations"]});
    let spec = json!({"controller": "other.example/it"});
    api.apply(&json!({"apiVersion": "networking.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}));
    let message = service.set(json!({"mode": "auto"})).wait_for_message("Sync", "ErrorCheckDrift", "fine.example/***");
    assert!(!message.contains("TR0UB4DOR"), "{message}");

    let check = json!({"apiVersion": "apps/v1", "kind": "Deployment", "failed": "true", "message": "'no login with ' + 'TR0UB' + '4DOR'"});
    service.world.plugin(&service.name, cel(json!([with(check, json!({"current": "true"}))])));
    service.wait_for_message("Healthy", ILL, "no login with ***");
}

#[test]
fn a_verdict_shows_no_password_of_an_earlier_revision_or_of_a_hook() {
    let secret = |name: &str, annotations: &str| {
        format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, annotations: {{ {annotations} }} }}, stringData: {{it: x{{{{ randAlphaNum 15 }}}} }} }}"
        )
    };
    let raw = format!("{}\n---\n{}", secret("rotating", ""), secret("once", "helm.sh/hook: pre-install"));
    let service = World::shared().installed("former-password", json!({"raw": raw}));
    let password = |name: &str| {
        let encoded = service.world.api.get("Secret", &service.at(name))["data"]["it"].take();
        String::from_utf8(BASE64_STANDARD.decode(text(&encoded)).unwrap()).unwrap()
    };
    greet(&service, "second").ready_at(2);
    let message = format!("'no login with {} or {}'", password("rotating"), password("once"));
    greet(&service, "third").ready_at(3);
    let check =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "failed": "true", "current": "true", "message": message});
    service.world.plugin(&service.name, cel(json!([check])));
    service.wait_for_message("Healthy", ILL, "no login with *** or ***");
}

#[test]
fn a_change_counts_in_the_metrics_wherever_it_fails() {
    let world = World::start(&["--settle-time=0"]);
    let count = |operation: &str, result: &str| {
        let labels = format!("operation=\"{operation}\",result=\"{result}\"");
        world.operator().metric("shturval_helm_operations_total", &labels)
    };
    world.charts.add(&Chart::app("3.0.0").file("templates/bad.yaml", "{{ fail \"unrenderable\" }}"));
    let unrenderable = world.service("unrenderable", json!({"version": "3.0.0"}));
    unrenderable.wait_for_message("Install", "ErrorInstallService", "unrenderable");
    assert!(count("install", "error") > 0.0);

    let service = world.installed("counted", json!({}));
    service.set_values(json!({"replicas": -1})).wait("Install", UPDATE_FAILS);
    assert!(count("upgrade", "error") > 0.0);

    service.set(json!({"extraargs": {"atomic": "true"}})).set_values(json!({"hooks": {"post-upgrade": "broken"}}));
    service.told(UPDATE_FAILS, "rolled back");
    assert!(count("rollback", "success") > 0.0);
    assert_eq!([count("install", "success"), count("upgrade", "success"), count("rollback", "error")], [1.0, 0.0, 0.0]);
}

#[test]
fn only_what_has_changed_is_written() {
    let service = World::shared().installed("frugal", json!({"replicas": 0, "objects": [claim("data")]}));
    let earlier = service.world.operator_writes().len();
    greet(&service, "new").ready_at(2);
    let mut writes = service.world.operator_writes().split_off(earlier);
    writes.retain(|write| write.contains("/namespaces/frugal/") && !write.contains("sh.helm.release"));
    assert!(writes.iter().all(|write| write.contains("/configmaps/") || write.contains("/secrets")), "{writes:?}");
}

#[test]
fn a_webhook_that_is_down_for_a_while_is_not_held_against_the_revision() {
    let is_down = Arc::new(AtomicBool::new(true));
    let seen = is_down.clone();
    let (server, config) = webhook(move |_| (!seen.load(Ordering::SeqCst)).then(|| json!({"allowed": true})));
    let service = judged(World::shared(), "outage", json!({}));
    service.world.api.apply(&admission("outage", config));
    await_webhook(&service, &server);

    greet(&service, "new").wait_for_message("Install", UPDATE_FAILS, "goes on when that has passed");
    is_down.store(false, Ordering::SeqCst);
    assert_eq!(service.rollout_is("Verified", 2).history(), [(1, "superseded".into()), (2, "deployed".into())]);
}

#[test]
fn what_follows_from_a_passing_fault_neither_fails_the_revision_nor_loses_a_field() {
    let (world, proxy) = proxied(ControlPlane::start());
    let objects = |fields: Value, spec: Value| {
        let object =
            json!({"apiVersion": "example.test/v1", "kind": "Grown", "metadata": {"name": "it"}, "spec": spec});
        format!("{}\n---\n{}", crd("Grown", "v1", fields), object).replace("}}", "} }").replace("}}", "} }")
    };
    let fail_once = |part: &'static str| {
        proxy.fail_next(Failure::Refused(503), move |it| {
            it.contains(" PATCH ") && it.contains(part) && !it.contains("dryRun")
        })
    };
    let service = world.installed("knock-on", json!({"raw": objects(json!({}), json!({}))}));
    let (grown, sprung) =
        (objects(json!({"size": {"type": "integer"}}), json!({"size": 3})), fail_once("/growns.example"));
    service.set_values(json!({"raw": grown})).ready_at(2);
    assert_eq!((sprung.try_iter().count(), &world.api.get("Grown", "knock-on/it")["spec"]), (1, &json!({"size": 3})));

    let inside = with_metadata(config_map("inside", json!({})), "namespace", json!("annex"));
    let sprung = fail_once("/namespaces/annex?");
    service.set(json!({"customvalues": {"objects": [namespace("annex"), inside]}})).ready_at(3);
    assert_eq!((sprung.try_iter().count(), service.events(UPDATE_FAILS)), (1, vec![]));
}

#[test]
fn a_release_can_mend_the_webhook_that_denies_its_objects() {
    let (server, config) = webhook(|_| Some(json!({"allowed": !is_broken("denier")})));
    let values = json!({"replicas": 0, "image": "broken", "objects": [admission("denier", config)]});
    let service = World::shared().installed("denier", values);
    await_webhook(&service, &server);
    assert_eq!(service.set(json!({"customvalues": {"image": "mended"}})).ready_at(2).rendered()["image"], "mended");
}

#[test]
fn a_release_can_mend_the_webhook_that_converts_its_objects() {
    let (_server, config) = webhook(|request| {
        let convert = |object: &Value| with(object.clone(), json!({"apiVersion": request["desiredAPIVersion"]}));
        let converted: Value = items(&request["objects"]).iter().map(convert).collect();
        (!is_broken("converter")).then(|| json!({"result": {"status": "Success"}, "convertedObjects": converted}))
    });
    let mut definition = crd("Convertible", "v1", json!({}));
    let served = with(definition["spec"]["versions"][0].clone(), json!({"name": "v2", "storage": false}));
    definition["spec"]["versions"].as_array_mut().unwrap().push(served);
    let conversion = json!({"conversionReviewVersions": ["v1"], "clientConfig": config});
    definition["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": conversion});
    let _repository = publish("converter", [Chart::app("1.0.0").file("crds/it.yaml", definition.to_string())]);
    let object = json!({"apiVersion": "example.test/v2", "kind": "Convertible", "metadata": {"name": "mine"}});
    let objects = [object, chart_hook(job("migrate", "fine"), "pre-install,pre-upgrade")];
    let spec = json!({"reponame": "converter", "customvalues": {"replicas": 0, "objects": objects}});
    let service = World::shared().service("converter", spec);
    // The hook might own this claim by way of an object that can be read only in its stored version.
    let mine = service.ready().world.api.read("/apis/example.test/v2/namespaces/converter/convertibles/mine").unwrap();
    create_owned(claim("data"), &service.name, &mine);

    service.set(json!({"customvalues": {"image": "broken"}})).wait("Install", UPDATE_FAILS);
    assert_eq!(service.set(json!({"customvalues": {"image": "mended"}})).ready().rendered()["image"], "mended");
}

#[test]
fn an_aggregated_api_that_is_down_holds_up_only_the_deletion_of_a_namespace() {
    let world = World::start(&["--settle-time=0"]);
    let service = world.installed("leaving", json!({"objects": [namespace("leaving-too")]}));
    add_api_that_is_down(&world);
    service.set(json!({"mode": "absent"}));
    world.api.wait_until_gone("ConfigMap", &service.own());

    // Another release may have objects of that API in it.
    service.told("ObjectKept", "Namespace leaving-too is kept, because its objects in down.example.test/v1");
    assert!(world.api.get("Namespace", "leaving-too")["metadata"]["deletionTimestamp"].is_null());
    world.api.delete("APIService", "v1.down.example.test");
    service.wait("Uninstall", "Uninstalled");
    assert!(world.api.find("Namespace", "leaving-too").is_none());
}
