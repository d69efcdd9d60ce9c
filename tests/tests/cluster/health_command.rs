//! `health`, and what nobody judges.

use crate::*;

fn health(service: &Handle, manifest: Option<Value>) -> Ran {
    let trial = manifest.iter().map(|_| "--plugin=-");
    let arguments: Vec<_> = ["health", &service.name, "-o=json"].into_iter().chain(trial).collect();
    service.world.cli(&arguments, &manifest.map(|it| it.to_string()).unwrap_or_default())
}

fn manifest(name: &str, service: &Handle, spec: Value) -> Option<Value> {
    Some(resource("ShturvalPlugin", name, with(spec, json!({"selector": {"services": [service.name]}}))))
}

#[test]
fn a_custom_kind_that_nobody_judges_is_named_with_its_recipe() {
    let world = World::shared();
    world.api.apply(&crd("Gizmo", "v1", json!({})));
    let status = json!({"conditions": [{"type": "Ready", "status": "False", "message": "jammed"}]});
    let gizmo = json!({"apiVersion": "example.test/v1", "kind": "Gizmo", "metadata": {"name": "a"}, "status": status});
    let service = world.installed("unjudged", json!({"objects": [gizmo]}));
    assert_contains(&service.wait("Healthy", "Healthy"), "no plugin judges Gizmo.example.test");
    let report = health(&service, None).json();
    assert_eq!(report["unjudged"], json!([{"kind": "Gizmo.example.test", "recipe": "ready-condition"}]));
    assert_contains(&world.cli(&["health", "unjudged"], "").ok(), "plugin recipe ready-condition | kubectl apply");

    let recipe = yaml(&world.cli(&["plugin", "recipe", "ready-condition"], "").ok());
    let trial = health(&service, manifest("unjudged", &service, recipe["spec"].clone()));
    assert_eq!((trial.code, &trial.json()["unjudged"]), (1, &json!([])));
    let changes = json!([
        {"what": "Gizmo unjudged/a", "from": "None", "to": "Progressing"},
        {"what": "service unjudged", "from": "Healthy", "to": "Progressing"},
    ]);
    assert_eq!(trial.json()["changes"], changes);
    assert!(world.api.find("ShturvalPlugin", "unjudged").is_none());
}

#[test]
fn checks_are_run_now_unless_only_the_cluster_reaches_them() {
    let (world, server) = (World::shared(), Endpoint::start(Reply::ok("")));
    let service = world.installed("examined", json!({"replicas": 1}));
    // The operator asks no name server for a check whose Secret is missing.
    let inner = json!({"name": "inner", "http": {"url": "http://${name}.${namespace}.svc/", "secret": "absent"}});
    let outer = with(polling("outer", &server), json!({"every": "1h"}));
    world.plugin("examined", with(probes(json!([inner, outer])), json!({"failurePolicy": "Ignore"})));
    service.check_is("inner", "Unknown");
    service.check_is("outer", "Healthy");
    server.set(Reply::status(500));

    let report = health(&service, None).json();
    let shown = |list: &str, fields: [&str; 3]| -> Value {
        items(&report[list]).iter().map(|line| fields.map(|field| line[field].clone()).to_vec()).collect()
    };
    assert_eq!(
        shown("checks", ["name", "status", "fromOperator"]),
        json!([["inner", "Unknown", true], ["outer", "Degraded", false]])
    );
    assert_eq!(
        shown("objects", ["kind", "status", "plugin"]),
        json!([["ConfigMap", "None", ""], ["Deployment", "Healthy", "default-health"]])
    );
    assert_eq!((&report["name"], &report["status"]), (&json!("examined"), &json!("Degraded")));
    assert_contains(
        text(&report["notes"][0]),
        "only the cluster reaches examined.examined.svc:80; this is the operator's last",
    );

    let typo = |current: &str| cel(json!([{"apiVersion": "apps/v1", "kind": "Deploymnet", "current": current}]));
    let trial = health(&service, manifest("other", &service, typo("true"))).json();
    assert_eq!(trial["changes"], json!([]));
    assert_contains(text(&trial["warnings"][0]), "did you mean Deployment?");
    let pods = json!([{"name": "pods", "objects": {"apiVersion": "v1", "kind": "Pod", "labels": "app=typo"}, "healthy": "true"}]);
    let trial = health(&service, manifest("other", &service, probes(pods))).json();
    assert_eq!(trial["warnings"], json!(["plugin other: check pods matches no Pod"]));
    world.plugin("examined", with(probes(json!([])), json!({"failurePolicy": "Ignore"})));
    world.plugin_is("examined", "InvalidSettings");
    assert_contains(&world.cli(&["health", "examined"], "").stdout, "check outer: the previous version of its plugin");
    let broken = health(&service, manifest("other", &service, typo("==")));
    assert!(broken.code == 2 && broken.stderr.contains("plugin other would not load"), "{broken:?}");
}
