//! `render`, with a repository and no cluster.

use crate::*;

#[test]
fn a_service_is_rendered_with_its_patches_plugins_and_sources_and_no_secret() {
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a.b.c}}";
    let server = Repository::of([Chart::app("1.0.0").file("crds/a.yaml", crd)]).serve();
    let raw = "{kind: Secret, apiVersion: v1, metadata: {name: '{{ .Capabilities.KubeVersion.Minor }}'}, data: {a: {{ b64enc .Values.word }}}}";
    let from = json!([{"kind": "Secret", "name": "db", "valuesKey": "password", "targetPath": "word"}]);
    let mut service = World::service_manifest(
        "web",
        json!({"customvalues": {"raw": raw, "hooks": {"pre-install": "job"}}, "valuesFrom": from}),
    );
    service["metadata"]["annotations"] = json!({"ops.shturval.tech/release-name": "shop"});
    let images = json!({"source": {"builtin": "patch"}, "selector": {}, "settings": {"images": [{"name": "app", "newTag": "2"}]}});
    let files = [
        resource("ShturvalRepoConfig", "charts", json!({"url": server.url})),
        service,
        resource(
            "ShturvalServicePatch",
            "more",
            json!({"shturvalServiceConfigName": "web", "customvalues": {"replicas": 3}}),
        ),
        resource("ShturvalPlugin", "mirror", images),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": "hunter2"}}),
    ];
    let render = |files: &[Value], flag: &str| {
        let list = json!({"kind": "List", "items": files}).to_string();
        run(cli(&["render", "web", "-f=-", "--kube-version=1.30", flag]).env("KUBECONFIG", "/nowhere"), list)
    };
    insta::assert_snapshot!(render(&files, "-o=text").ok());
    let all = render(&files, "--all").ok();
    assert!(all.contains("kind: CustomResourceDefinition") && all.contains("kind: Job"), "{all}");
    assert_contains(&render(&files[..4], "--all").stderr, "Secret web/db does not exist");
    assert_contains(&render(&files[1..], "--all").stderr, "the files have no ShturvalRepoConfig charts");
}
