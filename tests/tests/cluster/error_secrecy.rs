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
    world.handle("far-secret").secret("db", json!({"phrase": "wild horse nine", "role": "for replication only"}));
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

pub const LOOKED_UP: &str = r#"b64dec (dig "data" "word" "" (lookup "v1" "Secret" .Release.Namespace "outside"))"#;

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
fn a_command_that_lacks_the_chart_gives_no_false_verdict_and_says_why_words_are_masked() {
    let name = "told-offline";
    let _server = publish(name, []);
    adopted_and_ill(name, &with_library("3")).wait("Healthy", "ErrorServiceNotHealthy");
    let (world, why) = (World::shared(), "the deployed chart cannot be downloaded");
    assert_contains(&world.cli(&["health", name], "").stdout, why);
    let check = json!({"apiVersion": "v1", "kind": "ConfigMap", "current": "data.probe == 'readiness'"});
    let plugin = resource("ShturvalPlugin", name, with(cel(json!([check])), json!({"selector": {"services": [name]}})));
    let printed = world.cli(&["plan", "-f=-"], &documents(&[plugin])).stdout;
    assert!(printed.contains(why) && !printed.contains("no verdict does"), "{printed}");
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
pub fn complain(name: &str, message: &str) {
    let check = json!({"apiVersion": "v1", "kind": "ConfigMap", "current": "false", "message": message});
    World::shared().plugin(name, cel(json!([check])));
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
