//! Finds the secret values of a service, and moves them into a Secret.

use std::collections::BTreeSet;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use shturval_api::ValuesReference;
use shturval_helm::redact::{holds_secret, is_reference, key_of_item};
use shturval_util::json::{self, Values, entries};
use shturval_util::secrets::embedded;
use shturval_util::text::listed;
use shturval_util::yaml;

use super::draft::Draft;

/// Returns the Secret if `moves_them`, and otherwise only warns.
pub fn handle(service: &str, draft: &mut Draft, moves_them: bool) -> Result<Option<Value>> {
    let elsewhere = draft.plugins.iter().map(|(_, settings)| settings).chain(&draft.source.spec);
    if elsewhere.flat_map(json::scalars).any(|text| shows_secret(&text)) {
        draft
            .warnings
            .push("its repository's URL or a post-renderer shows a secret, which --secrets does not move".into());
    }
    let (public, secret) = split(&draft.spec.customvalues, Search { known: &draft.in_secrets, is_in_section: false });
    if secret.is_empty() {
        return Ok(None);
    }
    if !moves_them {
        let paths = listed(json::leaves(&secret).iter().map(|(path, _)| json::dotted(path)), 5, ", ");
        draft.warnings.push(format!("these values look secret, and --secrets would move them into a Secret: {paths}"));
        return Ok(None);
    }
    // A document goes under the inline values and over the earlier ones, so the result is the same.
    let reference = ValuesReference { name: format!("{service}-adopted-values"), ..Default::default() };
    let metadata = json!({"name": reference.name, "namespace": draft.release.namespace});
    let data = json!({reference.key(): yaml::print(&secret)?});
    draft.spec.customvalues = public;
    draft.spec.values_from.push(reference);
    Ok(Some(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})))
}

/// The other values and the secret ones. A list cannot be merged, so it goes as a whole.
fn split(values: &Values, search: Search) -> (Values, Values) {
    let (mut public, mut secret) = (Values::new(), Values::new());
    for (key, value) in values {
        match value {
            Value::Object(inner) if !inner.is_empty() && value.get("value").is_none() && value["kind"] != "Secret" => {
                let (rest, moved) = split(inner, search.under(key));
                public.extend((!rest.is_empty()).then(|| (key.clone(), rest.into())));
                secret.extend((!moved.is_empty()).then(|| (key.clone(), moved.into())));
            }
            _ if search.finds(key, value) => _ = secret.insert(key.clone(), value.clone()),
            _ => _ = public.insert(key.clone(), value.clone()),
        }
    }
    (public, secret)
}

#[derive(Clone, Copy)]
struct Search<'a> {
    /// What the release's own Secrets hold.
    known: &'a BTreeSet<String>,
    /// Whether a key further up is one such as `passwords`.
    is_in_section: bool,
}

impl Search<'_> {
    fn under(self, key: &str) -> Self {
        Self { is_in_section: self.is_in_section || holds_secret(key), ..self }
    }

    fn finds(self, key: &str, value: &Value) -> bool {
        // A `value` is named by its sibling.
        let name = |inner| if inner == "value" { value["name"].as_str().unwrap_or(inner) } else { inner };
        let is_named_so = holds_secret(key) || (self.is_in_section && !is_reference(key));
        match value {
            Value::Object(_) if value["kind"] == "Secret" && value.get("metadata").is_some() => true,
            Value::Object(_) => entries(value).any(|(inner, field)| self.under(key).finds(name(inner.as_str()), field)),
            Value::Array(list) => {
                list.iter().enumerate().any(|(index, it)| self.finds(key_of_item(list, index, key), it))
            }
            Value::Number(_) => is_named_so,
            Value::String(text) => {
                !text.is_empty() && (is_named_so || self.known.contains(text.trim()) || shows_secret(text))
            }
            _ => false,
        }
    }
}

/// Whether a text has a password in it, or is a private key, also in base64.
pub fn shows_secret(text: &str) -> bool {
    let is_key = |text: &str| text.contains("PRIVATE KEY-----");
    let decoded = BASE64_STANDARD.decode(text.trim()).unwrap_or_default();
    is_key(text) || is_key(&String::from_utf8_lossy(&decoded)) || !embedded(text).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_parts_give_the_values_again() {
        let public = "{auth: {user: app, existingSecret: db, password: ''}, gone: null, empty: {}, list: [1], secrets: {name: a}}";
        let secret = "{auth: {adminPassword: 1234}, db: {url: 'pg://a:b@c'}, env: [{name: A}, {name: API_TOKEN, value: x}], \
                      secrets: {DB: x}, args: [--password, x], extra: [{kind: Secret, metadata: {}}], \
                      seed: abcdef, token: {value: v}, config: \"a = 1\\nclient_secret = z\\n\"}";
        let [public, secret] = [public, secret].map(|text| yaml::parse(text).unwrap().as_object().unwrap().clone());
        let mut values = secret.clone();
        json::overlay(&mut values, &public);
        assert_eq!(split(&values, Search { known: &["abcdef".into()].into(), is_in_section: false }), (public, secret));
    }
}
