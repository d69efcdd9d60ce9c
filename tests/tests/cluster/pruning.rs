//! What an upgrade deletes, and what it keeps.

use crate::*;

/// The change that `plan` shows for each object that it names, as `name change`, sorted.
fn planned(plan: &Value) -> Vec<String> {
    let mut changes: Vec<_> =
        items(&plan["objects"]).iter().map(|it| format!("{} {}", text(&it["name"]), text(&it["change"]))).collect();
    changes.sort();
    changes
}

#[test]
fn what_holds_data_outlives_a_misspelt_key_is_taken_back_and_goes_only_with_prune_all() {
    let world = World::shared();
    let volume = yaml(
        "{apiVersion: v1, kind: PersistentVolume, metadata: {name: keeper-volume}, spec: {capacity: {storage: 1Gi}, \
         accessModes: [ReadWriteOnce], csi: {driver: example.test, volumeHandle: a}}}",
    );
    let objects = json!([
        claim("data"),
        volume,
        crd("Keeper", "v1", json!({})),
        namespace("keeper-more"),
        config_map("plain", json!({}))
    ]);
    let service = world.installed("keeper", json!({"objects": objects}));
    let kept = [
        (CLAIM, "keeper/data"),
        ("PersistentVolume", "keeper-volume"),
        (CRD, "keepers.example.test"),
        ("Namespace", "keeper-more"),
    ];
    let uids = || kept.map(|(kind, name)| world.api.uid(kind, name));
    let before = uids();

    let shown = planned(&plan(&service, json!({"customvalues": {"objcets": []}})));
    let expected = [
        "data kept",
        "keeper changed",
        "keeper-more kept",
        "keeper-volume kept",
        "keepers.example.test kept",
        "plain removed",
    ];
    assert_eq!(shown, expected);
    service.set_values(json!({"objcets": objects})).ready_at(2);
    assert_eq!((uids(), world.api.uid("ConfigMap", "keeper/plain")), (before.clone(), None));
    for (kind, name) in kept {
        service.told("ObjectKept", &format!("{kind} {name} is kept, because it may hold data"));
    }

    service.set_values(json!({"objects": objects})).ready_at(3);
    assert_eq!(uids(), before);
    service.annotate("prune", "all").set_values(json!({})).ready_at(4);
    assert_eq!(uids(), [None, None, None, None]);
}

#[test]
fn a_misspelt_prune_policy_deletes_nothing() {
    let service = World::shared().installed("prune-typo", json!({"objects": [claim("data")]}));
    service.annotate("prune", "All").set_values(json!({})).ready_at(2);
    assert!(service.world.api.uid(CLAIM, &service.at("data")).is_some());
    let manifest = with_metadata(
        World::service_manifest("a", json!({})),
        "annotations",
        json!({"ops.shturval.tech/prune": "All"}),
    );
    assert_contains(
        &service.world.cli(&["validate", "-f=-"], &manifest.to_string()).stdout,
        "expected `safe` or `all`",
    );
}

fn hook(object: Value) -> Value {
    with_metadata(object, "annotations", json!({"helm.sh/hook": "pre-install,pre-upgrade,pre-rollback"}))
}

#[test]
fn an_object_that_would_take_data_along_is_kept() {
    let world = World::shared();
    let role = |name: &str| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}});
    let objects = [config_map("cluster", json!({})), role("owns-claim"), role("owns-namespace")];
    let service = world.installed("data-owner", json!({"objects": objects}));
    let owners =
        [("ConfigMap", "data-owner/cluster"), ("ClusterRole", "owns-claim"), ("ClusterRole", "owns-namespace")];
    let [cluster, owns_claim, owns_namespace] = owners.map(|(kind, name)| world.api.get(kind, name));
    create_owned(claim("data"), "data-owner", &create_owned(config_map("member", json!({})), "data-owner", &cluster));
    create_owned(claim("far-away"), "default", &owns_claim);
    create_owned(namespace("owned-tenant"), "", &owns_namespace);

    service.set_values(json!({})).ready_at(2);
    assert_eq!(owners.map(|(kind, name)| world.api.uid(kind, name).is_some()), [true; 3]);
    for data in ["data-owner/data", "default/far-away", "Namespace owned-tenant"] {
        service.told("ObjectKept", &format!("{data} would go with it"));
    }
}

#[test]
fn a_hook_is_made_anew_unless_it_owns_data_and_never_replaces_another_releases_object() {
    let world = World::shared();
    let objects = ["database", "plain"].map(|name| hook(config_map(name, json!({}))));
    let service = world.installed("hook-owner", json!({"objects": objects}));
    create_owned(claim("data"), "hook-owner", &world.api.get("ConfigMap", "hook-owner/database"));
    let uids = || {
        ["hook-owner/database", "hook-owner/plain", "hook-owner/hook-owner"]
            .map(|name| world.api.uid("ConfigMap", name))
    };
    let before = uids();
    assert_contains(
        &plan(&service, json!({"version": "1.1.0", "customvalues": {"objects": objects}}))["notes"].to_string(),
        "not made anew",
    );
    service.set(json!({"version": "1.1.0"})).ready_at(2);

    let values = json!({"objects": [hook(config_map("hook-owner", json!({})))]});
    let intruder = world.service("hook-intruder", json!({"namespace": "hook-owner", "customvalues": values}));
    assert_contains(&intruder.wait("Install", "ErrorInstallService"), "but release hook-owner owns it");
    assert_eq!([0, 1, 2].map(|index| uids()[index] == before[index]), [true, false, true]);
    intruder.delete();
}

#[test]
fn only_the_policy_keep_keeps_and_a_change_leaves_no_trace() {
    let world = World::shared();
    let with_policy = |mut object: Value, policy: &str| {
        object["metadata"]["annotations"]["helm.sh/resource-policy"] = json!(policy);
        object
    };
    let objects = [with_policy(config_map("other", json!({})), "delete"), claim("plain"), claim("marked")];
    let service = world.installed("policies", json!({"objects": objects}));
    service.set_values(json!({"objects": [claim("plain"), with_policy(claim("marked"), "keep")]})).ready_at(2);
    let marks = |name| {
        let annotations = world.api.get(CLAIM, &service.at(name))["metadata"]["annotations"].take();
        json!([annotations["helm.sh/resource-policy"], annotations["ops.shturval.tech/pinned"]])
    };
    assert_eq!(["plain", "marked"].map(marks), [json!([null, null]), json!(["keep", null])]);
    assert_eq!(world.api.uid("ConfigMap", "policies/other"), None);
}

#[test]
fn a_hook_that_holds_data_is_not_made_anew() {
    let world = World::shared();
    for (name, server_side) in [("hook-data", "true"), ("hook-data-client", "false")] {
        let values = json!({"objects": [hook(namespace(name)), hook(claim("data"))]});
        let extra = json!({"server-side": server_side, "atomic": "true"});
        let service = world.service(name, json!({"customvalues": values, "extraargs": extra}));
        let uids = || [world.api.uid("Namespace", name), world.api.uid(CLAIM, &service.at("data"))].map(Option::unwrap);
        service.ready();
        let before = uids();
        // The upgrade runs the hooks that it renders, and the rollback those of the first revision.
        service.set(json!({"customvalues": failing(json!({}))})).wait("Install", "ErrorUpdateService");
        service.told("ObjectKept", &format!("{name}/data")).set(json!({"mode": "manual"})).wait("Ready", "Manual");
        assert_eq!(uids(), before, "{name}");
    }
}

#[test]
fn neither_its_own_namespace_nor_another_releases_object_goes_even_with_prune_all() {
    let world = World::shared();
    let taken = |name| with_metadata(config_map(name, json!({})), "namespace", json!("default"));
    for name in ["own-upgrade", "own-uninstall"] {
        world.namespace(name);
        let values = json!({"objects": [namespace(name), taken(name)]});
        let service = world.service(name, json!({"customvalues": values, "extraargs": {"take-ownership": "true"}}));
        service.ready().annotate("prune", "all");
        let heir = world.handle(&format!("{name}-heir"));
        install_by_hand(&heir, &json!({"objects": [taken(name)]}), &["--take-ownership", "--force-conflicts"]);
        match name {
            "own-upgrade" => _ = service.set_values(json!({})).ready_at(2),
            _ => service.delete().gone(),
        }
        assert!(world.api.uid("Namespace", name).is_some(), "{name}");
        service.told("ObjectKept", &format!("release {name}-heir owns it"));
        let annotations = &world.api.get("ConfigMap", &format!("default/{name}"))["metadata"]["annotations"];
        assert!(annotations["helm.sh/resource-policy"].is_null(), "its owner can still prune it: {annotations}");
    }
}

#[test]
fn what_only_failed_revisions_had_goes_at_the_next_success_or_the_uninstall() {
    let world = World::shared();
    for name in ["orphans-success", "orphans-uninstall"] {
        let service = world.installed(name, json!({"objects": [config_map("first", json!({}))]}));
        let exist = || ["first", "second", "third"].map(|it| world.api.uid("ConfigMap", &service.at(it)).is_some());
        // More failures than the history has room for.
        for object in ["second", "third", "third"] {
            let failed = service.revision() + 1;
            let objects = [config_map(object, json!({})), claim("data")];
            // Applied and not patched, since a plan leaves what was set by hand.
            world.service(name, json!({"customvalues": half_refused(json!({"attempt": failed, "objects": objects}))}));
            service.wait("Install", "ErrorUpdateService");
        }
        assert_eq!(exist(), [true; 3]);
        if name == "orphans-success" {
            let values = json!({"objects": [config_map("first", json!({}))]});
            // While a retry is under way, a plan starts from its success.
            eventually("the plan starts from the failed revisions", || {
                let found = planned(&plan(&service, json!({"customvalues": values})));
                let expected = ["data kept", "orphans-success changed", "second removed", "third removed"];
                if found == expected { Ok(()) } else { Err(found) }
            });
            service.set_values(values).ready().told("ObjectKept", "orphans-success/data");
            assert_eq!((exist(), service.history().len()), ([true, false, false], 2));
        } else {
            service.delete().gone();
            assert_eq!((exist(), world.api.uid(CLAIM, &service.at("data"))), ([false; 3], None));
        }
    }
}

#[test]
fn a_clean_up_that_is_refused_holds_nothing_up_and_is_finished_later() {
    let world = World::shared();
    let policy = yaml(
        "{matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [DELETE], resources: [configmaps], \
         resourceNames: [undeletable]}]}, validations: [{expression: 'false', message: not now}]}",
    );
    apply_policy(world, "undeletable", policy, json!({}));
    let service = world.installed("refused-clean-up", json!({}));
    service.set_values(failing(json!({"objects": [config_map("undeletable", json!({}))]})));
    service.wait("Install", "ErrorUpdateService");
    until("the policy is in force", || {
        let arguments = ["delete", "configmap/undeletable", "-n=refused-clean-up", "--dry-run=server"];
        world.kubectl(&arguments, "").stderr.contains("not now")
    });
    service.set_values(json!({})).ready().told("ObjectKept", "not now");
    service.set(json!({"version": "1.1.0"})).ready();
    world.api.delete("ValidatingAdmissionPolicyBinding", "undeletable");
    world.api.wait_until_gone("ConfigMap", &service.at("undeletable"));
}

fn add_claim_of_unreadable_owner(service: &Handle) -> Value {
    let owner = json!([{"apiVersion": "down.example.test/v1", "kind": "Database", "name": "db", "uid": "0123"}]);
    let owned = with_metadata(claim("data"), "ownerReferences", owner);
    service.world.api.apply(&with_metadata(owned, "namespace", json!(service.name)))
}

#[test]
fn a_hook_that_may_have_made_a_claim_through_an_api_that_is_down_is_not_deleted() {
    let world = World::start(&["--settle-time=0"]);
    let values = |greeting| json!({"greeting": greeting, "objects": [hook(job("setup", "fine"))]});
    let (service, api) = (world.installed("hook-in-doubt", values("first")), &world.api);
    let made = |object: &Value| text(&object["metadata"]["creationTimestamp"]).to_owned();
    let data = add_claim_of_unreadable_owner(&service);
    // The garbage collector would not care that the Job is younger than the claim.
    until("the Job is younger", || {
        let revision = service.revision();
        service.annotate("force", &revision.to_string()).ready_at(revision + 1);
        made(&api.get("Job", &service.at("setup"))) > made(&data)
    });
    add_api_that_is_down(&world);
    let (revision, first) = (service.revision(), api.uid("Job", &service.at("setup")));
    service.set_values(values("second"));
    service.wait_for_message("Install", "ErrorUpdateService", "its owner Database db cannot be read");
    assert_eq!(api.uid("Job", &service.at("setup")), first);
    assert_eq!(service.set_values(values("first")).told("ChangeWithdrawn", "given up").ready().revision(), revision);
    let notes = plan(&service, json!({"customvalues": values("second")}))["notes"].to_string();
    assert_contains(&notes, "the hook Job hook-in-doubt/setup has to wait");

    // Nothing in that API can name a Job that has been made since it went down, so that holds up no repair.
    let down = api.get("APIService", "v1.down.example.test")["status"]["conditions"][0]["lastTransitionTime"].take();
    let clock = with_metadata(config_map("clock", json!({})), "namespace", json!(service.name));
    until("the API server's clock has moved on", || {
        let now = made(&api.apply(&clock));
        api.delete("ConfigMap", &service.at("clock"));
        *now > *text(&down)
    });
    api.delete("Job", &service.at("setup"));
    service.set_values(values("second")).ready_at(revision + 1).set_values(values("third")).ready_at(revision + 2);
}

#[test]
fn an_object_that_may_own_data_through_an_api_that_is_down_waits_for_that_api() {
    let world = World::start(&["--settle-time=0"]);
    let role = |name: &str| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}});
    // It would have to be deleted if it had changed.
    let frozen = hook(with(config_map("frozen", json!({})), json!({"immutable": true})));
    let service = world.installed("in-doubt", json!({"objects": [role("leaving"), hook(role("hooked")), frozen]}));
    add_api_that_is_down(&world);
    add_claim_of_unreadable_owner(&service);

    service.set_values(json!({"objects": [hook(role("hooked")), frozen]})).ready_at(2);
    assert!(world.api.uid("ClusterRole", "leaving").is_some());
    service.told("ObjectKept", "in-doubt/data might go with it: its owner Database db cannot be read");
    world.api.delete("APIService", "v1.down.example.test");
    world.api.wait_until_gone("ClusterRole", "leaving");
}
