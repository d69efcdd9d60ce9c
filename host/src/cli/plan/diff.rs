//! Differences in values and objects, with secrets masked.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::Value;

use crate::cluster::group_of;
use crate::helm::redact::{self, MASK};
use crate::json::{self, Values, entries, text};
use crate::wasm::ObjectRef;
use crate::yaml;

const SECRET_FIELDS: [&str; 2] = ["data", "stringData"];

#[derive(Serialize)]
pub struct ValueChange {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Value>,
}

#[derive(Serialize)]
pub struct ObjectChange {
    #[serde(flatten)]
    pub object: ObjectRef,
    /// `added`, `changed`, `removed`, or `kept` for one that leaves the release but not the cluster.
    pub change: &'static str,
    /// Unified, without headers.
    pub diff: String,
}

/// A value is masked if its key sounds secret, or if it ends up in a Secret among `objects`.
pub fn values<'a>(old: Option<&Values>, new: &Values, objects: impl Iterator<Item = &'a Value>) -> Vec<ValueChange> {
    let mut secrets = String::new();
    for secret in objects.filter(|object| object["kind"] == "Secret") {
        let decoded = entries(&secret["data"]).filter_map(|(_, value)| BASE64_STANDARD.decode(text(value)).ok());
        secrets.extend(decoded.map(|bytes| String::from_utf8_lossy(&bytes).into_owned() + "\n"));
        secrets.extend(
            SECRET_FIELDS
                .iter()
                .flat_map(|field| entries(&secret[field]))
                .map(|(_, value)| format!("{}\n", text(value))),
        );
    }
    let (old, new): (BTreeMap<_, _>, BTreeMap<_, _>) =
        (old.into_iter().flat_map(json::leaves).collect(), json::leaves(new).into_iter().collect());
    let change = |path: &Vec<&str>| {
        let (from, to) = (old.get(path), new.get(path));
        let show = |value: &&Value| masked(value, path.last().unwrap_or(&""), &secrets);
        (!from.zip(to).is_some_and(|(from, to)| json::same(from, to))).then(|| ValueChange {
            path: json::dotted(path),
            from: from.map(show),
            to: to.map(show),
        })
    };
    old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(change).collect()
}

fn masked(value: &Value, key: &str, secrets: &str) -> Value {
    let plain = match value {
        // An environment variable is named by a sibling of its value.
        Value::Object(fields) => {
            return fields
                .iter()
                .map(|(key, field)| {
                    (key, masked(field, if key == "value" { text(&value["name"]) } else { key }, secrets))
                })
                .collect();
        }
        Value::Array(items) => return items.iter().map(|item| masked(item, key, secrets)).collect(),
        Value::String(plain) => plain.clone(),
        Value::Number(number) => number.to_string(),
        _ => return value.clone(),
    };
    let is_in_secret = !plain.is_empty()
        && if plain.len() < redact::SHORTEST_SECRET {
            value.is_string() && secrets.lines().any(|line| line == plain)
        } else {
            secrets.contains(&plain)
        };
    if is_in_secret || (redact::sounds_secret(key) && !plain.is_empty()) { MASK.into() } else { value.clone() }
}

/// `kept` says for each of `old` whether it stays in the cluster when the release drops it.
pub fn objects(old: &[Value], kept: &[bool], new: &[Value], namespace: &str) -> Vec<ObjectChange> {
    let key = |object: &Value| {
        let reference = ObjectRef::of(object);
        (
            reference.kind,
            group_of(&reference.api_version).to_owned(),
            reference.namespace.unwrap_or(namespace.into()),
            reference.name,
        )
    };
    let (old, new): (BTreeMap<_, _>, BTreeMap<_, _>) =
        (old.iter().zip(kept).map(|it| (key(it.0), it)).collect(), new.iter().map(|it| (key(it), it)).collect());
    let change = |key| {
        let (object, change, diff) = match (old.get(key), new.get(key)) {
            (Some((before, _)), Some(after)) if json::same(before, after) => return None,
            (Some((before, _)), Some(after)) => (*after, "changed", unified(before, after)),
            (Some((before, is_kept)), None) => (*before, if **is_kept { "kept" } else { "removed" }, String::new()),
            (None, after) => (*after?, "added", unified(&Value::Null, after?)),
        };
        Some(ObjectChange { object: ObjectRef::of(object), change, diff })
    };
    old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(change).collect()
}

fn unified(before: &Value, after: &Value) -> String {
    let print = |object: &Value, other: &Value, side: &str| {
        let mut shown = object.clone();
        for field in SECRET_FIELDS.iter().filter(|_| object["kind"] == "Secret") {
            for (key, value) in shown.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten() {
                *value = if other[field].get(key).is_none_or(|other| other == value) {
                    MASK.into()
                } else {
                    format!("{MASK} ({side})").into()
                };
            }
        }
        if object.is_null() { String::new() } else { yaml::print(&shown).unwrap_or_default() }
    };
    let (before, after) = (print(before, after, "before"), print(after, before, "after"));
    let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(&before, &after);
    diff.unified_diff().context_radius(2).to_string()
}
