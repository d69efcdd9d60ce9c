//! The chart's alerts and dashboard, against a real Prometheus that scrapes the operator.

use std::process::Command;

use crate::*;

/// The objects that the chart renders with its monitoring on.
fn rendered(world: &World, kind: &str) -> Value {
    let chart = source("charts/shturval-services").display().to_string();
    let values = "--set=metrics.enabled=true,metrics.prometheusRule.enabled=true,metrics.dashboard.enabled=true";
    let manifest = world.helm(&["template", "it", &chart, values, "--show-only=templates/monitoring.yaml"]).ok();
    manifest.split("\n---\n").map(yaml).find(|object| object["kind"] == kind).unwrap()
}

#[test]
fn a_real_prometheus_takes_every_query_and_alerts_on_a_rejection() {
    let (world, server) = (World::start(&["--settle-time=0"]), Endpoint::start(Reply::status(503)));
    let (service, address) = (judged(&world, "web", json!({})), format!("127.0.0.1:{}", free_port()));
    let rules = rendered(&world, "PrometheusRule")["spec"].take();
    let target = format!("127.0.0.1:{}", world.operator().metrics_port);
    let config = json!({
        "global": {"scrape_interval": "300ms", "evaluation_interval": "300ms"},
        "rule_files": [world.workspace.write("rules.yml", rules.to_string())],
        "scrape_configs": [{"job_name": "shturval-services", "static_configs": [{"targets": [target]}]}],
    });
    let mut command = Command::new(std::env::var("PROMETHEUS").expect("`make test` sets PROMETHEUS"));
    let config = world.workspace.write("prometheus.yml", config.to_string());
    command.args(["--config.file", &config, "--web.listen-address", &address]).current_dir(&world.workspace.path);
    let _prometheus = world.workspace.spawn("prometheus", &mut command);
    let query = |query: &str| {
        let url =
            reqwest::Url::parse_with_params(&format!("http://{address}/api/v1/query"), [("query", query)]).unwrap();
        let mut reply: Value = eventually("Prometheus answers", || client(None).get(url.clone()).send()?.json());
        assert_eq!(reply["status"], "success", "{query}: {reply}");
        reply["data"]["result"].take()
    };
    let holds = |condition: &str| until(condition, || query(condition) != json!([]));

    let selector = json!({"services": ["web"]});
    world.plugin(
        "observer",
        with(probes(json!([polling("up", &server)])), json!({"selector": selector, "enforcement": "Observe"})),
    );
    world.plugin(
        "teller",
        json!({"source": {"builtin": "notify"}, "selector": selector, "settings": {"url": server.url}}),
    );
    holds(
        r#"shturval_service_check{service="web", plugin="observer", check="up", status="Degraded", enforced="false"}"#,
    );
    greet(&service, "new").rollout_is("Verified", 2);
    greet(&service, "bad").wait("Install", REJECTED);
    world.api.delete("ConfigMap", &service.own());
    for condition in [
        r#"ALERTS{alertname="ShturvalRolloutRejected", alertstate="firing", service="web"}"#,
        r#"shturval_service_info{service="web", mode="auto", chart="app", version="1.0.0", available_version="2.0.0"}"#,
        r#"shturval_service_health{status="Healthy"} and on() count(shturval_service_health) == 1"#,
        r#"count(shturval_rollouts_total{result=~"verified|rejected"} == 1) == 2"#,
        "shturval_service_revision == 4",
        "shturval_service_suspended == 0",
    ] {
        holds(condition);
    }

    let dashboard: Value =
        serde_json::from_str(text(&rendered(&world, "ConfigMap")["data"]["shturval-services.json"])).unwrap();
    let panels = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let panels: Vec<_> = panels.map(|target| text(&target["expr"]).replace("$service", ".+")).collect();
    assert!(panels.len() > 10, "{panels:?}");
    panels.iter().for_each(|panel| holds(panel));
    let alerts = items(&rules["groups"][0]["rules"]).iter().map(|rule| text(&rule["expr"]));
    let exported = world.operator().metrics();
    for expression in alerts.chain(panels.iter().map(String::as_str)) {
        query(expression);
        // A misspelt name would be accepted, and never match.
        let words = expression.split(|it: char| !it.is_ascii_lowercase() && it != '_');
        for name in words.filter(|word| word.starts_with("shturval_") && *word != "shturval_plugin_call_failures_total")
        {
            assert_contains(&exported, &format!("\n{name}{{"));
        }
    }

    service.delete().gone();
    holds(r#"absent({__name__=~"shturval_service_.*|shturval_rollouts_total"})"#);
}
