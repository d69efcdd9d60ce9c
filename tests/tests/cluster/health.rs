//! What the status says about workloads, claims and Jobs.

use crate::*;

fn warnings(service: &Handle) -> Vec<Value> {
    service.world.api.list(
        "Event",
        "default",
        &format!("fieldSelector=involvedObject.name%3D{},type%3DWarning", service.name),
    )
}

#[test]
fn a_crash_loop_is_named_is_degraded_and_is_a_warning_with_no_watch_on_pods() {
    let world = World::start(&["--resync-interval=1s"]);
    let service = world.installed("crashing", json!({"replicas": 1}));
    assert_eq!(warnings(&service), [Value::Null; 0]);
    service.set(json!({"customvalues": {"image": "slow"}})).wait("Progressing", "ErrorServiceNotHealthy");
    let pod = eventually("there is a new Pod", || {
        world.api.list("Pod", "crashing", "fieldSelector=status.phase%3DPending").pop().ok_or("none")
    });
    let name = text(&pod["metadata"]["name"]);
    service.wait_for_message("Progressing", "ErrorServiceNotHealthy", &format!("Pod {name}: the Pod is pending"));

    let report = |state: Value| {
        let last = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        let container = json!({"name": "app", "image": "slow", "imageID": "", "ready": false, "restartCount": 3, "state": state, "lastState": last});
        let status = json!({"status": {"phase": "Running", "containerStatuses": [container]}});
        world.api.patch("Pod", &format!("crashing/{name}/status"), status);
    };
    report(json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 40s"}}));
    let cause = format!("Pod {name}: container app is in CrashLoopBackOff after exit code 137 (OOMKilled)");
    service.wait_for_message("Degraded", "ErrorServiceNotHealthy", &cause);
    until("there is a Warning", || warnings(&service).iter().any(|event| text(&event["message"]).contains(&cause)));

    // The kubelet's next try is no news.
    let writes = world.operator_writes().len();
    report(json!({"running": {}}));
    let looks = || world.operator().metric("shturval_plugin_calls_total", "default-health");
    let before = looks();
    until("the Pod has been looked at again", || looks() >= before + 2.0);
    assert_eq!(world.operator_writes()[writes..], [""; 0]);
    assert!(!world.operator_watches().iter().any(|path| path.contains("/pods")));
}

#[test]
fn a_claim_that_only_waits_for_its_first_consumer_is_suspended() {
    let world = World::shared();
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "lazy"}, "provisioner": "example.test/none", "volumeBindingMode": "WaitForFirstConsumer"});
    let mut unbound = with_metadata(claim("backups"), "annotations", json!({}));
    unbound["spec"]["storageClassName"] = json!("lazy");
    let older =
        with_metadata(claim("older"), "annotations", json!({"volume.beta.kubernetes.io/storage-class": "lazy"}));
    let service = world.service("unconsumed", json!({"customvalues": {"objects": [unbound, older]}}));
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "not bound yet");
    world.api.apply(&class);
    assert_contains(&service.ready().wait("Healthy", "Healthy"), "Suspended: the claim waits for its first consumer");
    let asked = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "a"}}});
    world.api.patch(CLAIM, &service.at("backups"), asked);
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "not bound yet");
}

#[test]
fn a_completed_job_stays_healthy_while_it_is_removed() {
    let job = yaml(
        "{apiVersion: batch/v1, kind: Job, metadata: {name: once, finalizers: [example.test/hold]}, spec: {ttlSecondsAfterFinished: 0, \
         template: {spec: {restartPolicy: Never, containers: [{name: once, image: once}]}}}}",
    );
    let service = World::shared().service("swept-job", json!({"customvalues": {"objects": [job]}}));
    let api = &service.world.api;
    until("it is being deleted", || {
        api.find("Job", &service.at("once")).is_some() && api.uid("Job", &service.at("once")).is_none()
    });
    service.pass().ready();
}

#[test]
fn a_job_that_has_failed_is_no_better_once_it_is_removed() {
    let world = World::start(&[]);
    let job = yaml(
        "{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {backoffLimit: 0, ttlSecondsAfterFinished: 2, \
         template: {spec: {restartPolicy: Never, containers: [{name: once, image: broken}]}}}}",
    );
    let service = world.service("migration", json!({"customvalues": {"objects": [job]}}));
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "failed, and has been removed");
    world.restart_operator();
    service.pass().wait_for_message("Healthy", "ErrorServiceNotHealthy", "failed, and has been removed");
    service.annotate("retry", "1").ready();
}

#[test]
fn restarts_from_before_a_pod_was_last_ready_are_no_crash_loop() {
    let service = World::shared().installed("old-restarts", json!({"replicas": 1}));
    let api = &service.world.api;
    let pod = service.at(text(&api.list("Pod", &service.name, "")[0]["metadata"]["name"]));
    let (running, last) =
        (json!({"running": {"startedAt": "2020-01-01T00:00:00Z"}}), json!({"terminated": {"exitCode": 255}}));
    let container = json!({"name": "app", "image": "app", "imageID": "", "ready": false, "restartCount": 3, "state": running, "lastState": last});
    let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": "2021-01-01T00:00:00Z"});
    api.patch(
        "Pod",
        &format!("{pod}/status"),
        json!({"status": {"conditions": [unready], "containerStatuses": [container]}}),
    );
    service.wait_for_message("Progressing", "ErrorServiceNotHealthy", "the Pod is not ready");
}
