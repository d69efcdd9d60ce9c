//! A chart's own hooks, where the operator does more than Helm.

use crate::*;

#[test]
fn a_failed_hook_is_reported_with_its_last_lines_and_without_its_secrets() {
    let world = World::start(&["--settle-time=0"]);
    let log = "connecting\nas admin with correct-horse-battery\nERROR: column \"id\" exists\n";
    let kubelet = Server::start_with(Some(Authority::default().server_config(false)), move |_| Reply::ok(log));
    let port: u16 = kubelet.address.rsplit(':').next().unwrap().parse().unwrap();
    world.api.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "here"}}));
    let addresses = json!([{"type": "InternalIP", "address": "127.0.0.1"}]);
    let status = json!({"addresses": addresses, "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}});
    world.api.patch("Node", "/here/status", json!({"status": status}));

    let service = world.installed("logged", json!({}));
    service.secret("db", json!({"password": "correct-horse-battery"}));
    let mut migration = chart_hook(job("migrate", "broken"), "pre-upgrade");
    let pod = &mut migration["spec"]["template"]["spec"];
    (pod["nodeName"], pod["containers"][0]["envFrom"]) = ("here".into(), json!([{"secretRef": {"name": "db"}}]));
    let message = service.set_values(json!({"objects": [migration]})).wait("Install", "ErrorUpdateService");
    assert_contains(&message, "Job logged/migrate");
    assert!(message.ends_with("ERROR: column \"id\" exists") && !message.contains("horse"), "{message}");

    // This Pod could have read the release's Secret from the API server.
    let mut farewell = chart_hook(job("farewell", "broken"), "pre-delete");
    farewell["spec"]["template"]["spec"]["nodeName"] = "here".into();
    let raw = "{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {it: correct-{{ lower \"HORSE\" }}-battery} }";
    let service = world.installed("logged-last", json!({"objects": [farewell], "raw": raw}));
    service.set(json!({"mode": "absent"}));
    let message = eventually("the hook has failed", || {
        Some(service.status().to_string()).filter(|it| it.contains("ERROR")).ok_or("no")
    });
    assert!(!message.contains("horse"), "{message}");
}

#[test]
fn a_job_that_is_removed_as_it_ends_still_counts() {
    let mut migration = chart_hook(job("migrate", "fine"), "pre-install,post-install");
    migration["spec"]["ttlSecondsAfterFinished"] = 0.into();
    assert_eq!(World::shared().installed("short-lived", json!({"objects": [migration]})).revision(), 1);
}

#[test]
fn a_claim_that_is_a_hook_is_kept_however_its_annotations_are_written() {
    let annotations = r#"{helm.sh/hook-weight: "0", "helm.sh/\x68ook": "post-install,post-upgrade"}"#;
    let raw = format!("apiVersion: v1\nkind: {CLAIM}\nmetadata: {{name: data, annotations: {annotations} }}\n");
    let raw = format!("{raw}spec: {}\n", claim("data")["spec"].to_string().replace("}}", "} }"));
    let service = World::shared().installed("hook-weight", json!({"raw": raw}));
    let uid = || service.world.api.uid(CLAIM, &service.at("data")).unwrap();
    let before = uid();
    greet(&service, "new").ready_at(2);
    assert_eq!(uid(), before);
}

#[test]
fn a_job_that_its_policy_has_kept_does_not_pass_for_a_new_run() {
    let mut migration = chart_hook(job("migrate", "fine"), "pre-install,pre-upgrade");
    migration["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = "hook-failed".into();
    let service = World::shared().installed("stale-job", json!({"objects": [migration]}));
    let live = || service.world.api.get("Job", &service.at("migrate"));
    let first = live();
    greet(&service, "new").ready_at(2);
    assert_ne!(live()["metadata"]["uid"], first["metadata"]["uid"]);
}

#[test]
fn a_claim_outlasts_the_pod_of_a_hook_that_has_made_its_owner() {
    let service = World::shared().installed("owning-pod", json!({}));
    let values = |image| json!({"objects": [chart_hook(job("setup", image), "pre-upgrade")], "greeting": image});
    let (api, pod) = (&service.world.api, hook_pod(service.set_values(values("slow")), "setup"));
    let database = create_owned(config_map("database", json!({})), &service.name, &api.get("Pod", &pod));
    create_owned(claim("data"), &service.name, &database);
    finish_hook(&service, "setup");
    service.ready_at(2).set_values(values("fine")).ready_at(3).told("ObjectKept", "no longer owns it");
    api.wait_until_gone("Pod", &pod);
    assert!(items(&api.get("ConfigMap", &service.at("database"))["metadata"]["ownerReferences"]).is_empty());
    assert!(api.uid(CLAIM, &service.at("data")).is_some());
}

#[test]
fn no_deletion_of_a_hook_takes_a_claim_along() {
    for (name, policy, outcome) in [
        ("owning-renewed", "before-hook-creation", "fine"),
        ("owning-kept", "hook-failed", "fine"),
        ("owning-succeeded", "hook-succeeded", "fine"),
        ("owning-failed", "hook-failed", "broken"),
    ] {
        let values = |image| {
            let mut backup = chart_hook(job("backup", image), "pre-upgrade");
            backup["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = policy.into();
            json!({"objects": [backup], "greeting": image})
        };
        let service = World::shared().installed(name, json!({}));
        let (api, pod) = (&service.world.api, hook_pod(service.set_values(values("slow")), "backup"));
        let owner = api.get("Job", &service.at("backup"));
        create_owned(claim("direct"), name, &owner);
        create_owned(claim("indirect"), name, &create_owned(config_map("database", json!({})), name, &owner));
        let scratch = create_owned(config_map("scratch", json!({})), name, &owner);
        api.patch("Pod", &pod, json!({"metadata": {"annotations": {"outcome": outcome}}}));
        if outcome == "fine" {
            service.ready_at(2).set_values(values("fine")).ready_at(3);
        }

        let is_collected = || api.uid("ConfigMap", &service.at(text(&scratch["metadata"]["name"]))).is_none();
        until("what holds no data has gone with the Job", is_collected);
        for (kind, freed) in [(CLAIM, "direct"), ("ConfigMap", "database")] {
            assert!(items(&api.get(kind, &service.at(freed))["metadata"]["ownerReferences"]).is_empty(), "{name}");
            service.told("ObjectKept", &format!("{kind} {name}/{freed} is kept"));
        }
        assert_eq!(api.get(CLAIM, &service.at("indirect"))["metadata"]["ownerReferences"][0]["name"], "database");
    }
}

#[test]
fn a_hook_does_not_delete_the_job_of_another_release() {
    let (world, place) = (World::shared(), |it| with_metadata(it, "namespace", json!("job-holder")));
    world.installed("job-holder", json!({"objects": [job("setup", "fine")]}));
    let values = json!({"objects": [place(chart_hook(job("setup", "fine"), "pre-install"))]});
    let service = world.service("job-hooker", json!({"customvalues": values}));
    assert_contains(&service.wait("Install", "ErrorInstallService"), "release job-holder owns it");
}

#[test]
fn a_hook_does_not_overwrite_the_crd_of_another_release() {
    let (world, theirs) = (World::shared(), crd("Hooked", "v1", json!({"a": {"type": "string"}})));
    world.installed("crd-holder", json!({"objects": [theirs]}));
    let values = json!({"objects": [chart_hook(crd("Hooked", "v1", json!({})), "pre-install")]});
    let service = world.service("crd-hooker", json!({"customvalues": values}));
    assert_contains(&service.wait("Install", "ErrorInstallService"), "release crd-holder owns it");
}

#[test]
fn a_plan_has_the_steps_and_shows_what_a_hook_will_run() {
    let values = |image, own| json!({"objects": [chart_hook(job("migrate", image), "pre-upgrade"), own]});
    let service = World::shared().installed("foreseen", values("migrator:1", claim("data")));
    let planned = plan(&service, json!({"customvalues": values("dropper:2", config_map("new", json!({})))}));
    let steps: Vec<_> = items(&planned["steps"]).iter().map(|it| [text(&it["action"]), text(&it["name"])]).collect();
    assert_eq!(steps, [["hook", "migrate"], ["apply", "new"], ["keep", "data"]]);
    assert_contains(&planned["steps"][0]["diff"].to_string(), "dropper:2");
    assert_eq!(planned["steps"][2]["reason"], "it may hold data");
}

#[test]
fn a_description_does_not_make_a_rollback_of_an_upgrade() {
    let service = World::shared().installed("described", json!({}));
    service
        .set(json!({"customvalues": {"greeting": "new"}, "extraargs": {"description": "Rollback to 1"}}))
        .ready_at(2);
    service.world.cli(&["rollback", "described"], "").ok();
    assert_eq!((service.revision(), &service.rendered()["greeting"]), (3, &json!("hello")));
}
