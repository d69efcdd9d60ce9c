//! The example plugins, deployed.

use crate::*;

#[test]
fn quorum_over_the_pods_of_a_stateful_set() {
    let world = World::shared();
    let raw = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 3, podManagementPolicy: Parallel, selector: {matchLabels: {a: b}}, \
        template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: app}]}}}}";
    let service = world.installed("quorum", json!({"raw": raw}));
    let break_pod =
        |name| world.api.patch("Pod", &service.at(name), json!({"metadata": {"annotations": {"outcome": "broken"}}}));
    break_pod("db-0");
    service.wait("Healthy", "ErrorServiceNotHealthy");
    world.load("quorum", "statefulset-quorum", json!({"grants": {"read": [{"kind": "Pod"}]}}));
    service.ready();
    break_pod("db-1");
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "1 of 3 Pods are ready");
}

#[test]
fn an_http_probe() {
    let (world, endpoint) = (World::shared(), Repository::default());
    let server = endpoint.serve();
    world.load("probed", "http-probe", json!({"settings": {"url": format!("{}/index.yaml", server.url), "periodSeconds": 1}, "grants": {"http": [server.address]}}));
    let service = world.installed("probed", json!({}));
    endpoint.set_outage(Some(Reply::status(503)));
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "503");
    world.api.delete("ShturvalPlugin", "probed");
}

#[test]
fn certificate_expiry() {
    let world = World::shared();
    // It is valid until the year 4096.
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}, "stringData": {"tls.crt": Authority::default().pem()}});
    let service = world.installed("expiring", json!({"objects": [secret]}));
    let demand = |days: u32| {
        world.load(
            "expiring",
            "certificate-expiry",
            json!({"settings": {"minimumDays": days}, "grants": {"read": [{"kind": "Secret"}]}}),
        )
    };
    demand(1_000_000);
    service.wait_for_message(
        "Healthy",
        "ErrorServiceNotHealthy",
        "Secret expiring/tls is Degraded: the certificate has",
    );
    demand(7);
    service.ready();
}

#[test]
fn lists_merged_by_name_are_explained_too() {
    let world = World::shared();
    world.load("by-name", "merge-by-name", json!({}));
    world.handle("by-name").patch("by-name", json!({"customvalues": {"env": [{"name": "b", "value": 2}]}}));
    let merged = json!([{"name": "a", "value": 1}, {"name": "b", "value": 2}]);
    assert_eq!(
        world.installed("by-name", json!({"env": [{"name": "a", "value": 1}, {"name": "b", "value": 1}]})).rendered()["env"],
        merged
    );
    assert_eq!(
        world.cli(&["explain", "by-name", "-o=json"], "").json()["origins"],
        json!([{"path": "env", "action": "set", "patch": "by-name", "value": merged}])
    );
}

#[test]
fn a_maintenance_window() {
    let world = World::shared();
    let hour =
        |offset: u64| format!("{:02}:00", (std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 + offset) % 24);
    world.load("window", "maintenance-window", json!({"settings": {"from": hour(3), "to": hour(4)}}));
    let service = world.installed("window", json!({}));
    assert_contains(
        &service.set(json!({"version": "1.1.0"})).wait("Install", "HookWaiting"),
        "plugin window says wait",
    );
    world.load("window", "maintenance-window", json!({"settings": {"from": hour(23), "to": hour(2)}}));
    service.ready_at(2);
}

#[test]
fn a_registry_rewrite() {
    let world = World::shared();
    world.load("air-gapped", "registry-rewrite", json!({"settings": {"registry": "mirror.test"}}));
    let service = world.installed("air-gapped", json!({"replicas": 1, "image": "registry.example.test/team/app:1"}));
    assert_eq!(
        world.api.get("Deployment", &service.own())["spec"]["template"]["spec"]["containers"][0]["image"],
        "mirror.test/team/app:1"
    );
    service.wait("Sync", "InSync");
}

#[test]
fn load_balancers_are_deleted_before_an_uninstall() {
    let world = World::shared();
    world.load(
        "balanced",
        "loadbalancer-cleanup",
        json!({"grants": {"read": [{"kind": "Service"}], "write": [{"kind": "Service"}]}}),
    );
    let service = world.installed("balanced", json!({}));
    for (name, kind) in [("outer", "LoadBalancer"), ("inner", "ClusterIP")] {
        world.api.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "balanced", "name": name}, "spec": {"type": kind, "ports": [{"port": 80}]}}));
    }
    service.delete().gone();
    assert_eq!(
        world
            .api
            .list("Service", "balanced", "")
            .iter()
            .map(|left| text(&left["metadata"]["name"]))
            .collect::<Vec<_>>(),
        ["inner"]
    );
}

#[test]
fn a_check_in_python() {
    let world = World::shared();
    let bytes = component_bytes("python-replicas");
    let (digest, server) = (sha256(&bytes), Server::start(move |_| Reply::ok(bytes.clone())));
    world.plugin("python", json!({"source": {"url": server.url, "sha256": digest}, "settings": {"minimum": 2}, "limits": {"timeout": "30s"}}));
    within(PATIENCE * 10, "a whole Python is compiled", || {
        Some(()).filter(|()| world.api.get("ShturvalPlugin", "python")["status"]["ready"] == true).ok_or("not yet")
    });
    world.service("python", json!({"customvalues": {"replicas": 1}})).wait_for_message(
        "Healthy",
        "ErrorServiceNotHealthy",
        "1 ready replicas, 2 needed (plugin python)",
    );
}
