//! The operator against a real API server and real Helm. One binary, so that most tests share one cluster.

mod adoption;
mod autoscaling;
mod chart_hooks;
mod check_advice;
mod check_timing;
mod client_side;
mod commands;
mod crds;
mod dependencies;
mod drift;
mod error_secrecy;
mod examples;
mod field_owners;
mod getting_started;
mod health;
mod health_command;
mod helm_input;
mod hooks;
mod interruptions;
mod jobs;
mod lasting_secrecy;
mod lifecycle;
mod lifecycle_hooks;
mod like_helm;
mod long_hooks;
mod lookup_secrecy;
mod monitoring;
mod moving_in;
mod not_drift;
mod notifications;
mod patches;
mod plan_agrees;
mod plan_at_random;
mod plan_distrust;
mod plan_gates;
mod plan_secrecy;
mod plugin_limits;
mod plugins;
mod probe_examples;
mod probe_failures;
mod process;
mod pruning;
mod recovery;
mod refusals;
mod registries;
mod release_names;
mod releases;
mod repositories;
mod restores;
mod retries;
mod reversibility;
mod rollback_safety;
mod rollout_commands;
mod rollout_restarts;
mod rollouts;
mod secrecy;
mod settling;
mod shared_objects;
mod signatures;
mod slow_steps;
mod strict_drift;
mod suspension;
mod team_checks;
mod transforms;
mod undoing;
mod uninstalls;
mod unserved_kinds;
mod values;
mod values_from;
mod watches;
mod weak_secrecy;
mod webhooks;

use shturval_tests::*;

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

const CLAIM: &str = "PersistentVolumeClaim";
const REPO: &str = "ShturvalRepoConfig";
const CRD: &str = "CustomResourceDefinition";

/// Nothing binds a claim here, so its health is ignored.
fn claim(name: &str) -> Value {
    let metadata = json!({"name": name, "annotations": {"ops.shturval.tech/health": "ignore"}});
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": CLAIM, "metadata": metadata, "spec": spec})
}

fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// A Deployment `web` of no replicas, with these fields in its spec and in its container.
fn deployment(spec: Value, container: Value) -> Value {
    let (labels, container) = (json!({"app": "web"}), with(json!({"name": "app", "image": "app"}), container));
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = with(json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template}), spec);
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

/// A Job that runs once, and ends as the stand-in kubelet ends this image.
fn job(name: &str, image: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "it", "image": image}]});
    let spec = json!({"backoffLimit": 0, "template": {"spec": pod}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
}

/// The object as a chart's hook of these events.
fn chart_hook(object: Value, events: &str) -> Value {
    with_metadata(object, "annotations", json!({"helm.sh/hook": events}))
}

/// The values with a hook that fails an upgrade once its objects have been written.
fn failing(values: Value) -> Value {
    with(values, json!({"hooks": {"post-upgrade": "broken"}}))
}

/// The values with an object that fails an upgrade while its objects are written, and so before anything is deleted.
/// Its dry run does not count, since the hook might make the namespace.
fn half_refused(values: Value) -> Value {
    let stray = with_metadata(config_map("stray", json!({})), "namespace", json!("nowhere"));
    with(values, json!({"hooks": {"pre-upgrade": "fine"}, "raw": stray.to_string().replace("}}", "} }")}))
}

const ILL: &str = "ErrorServiceNotHealthy";

/// The spec of a plugin with these probes.
fn probes(probes: Value) -> Value {
    json!({"source": {"builtin": "probe"}, "settings": {"probes": probes}})
}

/// A probe that asks this server every second.
fn polling(name: &str, server: &Server) -> Value {
    json!({"name": name, "every": "1s", "http": {"url": server.url}})
}

/// The spec of a plugin with these CEL checks.
fn cel(checks: Value) -> Value {
    json!({"source": {"builtin": "cel"}, "settings": {"checks": checks}})
}

/// Loads a built-in for the service of the same name, unless `spec` says otherwise.
fn builtin(world: &World, name: &str, builtin: &str, spec: Value) {
    world.plugin(name, with(json!({"source": {"builtin": builtin}}), spec));
    world.plugin_is(name, "Loaded");
}

const REJECTED: &str = "RolloutRejected";

/// A service with a verified revision, whose check goes by its greeting: `bad` is Degraded and `slow` is Progressing.
fn judged<'a>(world: &'a World, name: &str, values: Value) -> Handle<'a> {
    let verdicts = json!({"failed": "data.greeting.startsWith('bad')", "inProgress": "data.greeting == 'slow'"});
    let check = json!({"apiVersion": "v1", "kind": "ConfigMap", "when": "has(data.greeting)", "current": "true"});
    world.plugin(name, cel(json!([with(check, verdicts)])));
    world.plugin_is(name, "Loaded");
    let service = world.installed(name, values);
    service.verify_upgrades("3s", "1s");
    service
}

fn greet<'a>(service: &'a Handle<'a>, greeting: &str) -> &'a Handle<'a> {
    service.set(json!({"customvalues": {"greeting": greeting}}))
}

/// An entry of `valuesFrom` that puts the key `password` of a Secret at this path.
fn password_from(secret: &str, path: &str) -> Value {
    json!({"kind": "Secret", "name": secret, "valuesKey": "password", "targetPath": path})
}

/// A ready service whose value `word` is the password of its Secret `db`.
fn with_password<'a>(world: &'a World, name: &str, password: &str) -> Handle<'a> {
    world.namespace(name);
    world.handle(name).secret("db", json!({"password": password}));
    let service = world.service(name, json!({"valuesFrom": [password_from("db", "word")]}));
    service.ready();
    service
}

/// Adds a repository to the shared world. It lasts as long as the server.
fn publish(name: &str, charts: impl IntoIterator<Item = Chart>) -> Server {
    let server = Repository::of(charts).serve();
    World::shared().add_repository(name, json!({"url": server.url}));
    server
}

/// A repository and a service in the shared world, both of this name.
fn using(name: &str, spec: Value) -> Handle<'static> {
    World::shared().add_repository(name, spec);
    World::shared().service(name, json!({"reponame": name}))
}

/// Waits until a repository of the shared world cannot be reached, and returns why.
fn sync_failure(name: &str) -> String {
    World::shared().api.wait_for_reason(REPO, name, "Sync", "ErrorCheckHelmRepo")
}

/// The object with this field of its metadata.
fn with_metadata(mut object: Value, field: &str, value: Value) -> Value {
    object["metadata"][field] = value;
    object
}

/// Installs the app chart as the service's release, with plain Helm.
fn install_by_hand(service: &Handle, values: &Value, more: &[&str]) {
    let chart = archive(service, &Chart::app("1.0.0"));
    let arguments = [&[&chart, "--create-namespace", "--values=-"], more].concat();
    run(&mut service.helm("install", &arguments), values.to_string()).ok();
}

/// What `plan` says about one service with this spec.
fn plan(service: &Handle, spec: Value) -> Value {
    plan_with(service, spec, &[])
}

/// The same if the spec's templates may see secrets.
fn trusting_plan(service: &Handle, spec: Value) -> Value {
    plan_with(service, spec, &["--trust-files"])
}

fn plan_with(service: &Handle, spec: Value, flags: &[&str]) -> Value {
    let manifest = as_yaml(&World::service_manifest(&service.name, spec));
    service.world.cli(&[&["plan", "-f=-", "-o=json"], flags].concat(), &manifest).json()["services"][0].take()
}

/// Writes a chart where Helm, run by hand, finds it.
fn archive(service: &Handle, chart: &Chart) -> String {
    service.world.workspace.write(&format!("{}/{}", service.name, chart.file_name()), chart.archive())
}

/// JSON with escapes for the characters that YAML does not take as they are.
fn as_yaml(value: &Value) -> String {
    let escape = |character: char| match character {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{feff}' => format!("\\u{:04x}", u32::from(character)),
        _ => character.into(),
    };
    value.to_string().chars().map(escape).collect()
}

fn documents(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

/// A namespaced kind in the group `example.test`.
fn crd(kind: &str, version: &str, spec_fields: Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "properties": {
        "spec": {"type": "object", "properties": spec_fields},
        "status": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    }});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.test")},
        "spec": {
            "group": "example.test",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

/// Makes these rules, in YAML, all that the user `limited` may do.
fn grant(plane: &ControlPlane, rules: &str) {
    let metadata = json!({"name": "limited"});
    plane.api.apply(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, "rules": yaml(rules)}));
    let (role, subjects) =
        (json!({"kind": "ClusterRole", "name": "limited"}), json!([{"kind": "User", "name": "limited"}]));
    plane.api.apply(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": metadata, "roleRef": role, "subjects": subjects}));
}

/// Makes this expression a rule for the Deployments in the service's namespace. `parameters` names a ConfigMap there.
fn enforce(service: &Handle, expression: &str, parameters: Option<&str>) {
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": expression}],
        "paramKind": parameters.map(|_| json!({"apiVersion": "v1", "kind": "ConfigMap"})),
    });
    let scope = json!({
        "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": service.name}}},
        "paramRef": parameters.map(|name| json!({"name": name, "parameterNotFoundAction": "Allow"})),
    });
    apply_policy(service.world, &service.name, policy, scope);
}

/// Applies an admission policy of this name, and a binding that denies what fails it. `scope` is the rest of the binding.
fn apply_policy(plane: &ControlPlane, name: &str, policy: Value, scope: Value) {
    let binding = with(json!({"policyName": name, "validationActions": ["Deny"]}), scope);
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        let (version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": name}));
        plane.api.apply(&json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}));
    }
}

/// Creates `object` in the shared world as a controller would, with this live owner.
fn create_owned(object: Value, namespace: &str, owner: &Value) -> Value {
    let [name, uid] = ["name", "uid"].map(|field| &owner["metadata"][field]);
    let reference = json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid}]);
    let owned = with_metadata(object, "ownerReferences", reference);
    World::shared().api.apply(&with_metadata(owned, "namespace", json!(namespace)))
}

/// Registers the aggregated API `down.example.test/v1`, which nothing serves.
fn add_api_that_is_down(world: &World) {
    // There is no such Service, so nothing is dialled.
    let spec = json!({
        "group": "down.example.test", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "absent"},
    });
    let metadata = json!({"name": "v1.down.example.test"});
    world.api.apply(
        &json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": spec}),
    );
    until("it is down", || matches!(world.api.read("/apis/down.example.test/v1"), Err((503, _))));
}

/// A world whose operator goes through a proxy.
fn proxied(plane: ControlPlane) -> (World, Proxy) {
    let proxy = Proxy::start(&plane, "operator");
    let flags = ["--settle-time=0", "--max-history=9", &format!("--kubeconfig={}", proxy.kubeconfig)];
    (World::on(plane, &flags), proxy)
}

/// A world whose operator finds this shell script as `helm`. Its path is returned too.
fn world_with_helm(script: &str, flags: &[&str]) -> (World, String) {
    let plane = ControlPlane::start();
    let helm = plane.workspace.write("bin/helm", format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(&helm, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("PATH={}:{}", plane.workspace.path.join("bin").display(), std::env::var("PATH").unwrap());
    (World::on(plane, &[flags, &[&path]].concat()), helm)
}

/// Lets the pending Pod of a hook Job succeed, once it is there.
fn finish_hook(service: &Handle, hook: &str) {
    let pod = hook_pod(service, hook);
    service.world.api.patch("Pod", &pod, json!({"metadata": {"annotations": {"outcome": "fine"}}}));
}

fn hook_pod(service: &Handle, hook: &str) -> String {
    let query = format!("labelSelector=job-name%3D{hook}&fieldSelector=status.phase%3DPending");
    let pod =
        eventually("the hook runs", || service.world.api.list("Pod", &service.name, &query).pop().ok_or("no Pod"));
    service.at(text(&pod["metadata"]["name"]))
}

/// A CRD without the fields that are ours, and with conditions of the barest kind.
fn standard(plural: &str, spec: &[&str], status: &[&str]) -> Value {
    let mut crd = yaml(&std::fs::read_to_string(source(&format!("crds/{plural}.yaml"))).unwrap());
    for version in crd["spec"]["versions"].as_array_mut().unwrap() {
        let parts = &mut version["schema"]["openAPIV3Schema"]["properties"];
        parts["spec"]["properties"].as_object_mut().unwrap().retain(|field, _| !spec.contains(&field.as_str()));
        parts["status"]["properties"].as_object_mut().unwrap().retain(|field, _| status.contains(&field.as_str()));
        parts["status"]["properties"]["conditions"]["items"]["properties"]
            .as_object_mut()
            .unwrap()
            .remove("observedGeneration");
    }
    crd
}

fn with_standard_crds() -> ControlPlane {
    let status = [
        "ready",
        "currentMode",
        "currentVersion",
        "conditions",
        "appliedCustomValues",
        "appliedMode",
        "appliedPatches",
    ];
    let crds = [
        standard("shturvalrepoconfigs", &["secretRef"], &["ready", "conditions"]),
        standard("shturvalserviceconfigs", &["valuesFrom"], &status),
        standard("shturvalservicepatches", &["valuesFrom"], &["observedGeneration", "conditions"]),
    ];
    ControlPlane::with_crds(&crds)
}
