//! `plan` takes the operator's own steps. Each test plans a spec, applies it, and holds the operator to the plan.

use crate::*;

/// Returns the plan, once the operator has done what it says.
fn plan_and_apply(service: &Handle, spec: Value) -> Value {
    let (api, before) = (&service.world.api, service.revision());
    let plan = plan(service, spec.clone());
    service.world.service(&service.name, spec);
    match text(&plan["action"]) {
        "install" | "upgrade" => drop(service.ready_at(before + 1)),
        "uninstall" => assert_eq!((service.wait("Ready", "Absent").is_empty(), service.revision()), (false, 0)),
        "none" => assert_eq!(service.pass().revision(), before),
        _ => {
            service.wait("Ready", text(&plan["reason"]));
            assert_eq!(service.pass().revision(), before, "{plan}");
            return plan;
        }
    }
    for object in items(&plan["objects"]) {
        let (kind, name) = (text(&object["kind"]), text(&object["name"]));
        let name = if kind == "ClusterRole" { name.into() } else { service.at(name) };
        assert_eq!(api.find(kind, &name).is_some(), object["change"] != "removed", "{object}");
    }
    plan
}

fn check(service: &Handle, steps: &[(Value, &str, &str)]) {
    for (spec, action, reason) in steps {
        let plan = plan_and_apply(service, spec.clone());
        assert_eq!((text(&plan["action"]), text(&plan["reason"])), (*action, *reason), "{spec}: {plan}");
    }
}

#[test]
fn through_the_life_of_a_service() {
    let replicas = |count: u32| json!({"customvalues": {"replicas": count}});
    check(
        &World::shared().handle("agree-life"),
        &[
            (json!({"reponame": "lacking"}), "error", "RuntimeRepositoryNotReady"),
            (replicas(1), "install", ""),
            (with(replicas(1), json!({"version": "^1"})), "none", ""),
            (replicas(2), "upgrade", ""),
            (json!({"version": "9.9.9"}), "error", "ErrorUpdateService"),
            (json!({"version": "latest"}), "error", "ErrConvertParams"),
            (json!({"namespace": "elsewhere"}), "refuse", "NamespaceChangeRefused"),
            (json!({"mode": "manual", "version": "latest"}), "none", ""),
            (json!({"mode": "absent", "iscritical": true}), "refuse", "ServiceIsCritical"),
            (json!({"mode": "absent"}), "uninstall", ""),
            (json!({"mode": "absent", "version": "2.0.0"}), "none", ""),
        ],
    );
}

#[test]
fn an_uninstall_needs_no_valid_version() {
    let service = World::shared().installed("agree-version", json!({}));
    let plan = plan_and_apply(&service, json!({"mode": "absent", "version": "latest"}));
    assert_eq!(plan["action"], "uninstall");
    assert_contains(&plan["notes"].to_string(), "the webhook, if it is on, refuses this spec: spec.version");
}

#[test]
fn an_uninstall_needs_valid_extraargs() {
    let service = World::shared().installed("agree-arguments", json!({}));
    check(&service, &[(json!({"mode": "absent", "extraargs": {"wait": "maybe"}}), "error", "ErrorConvertParams")]);
}

#[test]
fn an_object_that_another_release_claims_is_neither_taken_nor_removed() {
    let world = World::shared();
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "agree-claimed"}});
    let with_role = json!({"customvalues": {"objects": [role]}});
    let _first = world.installed("agree-first", with_role["customvalues"].clone());
    let second = world.handle("agree-second");
    check(&second, &[(with_role.clone(), "error", "ErrorInstallService")]);
    let uid = world.api.uid("ClusterRole", "agree-claimed");

    let taking = with(with_role, json!({"extraargs": {"take-ownership": "true"}}));
    for leaving in [json!({}), json!({"mode": "absent"})] {
        plan_and_apply(&second, taking.clone());
        let plan = plan_and_apply(&second, leaving);
        let shown = items(&plan["objects"]).iter().find(|object| object["kind"] == "ClusterRole");
        assert_eq!(shown.map(|object| text(&object["change"])), Some("kept"), "{plan}");
        assert_eq!(world.api.uid("ClusterRole", "agree-claimed"), uid);
    }
}

#[test]
fn a_claim_is_not_promised_to_stay_for_a_release_that_goes_too() {
    let world = World::shared();
    let values = json!({"objects": [claim("data")]});
    let owner = world.installed("agree-owner", json!({}));
    let objects = json!({"objects": [with_metadata(claim("data"), "namespace", json!("agree-owner"))]});
    let dependent = json!({"dependency": ["agree-owner"], "customvalues": objects});
    world.service("agree-dependent", dependent.clone()).ready();
    world.service("agree-owner", json!({"customvalues": values, "extraargs": {"take-ownership": "true"}})).ready_at(2);

    let absent = [("agree-dependent", dependent), ("agree-owner", json!({}))]
        .map(|(name, spec)| World::service_manifest(name, with(spec, json!({"mode": "absent"}))));
    let plans = world.cli(&["plan", "-f=-", "-o=json"], &documents(&absent)).json();
    let shown = items(&plans["services"][1]["objects"]).iter().find(|object| object["kind"] == CLAIM);
    assert_eq!(shown.map(|object| text(&object["change"])), Some("removed"), "{plans}");
    absent.iter().for_each(|service| drop(world.api.apply(service)));
    world.api.wait_until_gone(CLAIM, &owner.at("data"));
}

#[test]
fn an_annotation_that_the_file_drops_no_longer_counts() {
    let service = World::shared().installed("agree-annotation", json!({}));
    let drift = json!({"ops.shturval.tech/drift": "warn"});
    let last_applied = json!({"metadata": {"annotations": drift}}).to_string();
    let annotations = with(drift, json!({"kubectl.kubernetes.io/last-applied-configuration": last_applied}));
    service.world.api.patch("ShturvalServiceConfig", &service.name, json!({"metadata": {"annotations": annotations}}));
    let chart = archive(service.pass(), &Chart::app("1.0.0"));
    run(&mut service.helm("upgrade", &[&chart, "--set=replicas=2"]), "").ok();
    service.wait("Sync", "DriftDetected");
    assert_eq!(plan(&service, json!({}))["action"], "upgrade");
}
