//! Changes to which only server-side apply objects.

use crate::*;

fn with_strategy(strategy: &str) -> Value {
    json!({"objects": [deployment(json!({"strategy": {"type": strategy}}), json!({}))]})
}

fn with_stray_field() -> Value {
    // As text, so that the field is the chart's, and no key of the values.
    json!({"raw": deployment(json!({}), json!({"securityContext": {"fsGroup": 1000}})).to_string()})
}

fn states(service: &Handle) -> Vec<String> {
    service.history().into_iter().map(|(_, state)| state).collect()
}

#[test]
fn a_strategy_becomes_recreate_and_the_good_revision_stays_in_the_history() {
    let world = World::shared();
    let spec = json!({"customvalues": with_strategy("RollingUpdate"), "extraargs": {"atomic": "true"}});
    let service = world.service("recreate", spec);
    service
        .ready()
        .set_values(with_strategy("Recreate"))
        .ready()
        .told("ClientSideApply", "spec.strategy.rollingUpdate");
    assert_eq!(world.api.get("Deployment", &service.at("web"))["spec"]["strategy"], json!({"type": "Recreate"}));
    assert_eq!(service.history(), [(1, "superseded".into()), (2, "deployed".into())]);

    // The next change is server-side again.
    service.set_values(with(with_strategy("Recreate"), json!({"greeting": "again"}))).ready_at(3);
    assert_contains(&run(&mut service.helm("get metadata", &[]), "").ok(), "server-side apply");
}

#[test]
fn a_hook_runs_once_for_a_change_that_goes_client_side() {
    let hooked = |strategy| with(with_strategy(strategy), json!({"hooks": {"pre-upgrade": "app"}}));
    let service = World::shared().installed("recreate-hooked", hooked("RollingUpdate"));
    service.set_values(hooked("Recreate")).ready_at(2).event("ClientSideApply");
}

#[test]
fn a_helm_3_release_with_a_misplaced_field_or_a_repeated_variable_is_upgraded_and_rolled_back() {
    let (world, helm3) = (World::shared(), std::env::var("HELM3").unwrap());
    let repeated = json!({"objects": [deployment(json!({}), json!({"env": [{"name": "X"}, {"name": "X"}]}))]});
    for (name, values, cause) in [("stray", with_stray_field(), "fsGroup"), ("repeated", repeated, "duplicate entries")]
    {
        let chart = archive(&world.handle(name), &Chart::app("1.0.0"));
        let install = ["install", name, &chart, "-n", name, "--create-namespace", "--values=-"];
        run(&mut world.command(&helm3, &install), values.to_string()).ok();
        let service = world.installed(name, values.clone());
        service.set(json!({"version": "1.1.0"})).ready_at(2).told("ClientSideApply", cause);

        service.set(json!({"customvalues": failing(values), "extraargs": {"atomic": "true"}}));
        service.wait_for_message("Install", "ErrorUpdateService", "has been rolled back");
        assert_eq!(service.events("DriftRepaired"), [""; 0]);
        service.delete().gone();
    }
}

#[test]
fn a_misplaced_field_is_installed_unless_the_service_insists_on_server_side() {
    let world = World::shared();
    let mut stray_crd = crd("Stray", "v1", json!({}));
    stray_crd["spec"]["colour"] = json!("red");
    let _server = publish("stray-new", [Chart::app("1.0.0").file("crds/stray.yaml", stray_crd.to_string())]);
    let spec = json!({"reponame": "stray-new", "customvalues": with_stray_field()});
    let insisting = world.service("stray-insisting", with(spec.clone(), json!({"extraargs": {"server-side": "true"}})));
    insisting.wait_for_message("Install", "ErrorInstallService", "fsGroup: field not declared");
    insisting.delete().gone();
    let service = world.service("stray-new", spec);
    service.ready().told("ClientSideApply", "fsGroup");
    assert_eq!(states(&service), ["deployed"]);
}

#[test]
fn what_is_invalid_either_way_is_not_tried_client_side() {
    let world = World::shared();
    let other_labels = json!({"app": "other"});
    let mut reselected = deployment(json!({"selector": {"matchLabels": other_labels}}), json!({}));
    reselected["spec"]["template"]["metadata"]["labels"] = other_labels;
    let mistyped = deployment(json!({"minReadySeconds": "soon"}), json!({}));
    let both = deployment(json!({"minReadySeconds": -1}), json!({"securityContext": {"fsGroup": 1000}}));
    for (name, object, cause) in [
        ("reselected", reselected, "immutable"),
        ("wrong-type", mistyped, "minReadySeconds"),
        ("stray-invalid", both, "fsGroup"),
    ] {
        let service = world.installed(name, json!({"objects": [deployment(json!({}), json!({}))]}));
        let message =
            service.set_values(json!({"objects": [object]})).wait_for_message("Install", "ErrorUpdateService", cause);
        assert_contains(&message, "nothing has been changed");
        assert_eq!(service.events("ClientSideApply"), [""; 0]);
        service.delete().gone();
    }
}

#[test]
fn a_field_that_comes_with_its_crd_is_not_taken_for_a_misplaced_one() {
    let world = World::shared();
    let definition = |field: &str| crd("Grower", "v1", json!({field: {"type": "string"}}));
    let hooked = |objects: Value| json!({"objects": objects, "hooks": {"pre-upgrade": "app"}});
    let service = world.installed("grower", hooked(json!([definition("a")])));
    let object =
        json!({"apiVersion": "example.test/v1", "kind": "Grower", "metadata": {"name": "one"}, "spec": {"b": "x"}});
    service.set_values(hooked(json!([definition("b"), object]))).ready();
    assert_eq!(service.events("ClientSideApply"), [""; 0]);
}

#[test]
fn a_port_outlives_its_twin_whichever_way_its_service_is_written() {
    let values = |strategy: &str, protocols: &[&str]| {
        let ports = protocols.iter().map(|it| json!({"name": it.to_lowercase(), "port": 53, "protocol": it}));
        let ports: Value = ports.chain([json!({"name": "metrics", "port": 9153})]).collect();
        let dns = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "dns"}, "spec": {"ports": ports}});
        json!({"objects": [with_strategy(strategy)["objects"][0], dns]})
    };
    let world = World::shared();
    for (name, server_side) in [("twin-ports", "auto"), ("twin-ports-client", "false")] {
        let spec = json!({"customvalues": values("RollingUpdate", &["TCP", "UDP"]), "extraargs": {"server-side": server_side}});
        let service = world.service(name, spec);
        service.ready().set_values(values("Recreate", &["TCP"])).ready_at(2);
        let ports = world.api.get("Service", &service.at("dns"))["spec"]["ports"].take();
        assert_eq!(items(&ports).iter().map(|port| text(&port["name"])).collect::<Vec<_>>(), ["tcp", "metrics"]);
    }
}

#[test]
fn a_typo_in_the_values_is_not_dropped_from_a_selector() {
    let raw = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: db}, \
        spec: {podSelector: {}, ingress: [{from: [{podSelector: {{ toJson .Values.clients }} }]}]}}";
    let values = |key: &str| json!({"raw": raw, "clients": {key: {"app": "web"}}});
    let service = World::shared().installed("selector-typo", values("matchLabels"));
    let allowed = || service.world.api.get("NetworkPolicy", &service.at("db"))["spec"]["ingress"][0]["from"].take();
    let before = allowed();
    let planned = plan(&service, json!({"customvalues": values("matchLabel")}));
    assert_contains(text(&planned["message"]), "unknown field spec.ingress[0].from[0].podSelector.matchLabel");
    service.set_values(values("matchLabel")).wait_for_message(
        "Install",
        "ErrorUpdateService",
        "podSelector.matchLabel",
    );
    assert_eq!((allowed(), service.revision()), (before, 1));

    service
        .set(json!({"extraargs": {"disable-openapi-validation": "true"}}))
        .ready_at(2)
        .told("ClientSideApply", "matchLabel");
}
