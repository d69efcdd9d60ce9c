//! The manifests and the dependency graph of a real platform.

use std::collections::HashMap;

use crate::*;

#[test]
fn every_published_manifest_is_admitted_and_converts_both_ways() {
    let (plane, authority, port) = (ControlPlane::start(), Authority::default(), free_port());
    let (certificate, key) = authority.issue();
    let _files = (plane.workspace.write("tls.crt", certificate), plane.workspace.write("tls.key", key));
    let flags = [
        format!("--webhook-bind-address=127.0.0.1:{port}"),
        format!("--webhook-cert-path={}", plane.workspace.path.display()),
    ];
    let _operator = Operator::start(&plane, "operator", &[&flags[0], &flags[1], "ENABLE_WEBHOOKS=true"]);
    let call = |path: &str, request: Value| {
        let review = json!({"apiVersion": "v1", "kind": "Review", "request": with(request, json!({"uid": "1"}))});
        let post = || client(Some(&authority)).post(format!("https://127.0.0.1:{port}/{path}")).json(&review).send();
        eventually("the webhooks answer", post).json::<Value>().unwrap()["response"].take()
    };
    let manifests = [files("shturval/ssc"), files("shturval/repoconfig")].concat();
    assert_eq!(manifests.len(), 19);
    for file in manifests.iter().map(|file| file.to_str().unwrap()) {
        // Dry runs, since the operator would call the vendor's repositories.
        let object = plane.kubectl(&["apply", "--dry-run=server", "-o=json", "-f", file], "").json();
        let path = format!("validate-ops-shturval-tech-v1beta2-{}", text(&object["kind"]).to_lowercase());
        let kind = json!({"group": "ops.shturval.tech", "version": "v1beta2", "kind": object["kind"]});
        let plural = format!("{}s", text(&object["kind"]).to_lowercase());
        let resource = json!({"group": kind["group"], "version": kind["version"], "resource": plural});
        let request =
            json!({"kind": kind, "resource": resource, "operation": "CREATE", "userInfo": {}, "object": object});
        assert_eq!(call(&path, request)["allowed"], true, "{file}");
        let convert = |object: &Value, version| {
            call("convert", json!({"desiredAPIVersion": version, "objects": [object]}))["convertedObjects"][0].take()
        };
        assert_eq!(
            convert(&convert(&object, json!("ops.shturval.tech/v1beta1")), object["apiVersion"].clone()),
            object,
            "{file}"
        );
        run(&mut cli(&["validate", "-f", file]), "").ok();
    }
}

/// Applies the platform's services in a shuffled order, and returns them once those in mode `auto` are ready.
fn apply_graph(world: &World) -> Vec<Value> {
    let mut graph: Vec<Value> =
        serde_json::from_slice(&std::fs::read(corpus("shturval/platform-graph.json")).unwrap()).unwrap();
    fastrand::Rng::with_seed(1).shuffle(&mut graph);
    for service in &graph {
        let mut spec = service.clone();
        spec.as_object_mut().unwrap().retain(|field, value| field != "name" && !value.is_null());
        world.service(text(&service["name"]), with(spec, json!({"namespace": "default"})));
    }
    graph.iter().filter(|it| it["mode"] == "auto").for_each(|service| _ = world.handle(text(&service["name"])).ready());
    graph
}

/// Each need is a list of the services that can meet it.
fn needs<'a>(graph: &'a [Value], service: &Value) -> Vec<Vec<&'a Value>> {
    let providers = |class: &Value| {
        graph.iter().filter(|it| it["serviceclass"] == *class && it["name"] != service["name"]).collect()
    };
    let named =
        items(&service["dependency"]).iter().map(|name| graph.iter().filter(|it| it["name"] == *name).collect());
    named
        .chain(items(&service["dependencyclass"]).iter().map(providers))
        .filter(|any: &Vec<_>| any.iter().all(|it| it["mode"] != "manual"))
        .collect()
}

#[test]
fn a_bad_change_to_the_network_goes_back_and_nothing_that_depends_on_it_changes() {
    const NETWORK: &str = "shturval-networking";
    fn rests_on_network(graph: &[Value], service: &Value) -> bool {
        let is_out = |it: &&Value| it["mode"] != "auto" || it["name"] == NETWORK || rests_on_network(graph, it);
        needs(graph, service).iter().any(|any| any.iter().all(is_out))
    }
    let world = World::start(&["--self-update-pause=0s", "--rollback=auto"]);
    let graph = apply_graph(&world);
    let annotations = ["ops.shturval.tech/rollout-timeout=5s", "ops.shturval.tech/rollout-soak=1s"];
    world.kubectl(&[&["annotate", "ssc", "--all"], &annotations[..]].concat(), "").ok();

    // The network's comes last, so each of the others could start before it.
    let others = graph.iter().filter(|service| service["name"] != NETWORK);
    others.clone().for_each(|it| _ = world.handle(text(&it["name"])).set_values(json!({"greeting": "new"})));
    let network = world.handle(NETWORK);
    network.set_values(json!({"greeting": "new", "replicas": 1, "image": "broken"})).wait("Install", "RolloutRejected");

    let auto = others.filter(|service| service["mode"] == "auto");
    let (held, free): (Vec<_>, Vec<_>) = auto.partition(|service| rests_on_network(&graph, service));
    assert_eq!((held.len(), free.len()), (17, 34));
    free.iter().for_each(|service| _ = world.handle(text(&service["name"])).ready_at(2));
    for service in held.iter().map(|service| world.handle(text(&service["name"]))) {
        service.wait("Install", "WaitingInstallDependency");
        assert_eq!(service.revision(), 1, "{}", service.name);
    }
    assert_eq!((network.revision(), world.api.uid("Deployment", &format!("default/{NETWORK}"))), (3, None));
    assert_eq!(world.api.get("ConfigMap", &format!("default/{NETWORK}"))["data"]["greeting"], "hello");
}

#[test]
fn seventy_services_come_up_in_order_and_go_down_in_reverse() {
    // No timer can fire within the test, so only events move things on.
    let world = World::start(&["--self-update-pause=0s", "--resync-interval=1h"]);
    let graph = apply_graph(&world);
    let auto: Vec<_> = graph.iter().filter(|service| service["mode"] == "auto").collect();
    assert_eq!((graph.len(), auto.len()), (70, 52));
    let needs = |service| needs(&graph, service);
    let position = |verb: &str| -> HashMap<String, usize> {
        let writes = world.operator_writes().into_iter().enumerate().filter(|(_, write)| write.starts_with(verb));
        writes
            .filter_map(|(index, write)| {
                Some((write.split("/configmaps/").nth(1)?.split('?').next()?.to_owned(), index))
            })
            .collect()
    };
    let installed = position("patch");
    for service in &auto {
        let is_earlier = |other: &&Value| {
            installed.get(text(&other["name"])).is_some_and(|at| *at < installed[text(&service["name"])])
        };
        assert!(needs(service).iter().all(|any| any.iter().any(is_earlier)), "{service}");
    }

    graph.iter().for_each(|service| _ = world.handle(text(&service["name"])).set(json!({"iscritical": false})));
    world.handle("shturval-services").annotate("deletion-policy", "Orphan");
    // At once: a class provider would otherwise go first, and rightly so, while another is still there.
    world.operator().process.kill();
    world.kubectl(&["delete", "ssc", "--all", "--wait=false"], "").ok();
    world.restart_operator();
    graph.iter().for_each(|service| world.handle(text(&service["name"])).gone());
    let removed = position("delete");
    assert_eq!(removed.len(), 51);
    for service in auto.iter().filter(|service| service["name"] != "shturval-services") {
        let is_later =
            |other: &&Value| removed.get(text(&other["name"])).is_none_or(|at| *at > removed[text(&service["name"])]);
        assert!(needs(service).iter().flatten().all(is_later), "{service}");
    }
}
