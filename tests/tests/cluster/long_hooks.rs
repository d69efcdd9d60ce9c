//! What happens while a chart's hook runs for long: edits, and the end of the time-out.

use crate::*;

const OVERDUE: &str = "another attempt waits for it";

/// The values with a Job `migrate` that does not end by itself, and an account that it needs. Helm would delete both
/// when the time is up.
fn migrating(events: &str) -> Value {
    let annotations = json!({"helm.sh/hook": events, "helm.sh/hook-delete-policy": "hook-succeeded,hook-failed"});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "a-migrator"}});
    let objects = [account, job("migrate", "slow")].map(|it| with_metadata(it, "annotations", annotations.clone()));
    json!({"objects": objects})
}

fn uids(service: &Handle) -> [Option<String>; 2] {
    [("Job", "migrate"), ("ServiceAccount", "a-migrator")]
        .map(|(kind, name)| service.world.api.uid(kind, &service.at(name)))
}

/// Waits until the migration has outlasted two attempts, and lets it end.
#[track_caller]
fn outlasts_two_attempts(service: &Handle, operation: &str) {
    hook_pod(service, "migrate");
    let labels = format!("operation=\"{operation}\",result=\"error\"");
    let (first, failures) =
        (uids(service), || service.world.operator().metric("shturval_helm_operations_total", &labels));
    until("two attempts have failed", || failures() >= 2.0);
    assert_eq!(uids(service), first, "{operation}");
    assert_contains(&service.status().to_string(), OVERDUE);
    finish_hook(service, "migrate");
    until("the hooks are cleaned up", || uids(service) == [None, None]);
}

#[test]
fn a_hook_that_outlasts_the_time_out_runs_on_and_counts_for_its_revision() {
    let world = World::start(&["--settle-time=0"]);
    let values = migrating("post-install,pre-upgrade,pre-rollback,pre-delete");
    let service = world.service("overdue", json!({"customvalues": values, "extraargs": {"timeout": "1s"}}));
    outlasts_two_attempts(&service, "install");
    outlasts_two_attempts(greet(service.ready_at(1), "new"), "upgrade");
    outlasts_two_attempts(service.ready_at(2).annotate("rollback-to", "1/a"), "rollback");
    until("it is back", || service.history().last() == Some(&(3, "deployed".into())));
    outlasts_two_attempts(service.set(json!({"mode": "absent"})), "uninstall");
    service.wait("Uninstall", "Uninstalled");
}

#[test]
fn a_retry_an_edit_or_an_undoing_ends_a_hook_that_has_outlasted_the_time_out() {
    let service = overdue(World::shared(), "hung-hook");
    let job = || uids(&service)[0].clone();
    let is_renewed_by = |ask: &dyn Fn()| {
        let before = job();
        ask();
        until("the hook starts anew", || job().is_some_and(|now| Some(now) != before));
    };
    is_renewed_by(&|| _ = service.annotate("retry", "1"));
    is_renewed_by(&|| _ = greet(&service, "new"));

    service.set(json!({"extraargs": {"atomic": "true"}})).told("ErrorUpdateService", "rolled back");
    service.set(json!({"mode": "manual"})).wait("Ready", "Manual");
    assert_eq!(uids(&service), [None, None]);
}

#[test]
fn a_hook_that_has_been_left_running_ends_with_its_change() {
    let mut values = migrating("pre-upgrade");
    values["objects"][1]["metadata"]["name"] = "migrate-2".into();
    values["objects"].as_array_mut().unwrap().push(chart_hook(job("wipe", "slow"), "pre-delete"));
    let service = World::shared().service("abandoned", json!({"customvalues": values, "extraargs": {"timeout": "1s"}}));
    let jobs = || service.world.api.list("Job", &service.name, "").len();
    service.ready().set(json!({"mode": "absent"})).wait_for_message("Uninstall", "ErrorRemoveService", OVERDUE);
    service.set(json!({"mode": "auto"})).wait_for_message("Install", "ErrorUpdateService", OVERDUE);
    assert_eq!((jobs(), service.world.api.uid("Job", &service.at("wipe"))), (1, None));
    service.set_values(json!({})).ready();
    assert_eq!((jobs(), uids(&service)), (0, [None, None]));
}

#[test]
fn the_running_hook_of_another_release_is_waited_for() {
    let (world, mut migration) = (World::shared(), chart_hook(job("migrate", "slow"), "pre-install"));
    migration["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = "hook-failed".into();
    migration["metadata"]["namespace"] = "first-migrator".into();
    let values = json!({"objects": [migration]});
    let first = world.service("first-migrator", json!({"customvalues": values}));
    hook_pod(&first, "migrate");
    let before = uids(&first);
    let second = world.service("second-migrator", json!({"customvalues": values, "extraargs": {"timeout": "1s"}}));
    second.wait_for_message("Install", "ErrorInstallService", "an earlier run");
    assert_eq!(uids(&first), before);
    finish_hook(&first, "migrate");
    first.ready_at(1);
    second.set(json!({"mode": "manual"}));
}

#[test]
fn an_edit_that_is_taken_back_during_a_hook_leaves_no_revision_and_causes_no_warning() {
    for (name, atomic) in [("edit-undone", "false"), ("edit-undone-atomic", "true")] {
        let values = json!({"objects": [config_map("precious", json!({}))]});
        let service = World::shared().service(name, json!({"customvalues": values, "extraargs": {"atomic": atomic}}));
        let metadata = || service.world.api.get("ConfigMap", &service.at("precious"))["metadata"].take();
        service.ready();
        let before = metadata();
        hook_pod(service.set_values(json!({"greeting": "new", "hooks": {"pre-upgrade": "slow"}})), "pre-upgrade");
        finish_hook(service.set_values(values), "pre-upgrade");
        service.event("ChangeWithdrawn");
        assert_eq!(service.pass().ready_at(1).history(), [(1, "deployed".into())]);
        assert_eq!((metadata(), service.events("ErrorUpdateService")), (before, vec![]));
    }
}

#[test]
fn a_change_gives_way_when_its_transform_is_removed_and_not_when_its_patch_is_replaced() {
    let world = World::start(&["--settle-time=100ms"]);
    let service = world.installed("settling", json!({"hooks": {"pre-upgrade": "slow"}}));
    let greeting = json!({"customvalues": {"greeting": "new"}});
    service.patch("greeting", greeting.clone());
    hook_pod(&service, "pre-upgrade");
    world.api.delete("ShturvalServicePatch", "greeting");
    finish_hook(&service, "pre-upgrade");
    until("the hook has ended", || {
        service.world.api.list("Job", "settling", "fieldSelector=status.successful%3D0").is_empty()
    });
    service.patch("greeting", greeting);
    assert_eq!(service.ready_at(2).events("ChangeWithdrawn"), [""; 0]);

    let patches = json!([{"target": {"kind": "ConfigMap"}, "patch": "data: {stray: here}"}]);
    builtin(&world, "settling", "patch", json!({"settings": {"patches": patches}}));
    hook_pod(&service, "pre-upgrade");
    world.api.delete("ShturvalPlugin", "settling");
    finish_hook(&service, "pre-upgrade");
    service.event("ChangeWithdrawn");
    assert_eq!((service.ready_at(2).revision(), &service.rendered()["stray"]), (2, &Value::Null));
}

#[test]
fn an_edit_that_asks_for_the_same_release_lets_the_change_finish() {
    let service = World::shared().installed("same-wish", json!({}));
    let hooks = json!({"hooks": {"pre-upgrade": "slow"}});
    hook_pod(service.set_values(with(hooks.clone(), json!({"greeting": "new"}))), "pre-upgrade");
    service.patch("same-wish", json!({"customvalues": {"greeting": "new"}}));
    finish_hook(service.set_values(hooks).set(json!({"version": "~1.0"})), "pre-upgrade");
    assert_eq!(service.ready_at(2).pass().revision(), 2);
}

/// A service whose upgrade has failed for its migration, which runs on.
fn overdue<'a>(world: &'a World, name: &str) -> Handle<'a> {
    let service = world.installed(name, json!({}));
    service.set(json!({"customvalues": migrating("pre-upgrade"), "extraargs": {"timeout": "1s"}}));
    service.wait_for_message("Install", "ErrorUpdateService", OVERDUE);
    service
}

#[test]
fn stopping_a_hook_costs_no_data_and_nobody_elses_object() {
    let service = overdue(World::shared(), "careful-stop");
    let (api, migration) = (&service.world.api, service.at("migrate"));
    service.annotate("suspend", "true").wait("Install", "Suspended");
    create_owned(claim("data"), &service.name, &api.get("Job", &migration));
    api.patch("ServiceAccount", &service.at("a-migrator"), json!({"metadata": {"annotations": null}}));
    let before = uids(&service);
    service.set_values(json!({"greeting": "new"})).world.cli(&["resume", &service.name], "").ok();
    service.ready().told("ChangeWithdrawn", "Job careful-stop/migrate has been stopped");
    assert_eq!(uids(&service), [None, before[1].clone()]);
    assert!(items(&api.get(CLAIM, &service.at("data"))["metadata"]["ownerReferences"]).is_empty());
}

#[test]
fn an_edit_that_is_refused_stops_no_hook() {
    let service = overdue(World::shared(), "typo-meanwhile");
    service.annotate("suspend", "true").wait("Install", "Suspended");
    let before = uids(&service);
    service.set(json!({"customvalues": {"replicas": -1}})).world.cli(&["resume", &service.name], "").ok();
    service.wait_for_message("Install", "ErrorUpdateService", "nothing has been changed");
    assert_eq!(uids(&service), before);
}

#[test]
fn an_attempt_that_only_waits_for_its_hook_holds_up_no_other_service() {
    let world = World::start(&["--settle-time=0", "--max-concurrent-reconciles=1"]);
    let service = overdue(&world, "waiting");
    await_attempt(&service, "1h");
    world.installed("next", json!({}));
}

#[test]
fn an_edit_that_is_taken_back_leaves_no_revision_if_its_hook_hangs() {
    let service = World::shared().installed("hangs-and-back", json!({}));
    hook_pod(service.set(json!({"customvalues": migrating("pre-upgrade"), "extraargs": {"timeout": "1h"}})), "migrate");
    service.set_values(json!({})).annotate("retry", "1").told("ChangeWithdrawn", "given up");
    assert_eq!((service.pass().ready_at(1).revision(), uids(&service)), (1, [None, None]));
}

#[test]
fn a_hooks_object_that_a_withdrawn_change_has_written_is_put_back() {
    let values = |host: &str, hooks: Value| {
        let settings = chart_hook(config_map("a-database", json!({"host": host})), "pre-install,pre-upgrade");
        json!({"objects": [settings], "hooks": hooks})
    };
    let service = World::shared().installed("hook-settings", values("right", json!({})));
    hook_pod(service.set_values(values("wrong", json!({"pre-upgrade": "slow"}))), "pre-upgrade");
    finish_hook(service.set_values(values("right", json!({}))), "pre-upgrade");
    service.ready_at(3).world.api.wait("ConfigMap", &service.at("a-database"), "/data/host", "right");
}

#[test]
fn an_edit_that_is_taken_back_leaves_a_rejection_standing() {
    let service = World::shared().installed("rejection-stands", json!({}));
    greet(&service, "bad").ready_at(2).annotate("rollback-to", "1/a").wait("Install", REJECTED);
    hook_pod(service.set_values(json!({"greeting": "mended", "hooks": {"pre-upgrade": "slow"}})), "pre-upgrade");
    finish_hook(service.set_values(json!({"greeting": "bad"})), "pre-upgrade");
    service.told("ChangeWithdrawn", "given up").pass().wait("Install", REJECTED);
    assert_eq!((service.revision(), &service.rendered()["greeting"]), (3, &json!("hello")));
}

/// Has the next attempt wait for a while, and returns when it does.
fn await_attempt(service: &Handle, timeout: &str) {
    service.set(json!({"extraargs": {"timeout": timeout}}));
    until("an attempt waits", || {
        let object = service.object();
        object["status"]["observedGeneration"] == object["metadata"]["generation"]
            && service.history().last() == Some(&(2, "pending-upgrade".into()))
    });
}

#[test]
fn a_typo_that_arrives_while_an_attempt_waits_stops_no_hook() {
    let service = overdue(World::shared(), "typo-in-attempt");
    await_attempt(&service, "4s");
    let before = uids(&service);
    service.set(json!({"customvalues": {"replicas": -1}}));
    service.wait_for_message("Install", "ErrorUpdateService", "nothing has been changed");
    assert_eq!(uids(&service), before);
    finish_hook(service.set_values(migrating("pre-upgrade")), "migrate");
    service.ready_at(2);
}

#[test]
fn an_edit_that_is_taken_back_between_two_attempts_causes_no_upgrade() {
    for (name, is_rejected) in [("back-in-gap", false), ("back-to-rejected", true)] {
        let (service, former) = (World::shared().installed(name, json!({})), json!({"greeting": "former"}));
        service.set_values(former.clone()).ready_at(2);
        if is_rejected {
            service.annotate("rollback-to", "1/a").wait("Install", REJECTED);
        }
        let revision = service.revision();
        let extra = json!({"timeout": "1s", "cleanup-on-fail": "true"});
        // An attempt keeps the time-out that it has begun with.
        service.set(json!({"extraargs": extra})).set_values(migrating("pre-upgrade"));
        let message = service.wait_for_message("Install", "ErrorUpdateService", OVERDUE);
        assert!(!message.contains("have been removed"), "{message}");
        service.annotate("suspend", "true").wait("Install", "Suspended");
        service.set_values(former).world.cli(&["resume", name], "").ok();
        service.told("ChangeWithdrawn", "given up").wait("Install", if is_rejected { REJECTED } else { "Installed" });
        assert_eq!((service.pass().revision(), uids(&service)), (revision, [None, None]), "{name}");
    }
}

#[test]
fn an_edit_that_is_taken_back_after_its_first_hook_has_failed_causes_no_upgrade() {
    let world = World::start(&["--settle-time=0", "--max-history=2"]);
    for (name, is_rejected) in [("back-after-failure", false), ("failed-after-rejection", true)] {
        let (service, former) = (world.installed(name, json!({})), json!({"greeting": "former"}));
        service.set_values(former.clone()).ready_at(2);
        if is_rejected {
            service.annotate("rollback-to", "1/a").wait("Install", REJECTED);
        }
        let revision = service.revision();
        // So many that the first of them are pruned.
        for attempt in 1..=4 {
            service.set_values(json!({"greeting": attempt.to_string(), "hooks": {"pre-upgrade": "broken"}}));
            until("it has failed", || {
                service.history().iter().any(|it| it.0 >= revision + attempt && it.1 == "failed")
            });
        }
        service.set_values(former).told("ChangeWithdrawn", "given up");
        service.wait("Install", if is_rejected { REJECTED } else { "Installed" });
        assert_eq!(service.pass().history().pop(), Some((revision, "deployed".into())), "{name}");
    }
}

#[test]
fn an_object_that_the_hooks_of_a_failed_edit_have_deleted_or_taken_over_is_put_back() {
    let settings = |host: &str| config_map("a-database", json!({"host": host}));
    let passing =
        json!({"helm.sh/hook": "pre-upgrade", "helm.sh/hook-delete-policy": "before-hook-creation,hook-succeeded"});
    for (name, before, edited) in [
        (
            "hook-made-passing",
            chart_hook(settings("right"), "pre-install,pre-upgrade"),
            with_metadata(settings("right"), "annotations", passing),
        ),
        ("object-made-hook", settings("right"), chart_hook(settings("wrong"), "pre-upgrade")),
    ] {
        let service = World::shared().installed(name, json!({"objects": [before]}));
        service
            .annotate("drift", "ignore")
            .set_values(json!({"objects": [edited], "hooks": {"pre-upgrade": "broken"}}));
        service.wait("Install", "ErrorUpdateService");
        service.set_values(json!({"objects": [before]})).ready();
        assert_eq!(service.world.api.get("ConfigMap", &service.at("a-database"))["data"]["host"], "right", "{name}");
    }
}

#[test]
fn a_failed_hook_does_not_hide_what_an_earlier_attempt_has_written() {
    let service = World::shared().installed("written-earlier", json!({}));
    service.set_values(failing(json!({"greeting": "written"}))).wait("Install", "ErrorUpdateService");
    service.set_values(json!({"hooks": {"pre-upgrade": "broken"}}));
    service.wait_for_message("Install", "ErrorUpdateService", "Job written-earlier/pre-upgrade");
    service.set_values(json!({})).ready();
    assert!(service.revision() > 3);
    assert_eq!(service.rendered()["greeting"], "hello");
}

#[test]
fn removing_an_old_request_does_not_start_a_hook_again() {
    let service = World::shared().installed("old-requests", json!({}));
    service.annotate("retry", "1").annotate("force", "1").ready_at(2);
    service.set(json!({"customvalues": migrating("pre-upgrade"), "extraargs": {"timeout": "1s"}}));
    service.wait_for_message("Install", "ErrorUpdateService", OVERDUE);
    service.annotate("suspend", "true").wait("Install", "Suspended");
    finish_hook(&service, "migrate");
    let annotations = json!({"ops.shturval.tech/retry": null, "ops.shturval.tech/force": null});
    service.world.api.patch("ShturvalServiceConfig", &service.name, json!({"metadata": {"annotations": annotations}}));
    service.world.cli(&["resume", &service.name], "").ok();
    until("it has gone on", || service.history().last() != Some(&(3, "failed".into())));
    assert_eq!(service.revision(), 3);
    service.ready_at(3);
}

#[test]
fn turning_hooks_off_stops_the_one_that_runs() {
    let service = overdue(World::shared(), "hooks-off");
    service.set(json!({"extraargs": {"no-hooks": "true"}})).ready_at(2);
    assert_eq!(uids(&service), [None, None]);
}

#[test]
fn a_change_waits_for_the_pod_of_a_stopped_hook_outside_the_queue_and_may_be_taken_back_meanwhile() {
    let world = World::start(&["--settle-time=0", "--max-concurrent-reconciles=1"]);
    let service = overdue(&world, "slow-to-stop");
    let (api, pod) = (&world.api, hook_pod(&service, "migrate"));
    api.patch("Pod", &pod, json!({"metadata": {"finalizers": ["example.test/terminating"]}}));
    service.set_values(json!({"greeting": "new", "hooks": {"pre-upgrade": "fine"}}));
    until("the Pod is going", || api.get("Pod", &pod)["metadata"]["deletionTimestamp"].is_string());
    world.installed("next", json!({}));
    assert_eq!(api.list("Pod", &service.name, "labelSelector=job-name").len(), 1);

    service.set_values(json!({}));
    api.patch("Pod", &pod, json!({"metadata": {"finalizers": null}}));
    assert_eq!(service.ready().pass().history(), [(1, "deployed".into())]);
    assert_eq!(api.list("Job", &service.name, ""), [Value::Null; 0]);
}

#[test]
fn two_edits_that_are_taken_back_during_their_hooks_cause_no_upgrade() {
    let service = overdue(World::shared(), "two-edits");
    let first = uids(&service)[0].clone();
    greet(&service, "new");
    until("the hook starts anew", || uids(&service)[0].is_some() && uids(&service)[0] != first);
    assert_eq!(service.set_values(json!({})).ready().pass().history(), [(1, "deployed".into())]);
}

#[test]
fn a_hook_with_a_generated_name_does_not_replace_that_of_a_withdrawn_change() {
    let mut backup = chart_hook(job("", "slow"), "pre-upgrade");
    (backup["metadata"]["name"], backup["metadata"]["generateName"]) = (Value::Null, "backup-".into());
    let service = World::shared().installed("two-backups", json!({}));
    let names = || -> Vec<String> {
        service.world.api.list("Job", &service.name, "").iter().map(|it| text(&it["metadata"]["name"]).into()).collect()
    };
    service.set_values(json!({"objects": [backup]}));
    let first = eventually("the hook runs", || names().pop().ok_or("no Job"));
    finish_hook(greet(&service, "new"), &first);
    until("another has been made beside it", || names().len() == 2);
    assert_eq!(service.revision(), 2);
}
