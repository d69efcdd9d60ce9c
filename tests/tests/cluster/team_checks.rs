//! examples/team-checks.yaml lets one team keep the checks of its own service, and nothing else.

use crate::*;

fn as_team(world: &World, verb: &str, object: &Value) -> Ran {
    world.kubectl(&[verb, "-f=-", "--as=ada", "--as-group=team-shop"], &object.to_string())
}

fn plugin(name: &str, spec: Value) -> Value {
    // Its Secret is missing, so the operator sends nothing.
    let request = json!({"url": "https://${name}.${namespace}.svc/ready", "secret": "team-shop-checks"});
    let probe = json!([{"name": "a", "http": request}]);
    let allowed = with(probes(probe), json!({"selector": {"services": ["shop"]}, "interfaces": ["health"]}));
    resource("ShturvalPlugin", name, with(allowed, spec))
}

#[test]
fn a_team_keeps_the_checks_of_its_own_service_alone() {
    let world = World::shared();
    world.namespace("shop");
    world.kubectl(&["apply", "-f", source("examples/team-checks.yaml").to_str().unwrap()], "").ok();
    let dry_run = |object: &Value| {
        world.kubectl(&["create", "--dry-run=server", "-f=-", "--as=ada", "--as-group=team-shop"], &object.to_string())
    };
    until("the policy holds", || dry_run(&plugin("other", json!({}))).stderr.contains("must start with team-shop-"));

    let own = |spec: Value| plugin("team-shop-checks", spec);
    let probe = |target: Value| own(probes(json!([with(json!({"name": "a", "healthy": "true"}), target)])));
    let url = |url: &str| probe(json!({"http": {"url": url}}));
    let objects = |version: &str, kind: &str| probe(json!({"objects": {"apiVersion": version, "kind": kind}}));
    let from = |namespace: &str| json!({"source": {"configMap": {"namespace": namespace, "name": "a", "key": "a"}}});
    for allowed in [
        url("http://web.shop.svc:8080/ready?a=b"),
        probe(json!({"tcp": {"address": "db-0.db.shop.svc.cluster.local:5432"}})),
        probe(json!({"certificate": {"secret": "tls"}})),
        objects("v1", "Pod"),
        objects("apps/v1", "Deployment"),
        own(cel(json!([{"apiVersion": "v1", "current": "true"}]))),
        own(with(from("shop"), json!({"grants": {"read": [{"kind": "Pod"}], "http": ["web.shop.svc:80"]}}))),
    ] {
        dry_run(&allowed).ok();
    }
    for (refused, cause) in [
        (own(json!({"selector": {}})), "spec.selector"),
        (own(json!({"selector": {"services": ["shop", "network"]}})), "spec.selector"),
        (own(json!({"interfaces": null})), "spec.interfaces"),
        (own(json!({"interfaces": ["health", "hooks"]})), "spec.interfaces"),
        (own(from("kube-system")), "spec.source"),
        (own(json!({"source": {"builtin": "default-merge"}})), "spec.source"),
        (own(json!({"source": {"oci": "registry.example/a:1"}})), "spec.source"),
        (own(json!({"limits": {"timeout": "1m"}})), "spec.limits"),
        (own(json!({"grants": {"write": [{"kind": "Pod"}]}})), "spec.grants.write"),
        (own(json!({"grants": {"read": [{"kind": "Secret"}]}})), "may be read"),
        (own(json!({"grants": {"http": ["web.other.svc:80"]}})), "every address"),
        (url("http://web.other.svc/"), "every address"),
        (url("http://web.shop.svc.other.example/"), "every address"),
        (url("http://web.shop.svc:80@other.example/"), "every address"),
        (url("http://other.example/web.shop.svc"), "every address"),
        (probe(json!({"prometheus": {"url": "http://vm.monitoring.svc", "query": "up"}})), "every address"),
        (probe(json!({"tcp": {"address": "db.other.svc:1"}})), "every address"),
        (probe(json!({"certificate": {"address": "other.example:443"}})), "every address"),
        (probe(json!({"tcp": ["other.example:1"]})), "team-shop-checks"),
        (probe(json!({"http": {"url": "http://web.shop.svc/", "secret": "root"}})), "only the Secret"),
        (
            probe(json!({"prometheus": {"url": "http://web.shop.svc/", "query": "up", "secret": "root"}})),
            "only the Secret",
        ),
        (own(json!({"grants": {"secrets": ["root"]}})), "only the Secret"),
        (objects("v1", "Secret"), "may be read"),
        (objects("v1", "Node"), "may be read"),
    ] {
        assert_contains(&dry_run(&refused).stderr, cause);
    }

    world.api.apply(&plugin("team-shop-rules", json!({"selector": {"services": ["not-the-teams"]}})));
    for verb in ["apply", "delete"] {
        assert_contains(&as_team(world, verb, &plugin("team-shop-rules", json!({}))).stderr, "spec.selector");
    }
    let listed = world.kubectl(&["get", "shturvalplugins", "--as=ada", "--as-group=team-shop"], "");
    assert_contains(&listed.stderr, "forbidden");
    world
        .kubectl(
            &["create", "role", "reader", "-n=shop", "--verb=get", "--resource=secrets", "--resource-name=own"],
            "",
        )
        .ok();
    world.kubectl(&["create", "rolebinding", "reader", "-n=shop", "--role=reader", "--user=ada"], "").ok();
    until("a Secret that she may read is allowed", || dry_run(&own(json!({"grants": {"secrets": ["own"]}}))).code == 0);
    as_team(world, "apply", &own(json!({}))).ok();
    as_team(world, "delete", &own(json!({}))).ok();
    let holder =
        |namespace: &str| with_metadata(config_map("team-shop-checks", json!({})), "namespace", namespace.into());
    as_team(world, "apply", &holder("shop")).ok();
    assert_contains(&as_team(world, "apply", &holder("default")).stderr, "forbidden");
    let other = world.api.apply(&with_metadata(holder("shop"), "name", "application".into()));
    assert_contains(&as_team(world, "delete", &other).stderr, "forbidden");
}

#[test]
fn a_component_that_exports_more_than_its_interfaces_is_refused() {
    let (world, service) = (World::shared(), World::shared().installed("swapped", json!({"replicas": 1})));
    world.load("swapped", "statefulset-quorum", json!({"interfaces": ["health"]}));
    world.upload("swapped", &component_bytes("registry-rewrite"));
    let refusal = world.plugin_is("swapped", "InvalidComponent");
    assert_contains(&refusal, "exports hooks, which spec.interfaces does not list; the previous version keeps running");
    assert_eq!(service.pass().ready().revision(), 1);
}
