//! Targets that misbehave, and what a probe may reach.

use std::time::Duration;

use crate::*;

const TOKEN: &str = "planted-t0ken-of-a-probe";

#[test]
fn each_way_to_fail_is_named_holds_up_no_other_check_and_shows_no_token() {
    let (world, authority) = (World::shared(), Authority::default());
    let (service, elsewhere) = (world.installed("unruly", json!({})), Server::start(|_| Reply::ok("")));
    let target = elsewhere.url.clone();
    let unruly = Server::start(move |request| match request.path.as_str() {
        "/endless" => Reply::endless([b'x'; 65_536], Duration::ZERO),
        "/trickle" => Reply::endless("x", Duration::from_millis(100)),
        "/huge" => Reply::ok(vec![b'x'; 5 << 20]),
        "/short" => Reply { length: Some(10), ..Reply::ok("x") },
        "/redirect" => Reply::redirect(target.clone()),
        "/echo" => Reply { status: 403, ..Reply::ok(format!("no {}", request.headers["authorization"])) },
        _ => Reply::stall(),
    });
    let private = Server::start_with(Some(authority.server_config(false)), |_| Reply::ok(""));
    let mutual = Server::start_with(Some(authority.server_config(true)), |_| Reply::ok(""));
    let (old, expired) = self_signed("127.0.0.1", 2020);
    let old = Server::start_with(Some(old), |_| Reply::ok(""));
    let (certificate, key) = authority.issue();
    service.secret("login", json!({"token": TOKEN}));
    service.secret("trusting", json!({"ca.crt": authority.pem()}));
    service.secret("identity", json!({"ca.crt": authority.pem(), "tls.crt": certificate, "tls.key": key}));
    service.secret("expired", json!({"ca.crt": expired}));
    service.secret("useless", json!({"other": TOKEN}));

    let http = |url: &str, secret: &str| json!({"http": {"url": url, "secret": secret}});
    let path = |path: &str| http(&format!("{}{path}", unruly.url), "login");
    let brief = |probe: Value| with(probe, json!({"timeout": "2s"}));
    let quoting = json!({"objects": {"apiVersion": "v1", "kind": "Secret", "name": "login"}, "healthy": "false", "message": "objects[0].data.token"});
    let cases = [
        (brief(path("/stall")), "Degraded", "gave no answer within 2s"),
        (brief(path("/trickle")), "Degraded", "the reply did not end within 2s"),
        (path("/endless"), "Degraded", "larger than the limit of 4 MiB"),
        (path("/huge"), "Degraded", "larger than the limit of 4 MiB"),
        (path("/short"), "Degraded", "the reply was cut short"),
        (path("/redirect"), "Degraded", "302, a redirect, which is not followed"),
        (with(path("/echo"), json!({"message": "response.body"})), "Degraded", "no Bearer ***"),
        (http(&unruly.url, "absent"), "Unknown", "Secret unruly/absent does not exist"),
        (http(&unruly.url, "useless"), "Unknown", "Secret unruly/useless has none of token"),
        (http(&private.url, "login"), "Degraded", "UnknownIssuer; the certificate is refused"),
        (http(&old.url, "expired"), "Degraded", "certificate expired"),
        (http(&mutual.url, "trusting"), "Degraded", "wants tls.crt"),
        (http(&mutual.url, "identity"), "Healthy", "200"),
        (json!({"http": {"url": private.url, "insecure": true}}), "Healthy", "200"),
        (json!({"tcp": {"address": format!("127.0.0.1:{}", free_port())}}), "Degraded", "Connection refused"),
        (json!({"tcp": {"address": private.address}}), "Healthy", "accepted"),
        (json!({"certificate": {"address": old.address}}), "Degraded", "valid until 2020-01-01"),
        (json!({"certificate": {"address": private.address}}), "Healthy", "valid until 4096"),
        (json!({"certificate": {"address": unruly.address}}), "Degraded", "the TLS handshake has failed"),
        (json!({"certificate": {"secret": "absent"}}), "Degraded", "Secret unruly/absent does not exist"),
        (quoting, "Degraded", "***"),
    ];
    let named = |name: String, probe: &Value| with(json!({"name": name, "timeout": "1m"}), probe.clone());
    let mut all: Vec<_> = cases.iter().enumerate().map(|(index, case)| named(format!("p{index}"), &case.0)).collect();
    // More than a plugin may have calls at once.
    all.extend((0..30).map(|index| named(format!("stalled-{index}"), &path("/stall"))));
    let neighbour = Endpoint::start(Reply::ok(""));
    all.push(polling("neighbour", &neighbour));
    world.plugin("unruly", probes(all.into()));

    for (index, (_, status, cause)) in cases.iter().enumerate() {
        assert_contains(text(&service.check_is(&format!("p{index}"), status)["message"]), cause);
    }
    service.check_is("neighbour", "Healthy");
    neighbour.set(Reply::status(500));
    service.check_is("neighbour", "Degraded");
    service.check_is("stalled-0", "Progressing");
    assert!(elsewhere.requests().is_empty(), "the redirect was followed");

    world.plugin("unruly", probes(json!([named("echo".into(), &cases[6].0), named("quote".into(), &cases[20].0)])));
    service.check_is("echo", "Degraded");
    let health = world.cli(&["health", "unruly"], "");
    assert_contains(&health.stdout, "no Bearer ***");
    let events = json!(world.api.list("Event", "", ""));
    let plugin = world.api.get("ShturvalPlugin", "unruly");
    let everything = format!("{health:?} {} {events} {plugin} {}", service.object(), world.operator().process.log());
    assert!(!everything.contains(TOKEN) && !everything.contains(&base64(TOKEN)));
    world.api.delete("ShturvalPlugin", "unruly");
}

#[test]
fn a_request_is_sent_as_it_is_written() {
    let (service, server) = (World::shared().installed("posting", json!({})), Endpoint::start(Reply::ok("")));
    service.secret("login", json!({"username": "user", "password": "word\r\n"}));
    let request = json!({"url": format!("{}/${{namespace}}?a=b", server.url), "method": "POST", "body": "of ${name}",
        "headers": {"Host": "shop.example"}, "secret": "login"});
    service.world.plugin("posting", probes(json!([{"name": "post", "every": "1h", "http": request}])));
    service.check_is("post", "Healthy");
    let request = server.requests().remove(0);
    let Request { method, path, headers, .. } = &request;
    assert_eq!(
        [method, path, request.text(), &headers["host"]],
        ["POST", "/posting?a=b", "of posting", "shop.example"]
    );
    assert_eq!(headers["authorization"], format!("Basic {}", base64("user:word")));
}

#[test]
fn only_an_unknown_verdict_is_skipped_under_the_policy_ignore() {
    let (service, server) = (World::shared().installed("lenient", json!({})), Endpoint::start(Reply::ok("<html>")));
    let probe = with(polling("json", &server), json!({"healthy": "response.json.up"}));
    service.world.plugin("lenient", with(probes(json!([probe])), json!({"failurePolicy": "Ignore"})));
    service.check_is("json", "Unknown");
    assert_eq!(service.status()["ready"], true);
    server.set(Reply::ok(r#"{"up": false}"#));
    service.wait("Ready", ILL);
    service.world.api.delete("ShturvalPlugin", "lenient");
}

#[test]
fn a_compiled_plugin_needs_grants_and_is_asked_again_if_it_makes_its_own_requests() {
    let (world, service) = (World::shared(), World::shared().installed("lagging", json!({})));
    let [primary, replica] = [0; 2].map(|_| Endpoint::start(Reply::ok("100")));
    service.secret("login", json!({"token": "replication"}));
    let settings =
        json!({"primary": primary.url, "replica": replica.url, "secret": "login", "longestLag": 1, "periodSeconds": 1});
    let grant =
        |grants: Value| world.load("lagging", "replication-lag", json!({"settings": settings, "grants": grants}));
    let addresses = json!([primary.address, replica.address]);
    for (grants, cause) in
        [(json!({}), "grants.http lacks 127"), (json!({"http": addresses}), "grants.secrets lacks login")]
    {
        grant(grants);
        service.wait_for_message("Healthy", "ErrorCheckServiceHealth", cause);
    }
    assert!(replica.requests().is_empty());
    grant(json!({"http": addresses, "secrets": ["login"]}));
    service.ready();
    primary.set(Reply::ok("105"));
    service.wait_for_message("Healthy", ILL, "the replica is 5 behind");
    world.api.delete("ShturvalPlugin", "lagging");
}

#[test]
fn a_probe_sees_a_release_secret_only_by_its_name() {
    let service = World::shared().installed("nosy", json!({}));
    service.secret("plain", json!({"a": "b"}));
    let secrets = |query: Value| with(json!({"apiVersion": "v1", "kind": "Secret"}), query);
    let release = json!({"name": "sh.helm.release.v1.nosy.v1"});
    service.world.plugin("nosy", probes(json!([
        {"name": "listed", "objects": secrets(json!({})), "healthy": "objects.map(s, s.metadata.name) == ['plain']"},
        {"name": "named", "objects": secrets(release), "healthy": "has(objects[0].data.release)"},
    ])));
    ["listed", "named"].iter().for_each(|name| drop(service.check_is(name, "Healthy")));
}
