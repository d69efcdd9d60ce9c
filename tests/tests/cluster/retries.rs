//! The annotation `retry`.

use crate::*;

/// The template of a Secret that an install makes, with another password each time.
const PASSWORD: &str = "{apiVersion: v1, kind: Secret, metadata: {name: db, annotations: {helm.sh/hook: pre-install} },
    stringData: {it: a{{ randAlphaNum 12 }} } }";

#[test]
fn each_new_value_ends_a_back_off_once() {
    let (world, mut random) = (World::shared(), fastrand::Rng::with_seed(2));
    // A release that does not fit its Secret is not tried again for minutes.
    let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(900_000).collect();
    let server = Repository::of([Chart::app("1.0.0").file("noise", noise)]).serve();
    world.add_repository("retried", json!({"url": server.url}));
    let service = world.service("retried", json!({"reponame": "retried"}));
    let attempts = || {
        world.operator_writes().iter().filter(|it| it.starts_with("create /api/v1/namespaces/retried/secrets")).count()
    };
    service.wait("Install", "ErrorInstallService");
    for (token, expected) in [("first", 2), ("second", 3)] {
        service.annotate("retry", token).annotate("unrelated", token);
        until("it has been tried again", || attempts() >= expected);
        service.wait("Install", "ErrorInstallService");
        assert_eq!(attempts(), expected);
    }
}

#[test]
fn a_new_value_ends_a_helm_run_that_hangs() {
    let service = World::shared().installed("retry-hung", json!({}));
    service.set_values(json!({"hooks": {"pre-upgrade": "slow"}}));
    hook_pod(&service, "pre-upgrade");
    service.set_values(json!({"greeting": "new"})).annotate("retry", "now").ready_at(2);
    assert_eq!(service.rendered()["greeting"], "new");

    let service = World::shared().installed("retry-hung-uninstall", json!({"hooks": {"pre-delete": "slow"}}));
    hook_pod(service.delete(), "pre-delete");
    service.set(json!({"extraargs": {"no-hooks": "true"}})).annotate("retry", "now").gone();
}

#[test]
fn a_second_attempt_at_an_install_keeps_the_password_and_replaces_the_broken_job() {
    let values = |image: &str| json!({"objects": [claim("data"), job("migrate", image)], "raw": PASSWORD, "hooks": {"post-install": image}});
    let service = World::shared().service("second-attempt", json!({"customvalues": values("broken")}));
    service.wait("Install", "ErrorInstallService");
    let password = || service.world.api.get("Secret", &service.at("db"))["data"].take();
    let first = password();
    service.set_values(values("fine")).ready();
    assert_eq!(password(), first);
    service.told("ObjectKept", "the password to the data of PersistentVolumeClaim second-attempt/data");
}

#[test]
fn a_second_attempt_at_an_install_keeps_the_password_to_a_claim_that_is_a_hook() {
    let hooks = [chart_hook(claim("data"), "pre-install")];
    let values = |image: &str| json!({"objects": hooks, "raw": PASSWORD, "hooks": {"pre-install": image}});
    let service = World::shared().service("hooked-password", json!({"customvalues": values("slow")}));
    hook_pod(&service, "pre-install");
    let password = || service.world.api.get("Secret", &service.at("db"))["data"].take();
    let first = password();
    finish_hook(service.set_values(values("fine")), "pre-install");
    service.ready().told("ObjectKept", "the password to the data of PersistentVolumeClaim hooked-password/data");
    assert_eq!(password(), first);
}

#[test]
fn every_later_attempt_at_an_install_keeps_the_password_to_a_claim_that_a_hook_has_made() {
    for (name, is_owned) in [("made-unowned", false), ("made-by-hook", true)] {
        let values = |image: &str| {
            let mut setup = chart_hook(job("setup", image), "pre-install");
            setup["metadata"]["annotations"]["helm.sh/hook-weight"] = "1".into();
            json!({"objects": [setup], "raw": PASSWORD})
        };
        let service = World::shared().service(name, json!({"customvalues": values("slow")}));
        let api = &service.world.api;
        hook_pod(&service, "setup");
        match is_owned {
            true => create_owned(claim("data"), name, &api.get("Job", &service.at("setup"))),
            false => api.apply(&with_metadata(claim("data"), "namespace", json!(name))),
        };
        let password = || api.get("Secret", &service.at("db"))["data"].take();
        let first = password();
        finish_hook(service.set_values(values("broken")), "setup");
        service.wait("Install", "ErrorInstallService");
        service.set_values(values("fine")).ready();
        assert_eq!(password(), first, "{name}");
    }
}

#[test]
fn a_second_attempt_at_an_install_keeps_only_what_the_chart_makes_up_and_only_beside_data() {
    for (name, objects) in [("mended-host", vec![claim("data")]), ("without-data", Vec::new())] {
        let values = |host: &str, image: &str| {
            let secret = PASSWORD.replace("stringData: {", &format!("stringData: {{host: {host}, "));
            json!({"objects": objects, "raw": secret, "hooks": {"post-install": image}})
        };
        let service = World::shared().service(name, json!({"customvalues": values("wrong", "broken")}));
        service.wait("Install", "ErrorInstallService");
        let data = || service.world.api.get("Secret", &service.at("db"))["data"].take();
        let first = data();
        service.set_values(values("right", "fine")).ready();
        assert_eq!(data()["host"], base64("right"), "{name}");
        assert_eq!(data()["it"] == first["it"], !objects.is_empty(), "{name}");
    }
}

#[test]
fn a_kept_password_is_the_revisions_own_and_the_rest_of_its_secret_is_as_new() {
    for (name, is_immutable) in [("password-replayed", false), ("password-immutable", true)] {
        let values = |key: &str, image: &str| {
            let secret =
                PASSWORD.replace("stringData: {", &format!("immutable: {is_immutable}, stringData: {{{key}: x, "));
            let secret = secret.replace("pre-install", "'pre-install,pre-rollback'");
            json!({"objects": [claim("data")], "raw": secret, "hooks": {"post-install": image}})
        };
        let service = World::shared().service(name, json!({"customvalues": values("dropped", "broken")}));
        service.wait("Install", "ErrorInstallService");
        let data = || service.world.api.get("Secret", &service.at("db"))["data"].take();
        let expected = json!({"it": data()["it"], "added": base64("x")});
        let revision = service.set_values(values("added", "fine")).ready().revision();
        assert_eq!(data(), expected, "{name}");
        greet(&service, "later").ready_at(revision + 1).annotate("rollback-to", &format!("{revision}/a"));
        service.wait("Install", REJECTED);
        assert_eq!(data(), expected, "{name}");
    }
}

#[test]
fn a_plan_does_not_show_the_copies_of_a_kept_password() {
    let copy = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: script}, data: {it: "login {{ $it }} now"} }"#;
    let secret = PASSWORD.replace("a{{ randAlphaNum 12 }}", "requirepass {{ $it }}");
    let raw = format!("{{{{ $it := randAlpha 16 }}}}\n{secret}\n---\n{copy}");
    let values = json!({"objects": [claim("data")], "raw": raw});
    let service = World::shared().installed("password-planned", values.clone());
    let api = &service.world.api;
    let script = api.get("ConfigMap", &service.at("script"))["data"]["it"].take();
    service.delete().gone();
    api.apply(&with_metadata(claim("left"), "namespace", json!(service.name)));

    let planned = trusting_plan(&service, json!({"customvalues": values})).to_string();
    assert_contains(&planned, "keeps what it has for it");
    assert_contains(&planned, "login *** now");
    assert!(!planned.contains(text(&script)), "{planned}");
    let service = World::shared().installed(&service.name, values);
    assert_eq!(api.get("ConfigMap", &service.at("script"))["data"]["it"], script);
}

#[test]
fn a_plan_does_not_show_a_password_that_an_upgrade_looks_up_in_a_hook_of_the_install() {
    let look_up = r#"{{ $it := lookup "v1" "Secret" .Release.Namespace "db" | dig "data" "it" "" | b64dec }}"#;
    let copy = "{apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: {it: 'a {{ $it }} {{ print `a:` $it | b64enc }}'} }";
    let values = json!({"raw": format!("{look_up}\n{PASSWORD}\n---\n{copy}")});
    let service = World::shared().installed("password-looked-up", values.clone());
    let planned = plan(&service, json!({"customvalues": with(values, json!({"greeting": "new"}))})).to_string();
    assert_contains(&planned, "a *** ***");
}

#[test]
fn what_a_chart_derives_from_a_kept_password_is_derived_again_or_needs_an_approval() {
    let values = |user: &str, more: &str, image: &str| {
        let secret = PASSWORD.replace("a{{ randAlphaNum 12 }}", "'{{ $it }}'");
        let data =
            "sum: '{{ sha256sum $it }}', url: 'db://a:{{ urlquery $it }}@b', basic: '{{ print $user $it | b64enc }}'";
        let copy =
            format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: derived}}, data: {{{data}, {more} }} }}");
        let raw = format!("{{{{ $it := randBytes 16 }}}}{{{{ $user := `{user}:` }}}}\n{secret}\n---\n{copy}");
        json!({"objects": [claim("data")], "raw": raw, "hooks": {"post-install": image}})
    };
    let service = World::shared().service("password-derived", json!({"customvalues": values("a", "", "broken")}));
    service.wait("Install", "ErrorInstallService");
    let derived = || service.world.api.get("ConfigMap", &service.at("derived"))["data"].take();
    let first = derived();
    let planned = trusting_plan(&service, json!({"customvalues": values("root", "", "fine")})).to_string();
    assert_contains(&planned, r#"basic: \"***"#);
    assert!(["sum", "basic"].iter().all(|key| !planned.contains(text(&first[key]))), "{planned}");

    service.set_values(values("a", "token: a{{ randAlpha 9 }}", "fine"));
    service.wait_for_message("Install", "ApprovalRequired", "may have derived /data/token of ConfigMap");
    service.world.cli(&["approve", &service.name], "").ok();
    service.ready();
    assert_eq!(with(derived(), json!({"token": ""})), with(first, json!({"token": ""})));
}

#[test]
fn an_install_that_goes_on_with_an_earlier_hook_still_keeps_the_password() {
    let values = |image: &str| {
        let check = chart_hook(job("check", image), "pre-install");
        json!({"objects": [claim("data"), check], "raw": PASSWORD, "hooks": {"post-install": "broken"}})
    };
    let service = World::shared().service("password-resumed", json!({"customvalues": values("fine")}));
    service.wait("Install", "ErrorInstallService");
    let password = || service.world.api.get("Secret", &service.at("db"))["data"].take();
    let (first, mut mended) = (password(), values("slow"));
    mended["hooks"] = json!({});
    service.set(json!({"extraargs": {"timeout": "1s"}})).set_values(mended);
    service.wait_for_message("Install", "ErrorInstallService", "another attempt waits for it");
    finish_hook(&service, "check");
    service.ready();
    assert_eq!(password(), first);
}

#[test]
fn the_job_of_a_failed_attempt_is_not_replaced_if_a_claim_would_go_with_it() {
    let values = |image: &str| json!({"objects": [job("migrate", image)], "hooks": {"post-install": image}});
    let service = World::shared().service("job-with-claim", json!({"customvalues": values("broken")}));
    service.wait("Install", "ErrorInstallService");
    let api = &service.world.api;
    let data = create_owned(claim("data"), &service.name, &api.get("Job", &service.at("migrate")));
    service.set_values(values("fine")).wait_for_message("Install", "ErrorInstallService", "immutable");
    assert_eq!(api.get(CLAIM, &service.at("data"))["metadata"]["uid"], data["metadata"]["uid"]);
    assert!(api.uid("Job", &service.at("migrate")).is_some());
}
