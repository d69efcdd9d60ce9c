//! `status` and `plan`, which need a cluster.

use insta::assert_snapshot;

use crate::*;

#[test]
fn plan_predicts_what_the_operator_does_and_writes_nothing() {
    let world = World::start(&[]);
    world.api.wait_for_reason("ShturvalRepoConfig", "charts", "Ready", "Ready");
    let service = world.handle("web");
    let raw = "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {word: '{{ .Values.word }}'}}";
    let manifest = |spec: Value| {
        World::service_manifest("web", with(json!({"customvalues": {"word": "first-secret", "raw": raw}}), spec))
    };
    let patch = resource(
        "ShturvalServicePatch",
        "tuning",
        json!({"shturvalServiceConfigName": "web", "customvalues": {"replicas": 1, "word": "second-secret", "password": "third-secret"}}),
    );
    let mut shown = String::new();
    for (objects, action, reason, revision) in [
        (vec![manifest(json!({}))], "install", "Ready", 1),
        (vec![manifest(json!({}))], "none", "Ready", 1),
        (vec![patch, manifest(json!({"version": "^1.1"}))], "upgrade", "Ready", 2),
        (vec![manifest(json!({"mode": "absent", "iscritical": true}))], "refuse", "ServiceIsCritical", 2),
        (vec![manifest(json!({"mode": "absent"}))], "uninstall", "Absent", 0),
    ] {
        let writes = || {
            world
                .operator_writes()
                .into_iter()
                .filter(|write| !write.contains("dryRun") && !write.contains("/events"))
                .count()
        };
        let (before, input) = (writes(), documents(&objects));
        let (plan, as_json) =
            (world.cli(&["plan", "-f", "-", "--exit-code"], &input), world.cli(&["plan", "-f=-", "-o=json"], &input));
        assert_eq!(
            (plan.code, as_json.code, &as_json.json()["services"][0]["action"], writes()),
            (i32::from(action != "none"), 0, &json!(action), before),
            "{plan:?}"
        );
        assert!(!as_json.stdout.contains("-secret"));
        shown += &format!("{}\n", plan.stdout);

        // Together, as far as the operator can tell.
        world.operator().process.kill();
        objects.iter().for_each(|object| drop(world.api.apply(object)));
        world.restart_operator();
        service.wait("Ready", reason);
        world.api.wait_for_reason("ShturvalRepoConfig", "charts", "Ready", "Ready");
        assert_eq!(service.revision(), revision);
        world.operator().process.kill();
    }
    assert_snapshot!(shown);
}

#[test]
fn plan_shows_a_hooks_verdict_and_writes_without_making_them() {
    let world = World::shared();
    world.namespace("planned");
    let settings = json!({"refuse": "not today", "before": {"apply": [config_map("note", json!({}))]}});
    let source = world.upload("planned", &component_bytes("misbehaving"));
    let plugin = resource(
        "ShturvalPlugin",
        "planned",
        json!({"source": source, "selector": {"services": ["planned"]}, "settings": settings, "grants": {"write": [{"kind": "ConfigMap"}]}}),
    );
    let objects = [plugin, World::service_manifest("planned", json!({}))];
    assert_snapshot!(world.cli(&["plan", "-f=-"], &documents(&objects)).ok());
    objects.iter().for_each(|object| drop(world.api.apply(object)));
    world.handle("planned").wait("Install", "HookRefused");
    assert!(world.api.find("ConfigMap", "planned/note").is_none());
}

#[test]
fn status_shows_the_tree_and_the_root_cause_also_as_a_kubectl_plugin() {
    let world = World::start(&[]);
    let network = world.service("network", json!({"serviceclass": "cni"}));
    let storage = world
        .service("storage", json!({"dependencyclass": ["cni"], "customvalues": {"replicas": 1, "image": "broken"}}));
    let waiting = [
        world.service("database", json!({"dependency": ["storage"]})),
        world.service("web", json!({"dependency": ["database", "network"]})),
    ];
    world.service("legacy", json!({"mode": "absent", "dependency": ["network"]})).wait("Ready", "Absent");
    network.ready();
    storage.wait_for_message("Ready", "ErrorServiceNotHealthy", "CrashLoopBackOff");
    let pod = world.api.list("Pod", "storage", "").remove(0);
    waiting.iter().for_each(|service| drop(service.wait("Ready", "WaitingInstallDependency")));
    world.api.wait("ShturvalServiceConfig", "web", "/status/conditions/1/message", "waiting for database");
    let (tree, cause) = (world.cli(&["status"], ""), world.cli(&["status", "web"], ""));
    assert_eq!(
        (tree.code, cause.code, world.cli(&["status", "network"], "").code, world.cli(&["status", "nothing"], "").code),
        (1, 1, 0, 2)
    );
    assert_snapshot!(
        format!("{}\n{}", tree.stdout, cause.stdout).replace(text(&pod["metadata"]["name"]), "storage-POD")
    );
    assert_eq!(
        world.cli(&["status", "web", "-o=json"], "").json()["blockedBy"][0]["blockedBy"][0]["unhealthyObjects"][0]["plugin"],
        "default-health"
    );

    let odd = json!({"mode": "manual", "dependency": ["a\"]; <b> #x"], "dependencyclass": ["lacking"]});
    let extra = [world.service("odd", odd), world.service("alone", json!({"mode": "manual"}))];
    extra.iter().for_each(|service| drop(service.wait("Ready", "Manual")));
    let graphs = [&["-o=mermaid"][..], &["-o=dot"], &["-o=mermaid", "database"]];
    assert_snapshot!("graphs", graphs.map(|flags| world.cli(&[&["status"], flags].concat(), "").stdout).join("\n"));
    extra.iter().for_each(|service| service.delete().gone());
    let narrow = run(cli(&["status"]).env("KUBECONFIG", world.kubeconfig("operator")).env("COLUMNS", "60"), "").stdout;
    assert!(narrow.lines().all(|line| line.chars().count() <= 60) && narrow.contains("CrashLoopBackOff"), "{narrow}");

    for name in ["ssc", "shturval"] {
        let link = world.workspace.path.join(format!("kubectl-{name}"));
        std::os::unix::fs::symlink(binary(), &link).unwrap();
        assert_contains(&run(&mut world.command(link, &["--help"]), "").ok(), &format!("Usage: kubectl {name}"));
    }
    let mut kubectl = world.command("kubectl", &["shturval", "--context", "local", "status", "--watch"]);
    let watch = world.workspace.spawn(
        "watch",
        kubectl.env("PATH", format!("{}:{}", world.workspace.path.display(), std::env::var("PATH").unwrap())),
    );
    until("the first picture is shown", || watch.log().contains("1 of 4 ready"));
    storage.set_values(json!({}));
    until("the last picture is shown", || watch.log().contains("4 of 4 ready"));
}
