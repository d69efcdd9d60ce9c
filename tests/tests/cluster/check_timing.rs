//! When a verdict counts: across upgrades and restarts, under `Observe` and `for`, and as time passes.

use std::time::SystemTime;

use crate::*;

const SERVICE: &str = "ShturvalServiceConfig";

fn writes_to(service: &Handle) -> usize {
    let path = format!("shturvalserviceconfigs/{}/", service.name);
    service.world.operator_writes().iter().filter(|write| write.contains(&path)).count()
}

#[test]
fn a_result_from_before_an_upgrade_does_not_count_after_it() {
    let (service, server) = (World::shared().installed("renewed", json!({})), Endpoint::start(Reply::ok("")));
    let probe = with(polling("up", &server), json!({"every": "1h", "timeout": "1m"}));
    service.world.plugin("renewed", with(probes(json!([probe])), json!({"for": "1h"})));
    service.check_is("up", "Healthy");

    server.set(Reply::status(500));
    let events = service.world.api.watch(SERVICE);
    service.set_values(json!({"greeting": "new"}));
    let statuses = events
        .filter(|event| event["object"]["metadata"]["name"] == "renewed")
        .map(|mut it| it["object"]["status"].take());
    let mut upgraded = statuses.filter(|status| status["revision"] == 2);
    let first = upgraded.find(|status| status["ready"] == true || status["checks"][0]["status"] == "Degraded");
    assert_eq!(first.unwrap()["ready"], false);
    // Soon after a change, it does not wait for its interval.
    server.set(Reply::ok(""));
    service.ready_at(2);
}

#[test]
fn what_old_pods_have_answered_does_not_count_once_the_new_ones_are_ready() {
    let (world, server) = (World::shared(), Endpoint::start(Reply::ok("")));
    world.plugin("arriving", probes(json!([with(polling("up", &server), json!({"every": "1h"}))])));
    let service = world.service("arriving", json!({"customvalues": {"replicas": 1, "image": "slow"}}));
    service.check_is("up", "Healthy");
    server.set(Reply::status(500));
    let pod = eventually("it has a Pod", || world.api.list("Pod", "arriving", "").pop().ok_or("none"));
    let outcome = json!({"metadata": {"annotations": {"outcome": "fine"}}});
    world.api.patch("Pod", &service.at(text(&pod["metadata"]["name"])), outcome);
    service.wait_for_message("Ready", ILL, "check up is Degraded");
    world.api.delete("ShturvalPlugin", "arriving");
}

#[test]
fn a_restart_writes_nothing_and_neither_does_a_changed_message() {
    let world = World::start(&["--settle-time=0"]);
    let slow = Server::start(|_| {
        std::thread::sleep(std::time::Duration::from_secs(2));
        Reply::ok(format!("{:?}", SystemTime::now()))
    });
    let [blip, down] = [200, 500].map(|status| Endpoint::start(Reply::status(status)));
    let (steady, broken) = (world.installed("steady", json!({})), world.installed("broken", json!({})));
    let talkative = with(polling("slow", &slow), json!({"message": "response.body", "timeout": "1m"}));
    world.plugin("steady", with(probes(json!([talkative, polling("blip", &blip)])), json!({"for": "1h"})));
    world.plugin("broken", with(probes(json!([polling("down", &down)])), json!({"failurePolicy": "Ignore"})));
    ["slow", "blip"].iter().for_each(|name| drop(steady.check_is(name, "Healthy")));
    blip.set(Reply::status(500));
    steady.check_is("blip", "Degraded");
    broken.check_is("down", "Degraded");

    let before = [&steady, &broken].map(writes_to);
    world.restart_operator();
    world.operator().wait_until_verified(1);
    let asked = slow.count("");
    until("its message has changed twice", || slow.count("") > asked + 2);
    assert_eq!([&steady, &broken].map(writes_to), before, "{} {}", steady.status(), broken.status());
}

#[test]
fn observed_plugins_are_shown_and_count_for_nothing_even_if_they_do_not_load() {
    let (world, server) = (World::shared(), Endpoint::start(Reply::status(500)));
    let service = world.installed("watched-only", json!({"replicas": 1}));
    let observe = |name: &str, spec: Value| {
        world.plugin(name, with(spec, json!({"enforcement": "Observe", "selector": {"services": ["watched-only"]}})));
    };
    let before = condition(&service.object(), "Ready").clone();
    observe("watched-probe", probes(json!([polling("down", &server)])));
    observe(
        "watched-cel",
        cel(
            json!([{"apiVersion": "v1", "failed": "true", "current": "true"}, {"apiVersion": "apps/v1", "current": "true"}]),
        ),
    );
    observe("watched-typo", cel(json!([{"apiVersion": "v1", "current": "=="}])));
    world.plugin_is("watched-typo", "InvalidSettings");
    for (name, status) in [("down", "Degraded"), ("objects", "Degraded"), ("load", "Unknown")] {
        assert_eq!(service.check_is(name, status)["enforced"], false);
    }
    assert_eq!(condition(&service.object(), "Ready"), &before);

    // Nor does its good verdict hide that of the next plugin.
    let pod = service.at(text(&world.api.list("Pod", &service.name, "")[0]["metadata"]["name"]));
    world.api.patch("Pod", &pod, json!({"metadata": {"annotations": {"outcome": "broken"}}}));
    service.wait_for_message("Ready", ILL, "plugin default-health");
    world.api.delete("ShturvalPlugin", "watched-probe");
}

#[test]
fn a_check_on_objects_can_wait_too() {
    let (world, service) = (World::shared(), World::shared().installed("forbearing", json!({})));
    let check = json!([{"apiVersion": "v1", "kind": "ConfigMap", "failed": "has(data.broken)", "current": "true"}]);
    let wait = |length: &str| world.plugin("forbearing", with(cel(check.clone()), json!({"for": length})));
    wait("1h");
    service.check_is("objects", "Healthy");
    world.api.patch("ConfigMap", &service.own(), json!({"data": {"broken": "yes"}}));
    assert!(service.check_is("objects", "Degraded")["toleratedSince"].is_string());
    assert_eq!(service.status()["ready"], true);
    wait("3s");
    service.wait_for_message("Ready", ILL, "plugin forbearing");
}

#[test]
fn a_verdict_that_reads_the_clock_follows_it() {
    let script = "return {status = os.time() > tonumber(obj.data.deadline or 1e12) and 'Degraded' or 'Healthy', message = os.date()}";
    let lua = json!({"source": {"builtin": "lua"}, "settings": {"checks": [{"kind": "ConfigMap", "script": script}]}});
    let late = "has(data.deadline) && now > timestamp('1970-01-01T00:00:00Z') + duration(data.deadline + 's')";
    let cel = cel(json!([{"apiVersion": "v1", "failed": late, "current": "true"}]));
    let services = [("clock-lua", lua), ("clock-cel", cel)].map(|(name, spec)| {
        World::shared().plugin(name, spec);
        World::shared().installed(name, json!({}))
    });
    let deadline = (SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 4).to_string();
    for service in &services {
        service.world.api.patch("ConfigMap", &service.own(), json!({"data": {"deadline": deadline}}));
    }
    services.iter().for_each(|service| drop(service.wait("Healthy", ILL)));

    let calls = || World::shared().operator().metric("shturval_plugin_calls_total", "clock-lua");
    let (before, status) = (calls(), services[0].status());
    until("it has been asked twice more", || calls() >= before + 2.0);
    assert_eq!(services[0].status(), status);
}

#[test]
fn an_object_that_was_missing_has_earned_no_patience() {
    let (world, service) = (World::shared(), World::shared().installed("returning", json!({})));
    let check = json!([{"apiVersion": "v1", "kind": "ConfigMap", "failed": "has(data.broken)", "current": "true"}]);
    world.plugin("returning", with(cel(check), json!({"for": "1h"})));
    service.annotate("drift", "ignore").check_is("objects", "Healthy");
    service.pass();
    let mut object = world.api.get("ConfigMap", &service.own());
    world.api.delete("ConfigMap", &service.own());
    service.wait_for_message("Ready", ILL, "Missing");

    object["metadata"].as_object_mut().unwrap().retain(|key, _| ["name", "namespace", "labels"].contains(&&**key));
    world.api.apply(&with(object, json!({"data": {"broken": "yes"}})));
    assert!(service.check_is("objects", "Degraded")["toleratedSince"].is_null());
    assert_eq!(service.status()["ready"], false);
}

#[test]
fn a_reply_is_judged_again_only_if_a_part_that_decides_has_changed() {
    let (world, service) = (World::shared(), World::shared().installed("ticking", json!({})));
    let reply = |db: &str, uptime: u32| Reply::ok(json!({"db": db, "uptime": uptime}).to_string());
    let server = Endpoint::start(reply("up", 0));
    let probe = json!({"healthy": "response.json.db == 'up'", "message": "string(response.json.uptime)"});
    world.plugin("ticking", probes(json!([with(polling("db", &server), probe)])));
    service.check_is("db", "Healthy");
    let calls = || world.operator().metric("shturval_plugin_calls_total", "ticking");
    let before = calls();
    server.set(reply("up", 1));
    server.await_requests(3);
    assert!(before > 0.0 && calls() == before);
    server.set(reply("down", 2));
    assert_eq!(service.check_is("db", "Degraded")["message"], "2");
    world.api.delete("ShturvalPlugin", "ticking");
}
