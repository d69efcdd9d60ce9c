//! What `lookup` has found is told from the chart's own words by rendering the chart again.

use crate::error_secrecy::{LOOKED_UP, complain};
use crate::plan_secrecy::planted;
use crate::*;

/// Fails unless the Secret is there.
const REQUIRED: &str = r#"b64dec (lookup "v1" "Secret" .Release.Namespace "outside").data.word"#;

/// A ConfigMap whose `run` is the result of this pipeline.
fn running(pipeline: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: app}}\ndata:\n  run: {{{{ {pipeline} | quote }}}}\n")
}

/// Has a check quote that `run`, and waits for this verdict from the operator and from `health`.
fn assert_quoted(service: &Handle, name: &str, expected: &str) {
    complain(name, "'said ' + data.run + '.'");
    let expected = format!("said {expected}.");
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", &expected);
    assert_contains(&World::shared().cli(&["health", name], "").stdout, &expected);
}

/// Deploys `login {{ source }} later` while the Secret holds the `word`, and has it quoted after a `rotation`.
fn assert_masked(name: &'static str, source: &str, word: &str, rotation: Option<&str>) {
    let template = running(&format!(r#"print "login " ({source} | default "swordfish") " later""#));
    let ((_server, service), world) = (planted(name, &template, json!({})), World::shared());
    service.secret("outside", json!({"word": word, "mode": "external"}));
    let (metadata, data) = (json!({"namespace": name, "name": "binding"}), json!({"to": "outside", "token": word}));
    world.api.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}));
    world.service(name, json!({"reponame": name})).ready();
    if let Some(word) = rotation {
        service.secret("outside", json!({"word": word, "mode": "external"}));
    }
    assert_quoted(&service, name, "login *** later");
}

#[test]
fn a_password_that_equals_the_charts_default_is_masked_however_the_chart_has_come_by_it() {
    let binding = |key| format!(r#"(dig "data" "{key}" "" (lookup "v1" "ConfigMap" .Release.Namespace "binding"))"#);
    for (name, source, word) in [
        ("found-default", LOOKED_UP.into(), "swordfish"),
        ("found-field", format!(r#"index (splitList ":" ({LOOKED_UP} | default ":")) 1"#), "bob:swordfish:1001"),
        (
            "found-file",
            format!(r#"dig "db" "word" "" (fromYaml ({LOOKED_UP}))"#),
            "---\ndb: {word: swordfish, share: 0.5}\n",
        ),
        (
            "found-bound",
            LOOKED_UP.replace(r#""outside""#, &format!(r#"({} | default "none")"#, binding("to"))),
            "swordfish",
        ),
        ("found-map", binding("token"), "swordfish"),
    ] {
        assert_masked(name, &source, word, None);
    }
}

#[test]
fn a_password_that_equals_the_charts_default_is_masked_after_a_rotation() {
    let mode = LOOKED_UP.replace(r#""word""#, r#""mode""#);
    let by_mode = format!(r#"ternary ({LOOKED_UP}) "" (eq ({mode}) "external")"#);
    assert_masked("found-rotated", LOOKED_UP, "swordfish", Some("Zq7vK2mXw9Lp"));
    assert_masked("found-mode", &by_mode, "swordfish", Some("Zq7vK2mXw9Lp"));
}

#[test]
fn a_password_is_masked_although_the_chart_no_longer_reads_its_secret() {
    let kept = r#"dig "data" "run" "" (lookup "v1" "ConfigMap" .Release.Namespace "app")"#;
    let template = running(&format!(r#"or ({kept}) (print "login " ({LOOKED_UP}) " later")"#));
    let name = "found-once";
    let (_server, service) = planted(name, &format!("# Not swordfish.\n{template}"), json!({}));
    service.secret("outside", json!({"word": "swordfish"}));
    World::shared().service(name, json!({"reponame": name})).ready();
    complain(name, "data.run.split(' ')[1] + ' is weak'");
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", ": *** is weak");
}

#[test]
fn a_password_in_a_long_file_is_masked_whatever_its_signs() {
    for (name, password) in [("found-signs", "abc@123"), ("found-phrase", "let me in")] {
        let source = format!("(fromYaml ({LOOKED_UP} | default \"{{}}\")).password | default \"{password}\"");
        let file = format!("# Whoever edits this file tells the team that is on call.\npassword: {password}\n");
        assert_masked(name, &source, &file, None);
    }
}

#[test]
fn a_check_that_spells_a_former_password_does_not_make_it_public() {
    let name = "found-spelt";
    let template = format!("# Not swordfish.\n{}", running(&format!(r#"print "login " ({LOOKED_UP})"#)));
    let ((_server, service), world) = (planted(name, &template, json!({})), World::shared());
    service.secret("outside", json!({"word": "swordfish"}));
    world.service(name, json!({"reponame": name})).ready();
    service.secret("outside", json!({"word": "Zq7vK2mXw9Lp"}));
    complain(name, "data.run.contains('swordfish') ? data.run : ''");
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "login ***");
    assert_contains(&world.cli(&["health", name], "").stdout, "login ***");
}

#[test]
fn the_words_of_a_releases_own_file_and_of_its_names_stay() {
    let own = r#"{{- $old := dig "data" "password" "" (lookup "v1" "Secret" .Release.Namespace "own") }}
apiVersion: v1
kind: Secret
metadata: {name: own}
data: {password: {{ $old | default (randAlphaNum 16 | b64enc) }}, file: {{ b64enc "server:\n  listen: http\n" }} }
---
"#;
    let name = "found-users";
    let pipeline = format!(r#"print "server cannot listen for " ({LOOKED_UP})"#);
    let (_server, service) = planted(name, &format!("# An app.\n{own}{}", running(&pipeline)), json!({}));
    service.secret("outside", json!({"word": "appuser"}));
    World::shared().service(name, json!({"reponame": name})).ready();
    assert_quoted(&service, name, "server cannot listen for ***");
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "ConfigMap found-users/app is");
}

#[test]
fn a_chart_that_fails_without_its_secret_has_no_word_of_its_objects_quoted() {
    let chart = Chart::new("app", "1.0.0")
        .file("templates/all.yaml", running(&format!(r#"printf "login %s later" ({REQUIRED})"#)))
        .file("example.sh", "login swordfish later\n");
    let (name, world) = ("found-needy", World::shared());
    let _server = publish(name, [chart]);
    world.namespace(name);
    world.handle(name).secret("outside", json!({"word": "swordfish"}));
    assert_quoted(&world.service(name, json!({"reponame": name})), name, "***");
    assert_contains(&world.cli(&["health", name], "").stdout, "Helm cannot render the deployed chart again");
}

#[test]
fn a_password_with_signs_at_its_ends_is_masked_after_a_rotation() {
    for (name, password) in [
        ("found-end", "abc!@#"),
        ("found-both", "P@ssw0rd!"),
        ("found-dashes", "-admin-"),
        ("found-padded", "server=="),
        ("found-only", "!@#$%^&*"),
    ] {
        let source = format!(r#"first (list ({LOOKED_UP}) "{password}")"#);
        assert_masked(name, &source, password, Some("Zq7vK2mXw9Lp"));
    }
}

#[test]
fn a_default_is_masked_under_a_key_that_ends_like_a_user_and_in_a_releases_own_file() {
    let own = r#"{{- $old := (lookup "v1" "Secret" .Release.Namespace "own").data }}
{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {PASSWORD_APP_USER: badger, conf: "port 1\nrequirepass ferret"} }
---
"#;
    let name = "found-own";
    let (_server, service) = planted(name, &(own.to_owned() + &running(r#""login badger or ferret""#)), json!({}));
    World::shared().service(name, json!({"reponame": name})).ready();
    assert_quoted(&service, name, "login *** or ***");
}

#[test]
fn a_template_that_refuses_a_weak_password_does_not_name_it() {
    let spelt = r#""the password ferret is known""#;
    let quoted = r#"(printf "the password %s is known" $found)"#;
    for (name, password, condition, message) in [
        ("found-refused", "ferret", r#"eq $found "ferret""#, spelt),
        ("found-among", "ferret", r#"or (eq $found "ferret") (eq $found "badger")"#, spelt),
        ("found-cased", "Ferret", r#"eq (lower $found) "ferret""#, spelt),
        ("found-short", "dig", "$found", quoted),
        ("found-bare", "!@#$%^&*", "$found", quoted),
    ] {
        let guard =
            format!("{{{{ $found := {LOOKED_UP} }}}}{{{{ if {condition} }}}}{{{{ fail {message} }}}}{{{{ end }}}}");
        let (_server, service) = planted(name, &guard, json!({}));
        service.secret("outside", json!({"word": password}));
        World::shared().service(name, json!({"reponame": name}));
        service.wait_for_message("Install", "ErrorInstallService", "the password *** is known");
    }
}

#[test]
fn a_template_that_fails_for_what_it_has_found_keeps_its_advice() {
    let template = r#"
{{- define "advice" }}cannot leave standalone: set {{ .key }} to true{{ end }}
{{- $mode := "cluster" }}
{{- if and (FOUND) (ne (toString .Values.migrate) "true") (not (eq $mode "standalone")) }}
{{- fail (include "advice" (dict "key" "auth.migrate")) }}
{{- end }}"#;
    let name = "found-advice";
    let (_server, service) = planted(name, &template.replace("FOUND", LOOKED_UP), json!({}));
    service.secret("outside", json!({"word": "Zq7vK2mXw9Lp"}));
    World::shared().service(name, json!({"reponame": name}));
    service.wait_for_message("Install", "ErrorInstallService", "cannot leave standalone: set auth.migrate to true");
}

#[test]
fn the_error_of_a_template_keeps_the_values_the_places_and_helms_words() {
    let mut errors = Vec::new();
    let cases = [
        (
            "found-value",
            "Zq7vK2",
            r#"{{ if $found }}{{ fail (print "add " .Values.entry) }}{{ end }}"#,
            "add smtp-login",
        ),
        ("found-key", "admin", r#"{{ if $found }}{{ fail "no key admin-pin" }}{{ end }}"#, "no key admin-pin"),
        ("found-as-key", "print", r#"{{ if $found }}{{ fail (print "no key " $found) }}{{ end }}"#, "no key ***"),
        ("found-arity", "Zq7vK2", "{{ if $found }}{{ b64dec 1 2 }}{{ end }}", "wrong number of args for b64dec: want"),
        ("found-empty", "!@#$%^&*", r#"{{ fail (printf "%q is weak" $found) }}"#, r#""***" is weak"#),
    ];
    for (name, password, guard, expected) in cases {
        let (server, service) = planted(name, &format!("{{{{ $found := {LOOKED_UP} }}}}{guard}"), json!({}));
        service.secret("outside", json!({"word": password}));
        World::shared().service(name, json!({"reponame": name, "customvalues": {"entry": "smtp-login"}}));
        errors.push((server, service, expected));
    }
    for (_server, service, expected) in errors {
        service.wait_for_message("Install", "ErrorInstallService", expected);
    }
}

#[test]
fn a_plan_says_so_if_it_quotes_the_error_of_a_rendering_without_secrets() {
    let name = "found-length";
    let template = format!(r#"{{{{ fail (printf "got %d bytes" (len ({LOOKED_UP} | default "none"))) }}}}"#);
    let (_server, service) = planted(name, &template, json!({}));
    service.secret("outside", json!({"word": "Zq7vK2mXw9Lp"}));
    let plan = plan(&service, json!({"reponame": name})).to_string();
    assert_contains(&plan, "rendered without secrets and `lookup`: execution error");
    assert_contains(&plan, "got 4 bytes");
}

#[test]
fn the_proxy_for_lookup_only_reads_and_only_for_helm() {
    let script = r#"
if grep -qs '"current-context":"proxy"' "$KUBECONFIG"; then
  secret=/api/v1/namespaces/web/secrets/outside
  { kubectl get --raw $secret --token=guessed; kubectl delete --raw $secret; } </dev/null >"$0.new" 2>&1
  mv "$0.new" "$0.log"
fi
PATH=${PATH#*:} exec helm "$@""#;
    let (world, helm) = world_with_helm(script, &[]);
    let template = running(&format!(r#"print "login " ({LOOKED_UP})"#));
    let server = Repository::of([Chart::new("app", "1.0.0").file("templates/all.yaml", template)]).serve();
    world.add_repository("web", json!({"url": server.url}));
    world.namespace("web");
    world.handle("web").secret("outside", json!({"word": "Zq7vK2mXw9Lp"}));
    let check = json!({"apiVersion": "v1", "kind": "ConfigMap", "current": "false", "message": "data.run"});
    world.plugin("web", cel(json!([check])));
    world.service("web", json!({"reponame": "web"}));
    let answers = eventually("Helm has run behind the proxy", || std::fs::read_to_string(format!("{helm}.log")));
    assert_contains(&answers, "You must be logged in");
    assert_contains(&answers, "MethodNotAllowed");
}
