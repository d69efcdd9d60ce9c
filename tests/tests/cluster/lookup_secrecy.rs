//! What `lookup` has found is told from the chart's own words by a rendering in which it finds stand-ins.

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

#[test]
fn a_password_that_equals_the_charts_default_is_masked_even_after_a_rotation() {
    let in_file = format!(r#"dig "db" "word" "" (fromYaml ({LOOKED_UP}))"#);
    let in_config_map = r#"dig "data" "word" "" (lookup "v1" "ConfigMap" .Release.Namespace "outside")"#;
    for (name, source, word, rotated) in [
        ("found-default", LOOKED_UP, "swordfish", "Zq7vK2mXw9Lp"),
        ("found-file", &in_file, "db:\n  word: swordfish\n", "db:\n  word: Zq7vK2mXw9Lp\n"),
        ("found-map", in_config_map, "", ""),
    ] {
        let template = running(&format!(r#"print "login " ({source} | default "swordfish") " later""#));
        let ((_server, service), world) = (planted(name, &template, json!({})), World::shared());
        service.secret("outside", json!({"word": word}));
        let (metadata, data) = (json!({"namespace": name, "name": "outside"}), json!({"word": "swordfish"}));
        world.api.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}));
        world.service(name, json!({"reponame": name})).ready();
        service.secret("outside", json!({"word": rotated}));
        assert_quoted(&service, name, "login *** later");
    }
}

#[test]
fn a_password_is_masked_although_the_chart_takes_its_default_for_a_stand_in() {
    let pipeline = format!(r#"print "login " (regexFind "^[a-z]+$" ({LOOKED_UP}) | default "swordfish") " later""#);
    let name = "found-picky";
    let (_server, service) = planted(name, &running(&pipeline), json!({}));
    service.secret("outside", json!({"word": "swordfish"}));
    World::shared().service(name, json!({"reponame": name}));
    assert_quoted(&service, name, "login *** later");
}

#[test]
fn a_chart_that_needs_its_secret_keeps_its_words_and_loses_the_password_of_its_example() {
    let chart = Chart::new("app", "1.0.0")
        .file("templates/all.yaml", running(&format!(r#"printf "login %s later" ({REQUIRED})"#)))
        .file("example.sh", "login swordfish later\n");
    let (name, world) = ("found-needy", World::shared());
    let _server = publish(name, [chart]);
    world.namespace(name);
    let service = world.handle(name);
    service.secret("outside", json!({"word": "swordfish"}));
    world.service(name, json!({"reponame": name}));
    assert_quoted(&service, name, "login *** later");

    world.api.delete("Secret", &service.at("outside"));
    let printed = world.cli(&["health", name], "").stdout;
    assert_contains(&printed, "Helm cannot render it with stand-ins");
    assert!(!printed.contains("swordfish"), "{printed}");
}

#[test]
fn a_chart_that_signs_with_a_key_that_it_looks_up_keeps_its_words() {
    let authority = r#"{{- $old := (lookup "v1" "Secret" .Release.Namespace "authority").data }}
{{- $ca := genCA "authority" 1 }}
{{- if $old }}{{ $ca = buildCustomCert $old.crt $old.key }}{{ end }}
{apiVersion: v1, kind: Secret, metadata: {name: authority}, data: {crt: {{ b64enc $ca.Cert }}, key: {{ b64enc $ca.Key }} } }
---
"#;
    let name = "found-authority";
    let (_server, service) = planted(name, &(authority.to_owned() + &running(r#""login later""#)), json!({}));
    World::shared().service(name, json!({"reponame": name})).ready();
    assert_quoted(&service, name, "login later");
}
