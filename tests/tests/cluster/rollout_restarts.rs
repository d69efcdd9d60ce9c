//! The operator is killed at each step of a rollout that fails.

use crate::*;

/// How many revisions the operator has begun, with the first install.
fn revisions_begun(service: &Handle) -> usize {
    let creation = format!("create /api/v1/namespaces/{}/secrets", service.name);
    service.world.operator_writes().iter().filter(|write| write.starts_with(&creation)).count()
}

fn rollbacks(service: &Handle) -> Vec<Value> {
    let history = run(&mut service.helm("history", &["--output=json"]), "").json();
    let is_rollback = |revision: &&Value| text(&revision["description"]).starts_with("Rollback");
    items(&history).iter().filter(is_rollback).map(|revision| revision["status"].clone()).collect()
}

#[test]
fn a_kill_at_any_step_ends_in_exactly_one_rollback() {
    let world = World::start(&["--settle-time=0", "--max-history=10"]);
    let unguarded = world.installed("unguarded", json!({"replicas": 1}));
    unguarded.set(json!({"customvalues": {"image": "broken"}})).wait_for_message("Healthy", ILL, "CrashLoopBackOff");

    let mut ends = Vec::new();
    for step in ["pre-upgrade", "post-upgrade", "verifying", "pre-rollback", "post-rollback", "rejected"] {
        let hook = if step.contains('-') { json!({"hooks": {step: "slow"}}) } else { json!({}) };
        let service = judged(&world, step, if step.ends_with("rollback") { hook.clone() } else { json!({}) });
        service.set(json!({"customvalues": with(hook, json!({"greeting": "bad"}))}));
        match step {
            "verifying" => drop(service.wait_for_message("Ready", "RolloutVerifying", "to become healthy")),
            "rejected" => drop(service.wait("Install", REJECTED)),
            _ => drop(hook_pod(&service, step)),
        }
        world.restart_operator();
        if step.contains('-') {
            finish_hook(&service, step);
        }
        service.wait("Install", REJECTED);
        ends.push(service);
    }

    world.restart_operator();
    for service in ends {
        let (name, done) = (&service.name, rollbacks(service.pass()).iter().filter(|it| *it != "failed").count());
        assert_eq!((done, revisions_begun(&service)), (1, 3), "{name}: {:?}", service.history());
        assert_eq!(service.rendered()["greeting"], "hello", "{name}");
        assert_contains(&service.wait("Install", REJECTED), "back at revision 1");
    }
    assert_eq!((revisions_begun(unguarded.pass()), &unguarded.rendered()["image"]), (2, &json!("broken")));
}

#[test]
fn an_install_that_atomic_has_given_up_stays_so_until_a_retry() {
    let world = World::start(&["--settle-time=0"]);
    let service = world.service("given-up", json!({"extraargs": {"atomic": "true"}, "customvalues": {"replicas": -1}}));
    let install = || condition(&service.object(), "Install").clone();
    let is_exhausted_after = |count| revisions_begun(&service) >= count && install()["reason"] == "RetriesExhausted";
    until("it is given up", || is_exhausted_after(3));

    world.restart_operator();
    world.installed("bystander", json!({}));
    assert_eq!((revisions_begun(service.pass()), &install()["reason"]), (3, &json!("RetriesExhausted")));
    assert_contains(text(&install()["message"]), "spec.replicas");

    service.annotate("retry", "1");
    until("it is given up again", || is_exhausted_after(6));
    assert_eq!(revisions_begun(service.pass()), 6);

    service.set(json!({"mode": "manual"}));
    until("the count is gone", || service.object()["metadata"]["labels"]["ops.shturval.tech/failures"].is_null());
}

#[test]
fn the_flag_spares_the_operator_itself_and_the_standard_crds_are_enough() {
    let world = World::on(with_standard_crds(), &["--settle-time=0", "--self-update-pause=0s", "--rollback=auto"]);
    let reason = |service: &Handle| condition(&service.object(), "Ready")["reason"].clone();
    let [own, other] = ["shturval-services", "other"].map(|name| {
        let service = world.service(name, json!({"customvalues": {"replicas": 1}}));
        until("it is ready", || reason(service.annotate("rollout-timeout", "2s")) == "Ready");
        service.set(json!({"customvalues": {"image": "broken"}}));
        service
    });
    until("the other is rejected", || reason(&other) == REJECTED);
    world.restart_operator();
    world.api.delete("ConfigMap", &other.own());
    world.api.wait("ConfigMap", &other.own(), "/data/greeting", "hello");
    assert_eq!([reason(&own), reason(&other)], [ILL, REJECTED]);
    assert_eq!([own.revision(), other.revision()], [2, 3]);
    assert_contains(&world.cli(&["rollback", "shturval-services"], "").stderr, "never rolls its own release back");
}

#[test]
fn a_rejection_outlasts_the_secrets_of_its_release() {
    let world = World::start(&["--settle-time=0"]);
    let service = judged(&world, "forgetful", json!({}));
    service.secret("db", json!({"password": "a-password"}));
    let edit = json!({"valuesFrom": [password_from("db", "password")], "customvalues": {"greeting": "bad"}});
    service.annotate("retry", "1").set(edit).wait_for_message("Install", REJECTED, "back at revision 1");
    // The one with the rejection goes first.
    for (revision, _) in service.history() {
        world.api.delete("Secret", &service.at(&format!("sh.helm.release.v1.forgetful.v{revision}")));
        assert_eq!(revisions_begun(service.pass()), 3);
    }
    world.restart_operator();
    // None of these asks for another try.
    world.api.patch(
        "ShturvalServiceConfig",
        "forgetful",
        json!({"metadata": {"annotations": {"ops.shturval.tech/retry": null}}}),
    );
    let absent = with(password_from("absent", "other"), json!({"optional": true}));
    service.set(json!({"valuesFrom": [password_from("db", "password"), absent]}));
    assert_eq!(revisions_begun(service.pass()), 3);
    service.set(json!({"valuesFrom": [password_from("db", "password")]}));
    // Nor does a cure that Helm cannot even render.
    service.set(json!({"customvalues": {"objects": "no list"}})).wait_for_message(
        "Install",
        "ErrorInstallService",
        "range",
    );
    service.set(json!({"customvalues": {"objects": null}})).wait_for_message(
        "Install",
        REJECTED,
        "there is no release",
    );
    world.api.delete("Secret", &service.at("db"));
    service.secret("db", json!({"password": "a-password"}));
    service.set(json!({"extraargs": {"timeout": "1m"}}));
    service.pass().wait_for_message("Install", REJECTED, "there is no release");
    assert_eq!((revisions_begun(&service), &service.rendered()["greeting"]), (3, &json!("hello")));

    assert_eq!(greet(&service, "good").ready().history(), [(1, "deployed".into())]);
    greet(&service, "bad").wait_for_message("Install", REJECTED, "back at revision 1");
}

#[test]
fn a_bad_secret_that_is_replaced_can_be_edited_again() {
    let world = World::shared();
    let service = judged(world, "replaced-secret", json!({}));
    let greet = |greeting: &str| service.secret("words", json!({"password": greeting}));
    greet("hello");
    service.set(json!({"valuesFrom": [password_from("words", "greeting")]})).pass().ready();
    greet("bad-greeting");
    service.wait("Install", REJECTED);
    world.api.delete("Secret", &service.at("words"));
    greet("hello");
    service.ready();
    greet("good-greeting");
    until("the new greeting is deployed", || service.rendered()["greeting"] == "good-greeting");
}
