//! Repeated installs of small charts.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::*;

fn secret(events: &str, content: Value) -> Value {
    let metadata = json!({"name": "db", "annotations": {"helm.sh/hook": events}});
    json!({"apiVersion": "v1", "kind": "Secret", "type": "Opaque", "metadata": metadata, "stringData": content})
}

/// What comes of a chart that was installed with the value `then`, and is installed again with `now`.
fn repeated(chart: impl Fn(&str, &str) -> Vec<Value>) -> Result<Vec<Value>> {
    let (mut objects, live) = (chart("second-random", "now"), chart("first-random", "then").remove(0));
    keep(&mut objects, chart("third-random", "now"), &[(0, live)].into()).map(|_| objects)
}

fn content(secret: &Value, key: &str) -> String {
    String::from_utf8(contents(secret).remove(key).unwrap()).unwrap()
}

#[test]
fn only_the_secrets_of_an_install_are_made_once() {
    for (events, kind, is_once) in [
        ("pre-install", "ConfigMap", false),
        ("pre-install", "Secret", true),
        ("post-install,pre-delete", "Secret", true),
        ("pre-install,pre-upgrade", "Secret", false),
        ("pre-rollback", "Secret", false),
    ] {
        let mut secret = secret(events, json!({}));
        secret["kind"] = kind.into();
        assert_eq!(is_made_once(&secret), is_once, "{events} {kind}");
    }
}

#[test]
fn every_copy_of_a_password_is_the_first_and_the_rest_follows_the_values() {
    let objects = repeated(|random, value| {
        let url = format!("db://admin:{random}@{value}");
        let copy = json!({"kind": "Secret", "data": {"url": BASE64_STANDARD.encode(&url)}});
        let job = json!({"kind": "Job", "args": [format!("--password={random}"), BASE64_STANDARD.encode(random)]});
        vec![secret("pre-install", json!({"password": random, "host": value, "url": url, value: random})), copy, job]
    });
    let [hook, copy, job] = &objects.unwrap()[..] else { panic!() };
    let url = "db://admin:first-random@now";
    let found = ["password", "now", "host", "url"].map(|key| content(hook, key));
    assert_eq!(found, ["first-random", "first-random", "now", url]);
    assert_eq!(content(copy, "url"), url);
    assert_eq!(job["args"], json!(["--password=first-random", BASE64_STANDARD.encode("first-random")]));
}

#[test]
fn a_password_amid_other_text_is_kept_unless_that_has_changed() {
    let with_text = |text: fn(&str, &str) -> String| {
        let objects = repeated(|random, value| vec![secret("pre-install", json!({"it": text(random, value)}))]);
        objects.map(|objects| content(&objects[0], "it")).ok()
    };
    assert_eq!(with_text(|random, _| format!("db://a:{random}@host")).unwrap(), "db://a:first-random@host");
    assert_eq!(with_text(|random, _| random[..3].into()).unwrap(), "fir");
    assert_eq!(with_text(|random, value| format!("db://a:{random}@{value}")), None);
    assert_eq!(with_text(|random, value| format!("host: {value}\npassword: {random}\n")), None);
}

#[test]
fn an_edit_anywhere_in_a_mixed_key_is_refused_and_not_dropped() {
    let texts: [fn(&str, &str) -> String; 3] = [
        |random, value| format!("jdbc:postgresql://{value}/app?user=app&password={random}"),
        |random, value| format!("secret: {random}\nhost: {value}\nsalt: {random}-too"),
        |random, value| format!("{}secret: {random}", if value == "then" { "debug: true\n" } else { "" }),
    ];
    for text in texts {
        let refusal = repeated(|random, value| vec![secret("pre-install", json!({"it": text(random, value)}))]);
        assert!(refusal.unwrap_err().to_string().contains("amid text that has changed"));
        let kept = repeated(|random, _| vec![secret("pre-install", json!({"it": text(random, "now")}))]);
        assert_eq!(content(&kept.unwrap()[0], "it"), text("first-random", "now"));
    }
}

#[test]
fn a_password_inside_an_address_reaches_its_bare_copy() {
    let chart = |random: &str, _: &str| {
        vec![secret("pre-install", json!({"url": format!("db://a:{random}@host")})), json!({"password": random})]
    };
    assert_eq!(repeated(chart).unwrap()[1]["password"], "first-random");
}

#[test]
fn a_certificate_and_its_key_are_made_anew_and_a_lone_key_is_kept() {
    let pem = |label: &str, random: &str| format!("-----BEGIN {label}-----\n{random}\n-----END {label}-----\n");
    let with_certificate = repeated(|random, _| {
        let content =
            json!({"crt": pem("CERTIFICATE", &random[..3]), "key": pem("KEY", &random[..4]), "password": random});
        vec![secret("pre-install", content)]
    });
    let found = ["crt", "key", "password"].map(|key| content(&with_certificate.as_ref().unwrap()[0], key));
    assert_eq!(found, [pem("CERTIFICATE", "sec"), pem("KEY", "seco"), "first-random".into()]);
    let alone = repeated(|random, _| vec![secret("pre-install", json!({"key": pem("KEY", random)}))]);
    assert_eq!(content(&alone.unwrap()[0], "key"), pem("KEY", "first-random"));
}

#[test]
fn base64_may_have_line_breaks() {
    let objects = repeated(|random, _| {
        let mut secret = secret("pre-install", json!({}));
        secret["data"] = json!({"it": BASE64_STANDARD.encode(random) + "\n"});
        vec![secret]
    });
    assert_eq!(content(&objects.unwrap()[0], "it"), "first-random");
}

#[test]
fn what_a_job_has_filled_in_stays_and_what_the_chart_has_dropped_goes() {
    let mut live = secret("pre-install", json!({"added": "a", "filled": "b", "dropped": "c", "edited": "d"}));
    let fields = json!({"f:data": {"f:added": {}, "f:filled": {}, "f:edited": {}}});
    let of_helm = json!({"manager": "helm", "fieldsV1": {"f:data": {"f:dropped": {}}}});
    live["metadata"]["managedFields"] = json!([{"manager": "vault-init", "fieldsV1": fields}, of_helm]);
    let mut objects = [secret("pre-install", json!({"filled": "", "edited": "rendered"}))];
    let again = objects.to_vec();
    keep(&mut objects, again, &[(0, live)].into()).unwrap();
    let expected = [("added", "a"), ("filled", "b"), ("edited", "rendered")].map(|(key, it)| (key.into(), it.into()));
    assert_eq!(contents(&objects[0]), expected.into());
}

#[test]
fn a_hash_goes_with_its_password() {
    let objects = repeated(|random, value| {
        let salt = random.repeat(2).as_bytes()[..16].try_into().unwrap();
        let hash = |it| bcrypt::hash_with_salt(it, 10, salt).unwrap().format_for_version(bcrypt::Version::TwoA);
        vec![secret(
            "pre-install",
            json!({"password": random, "ours": hash(random), "users": format!("a:{}", hash(value)), "file": format!("{} salt: {}-salt", hash(value), &random[..3])}),
        )]
    });
    let secret = &objects.unwrap()[0];
    assert!(bcrypt::verify("first-random", &content(secret, "ours")).unwrap());
    assert!(bcrypt::verify("now", &content(secret, "users")[2..]).unwrap());
    let file = content(secret, "file");
    assert_eq!((bcrypt::verify("now", &file[..60]).unwrap(), &file[60..]), (true, " salt: fir-salt"));
}

#[test]
fn a_secret_is_updated_unless_the_api_server_would_refuse() {
    let live = json!({"type": "Opaque", "immutable": true, "data": {"it": "YQ=="}});
    for (secret, is_possible) in [
        (json!({"immutable": true, "stringData": {"it": "a"}}), true),
        (json!({"immutable": true, "stringData": {"it": "b"}}), false),
        (json!({"stringData": {"it": "a"}}), false),
        (json!({"immutable": true, "type": "other", "stringData": {"it": "a"}}), false),
    ] {
        assert_eq!(can_be_updated(&live, &secret), is_possible, "{secret}");
    }
}
