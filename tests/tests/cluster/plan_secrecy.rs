//! `plan` prints no password.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};

use crate::*;

/// Puts each password into a Secret, a file and a Pod, in every form that a template has for it.
const TEMPLATE: &str = r#"
{{- $live := (lookup "v1" "Secret" .Release.Namespace "own").data | default dict }}
{{- $made := get $live "made" | b64dec | default (randAlphaNum 20) }}
{{- $forms := list }}
{{- range list $made (get $live "filled" | b64dec) .Values.word .Values.salt | compact }}
{{- $forms = concat $forms (list . (b64enc .) (b64enc (b64enc (print "u:" .))) (b32enc .) (urlquery .) (sha1sum .)) }}
{{- $forms = concat $forms (list (sha256sum .) (sha256sum . | trunc 10) (sha256sum (print . $.Values.size))) }}
{{- end }}
{apiVersion: v1, kind: Secret, metadata: {name: own}, data: {made: {{ b64enc $made }}, filled: ""} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: beside}
data:
  line: {{ append $forms (print "size=" .Values.size) | join ";" | quote }}
  file: {{ append $forms (print "size " .Values.size) | join "\n" | quote }}
  joined: {{ append $forms .Values.size | join "/" | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "new-{{ .Values.size }}"}
data: {all: {{ join " " $forms | quote }} }
"#;

/// All that `plan` prints about these objects.
pub fn plan_of(objects: &[Value], flags: &[&str]) -> String {
    let ran = World::shared().cli(&[&["plan", "-f=-"], flags].concat(), &documents(objects));
    ran.stdout + &ran.stderr
}

#[track_caller]
fn assert_hidden(password: &str, printed: &str) {
    let hash = |algorithm, text: &str| hex::encode(digest(algorithm, text.as_bytes()))[..10].to_owned();
    let salted = ["", "small", "large"].map(|size| hash(&SHA256, &format!("{password}{size}")));
    let twice = BASE64_STANDARD.encode(BASE64_STANDARD.encode(format!("u:{password}")));
    let encoded = [BASE64_STANDARD.encode(password), twice, data_encoding::BASE32.encode(password.as_bytes())];
    let in_query = password.replace('+', "%2B").replace('/', "%2F").replace(';', "%3B").replace(' ', "+");
    let plain = [password.into(), password.to_uppercase(), in_query, hash(&SHA1_FOR_LEGACY_USE_ONLY, password)];
    for form in [&plain[..], &encoded, &salted].concat() {
        assert!(!printed.contains(&form), "{form} is in {printed}");
    }
}

#[test]
fn no_format_has_a_password_whichever_way_it_has_come() {
    let (world, [read, inline, filled]) = (World::shared(), ["from/a+secret", "n4Cl 9f8e;7d6c", "by-a-controller"]);
    let _server = publish("planted", [Chart::new("app", "1.0.0").file("templates/all.yaml", TEMPLATE)]);
    world.namespace("planted");
    world.handle("planted").secret("db", json!({"password": read}));
    world.handle("planted").patch("planted", json!({"customvalues": {"salt": inline}}));
    let spec = |size| json!({"reponame": "planted", "valuesFrom": [password_from("db", "word")], "customvalues": {"size": size}});
    world.service("planted", spec("small")).ready();
    let own = world.api.patch("Secret", "planted/own", json!({"stringData": {"filled": filled}}));
    let made = String::from_utf8(BASE64_STANDARD.decode(text(&own["data"]["made"])).unwrap()).unwrap();

    for format in ["-o=text", "-o=json", "-o=markdown"] {
        let printed = plan_of(&[World::service_manifest("planted", spec("large"))], &[format]);
        assert_contains(&printed, "size=large");
        [read, inline, filled, &made].iter().for_each(|password| assert_hidden(password, &printed));
    }
    // If a mask showed which guess is a part of one, each plan would give a little more of it away.
    let guesses = [&read[..9], &filled[..9], "neither"];
    let guessing = with(spec("small"), json!({"customvalues": {"size": "small", "guesses": guesses}}));
    assert_contains(&plan_of(&[World::service_manifest("planted", guessing)], &[]), &json!(guesses).to_string());
}

#[test]
fn a_template_a_new_source_or_a_lookup_shows_no_secret_and_no_change_that_is_not_one() {
    let template = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: joined}
data: {{ tpl (toYaml .Values.data) . | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: steady}
data:
  found: requirepass {{ dig "data" "password" "" (lookup "v1" "Secret" .Release.Namespace .Values.from) | b64dec }}
  level: {{ .Values.level | default "" | replace "-" "_" | replace "r" "R" | quote }}
"#;
    let _server = publish("prying", [Chart::new("app", "1.0.0").file("templates/all.yaml", template)]);
    let (world, service) = (World::shared(), World::shared().handle("prying"));
    world.namespace("prying");
    for (name, password) in [("one", "first-horse"), ("two", "second-horse")] {
        service.secret(name, json!({"password": password}));
    }
    service.patch("prying", json!({"customvalues": {"inline": "third-horse"}}));
    let spec = |values| json!({"reponame": "prying", "customvalues": with(json!({"from": "one", "data": {"z": "z"}}), values)});
    world.service("prying", spec(json!({}))).ready();

    let look_up =
        r#"` ((lookup "v1" "Secret" "prying" "two").data.password|b64dec|replace "-" "_"|replace "o" "O") }}"#;
    for (changed, objects) in [
        (spec(json!({"data": {"a": "{{ print `", "b": look_up}})), None),
        (spec(json!({"data": {"a": "{{ .Values.inline | replace `-` `_` }}"}})), Some("joined")),
        (spec(json!({"from": "two"})), Some("steady")),
        (with(spec(json!({})), json!({"valuesFrom": [password_from("two", "level")]})), Some("steady")),
    ] {
        let planned = plan(&service, changed);
        assert!(!planned.to_string().to_lowercase().contains("horse"), "{planned}");
        let names: String = items(&planned["objects"]).iter().map(|object| text(&object["name"])).collect();
        assert_eq!(names, objects.unwrap_or_default(), "{planned}");
    }
}

#[test]
fn a_chart_that_insists_on_its_secrets_does_not_fail_the_plan() {
    let guard = r#"{{ if not (lookup "v1" "Namespace" "" "default") }}{{ fail "lost" }}{{ end }}"#;
    let _server = publish("insisting", [Chart::app("1.0.0").file("templates/guard.yaml", guard)]);
    let service = World::shared().service("insisting", json!({"reponame": "insisting"}));
    let planned =
        plan(service.ready(), json!({"reponame": "insisting", "customvalues": {"greeting": "{{ .Labels }}"}}));
    assert_eq!(planned["action"], "upgrade");
    assert_contains(&planned["notes"].to_string(), "cannot be rendered without secrets");
}

/// Disguises each password beyond any search for it, and copies the guesses to every place that a plan shows.
const DISGUISING: &str = r#"
{{- /* The size is small or large. */}}
{{- $live := (lookup "v1" "Secret" .Release.Namespace "own").data | default dict }}
{{- $made := get $live "made" | b64dec | default (randAlpha 12 | lower) }}
{{- $forms := list }}
{{- range list $made .Values.word .Values.salt | compact }}
{{- $forms = append $forms (splitList "" . | reverse | join "") }}
{{- end }}
{{- with .Values.refused }}{{ fail (join " " .) }}{{ end }}
{apiVersion: v1, kind: Secret, metadata: {name: own}, data: {made: {{ b64enc $made }} } }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Values.size }}-{{ index $forms 1 }}"}
data: {all: {{ join " " $forms | quote }} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: steady}
data:
  {{ .Values.size }}: {{ join " " $forms | quote }}
  file: {{ .Values.guesses | default (list .Values.word $made) | join "\n" | quote }}
{{- range .Values.guesses }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ . }} } }
{{- end }}
"#;

/// A service of that chart, and the password that it has made up.
fn disguising(name: &'static str) -> (Server, impl Fn(Value) -> Value, String) {
    let world = World::shared();
    let server = publish(name, [Chart::new("app", "1.0.0").file("templates/all.yaml", DISGUISING)]);
    world.namespace(name);
    world.handle(name).secret("db", json!({"password": "read-horse"}));
    world.handle(name).patch(name, json!({"customvalues": {"salt": "inline-horse"}}));
    let spec =
        move |values| json!({"reponame": name, "valuesFrom": [password_from("db", "word")], "customvalues": values});
    let service = world.service(name, spec(json!({"size": "small"})));
    let own = world.api.get("Secret", &service.ready().at("own"));
    let made = String::from_utf8(BASE64_STANDARD.decode(text(&own["data"]["made"])).unwrap()).unwrap();
    (server, move |values| World::service_manifest(name, spec(values)), made)
}

#[test]
fn nothing_that_a_chart_makes_of_a_password_is_shown() {
    let (_server, manifest, made) = disguising("disguised");
    let reversed: String = made.chars().rev().collect();
    for flags in [["-o=text"], ["-o=json"], ["-o=markdown"], ["--trust-files"]] {
        let printed = plan_of(&[manifest(json!({"size": "large"}))], &flags);
        assert!(!printed.contains("esroh") && !printed.contains(&reversed), "{printed}");
        ["small-***", "large-***", "*** *** ***"].iter().for_each(|expected| assert_contains(&printed, expected));
    }
}

#[test]
fn a_plan_is_the_same_for_right_and_wrong_guesses() {
    let (_server, manifest, made) = disguising("guessed");
    let right = ["read-horse", "inline-horse", &made];
    let wrong = right.map(|guess| format!("{}0", &guess[..guess.len() - 1]));
    let gate = |guesses: &Value| {
        let rules = json!([{"refuse": "to.values.guesses.all(it, it != '***')", "message": guesses.to_string()}]);
        let spec =
            json!({"source": {"builtin": "gate"}, "selector": {"services": ["guessed"]}, "settings": {"rules": rules}});
        resource("ShturvalPlugin", "guessed", spec)
    };
    for (key, has_gate) in [("guesses", false), ("refused", false), ("guesses", true)] {
        let [hit, miss] = [json!(right), json!(wrong)].map(|guesses| {
            let files = [manifest(json!({"size": "small", key: guesses})), gate(&guesses)];
            plan_of(&files[..1 + usize::from(has_gate)], &["-o=json"])
        });
        assert_contains(&miss, if has_gate { "refuses: [\\\"read-hors0" } else { "read-hors0" });
        assert_eq!(hit, right.iter().zip(&wrong).fold(miss, |miss, (right, wrong)| miss.replace(wrong, right)));
    }
}

#[test]
fn a_value_that_is_replaced_or_taken_over_is_shown_only_if_it_is_plain() {
    let world = World::shared();
    let map = |name, data| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
    let former = json!({"one": "correct horse", "two": "horse", "three": "Darkhorse", "four": "481516z", "five": "changeme",
        "file": "size 1gb\nphrase battery-horse\n", "image": "quay.io/app:1.2.3", "expose": "LoadBalancer"});
    let present = json!({"one": "x", "two": "x", "three": "x", "four": "x", "five": "x",
        "file": "size 2gb\n", "image": "quay.io/app:1.2.4", "expose": "ClusterIP"});
    let _server = publish("former-text", [Chart::app("1.0.0").file("README.md", "Do not keep changeme.")]);
    let spec = json!({"reponame": "former-text", "customvalues": {"objects": [map("own", &former)]}});
    let service = world.service("former-text", spec);
    service.ready();
    world.api.apply(&with_metadata(map("foreign", &former), "namespace", json!("former-text")));
    let values = json!({"objects": [map("own", &present), map("foreign", &present)]});
    let planned = plan(
        &service,
        json!({"reponame": "former-text", "customvalues": values, "extraargs": {"take-ownership": "true"}}),
    );
    assert!(!["horse", "481516", "changeme"].iter().any(|it| planned.to_string().contains(it)), "{planned}");
    for object in items(&planned["objects"]).iter().filter(|object| object["name"] != "former-text") {
        for plain in ["size 1gb", "quay.io/app:1.2.3", "LoadBalancer"] {
            assert_contains(text(&object["diff"]), plain);
        }
    }
}

#[test]
fn a_chart_that_refuses_an_upgrade_without_its_password_has_its_diff_shown() {
    let guard =
        r#"{{ if and .Release.IsUpgrade (not (lookup "v1" "Namespace" "" "default")) }}{{ fail "lost" }}{{ end }}"#;
    let _server = publish("refusing", [Chart::app("1.0.0").file("templates/guard.yaml", guard)]);
    let spec = |greeting| json!({"reponame": "refusing", "customvalues": {"greeting": greeting}});
    let service = World::shared().service("refusing", spec("hello"));
    let planned = plan(service.ready().set_values(json!({"greeting": "hi"})).ready_at(2), spec("how do you do"));
    assert_contains(text(&planned["objects"][0]["diff"]), "+  greeting: how do you do");
    assert_eq!(planned["notes"], json!([]));
}

/// Publishes a chart of one template, and a Secret `db` with a password and with a file of values.
pub fn planted(name: &'static str, template: &str, file: Value) -> (Server, Handle<'static>) {
    let (world, chart) = (World::shared(), Chart::new("app", "1.0.0").file("templates/all.yaml", template));
    let server = publish(name, [chart]);
    world.namespace(name);
    world.handle(name).secret("db", json!({"password": "read-horse", "values.yaml": file.to_string()}));
    (server, world.handle(name))
}

#[test]
fn a_refusal_quotes_nothing_secret_of_the_new_or_the_live_object() {
    let template = r#"
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: a, image: "app:{{ .Values.tag }}", args: [{{ .Values.salt | replace "o" "0" }}]}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: quoted}, data: {word: {{ .Values.word | default "none" }} } }
"#;
    let ((_server, service), world) = (planted("quoted", template, json!({})), World::shared());
    let spec = |tag: u8, paths: &[&str]| {
        let sources: Vec<_> = paths.iter().map(|path| password_from("db", path)).collect();
        json!({"reponame": "quoted", "valuesFrom": sources, "customvalues": {"tag": tag}})
    };
    world.service("quoted", spec(1, &["salt", "word"])).ready();
    let rule = "{expression: 'object.data == oldObject.data', messageExpression: '\"it was \" + oldObject.data.word'}";
    let resources = "[{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [configmaps], resourceNames: [quoted]}]";
    for (kind, spec) in [
        ("Policy", format!("{{matchConstraints: {{resourceRules: {resources}}}, validations: [{rule}]}}")),
        ("PolicyBinding", "{policyName: quoted, validationActions: [Deny]}".into()),
    ] {
        let (version, kind) = ("admissionregistration.k8s.io/v1", format!("ValidatingAdmission{kind}"));
        world
            .api
            .apply(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": "quoted"}, "spec": yaml(&spec)}));
    }

    for (changed, cause) in
        [(spec(1, &["salt"]), "it was ***"), (spec(2, &["salt", "word"]), "{…}: field is immutable")]
    {
        let printed = eventually("the change is refused", || {
            let printed = plan_of(&[World::service_manifest("quoted", changed.clone())], &[]);
            if printed.contains("would fail") { Ok(printed) } else { Err(printed) }
        });
        assert!(printed.contains(cause) && !printed.contains("rse"), "{printed}");
    }
    let message = service.set_values(json!({"tag": 2})).wait("Install", "ErrorUpdateService");
    assert!(message.contains("field is immutable") && !message.contains("h0rse"), "{message}");
}

#[test]
fn a_value_that_was_set_by_hand_is_the_clusters_although_the_files_have_its_service() {
    let template = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Values.size }}"}, data: {a: "{{ .Values.bind }}"} }"#;
    let ((_server, service), world) = (planted("edited-live", template, json!({})), World::shared());
    let spec = |size| json!({"reponame": "edited-live", "customvalues": {"size": size}});
    world.service("edited-live", spec("small")).ready();
    service.set(json!({"customvalues": {"bind": "patched-horse"}})).ready_at(2);
    let planned = plan(&service, spec("large"));
    assert_contains(text(&planned["objects"][0]["diff"]), r#"a: "***""#);
    assert!(!planned.to_string().contains("horse"), "{planned}");
}

#[test]
fn a_file_of_values_in_a_secret_gives_no_key_or_name_away_and_spoils_neither_diff_nor_error() {
    let template = r#"
{{- if ne .Values.mode "cluster" }}{{ fail "the mode is unknown" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Values.size }}-{{ sha1sum .Values.password | trunc 10 }}"}
data: {{ merge (dict "host" (required "a host is needed" .Values.host)) .Values.clients | toJson }}
"#;
    let file = json!({"mode": "cluster", "password": "read-horse", "clients": {"9fK2mQ7xL4pZ": "billing"}});
    let ((_server, service), world) = (planted("filed", template, file), World::shared());
    let spec =
        |values| json!({"reponame": "filed", "valuesFrom": [{"kind": "Secret", "name": "db"}], "customvalues": values});
    world.service("filed", spec(json!({"size": "small", "host": "a"}))).ready();
    let upgrade = plan(&service, spec(json!({"size": "large", "host": "not-a-plain-host"})));
    assert_contains(text(&upgrade["objects"][0]["diff"]), "host: not-a-plain-host");
    assert_eq!(upgrade["notes"], json!([]));
    let failure = plan(&service, spec(json!({"size": "small", "host": ""})));
    assert_contains(text(&failure["message"]), "a host is needed");
    let removal = plan(&service, with(spec(json!({})), json!({"mode": "absent"})));
    let printed = json!([upgrade, failure, removal, plan(&service, json!({"reponame": "filed"}))]).to_string();
    ["read-horse", "9fK2mQ7xL4pZ"].iter().for_each(|secret| assert_hidden(secret, &printed));
}

#[test]
fn a_rendering_without_secrets_fails_no_change_for_its_revision_or_an_unserved_version() {
    let template = r#"
apiVersion: policy/v1{{ if .Capabilities.APIVersions.Has "policy/v1beta1" }}beta1{{ end }}
kind: PodDisruptionBudget
metadata: {name: "budget-{{ .Release.Revision }}"}
spec: {minAvailable: 1}
"#;
    let ((_server, service), world) = (planted("unmocked", template, json!({})), World::shared());
    let sourced = json!({"reponame": "unmocked", "valuesFrom": [password_from("db", "word")]});
    assert_eq!(plan(&service, sourced.clone())["action"], "install");
    world.service("unmocked", json!({"reponame": "unmocked"})).ready();
    let planned = plan(&service, sourced);
    let changes: Vec<_> = items(&planned["objects"]).iter().map(|it| json!([it["name"], it["change"]])).collect();
    assert_eq!(json!(changes), json!([["budget-1", "removed"], ["budget-2", "added"]]), "{planned}");
}

#[test]
fn what_lookup_has_found_elsewhere_is_in_no_name_and_its_object_is_not_taken_for_removed() {
    let template = r#"
{{- with lookup "v1" "Secret" "far-away" "db" }}
{{- $found := b64dec .data.password }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ $.Values.size }}-{{ $found }}"} }
{{- end }}
"#;
    let ((_server, service), world) = (planted("far-sighted", template, json!({})), World::shared());
    world.namespace("far-away");
    world.handle("far-away").secret("db", json!({"password": "m4v8r2tq9xw7"}));
    let spec = |size| json!({"reponame": "far-sighted", "customvalues": {"size": size}});
    world.service("far-sighted", spec("small")).ready();
    assert_eq!(plan(&service, spec("large"))["objects"][0]["name"], "large-***");
    let sourced = with(spec("small"), json!({"valuesFrom": [password_from("db", "unused")]}));
    assert_eq!(plan(&service, sourced)["objects"], json!([]));
}

#[test]
fn a_short_password_of_another_patch_is_not_shown_beside_a_change() {
    let template = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Values.size }}"}
data: {login: {{ .Values.salt }}, chatty: "{{ eq .Values.level "debug" }}", level: {{ .Values.level }} }
"#;
    let (_server, service) = planted("terse", template, json!({}));
    service.patch("terse", json!({"customvalues": {"salt": "letmein", "level": "debug"}}));
    let spec = |size| json!({"reponame": "terse", "customvalues": {"size": size}});
    World::shared().service("terse", spec("small")).ready();
    let printed = plan(&service, spec("large")).to_string();
    assert!(printed.contains("level: debug") && !printed.contains("letmein"), "{printed}");
}

#[test]
fn a_rendering_without_secrets_hides_no_object_and_makes_no_key_up() {
    let template = r#"
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {{ toJson .Values.config }} }
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "run-{{ randAlpha 6 | lower }}"} }
"#;
    let ((_server, service), world) = (planted("open-handed", template, json!({})), World::shared());
    let spec = |config| json!({"reponame": "open-handed", "customvalues": {"config": config}});
    world.service("open-handed", spec(json!({"proxy-body-size": "8m", "size": "1"}))).ready();
    let planned = plan(&service, spec(json!({"size": "{{ .Release.Name }}"})));
    let changes: Vec<_> = items(&planned["objects"]).iter().map(|it| text(&it["change"])).collect();
    assert!(changes.contains(&"removed") && changes.contains(&"added"), "{planned}");
    assert!(text(&planned["objects"][0]["diff"]).contains("-  proxy-body-size: 8m"), "{planned}");

    service.secret("file", json!({"values.yaml": "config: {oidc-client-secret: Zq8Lm2Xv9Kp4}"}));
    let file = json!({"kind": "Secret", "name": "file"});
    service.set(json!({"valuesFrom": [file]})).ready();
    let sources = json!({"valuesFrom": [file, password_from("db", "unused")]});
    let planned = plan(&service, with(spec(json!({"proxy-body-size": "8m", "size": "2"})), sources));
    assert!(!text(&planned["objects"][0]["diff"]).contains("***"), "{planned}");
    let is_doubt = |note: &Value| text(note).contains("added, changed or removed: ConfigMap run-");
    assert!(items(&planned["notes"]).iter().any(is_doubt), "{planned}");
}

#[test]
fn a_passphrase_of_ordinary_words_is_not_shown_in_a_name() {
    let template = r#"
{{- /* The size is small or large. */}}
{{- with lookup "v1" "Secret" .Release.Namespace "db" }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ $.Values.size }}-login-{{ b64dec .data.password }}"} }
{{- end }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "wordy-user-{{ lower .Values.phrase }}"} }
---
{{- $far := dig "data" "password" "" (lookup "v1" "Secret" "wordy-far" "db") | b64dec }}
{apiVersion: v1, kind: Secret, metadata: {name: "wordy-peer-{{ $far | default "none" }}"} }
"#;
    let (_server, service) = planted("wordy", template, json!({}));
    service.world.namespace("wordy-far");
    service.world.handle("wordy-far").secret("db", json!({"password": "distant-horse"}));
    service.patch("wordy", json!({"customvalues": {"phrase": "Purple-horse"}}));
    let spec = |size| json!({"reponame": "wordy", "customvalues": {"size": size}});
    World::shared().service("wordy", spec("small")).ready();
    let planned = plan(&service, spec("large"));
    let names: Vec<_> = items(&planned["objects"]).iter().map(|object| text(&object["name"])).collect();
    assert_eq!(names, ["large-login-***-***", "small-login-***-***"], "{planned}");

    // Now there is no chart to tell what the deployed revision would be without secrets, and no Secret to search for.
    service.world.handle("wordy-far").secret("db", json!({"password": "rotated"}));
    let _server = publish("wordy", [Chart::app("2.0.0")]);
    for spec in [json!({"version": "2.0.0"}), json!({"mode": "absent"})] {
        let printed = plan(&service, with(json!({"reponame": "wordy"}), spec)).to_string();
        for name in ["small-login-***-***", "wordy-user-***-***", "wordy-peer-***-***"] {
            assert_contains(&printed, name);
        }
        assert!(!printed.contains("horse"), "{printed}");
    }
}

#[test]
fn a_number_a_host_or_a_word_of_the_chart_is_shown_only_in_a_field_for_it() {
    let template = r#"
{{/* Do not keep swordfish. */}}
{{/* The pw is changeme at first. */}}
{{/* The layout is single or sharded. */}}
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {{ .Values.data | toJson }} }
"#;
    let (name, world) = ("plan-fields", World::shared());
    let (_server, service) = planted(name, template, json!({}));
    let spec = |data| json!({"reponame": name, "customvalues": {"data": data}});
    let hidden = json!({"pin": "48213", "word": "swordfish", "phrase": "purple.monkey", "file": "a 1\ncode 7391\n"});
    let shown = json!({"dbPort": "15432", "layout": "sharded", "host": "db.shop", "other": "a 1\nmax_size 8192\n"});
    let old = with(with(hidden, json!({"pw": "changeme"})), shown);
    world.service(name, spec(old.clone())).ready();
    let new: Value = old.as_object().unwrap().keys().map(|key| (key, "new")).collect();
    let printed = plan(&service, spec(new)).to_string();
    for password in ["48213", "swordfish", "purple.monkey", "7391", "changeme"] {
        assert!(!printed.contains(password), "{password}: {printed}");
    }
    for setting in ["15432", "sharded", "db.shop", "8192"] {
        assert_contains(&printed, setting);
    }
}
