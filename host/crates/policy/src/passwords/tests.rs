//! Repeated installs of small charts.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use shturval_util::json::text;
use shturval_util::{digest, escape};

use super::copies::Form;
use super::*;

fn secret(events: &str, content: Value) -> Value {
    let metadata = json!({"name": "db", "annotations": {"helm.sh/hook": events}});
    json!({"apiVersion": "v1", "kind": "Secret", "type": "Opaque", "metadata": metadata, "stringData": content})
}

/// What comes of a chart that was installed with the value `then`, and is installed again with `now`.
fn repeated(chart: impl Fn(&str, &str) -> Vec<Value>) -> Result<Vec<Value>> {
    repeated_with(["first-random", "second-random", "third-random"], "", chart)
}

/// The same for a chart of one template that makes these passwords up, one after another, and calls these functions.
fn repeated_with(random: [&str; 3], functions: &str, chart: impl Fn(&str, &str) -> Vec<Value>) -> Result<Vec<Value>> {
    let (mut objects, live) = (chart(random[1], "now"), chart(random[0], "then").remove(0));
    let (templates, sources) = (vec![String::new(); objects.len()], Sources(vec![functions.into()]));
    let restored = keep(&mut objects, &templates, &mut chart(random[2], "now"), &[(0, live)].into(), &sources)?;
    anyhow::ensure!(restored.doubts.is_empty(), "in doubt: {:?}", restored.doubts);
    Ok(objects)
}

fn pem(label: &str, random: &str) -> String {
    format!("-----BEGIN {label}-----\n{random}\n-----END {label}-----\n")
}

fn hash(password: &str, salt: &str) -> String {
    let salt = *sha256(salt).as_bytes().first_chunk().unwrap();
    format!("$2y$10${}", hashes::of(password.as_bytes(), salt).unwrap())
}

/// A chart whose second object has what `derive` makes of its password.
fn deriving(derive: impl Fn(&str) -> String) -> impl Fn(&str, &str) -> Vec<Value> {
    move |random, _| vec![secret("pre-install", json!({"password": random})), json!({"it": derive(random)})]
}

fn base64(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

fn sha256(text: &str) -> String {
    digest::sha256(text.as_bytes())
}

const RANDOM: [&str; 3] = ["Kq7/zW+1mPx\"4Rt9", "u8Y<b+Nw/2LgHs5j", "G3v&Tn/6Ze+0oXyi"];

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
    let texts: [fn(&str, &str) -> String; 9] = [
        |random, value| format!("{}:{random}", if value == "then" { "default" } else { "" }),
        |random, value| format!("app-{value}-{random}"),
        |random, value| format!("key: {random}_{value}"),
        |random, value| base64(&format!("{value}:{random}")),
        |random, value| format!("jdbc:postgresql://{value}/app?user=app&password={random}"),
        |random, value| format!("secret: {random}\nhost: {value}\nsalt: {random}-too"),
        |random, value| format!("{}secret: {random}", if value == "then" { "debug: true\n" } else { "" }),
        |random, value| format!("redis://{}:{random}@redis", if value == "then" { "default" } else { "" }),
        |random, value| format!("requirepass {random}\n{}", if value == "then" { "maxmemory banana" } else { "" }),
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
    let mut again = objects.clone();
    keep(&mut objects, &[], &mut again, &[(0, live)].into(), &Sources::default()).unwrap();
    let expected = [("added", "a"), ("filled", "b"), ("edited", "rendered")].map(|(key, it)| (key.into(), it.into()));
    assert_eq!(contents(&objects[0]), expected.into());
}

#[test]
fn a_hash_goes_with_its_password_and_any_other_follows_the_values_but_is_in_doubt() {
    let [live, mut objects, mut again] =
        [("first", "then"), ("second", "now"), ("third", "now")].map(|(random, value)| {
            let (password, of_value) = (format!("{random}-random"), hash(value, random));
            let (users, file) = (format!("a:{of_value}"), format!("{of_value} salt: {random}-salt"));
            let content = json!({"password": password, "ours": hash(&password, random), "users": users, "file": file});
            [secret("pre-install", content)]
        });
    let live = [(0, live[0].clone())].into();
    let restored = keep(&mut objects, &[String::new()], &mut again, &live, &Sources::default()).unwrap();
    let [ours, users, file] = ["ours", "users", "file"].map(|key| content(&objects[0], key));
    assert!(bcrypt::verify("first-random", &ours).unwrap() && bcrypt::verify("now", &users[2..]).unwrap());
    assert_eq!((bcrypt::verify("now", &file[..60]).unwrap(), &file[60..]), (true, " salt: first-salt"));
    assert_eq!(restored.doubts.iter().map(|it| &it.field).collect::<Vec<_>>(), ["/data/users", "/data/file"]);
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

#[test]
fn what_is_derived_from_a_password_is_derived_from_the_first() {
    let derivations: [Form; 9] = [
        sha256,
        |it| format!("{{SHA}}{}", digest::sha1(it.as_bytes())),
        |it| base64(&digest::sha512(it.as_bytes())),
        |it| format!("db://a:{}@host", escape::for_query(it)),
        |it| format!(r#"{{"password":"{}"}}"#, escape::for_go_json(it)),
        |it| format!("Authorization: Basic {}", base64(&format!("root:{it}"))),
        |it| base64(&format!("auth={}", base64(&format!("admin:{it}")))),
        |it| base64(it).replace('=', ""),
        |it| format!("--password={it}"),
    ];
    for derive in derivations {
        let objects = repeated_with(RANDOM, "sha1sum sha256sum sha512sum urlquery toJson", deriving(derive));
        assert_eq!(objects.unwrap()[1]["it"], derive(RANDOM[0]));
    }
    let objects = repeated_with(RANDOM, "", deriving(|it| base64(&format!("admin:{}", hash(it, it))))).unwrap();
    let line = String::from_utf8(BASE64_STANDARD.decode(text(&objects[1]["it"])).unwrap()).unwrap();
    assert!(bcrypt::verify(RANDOM[0], line.strip_prefix("admin:").unwrap()).unwrap());
}

#[test]
fn what_cannot_be_derived_again_is_in_doubt() {
    let derivations: [Form; 6] = [
        str::to_uppercase,
        |it| base64(&format!("key: {}", &it[..3])),
        |it| sha256(it)[..8].into(),
        |it| format!("md5{}", sha256(&format!("admin{it}"))),
        |it| hash(&format!("{it}!"), it),
        |it| it.chars().rev().collect(),
    ];
    for derive in derivations {
        let refusal = repeated_with(RANDOM, "sha256sum", deriving(derive)).unwrap_err().to_string();
        assert!(refusal.contains("field: \"/it\""), "{refusal}");
    }
    let pairs: [(Form, Form); 2] = [(sha256, |it| it.into()), (|it| pem("KEY", it), |it| pem("CERTIFICATE", &it[..3]))];
    for (kept, other) in pairs {
        let chart = |it: &str, _: &str| vec![secret("pre-install", json!({"it": kept(it)})), json!({"it": other(it)})];
        assert!(repeated(chart).unwrap_err().to_string().contains("in doubt"));
    }
}

#[test]
fn a_digest_beside_a_password_may_be_of_an_edited_value_too() {
    let chart = |random: &str, user: &str| {
        vec![secret("pre-install", json!({"it": random, "sum": format!("md5{}", sha256(&format!("{user}{random}")))}))]
    };
    assert!(repeated(chart).unwrap_err().to_string().contains("/data/sum"));
    let cut_short = |it: &str, user: &str| {
        vec![secret("pre-install", json!({"it": it, "sum": sha256(&format!("{user}{it}"))[..8]}))]
    };
    assert!(repeated(cut_short).unwrap_err().to_string().contains("/data/sum"));
    assert!(repeated(|random, _| vec![secret("pre-install", json!({"it": sha256(random)}))]).is_ok());
}

#[test]
fn a_copy_that_may_or_may_not_be_escaped_is_in_doubt_unless_a_hook_has_it() {
    let (random, url) = (["p@ss-word", "u8YbNw2LgHs5j", "G3vTn6Ze0oXyi"], |it: &str| format!("db://a:{it}@host"));
    assert!(repeated_with(random, "urlquery", deriving(url)).unwrap_err().to_string().contains("in doubt"));
    assert_eq!(repeated_with(random, "", deriving(url)).unwrap()[1]["it"], url(random[0]));
    let chart = |it: &str, _: &str| vec![secret("pre-install", json!({"it": it, "url": url(&escape::for_query(it))}))];
    assert_eq!(content(&repeated_with(random, "urlquery", chart).unwrap()[0], "url"), url("p%40ss-word"));
}

#[test]
fn only_a_template_that_can_see_the_password_is_in_doubt() {
    for (source, doubts) in [("{{ $it := randAlpha 9 }}", 0), (r#"{{ set .Values "it" (randAlpha 9) }}"#, 1)] {
        let [live, mut objects, mut again] = RANDOM.map(|random| deriving(str::to_uppercase)(random, ""));
        let (templates, live) = (["hook", "other"].map(String::from), [(0, live[0].clone())].into());
        let restored = keep(&mut objects, &templates, &mut again, &live, &Sources(vec![source.into()])).unwrap();
        assert_eq!(restored.doubts.len(), doubts, "{source}");
    }
}

#[test]
fn a_copy_that_has_been_given_another_password_keeps_that() {
    let with_copy = |copy: fn(&str, &str) -> String| {
        let objects = repeated_with(["Kq7zW1mPx4Rt9", "u8YbNw2LgHs5j", "G3vTn6Ze0oXyi"], "", |random, value| {
            let own = if value == "then" { "changed-by-hand" } else { random };
            vec![secret("pre-install", json!({"a": random, "b": copy(own, value)}))]
        });
        objects.map(|objects| content(&objects[0], "b")).ok()
    };
    assert_eq!(with_copy(|it, _| it.into()).unwrap(), "changed-by-hand");
    assert_eq!(with_copy(|it, _| format!("db://a:{it}@host")).unwrap(), "db://a:changed-by-hand@host");
    assert_eq!(with_copy(|it, host| format!("db://a:{it}@{host}")), None);
}

#[test]
fn certificates_and_the_checksums_of_pods_raise_no_doubt() {
    let forms: [Form; 3] = [|it| format!("\n{it}"), |it| format!("data: {}", base64(it)), base64];
    for form in forms {
        let chart = |random: &str, _: &str| {
            let pod = json!({"template": {"metadata": {"annotations": {"checksum": &sha256(random)[..9]}}}});
            let [certificate, authority] = [2, 3].map(|length| form(&pem("CERTIFICATE", &random[..length])));
            vec![
                secret("pre-install", json!({"it": random, "crt": certificate})),
                json!({"ca": authority, "spec": pod}),
            ]
        };
        assert_eq!(content(&repeated(chart).unwrap()[0], "crt"), form(&pem("CERTIFICATE", "se")));
    }
    let chart =
        |it: &str, _: &str| vec![secret("pre-install", json!({"ca": pem("CERTIFICATE", "a"), "it": pem("KEY", it)}))];
    assert_eq!(content(&repeated(chart).unwrap()[0], "it"), pem("KEY", "first-random"));
}
