//! `plan` gives no password to the plugins and repositories that its files bring.

use crate::plan_secrecy::plan_of;
use crate::*;

#[test]
fn the_code_in_the_files_is_given_no_secret_unless_they_are_trusted() {
    let password = "correct-horse";
    let service = with_password(World::shared(), "distrusted", password);
    let shout = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: loud}, data: {
        a: {{ .Values.word | upper | replace "-" "_" | quote }},
        b: {{ dig "data" "password" "" (lookup "v1" "Secret" .Release.Namespace "db") | b64dec | upper | replace "-" "_" | quote }} } }"#;
    let server = Repository::of([Chart::app("1.0.1").file("templates/loud.yaml", shout)]).serve();
    let manifest =
        |spec| World::service_manifest(&service.name, with(json!({"valuesFrom": [password_from("db", "word")]}), spec));
    let rules =
        json!({"rules": [{"refuse": "to.values.word.startsWith('correct')", "message": "it is CORRECT_HORSE"}]});
    let gate = json!({"source": {"builtin": "gate"}, "selector": {"services": ["distrusted"]}, "settings": rules});
    for files in [
        vec![
            resource(REPO, "strangers", json!({"url": server.url})),
            manifest(json!({"reponame": "strangers", "version": "1.0.1"})),
        ],
        vec![manifest(json!({"customvalues": {"raw": shout}}))],
        vec![resource("ShturvalPlugin", "distrusted", gate), manifest(json!({"customvalues": {"greeting": "hello"}}))],
    ] {
        let [trusting, printed] = [&["-o=json", "--trust-files"][..], &["-o=json"]].map(|flags| plan_of(&files, flags));
        let is_gate = files[0]["kind"] == "ShturvalPlugin";
        assert_eq!(trusting.contains("CORRECT_HORSE"), is_gate, "{trusting}");
        assert!(is_gate || printed.contains("without secrets") && !trusting.contains("without secrets"), "{printed}");
        assert!(!printed.contains("HORSE") && !printed.contains(password), "{printed}");
    }
}

#[test]
fn a_secret_goes_only_to_an_address_that_the_cluster_already_sends_it_to() {
    let (world, service) = (World::shared(), World::shared().installed("paired", json!({})));
    service.secret("login", json!({"username": "me", "password": "hunter22"}));
    let [known, new] = [(); 2].map(|()| Server::start(|_| Reply::ok("")));
    let probe = |server: &Server, path: &str| {
        probes(json!([{"name": "a", "http": {"url": format!("{}/{path}", server.url), "secret": "login"}}]))
    };
    world.plugin("paired", probe(&known, "old"));
    service.check_is("a", "Healthy");
    let plugin = |spec| resource("ShturvalPlugin", "paired", with(json!({"selector": {"services": ["paired"]}}), spec));
    let has_login = |server: &Server, path| {
        server.requests().iter().any(|it| it.path.contains(path) && it.headers.contains_key("authorization"))
    };

    plan_of(&[plugin(probe(&known, "edited"))], &[]);
    assert!(has_login(&known, "edited"));
    let login = json!({"namespace": "paired", "name": "login"});
    let repo = resource(REPO, "paired", json!({"url": format!("{}/repo", new.url), "secretRef": login}));
    for (files, path) in [
        (vec![plugin(probe(&new, "probe"))], "probe"),
        (
            vec![with_metadata(
                plugin(
                    json!({"source": {"url": format!("{}/code", new.url), "sha256": "0".repeat(64), "secretRef": login}}),
                ),
                "name",
                "fetched".into(),
            )],
            "code",
        ),
        (vec![repo, World::service_manifest("paired", json!({"reponame": "paired", "version": "2.0.0"}))], "repo"),
    ] {
        assert_contains(&plan_of(&files, &[]), "--trust-files");
        assert!(!has_login(&new, path), "{path}");
        plan_of(&files, &["--trust-files"]);
        assert!(has_login(&new, path), "{path}");
    }
}
