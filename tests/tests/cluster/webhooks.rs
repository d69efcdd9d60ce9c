use crate::*;

fn register(world: &World, url: &str, authority: &Authority) {
    let hook = |verb: &str, kind: &str| {
        let version = if kind == "shturvalplugin" { "v1alpha1" } else { "v1beta2" };
        json!({
            "name": format!("{kind}.example.test"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("{url}/{verb}-ops-shturval-tech-{version}-{kind}"), "caBundle": base64(authority.pem())},
            "rules": [{"apiGroups": ["ops.shturval.tech"], "apiVersions": [version], "operations": ["CREATE", "UPDATE"], "resources": [format!("{kind}{}", if kind.ends_with('h') { "es" } else { "s" })]}],
        })
    };
    for (kind, verb) in [("MutatingWebhookConfiguration", "mutate"), ("ValidatingWebhookConfiguration", "validate")] {
        let hooks = ["shturvalserviceconfig", "shturvalservicepatch", "shturvalrepoconfig", "shturvalplugin"]
            .map(|resource| hook(verb, resource));
        world.api.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "ours"}, "webhooks": hooks}));
    }
}

#[test]
fn the_webhooks_wait_for_a_certificate_follow_it_and_judge_objects() {
    let (plane, port) = (ControlPlane::start(), free_port());
    let flags = [
        format!("--webhook-bind-address=127.0.0.1:{port}"),
        format!("--webhook-cert-path={}/tls", plane.workspace.path.display()),
    ];
    let (world, url) =
        (World::on(plane, &[&flags[0], &flags[1], "ENABLE_WEBHOOKS=true"]), format!("https://127.0.0.1:{port}"));
    let installed = world.installed("installed", json!({}));
    let invalid = world.service("invalid", json!({"version": "one"}));

    let object = json!({"apiVersion": "ops.shturval.tech/v1beta1", "kind": "ShturvalServiceConfig", "spec": {"unknown": [null, 9_007_199_254_740_993_u64]}, "status": {"ready": true}});
    let convert = |authority: &Authority, object: &Value, version: &str| {
        let request =
            json!({"uid": "1", "desiredAPIVersion": format!("ops.shturval.tech/{version}"), "objects": [object]});
        let review = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request});
        client(Some(authority))
            .post(format!("{url}/convert"))
            .json(&review)
            .send()
            .map(|reply| reply.json::<Value>().unwrap()["response"]["convertedObjects"][0].take())
    };
    let authorities = [Authority::default(), Authority::default()];
    for authority in &authorities {
        assert!(convert(authority, &object, "v1beta2").is_err());
        let (certificate, key) = authority.issue();
        world.workspace.write("tls/tls.crt", certificate);
        world.workspace.write("tls/tls.key", key);
        let converted = convert(authority, &object, "v1beta2").unwrap();
        assert_eq!(converted["apiVersion"], "ops.shturval.tech/v1beta2");
        assert_eq!(convert(authority, &converted, "v1beta1").unwrap(), object);
    }

    register(&world, &url, &authorities[1]);
    let try_out =
        |object: &Value| world.kubectl(&["apply", "--dry-run=server", "-o=json", "-f=-"], &object.to_string());
    let service = World::service_manifest;
    let renamed = |name: &str| {
        with_metadata(
            service("installed", json!({"customvalues": {}})),
            "annotations",
            json!({"ops.shturval.tech/release-name": name}),
        )
    };
    until("the webhooks are called", || try_out(&service("a", json!({"version": "one"}))).code != 0);
    for (object, message) in [
        (service("a", json!({"dependency": ["a"]})), "spec.dependency: a service cannot depend on itself"),
        (service(&"a".repeat(54), json!({})), "53"),
        (
            service("installed", json!({"namespace": "elsewhere"})),
            "spec.namespace: the release is in namespace installed",
        ),
        (renamed("other"), "the release is called installed and cannot become other"),
        (renamed("Other"), "a release name has at most 53"),
        (resource("ShturvalRepoConfig", "a", json!({"url": "ftp://example.test"})), "spec.url: must start with"),
        (
            resource("ShturvalPlugin", "a", json!({"source": {"builtin": "perl"}, "selector": {}})),
            "there is no built-in \"perl\"",
        ),
        (
            resource("ShturvalPlugin", "a", json!({"source": {"url": "https://example.test/a"}, "selector": {}})),
            "needs sha256",
        ),
    ] {
        let refused = try_out(&object);
        assert!(refused.code != 0 && refused.stderr.contains(message), "{message}: {refused:?}");
    }
    let early = try_out(&service("a", json!({"serviceclass": "net", "reponame": "later", "dependency": ["b"]})));
    assert_contains(&early.stderr, "Warning: spec.reponame: there is no ShturvalRepoConfig later yet");
    assert_eq!(early.json()["metadata"]["labels"]["shturval.tech/class"], "net");

    assert_contains(&try_out(&service("a", json!({"customvalues": {"b": null}}))).stderr, "so b counts");

    // Without a release a service may move, and an invalid one must still be able to go.
    try_out(&service("invalid", json!({"namespace": "elsewhere"}))).ok();
    invalid.delete().gone();
    installed.delete().gone();
}
