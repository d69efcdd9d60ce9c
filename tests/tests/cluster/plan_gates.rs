//! What a plan has to catch before a pull request is merged.

use crate::*;

fn plan_files(world: &World, objects: &[Value], flags: &[&str]) -> Ran {
    world.cli(&[&["plan", "-f=-"], flags].concat(), &documents(objects))
}

#[test]
fn what_the_files_lack_is_pruned_and_a_wait_without_end_is_refused() {
    let world = World::start(&["--settle-time=0"]);
    world.handle("web").patch("tuning", json!({"customvalues": {"greeting": "patched"}}));
    let [base, web, old] =
        [("base", json!({})), ("web", json!({"dependency": ["base"]})), ("old", json!({}))].map(|(name, spec)| {
            world.service(name, spec.clone()).ready();
            World::service_manifest(name, spec)
        });
    assert_contains(&plan_files(&world, std::slice::from_ref(&web), &[]).ok(), "stay unless you give --prune: tuning");
    insta::assert_snapshot!(plan_files(&world, &[base, web.clone()], &["--prune", "-o=markdown"]).ok());

    let patch = resource("ShturvalServicePatch", "left", json!({"shturvalServiceConfigName": "old"}));
    assert_contains(&plan_files(&world, &[patch], &["--prune"]).stdout, "the files still have its patch left");
    assert_eq!(plan_files(&world, &[], &["--prune"]).code, 2);

    let plans = plan_files(&world, &[web, old], &["--prune", "-o=json"]);
    let reasons: Vec<_> = items(&plans.json()["services"]).iter().map(|it| it["reason"].clone()).collect();
    assert_eq!(
        (plans.code, json!(reasons)),
        (1, json!(["WaitingUninstallDependency", null, "WaitingInstallDependency"]))
    );
}

#[test]
fn a_misspelt_name_fails_or_is_warned_of() {
    let world = World::shared();
    world.installed("spelling", json!({}));
    let patch = resource("ShturvalServicePatch", "spelling", json!({"shturvalServiceConfigName": "speling"}));
    let dependent = World::service_manifest("spelling-user", json!({"dependency": ["speling"]}));
    let plugin = resource(
        "ShturvalPlugin",
        "spelling",
        with(probes(json!([{"name": "a", "tcp": {"address": "a:1"}}])), json!({"selector": {"services": ["speling"]}})),
    );
    for (object, code, part) in
        [(patch, 1, "did you mean spelling?"), (dependent, 1, "no such service"), (plugin, 0, "did you mean")]
    {
        let ran = plan_files(world, &[object], &[]);
        assert!(ran.code == code && ran.stdout.contains(part), "{ran:?}");
    }
}

#[test]
fn no_password_is_shown_from_a_url_or_from_an_object_that_is_taken_over() {
    let world = World::shared();
    let with_variables = |token: &str, url: &str| {
        deployment(json!({}), json!({"env": [{"name": "API_TOKEN", "value": token}, {"name": "DB", "value": url}]}))
    };
    world.namespace("leaky");
    world
        .kubectl(&["apply", "-n=leaky", "-f=-"], &with_variables("hunter-one", "pg://a:hunter-two@old").to_string())
        .ok();
    let values = json!({"objects": [with_variables("hunter-three", "pg://a:hunter@4@new")]});
    let service =
        World::service_manifest("leaky", json!({"customvalues": values, "extraargs": {"take-ownership": "true"}}));
    for format in ["-o=text", "-o=json", "-o=markdown"] {
        let shown = plan_files(world, std::slice::from_ref(&service), &[format]).ok();
        assert!(!shown.contains("hunter") && shown.contains("pg://a:***@new"), "{shown}");
    }
}

#[test]
fn a_changed_health_plugin_shows_its_verdicts() {
    let world = World::shared();
    let service = world.installed("verdicts", json!({}));
    let check =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "failed": "data.greeting == 'hello'", "current": "true"}]);
    let plugin =
        resource("ShturvalPlugin", "verdicts", with(cel(check), json!({"selector": {"services": ["verdicts"]}})));
    let ran = plan_files(world, std::slice::from_ref(&plugin), &["--exit-code"]);
    assert!(ran.code == 1 && ran.stdout.contains("health of service verdicts: Healthy -> Degraded"), "{ran:?}");
    world.api.apply(&plugin);
    service.wait("Ready", ILL);
    assert_eq!(plan_files(world, &[plugin], &["--exit-code"]).code, 0);
}

#[test]
fn objects_are_shown_whose_crds_come_with_the_change() {
    let world = World::shared();
    let thing = |kind: &str| json!({"apiVersion": "example.test/v1", "kind": kind, "metadata": {"name": "one"}});
    let chart = |name: &str, kind: &str, template: String| {
        Chart::new(name, "1.0.0")
            .file("crds/a.yaml", crd(kind, "v1", json!({})).to_string())
            .file("templates/a.yaml", template)
    };
    let asking = format!(
        "{{{{ if .Capabilities.APIVersions.Has \"example.test/v1/Asked\" }}}}\n{}\n{{{{ end }}}}",
        thing("Asked")
    );
    let own = chart("own", "Brought", documents(&[thing("Brought")]));
    let _server = publish("own-crds", [own, chart("asking", "Asked", asking)]);
    let services = [
        ("own-crds-a", json!({"dependency": ["own-crds-z"], "customvalues": {"objects": [thing("Brought")]}})),
        ("own-crds-b", json!({"reponame": "own-crds", "chart": "asking"})),
        ("own-crds-c", json!({"customvalues": {"objects": [thing("Lacking")]}})),
        ("own-crds-z", json!({"reponame": "own-crds", "chart": "own"})),
    ]
    .map(|(name, spec)| World::service_manifest(name, spec));
    let plans = plan_files(world, &services, &["-o=json"]).json();
    let outline = |plan: &Value| {
        let kinds = items(&plan["objects"]).iter().map(|object| text(&object["kind"]));
        format!(
            "{}: {}",
            text(&plan["action"]),
            kinds.collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" ")
        )
    };
    let expected = [
        "install: Brought ConfigMap",
        "install: Asked CustomResourceDefinition",
        "error: ConfigMap Lacking",
        "install: Brought CustomResourceDefinition",
    ];
    assert_eq!(items(&plans["services"]).iter().map(outline).collect::<Vec<_>>(), expected, "{plans}");
    assert_contains(text(&plans["services"][2]["message"]), "the cluster serves no Lacking in example.test/v1");
    assert!(!plans.to_string().contains("postrender"), "{plans}");

    services.iter().for_each(|service| drop(world.api.apply(service)));
    for (name, kind) in [("own-crds-a", "Brought"), ("own-crds-b", "Asked")] {
        world.handle(name).ready();
        world.kubectl(&["get", kind, "one", "-n", name], "").ok();
    }
    world.handle("own-crds-c").wait("Install", "ErrorInstallService");
    world.handle("own-crds-c").delete().gone();
}

#[test]
fn a_change_that_the_api_server_refuses_fails() {
    let selecting = |labels: Value| {
        let mut object = deployment(json!({"selector": {"matchLabels": labels}}), json!({}));
        object["spec"]["template"]["metadata"]["labels"] = json!({"app": "web", "v": "1"});
        object
    };
    let sound = selecting(json!({"app": "web", "v": "1"}));
    let service = World::shared().installed("immutable", json!({"objects": [sound]}));
    let bad_port = deployment(json!({}), json!({"ports": [{"containerPort": 99999}]}));
    let astray = with_metadata(config_map("a", json!({})), "namespace", json!("nowhere"));
    let numeric = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"port": 1}});
    let narrowed = json!({"objects": [selecting(json!({"app": "web"}))]});
    for (name, values, cause) in [
        ("immutable", narrowed.clone(), "field is immutable"),
        ("immutable", json!({"objects": [sound, astray]}), "the namespace of ConfigMap nowhere/a does not exist"),
        ("immutable", json!({"objects": [sound, config_map("a", json!({"port": 1}))]}), "refuses ConfigMap a"),
        ("immutable", json!({"objects": [sound, numeric]}), "refuses Secret a"),
        ("immutable-new", json!({"objects": [bad_port]}), "must be between 1 and 65535"),
    ] {
        let plan = plan(&service.world.handle(name), json!({"customvalues": values}));
        assert!(plan["action"] == "error" && text(&plan["message"]).contains(cause), "{plan}");
    }
    let mut recreated = sound.clone();
    recreated["spec"]["strategy"] = json!({"type": "Recreate"});
    assert_eq!(plan(&service, json!({"customvalues": {"objects": [recreated]}}))["action"], "upgrade");
    let moved = World::service_manifest("immutable", json!({"namespace": "elsewhere"}));
    assert_eq!(plan_files(service.world, &[moved], &[]).code, 1);
    service.set_values(narrowed).wait("Install", "ErrorUpdateService");
    service.delete().gone();
}

#[test]
fn what_the_rest_of_the_change_brings_or_frees_blocks_nothing() {
    let world = World::shared();
    let moving = with_metadata(config_map("moving", json!({})), "namespace", json!("gives"));
    world.installed("gives", json!({"objects": [moving]}));
    let login = |name: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": "gives"}, "stringData": {"password": "hunter2"}});
    let repo = json!({"url": world.chart_server.url, "secretRef": {"namespace": "gives", "name": "repo"}});
    let thing = json!({"apiVersion": "example.test/v1", "kind": "Filed", "metadata": {"name": "one"}});
    let from = with(password_from("db", "word"), json!({"namespace": "gives"}));
    let takes = json!({"reponame": "gives", "dependency": ["gives"], "valuesFrom": [from], "customvalues": {"objects": [moving]}});
    let files = [
        login("repo"),
        crd("Filed", "v1", json!({})),
        resource(REPO, "gives", repo),
        World::service_manifest("gives", json!({"customvalues": {"objects": [login("db"), thing]}})),
        World::service_manifest("takes", takes),
    ];
    let shown = plan_files(world, &files, &[]).ok();
    assert!(
        shown.contains("ConfigMap gives/moving: added") && shown.ends_with("1 to install, 1 to upgrade\n"),
        "{shown}"
    );
    files.iter().for_each(|object| drop(world.api.apply(object)));
    world.handle("takes").ready();
}

#[test]
fn a_neighbours_revision_that_goes_while_it_is_read_changes_no_plan() {
    let world = World::start(&[]);
    world.installed("shrinks", json!({"objects": [config_map("spare", json!({}))]}));
    let neighbour = world.installed("neighbour", json!({}));
    neighbour.set_values(json!({"replicas": 0})).ready_at(2);
    let (proxy, api) = (Proxy::start(&world, "operator"), world.api.clone());
    let (newest, mut is_there) = ("sh.helm.release.v1.neighbour.v2", true);
    let (deleted, deletions) = std::sync::mpsc::channel();
    proxy.fail_next(Failure::Dropped, move |request| {
        if request.contains(newest) && std::mem::take(&mut is_there) {
            api.delete("Secret", &format!("neighbour/{newest}"));
            deleted.send(()).unwrap();
        }
        false
    });
    let manifest = World::service_manifest("shrinks", json!({"customvalues": {"objects": []}})).to_string();
    let shown = run(cli(&["plan", "-f=-"]).env("KUBECONFIG", &proxy.kubeconfig), &manifest).ok();
    assert!(shown.contains("1 to upgrade") && !shown.contains("neighbour"), "{shown}");
    deletions.try_recv().unwrap();
}

#[test]
fn a_plan_without_the_right_to_write_says_what_it_could_not_check() {
    let world = World::start(&[]);
    world.installed("web", json!({}));
    grant(&world, "[{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]");
    let manifest = World::service_manifest("web", json!({"customvalues": {"replicas": 1}})).to_string();
    let limited = || run(cli(&["plan", "-f=-"]).env("KUBECONFIG", world.kubeconfig("limited")), &manifest);
    let shown = eventually("the role counts", || Some(limited()).filter(|ran| ran.code == 0).ok_or("refused")).stdout;
    assert!(shown.contains("Deployment web: added") && shown.contains("not every object could be checked"), "{shown}");
}

#[test]
fn a_value_that_was_set_by_hand_outlasts_the_file() {
    let service = World::shared().installed("hand-set", json!({"a": 1}));
    let by_a_bot = resource("ShturvalServiceConfig", "hand-set", json!({"customvalues": {"c": 3}})).to_string();
    service.set(json!({"customvalues": {"b": 2}})).ready_at(2);
    service.world.kubectl(&["apply", "--server-side", "--field-manager=bot", "-f=-"], &by_a_bot).ok();
    service.ready_at(3);
    assert_eq!(plan(&service, json!({"customvalues": {"a": 1}}))["action"], "none");
    assert_eq!(plan(&service, json!({}))["values"], json!([{"path": "a", "from": 1}]));
    World::shared().service("hand-set", json!({})).ready_at(4);
    assert_eq!(service.object()["spec"]["customvalues"], json!({"b": 2, "c": 3}));
}
