//! What happens while a chart's hook runs for long: edits, and the end of the time-out.

use crate::*;

const OVERDUE: &str = "the next attempt waits for it";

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
    let service = World::shared().installed("hung-hook", json!({}));
    service.set(json!({"customvalues": migrating("pre-upgrade"), "extraargs": {"timeout": "1s"}}));
    service.wait_for_message("Install", "ErrorUpdateService", OVERDUE);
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
fn an_edit_that_is_taken_back_during_a_hook_touches_no_object_and_causes_no_warning() {
    for (name, atomic) in [("taken-back", "false"), ("taken-back-atomic", "true")] {
        let values = json!({"objects": [config_map("precious", json!({}))]});
        let service = World::shared().service(name, json!({"customvalues": values, "extraargs": {"atomic": atomic}}));
        let metadata = || service.world.api.get("ConfigMap", &service.at("precious"))["metadata"].take();
        service.ready();
        let before = metadata();
        hook_pod(service.set_values(json!({"greeting": "new", "hooks": {"pre-upgrade": "slow"}})), "pre-upgrade");
        finish_hook(service.set_values(values), "pre-upgrade");
        service.ready_at(3);
        assert_eq!(metadata(), before);
        service.event("ChangeWithdrawn");
        assert_eq!((service.events("ErrorUpdateService"), service.revision()), (vec![], 3));
    }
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
