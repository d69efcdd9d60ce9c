//! The built-in `notify`.

use std::process::Command;

use crate::*;

fn notify(service: &str, suffix: &str, settings: Value) -> String {
    let (world, name) = (World::shared(), format!("{service}-{suffix}"));
    world.plugin(
        &name,
        json!({"source": {"builtin": "notify"}, "selector": {"services": [service]}, "settings": settings}),
    );
    world.plugin_is(&name, "Loaded");
    name
}

/// The bodies of the requests to this path, once there are so many.
fn received(server: &Server, path: &str, count: usize) -> Vec<Value> {
    until("the messages have arrived", || server.count(path) >= count);
    let requests = server.requests().into_iter().filter(|request| request.path == path);
    requests.map(|request| serde_json::from_slice(&request.body).unwrap()).collect()
}

#[test]
fn each_format_tells_of_a_rejection_and_of_the_return_to_ready() {
    let (service, server) = (judged(World::shared(), "told", json!({})), Endpoint::start(Reply::ok("")));
    let to = |path: &str| json!({"url": format!("{}/{path}", server.url), "reasons": [REJECTED]});
    notify("told", "all", json!({"url": format!("{}/all", server.url)}));
    notify("told", "slack", with(to("slack"), json!({"format": "slack"})));
    notify(
        "told",
        "body",
        with(to("body"), json!({"body": "{'title': event.service + ': ' + event.reason, 'at': [event.revision]}"})),
    );
    notify("told", "upgrades", with(to("upgrades"), json!({"reasons": ["Upgraded"]})));
    greet(&service, "bad").wait("Install", REJECTED);
    service.set_values(json!({})).ready();
    assert_eq!(received(&server, "/upgrades", 1)[0]["revision"], 2);

    assert_contains(text(&received(&server, "/slack", 1)[0]["text"]), "*told*: RolloutRejected\nthe release is back");
    assert_eq!(received(&server, "/body", 1), [json!({"title": "told: RolloutRejected", "at": [3]})]);
    until("the recovery is told", || received(&server, "/all", 1).last().unwrap()["reason"] == "Ready");
    let all = received(&server, "/all", 3);
    assert_eq!(all.iter().map(|it| text(&it["reason"])).collect::<Vec<_>>(), [ILL, REJECTED, "Ready"]);
    let fields = ["service", "type", "version", "revision"].map(|field| all[1][field].clone());
    assert_eq!(json!(fields), json!(["told", "Warning", "1.0.0", 3]));
    assert!(text(&all[1]["time"]).ends_with('Z') && text(&all[1]["message"]).contains("plugin told"), "{}", all[1]);
    assert_eq!(service.revision(), 3);
}

#[test]
fn a_receiver_that_is_down_delays_nothing_and_its_secret_stays_secret() {
    let (world, service) = (World::shared(), judged(World::shared(), "unheard", json!({})));
    let (silent, failing) = (Endpoint::start(Reply::stall()), Endpoint::start(Reply::status(503)));
    notify("unheard", "silent", json!({"url": silent.url}));
    let secret =
        world.secret("unheard", json!({"url": format!("{}/hidden-path\n", failing.url), "token": "hidden-token"}));
    let plugin = notify("unheard", "failing", json!({"secret": secret, "reasons": [REJECTED]}));
    world.plugin("unheard-broken", json!({"source": {"builtin": "notify"}, "selector": {"services": ["unheard"]}}));
    assert_contains(&world.plugin_is("unheard-broken", "InvalidSettings"), "give either `url`");

    greet(&service, "bad").wait("Install", REJECTED);
    greet(&service, "new").ready_at(4);
    let error = format!("cannot notify: {} answered 503 Service Unavailable", failing.address);
    world.api.wait("ShturvalPlugin", &plugin, "/status/lastError", error);
    failing.set(Reply::ok(""));
    let delivered = format!("plugin=\"{plugin}\",result=\"delivered\"");
    until("it is delivered after all", || world.operator().metric("shturval_notifications_total", &delivered) == 1.0);
    let request = failing.requests().pop().unwrap();
    assert_eq!([request.path, request.headers["authorization"].clone()], ["/hidden-path", "Bearer hidden-token"]);
    assert!(silent.count("") > 0 && !world.operator().process.log().contains("hidden-"));
}

#[test]
fn a_component_of_others_needs_a_grant_for_its_receiver() {
    let (world, server) = (World::shared(), Endpoint::start(Reply::ok("")));
    let service = world.installed("third-party", json!({}));
    let source = world.upload("third-party", &std::fs::read(source("tests/frozen/plain-text-1.0.0.wasm")).unwrap());
    let spec = json!({"source": source, "settings": {"url": server.url}});
    world.plugin("third-party", spec.clone());
    world.plugin_is("third-party", "Loaded");
    service.annotate("rollback-to", "8/a");
    let last_error = || world.api.get("ShturvalPlugin", "third-party")["status"]["lastError"].take();
    until("it is refused", || text(&last_error()).contains("grants.http"));
    assert_eq!(server.count(""), 0);

    world.plugin("third-party", with(spec, json!({"grants": {"http": [server.address]}})));
    world.plugin_is("third-party", "Loaded");
    service.annotate("rollback-to", "9/a");
    until("it is told", || server.requests().iter().any(|it| it.text().starts_with("third-party: annotation")));
    assert_eq!(service.pass().revision(), 1);
}

#[test]
fn a_real_alertmanager_gets_the_alert_and_its_resolution() {
    let (workspace, address, pager) =
        (Workspace::default(), format!("127.0.0.1:{}", free_port()), Endpoint::start(Reply::ok("")));
    let route = json!({"receiver": "pager", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "1s"});
    let receivers = json!([{"name": "pager", "webhook_configs": [{"url": format!("{}/page", pager.url)}]}]);
    let config = workspace.write("alertmanager.yml", json!({"route": route, "receivers": receivers}).to_string());
    let mut command = Command::new(std::env::var("ALERTMANAGER").expect("`make test` sets ALERTMANAGER"));
    command.args(["--config.file", &config, "--web.listen-address", &address, "--cluster.listen-address="]);
    let _alertmanager = workspace.spawn("alertmanager", command.arg("--storage.path").arg(&workspace.path));

    let service = judged(World::shared(), "alerted", json!({}));
    notify("alerted", "on-call", json!({"url": format!("http://{address}"), "format": "alertmanager"}));
    let paged = |status: &str| {
        eventually(&format!("the alert is {status}"), || {
            let pages = received(&pager, "/page", 1);
            let page = pages.iter().find(|it| it["status"] == status && it["groupLabels"]["alertname"] == REJECTED);
            page.map(|page| page["alerts"][0].clone()).ok_or(pages.clone())
        })
    };
    greet(&service, "bad");
    let alert = paged("firing");
    assert_eq!([&alert["labels"]["service"], &alert["labels"]["severity"]], ["alerted", "warning"]);
    assert_contains(text(&alert["annotations"]["summary"]), "revision 2 is rejected");
    greet(&service, "mended");
    assert_eq!(paged("resolved")["fingerprint"], alert["fingerprint"]);
    let alerts =
        || client(None).get(format!("http://{address}/api/v2/alerts")).send().unwrap().json::<Value>().unwrap();
    until("no alert is left", || alerts() == json!([]));
}
