//! Finds the passwords that the files and the charts have themselves: by their key, by their form, or because a Secret
//! is made of them. It is given only public forms, so its masks tell nothing about the cluster's secrets.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde_json::Value;
use shturval_helm::redact::{holds_secret, is_reference, key_of_field, key_of_item, sounds_secret, under_secret_keys};
use shturval_util::base64_runs;
use shturval_util::json::{self, Values};
use shturval_util::secrets::{MASK, Names, SHORTEST_SECRET, Secrets, embedded, held_by, mask_embedded, stand_ins};

use super::known::{add_all, secrets_in};

/// Everything under such a key is masked. `key` and `cert` would take all of keycloak and cert-manager.
const SECRET_SECTIONS: [&str; 4] = ["password", "secret", "token", "credential"];
/// Masking a shorter text that may be no secret wherever it occurs would garble the objects.
const SHORTEST_GUESS: usize = 6;

/// A digest, and what stands before it if it is that of an image, which an excerpt may have cut off.
static DIGEST: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"([@…]sha256:)?[0-9a-f]{32,}").ok());

/// The texts that are taken for passwords.
pub struct Guesses {
    /// What the Secrets among the objects hold.
    in_secrets: BTreeSet<String>,
    /// The texts that are masked wherever they stand.
    hidden: Secrets,
    /// The texts of the values. A digest among them is a commit or an image, and not what a chart has computed.
    given: BTreeSet<String>,
}

impl Guesses {
    /// From the values and objects of the revisions of a release in this namespace.
    pub fn new(values: &[&Values], objects: &[&Value], namespace: &str) -> Self {
        let guesses = Self {
            in_secrets: objects.iter().flat_map(|object| held_by(object)).collect(),
            hidden: Secrets::default(),
            given: values.iter().flat_map(|values| values.values()).flat_map(json::scalars).collect(),
        };
        let mut found = objects.iter().flat_map(|object| under_secret_keys(object, "")).map(String::from).collect();
        for (path, value) in values.iter().flat_map(|values| json::leaves(values)) {
            guesses.judge(value, &path, &mut found);
        }
        let lines = found.iter().flat_map(|secret| secret.lines()).filter(|line| line.len() >= SHORTEST_GUESS);
        let texts = secrets_in(&guesses.in_secrets).chain(lines);
        // A Secret often has the name of the release, as a user or a host.
        let names = Names::of(objects.iter().copied(), [&namespace.to_owned()]);
        add_all(&guesses.hidden, texts.filter(|text| !names.have(text)));
        guesses
    }

    /// The value at this path, without them.
    pub fn mask_value(&self, value: &Value, path: &[&str]) -> Value {
        let mut shown = self.judge(value, path, &mut Vec::new());
        self.hidden.mask_tree(&mut shown);
        shown
    }

    /// A text of an object, or one that may quote an object, without them.
    pub fn mask_text(&self, text: &str) -> String {
        let has_password = |inner: &str| !embedded(&base64_runs::decoded(inner)).is_empty();
        let text = base64_runs::replace(text, |_, inner| has_password(inner).then(|| MASK.into()));
        let text = mask_embedded(&stand_ins::mask(&self.hidden.mask(&text)));
        // Anybody could try passwords against the checksum of a file that has one.
        let is_given = |found: &Captures| found.get(1).is_some() || self.given.iter().any(|it| it.contains(&found[0]));
        let blank = |found: &Captures| if is_given(found) { found[0].to_owned() } else { MASK.into() };
        DIGEST.as_ref().map_or(text.clone(), |pattern| pattern.replace_all(&text, blank).into_owned())
    }

    /// The value without what its key or its place says is secret. `hidden` collects what is surely so.
    fn judge(&self, value: &Value, path: &[&str], hidden: &mut Vec<String>) -> Value {
        let plain = match value {
            Value::Object(fields) => {
                return fields
                    .iter()
                    .map(|(key, field)| (key, self.judge(field, &[path, &[key_of_field(value, key)]].concat(), hidden)))
                    .collect();
            }
            Value::Array(items) => {
                let key = |index| key_of_item(items, index, path.last().unwrap_or(&""));
                let item = |(index, item)| self.judge(item, &[path, &[key(index)]].concat(), hidden);
                return items.iter().enumerate().map(item).collect();
            }
            Value::String(plain) if !plain.is_empty() => plain.clone(),
            Value::Number(number) => number.to_string(),
            _ => return value.clone(),
        };
        let is_section = |key: &&str| SECRET_SECTIONS.iter().any(|word| key.to_lowercase().contains(word));
        // A subchart may be named external-secrets.
        let is_in_section = path.iter().any(is_section) && !path.contains(&"image");
        let is_in_secret = self.is_in_secret(&plain, value.is_string());
        hidden.extend(embedded(&plain).into_iter().map(String::from));
        let key = path.last().unwrap_or(&"");
        // The name of a Secret is often that of the release, and masking it would garble every object.
        let is_sure = holds_secret(key)
            || (!is_reference(key) && is_in_section)
            || (is_in_secret && !key.starts_with("existing"));
        hidden.extend(is_sure.then(|| plain.clone()));
        match value {
            _ if is_in_section || is_in_secret || is_sure || sounds_secret(key) => MASK.into(),
            Value::String(text) => mask_embedded(text).into(),
            _ => value.clone(),
        }
    }

    fn is_in_secret(&self, plain: &str, is_text: bool) -> bool {
        let decoded = base64_runs::decoded(plain);
        self.in_secrets.iter().any(|content| match plain.len() < SHORTEST_SECRET {
            true => is_text && content.lines().any(|line| line == plain),
            false => content.contains(plain.trim()) || *content == decoded.trim(),
        })
    }
}
