//! An error has nothing of what a chart has looked up or made of a secret, and stays readable.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::plan_secrecy::planted;
use crate::*;

#[test]
fn no_error_has_what_lookup_has_found_or_what_a_chart_has_made_of_a_secret() {
    let looked_up = r#"b64dec (dig "data" "phrase" "" (lookup "v1" "Secret" (print "far-" "secret") "db"))"#;
    let template = r#"
{{- $found := SOURCE | replace "o" "0" | swapcase }}
{{- if and (contains "0" $found) .Values.refused }}{{ fail (print $found " of the replication user is too weak") }}{{ end }}
{{- if .Values.typo }}{{ index .Values.typo 7 }}{{ end }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: app, labels: {a: {{ if .Values.invalid }}"{{ $found }}!"{{ else }}b{{ end }} } } }
"#;
    let world = World::shared();
    world.namespace("far-secret");
    world.handle("far-secret").secret("db", json!({"phrase": "wild horse nine", "role": "replication"}));
    for (name, source, sources) in
        [("far-fetched", looked_up, json!([])), ("far-derived", ".Values.word", json!([password_from("db", "word")]))]
    {
        let (_server, service) = planted(name, &template.replace("SOURCE", source), json!({}));
        let spec = |values| json!({"reponame": name, "valuesFrom": sources, "customvalues": values});
        world.service(name, spec(json!({}))).ready();
        let complaint = ": *** of the replication user is too weak";
        for guesses in [json!([]), json!(["WILD", "H0RSE", "NINE", "READ"])] {
            let planned = plan(&service, spec(json!({"refused": true, "guesses": guesses})));
            assert!(text(&planned["message"]).ends_with(complaint), "{planned}");
        }
        service.set_values(json!({"refused": true})).wait_for_message("Install", "ErrorUpdateService", complaint);
        service.set_values(json!({"refused": false, "invalid": true}));
        let refusal = r#"Invalid value: "***": a valid label must be an empty string or consist of alphanumeric"#;
        service.wait_for_message("Install", "ErrorUpdateService", refusal);
        // An error that has nothing to do with secrets keeps every word.
        service.set_values(json!({"invalid": false, "typo": ["a"]}));
        service.wait_for_message("Install", "ErrorUpdateService", "error calling index: index out of range: 7");
    }
}

/// Has the API server refuse the real writes of the ConfigMap with this name, with a `message` in CEL.
fn refuse(name: &str, message: &str) {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"],
        "resources": ["configmaps"], "resourceNames": [name]});
    let validation = json!({"expression": "request.dryRun || has(object.data.edited)", "messageExpression": message});
    let (api, version) = (&World::shared().api, "admissionregistration.k8s.io/v1");
    for (kind, spec) in [
        ("Policy", json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]})),
        ("PolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})),
    ] {
        let kind = format!("ValidatingAdmission{kind}");
        api.apply(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}));
    }
    let probe = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}});
    let mut attempts = 0..;
    until("the policy is in force", || {
        api.try_apply(&with(probe.clone(), json!({"data": {"word": attempts.next().unwrap().to_string()}}))).is_err()
    });
}

const LOOKS_UP: &str = r#"
{{/* Admin 123 */}}
{{- $found := b64dec (dig "data" "word" "" (lookup "v1" "Secret" .Release.Namespace "outside")) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  annotations: {{ .Values.annotations | default dict | toJson }}
data: {word: {{ quote $found }}, {{ .Values.key | default "plain" }}: "", text: {{ .Values.text | default "" | quote }} }
"#;

#[test]
fn a_failed_hook_a_rollback_and_a_repair_quote_nothing_that_was_looked_up() {
    let complaint = "cannot run mysql -p*** here";
    for (name, password) in [("told-hook", "Zq7vK2mXw9Lp"), ("told-back", "Admin@123"), ("told-drift", "wild horse")] {
        let ((_server, service), world) = (planted(name, LOOKS_UP, json!({})), World::shared());
        service.secret("outside", json!({"word": password}));
        world.service(name, json!({"reponame": name})).ready();
        service.set_values(json!({"key": if name == "told-back" { "edited" } else { "other" }})).ready_at(2);
        refuse(name, "'cannot run mysql -p' + object.data.word + ' here'");
        match name {
            "told-hook" => {
                service.set_values(json!({"annotations": {"helm.sh/hook": "post-upgrade"}}));
                service.wait_for_message("Install", "ErrorUpdateService", complaint);
                let history = run(&mut service.helm("history", &["-o=json"]), "").stdout;
                assert!(history.contains(complaint), "{history}");
            }
            "told-back" => {
                service.annotate("rollback-to", "1/told");
                service.wait_for_message("Install", "ErrorRollbackService", complaint);
            }
            _ => {
                world.api.delete("ConfigMap", &service.at(name));
                service.wait_for_message("Sync", "ErrorCheckDrift", complaint);
            }
        }
    }
}

/// A chart whose ConfigMap has the `word` that a library makes, and a setting that only the library spells.
fn with_library(word: &str) -> Chart {
    let helper = r#"{{ define "data" }}{word: {{ WORD | quote }}, probe: readiness}{{ end }}"#;
    let object =
        r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} }, data: {{ include "data" . }} }"#;
    Chart::new("app", "1.0.0")
        .file("templates/all.yaml", object)
        .file("charts/common/Chart.yaml", "{apiVersion: v2, name: common, version: 1.0.0, type: library}")
        .file("charts/common/templates/_data.tpl", helper.replace("WORD", word))
}

const LOOKED_UP: &str = r#"b64dec (dig "data" "word" "" (lookup "v1" "Secret" .Release.Namespace "outside"))"#;

#[test]
fn a_message_loses_what_a_library_has_looked_up_or_made_up_and_keeps_its_other_words() {
    for (name, word, is_adopted, is_published, complaint) in [
        ("told-library", LOOKED_UP, false, true, "*** fails readiness"),
        ("told-random", "randAlphaNum 20", false, true, "*** fails readiness"),
        ("told-derived", "now | toString | sha256sum", false, true, "*** fails readiness"),
        ("told-adopted", LOOKED_UP, true, true, "*** fails readiness"),
        ("told-withdrawn", LOOKED_UP, true, false, "*** fails ***"),
        ("told-plain", r#"print "open" "ly""#, false, true, "openly fails readiness"),
    ] {
        let (world, chart) = (World::shared(), with_library(word));
        let (_server, service) = (publish(name, is_published.then(|| chart.clone())), world.handle(name));
        world.namespace(name);
        service.secret("outside", json!({"word": "Zq7vK2mXw9Lp"}));
        if is_adopted {
            run(&mut service.helm("install", &[&archive(&service, &chart)]), "").ok();
        }
        world.service(name, json!({"reponame": name})).ready();
        refuse(name, "object.data.word + ' fails readiness'");
        world.api.delete("ConfigMap", &service.at(name));
        service.wait_for_message("Sync", "ErrorCheckDrift", &format!("denied request: {complaint}"));
    }
}

#[test]
fn a_report_of_ill_health_has_no_password_that_was_looked_up() {
    let (name, world) = ("told-ill", World::shared());
    let (_server, service) =
        (publish(name, [with_library(&format!(r#"{LOOKED_UP} | print "-p""#))]), world.handle(name));
    world.namespace(name);
    service.secret("outside", json!({"word": "letmein"}));
    let message = "data.probe + ' cannot log in at ' + data.host + ' with ' + data.word.substring(2)";
    let check = json!({"apiVersion": "v1", "kind": "ConfigMap", "current": "false", "message": message});
    world.plugin(name, cel(json!([check])));
    let patch = json!({"patch": "[{op: add, path: /data/host, value: mirror}]", "target": {"kind": "ConfigMap"}});
    let source = json!({"builtin": "patch"});
    world.plugin(
        "told-ill-host",
        json!({"source": source, "selector": {"services": [name]}, "settings": {"patches": [patch]}}),
    );
    world.service(name, json!({"reponame": name}));
    let complaint = "readiness cannot log in at mirror with ***";
    eventually("it is reported", || {
        let status = service.status().to_string();
        if status.contains(complaint) { Ok(()) } else { Err(status) }
    });
    assert_contains(&world.cli(&["health", name], "").stdout, complaint);
}

/// A service that a check reports as ill, in words from its ConfigMap. Plain Helm has installed its chart.
fn adopted_and_ill(name: &'static str, chart: &Chart) -> Handle<'static> {
    let (world, service) = (World::shared(), World::shared().handle(name));
    world.namespace(name);
    service.secret("outside", json!({"word": "Zq7vK2mXw9Lp"}));
    run(&mut service.helm("install", &[&archive(&service, chart)]), "").ok();
    let message = "data.word + ' fails ' + data.probe";
    complain(name, message);
    world.service(name, json!({"reponame": name}))
}

#[test]
fn a_plugin_from_the_files_of_a_plan_sees_nothing_that_was_looked_up() {
    let (name, chart) = ("told-stranger", with_library(LOOKED_UP));
    let _server = publish(name, [chart.clone()]);
    adopted_and_ill(name, &chart).wait("Healthy", "ErrorServiceNotHealthy");
    for (guess, flag, is_right) in [
        ("data.word.startsWith('Z')", "--trust-files", true),
        ("data.word.startsWith('Z')", "-o=text", false),
        ("data.probe.startsWith('r')", "-o=text", true),
    ] {
        let check = json!({"apiVersion": "v1", "kind": "ConfigMap", "current": guess});
        let plugin =
            resource("ShturvalPlugin", name, with(cel(json!([check])), json!({"selector": {"services": [name]}})));
        let printed = World::shared().cli(&["plan", "-f=-", flag], &documents(&[plugin])).stdout;
        assert_eq!(printed.contains("Progressing -> Healthy"), is_right, "{guess}: {printed}");
        assert_eq!(printed.contains("a verdict on those may differ"), flag != "--trust-files", "{printed}");
    }
}

#[test]
fn a_verdict_does_not_wait_for_a_slow_chart_and_gets_its_words_back_once_that_is_there() {
    // The cache would have the archive of another test.
    let (name, chart) = ("told-slowly", with_library(LOOKED_UP).file("README.md", "slow"));
    let (repository, is_open) = (Repository::of([chart.clone()]), Arc::new(AtomicBool::new(false)));
    let gate = is_open.clone();
    let server = Server::start(move |request| {
        until("the download may go on", || !request.path.ends_with(".tgz") || gate.load(Ordering::Relaxed));
        repository.reply(request)
    });
    World::shared().add_repository(name, json!({"url": server.url}));
    let service = adopted_and_ill(name, &chart);
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "*** fails ***");
    is_open.store(true, Ordering::Relaxed);
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "*** fails readiness");
    assert_eq!(server.count(".tgz"), 1);
}

#[test]
fn what_an_edited_copy_of_a_chart_has_looked_up_is_masked() {
    let published = with_library("1");
    let object =
        r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {word: {{ WORD }}, probe: readiness} }"#;
    let _server = publish("told-fork", [published.clone()]);
    let service =
        adopted_and_ill("told-fork", &published.file("templates/all.yaml", object.replace("WORD", LOOKED_UP)));
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "*** fails readiness");
}

#[test]
fn what_an_edited_copy_of_a_subchart_has_looked_up_is_masked() {
    let _server = publish("told-subfork", [with_library("2")]);
    let service = adopted_and_ill("told-subfork", &with_library(LOOKED_UP));
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "*** fails readiness");
}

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
fn a_command_that_lacks_the_chart_gives_no_false_verdict_and_says_why_words_are_masked() {
    let name = "told-offline";
    let _server = publish(name, []);
    adopted_and_ill(name, &with_library("3")).wait("Healthy", "ErrorServiceNotHealthy");
    let (world, why) = (World::shared(), "the deployed chart is not at hand");
    assert_contains(&world.cli(&["health", name], "").stdout, why);
    let check = json!({"apiVersion": "v1", "kind": "ConfigMap", "current": "data.probe == 'readiness'"});
    let plugin = resource("ShturvalPlugin", name, with(cel(json!([check])), json!({"selector": {"services": [name]}})));
    let printed = world.cli(&["plan", "-f=-"], &documents(&[plugin])).stdout;
    assert!(printed.contains(why) && !printed.contains("no verdict does"), "{printed}");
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
fn the_prose_in_a_secret_garbles_no_error() {
    let file = json!({"text": "A zone is not ready.\nYou must find out why it is invalid."});
    let ((_server, service), world) = (planted("told-prose", LOOKS_UP, file), World::shared());
    let sources = json!([{"kind": "Secret", "name": "db"}]);
    world.service(
        "told-prose",
        json!({"reponame": "told-prose", "valuesFrom": sources, "customvalues": {"key": "a/b"}}),
    );
    let complaint = r#"Invalid value: "a/b": a valid config key must consist of alphanumeric characters"#;
    service.wait_for_message("Install", "ErrorInstallService", complaint);
}

/// A check that reports the service's ConfigMaps as ill, with a `message` in CEL.
fn complain(name: &str, message: &str) {
    let check = json!({"apiVersion": "v1", "kind": "ConfigMap", "current": "false", "message": message});
    World::shared().plugin(name, cel(json!([check])));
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
fn a_chart_that_cannot_be_rendered_without_the_cluster_has_no_word_of_its_objects_quoted() {
    let template = r#"{{/* Do not keep swordfish. */}}
{{- $found := b64dec (lookup "v1" "Secret" .Release.Namespace "outside").data.word }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {run: "user-{{ $found }}"} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: script}
data:
  run: |
    echo it is refused
"#;
    let (name, world) = ("weak-needy", World::shared());
    let (_server, service) = planted(name, template, json!({}));
    service.secret("outside", json!({"word": "swordfish"}));
    complain(name, "data.run.substring(5) + ' is refused'");
    let verdict = "ConfigMap weak-needy/app is Progressing: *** is refused";
    world.service(name, json!({"reponame": name})).wait_for_message("Healthy", "ErrorServiceNotHealthy", verdict);
    assert_contains(&world.cli(&["health", name], "").stdout, "Helm cannot render it without the cluster");
}

#[test]
fn a_password_of_a_former_revision_stays_masked() {
    let object = format!(
        "{{{{/* Do not keep swordfish. */}}}}\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: app}}, \
        data: {{word: {{{{ {LOOKED_UP} | quote }}}}, level: {{{{ .Values.level | default 0 | quote }}}} }} }}"
    );
    for (name, password) in [("former-strong", "Zq7vK2mXw9Lp"), ("former-weak", "swordfish")] {
        let ((_server, service), world) = (planted(name, &object, json!({})), World::shared());
        service.secret("outside", json!({"word": password}));
        world.service(name, json!({"reponame": name, "customvalues": {"level": "verbose"}})).ready();
        service.secret("outside", json!({"word": "Kp2Lm9Wv4Tb"}));
        service.set_values(json!({"level": "quiet"})).ready_at(2);
        complain(name, &format!("'a verbose Pod has tried {password}'"));
        service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "a verbose Pod has tried ***");
        assert_contains(&world.cli(&["health", name], "").stdout, "a verbose Pod has tried ***");
    }
}

#[test]
fn the_error_of_a_chart_with_lookup_keeps_its_choices_and_the_secret_that_it_names() {
    let template = r#"
{{- $own := (lookup "v1" "Secret" .Release.Namespace "own").data }}
{{- $sizes := dict "nano" 1 "micro" 2 "small" 3 "medium" 4 "large" 5 "xlarge" 6 "vast" 7 "tiny" 8 "mini" 9 }}
{{- with .Values.size }}{{ printf "size %s is not among %s" . (keys $sizes | join ",") | fail }}{{ end }}
{{- if and $own .Values.user }}{{ printf "The secret \"%s\" does not contain the key \"%s\"" "own" "password" | fail }}{{ end }}
{{- if and $own .Values.existingSecret }}{{ printf "key %s not found in Secret %s" "password" .Values.existingSecret | fail }}{{ end }}
{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {a: b} }
"#;
    let (_server, service) = planted("told-choices", template, json!({}));
    World::shared().service("told-choices", json!({"reponame": "told-choices"})).ready();
    service.set_values(json!({"size": "huge"})).wait_for_message("Install", "ErrorUpdateService", "size huge is not");
    service.set_values(json!({"size": null, "user": "app"}));
    service.wait_for_message("Install", "ErrorUpdateService", r#"secret "own" does not contain the key "password""#);
    service.set_values(json!({"user": null, "existingSecret": "db-creds"}));
    service.wait_for_message("Install", "ErrorUpdateService", "key password not found in Secret db-creds");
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
fn a_password_that_a_controller_fills_in_during_an_outage_is_masked() {
    let template = "{apiVersion: v1, kind: Secret, metadata: {name: own} }\n---\n\
        {apiVersion: v1, kind: ConfigMap, metadata: {name: app} }";
    let (name, world) = ("told-filled", World::shared());
    let (_server, service) = planted(name, template, json!({}));
    complain(name, "has(metadata.annotations.said) ? metadata.annotations.said : 'no key yet'");
    world.service(name, json!({"reponame": name})).wait_for_message("Healthy", "ErrorServiceNotHealthy", "no key yet");
    world.api.patch("Secret", &service.at("own"), json!({"stringData": {"password": "Zq7vK2mXw9Lp"}}));
    let said = json!({"metadata": {"annotations": {"said": "login Zq7vK2mXw9Lp refused"}}});
    world.api.patch("ConfigMap", &service.at("app"), said);
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "login *** refused");
}

#[test]
fn a_password_that_only_a_hook_has_or_has_had_is_masked() {
    let template = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: hook, annotations: {{helm.sh/hook: 'pre-install,pre-upgrade'}} }}, \
        data: {{word: {{{{ {LOOKED_UP} | quote }}}} }} }}\n---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: app}} }}"
    );
    let (name, world) = ("former-hook", World::shared());
    let (_server, service) = planted(name, &template, json!({}));
    service.secret("outside", json!({"word": "Zq7vK2mXw9Lp"}));
    world.service(name, json!({"reponame": name})).ready();
    service.secret("outside", json!({"word": "Kp2Lm9Wv4Tb"}));
    service.set_values(json!({"again": true})).ready_at(2);
    complain(name, "'Zq7vK2mXw9Lp then Kp2Lm9Wv4Tb'");
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "*** then ***");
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
fn a_password_that_only_an_old_pod_still_has_is_masked() {
    let containers = |word: &str| json!([{"name": "db", "image": "db:1", "args": ["migrate", "--with", word]}]);
    let job = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "db"}, "spec": {"schedule": "@yearly",
        "jobTemplate": {"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": containers("{{ .Values.pw }}")}}}}}});
    let template = job.to_string().replace("}}", "} }").replace(".Values.pw } }", ".Values.pw }}")
        + "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: app} }";
    let (name, world) = ("former-pod", World::shared());
    let (_server, service) = planted(name, &template, json!({}));
    world.service(name, json!({"reponame": name, "valuesFrom": [password_from("db", "pw")]})).ready();
    for revision in [2, 3] {
        service.set_values(json!({"round": revision})).ready_at(revision);
    }
    let metadata = json!({"namespace": name, "name": "db-0"});
    let account = json!({"namespace": name, "name": "default"});
    world.api.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}));
    let spec = json!({"containers": containers("Zq7vK2mXw9Lp")});
    world.api.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
    complain(name, "'Pod db-0: cannot migrate --with Zq7vK2mXw9Lp'");
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "Pod db-0: cannot migrate --with ***");
    assert_contains(&world.cli(&["health", name], "").stdout, "cannot migrate --with ***");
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
