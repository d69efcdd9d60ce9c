//! Each limit and grant, obeyed and then violated.

use crate::*;

struct Probe(Handle<'static>, Value);

impl Probe {
    fn new(name: &str, terms: Value) -> Self {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"word": "hidden"}});
        Self(
            World::shared().installed(name, json!({"objects": [secret]})),
            with(json!({"limits": {"timeout": "30s"}}), terms),
        )
    }

    fn act(&self, act: Value) {
        self.0.world.load(&self.0.name, "misbehaving", with(self.1.clone(), json!({"settings": {"health": act}})));
    }

    #[track_caller]
    fn obeys(&self, act: Value, message: &str) -> &Self {
        self.act(act);
        self.0.wait_for_message("Healthy", "Healthy", message);
        self
    }

    #[track_caller]
    fn violates(&self, act: Value, cause: &str) -> &Self {
        self.act(act);
        assert_contains(
            &self.0.wait_for_message("Healthy", "ErrorCheckServiceHealth", cause),
            &format!("plugin {}:", self.0.name),
        );
        self
    }
}

/// The operator lives, and other services go on.
impl Drop for Probe {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.0.world.installed(&format!("{}-other", self.0.name), json!({}));
            self.0.world.api.delete("ShturvalPlugin", &self.0.name);
            self.0.ready();
        }
    }
}

#[test]
fn time() {
    Probe::new("limit-time", json!({"limits": {}}))
        .obeys(json!({"spin": 5}), ": 10")
        .violates(json!({"spin": i64::MAX}), "time limit of 2s");
}

#[test]
fn memory_stack_traps_and_output() {
    let probe = Probe::new("limit-space", json!({}));
    probe.obeys(json!({"allocateMiB": 32}), "33554432").violates(json!({"allocateMiB": 65}), "memory limit of 64 MiB");
    probe.obeys(json!({"recurse": 100}), ": 100").violates(json!({"recurse": 100_000_000}), "recursed too deep");
    probe
        .obeys(json!({"messageBytes": 60_000}), "Healthy: … (plugin")
        .violates(json!({"messageBytes": 70_000}), "longer than the limit of 64 KiB");
    probe.violates(json!({"panic": "my own words"}), "my own words");
    until("the plugin's status has it", || {
        text(&probe.0.world.api.get("ShturvalPlugin", "limit-space")["status"]["lastError"]).contains("my own words")
    });
}

#[test]
fn log_lines() {
    let probe = Probe::new("limit-log", json!({}));
    let log = || probe.0.world.operator().process.log();
    probe.obeys(json!({"logLines": 3}), "logged");
    assert_contains(&log(), "chatter 3");
    probe.act(json!({"logLines": 100_000}));
    until("the flood is cut", || log().contains("the rest is dropped"));
    assert!(log().matches("chatter 100000").count() <= 40);
}

#[test]
fn chart_files() {
    let probe = Probe::new("limit-chart", json!({}));
    probe.obeys(json!({"chartFile": "templates/configmap.yaml"}), "kind: ConfigMap");
    probe.violates(json!({"chartFile": "../../../repositories.yaml"}), "repositories.yaml\" is outside the chart");
    probe.violates(json!({"chartFile": probe.0.world.kubeconfig("limited")}), "kubeconfig\" is outside the chart");
}

#[test]
fn reads_are_granted_by_kind_and_namespace_and_are_followed() {
    let probe = Probe::new("limit-read", json!({"grants": {"read": [{"kind": "ConfigMap"}]}}));
    probe.obeys(json!({"get": {"kind": "ConfigMap", "name": "late"}}), "nothing");
    probe.0.world.api.apply(&with(
        config_map("", json!({"has": "arrived"})),
        json!({"metadata": {"namespace": "limit-read", "name": "late"}}),
    ));
    probe.0.wait_for_message("Healthy", "Healthy", "arrived");
    probe
        .violates(json!({"get": {"kind": "Secret", "name": "login"}}), "grants.read lacks {group: \"\", kind: Secret}");
    probe.violates(
        json!({"get": {"kind": "ConfigMap", "namespace": "default", "name": "a"}}),
        "namespace default is not granted",
    );
    probe.violates(json!({"get": {"kind": "ConfigMap", "name": "../secrets/login"}}), "Name parameter invalid");
    probe.obeys(json!({"showSecrets": true}), "{\"word\":\"\"}");
    Probe::new("limit-secret", json!({"grants": {"read": [{"kind": "Secret"}]}}))
        .obeys(json!({"showSecrets": true}), &base64("hidden"));
}

#[test]
fn http_goes_to_the_granted_address_and_no_further() {
    let other = Server::start(|_| Reply::ok("other"));
    let elsewhere = other.url.clone();
    let server = Server::start(move |request| match request.path.as_str() {
        "/redirect" => Reply::redirect(elsewhere.clone()),
        "/stall" => Reply::stall(),
        "/huge" => Reply::ok(vec![b'x'; 5 << 20]),
        _ => Reply::ok("pong"),
    });
    let (probe, at) = (
        Probe::new("limit-http", json!({"limits": {"timeout": "4s"}, "grants": {"http": [server.address]}})),
        |path: &str| json!({"http": format!("{}{path}", server.url)}),
    );
    probe
        .obeys(at("/ping"), "pong")
        .violates(json!({"http": other.url}), &format!("grants.http lacks {}", other.address));
    probe
        .violates(at("/redirect"), "redirects are not followed")
        .violates(at("/stall"), "stalled")
        .violates(at("/huge"), "limit of 4 MiB");
    assert!(other.requests().is_empty());
}

#[test]
fn a_check_can_ask_to_be_run_again() {
    let (probe, now) =
        (Probe::new("limit-recheck", json!({})), std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64);
    probe.obeys(json!({"spin": 1}), ": 0").obeys(json!({"healthyFromMs": now + 8000}), "on time");
    assert_contains(&probe.0.event("ErrorServiceNotHealthy"), "too early");
}
