//! Reads and edits what a Secret holds.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use shturval_util::json::{self, entries, map_at, text};
use shturval_util::secrets::decode_data;

/// What the API server makes of a Secret's `data` and `stringData`.
pub(super) fn contents(secret: &Value) -> BTreeMap<String, Vec<u8>> {
    let decode = |(key, value): (&String, &Value)| Some((key.clone(), decode_data(value)?));
    let plain = entries(&secret["stringData"]).map(|(key, value)| (key.clone(), text(value).into()));
    entries(&secret["data"]).filter_map(decode).chain(plain).collect()
}

pub(super) fn set_content(secret: &mut Value, key: &str, content: &[u8]) {
    if contents(secret).get(key).is_none_or(|present| present != content) {
        json::remove(secret, &format!("/stringData/{key}"));
        map_at(secret, &["data"]).insert(key.into(), BASE64_STANDARD.encode(content).into());
    }
}

/// Puts `old` in the place of `new`, be that plain, in base64, or inside the data of a Secret.
pub(super) fn substitute(object: &mut Value, new: &[u8], old: &[u8]) {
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
