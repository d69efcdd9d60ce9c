//! Which values a plan must not show: it often ends up in the log of a CI job.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use shturval_engine::{Pass, Write, passwords_of};
use shturval_helm::redact::{holds_secret, is_reference, key_of_item, sounds_secret};
use shturval_util::json::{self, Values, entries, text};
use shturval_util::secrets::{MASK, SHORTEST_SECRET, Secrets, decode_data, embedded, mask_embedded};
use shturval_util::{base64_runs, digest, escape};

pub const SECRET_FIELDS: [&str; 2] = ["data", "stringData"];
/// Everything under such a key is masked. `key` and `cert` would take all of keycloak and cert-manager.
const SECRET_SECTIONS: [&str; 4] = ["password", "secret", "token", "credential"];
/// Masking a shorter text wherever it occurs would garble the objects.
const SHORTEST_IN_OBJECTS: usize = 6;
const UNREADABLE: &str = "(not shown, because the Secrets of the release cannot be read)";

pub struct Mask {
    /// The content of the release's Secrets, a value to a line.
    in_secrets: String,
    /// Its passwords, with their escapes and digests. The chart may have made one up, or have looked it up.
    /// None if they cannot be read, so that no diff can be shown.
    passwords: Option<Vec<String>>,
    /// What `valuesFrom` and the hooks have read from Secrets.
    read: Secrets,
    /// Without the rendered objects, there is no telling which text is bound for a Secret.
    hides_all_text: bool,
}

impl Mask {
    pub async fn new(pass: &Pass<'_>, objects: Vec<&Value>, hides_all_text: bool) -> Self {
        let mut in_secrets = String::new();
        for secret in objects.iter().filter(|object| object["kind"] == "Secret") {
            for (_, value) in SECRET_FIELDS.iter().flat_map(|field| entries(&secret[field])) {
                let decoded = decode_data(value).unwrap_or_default();
                in_secrets += &format!("{}\n{}\n", text(value), String::from_utf8_lossy(&decoded));
            }
        }
        let passwords = passwords_of(&pass.engine.cluster, &pass.snapshot, &objects).await;
        let passwords = passwords.map(|found| found.iter().flat_map(|password| spellings(password)).collect());
        Self { in_secrets, passwords, read: pass.secrets.clone(), hides_all_text }
    }

    /// Where a hook puts what it has read from a Secret, the release has what that Secret held before.
    pub fn note_replaced(&self, old: &Values, new: &Values) {
        let new: BTreeMap<_, _> = json::leaves(new).into_iter().collect();
        let is_secret = |path: &Vec<&str>| new.get(path).is_some_and(|value| self.read.occur_in(value));
        let replaced = json::leaves(old).into_iter().filter(|(path, value)| !value.is_array() && is_secret(path));
        replaced.flat_map(|(_, value)| json::scalars(value)).for_each(|text| self.read.add(&text));
    }

    /// `hidden` collects what is surely secret.
    pub fn value(&self, value: &Value, path: &[&str], hidden: &mut Vec<String>) -> Value {
        let plain = match value {
            Value::Object(fields) => {
                // An environment variable is named by a sibling of its value.
                let name = |key| if key == "value" { text(&value["name"]) } else { key };
                return fields
                    .iter()
                    .map(|(key, field)| (key, self.value(field, &[path, &[name(key.as_str())]].concat(), hidden)))
                    .collect();
            }
            Value::Array(items) => {
                let key = |index| key_of_item(items, index, path.last().unwrap_or(&""));
                let item = |(index, item)| self.value(item, &[path, &[key(index)]].concat(), hidden);
                return items.iter().enumerate().map(item).collect();
            }
            Value::String(plain) if !plain.is_empty() => plain.clone(),
            Value::Number(number) => number.to_string(),
            _ => return value.clone(),
        };
        let is_in_section = path.iter().any(|key| SECRET_SECTIONS.iter().any(|word| key.to_lowercase().contains(word)));
        let is_in_secret = match plain.len() < SHORTEST_SECRET {
            true => value.is_string() && self.in_secrets.lines().any(|line| line == plain),
            false => self.in_secrets.contains(&plain),
        };
        let is_read = self.read.contains(&plain) || self.read.mask(&plain) != plain;
        hidden.extend(embedded(&plain).into_iter().map(String::from));
        let key = path.last().unwrap_or(&"");
        // The name of a Secret is often that of the release, and masking it would garble every object.
        let is_sure = holds_secret(key)
            || (!is_reference(key) && is_in_section)
            || (is_in_secret && !key.starts_with("existing"));
        hidden.extend(is_sure.then(|| plain.clone()));
        let is_masked = is_in_section
            || is_in_secret
            || is_read
            || is_sure
            || sounds_secret(key)
            || (self.hides_all_text && value.is_string());
        match value {
            _ if is_masked => MASK.into(),
            Value::String(text) => mask_embedded(text).into(),
            _ => value.clone(),
        }
    }

    /// Masks passwords that a chart puts outside a Secret, and those that the objects have until they are written.
    pub fn diffs<'a>(
        &self,
        diffs: impl Iterator<Item = &'a mut String>,
        values: impl Iterator<Item = &'a Values>,
        writes: &[Write],
    ) {
        let Some(mut hidden) = self.passwords.clone() else {
            return diffs.filter(|diff| !diff.is_empty()).for_each(|diff| *diff = UNREADABLE.into());
        };
        for before in writes.iter().filter_map(|write| write.before.as_ref().filter(|it| **it != write.after)) {
            find_secrets(before, "", &mut hidden);
        }
        values.flat_map(json::leaves).for_each(|(path, value)| drop(self.value(value, &path, &mut hidden)));
        let mut lines: Vec<_> =
            hidden.iter().flat_map(|secret| secret.lines()).filter(|line| line.len() >= SHORTEST_IN_OBJECTS).collect();
        lines.sort_by_key(|line| std::cmp::Reverse(line.len()));
        let has_secret = |text: &str| lines.iter().any(|line| text.contains(line)) || !embedded(text).is_empty();
        let mask_run =
            |_: &str, inner: &str| (has_secret(inner) || has_secret(&base64_runs::decoded(inner))).then(|| MASK.into());
        for diff in diffs {
            *diff = mask_embedded(&self.read.mask(&base64_runs::replace(diff, mask_run)));
            lines.iter().for_each(|line| *diff = diff.replace(line, MASK));
        }
    }
}

fn spellings(password: &str) -> Vec<String> {
    let escaped = [escape::for_query, escape::for_go_json].map(|escape| escape(password));
    let digests = [digest::sha1, digest::sha256, digest::sha512].map(|digest| digest(password.as_bytes()));
    [&escaped[..], &digests, &[password.into(), BASE64_STANDARD.encode(password)]].concat()
}

/// An object names Secrets everywhere, so only the keys and variables that stand for a secret itself count.
fn find_secrets(value: &Value, key: &str, hidden: &mut Vec<String>) {
    let name = |key| if key == "value" { text(&value["name"]) } else { key };
    entries(value).for_each(|(key, field)| find_secrets(field, name(key), hidden));
    json::items(value).iter().for_each(|item| find_secrets(item, key, hidden));
    hidden.extend(value.as_str().filter(|_| holds_secret(key)).map(String::from));
}
