//! Adoption, versions, and releases that are in trouble through no fault of the spec.

use crate::*;

#[test]
fn neither_a_resync_nor_a_restart_nor_a_dead_repository_changes_anything() {
    let world = World::start(&["--resync-interval=1s"]);
    let values = json!({"replicas": 1, "raw": "{apiVersion: v1, kind: Secret, metadata: {name: random}, stringData: {key: '{{ randAlphaNum 9 }}'}}"});
    let (stays, goes) = (world.installed("stays", values), world.installed("goes", json!({})));
    stays.patch("stays", json!({"customvalues": {"greeting": "patched"}}));
    world.api.wait_for_reason("ShturvalServicePatch", "stays", "Applied", "Applied");
    stays.ready_at(2);
    // Events are sent in order, so this one is the last.
    world.service("marker", json!({"mode": "manual"})).event("Manual");

    let writes = world.operator_writes().len();
    world.restart_operator();
    world.operator().wait_until_verified(3);
    let passes = world.operator().passes();
    until("some resyncs have passed", || world.operator().passes() >= passes + 9);
    assert_eq!(world.operator_writes()[writes..], [""; 0]);
    assert_eq!(world.operator().helm_runs(), 0);

    world.charts.set_outage(Some(Reply::status(503)));
    world.restart_operator();
    world.api.wait_for_reason("ShturvalRepoConfig", "charts", "Sync", "ErrorCheckHelmRepo");
    world.api.patch("ConfigMap", &stays.own(), json!({"data": {"greeting": "edited"}}));
    world.api.wait("ConfigMap", &stays.own(), "/data/greeting", "patched");
    assert_eq!(stays.pass().ready().revision(), 2);
    goes.delete().gone();
    assert_contains(&stays.set(json!({"version": "1.1.0"})).wait("Install", "RepositoryNotUpdated"), "503");
    world.charts.set_outage(None);
    stays.ready_at(3);
}

#[test]
fn a_helm_3_release_is_adopted_without_a_revision_and_then_upgrades() {
    let (world, helm3) = (World::shared(), std::env::var("HELM3").expect("HELM3 is not set; run this through make"));
    let service = world.handle("adopted");
    let chart = archive(&service, &Chart::app("1.0.0"));
    run(
        &mut world.command(
            helm3,
            &["install", "adopted", &chart, "-n=adopted", "--create-namespace", "--set=replicas=1,greeting=old"],
        ),
        "",
    )
    .ok();
    world.installed("adopted", json!({"replicas": 1, "greeting": "old"})).wait("Sync", "InSync");
    assert_eq!(service.revision(), 1);
    world.api.patch("ConfigMap", &service.own(), json!({"data": {"greeting": "edited"}}));
    world.api.wait("ConfigMap", &service.own(), "/data/greeting", "old");
    service.set(json!({"version": "1.1.0", "customvalues": {"greeting": "new", "replicas": null}})).ready_at(2);
    assert_eq!(service.rendered()["greeting"], "new");
    assert!(world.api.find("Deployment", &service.own()).is_none());
}

#[test]
fn a_version_within_its_range_stays_and_a_new_one_is_found_by_a_refresh() {
    let (world, repository) = (World::shared(), Repository::of(["1.0.0", "1.1.0", "1.2.0-rc.1"].map(Chart::app)));
    let server = repository.serve();
    world.add_repository("growing", json!({"url": server.url}));
    let service = world.service("ranged", json!({"reponame": "growing", "version": "^1.0"}));
    assert_eq!(service.ready().status()["currentVersion"], "1.1.0");
    repository.add(&Chart::app("1.3.0"));
    world.service("ranged-new", json!({"reponame": "growing", "version": "1.3.0"})).ready();
    assert_eq!(service.set(json!({"version": ""})).ready().revision(), 1);
    assert_eq!(service.set_values(json!({"greeting": "hi"})).ready_at(2).status()["currentVersion"], "1.1.0");
    assert_eq!(service.set(json!({"version": ">1.1"})).ready_at(3).status()["currentVersion"], "1.3.0");
}

#[test]
fn a_rejected_upgrade_backs_off_and_leaves_the_working_release() {
    let world = World::shared();
    let service = world.installed("rejected", json!({"replicas": 1}));
    let began = std::time::Instant::now();
    service.set_values(failing(json!({"replicas": 1, "greeting": "half applied"})));
    assert_contains(&service.wait("Install", "ErrorUpdateService"), "post-upgrade");
    until("the third attempt has failed", || {
        service.history().last().is_some_and(|(revision, state)| *revision >= 4 && state == "failed")
    });
    assert!(began.elapsed().as_secs() >= 6, "the delays are 2 and 4 seconds");
    assert_eq!(service.history()[0], (1, "deployed".into()));
    service.wait("Sync", "ErrorUpdateService");
    assert_eq!((&service.rendered()["greeting"], service.events("DriftRepaired").len()), (&json!("half applied"), 0));

    // The spec is that of revision 1 again, but the objects are not.
    service.set_values(json!({"replicas": 1})).ready();
    assert_eq!(service.rendered()["greeting"], "hello");
}

#[test]
fn failed_installs_are_retried_as_installs_within_the_history_limit() {
    let service = World::shared().service("first-failures", json!({"customvalues": {"replicas": -1}}));
    until("the third attempt has failed", || service.revision() >= 3);
    until("the history is within its limit", || service.history().len() <= 2);
    let raw = "{apiVersion: v1, kind: ConfigMap, metadata: {name: verb}, data: {install: '{{ .Release.IsInstall }}'}}";
    service.set_values(json!({"raw": raw})).ready();
    assert_eq!(service.world.api.get("ConfigMap", &service.at("verb"))["data"]["install"], "true");
}

#[test]
fn an_upgrade_passes_a_kubectl_scale() {
    let world = World::shared();
    let service = world.installed("scaled", json!({"replicas": 1}));
    service.annotate("drift", "ignore").wait("Sync", "DriftIgnored");
    world.kubectl(&["scale", "-n=scaled", "deployment/scaled", "--replicas=3"], "").ok();
    service.set_values(json!({"replicas": 2})).ready_at(2);
    assert_eq!(world.api.get("Deployment", &service.own())["spec"]["replicas"], 2);
}

#[test]
fn a_repeated_variable_is_installed_and_drift_works_with_it() {
    let world = World::shared();
    let raw = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: twice}, spec: {replicas: 0, selector: {matchLabels: {a: b}}, \
        template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: app, env: [{name: X, value: '1'}, {name: X, value: '2'}]}]}}}}";
    let service = world.service("twice", json!({"customvalues": {"raw": raw}}));
    service.ready().told("ClientSideApply", "duplicate entries").wait("Sync", "InSync");
    let image = "/spec/template/spec/containers/0/image";
    world.api.patch("Deployment", &service.own(), json!([{"op": "replace", "path": image, "value": "edited"}]));
    world.api.wait("Deployment", &service.own(), image, "app");
    world.api.delete("Deployment", &service.own());
    world.api.wait("Deployment", &service.own(), image, "app");
}

#[test]
fn a_release_past_the_size_of_a_secret_fails_once_and_leaves_the_old_one() {
    let (world, mut random) = (World::shared(), fastrand::Rng::with_seed(1));
    let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(900_000).collect();
    let server = Repository::of([Chart::app("1.0.0"), Chart::app("1.1.0").file("noise", noise)]).serve();
    world.add_repository("oversized", json!({"url": server.url}));
    let service = world.service("oversized", json!({"reponame": "oversized"}));
    assert_contains(
        &service.ready().set(json!({"version": "1.1.0"})).wait("Install", "ErrorUpdateService"),
        "at most 1 MiB",
    );
    let attempts = || {
        world
            .operator_writes()
            .iter()
            .filter(|write| write.starts_with("create /api/v1/namespaces/oversized/secrets"))
            .count()
    };
    // An ordinary failure beside it shows how many retries there would have been.
    let ordinary = world.service("oversized-yardstick", json!({"customvalues": {"replicas": -1}}));
    until("the other has been retried twice", || ordinary.revision() >= 3);
    ordinary.delete();
    assert_eq!((attempts(), service.history()), (2, vec![(1, "deployed".into())]));
}

#[test]
fn a_kind_that_is_no_longer_served_is_named_and_the_rest_goes_on() {
    let world = World::shared();
    world.api.apply(&crd("Relic", "v1", json!({})));
    world.api.list("Relic", "", "");
    let service = world.installed(
        "relic",
        json!({"objects": [{"apiVersion": "example.test/v1", "kind": "Relic", "metadata": {"name": "old"}}]}),
    );
    world.api.delete("CustomResourceDefinition", "relics.example.test");
    world.api.wait_until_gone("CustomResourceDefinition", "relics.example.test");
    assert_contains(&service.wait("Sync", "ErrorCheckDrift"), "Relic relic/old");
    world.api.delete("ConfigMap", &service.own());
    world.api.wait("ConfigMap", &service.own(), "/data/greeting", "hello");
    service.delete().gone();
    assert!(world.api.find("ConfigMap", &service.own()).is_none());
}

#[test]
fn a_service_goes_away_after_its_namespace_or_its_release_secret() {
    let world = World::shared();
    for (name, kind, object) in [
        ("lost-namespace", "Namespace", "lost-namespace"),
        ("lost-secret", "Secret", "lost-secret/sh.helm.release.v1.lost-secret.v1"),
    ] {
        let service = world.service(name, json!({"iscritical": true}));
        service.ready().delete().wait("Uninstall", "ServiceIsCritical");
        world.api.delete(kind, object);
        service.gone();
    }
}

#[test]
fn a_release_secret_that_cannot_be_read_stops_every_change() {
    let world = World::shared();
    let (service, secret) = (world.installed("garbled", json!({})), "garbled/sh.helm.release.v1.garbled.v1");
    let intact = world.api.get("Secret", secret)["data"].take();
    world.api.patch("Secret", secret, json!({"data": {"release": base64("garbage")}}));
    assert_contains(&service.wait("Install", "ErrCheckSscStatus"), "holds no Helm release");
    service.delete().wait("Uninstall", "ErrorCheckSscStatus");
    world.api.patch("Secret", secret, json!({"data": intact}));
    service.gone();
}

#[test]
fn an_aggregated_api_that_is_down_troubles_no_other_service() {
    let world = World::start(&[]);
    let spec = json!({"group": "metrics.example.test", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100, "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "down"}});
    let api_service = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.metrics.example.test"}, "spec": spec});
    let provider = world.service("metrics", json!({"customvalues": {"objects": [api_service]}}));
    assert_contains(&provider.wait("Healthy", "ErrorServiceNotHealthy"), "APIService");
    world.restart_operator();
    let service = world.installed("bystander", json!({"replicas": 1}));
    service.set(json!({"version": "1.1.0"})).ready_at(2).delete().gone();
    provider.delete().gone();
}

#[test]
fn a_release_that_was_removed_by_hand_comes_back_at_its_version_after_any_wait() {
    let (world, repository) = (World::start(&["--settle-time=0"]), Repository::of([Chart::app("1.0.0")]));
    let server = repository.serve();
    world.add_repository("growing", json!({"url": server.url}));
    let base = world.service("base", json!({"mode": "manual"}));
    let service = world.service("pinned", json!({"reponame": "growing", "version": "^1.0", "dependency": ["base"]}));
    service.ready();
    repository.add(&Chart::app("1.1.0"));
    base.set(json!({"mode": "absent"})).wait("Ready", "Absent");
    run(&mut service.helm("uninstall", &[]), "").ok();
    service.set_values(json!({"greeting": "edited meanwhile"})).wait("Install", "WaitingInstallDependency");
    world.restart_operator();
    base.set(json!({"mode": "manual"}));
    assert_eq!(service.ready().status()["currentVersion"], "1.0.0");

    // An uninstall that was asked for leaves nothing to go back to.
    service.set(json!({"mode": "absent"})).wait("Uninstall", "Uninstalled");
    assert_eq!(service.set(json!({"mode": "auto"})).ready().status()["currentVersion"], "1.1.0");
}
