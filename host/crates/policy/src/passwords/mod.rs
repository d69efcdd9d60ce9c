//! The passwords that a chart makes up when it is installed.
//!
//! Helm runs the hooks of an install once, so a chart may put a random password in one and trust it to last. But an
//! install is repeated after a failure, and by then the first password may be the only one that opens the data. What is
//! made up shows in a second rendering, and is given its former content wherever the chart has put it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use shturval_api::ObjectRef;
use shturval_util::json::{self, entries, items, map_at, text};

use crate::plan::Hook;

/// A shorter text may be in another object by chance.
const MIN_DISTINCTIVE: usize = 8;

/// Whether this is a Secret that only the hooks of an install render.
pub fn is_made_once(object: &Value) -> bool {
    // A certificate opens no data, and the next attempt may have to mend the names in it.
    let may_have_password = object["kind"] == "Secret" && object["type"] != "kubernetes.io/tls";
    let is_for = |events: [&str; 2]| {
        Hook::of(object, "", String::new()).is_some_and(|it| events.iter().any(|event| it.is_for(event)))
    };
    may_have_password && is_for(["pre-install", "post-install"]) && !is_for(["pre-upgrade", "post-upgrade"])
}

/// Whether this is a claim, a volume, or a StatefulSet that makes claims.
pub fn stores_data(object: &Value) -> bool {
    matches!(text(&object["kind"]), "PersistentVolumeClaim" | "PersistentVolume")
        || !items(&object["spec"]["volumeClaimTemplates"]).is_empty()
}

/// Whether the live Secret can become this one without being deleted.
pub fn can_be_updated(live: &Value, secret: &Value) -> bool {
    let is_frozen = live["immutable"] == true && (secret["immutable"] != true || contents(live) != contents(secret));
    live["type"] == secret["type"].as_str().filter(|it| !it.is_empty()).unwrap_or("Opaque") && !is_frozen
}

/// Gives the `objects` of a rendering the passwords that the `live` Secrets have, which are listed by position. `again`
/// is a second rendering. Returns the keys that have been kept, by position too.
pub fn keep(
    objects: &mut [Value],
    mut again: Vec<Value>,
    live: &BTreeMap<usize, Value>,
) -> Result<BTreeMap<usize, BTreeSet<String>>> {
    let mut candidates = Vec::new();
    for (position, live) in live {
        let mut rendered = objects.get(*position).map(contents).unwrap_or_default();
        candidates.extend(
            contents(live).into_iter().filter_map(|(key, old)| Some((rendered.remove(&key)?, *position, key, old))),
        );
    }
    // A password comes before the address that has it, and before its hash.
    candidates.sort_by_key(|(new, ..)| (!hashes(new).is_empty(), new.len()));

    let (mut kept, mut made_up) = (BTreeMap::<_, BTreeSet<_>>::new(), Vec::new());
    for (_, position, key, old) in candidates {
        let (secret, place) = (&objects[position], ObjectRef::of(&objects[position]));
        let twin = again.get(position).filter(|twin| ObjectRef::of(twin) == place);
        let content = |secret: &Value| contents(secret).remove(&key);
        let (Some(new), Some(other)) = (content(secret), twin.and_then(content)) else { continue };
        if new == other || is_hash_of_a_value(&new, &made_up) {
            continue;
        }
        ensure!(
            has_same_frame(&old, &new, &other),
            "the key {key} of the hook {place} may have a password that the chart has made up, amid text that has \
             changed since; edit that text in the live Secret too, or delete the Secret if no data depends on it"
        );
        for (objects, new) in [(&mut *objects, &new), (&mut again[..], &other)] {
            objects.iter_mut().filter(|_| new.len() >= MIN_DISTINCTIVE).for_each(|it| substitute(it, new, &old));
            set_content(&mut objects[position], &key, &old);
        }
        made_up.push(new);
        kept.entry(position).or_default().insert(key);
    }
    Ok(kept)
}

/// What the API server makes of a Secret's `data` and `stringData`.
fn contents(secret: &Value) -> BTreeMap<String, Vec<u8>> {
    let decode = |(key, value): (&String, &Value)| Some((key.clone(), BASE64_STANDARD.decode(text(value)).ok()?));
    let plain = entries(&secret["stringData"]).map(|(key, value)| (key.clone(), text(value).into()));
    entries(&secret["data"]).filter_map(decode).chain(plain).collect()
}

fn set_content(secret: &mut Value, key: &str, content: &[u8]) {
    if contents(secret).get(key).is_none_or(|present| present != content) {
        json::remove(secret, &format!("/stringData/{key}"));
        map_at(secret, &["data"]).insert(key.into(), BASE64_STANDARD.encode(content).into());
    }
}

/// Puts `old` in the place of `new`, be that plain, in base64, or inside the data of a Secret.
fn substitute(object: &mut Value, new: &[u8], old: &[u8]) {
    if let (Ok(new), Ok(old)) = (str::from_utf8(new), str::from_utf8(old)) {
        let held = if object["kind"] == "Secret" { contents(object) } else { BTreeMap::new() };
        replace_in_strings(object, new, old);
        for (key, content) in held.iter().filter_map(|(key, content)| Some((key, str::from_utf8(content).ok()?))) {
            set_content(object, key, content.replace(new, old).as_bytes());
        }
    }
    replace_in_strings(object, &BASE64_STANDARD.encode(new), &BASE64_STANDARD.encode(old));
}

fn replace_in_strings(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::String(text) if text.contains(from) => *text = text.replace(from, to),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_in_strings(item, from, to)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace_in_strings(field, from, to)),
        _ => {}
    }
}

/// The hashes in what Helm's functions `bcrypt` and `htpasswd` have written. Empty for any other content.
fn hashes(content: &[u8]) -> Vec<&str> {
    let lines = str::from_utf8(content).unwrap_or_default().split_whitespace();
    let hashes = lines.map(|line| line.rsplit(':').next().filter(|it| it.parse::<bcrypt::HashParts>().is_ok()));
    hashes.collect::<Option<_>>().unwrap_or_default()
}

/// Its salt is made up, but the hash of a user's own password has to follow that password.
fn is_hash_of_a_value(content: &[u8], made_up: &[Vec<u8>]) -> bool {
    // Helm hashes at cost 10, and a higher one could take days to verify.
    let is_of_made_up = |hash: &&str| {
        hash.starts_with("$2a$10$") && made_up.iter().any(|password| bcrypt::verify(password, hash).unwrap_or(false))
    };
    let hashes = hashes(content);
    !hashes.is_empty() && !hashes.iter().any(is_of_made_up)
}

/// Whether the `old` content begins and ends with the words that two renderings have in common.
fn has_same_frame(old: &[u8], new: &[u8], other: &[u8]) -> bool {
    let words = |content| {
        let is_gap = |byte: &u8| byte.is_ascii_whitespace() || b":@,;\"'".contains(byte);
        <[u8]>::split(content, is_gap).filter(|word| !word.is_empty()).collect::<Vec<_>>()
    };
    let [old, new, other] = [old, new, other].map(words);
    let head = new.iter().zip(&other).take_while(|(a, b)| a == b).count();
    let tail = new.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count();
    old.starts_with(&new[..head]) && old.ends_with(&new[new.len() - tail..])
}

#[cfg(test)]
mod tests {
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
            ("pre-install", "Opaque", true),
            ("post-install,pre-delete", "kubernetes.io/basic-auth", true),
            ("pre-install", "kubernetes.io/tls", false),
            ("pre-install,pre-upgrade", "Opaque", false),
            ("pre-rollback", "Opaque", false),
        ] {
            let mut secret = secret(events, json!({}));
            secret["type"] = kind.into();
            assert_eq!(is_made_once(&secret), is_once, "{events} {kind}");
        }
    }

    #[test]
    fn every_copy_of_a_password_is_the_first_and_the_rest_follows_the_values() {
        let objects = repeated(|random, value| {
            let url = format!("db://admin:{random}@{value}");
            let copy = json!({"kind": "Secret", "data": {"url": BASE64_STANDARD.encode(&url)}});
            let job = json!({"kind": "Job", "args": [format!("--password={random}"), BASE64_STANDARD.encode(random)]});
            vec![
                secret("pre-install", json!({"password": random, "host": value, "url": url, value: random})),
                copy,
                job,
            ]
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
    fn a_hash_goes_with_its_password() {
        let objects = repeated(|random, value| {
            let salt = random.repeat(2).as_bytes()[..16].try_into().unwrap();
            let hash = |it| bcrypt::hash_with_salt(it, 10, salt).unwrap().format_for_version(bcrypt::Version::TwoA);
            vec![secret(
                "pre-install",
                json!({"password": random, "ours": hash(random), "users": format!("a:{}", hash(value))}),
            )]
        });
        let secret = &objects.unwrap()[0];
        assert!(bcrypt::verify("first-random", &content(secret, "ours")).unwrap());
        assert!(bcrypt::verify("now", &content(secret, "users")[2..]).unwrap());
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
}
