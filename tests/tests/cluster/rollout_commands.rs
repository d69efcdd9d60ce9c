//! `history`, `wait`, `rollback` and `retry`, the annotations that they set, and what `status` says of rollouts.

use crate::*;

fn command(service: &Handle, verb: &str, more: &[&str]) -> Ran {
    service.world.cli(&[&[verb, &service.name], more].concat(), "")
}

#[test]
fn rollback_goes_back_and_stays_until_a_retry() {
    let service = World::shared().installed("asked-back", json!({}));
    assert_contains(&command(&service, "rollback", &[]).stderr, "has no earlier revision");
    service.set(json!({"version": "1.1.0"})).ready_at(2);
    let refused = command(&service, "rollback", &["9"]);
    assert!(refused.code == 2 && refused.stderr.contains("were deployed and are kept: 2, 1"), "{refused:?}");

    let said = command(&service, "rollback", &[]).ok();
    assert_contains(&said, "asked to go back to revision 1");
    assert_contains(&said, "the release is back at revision 1");
    assert_eq!((service.pass().revision(), &service.status()["currentVersion"]), (3, &json!("1.0.0")));
    assert_contains(&command(&service, "history", &[]).ok(), "rejected: a rollback was asked for");
    assert_eq!(plan(&service, json!({"version": "1.1.0"}))["reason"], REJECTED);

    assert_contains(&command(&service, "retry", &[]).ok(), "asked-back: Ready");
    assert_eq!((service.pass().revision(), &service.status()["currentVersion"]), (4, &json!("1.1.0")));
    service.annotate("rollback-to", "77/a").told("RollbackRefused", "revision 77");
}

#[test]
fn a_retry_finds_a_chart_that_was_published_after_the_rejection() {
    let (world, charts) = (World::shared(), Repository::of([Chart::app("1.1.0").file("values.yaml", "greeting: bad")]));
    let (server, service) = (charts.serve(), judged(world, "republished", json!({})));
    world.add_repository("republished", json!({"url": server.url}));
    service.set(json!({"reponame": "republished", "version": "^1.1"})).wait("Install", REJECTED);
    charts.add(&Chart::app("1.1.1"));
    assert_contains(&command(&service, "retry", &[]).ok(), "app 1.1.1");
}

#[test]
fn each_force_upgrades_once() {
    let service = World::shared().installed("forced", json!({}));
    assert_contains(&command(&service, "retry", &["--force"]).ok(), "revision 2");
    assert_eq!(service.pass().revision(), 2);
    assert_eq!(command(&service, "retry", &["--force", "--no-wait"]).ok().lines().count(), 1);
    assert_eq!(service.ready_at(3).pass().revision(), 3);
}

#[test]
fn a_helm_rollback_is_undone_and_its_event_names_the_command() {
    let service = World::shared().installed("helm-back", json!({}));
    greet(&service, "new").ready_at(2);
    run(&mut service.helm("rollback", &["1"]), "").ok();
    service.ready_at(4).told("RollbackUndone", "shturval-operator rollback helm-back");
}

#[test]
fn wait_ends_with_the_rollout_and_history_shows_it() {
    let service = judged(World::shared(), "awaited", json!({}));
    command(greet(&service, "new"), "wait", &[]).ok();
    assert_eq!(service.status()["rollout"]["message"], "revision 2 is verified");

    greet(service.annotate("rollout-timeout", "1h"), "bad").rollout_is("Verifying", 3);
    let late = command(&service, "wait", &["--timeout=1s"]);
    assert!(late.code == 1 && late.stdout.contains("timed out after 1s"), "{late:?}");
    assert_eq!(command(&service, "status", &["-o=json"]).json()["rollout"]["phase"], "Verifying");
    let revisions = command(&service, "history", &["-o=json"]).json()["revisions"].take();
    let brief =
        |it: &Value| format!("{} {} {} {}", it["revision"], text(&it["version"]), text(&it["state"]), it["verified"]);
    let revisions: Vec<_> = items(&revisions).iter().map(brief).collect();
    assert_eq!(revisions, ["1 1.0.0 superseded true", "2 1.0.0 superseded true", "3 1.0.0 deployed false"]);

    let rejected = command(service.annotate("rollout-timeout", "1s"), "wait", &[]);
    assert!(rejected.code == 1 && rejected.stdout.contains("(plugin awaited)"), "{rejected:?}");
    assert_contains(&command(&service, "rollback", &["3", "--no-wait"]).stderr, "has never passed its verification");
    assert_eq!(service.world.cli(&["wait", "no-such-service"], "").code, 2);
}

#[test]
fn wait_does_not_take_a_status_from_before_a_patch_came_or_went() {
    let world = World::start(&["--settle-time=0"]);
    let service = world.installed("web", json!({}));
    let is_unanswered_after = |edit: &dyn Fn(), why| {
        world.operator().process.kill();
        edit();
        assert_contains(&command(&service, "wait", &["--timeout=0"]).stdout, why);
        world.restart_operator();
        command(&service, "wait", &[]).ok();
        service.rendered()["greeting"].take()
    };
    let patch = || service.patch("it", json!({"customvalues": {"greeting": "patched"}}));
    assert_eq!(is_unanswered_after(&patch, "patch it is not applied yet"), "patched");
    assert_eq!(is_unanswered_after(&|| world.api.delete("ShturvalServicePatch", "it"), "a deleted patch"), "hello");
}

#[test]
fn progress_is_shown_only_on_a_terminal() {
    let service = judged(World::shared(), "watched", json!({}));
    assert_eq!(command(&service, "retry", &["--force"]).stderr, "");
    let line = format!("'{}' retry watched --force", binary().display());
    let shown =
        run(&mut service.world.command("script", &["--quiet", "--return", "--command", &line, "/dev/null"]), "");
    assert_contains(&shown.ok(), "RolloutVerifying: verifying revision 3");
}

#[test]
fn status_names_a_newer_version_from_an_index_or_a_registry() {
    let (world, registry) = (World::shared(), Registry::start(World::shared()));
    ["1.0.0", "2.0.0", "3.0.0-rc.1"].iter().for_each(|version| registry.push(world, &Chart::app(version)));
    let from_registry =
        using("outdated-oci", json!({"url": format!("oci://{}/charts", registry.address), "insecure": true}));
    for service in [world.installed("outdated", json!({})), from_registry] {
        world.api.wait("ShturvalServiceConfig", &service.name, "/status/availableVersion", "2.0.0");
        assert_contains(&command(service.ready(), "status", &[]).ok(), "1.0.0 (2.0.0 available)");
        assert_eq!(service.set(json!({"version": "2.0.0"})).ready_at(2).status()["availableVersion"], Value::Null);
    }
}
