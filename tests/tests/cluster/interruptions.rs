//! A change outlives the process that has begun it.

use std::sync::mpsc::Receiver;

use crate::*;

const EVENTS: [&str; 4] = ["install", "upgrade", "rollback", "delete"];

/// A cluster whose audit log tells which Jobs have been made, and who has written.
fn audited_plane() -> ControlPlane {
    let rule = json!({"level": "Metadata", "users": ["operator"], "verbs": ["create", "update", "patch", "delete"]});
    let policy = json!({"omitStages": ["RequestReceived"], "rules": [rule]});
    ControlPlane::audited(&ControlPlane::crds_in(&source("crds")), policy)
}

fn writes(service: &Handle) -> Vec<Value> {
    let log = std::fs::read_to_string(service.world.audit_log()).unwrap();
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let is_real = |event: &Value| !text(&event["requestURI"]).contains("dryRun");
    events.filter(|event| event["objectRef"]["namespace"] == service.name && is_real(event)).collect()
}

fn jobs_made(service: &Handle) -> Vec<String> {
    let is_made = |event: &Value| event["objectRef"]["resource"] == "jobs" && event["responseStatus"]["code"] == 201;
    writes(service).into_iter().filter(is_made).map(|event| text(&event["objectRef"]["name"]).into()).collect()
}

/// Leaves the write with this number, in the service's namespace, without an answer.
fn ambush(proxy: &Proxy, service: &Handle, number: usize) -> Receiver<String> {
    let (place, mut earlier) = (format!("/namespaces/{}/", service.name), 1..number);
    let is_write = move |line: &str| line.contains(&place) && !line.contains(" GET ") && !line.contains("dryRun");
    proxy.fail_next(Failure::Unanswered, move |line| is_write(line) && earlier.next().is_none())
}

#[test]
fn killed_after_any_write_it_finishes_the_same_revision_and_repeats_no_hook() {
    let (world, proxy) = proxied(audited_plane());
    let hooks: Vec<_> = EVENTS.iter().flat_map(|event| ["pre", "post"].map(|when| format!("{when}-{event}"))).collect();
    let values = |own: &str| {
        let hooks: Value = hooks.iter().map(|hook| (hook.clone(), "fine")).collect();
        json!({"customvalues": {"hooks": hooks, "objects": [config_map(own, json!({}))]}})
    };

    for number in 1.. {
        let (service, mut kills) = (world.handle(&format!("cut-{number}")), 0);
        let mut interrupt = |ask: &dyn Fn(), is_over: &dyn Fn() -> bool| {
            let sprung = ambush(&proxy, &service, number);
            ask();
            until(&format!("the change of {} is over", service.name), || {
                if sprung.try_recv().is_ok() {
                    world.restart_operator();
                    kills += 1;
                }
                is_over()
            });
            proxy.disarm();
        };
        let is_at = |revision: u64| service.status()["revision"] == revision && service.status()["ready"] == true;
        let is_back = || service.history().last() == Some(&(3, "deployed".into()));
        let exists = |name| world.api.uid("ConfigMap", &service.at(name)).is_some();

        interrupt(&|| drop(world.service(&service.name, values("old"))), &|| is_at(1));
        interrupt(&|| _ = service.set(values("new")), &|| is_at(2));
        assert_eq!(["old", "new"].map(exists), [false, true]);
        interrupt(&|| _ = service.annotate("rollback-to", "1/a"), &is_back);
        assert_eq!(["old", "new"].map(exists), [true, false]);
        let states = ["superseded", "superseded", "deployed"].map(String::from);
        assert_eq!(service.history(), (1..).zip(states).collect::<Vec<_>>(), "{}", service.name);
        interrupt(&|| _ = service.delete(), &|| world.api.find("ShturvalServiceConfig", &service.name).is_none());

        assert_eq!((service.history(), exists("old")), (vec![], false), "{}", service.name);
        assert_eq!(jobs_made(&service), hooks, "{}", service.name);
        assert!(writes(&service).iter().all(|event| !text(&event["userAgent"]).starts_with("Helm")));
        if kills == 0 {
            return assert!(number > 10, "a change with two hooks has more writes than {number}");
        }
    }
}

#[test]
fn a_hook_whose_creation_was_not_answered_runs_once_whatever_its_name_and_lifetime() {
    let (world, proxy) = proxied(audited_plane());
    let service = world.installed("unanswered", json!({}));
    let mut migration = chart_hook(job("", "fine"), "pre-upgrade");
    migration["metadata"].as_object_mut().unwrap().remove("name");
    (migration["metadata"]["generateName"], migration["spec"]["ttlSecondsAfterFinished"]) =
        ("migrate-".into(), 0.into());
    let is_creation = |line: &str| line.contains("/jobs") && !line.contains(" GET ") && !line.contains("dryRun");
    let sprung = proxy.fail_next(Failure::Unanswered, is_creation);
    service.set_values(json!({"objects": [migration]}));
    sprung.recv_timeout(PATIENCE).unwrap();
    until("the Job has come and gone", || world.api.list("Job", &service.name, "").is_empty());
    world.restart_operator();
    assert_eq!((jobs_made(service.ready_at(2)).len(), service.revision()), (1, 2));
}

#[test]
fn a_change_that_goes_on_keeps_what_it_has_made_and_ends_as_it_would_have() {
    let world = World::start(&["--settle-time=0"]);
    for (version, field) in [("3.0.0", "old"), ("4.0.0", "new")] {
        let definition = crd("Resumed", "v1", json!({field: {"type": "string"}}));
        world.charts.add(&Chart::app(version).file("crds/it.yaml", definition.to_string()));
    }
    let mut early = chart_hook(config_map("both", json!({})), "pre-upgrade");
    early["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = "hook-succeeded".into();
    let slow = json!({"replicas": 1, "image": "slow", "objects": [early, config_map("both", json!({}))]});
    let upgraded = world.service("upgraded", json!({"version": "3.0.0"}));
    upgraded.ready().set(json!({"version": "4.0.0", "customvalues": slow, "extraargs": {"wait": "true"}}));
    let hooks = json!({"hooks": {"pre-install": "slow", "post-install": "broken"}});
    let atomic = world.service("atomic", json!({"customvalues": hooks, "extraargs": {"atomic": "true"}}));
    let pod = eventually("the upgrade waits", || world.api.list("Pod", "upgraded", "").pop().ok_or("no Pod"));
    hook_pod(&atomic, "pre-install");
    let uid = || world.api.uid("ConfigMap", "upgraded/both").unwrap();
    let before = uid();

    world.restart_operator();
    let pod = upgraded.at(text(&pod["metadata"]["name"]));
    world.api.patch("Pod", &pod, json!({"metadata": {"annotations": {"outcome": "fine"}}}));
    upgraded.ready_at(2);
    assert_eq!(uid(), before);
    let fields = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    assert_eq!(world.api.get(CRD, "resumeds.example.test").pointer(fields), Some(&json!({"new": {"type": "string"}})));
    finish_hook(&atomic, "pre-install");
    atomic.told("ErrorInstallService", "the release has been uninstalled");
}

#[test]
fn a_change_that_has_been_withdrawn_waits_for_its_hook_and_touches_no_object() {
    let world = World::start(&["--settle-time=0"]);
    let values = json!({"objects": [config_map("precious", json!({}))]});
    let service = world.installed("withdrawn", values.clone());
    let uid = || world.api.uid("ConfigMap", &service.at("precious"));
    let before = uid();
    hook_pod(service.set_values(json!({"hooks": {"pre-upgrade": "slow"}})), "pre-upgrade");
    service.set_values(values);
    world.restart_operator();
    finish_hook(&service, "pre-upgrade");
    service.event("ChangeWithdrawn");
    assert_eq!((service.ready_at(1).revision(), uid()), (1, before));
    assert!(world.api.find("Job", &service.at("pre-upgrade")).is_none());
}

#[test]
fn a_job_of_the_manifest_that_has_come_and_gone_is_not_made_again() {
    let (world, proxy) = proxied(audited_plane());
    let service = world.installed("short-lived", json!({}));
    let mut migration = job("migrate", "fine");
    migration["spec"]["ttlSecondsAfterFinished"] = 0.into();
    let is_later = |line: &str| line.contains(" PATCH ") && line.contains("/ingresses/") && !line.contains("dryRun");
    let sprung = proxy.fail_next(Failure::Unanswered, is_later);
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let metadata = json!({"name": "web", "annotations": {"ops.shturval.tech/health": "ignore"}});
    let ingress = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata});
    service.set_values(json!({"objects": [migration, with(ingress, json!({"spec": {"defaultBackend": backend}}))]}));
    sprung.recv_timeout(PATIENCE).unwrap();
    until("the Job has come and gone", || world.api.list("Job", &service.name, "").is_empty());
    world.restart_operator();
    assert_eq!(jobs_made(service.ready_at(2)), ["migrate"]);
}

/// A service in the middle of an upgrade, which waits for its hook and would then drop a claim.
fn migrating<'a>(world: &'a World, name: &str) -> Handle<'a> {
    let service = world.installed(name, json!({"objects": [claim("data")]}));
    service.set_values(json!({"hooks": {"pre-upgrade": "slow"}, "greeting": "new"}));
    hook_pod(&service, "pre-upgrade");
    service
}

#[track_caller]
fn finish_migration(service: &Handle) {
    finish_hook(service, "pre-upgrade");
    assert_eq!(service.ready_at(2).rendered()["greeting"], "new");
    assert_eq!((service.revision(), jobs_made(service)), (2, vec!["pre-upgrade".into()]));
    assert!(service.world.api.uid(CLAIM, &service.at("data")).is_some());
}

fn writer(service: &Handle) -> Value {
    let secret = service.world.api.get("Secret", &service.at(&format!("sh.helm.release.v1.{}.v2", service.name)));
    secret["metadata"]["annotations"]["ops.shturval.tech/writer"].clone()
}

#[test]
fn another_operator_leaves_a_change_alone_until_its_writer_has_gone_silent() {
    let flags = ["--settle-time=0", "--pending-timeout=1s"];
    let world = World::on(audited_plane(), &flags);
    let service = migrating(&world, "overlap");
    let (first, second) = (writer(&service), Operator::start(&world, "second", &flags));
    until("the second has looked more than once", || second.passes() > 2);
    assert_eq!(writer(&service), first);

    let passes = world.operator().passes();
    world.operator().process.set_paused(true);
    until("the second has taken over", || writer(&service) != first);
    finish_migration(&service);

    // The first wakes up in the middle of what is no longer its change.
    let written = writes(&service).len();
    world.operator().process.set_paused(false);
    until("the first has gone on", || world.operator().passes() > passes);
    assert_eq!(writes(service.pass()).len(), written);
}

/// Has the API server refuse the writes that fail `expression`, of which `sample` is one. The policy is named `rule`.
fn refuse(plane: &ControlPlane, resource: &str, expression: &str, sample: Value) {
    let rule =
        json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": expression, "reason": "Forbidden"}],
    });
    apply_policy(plane, "rule", policy, json!({}));
    let arguments = ["create", "-f=-", "--dry-run=server", "--token=operator"];
    until("the policy is in force", || plane.kubectl(&arguments, &sample.to_string()).code != 0);
}

#[test]
fn another_operator_does_not_repeat_a_failed_rollout_that_its_writer_has_yet_to_reject() {
    let (plane, flags) = (audited_plane(), ["--settle-time=0"]);
    let metadata = json!({"name": "trial", "labels": {"ops.shturval.tech/rejected": "1"}});
    let rejected = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
    refuse(&plane, "secrets", "!object.metadata.?labels['ops.shturval.tech/rejected'].hasValue()", rejected);
    let world = World::on(plane, &flags);
    let service = world.installed("undecided", json!({}));
    service.verify_upgrades("1h", "1s").set_values(json!({"hooks": {"pre-upgrade": "slow"}}));
    let pod = hook_pod(&service, "pre-upgrade");
    let second = Operator::start(&world, "second", &flags);
    world.api.patch("Pod", &pod, json!({"metadata": {"annotations": {"outcome": "broken"}}}));
    until("the first has tried to reject it", || writes(&service).iter().any(|it| it["responseStatus"]["code"] == 403));
    let passes = second.passes();
    until("the second has looked again, or acted", || second.passes() > passes + 2 || service.revision() > 2);
    assert_eq!(service.revision(), 2);

    world.api.delete("ValidatingAdmissionPolicyBinding", "rule");
    service.rollout_is("Rejected", 2).wait("Install", REJECTED);
    assert_eq!((service.revision(), jobs_made(&service)), (3, vec!["pre-upgrade".into()]));
}

#[test]
fn a_change_neither_passes_nor_lifts_a_rejection_that_has_been_made_while_it_rendered() {
    let world = World::start(&["--settle-time=0"]);
    for (name, was_rejected) in [("newly-rejected", false), ("rejected-again", true)] {
        let service = world.installed(name, json!({}));
        if was_rejected {
            greet(&service, "bad").ready_at(2).annotate("rollback-to", "1/a").wait("Install", REJECTED);
        }
        let (revision, target) = (service.revision(), service.at(&format!("sh.helm.release.v1.{name}.v1")));
        service.set_values(json!({"raw": "{{ range until 10 }}{{ $_ := htpasswd \"slow\" \"render\" }}{{ end }}"}));
        until("Helm renders", || !world.operator().process.children().is_empty());
        world.operator().process.set_paused(true);
        // The suspension stands in for inputs that match the label, and shows when the pass is over.
        let labels = json!({"ops.shturval.tech/rejected": "1.1.atomic.0123456789ab.none"});
        world.api.patch("Secret", &target, json!({"metadata": {"labels": labels}}));
        service.annotate("suspend", "true");
        world.operator().process.set_paused(false);
        until("the pass is over", || {
            service.revision() > revision || service.status().to_string().contains("Suspended")
        });
        assert_eq!(service.revision(), revision, "{name}");
        assert!(world.api.get("Secret", &target)["metadata"]["labels"]["ops.shturval.tech/rejected"].is_string());
    }
}

#[test]
fn a_change_that_has_stored_no_revision_leaves_a_rejection_standing() {
    let world = World::start(&["--settle-time=0"]);
    let service = world.installed("never-stored", json!({}));
    greet(&service, "bad").ready_at(2).annotate("rollback-to", "1/a").wait("Install", REJECTED);
    let pending = json!({"name": "trial", "labels": {"status": "pending-upgrade"}});
    let sample = json!({"apiVersion": "v1", "kind": "Secret", "metadata": pending});
    refuse(&world, "secrets", "object.metadata.?labels.status.orValue('') != 'pending-upgrade'", sample);
    greet(&service, "mended").wait_for_message("Install", "ErrorUpdateService", "rule");
    greet(&service, "bad").wait_for_message("Install", REJECTED, "is back at revision 1");
    assert_eq!(service.revision(), 3);
}

#[test]
fn an_edit_that_is_taken_back_after_a_crash_leaves_a_rejection_standing() {
    let world = World::start(&["--settle-time=0"]);
    let service = world.installed("crash-after-rejection", json!({}));
    greet(&service, "bad").ready_at(2).annotate("rollback-to", "1/a").wait("Install", REJECTED);
    hook_pod(service.set_values(json!({"greeting": "mended", "hooks": {"pre-upgrade": "slow"}})), "pre-upgrade");
    service.set_values(json!({"greeting": "bad"}));
    world.restart_operator();
    finish_hook(&service, "pre-upgrade");
    service.told("ChangeWithdrawn", "given up").pass().wait("Install", REJECTED);
    assert_eq!(service.revision(), 3);
}

#[test]
fn a_stopping_operator_does_not_hold_on_to_a_failed_rollout() {
    let world = World::start(&["--settle-time=0"]);
    let (failing, lasting) = (world.installed("failing", json!({})), migrating(&world, "lasting"));
    failing.verify_upgrades("1h", "1s").set_values(json!({"hooks": {"pre-upgrade": "slow"}}));
    let pod = hook_pod(&failing, "pre-upgrade");
    let _second = Operator::start(&world, "second", &["--settle-time=0"]);
    world.operator().process.terminate();
    until("the first is stopping", || world.operator().process.log().contains("stopping"));
    world.api.patch("Pod", &pod, json!({"metadata": {"annotations": {"outcome": "broken"}}}));
    until("the second has gone on", || failing.revision() > 2);
    assert_eq!(lasting.history().last(), Some(&(2, "pending-upgrade".into())));
}

#[test]
fn an_edit_that_comes_back_after_a_crash_lets_its_change_finish() {
    let world = World::on(audited_plane(), &["--settle-time=0"]);
    let (service, values) = (world.installed("back-again", json!({})), json!({"hooks": {"pre-upgrade": "slow"}}));
    hook_pod(service.set_values(values.clone()), "pre-upgrade");
    let first = writer(&service);
    service.set_values(json!({}));
    world.restart_operator();
    until("it is taken over", || writer(&service) != first);
    finish_hook(service.set_values(values), "pre-upgrade");
    until("the change is over", || service.status()["ready"] == true || jobs_made(&service).len() > 1);
    assert_eq!((service.revision(), jobs_made(&service)), (2, vec!["pre-upgrade".into()]));
}

#[test]
fn a_status_that_another_operator_keeps_overwriting_is_put_back_at_intervals() {
    let service = World::shared().installed("shared-status", json!({}));
    service.patch("shared-status", json!({}));
    let (api, start) = (&service.world.api, std::time::Instant::now());
    let kinds = ["ShturvalServiceConfig", "ShturvalServicePatch"];
    let generation = |kind| api.get(kind, "shared-status")["status"]["observedGeneration"].take();
    until("both have a status", || kinds.map(generation).iter().all(Value::is_number));
    for _ in 0..3 {
        for kind in kinds {
            api.patch(kind, "/shared-status/status", json!({"status": {"observedGeneration": 99}}));
        }
        until("they are put back", || !kinds.map(generation).contains(&json!(99)));
    }
    assert!(start.elapsed().as_secs() >= 10);
}

#[test]
fn without_a_lease_it_works_and_takes_a_change_over_after_the_time_out() {
    let plane = audited_plane();
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "trial"}});
    refuse(&plane, "leases", "request.userInfo.username != 'operator'", lease);

    let world = World::on(plane, &["--settle-time=0", "--pending-timeout=3s"]);
    let service = migrating(&world, "unleased");
    assert!(text(&writer(&service)).starts_with('/'));
    world.restart_operator();
    finish_migration(&service);
}
