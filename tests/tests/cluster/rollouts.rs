//! With `rollback: auto`, an upgrade is verified, and a bad one is taken back.

use crate::*;

const VERIFYING: &str = "RolloutVerifying";

/// A probe that the test can turn, on a service with a verified revision.
fn probed(name: &str, timeout: &str, soak: &str) -> (Handle<'static>, Endpoint) {
    let (world, server) = (World::shared(), Endpoint::start(Reply::ok("")));
    world.plugin(name, probes(json!([polling("up", &server)])));
    let service = world.installed(name, json!({}));
    service.verify_upgrades(timeout, soak).check_is("up", "Healthy");
    (service, server)
}

fn helm_test(image: &str) -> Value {
    let annotations = json!({"helm.sh/hook": "test", "helm.sh/hook-delete-policy": "hook-succeeded"});
    let spec = json!({"restartPolicy": "Never", "containers": [{"name": "test", "image": image}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "smoke", "annotations": annotations}, "spec": spec})
}

#[test]
fn a_good_upgrade_is_verified_before_its_dependents_follow() {
    let (world, base) = (World::shared(), judged(World::shared(), "soaking", json!({})));
    let top = world.service("soaking-top", json!({"dependency": ["soaking"]}));
    top.ready();
    world.service("soaking-middle", json!({"dependency": ["soaking"]})).ready();
    let distant = world.service("soaking-distant", json!({"dependency": ["soaking-middle"]}));
    distant.ready();
    greet(base.annotate("rollout-soak", "1h"), "new").rollout_is("Verifying", 2);
    base.wait_for_message("Ready", VERIFYING, "it is healthy, and has to stay so");
    greet(&top, "new").wait("Install", "WaitingInstallDependency");
    greet(&distant, "new").wait_for_message("Install", "WaitingInstallDependency", "waiting for soaking, on which");
    base.annotate("rollout-soak", "1s").rollout_is("Verified", 2).ready();
    top.ready_at(2);
    distant.ready_at(2);
}

#[test]
fn bad_pods_are_taken_back_and_the_restored_revision_is_looked_after() {
    let (world, service) = (World::shared(), World::shared().installed("crashing", json!({"replicas": 1})));
    service.verify_upgrades("3s", "1s").set(json!({"version": "1.1.0", "customvalues": {"image": "broken"}}));
    assert_contains(&service.wait("Install", REJECTED), "revision 2 is rejected: it was not healthy in time");
    service.rollout_is("Rejected", 2).wait("Healthy", "Healthy");
    world.api.delete("ConfigMap", &service.own());
    world.api.wait("ConfigMap", &service.own(), "/data/version", "1.0.0");
    assert_eq!((service.pass().revision(), &service.status()["currentVersion"]), (3, &json!("1.0.0")));
    assert_eq!((&service.status()["ready"], &service.rendered()["image"]), (&json!(false), &json!("app")));

    // Taking the edit back needs no revision.
    assert_eq!(service.set(json!({"version": "1.0.0", "customvalues": {"image": null}})).ready().revision(), 3);
}

#[test]
fn turning_degraded_fails_the_soak_but_nothing_after_it() {
    let (service, server) = probed("soured", "1h", "1h");
    greet(&service, "new").wait_for_message("Ready", VERIFYING, "it is healthy");
    server.set(Reply::status(503));
    assert_contains(&service.wait("Install", REJECTED), "it turned Degraded: check up");
    // The restored revision is unhealthy too, and stays.
    server.await_requests(4);
    assert_eq!(service.pass().revision(), 3);

    server.set(Reply::ok(""));
    service.check_is("up", "Healthy");
    greet(service.annotate("rollout-soak", "1s"), "newer").rollout_is("Verified", 4).annotate("rollout-timeout", "1s");
    server.set(Reply::status(503));
    service.wait("Ready", ILL);
    server.await_requests(4);
    assert_eq!(service.pass().revision(), 4);
}

#[test]
fn a_failure_of_helm_is_taken_back_with_or_without_atomic() {
    for (name, arguments) in [("helm-fails", json!({})), ("helm-fails-atomic", json!({"atomic": "true"}))] {
        let service = judged(World::shared(), name, json!({}));
        let values = json!({"greeting": "new", "hooks": {"post-upgrade": "broken"}});
        service.set(json!({"customvalues": values, "extraargs": arguments}));
        assert_contains(&service.wait("Install", REJECTED), "Helm failed");
        assert_eq!((service.pass().revision(), &service.rendered()["greeting"]), (3, &json!("hello")), "{name}");
    }
}

#[test]
fn a_failure_before_any_revision_rejects_nothing() {
    let service = judged(World::shared(), "unrendered", json!({}));
    service.set_values(json!({"raw": "{{ fail \"no way\" }}"})).wait_for_message(
        "Install",
        "ErrorUpdateService",
        "no way",
    );
    assert_eq!(service.rollout_is("Verified", 1).revision(), 1);
}

#[test]
fn a_newer_spec_replaces_the_rollout_and_pruning_spares_the_verified_revision() {
    let service = judged(World::shared(), "replaced", json!({}));
    service.annotate("rollout-timeout", "1h");
    for revision in 2..6 {
        greet(&service, &format!("bad {revision}")).rollout_is("Verifying", revision);
    }
    assert_eq!(service.history().iter().map(|(revision, _)| *revision).collect::<Vec<_>>(), [1, 4, 5]);
    service.annotate("rollout-timeout", "1s").wait_for_message("Install", REJECTED, "back at revision 1");
    assert_eq!((service.revision(), &service.rendered()["greeting"]), (6, &json!("hello")));
}

#[test]
fn the_tests_of_a_chart_have_to_pass_if_they_are_asked_for() {
    let service = judged(World::shared(), "tested", json!({}));
    service.set_values(json!({"objects": [helm_test("broken")]})).rollout_is("Verified", 2);
    greet(service.annotate("rollout-test", "true"), "new");
    assert_contains(&service.wait("Install", REJECTED), "revision 3 is rejected: its tests failed");
    // The Pod that has failed is still there, and must not fail the next run.
    service.set_values(json!({"objects": [helm_test("fine")]})).rollout_is("Verified", 5).ready();
}

#[test]
fn nothing_goes_back_without_a_verified_revision() {
    let service = World::shared().service("never-well", json!({"customvalues": {"replicas": 1, "image": "broken"}}));
    service.annotate("rollout-timeout", "1s").annotate("rollout-soak", "1s").annotate("rollback", "auto");
    service.wait("Ready", ILL);
    greet(&service, "new").wait_for_message("Install", "RolloutFailed", "has no verified one to go back to");
    assert_eq!(service.pass().revision(), 2);
    service.set_values(json!({})).rollout_is("Verified", 3).ready();
}

#[test]
fn an_unknown_verdict_stops_the_clock() {
    let (service, server) = probed("unknowable", "1s", "1h");
    greet(&service, "new").wait_for_message("Ready", VERIFYING, "it is healthy");
    let failing = with(polling("up", &server), json!({"healthy": "1 / (response.status - 200) == 1"}));
    service.world.plugin("unknowable", probes(json!([failing])));
    service.wait_for_message("Ready", VERIFYING, "the clock is stopped, because check up is Unknown");
    server.await_requests(4);
    assert_eq!(service.pass().revision(), 2);
}

#[test]
fn an_unhealthy_dependency_stops_the_clock() {
    let (base, network) = probed("shaky", "1s", "1s");
    let service = judged(base.world, "shaky-top", json!({}));
    service.set(json!({"dependency": ["shaky"]})).annotate("rollout-timeout", "1h");
    greet(&service, "bad").rollout_is("Verifying", 2);
    network.set(Reply::status(503));
    service.wait_for_message("Ready", VERIFYING, "the clock is stopped, because its dependency shaky");
    service.annotate("rollout-timeout", "1s");
    network.await_requests(4);
    assert_eq!(service.pass().revision(), 2);
    network.set(Reply::ok(""));
    service.wait("Install", REJECTED);
}

#[test]
fn an_outage_of_a_dependency_counts_before_its_own_probe_has_noticed() {
    let (world, database) = (World::shared(), Endpoint::start(Reply::ok("")));
    let seldom = probes(json!([with(polling("up", &database), json!({"every": "1h"}))]));
    world.plugin("unhurried", with(seldom, json!({"for": "1h"})));
    world.installed("unhurried", json!({})).check_is("up", "Healthy");
    let (service, own) = probed("unhurried-top", "1h", "1h");
    greet(service.set(json!({"dependency": ["unhurried"]})), "new").wait_for_message(
        "Ready",
        VERIFYING,
        "it is healthy",
    );
    [&database, &own].iter().for_each(|server| server.set(Reply::status(503)));
    service.wait_for_message("Ready", VERIFYING, "the clock is stopped, because its dependency unhurried");
    assert_eq!(service.revision(), 2);
}

#[test]
fn a_dependency_that_does_not_exist_does_not_stop_it() {
    World::shared().installed("rootless", json!({})).set(json!({"dependency": ["rootless-gone"]})).ready();
    let service = judged(World::shared(), "rootless-top", json!({}));
    greet(service.set(json!({"dependency": ["rootless"]})), "bad").wait("Install", REJECTED);
}

#[test]
fn a_plugin_that_does_not_load_ends_no_rejection() {
    let (world, service) = (World::shared(), judged(World::shared(), "still-rejected", json!({})));
    greet(&service, "bad").wait("Install", REJECTED);
    let source = json!({"configMap": {"namespace": "default", "name": "none", "key": "none"}});
    world.plugin(
        "still-absent",
        json!({"source": source, "selector": {"services": [service.name]}, "failurePolicy": "Ignore"}),
    );
    world.plugin_is("still-absent", "SourceUnavailable");
    service.pass().wait("Install", REJECTED);
    assert_eq!(service.revision(), 3);
}

#[test]
fn a_test_that_cannot_be_started_has_not_failed() {
    let service = judged(World::shared(), "untestable", json!({}));
    let mut test = helm_test("fine");
    test["spec"]["priorityClassName"] = "untestable".into();
    service.annotate("rollout-test", "true").set_values(json!({"objects": [test]}));
    service.wait_for_message("Ready", VERIFYING, "its tests cannot run");
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 0});
    service.world.api.apply(&with(class, json!({"metadata": {"name": "untestable"}})));
    service.rollout_is("Verified", 2);
}

#[test]
fn rejected_inputs_need_a_retry_after_an_uninstall_by_hand_and_are_then_not_rolled_back() {
    let service = judged(World::shared(), "afresh", json!({}));
    greet(&service, "bad").wait("Install", REJECTED);
    run(&mut service.helm("uninstall", &["--keep-history"]), "").ok();
    service.wait_for_message("Install", REJECTED, "there is no release");
    service.annotate("retry", "1").wait("Ready", ILL);
    assert_eq!((service.pass().revision(), &service.rendered()["greeting"]), (4, &json!("bad")));
}

#[test]
fn without_the_option_atomic_stops_after_three_failures() {
    let service = World::shared().installed("exhausted", json!({}));
    service.set(json!({"extraargs": {"atomic": "true"}, "customvalues": failing(json!({}))}));
    assert_contains(&service.wait("Install", "RetriesExhausted"), "post-upgrade");
    assert_eq!(service.pass().revision(), 7);
    service.set_values(json!({"greeting": "new"})).ready_at(8);
}

#[test]
fn a_misspelt_annotation_holds_changes_back() {
    let service = World::shared().installed("misspelt-rollback", json!({}));
    let message = greet(service.annotate("rollback", "true"), "new").wait("Install", "ErrConvertParams");
    assert_contains(&message, "annotation ops.shturval.tech/rollback: ");
    assert_eq!(service.revision(), 1);
}
