//! Which values a plan must not show: it often ends up in the log of a CI job.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use shturval_helm::redact::{MASK, SHORTEST_SECRET, sounds_secret};
use shturval_util::json::{self, Values, entries, text};

pub const SECRET_FIELDS: [&str; 2] = ["data", "stringData"];
/// Everything under such a key is masked. `key` and `cert` would take all of keycloak and cert-manager.
const SECRET_SECTIONS: [&str; 4] = ["password", "secret", "token", "credential"];
/// Masking a shorter text wherever it occurs would garble the objects.
const SHORTEST_IN_OBJECTS: usize = 6;

pub struct Mask {
    /// The content of the release's Secrets, a value to a line.
    in_secrets: String,
    /// Without the rendered objects, there is no telling which text is bound for a Secret.
    hides_all_text: bool,
}

impl Mask {
    pub fn new<'a>(objects: impl Iterator<Item = &'a Value>, hides_all_text: bool) -> Self {
        let mut in_secrets = String::new();
        for secret in objects.filter(|object| object["kind"] == "Secret") {
            for (_, value) in SECRET_FIELDS.iter().flat_map(|field| entries(&secret[field])) {
                let decoded = BASE64_STANDARD.decode(text(value)).unwrap_or_default();
                in_secrets += &format!("{}\n{}\n", text(value), String::from_utf8_lossy(&decoded));
            }
        }
        Self { in_secrets, hides_all_text }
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
            Value::Array(items) => return items.iter().map(|item| self.value(item, path, hidden)).collect(),
            Value::String(plain) if !plain.is_empty() => plain.clone(),
            Value::Number(number) => number.to_string(),
            _ => return value.clone(),
        };
        let is_in_section = path.iter().any(|key| SECRET_SECTIONS.iter().any(|word| key.to_lowercase().contains(word)));
        let is_in_secret = match plain.len() < SHORTEST_SECRET {
            true => value.is_string() && self.in_secrets.lines().any(|line| line == plain),
            false => self.in_secrets.contains(&plain),
        };
        hidden.extend((is_in_section || is_in_secret).then_some(plain));
        let is_masked = is_in_section
            || is_in_secret
            || path.last().is_some_and(|key| sounds_secret(key))
            || (self.hides_all_text && value.is_string());
        if is_masked { MASK.into() } else { value.clone() }
    }

    /// Masks passwords that a chart puts outside a Secret.
    pub fn diffs<'a>(&self, diffs: impl Iterator<Item = &'a mut String>, values: impl Iterator<Item = &'a Values>) {
        let mut hidden = Vec::new();
        values.flat_map(json::leaves).for_each(|(path, value)| drop(self.value(value, &path, &mut hidden)));
        let mut lines: Vec<_> =
            hidden.iter().flat_map(|secret| secret.lines()).filter(|line| line.len() >= SHORTEST_IN_OBJECTS).collect();
        lines.sort_by_key(|line| std::cmp::Reverse(line.len()));
        for diff in diffs {
            lines.iter().for_each(|line| *diff = diff.replace(line, MASK));
        }
    }
}
