//! A password that is spelt like a name or like a word of the chart is masked, and the name stays readable.

use crate::error_secrecy::{LOOKED_UP, complain};
use crate::plan_secrecy::planted;
use crate::*;

#[test]
fn a_weak_password_is_masked_although_it_looks_like_any_other_word() {
    let template = r#"
{{/* Do not keep swordfish, or my-secret-phrase. */}}
{{- $found := b64dec (dig "data" "word" "" (SOURCE)) }}
{{- if and $found .Values.refused }}{{ fail (print (upper $found) " is no secret for operator") }}{{ end }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {run: "log in with {{ $found }} as operator"} }
"#;
    let at_home = r#"lookup "v1" "Secret" .Release.Namespace "outside""#;
    let anywhere = r#"$all := (lookup "v1" "Secret" "" "").items }}{{ $one := dict }}{{ range $all }}
        {{- if eq .metadata.name "strayed" }}{{ $one = . }}{{ end }}{{ end }}{{ $found"#;
    let everywhere = template.replace("SOURCE", "$one").replacen("$found", anywhere, 1);
    let world = World::shared();
    for (name, template, place, password) in [
        ("weak-word", template.replace("SOURCE", at_home), "weak-word/outside", "swordfish"),
        ("weak-phrase", template.replace("SOURCE", at_home), "weak-phrase/outside", "my-secret-phrase"),
        ("weak-status", template.replace("SOURCE", at_home), "weak-status/outside", "pending"),
        ("weak-short", template.replace("SOURCE", at_home), "weak-short/outside", "letmein"),
        ("weak-far", template.replace("SOURCE", r#"lookup "v1" "Secret" "vaults" "a""#), "vaults/a", "swordfish"),
        ("weak-stray", everywhere, "unheard-of/strayed", "swordfish"),
    ] {
        let ((_server, service), (namespace, secret)) =
            (planted(name, &template, json!({})), place.split_once('/').unwrap());
        world.namespace(namespace);
        let (metadata, data) =
            (json!({"namespace": namespace, "name": secret}), json!({"word": password, "user": "operator"}));
        world.api.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
        let message = "data.run.split(' ')[3] + ' is no secret for operator'";
        complain(name, message);
        let complaint = ": *** is no secret for operator";
        world.service(name, json!({"reponame": name})).wait_for_message("Healthy", "ErrorServiceNotHealthy", complaint);
        service.set_values(json!({"refused": true})).wait_for_message("Install", "ErrorUpdateService", complaint);
    }
}

#[test]
fn a_weak_password_stays_masked_when_its_secret_is_gone_and_a_neighbours_secret_garbles_nothing() {
    let template = r#"
{{/* Do not keep swordfish, changeme, marlin or halibut. */}}
{{- $none := dict "one" "" "two" "" "three" "" "four" "" "password" "" }}
{{- $found := (lookup "v1" "Secret" .Release.Namespace "outside").data | default $none }}
{{- $other := (lookup "v1" "Secret" .Release.Namespace (print "sha" "red")).data | default $none }}
apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data:
  DB_PASS: {{ b64dec $found.one }}
  run: use {{ b64dec $found.two }} or {{ b64dec $other.password }} or --db-password={{ b64dec $found.three }}
  mirror: quay with --root-password={{ b64dec $found.four }}
"#;
    let (name, world) = ("weak-gone", World::shared());
    let (_server, service) = planted(name, template, json!({}));
    service.secret("outside", json!({"one": "swordfish", "two": "changeme", "three": "marlin", "four": "gone"}));
    service.secret("shared", json!({"password": "halibut"}));
    service.secret("neighbour", json!({"source": "quay"}));
    world.service(name, json!({"reponame": name})).ready();
    world.api.delete("Secret", &service.at("outside"));
    let message = "data.DB_PASS + ' cannot ' + data.run + ' at ' + data.mirror";
    complain(name, message);
    service.wait_for_message(
        "Healthy",
        "ErrorServiceNotHealthy",
        ": *** cannot use *** or *** or --db-password=*** at quay with --root-password=*** (plugin weak-gone)",
    );
}

#[test]
fn a_chart_that_looks_up_no_secret_loses_no_word_to_one() {
    let template = r#"{{ $count := len (lookup "v1" "Namespace" "" "").items }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {tag: nightly} }"#;
    let (name, world) = ("told-census", World::shared());
    let (_server, service) = planted(name, template, json!({}));
    service.secret("neighbour", json!({"track": "nightly"}));
    let message = "data.tag + ' is not pinned'";
    complain(name, message);
    world.service(name, json!({"reponame": name}));
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "nightly is not pinned");
}

#[test]
fn a_verdict_has_no_short_password_of_the_releases_own_secret() {
    let (name, world) = ("weak-own", World::shared());
    let template = "{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {pass: hunter2, user: root, mode: cannot, env: with} }\n---\n\
        {apiVersion: v1, kind: ConfigMap, metadata: {name: app} }";
    let (_server, service) = planted(name, template, json!({}));
    let message = "'root cannot log in with hunter2'";
    complain(name, message);
    world.service(name, json!({"reponame": name}));
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "root cannot log in with ***");
    assert_contains(&world.cli(&["health", name], "").stdout, "root cannot log in with ***");
}

#[test]
fn a_secret_that_is_part_of_a_public_word_garbles_no_name() {
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: postgresql}, data: {a/b: ''} }";
    let (_server, service) = planted("told-user", template, json!({"postgresql": {"user": "postgres"}}));
    let sources = json!([{"kind": "Secret", "name": "db"}]);
    World::shared().service("told-user", json!({"reponame": "told-user", "valuesFrom": sources}));
    service.wait_for_message("Install", "ErrorInstallService", r#"ConfigMap "postgresql" is invalid"#);
}

#[test]
fn a_password_that_is_a_name_too_is_masked_and_the_name_stays() {
    let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME}, data: {run: 'log in with WORD now'} }";
    let pod = "\n---\n{apiVersion: v1, kind: PodTemplate, metadata: {name: db}, \
        template: {spec: {containers: [{name: db, image: 'postgres:17'}]} } }";
    let own = "\n---\n{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {pw: postgres} }";
    let looked_up = format!("{{{{ {LOOKED_UP} }}}}");
    for (name, object_name, word, rest, sources) in [
        ("named-longer", "postgresql", &*looked_up, "", json!([])),
        ("named-same", "postgres", &looked_up, "", json!([])),
        ("named-own", "postgres", "postgres", own, json!([])),
        ("named-value", "postgres", "{{ .Values.pw }}", "", json!([password_from("db", "pw")])),
        ("named-image", "postgres", "{{ .Values.pw }}", pod, json!([password_from("db", "pw")])),
    ] {
        let values = if rest == pod { json!({}) } else { json!({"user": "postgres"}) };
        let template = object.replace("NAME", object_name).replace("WORD", word) + rest;
        let ((_server, service), world) = (planted(name, &template, json!({})), World::shared());
        service.secret("outside", json!({"word": "postgres"}));
        service.secret("db", json!({"password": "postgres"}));
        complain(name, "'container ' + metadata.name + ' has failed: ' + data.run");
        world.service(name, json!({"reponame": name, "valuesFrom": sources, "customvalues": values}));
        let complaint = format!("container {object_name} has failed: log in with *** now");
        let verdict = format!("ConfigMap {name}/{object_name} is Progressing: {complaint}");
        service.wait_for_message("Healthy", "ErrorServiceNotHealthy", &verdict);
        assert_eq!(service.status()["unhealthyObjects"][0]["name"], object_name);
        let printed = world.cli(&["health", name], "").stdout;
        assert_contains(&printed, &complaint);
        assert_contains(&printed, &format!("ConfigMap {name}/{object_name}"));
    }
}

#[test]
fn a_word_of_the_chart_is_masked_wherever_lookup_has_found_it_and_whatever_has_become_of_its_secret() {
    let template = r#"
{{/* Do not keep swordfish. */}}
{{- $found := b64dec (dig "data" "word" "" (lookup "v1" "Secret" (print "unsp" "elt") .Release.Name)) }}
{{- if and $found .Values.refused }}{{ fail (print "the secret " $found " does not suffice") }}{{ end }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {run: "mysql -p{{ $found }} --user operator"} }
"#;
    let (name, world) = ("weak-rotated", World::shared());
    let (_server, service) = planted(name, template, json!({}));
    world.namespace("unspelt");
    world.handle("unspelt").secret(name, json!({"word": "swordfish"}));
    world.service(name, json!({"reponame": name})).ready();
    service.set_values(json!({"refused": true}));
    service.wait_for_message("Install", "ErrorUpdateService", ": the secret *** does not suffice");
    world.handle("unspelt").secret(name, json!({"word": "Zq7vK2mXw9Lp"}));
    service.set_values(json!({"refused": null}));
    complain(name, "data.run.split(' ')[1].substring(2) + ' is refused in ' + data.run");
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "*** is refused in mysql *** --user operator");
}

#[test]
fn the_refusal_of_an_install_names_an_object_that_is_spelt_like_the_password() {
    let template = "{apiVersion: v1, kind: PodTemplate, metadata: {name: postgres, labels: {a: '{{ .Values.password }}!'} }, \
        template: {spec: {containers: [{name: db, image: 'patroni:16'}]} } }";
    let (_server, service) = planted("named-first", template, json!({}));
    service.secret("db", json!({"password": "postgres"}));
    World::shared()
        .service("named-first", json!({"reponame": "named-first", "valuesFrom": [password_from("db", "password")]}));
    let refusal = r#"PodTemplate "postgres" is invalid: metadata.labels: Invalid value: "***"#;
    service.wait_for_message("Install", "ErrorInstallService", refusal);
}

#[test]
fn a_line_that_the_chart_spells_elsewhere_makes_no_password_public() {
    let object = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: app}}\ndata:\n  run: login with {{{{ {LOOKED_UP} }}}}\n"
    );
    let chart =
        Chart::new("app", "1.0.0").file("templates/all.yaml", object).file("example.sh", "login with changeme\n");
    let (name, world) = ("weak-spelt", World::shared());
    let _server = publish(name, [chart]);
    world.namespace(name);
    world.handle(name).secret("outside", json!({"word": "changeme"}));
    complain(name, "data.run");
    world.service(name, json!({"reponame": name})).wait_for_message(
        "Healthy",
        "ErrorServiceNotHealthy",
        "login with ***",
    );
}

#[test]
fn a_weak_password_is_masked_although_it_is_the_charts_default() {
    let template = r#"{{ $found := SOURCE }}
apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data:
  DB_PASS: {{ $found | default "swordfish" }}
  run: use {{ $found | default "changeme" }} or --password={{ $found | default "marlin" }}
"#;
    let (name, world) = ("weak-default", World::shared());
    let _planted = planted(name, &template.replace("SOURCE", LOOKED_UP), json!({}));
    complain(name, "data.DB_PASS + ' cannot ' + data.run");
    let service = world.service(name, json!({"reponame": name}));
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", ": *** cannot use *** or --password=***");
}
