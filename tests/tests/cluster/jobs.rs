//! The built-in `job`.

use crate::*;

/// Its Pod stays pending until [`end`] says how it ends.
fn job(name: &str, when: &str, operations: &[&str]) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "work", "image": "slow"}]});
    let spec = json!({"backoffLimit": 0, "ttlSecondsAfterFinished": 0, "template": {"spec": pod}});
    json!({"name": name, "when": when, "operations": operations, "spec": spec})
}

fn load(world: &World, name: &str, jobs: &[Value]) {
    builtin(world, name, "job", json!({"settings": {"jobs": jobs}}));
}

fn jobs(service: &Handle) -> Vec<Value> {
    service.world.api.list("Job", &service.name, "")
}

/// Waits until the service waits for the Job of this entry, and returns that Job's Pod.
fn pod_of(service: &Handle, condition: &str, entry: &str) -> String {
    eventually(&format!("the Job {entry} runs"), || {
        let message = service.wait(condition, "HookWaiting");
        let pods = service.world.api.list("Pod", &service.name, "fieldSelector=status.phase%3DPending");
        let is_awaited = |pod: &&Value| {
            let job = text(&pod["metadata"]["labels"]["job-name"]);
            job.contains(entry) && message.contains(job) && pod["metadata"]["annotations"]["outcome"].is_null()
        };
        pods.iter().find(is_awaited).map(|pod| service.at(text(&pod["metadata"]["name"]))).ok_or(message)
    })
}

fn end(service: &Handle, condition: &str, entry: &str, outcome: &str) {
    let pod = pod_of(service, condition, entry);
    service.world.api.patch("Pod", &pod, json!({"metadata": {"annotations": {"outcome": outcome}}}));
}

#[test]
fn each_job_runs_once_for_each_change_over_restarts_and_is_cleaned_up() {
    let world = World::start(&["--settle-time=0"]);
    let all = ["install", "upgrade", "uninstall"];
    load(
        &world,
        "tidy",
        &[job("first", "before", &all), job("second", "before", &all[1..2]), job("last", "after", &all)],
    );
    let service = world.service("tidy", json!({}));
    end(&service, "Install", "first", "fine");
    end(&service, "Install", "last", "fine");
    service.ready_at(1);
    until("the Jobs are gone", || jobs(&service).is_empty());

    assert_contains(
        &plan(&service, json!({"version": "1.1.0"}))["writes"].to_string(),
        "tidy would apply Job tidy-first-",
    );
    service.set(json!({"version": "1.1.0"}));
    end(&service, "Install", "first", "fine");
    for (entry, revision) in [("second", 1), ("last", 2)] {
        service.wait_for_message("Install", "HookWaiting", &format!("tidy-{entry}-"));
        world.restart_operator();
        assert_eq!(service.revision(), revision);
        end(&service, "Install", entry, "fine");
    }
    service.ready_at(2).delete();
    end(&service, "Uninstall", "first", "fine");
    end(&service, "Uninstall", "last", "fine");
    service.gone();
    until("the Jobs are gone", || jobs(&service).is_empty());
    let made =
        world.operator_writes().into_iter().filter(|write| write.starts_with("patch") && write.contains("/jobs/"));
    assert_eq!(made.count(), 7);
}

#[test]
fn a_job_that_fails_refuses_the_change_until_a_retry_and_starts_only_once_the_gate_is_open() {
    let world = World::shared();
    let service = world.installed("backed-up", json!({}));
    load(world, "backed-up", &[job("backup", "before", &["upgrade"])]);
    let window = json!({"rules": [{"wait": "!('open' in service.labels)", "message": "closed"}]});
    builtin(world, "backed-up-window", "gate", json!({"selector": {"services": ["backed-up"]}, "settings": window}));
    greet(&service, "new").wait_for_message("Install", "HookWaiting", "closed");
    assert_eq!(jobs(&service), Vec::<Value>::new());

    world.api.patch("ShturvalServiceConfig", "backed-up", json!({"metadata": {"labels": {"open": "yes"}}}));
    end(&service, "Install", "backup", "broken");
    service.wait_for_message("Install", "HookRefused", "has failed: Job has reached the specified backoff limit");
    assert_eq!((service.revision(), jobs(&service).len()), (1, 1));
    service.annotate("retry", "1");
    end(&service, "Install", "backup", "fine");
    service.ready_at(2);
}

#[test]
fn a_newer_change_waits_for_a_running_job_and_passes_one_that_has_failed() {
    let world = World::shared();
    let service = world.installed("overtaken", json!({}));
    load(world, "overtaken", &[job("backup", "before", &["upgrade"]), job("smoke", "after", &["upgrade"])]);
    greet(&service, "one").wait("Install", "HookWaiting");
    greet(&service, "two").wait_for_message("Install", "HookWaiting", "of an earlier change");
    end(&service, "Install", "backup", "fine");
    end(&service, "Install", "backup", "fine");
    end(&service, "Install", "smoke", "broken");
    service.wait("Ready", "HookRefused");

    greet(&service, "fixed");
    end(&service, "Install", "backup", "fine");
    end(&service, "Install", "smoke", "fine");
    assert_eq!(service.ready_at(3).rendered()["greeting"], "fixed");
}

#[test]
fn a_bad_upgrade_is_rolled_back_while_its_after_job_hangs() {
    let service = judged(World::shared(), "hanging", json!({}));
    let entries = [job("smoke", "after", &["upgrade"])];
    builtin(
        service.world,
        "hanging-jobs",
        "job",
        json!({"selector": {"services": ["hanging"]}, "settings": {"jobs": entries}}),
    );
    greet(&service, "bad").wait("Install", REJECTED);
    assert_eq!(service.revision(), 3);
}

#[test]
fn no_job_and_no_uninstall_starts_while_another_job_runs_or_its_pod_lingers() {
    let world = World::shared();
    let service = world.installed("one-by-one", json!({}));
    load(world, "one-by-one", &[job("backup", "before", &["upgrade"]), job("migrate", "before", &["upgrade"])]);
    end(greet(&service, "one"), "Install", "backup", "fine");
    let migration = pod_of(&service, "Install", "migrate");
    greet(&service, "two").wait_for_message("Install", "HookWaiting", "migrate");

    world.api.patch("Pod", &migration, json!({"metadata": {"finalizers": ["example.test/hold"]}}));
    service.annotate("retry", "1").wait_for_message("Install", "HookWaiting", "is being removed");
    service.pass().wait_for_message("Install", "HookWaiting", "is being removed");
    world.api.patch("Pod", &migration, json!({"metadata": {"finalizers": null}}));
    pod_of(&service, "Install", "backup");

    end(service.delete(), "Uninstall", "backup", "fine");
    service.gone();
    until("the Jobs are gone", || jobs(&service).is_empty());
}

#[test]
fn an_after_job_that_has_failed_is_owed_by_the_next_change_and_keeps_a_revision_from_being_verified() {
    let world = World::shared();
    load(world, "seeded", &[job("seed", "after", &["install"])]);
    let service = world.service("seeded", json!({}));
    end(service.annotate("rollback", "auto").annotate("rollout-soak", "0s"), "Install", "seed", "broken");
    service.wait("Install", "HookRefused");
    pod_of(greet(&service, "unrelated"), "Install", "seed");
    service.pass().rollout_is("Verifying", 2).wait("Healthy", "Healthy");
    assert_eq!(service.world.cli(&["history", "seeded", "-o=json"], "").ok().matches("true").count(), 0);
    end(&service, "Install", "seed", "fine");
    service.rollout_is("Verified", 2).ready();
}

#[test]
fn what_atomic_undoes_and_tries_again_is_one_change() {
    let world = World::shared();
    let service = world.installed("once-atomic", json!({}));
    load(world, "once-atomic", &[job("backup", "before", &["upgrade"])]);
    service.set(json!({"extraargs": {"atomic": "true"}, "customvalues": {"hooks": {"post-upgrade": "broken"}}}));
    end(&service, "Install", "backup", "fine");
    within(std::time::Duration::from_secs(120), "three attempts have failed", || {
        let reason = condition(&service.object(), "Install")["reason"].clone();
        if reason == "RetriesExhausted" { Ok(()) } else { Err(reason) }
    });
}
