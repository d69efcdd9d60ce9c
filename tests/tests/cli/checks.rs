//! What tells a user, before a cluster does, that a health check is wrong.

use crate::*;

fn plugin(builtin: &str, spec: Value) -> String {
    let spec = with(json!({"source": {"builtin": builtin}, "selector": {}}), spec);
    resource("ShturvalPlugin", "check", spec).to_string()
}

#[test]
fn validate_loads_the_settings_of_built_ins() {
    let cel =
        |current: &str| plugin("cel", json!({"settings": {"checks": [{"apiVersion": "v1", "current": current}]}}));
    let probe = |probe: Value| plugin("probe", json!({"settings": {"probes": [with(json!({"name": "a"}), probe)]}}));
    let http = |request: Value| probe(json!({"http": with(json!({"url": "http://web/"}), request)}));
    let objects =
        |query| probe(json!({"objects": with(json!({"apiVersion": "v1", "kind": "Pod"}), query), "healthy": "true"}));
    let tcp = json!({"address": "db:1"});
    let faults = [
        (cel("status.ready =="), "checks[0] (v1)"),
        (cel("status.phase.startWith('R')"), "startWith"),
        (plugin("lua", json!({"settings": {"checks": [{"kind": "Pod", "script": "if then"}]}})), "checks[0]"),
        (probe(json!({"tcp": tcp, "every": "999ms"})), "check a: every: it must be at least 1s"),
        (probe(json!({"tcp": tcp, "timeout": "61s"})), "check a: timeout"),
        (probe(json!({"tcp": {"address": "db"}})), "check a: address: it must be host:port"),
        (http(json!({"url": "web/ready"})), "check a: url: must be an http://"),
        (http(json!({"url": "http://me:hunter2@web/"})), "put the user and the password in a Secret"),
        (http(json!({"headers": {"a": "hunter2\r\nb: c"}})), "headers: a has a control character"),
        (http(json!({"secret": "other/login"})), "check a: secret"),
        (objects(json!({"labels": "app: shop"})), "check a: labels"),
        (objects(json!({"kind": "pods"})), "check a: kind"),
        (plugin("probe", json!({"for": "2 minutez"})), "spec.for"),
        (plugin("default-hooks", json!({"interfaces": ["health"]})), "spec.interfaces: the component exports hooks"),
    ];
    for (manifest, cause) in faults {
        let ran = command(&["validate", "-f=-"], manifest);
        assert!(ran.code == 1 && ran.stdout.contains(cause) && !ran.stdout.contains("hunter2"), "{cause}: {ran:?}");
    }
}

#[test]
fn validate_points_at_the_entry_and_warns_of_a_grant_that_can_never_match() {
    let example = std::fs::read_to_string(source("examples/probes/restarts.yaml")).unwrap();
    let manifest = format!("{example}      - {{name: second}}\n  grants: {{read: [{{kind: batch/Job}}]}}\n");
    let (ran, line) = (command(&["validate", "-f=-"], &manifest), example.lines().count() + 1);
    assert_contains(&ran.stdout, &format!(":{line}: error: ShturvalPlugin shop-restarts: spec.settings: probes[1]"));
    assert_contains(&ran.stdout, r#"can never match; write {group: "batch", kind: Job}"#);
}

#[test]
fn a_plugin_with_a_thousand_probes_loads_and_one_more_is_refused() {
    for (count, code) in [(1000, 0), (1001, 1)] {
        let probe = |number| json!({"name": format!("p{number}"), "http": {"url": "http://web/"}, "healthy": "response.status == 200"});
        let spec = json!({"settings": {"probes": (0..count).map(probe).collect::<Value>()}});
        let ran = command(&["validate", "-f=-"], plugin("probe", spec));
        assert_eq!((ran.code, ran.stdout.contains("limit of 1000 checks")), (code, code == 1), "{ran:?}");
    }
}

#[test]
fn plugin_check_says_what_the_operator_would_not_see() {
    let checks = json!([{"apiVersion": "v1", "kind": "Pod", "current": "false"}, {"apiVersion": "v1", "kind": "Pdo", "current": "true"}]);
    let workspace = Workspace::default();
    let file = workspace.write("check.yaml", plugin("cel", json!({"settings": {"checks": checks}})));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "labels": {"app.kubernetes.io/instance": "shop"}},
        "status": {"containerStatuses": [{"restartCount": 4}]}});
    let arguments = ["plugin", "check", "--plugin", &file, "--plugin=examples/probes/restarts.yaml", "-", "-o=json"];
    let ran = command(&arguments, pod.to_string());
    assert_contains(&ran.stderr, "plugin check may never see Pod a: only what a chart renders is judged");
    assert_contains(&ran.stderr, "settings.checks[1] matches nothing: there is no Pdo in the files; did you mean Pod?");
    let restarts = &ran.json_lines()[1];
    assert_eq!((&restarts["name"], &restarts["status"]), (&json!("restarts"), &json!("Degraded")));
    assert_contains(text(&restarts["message"]), "the objects are Pod a");
}

#[test]
fn every_recipe_is_listed_and_printed() {
    let listed = command(&["plugin", "recipe", "-o=json"], "").json();
    let names: Vec<_> = items(&listed["recipes"]).iter().map(|it| format!("{}.yaml", text(&it["name"]))).collect();
    let files = std::fs::read_dir(source("plugins/recipes")).unwrap().flatten();
    let mut files: Vec<_> = files.map(|file| file.file_name().into_string().unwrap()).collect();
    files.retain(|name| name.ends_with(".yaml"));
    files.sort();
    assert_eq!(names, files);
    let printed = command(&["plugin", "recipe", "strimzi"], "").ok();
    assert_eq!(printed, std::fs::read_to_string(source("plugins/recipes/strimzi.yaml")).unwrap());
    assert_contains(&command(&["plugin", "recipe", "strimzy"], "").stderr, "did you mean strimzi?");
}
