//! The operator as a process: flags, probes, metrics, signals, leadership, and clusters that offer less.

use crate::*;

#[test]
fn go_flags_probes_json_logs_secured_metrics_and_a_gentle_stop() {
    let world = World::start(&[
        "-metrics-secure",
        "-leader-elect=false",
        "--enable-http2=true",
        "--zap-devel=false",
        "-zap-stacktrace-level=error",
    ]);
    let probes = world.operator().probe_port;
    let metrics = format!("https://127.0.0.1:{}/metrics", world.operator().metrics_port);
    for path in ["healthz", "readyz"] {
        assert_eq!(client(None).get(format!("http://127.0.0.1:{probes}/{path}")).send().unwrap().status(), 200);
    }
    world.installed("measured", json!({}));
    let scrape = |token| client(None).get(&metrics).bearer_auth(token).send().unwrap();
    assert_eq!(
        [client(None).get(&metrics).send().unwrap().status(), scrape("wrong").status(), scrape("limited").status()],
        [401, 401, 403]
    );
    grant(&world, "[{nonResourceURLs: [/metrics], verbs: [get]}]");
    until("the grant holds", || {
        scrape("limited").text().unwrap().contains("shturval_service_ready{service=\"measured\"} 1")
    });
    for series in [
        "controller_runtime_reconcile_total{controller=\"shturvalserviceconfig\",result=\"success\"}",
        "shturval_helm_operations_total{operation=\"install\",result=\"success\"} 1",
        "shturval_plugin_calls_total{plugin=\"default-merge\"",
    ] {
        assert_contains(&scrape("limited").text().unwrap(), series);
    }

    let service = world.service("unhurried", json!({"customvalues": {"hooks": {"pre-install": "slow"}}}));
    hook_pod(&service, "pre-install");
    world.operator().process.terminate();
    until("it is stopping", || world.operator().process.log().contains("stopping"));
    finish_hook(&service, "pre-install");
    assert!(eventually("it has ended", || world.operator().process.exit_status().ok_or("running")).success());
    assert_eq!(service.history(), [(1, "deployed".into())]);
    assert!(
        world
            .operator()
            .process
            .log()
            .lines()
            .all(|line| serde_json::from_str::<Value>(line).is_ok_and(|line| line["message"].is_string()))
    );
}

#[test]
fn a_leader_that_loses_the_lease_stops_and_the_standby_finishes_its_change() {
    let world = World::start(&["--leader-elect"]);
    let service = world.service("handed-over", json!({"customvalues": {"hooks": {"pre-install": "slow"}}}));
    hook_pod(&service, "pre-install");
    let standby = Operator::start(&world, "standby", &["--leader-elect"]);
    until("it stands by", || standby.process.log().contains("waiting to become the leader"));
    assert_eq!(standby.passes(), 0);

    world.api.patch(
        "Lease",
        "default/shturval-services.ops.shturval.tech",
        json!({"spec": {"holderIdentity": "a replica that then dies"}}),
    );
    assert!(!eventually("the leader has ended", || world.operator().process.exit_status().ok_or("running")).success());
    finish_hook(&service, "pre-install");
    service.ready_at(1);
    assert_eq!(standby.metric("leader_election_master_status", ""), 1.0);
}

#[test]
fn under_the_standard_crds_a_restart_makes_no_probed_service_flicker() {
    let (plane, server) = (with_standard_crds(), Endpoint::start(Reply::ok("")));
    plane.api.apply(&yaml(&std::fs::read_to_string(source("crds/shturvalplugins.yaml")).unwrap()));
    let world = World::on(plane, &["--settle-time=0"]);
    let probe = with(polling("up", &server), json!({"timeout": "2s"}));
    world.plugin("probed", with(probes(json!([probe])), json!({"for": "1h"})));
    let service = world.service("probed", json!({}));
    world.api.wait("ShturvalServiceConfig", "probed", "/status/ready", true);
    server.set(Reply::stall());
    until("it is tolerated", || text(&condition(&service.object(), "Healthy")["message"]).contains("do not count"));

    let before = service.object();
    world.restart_operator();
    server.await_requests(3);
    assert_eq!(service.object(), before);
}

#[test]
fn the_standard_crds_are_enough_and_ours_can_be_added_later() {
    let world = World::on(with_standard_crds(), &["--resync-interval=500ms"]);
    let (top, base) = (
        world.service("top", json!({"dependency": ["base"]})),
        world.service("base", json!({"customvalues": {"replicas": 1}})),
    );
    world.api.wait("ShturvalServiceConfig", "top", "/status/ready", true);
    top.patch("greet", json!({"customvalues": {"greeting": "patched"}}));
    until("the patch has landed", || {
        top.history().last() == Some(&(2, "deployed".into())) && top.status()["ready"] == true
    });
    world.api.delete("ConfigMap", &top.own());
    world.api.wait("ConfigMap", &top.own(), "/data/greeting", "patched");
    top.event("DriftRepaired");

    let resync = |count| {
        let passes = world.operator().passes();
        until("resyncs have passed", || world.operator().passes() >= passes + count);
        world.operator_writes().len()
    };
    assert_eq!(resync(4), resync(6));

    world.api.apply(&yaml(&std::fs::read_to_string(source("crds/shturvalplugins.yaml")).unwrap()));
    world.load("top", "misbehaving", json!({"settings": {"health": {"panic": "added later"}}}));
    world.api.wait("ShturvalServiceConfig", "top", "/status/ready", false);
    base.delete();
    top.delete().gone();
    base.gone();
    assert_eq!(top.revision() + base.revision(), 0);
}

#[test]
fn missing_permissions_are_reported_by_name() {
    let plane = ControlPlane::start();
    let rules = |namespace_verbs: &str| {
        format!(
            "[{{apiGroups: [ops.shturval.tech], resources: ['*'], verbs: ['*']}}, {{apiGroups: [''], resources: [secrets, events], verbs: ['*']}}, \
             {{apiGroups: [''], resources: [configmaps], verbs: [get, create, patch]}}, {{apiGroups: [''], resources: [namespaces], verbs: [{namespace_verbs}]}}]"
        )
    };
    grant(&plane, &rules("list"));
    let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig("limited"));
    let world = World::on(plane, &[&kubeconfig, "--resync-interval=1s"]);
    world.namespace("limited");
    let service = world.service("limited", json!({"extraargs": {"create-namespace": "false"}}));
    assert_contains(&service.ready().wait("Sync", "GitOpsEngineNotReady"), "cannot watch ConfigMap");
    service.wait("UpdateNamespace", "GetNamespaceFailed");
    grant(&world, &rules("get"));
    assert_contains(&service.wait("UpdateNamespace", "UpdateNamespaceFailed"), "forbidden");
    let absent = World::service_manifest("limited", json!({"mode": "absent"})).to_string();
    grant(&world, &rules("get").replace("[get, create, patch]", "[create]"));
    eventually("plan says what it may not read", || {
        let shown = world.cli(&["plan", "-f=-", &kubeconfig], &absent).ok();
        if shown.contains("may be kept: cannot read ConfigMap limited/limited") { Ok(()) } else { Err(shown) }
    });
    grant(&world, "[{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]");
    service.wait("Degraded", "Settled");
}

#[test]
fn a_cache_folder_that_is_wiped_is_made_again() {
    let world = World::start(&["--settle-time=0"]);
    let service = world.installed("wiped", json!({}));
    std::fs::remove_dir_all(&world.operator().home).unwrap();
    // An upgrade needs a temporary file, and a new version the index.
    let shared = with_metadata(config_map("shared", json!({})), "annotations", json!({"werf.io/ownership": "anyone"}));
    world.charts.add(&Chart::app("3.0.0"));
    service.set(json!({"version": "3.0.0", "customvalues": {"objects": [shared]}})).ready_at(2);
    assert_eq!(service.events("ErrorUpdateService"), [""; 0]);
    std::fs::remove_dir_all(&world.operator().home).unwrap();
    world.load("late", "misbehaving", json!({}));
    world.add_repository("other", json!({"url": world.chart_server.url}));
    world.api.wait_for_reason("ShturvalRepoConfig", "other", "Ready", "Ready");
}
