//! Finds the secret values of a service, and moves them into a Secret.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};
use shturval_api::ValuesReference;
use shturval_helm::redact::holds_secret;
use shturval_util::json::{self, Values, entries, items, text};
use shturval_util::secrets::embedded;
use shturval_util::text::listed;
use shturval_util::yaml;

use super::draft::Draft;

/// Returns the Secret if `moves_them`, and otherwise only warns.
pub fn handle(service: &str, draft: &mut Draft, moves_them: bool) -> Result<Option<Value>> {
    let (public, secret) = split(&draft.spec.customvalues, &draft.in_secrets);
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
fn split(values: &Values, in_secrets: &BTreeSet<String>) -> (Values, Values) {
    let (mut public, mut secret) = (Values::new(), Values::new());
    for (key, value) in values {
        match value {
            Value::Object(inner) if !inner.is_empty() && value.get("value").is_none() => {
                let (rest, moved) = split(inner, in_secrets);
                public.extend((!rest.is_empty()).then(|| (key.clone(), rest.into())));
                secret.extend((!moved.is_empty()).then(|| (key.clone(), moved.into())));
            }
            _ if is_secret(key, value, in_secrets) => _ = secret.insert(key.clone(), value.clone()),
            _ => _ = public.insert(key.clone(), value.clone()),
        }
    }
    (public, secret)
}

fn is_secret(key: &str, value: &Value, in_secrets: &BTreeSet<String>) -> bool {
    // A `value` is named by its sibling, or by its parent.
    let name = |inner| if inner == "value" { value["name"].as_str().unwrap_or(key) } else { inner };
    match value {
        Value::Object(_) => entries(value).any(|(key, field)| is_secret(name(key.as_str()), field, in_secrets)),
        Value::Array(_) => items(value).iter().any(|item| is_secret(key, item, in_secrets)),
        Value::Number(_) => holds_secret(key),
        _ => match text(value) {
            "" => false,
            text => {
                holds_secret(key)
                    || in_secrets.contains(text)
                    || !embedded(text).is_empty()
                    || is_file_with_secret(text)
            }
        },
    }
}

/// A private key, or a configuration with a line such as `password: …`.
fn is_file_with_secret(text: &str) -> bool {
    let sets_secret = |line: &str| {
        let setting = line.split_once([':', '=']).filter(|(_, value)| !value.trim().is_empty());
        setting.is_some_and(|(key, _)| holds_secret(key.trim().trim_matches('"')))
    };
    text.contains("PRIVATE KEY-----") || (text.contains('\n') && text.lines().any(sets_secret))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_parts_give_the_values_again() {
        let public = "{auth: {user: app, existingSecret: db, password: ''}, gone: null, empty: {}, list: [1]}";
        let secret = "{auth: {adminPassword: 1234}, db: {url: 'pg://a:b@c'}, env: [{name: A}, {name: API_TOKEN, value: x}], \
                      seed: abcdef, token: {value: v}, config: \"a = 1\\nclient_secret = z\\n\"}";
        let [public, secret] = [public, secret].map(|text| yaml::parse(text).unwrap().as_object().unwrap().clone());
        let mut values = secret.clone();
        json::overlay(&mut values, &public);
        assert_eq!(split(&values, &["abcdef".into()].into()), (public, secret));
    }
}
