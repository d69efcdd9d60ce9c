//! Puts stand-ins in the place of the texts of an object that `lookup` has found. A chart can still parse what is left.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex_lite::{Captures, Regex};
use serde_json::{Value, json};
use shturval_util::json::text;
use shturval_util::secrets::{is_switch, stand_ins};

use crate::redact::sounds_secret;

/// The kinds that charts look up for other things than passwords.
const HARMLESS_KINDS: &str = "Namespace Node Service ServiceAccount PersistentVolumeClaim PersistentVolume \
    StorageClass IngressClass CustomResourceDefinition APIService";
/// In bytes. A longer text, such as one of Helm's records, becomes one stand-in.
const LONGEST_FILE: usize = 64 << 10;

/// What stands between the separators of a URL, a connection string or a file of settings.
static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"[^\s"'=:,;&/@{}\[\]]+"#).ok());

/// Whether an object of this kind may have a password.
pub fn may_have_passwords(kind: &str) -> bool {
    HARMLESS_KINDS.split(' ').all(|harmless| harmless != kind)
}

/// Replaces the values of an object of this `kind`, other than those that say which object it is.
pub(crate) fn disguise(object: &mut Value, kind: &str) {
    for (field, value) in object.as_object_mut().into_iter().flatten() {
        match field.as_str() {
            "apiVersion" | "kind" => {}
            "type" if kind == "Secret" => {}
            "data" if kind == "Secret" => values_mut(value).for_each(disguise_encoded),
            "metadata" => value.get_mut("annotations").into_iter().for_each(disguise_annotations),
            _ => disguise_tree(value),
        }
    }
}

fn values_mut(map: &mut Value) -> impl Iterator<Item = &mut Value> {
    map.as_object_mut().into_iter().flat_map(|fields| fields.values_mut())
}

/// A chart may check that its own release owns the object.
fn disguise_annotations(annotations: &mut Value) {
    let entries = annotations.as_object_mut().into_iter().flatten();
    entries.filter(|(key, _)| !key.starts_with("meta.helm.sh/")).for_each(|(_, value)| disguise_tree(value));
}

fn disguise_encoded(value: &mut Value) {
    let decoded = BASE64_STANDARD.decode(text(value)).unwrap_or_default();
    *value = BASE64_STANDARD.encode(disguised(&String::from_utf8_lossy(&decoded))).into();
}

fn disguise_tree(tree: &mut Value) {
    match tree {
        Value::Object(fields) => fields.values_mut().for_each(disguise_tree),
        Value::Array(items) => items.iter_mut().for_each(disguise_tree),
        Value::String(text) => *text = disguised(text),
        Value::Number(_) => *tree = json!(1),
        Value::Bool(_) | Value::Null => {}
    }
}

fn disguised(text: &str) -> String {
    // A chart may sign with it. It is masked all the same, since it is not made of the chart's words.
    if text.trim_start().starts_with("-----BEGIN ") && text.trim_end().ends_with("-----") {
        return text.into();
    }
    if text.len() > LONGEST_FILE {
        return stand_ins::word(0);
    }
    let is_file = text.trim().contains('\n');
    let replacement = |found: &Captures| {
        let Some(token) = found.get(0) else { return String::new() };
        let (before, word, after) = (&text[..token.start()], token.as_str(), &text[token.end()..]);
        let begins_line = || before.trim_end_matches([' ', '\t', '-']).chars().next_back().is_none_or(|it| it == '\n');
        let is_assigned = after.trim_start_matches(' ').starts_with([':', '=']);
        let is_key = after.starts_with("\":") || (is_assigned && (sounds_secret(word) || (is_file && begins_line())));
        let is_syntax = after.starts_with("://") || is_switch(word) || (is_file && word.len() == 1);
        match is_key || is_syntax {
            true => word.into(),
            false if word.bytes().all(|it| it.is_ascii_digit()) => "1".into(),
            false => stand_ins::word(0),
        }
    };
    TOKEN.as_ref().map_or(String::new(), |pattern| pattern.replace_all(text, replacement).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_loses_its_values_and_keeps_its_form() {
        for (text, expected) in [
            ("swordfish", "X"),
            ("", ""),
            ("my cat is ok", "X X X X"),
            ("Admin:123", "X:1"),
            ("postgres://app:swordfish@db:5432/shop", "postgres://X:X@X:1/X"),
            ("password=swordfish", "password=X"),
            (r#"{"db-word":"swordfish","port":5432,"tls":true}"#, r#"{"db-word":"X","port":1,"tls":true}"#),
            ("db:\n  word: sword:fish\n  hosts:\n  - name: a.b\n", "db:\n  word: X:X\n  hosts:\n  - name: X\n"),
            ("-----BEGIN CERTIFICATE-----\nMIIB\n-----END-----", "-----BEGIN CERTIFICATE-----\nMIIB\n-----END-----"),
        ] {
            assert_eq!(disguised(text).replace(&stand_ins::word(0), "X"), expected);
        }
    }

    #[test]
    fn an_object_keeps_only_what_says_which_one_it_is() {
        let secret = |word: &str| {
            let annotations = json!({"meta.helm.sh/release-name": "shop", "copy": word});
            let metadata = json!({"name": "db", "labels": {"app": "shop"}, "annotations": annotations});
            json!({"kind": "Secret", "type": "Opaque", "metadata": metadata, "data": {"a": BASE64_STANDARD.encode(word)}})
        };
        let user = |word: &str, pin: u32| json!({"kind": "User", "spec": {"logins": [{"word": word, "pin": pin}]}});
        let stand_in = &stand_ins::word(0);
        for (mut object, expected) in
            [(secret("swordfish"), secret(stand_in)), (user("admin", 4821), user(stand_in, 1))]
        {
            disguise(&mut object, text(&expected["kind"]));
            assert_eq!(object, expected);
        }
    }
}
