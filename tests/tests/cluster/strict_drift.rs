//! Drift that depends on who has made the edit.

use crate::*;

const WEBHOOKS: &str = "ValidatingWebhookConfiguration";

fn kubectl(service: &Handle, arguments: &[&str]) {
    service.world.kubectl(&[&["-n", &service.name], arguments].concat(), "").ok();
}

#[test]
fn a_webhook_keeps_the_policy_and_selectors_of_a_controller_but_not_those_of_a_person() {
    let world = World::shared();
    let webhook = json!({
        "name": "v.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 5,
        "clientConfig": {"service": {"name": "none", "namespace": "mesh"}},
        "failurePolicy": "Ignore", "namespaceSelector": {"matchLabels": {"mesh": "on"}},
    });
    let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": WEBHOOKS, "metadata": {"name": "mesh"}, "webhooks": [webhook]});
    let service = world.installed("mesh", json!({"objects": [object]}));
    let edit = |manager: &str, fields: Value| {
        let patch = json!({"webhooks": [with(json!({"name": "v.example.test"}), fields)]}).to_string();
        kubectl(&service, &["patch", WEBHOOKS, "mesh", "--field-manager", manager, "-p", &patch]);
    };
    edit("kubectl-patch", json!({"failurePolicy": "Fail"}));
    world.api.wait(WEBHOOKS, "mesh", "/webhooks/0/failurePolicy", "Ignore");

    let selector =
        json!({"matchLabels": {"mesh": "on"}, "matchExpressions": [{"key": "system", "operator": "DoesNotExist"}]});
    edit("pilot-discovery", json!({"failurePolicy": "Fail", "namespaceSelector": selector, "timeoutSeconds": 9}));
    let repaired = world.api.wait(WEBHOOKS, "mesh", "/webhooks/0/timeoutSeconds", 5)["webhooks"][0].take();
    assert_eq!((&repaired["failurePolicy"], &repaired["namespaceSelector"]), (&json!("Fail"), &selector));
    service.pass().wait("Sync", "InSync");
    service.delete().gone();
}

#[test]
fn strict_removes_what_people_have_added_and_nothing_else() {
    let world = World::shared();
    let web = deployment(json!({}), json!({"env": [{"name": "A", "value": "a"}], "ports": [{"containerPort": 80}]}));
    let service = world.installed("strict", json!({"objects": [web, claim("data")]}));
    let pod_spec = || world.api.get("Deployment", &service.at("web"))["spec"]["template"]["spec"].take();
    let declared = pod_spec();
    let added =
        r#"{"spec": {"template": {"spec": {"containers": [{"name": "extra", "image": "x"}], "hostPID": true}}}}"#;
    kubectl(&service, &["rollout", "restart", "deploy/web"]);
    kubectl(&service, &["set", "env", "deploy/web", "DEBUG=1", "TRACE=1"]);
    kubectl(&service, &["patch", "deploy/web", "-p", added]);
    kubectl(&service, &["annotate", "deploy/web", "pvc/data", "note=x", "helm.sh/resource-policy=keep"]);
    kubectl(&service, &["label", "deploy/web", "robot=x", "--field-manager=robot"]);
    service.pass().wait("Sync", "InSync");
    assert_eq!((items(&pod_spec()["containers"]).len(), service.events("DriftRepaired")), (2, Vec::new()));

    service.annotate("drift", "strict").told("DriftRepaired", "Deployment strict/web was added to at");
    let web = world.api.get("Deployment", &service.at("web"));
    assert_eq!(pod_spec(), declared);
    assert!(web["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string());
    let (annotations, labels) = (&web["metadata"]["annotations"], &web["metadata"]["labels"]);
    assert_eq!(
        [&annotations["note"], &annotations["helm.sh/resource-policy"], &labels["robot"]],
        [&Value::Null, &json!("keep"), &json!("x")]
    );

    kubectl(&service, &["annotate", "configmap/strict", "ops.shturval.tech/drift-ignore-fields=/data/mine"]);
    kubectl(&service, &["patch", "configmap/strict", "-p", r#"{"data": {"mine": "1", "stray": "1"}}"#]);
    let data = world.api.wait("ConfigMap", &service.own(), "/data/stray", Value::Null)["data"].take();
    assert_eq!(
        (&data["mine"], &world.api.get(CLAIM, &service.at("data"))["metadata"]["annotations"]["note"]),
        (&json!("1"), &json!("x"))
    );
    service.set(json!({"version": "1.1.0"})).ready_at(2).wait("Sync", "InSync");
}

#[test]
fn strict_leaves_a_ca_bundle_and_what_an_adopted_namespace_had() {
    let world = World::shared();
    let client = json!({"service": {"name": "none", "namespace": "strict-heir"}});
    let webhook = json!({"name": "v.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client});
    let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": WEBHOOKS, "metadata": {"name": "strict-heir"}, "webhooks": [webhook]});
    world.namespace("strict-heir");
    world.kubectl(&["label", "namespace/strict-heir", "istio-injection=enabled"], "").ok();
    let service = world.installed("strict-heir", json!({"objects": [namespace("strict-heir"), object]}));
    let patch = json!({"metadata": {"labels": {"stray": "x"}}, "webhooks": [{"name": "v.example.test", "clientConfig": {"caBundle": "eA=="}}]});
    kubectl(&service, &["patch", WEBHOOKS, "strict-heir", "-p", &patch.to_string()]);
    service.annotate("drift", "strict").told("DriftRepaired", "/metadata/labels/stray");
    service.pass().wait("Sync", "InSync");
    assert_eq!(world.api.get(WEBHOOKS, "strict-heir")["webhooks"][0]["clientConfig"]["caBundle"], "eA==");
    assert_eq!(world.api.get("Namespace", "strict-heir")["metadata"]["labels"]["istio-injection"], "enabled");
    service.delete().gone();
}
