//! The three routes of `adopt`, each as far as a service that has changed nothing.

use crate::*;

fn adopt(world: &World, arguments: &[&str], input: &str) -> Ran {
    world.cli(&[&["adopt"], arguments].concat(), input)
}

fn pods(world: &World, namespace: &str, count: usize) -> Vec<Value> {
    eventually("the Pods exist", || {
        let uids: Vec<_> =
            world.api.list("Pod", namespace, "").iter().map(|it| it["metadata"]["uid"].clone()).collect();
        if uids.len() == count { Ok(uids) } else { Err(uids) }
    })
}

#[test]
fn namesakes_with_nulls_and_passwords_are_adopted_by_a_client_side_pipe() {
    let world = World::shared();
    let chart = archive(&world.handle("twin"), &Chart::app("1.0.0"));
    for team in ["twin-a", "twin-b"] {
        let values =
            "--set=replicas=1,resources.limits=null,conf=\ta\nb,db.password=hunter2,db.url=pg://app:hunter3@db";
        world.helm(&["install", "twin", &chart, "-n", team, "--create-namespace", values]).ok();
    }
    let before = pods(world, "twin-a", 1);
    let other = Repository::of([Chart::app("1.0.0").file("templates/more.yaml", "")]).serve();
    let repos = ["--repo", &format!("twin-other={}", other.url), "--repo=charts"];

    // One at a time, and neither has the name that the other would want.
    for (team, more) in [("twin-a", "--secrets"), ("twin-b", "twin")] {
        let printed = adopt(world, &[&["-n", team, more], &repos[..]].concat(), "");
        assert_eq!(
            printed.stderr.contains("look secret, and --secrets would move them into a Secret: db.password, db.url"),
            more != "--secrets"
        );
        assert!(printed.stderr.contains("--server-side") && !printed.stderr.contains("hunter"), "{printed:?}");
        let manifests = printed.ok();
        assert_eq!(world.cli(&["plan", "-f=-", "--server-side=false", "--exit-code"], &manifests).code, 0);
        world.kubectl(&["apply", "-f=-"], &manifests).ok();
        let service = world.handle(&format!("{team}-twin"));
        assert_contains(&service.ready_at(1).wait("Patch", "PatchesApplied"), "so resources.limits counts");
        assert_eq!(service.pass().object()["spec"]["reponame"], "charts");
        assert_eq!(service.object().to_string().contains("hunter"), more != "--secrets");
    }
    assert_eq!((world.handle("twin").history().len(), pods(world, "twin-a", 1)), (2, before));
    let again = adopt(world, &["twin", "-A", "--repo=charts"], "");
    assert!(
        again.stderr.contains("has the service twin-a-twin already") && !again.stdout.contains("kind:"),
        "{again:?}"
    );
}

#[test]
fn what_would_change_is_suspended_and_what_has_no_chart_is_left_out() {
    let world = World::shared();
    let release = world.handle("half-upgraded");
    install_by_hand(&release, &json!({}), &[]);
    let broken =
        run(&mut release.helm("upgrade", &[&archive(&release, &Chart::app("1.1.0")), "--set=replicas=-1"]), "");
    assert_ne!(broken.code, 0);
    world.helm(&["install", "stranger", &archive(&release, &Chart::new("stranger", "1.0.0")), "-n=half-upgraded"]).ok();

    let printed = adopt(world, &["-n=half-upgraded", "--repo=charts"], "");
    assert_contains(
        &printed.stderr,
        "release half-upgraded/stranger is left out: no repository of --repo has the chart",
    );
    assert_eq!(printed.code, 1);
    let edited = archive(&world.handle("edited-chart"), &Chart::app("1.0.0").file("values.yaml", "greeting: edited"));
    world.helm(&["install", "edited", &edited, "-n=edited-chart", "--create-namespace", "--set=size=10485760"]).ok();
    let said = adopt(world, &["-n=edited-chart", "--repo=charts"], "").stderr;
    assert!(
        ["chart in values.yaml", "is suspended", "the number at size"].iter().all(|part| said.contains(part)),
        "{said}"
    );
    world.kubectl(&["apply", "-f=-"], &printed.stdout).ok();
    release.wait("Install", "Suspended");
    assert_eq!((release.revision(), &release.object()["spec"]["version"]), (2, &json!("1.0.0")));
    assert_eq!(adopt(world, &["-n=half-upgraded", "--repo=lacking"], "").code, 2);
}

#[test]
fn a_plan_shows_the_drift_that_an_adoption_repairs() {
    let (world, release) = (World::shared(), World::shared().handle("scaled-by-hand"));
    install_by_hand(&release, &json!({"replicas": 0}), &[]);
    world.api.patch("Deployment", &release.own(), json!({"spec": {"replicas": 2}}));
    let manifests = adopt(world, &["-n=scaled-by-hand", "--repo=charts"], "").ok();
    let plan = world.cli(&["plan", "-f=-", "--exit-code"], &manifests);
    assert!(plan.code == 1 && plan.stdout.contains("-  replicas: 2\n    +  replicas: 0"), "{plan:?}");
    world.kubectl(&["apply", "-f=-"], &manifests).ok();
    world.api.wait("Deployment", &release.own(), "/spec/replicas", 0);
}

/// Flux does not run here, so Helm makes the release as Flux would: with its label, the chart's digest in the version,
/// and the Secrets in the namespace of the HelmRelease.
#[test]
fn a_helm_release_of_flux_keeps_its_revision_and_its_ignored_fields() {
    let (world, release) = (World::shared(), World::shared().handle("fluxed"));
    let marked =
        with_metadata(config_map("marked", json!({})), "labels", json!({"helm.toolkit.fluxcd.io/name": "web"}));
    let (chart, values) =
        (archive(&release, &Chart::app("1.0.0+0123456789ab")), json!({"replicas": 0, "objects": [marked]}));
    run(&mut release.helm("install", &[&chart, "--create-namespace", "--values=-"]), values.to_string()).ok();
    let move_secrets = |from: &str, to: &str| {
        for mut secret in world.api.list("Secret", from, "labelSelector=owner%3Dhelm,name%3Dfluxed") {
            world.api.delete("Secret", &format!("{from}/{}", text(&secret["metadata"]["name"])));
            secret["metadata"] =
                json!({"namespace": to, "name": secret["metadata"]["name"], "labels": secret["metadata"]["labels"]});
            world.api.apply(&with(secret, json!({"apiVersion": "v1", "kind": "Secret"})));
        }
    };
    world.namespace("fluxed-system");
    move_secrets("fluxed", "fluxed-system");
    assert_contains(
        &adopt(world, &["-n=fluxed-system", "--repo=charts"], "").stderr,
        "its objects are in namespace fluxed",
    );
    move_secrets("fluxed-system", "fluxed");

    let drift = json!({"mode": "enabled", "ignore": [{"paths": ["/spec/replicas"], "target": {"kind": "Deployment"}}]});
    let chart = json!({"spec": {"chart": "app", "version": "1.0.0", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}});
    let spec = json!({"releaseName": "fluxed", "chart": chart, "values": values, "driftDetection": drift});
    let object = json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "fluxed-web"}, "spec": spec});
    world.api.patch("Deployment", &release.own(), json!({"spec": {"replicas": 1}}));
    let manifests = adopt(world, &["-f=-", "-n=fluxed", "--repo=charts"], &object.to_string()).ok();
    world.kubectl(&["apply", "-f=-"], &manifests).ok();
    let service = world.handle("fluxed-web");
    service.ready_at(1).wait("Sync", "InSync");
    assert_eq!(world.api.get("Deployment", &release.own())["spec"]["replicas"], 1);
    service.annotate("drift-ignore", "[]");
    world.api.wait("Deployment", &release.own(), "/spec/replicas", 0);

    // The repository has no version with the digest.
    service.annotate("force", "1").ready_at(2).pass();
    assert_eq!((release.revision(), &service.status()["currentVersion"]), (2, &json!("1.0.0")));
}

#[test]
fn a_field_that_leaves_the_chart_goes_although_the_former_owner_has_written_it() {
    let world = World::shared();
    let with_variables = |names: &[&str]| {
        deployment(
            json!({}),
            json!({"env": names.iter().map(|name| json!({"name": name, "value": "1"})).collect::<Value>()}),
        )
    };
    let values = |names| json!({"objects": [with_variables(names)]});
    for (name, manager, method) in [
        ("after-flux", "helm-controller", "--server-side"),
        ("after-argo", "argocd-controller", "--server-side"),
        ("after-old-argo", "argocd-controller", "--server-side=false"),
    ] {
        let service = world.handle(name);
        if manager == "helm-controller" {
            install_by_hand(&service, &values(&["A", "B"]), &[]);
            let rename = json!([{"op": "replace", "path": "/metadata/managedFields/0/manager", "value": manager}]);
            world.api.patch("Deployment", &service.at("web"), rename);
        } else {
            world.namespace(name);
            world
                .kubectl(
                    &["apply", "-n", name, "--field-manager", manager, method, "-f=-"],
                    &with_variables(&["A", "B"]).to_string(),
                )
                .ok();
        }
        world
            .service(name, json!({"customvalues": values(&["A", "B"]), "extraargs": {"take-ownership": "true"}}))
            .ready_at(1);
        service.set_values(values(&["A"])).ready_at(2);
        let live = world.api.get("Deployment", &service.at("web"));
        assert_eq!(
            live["spec"]["template"]["spec"]["containers"][0]["env"],
            json!([{"name": "A", "value": "1"}]),
            "{name}"
        );
    }
}

/// Argo CD applies what `helm template` prints.
#[test]
fn an_application_of_argo_cd_is_taken_over_as_the_plan_says() {
    let (world, service) = (World::shared(), World::shared().handle("argoed"));
    world.namespace("argoed");
    let rendered =
        run(&mut service.helm("template", &[&archive(&service, &Chart::app("1.0.0")), "--set=replicas=2"]), "");
    world.kubectl(&["apply", "-n=argoed", "-f=-"], &rendered.ok()).ok();
    let before = pods(world, "argoed", 2);
    let application = |replicas: &str| {
        let helm = json!({"parameters": [{"name": "replicas", "value": replicas}]});
        let source =
            json!({"repoURL": world.chart_server.url, "chart": "app", "targetRevision": "1.0.0", "helm": helm});
        let spec = json!({"source": source, "destination": {"namespace": "argoed"}});
        let object = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "argoed"}, "spec": spec});
        adopt(world, &["-f=-"], &object.to_string()).ok()
    };
    let plan = world.cli(&["plan", "-f=-"], &application("1")).ok();
    assert!(plan.contains("-  replicas: 2\n    +  replicas: 1") && !plan.contains("added"), "{plan}");

    let plan = world.cli(&["plan", "-f=-", "-o=json"], &application("2")).json()["services"][0].take();
    assert!(items(&plan["objects"]).iter().all(|it| it["takenOver"] == true && it["diff"] == ""), "{plan}");
    world.kubectl(&["apply", "-f=-"], &application("2")).ok();
    service.ready_at(1);
    assert_eq!(pods(world, "argoed", 2), before);
}
