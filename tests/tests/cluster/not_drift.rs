//! What only looks like drift. Each case ends with a real edit to the same object, which must be the only repair.

use crate::*;

struct Case<'a> {
    service: Handle<'a>,
    kind: &'a str,
    name: String,
}

impl<'a> Case<'a> {
    /// The object under test is named like the service, and has the label `mark: chart`.
    fn install(name: &str, kind: &'a str, template: &str) -> Self {
        let raw = template.replace("NAMED", &format!("name: {name}-it, labels: {{mark: chart}}"));
        let service = World::shared().service(name, json!({"customvalues": {"raw": raw}}));
        service.wait("Sync", "InSync");
        Self { name: service.at(&format!("{name}-it")), service, kind }
    }

    fn change(&self, patch: Value) -> &Self {
        self.service.world.api.patch(self.kind, &self.name, patch);
        self
    }

    /// Returns the object after the repair.
    fn repairs_only_a_real_edit(&self) -> Value {
        self.service.pass().wait("Sync", "InSync");
        self.change(json!({"metadata": {"labels": {"mark": "edited"}}}));
        let object = self.service.world.api.wait(self.kind, &self.name, "/metadata/labels/mark", "chart");
        let events = self.service.event("DriftRepaired");
        assert!(
            events.ends_with("was edited at /metadata/labels/mark, and is put back") && events.lines().count() == 1,
            "{events}"
        );
        assert_eq!(self.service.revision(), 1);
        object
    }
}

fn workload(kind: &str, spec: &str, container: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: {kind}, metadata: {{NAMED}}, spec: {{{spec}, selector: {{matchLabels: {{a: b}}}}, template: \
         {{metadata: {{labels: {{a: b}}, annotations: null}}, spec: {{containers: [{{name: a, image: app, {container}}}]}}}}}}}}"
    )
}

#[test]
fn quantities_in_another_spelling() {
    let resources = "resources: {limits: {cpu: 1000m, memory: 1000M}, requests: {cpu: 0.5}}";
    Case::install("quantities", "Deployment", &workload("Deployment", "replicas: 0", resources))
        .repairs_only_a_real_edit();
    let text = Case::install(
        "quantity-text",
        "ConfigMap",
        "{apiVersion: v1, kind: ConfigMap, metadata: {NAMED}, data: {cpu: 1000m}}",
    );
    text.change(json!({"data": {"cpu": "1"}})).service.world.api.wait("ConfigMap", &text.name, "/data/cpu", "1000m");
}

#[test]
fn fields_that_the_server_drops_or_fills_in() {
    let claim = "replicas: 0, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}]";
    let container = "args: [], imagePullPolicy: '', livenessProbe: {initialDelaySeconds: 0, periodSeconds: 0, tcpSocket: {port: 80}}";
    Case::install("defaulted", "StatefulSet", &workload("StatefulSet", claim, container)).repairs_only_a_real_edit();
}

#[test]
fn replicas_belong_to_an_autoscaler_while_there_is_one() {
    for (name, replicas) in [("autoscaled", "replicas: 1"), ("autoscaled-null", "replicas: null")] {
        let case = Case::install(name, "Deployment", &workload("Deployment", replicas, ""));
        let (api, target) = (
            &case.service.world.api,
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": format!("{name}-it")}),
        );
        let metadata = json!({"namespace": name, "name": "scaler"});
        api.apply(&json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": {"maxReplicas": 9, "scaleTargetRef": target}}));
        assert_eq!(case.change(json!({"spec": {"replicas": 4}})).repairs_only_a_real_edit()["spec"]["replicas"], 4);
    }
    World::shared().api.delete("HorizontalPodAutoscaler", "autoscaled/scaler");
    World::shared().api.wait("Deployment", "autoscaled/autoscaled-it", "/spec/replicas", 1);
}

#[test]
fn an_injected_ca_bundle() {
    let (bundle, client) =
        (base64(Authority::default().pem()), "clientConfig: {caBundle: '', url: 'https://127.0.0.1:1/'}");
    let webhook = format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{NAMED}}, webhooks: [{{name: a.example.test, admissionReviewVersions: [v1], sideEffects: None, {client}}}]}}"
    );
    let local_api = "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.bundle.example.test, labels: {mark: chart}}, \
        spec: {group: bundle.example.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1, caBundle: '', service: {namespace: none, name: none}}}";
    let mut converted = crd("Bundle", "v1", json!({}));
    converted["metadata"]["labels"] = json!({"mark": "chart"});
    converted["spec"]["conversion"] =
        yaml(&format!("{{strategy: Webhook, webhook: {{conversionReviewVersions: [v1], {client}}}}}"));
    // An API that is down would hold up the deletion of other tests' namespaces.
    let world = World::start(&[]);
    for (kind, name, raw, pointer) in [
        (
            "ValidatingWebhookConfiguration",
            "hook",
            webhook.replace("NAMED", "name: hook, labels: {mark: chart}"),
            "/webhooks/0/clientConfig/caBundle",
        ),
        (
            "CustomResourceDefinition",
            "bundles.example.test",
            serde_saphyr::to_string(&converted).unwrap(),
            "/spec/conversion/webhook/clientConfig/caBundle",
        ),
        ("APIService", "v1.bundle.example.test", local_api.into(), "/spec/caBundle"),
    ] {
        let case = Case {
            service: world.service(&kind.to_lowercase(), json!({"customvalues": {"raw": raw}})),
            kind,
            name: name.into(),
        };
        case.service.wait("Sync", "InSync");
        let repaired = case.change(json!([{"op": "add", "path": pointer, "value": bundle}])).repairs_only_a_real_edit();
        assert_eq!(repaired.pointer(pointer), Some(&json!(bundle)));
    }
}

#[test]
fn secrets_as_text_or_filled_in_later() {
    let case = Case::install(
        "filled",
        "Secret",
        "{apiVersion: v1, kind: Secret, metadata: {NAMED}, stringData: {a: text}, data: {b: ''}}",
    );
    let filled = json!({"a": base64("text"), "b": base64("filled"), "c": base64("added")});
    assert_eq!(case.change(json!({"data": filled})).repairs_only_a_real_edit()["data"], filled);
}

#[test]
fn templates_that_differ_on_each_render() {
    let data = "a: '{{ randAlphaNum 9 }}', b: '{{ (genCA \"ca\" 1).Cert | b64enc }}', c: '{{ len (lookup \"v1\" \"ConfigMap\" .Release.Namespace .Release.Name) }}'";
    let case = Case::install(
        "random",
        "ConfigMap",
        &format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{NAMED}}, data: {{{data}}}}}"),
    );
    assert_eq!(case.service.world.api.get("ConfigMap", &case.name)["data"], case.repairs_only_a_real_edit()["data"]);
}

#[test]
fn the_rules_of_an_aggregated_role() {
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {NAMED}, rules: [], \
        aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}]}}";
    let case = Case::install("aggregated", "ClusterRole", role);
    case.service.world.api.wait("ClusterRole", &case.name, "/rules/0/verbs/0", "get");
    assert!(!items(&case.repairs_only_a_real_edit()["rules"]).is_empty());
}

#[test]
fn jobs_hooks_and_tests_that_are_gone_by_design() {
    let world = World::start(&[]);
    let raw = "{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: a, image: app}]}}}}";
    let service = world.installed("gone", json!({"raw": raw, "hooks": {"post-install": "app", "test": "app"}}));
    world.api.wait_until_gone("Job", "gone/once");
    world.restart_operator();
    service.pass().ready().wait("Sync", "InSync");
    assert_eq!((world.api.list("Job", "gone", ""), service.events("DriftRepaired")), (vec![], vec![]));
}

#[test]
fn a_label_or_namespace_that_is_overridden() {
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: overridden-meta-it, namespace: ignored, labels: {mark: chart, app.kubernetes.io/managed-by: chart}}}";
    Case::install("overridden-meta", "ClusterRole", role).repairs_only_a_real_edit();
}

#[test]
fn a_leader_annotation_that_changes_all_the_time() {
    let case = Case::install("restless", "ConfigMap", "{apiVersion: v1, kind: ConfigMap, metadata: {NAMED}}");
    let writes = || case.service.world.operator_writes().into_iter().filter(|write| write.contains("restless")).count();
    case.service.ready();
    let before = writes();
    (0..100).for_each(|tick| _ = case.change(json!({"metadata": {"annotations": {"leader": tick.to_string()}}})));
    case.service.pass();
    assert_eq!(writes() - before, 1, "only the status of the new generation");
    case.repairs_only_a_real_edit();
}

#[test]
fn a_manifest_is_parsed_as_helm_parses_it() {
    let manifest = "---\n# nothing\n---\napiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: Pod\n  metadata: {NAMED}\n  spec:\n    \
        enableServiceLinks: no\n    enableServiceLinks: yes\n    containers: [{name: a, image: app}]\n    volumes: [{name: v, secret: {secretName: s, defaultMode: 0644}}]\n";
    let pod = Case::install("sloppy", "Pod", manifest).repairs_only_a_real_edit();
    assert_eq!(
        (&pod["spec"]["enableServiceLinks"], &pod["spec"]["volumes"][0]["secret"]["defaultMode"]),
        (&json!(true), &json!(420))
    );
}
