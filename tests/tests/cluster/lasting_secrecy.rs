//! A password is masked after it has been replaced, and as soon as it has been filled in.

use crate::error_secrecy::{LOOKED_UP, complain};
use crate::plan_secrecy::planted;
use crate::*;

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
fn what_looks_like_a_password_is_masked_although_no_secret_has_it_any_more() {
    let template = "{apiVersion: v1, kind: Secret, metadata: {name: own} }\n---\n\
        {apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {kind: EC2NodeClass} }";
    let (name, world) = ("former-unseen", World::shared());
    let (_server, _) = planted(name, template, json!({}));
    complain(name, "'EC2NodeClass refuses Zq7vK2mXw9Lp, pg://app:badger@db and password=ferret'");
    let expected = "EC2NodeClass refuses ***, pg://app:***@db and password=***";
    world.service(name, json!({"reponame": name})).wait_for_message("Healthy", "ErrorServiceNotHealthy", expected);
    assert_contains(&world.cli(&["health", name], "").stdout, expected);
}
