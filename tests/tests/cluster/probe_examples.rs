//! Each example in examples/probes turns bad, and good again.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::*;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Applies an example to this service, with a short interval and these replacements.
fn apply(example: &str, service: &Handle, replacements: &[(&str, &str)]) {
    let text = std::fs::read_to_string(source(&format!("examples/probes/{example}.yaml"))).unwrap();
    assert!(text.lines().count() <= 20, "{example} is too long");
    let text = text.replace("[shop]", &format!("[{}]", service.name)).replace("every: 30s", "every: 1s");
    let replace = |text: String, (old, new): &(&str, &str)| {
        assert_contains(&text, old);
        text.replace(old, new)
    };
    service.world.kubectl(&["apply", "-f=-"], &replacements.iter().fold(text, replace)).ok();
}

/// `set` makes things good or bad. The message of the bad verdict has `cause`.
#[track_caller]
fn turns(service: &Handle, check: &str, cause: &str, set: impl Fn(bool)) {
    for is_good in [true, false, true] {
        set(is_good);
        service.check_is(check, if is_good { "Healthy" } else { "Degraded" });
        match is_good {
            true => drop(service.ready()),
            false => assert_contains(&service.wait("Ready", ILL), cause),
        }
    }
    assert_eq!(service.revision(), 1);
    service.world.api.delete("ShturvalPlugin", text(&service.check_is(check, "Healthy")["plugin"]));
}

#[test]
fn ready_answers_with_a_token_and_a_private_authority() {
    let (service, authority) = (World::shared().installed("example-ready", json!({})), Authority::default());
    let server = Server::start_with(Some(authority.server_config(false)), |request| {
        let is_known = request.headers.get("authorization").is_some_and(|header| header == "Bearer right-token");
        Reply::status(if is_known && request.path == "/ready" { 200 } else { 401 })
    });
    apply("ready", &service, &[("${name}.${namespace}.svc", &server.address)]);
    turns(&service, "ready", "the server answered 401", |is_good| {
        let token = if is_good { "right-token\n" } else { "wrong-token" };
        service.secret("shop-probe", json!({"token": token, "ca.crt": authority.pem()}));
    });
}

#[test]
fn a_real_prometheus_says_that_errors_are_rare() {
    let service = World::shared().installed("example-errors", json!({}));
    let (step, [fine, failed]) = (Arc::new(AtomicU64::new(0)), [0, 0].map(AtomicU64::new));
    let failures = step.clone();
    let exporter = Server::start(move |_| {
        let (fine, failed) = (
            fine.fetch_add(1000, Ordering::SeqCst),
            failed.fetch_add(failures.load(Ordering::SeqCst), Ordering::SeqCst),
        );
        Reply::ok(format!("http_requests_total{{code=\"200\"}} {fine}\nhttp_requests_total{{code=\"500\"}} {failed}\n"))
    });
    let (workspace, address) = (Workspace::default(), format!("127.0.0.1:{}", free_port()));
    let job = json!({"job_name": service.name, "scrape_interval": "200ms", "static_configs": [{"targets": [exporter.address]}]});
    let config = workspace.write("prometheus.yml", json!({"scrape_configs": [job]}).to_string());
    let mut command = Command::new(std::env::var("PROMETHEUS").expect("`make test` sets PROMETHEUS"));
    command.args(["--config.file", &config, "--web.listen-address", &address]).current_dir(&workspace.path);

    apply("errors", &service, &[("prometheus.monitoring.svc:9090", &address), ("[5m]", "[3s]")]);
    assert_contains(text(&service.check_is("errors", "Unknown")["message"]), "Connection refused");
    service.wait("Ready", "ErrorCheckServiceHealth");
    let _prometheus = workspace.spawn("prometheus", &mut command);
    turns(&service, "errors", "the value is 0.", |is_good| step.store(if is_good { 5 } else { 100 }, Ordering::SeqCst));
}

#[test]
fn the_certificate_is_valid_for_two_more_weeks() {
    let (service, authority) = (World::shared().installed("example-certificate", json!({})), Authority::default());
    let store = |lifetime| service.secret("shop-tls", json!({"tls.crt": authority.issue_for(lifetime)}));
    apply("certificate", &service, &[]);
    store(DAY * 15);
    service.check_is("certificate", "Healthy");
    // After this, nothing changes but the time.
    store(DAY * 14 + Duration::from_secs(5));
    service.check_is("certificate", "Degraded");
    turns(&service, "certificate", "valid until", |is_good| store(DAY * if is_good { 15 } else { 13 }));
}

#[test]
fn the_service_has_endpoints() {
    let front = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "example-endpoints"}, "spec": {"ports": [{"port": 80}]}});
    let service = World::shared().installed("example-endpoints", json!({"objects": [front]}));
    apply("endpoints", &service, &[]);
    service.check_is("endpoints", "Degraded");
    let slice = |endpoints: Value| {
        let metadata =
            json!({"namespace": service.name, "name": "a", "labels": {"kubernetes.io/service-name": service.name}});
        let slice = json!({"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata, "addressType": "IPv4"});
        service.world.api.apply(&with(slice, json!({"endpoints": endpoints})));
    };
    turns(&service, "endpoints", "EndpointSlice a", |is_good| {
        slice(if is_good { json!([{"addresses": ["10.0.0.1"]}]) } else { json!([]) })
    });
}

#[test]
fn no_pod_has_restarted_more_than_three_times() {
    let service = World::shared().installed("example-restarts", json!({"replicas": 1}));
    let pod = service.at(text(&service.world.api.list("Pod", &service.name, "")[0]["metadata"]["name"]));
    apply("restarts", &service, &[("app.kubernetes.io/instance", "app")]);
    let count =
        |count: u32| json!([{"op": "replace", "path": "/status/containerStatuses/0/restartCount", "value": count}]);
    let restarts = AtomicU64::new(0);
    turns(&service, "restarts", "Pod example-restarts-", |is_good| match restarts.fetch_add(1, Ordering::SeqCst) {
        2 => service.world.api.delete("Pod", &pod),
        _ => drop(service.world.api.patch("Pod", &format!("{pod}/status"), count(if is_good { 3 } else { 4 }))),
    });
}

#[test]
fn a_custom_resource_that_the_release_does_not_have_is_healthy() {
    let (world, service) = (World::shared(), World::shared().installed("example-database", json!({})));
    apply("database", &service, &[("postgresql.cnpg.io/v1, kind: Cluster", "example.test/v1, kind: Database")]);
    assert_contains(text(&service.check_is("database", "Unknown")["message"]), "does not serve Database");
    world.api.apply(&crd("Database", "v1", json!({})));
    assert_contains(text(&service.check_is("database", "Degraded")["message"]), "no Database matches");
    turns(&service, "database", "Database example-database-db", |is_good| {
        let status = json!({"conditions": [{"type": "Ready", "status": if is_good { "True" } else { "False" }}]});
        let metadata = json!({"namespace": service.name, "name": "example-database-db"});
        world.api.apply(
            &json!({"apiVersion": "example.test/v1", "kind": "Database", "metadata": metadata, "status": status}),
        );
    });
}

#[test]
fn it_must_be_bad_for_a_while_before_it_counts() {
    let (service, server) = (World::shared().installed("example-patient", json!({})), Endpoint::start(Reply::ok("")));
    apply("patient", &service, &[("${name}.${namespace}.svc", &server.address)]);
    service.check_is("up", "Healthy");
    server.set(Reply::status(503));
    assert!(service.check_is("up", "Degraded")["toleratedSince"].is_string());
    server.await_requests(2);
    assert_contains(&service.wait("Healthy", "Healthy"), "checks that fail but do not count: up");

    apply("patient", &service, &[("${name}.${namespace}.svc", &server.address), ("for: 2m", "for: 4s")]);
    turns(&service, "up", "503", |is_good| server.set(Reply::status(if is_good { 200 } else { 503 })));
}
