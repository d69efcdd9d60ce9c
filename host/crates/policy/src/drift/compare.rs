//! The local comparison. It may suspect too much, which costs a dry run, but must never suspect too little.

use serde_json::Value;
use shturval_api::group_of;
use shturval_util::json::{self, child};
use shturval_util::units::parse_quantity;

/// Fields of built-in kinds that the server leaves out when they are zero. Others, being pointers, mean something
/// else when absent.
const OMITTED_WHEN_ZERO: [&str; 16] = [
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "initialDelaySeconds",
    "minReadySeconds",
    "nodePort",
    "paused",
    "priorityClassName",
    "publishNotReadyAddresses",
    "readOnly",
    "stdin",
    "subPath",
    "tty",
    "value",
    "loadBalancerIP",
    "apiGroup",
];
/// Parts of the pointers of fields that hold quantities, which the server respells: `1000m` becomes `1`.
const QUANTITY_FIELDS: [&str; 4] = ["/resources/", "/hard/", "/limits/", "/sizeLimit"];

/// The JSON pointers at which `live` may differ from what `desired` declares.
pub fn suspects(desired: &Value, live: &Value) -> Vec<String> {
    let mut comparison = Comparison { is_built_in: is_built_in(desired), found: Vec::new() };
    comparison.visit(desired, live, "");
    comparison.found
}

/// Whether the object's group is one of Kubernetes' own.
pub fn is_built_in(object: &Value) -> bool {
    let group = group_of(json::text(&object["apiVersion"]));
    !group.contains('.') || group.ends_with(".k8s.io")
}

struct Comparison {
    is_built_in: bool,
    found: Vec<String>,
}

impl Comparison {
    fn visit(&mut self, desired: &Value, live: &Value, pointer: &str) {
        let is_same = match (desired, live) {
            (Value::Null, _) => true,
            (Value::Object(fields), Value::Object(_) | Value::Null) => {
                fields.iter().for_each(|(key, field)| self.visit(field, &live[key], &child(pointer, key)));
                // A selector is replaced as a whole, so an added key changes what it declares.
                let is_selector =
                    pointer.to_ascii_lowercase().ends_with("selector") || pointer.ends_with("/matchLabels");
                !(is_selector && json::entries(live).any(|(key, _)| !fields.contains_key(key)))
            }
            (Value::Array(items), Value::Null) => items.is_empty(),
            (Value::Array(items), Value::Array(live)) if items.len() == live.len() => {
                let pairs = items.iter().zip(live).enumerate();
                pairs.for_each(|(index, (item, live))| self.visit(item, live, &format!("{pointer}/{index}")));
                true
            }
            _ => json::same(desired, live) || (self.is_built_in && is_normalised(desired, live, pointer)),
        };
        if !is_same {
            self.found.push(pointer.into());
        }
    }
}

fn is_normalised(desired: &Value, live: &Value, pointer: &str) -> bool {
    if !pointer.starts_with("/spec/") || pointer.contains("/metadata/") {
        return false;
    }
    if live.is_null() {
        let is_zero = *desired == 0 || *desired == false || *desired == "";
        return is_zero && OMITTED_WHEN_ZERO.contains(&pointer.rsplit('/').next().unwrap_or_default());
    }
    let quantity = |value: &Value| parse_quantity(&value.as_str().map_or_else(|| value.to_string(), String::from));
    QUANTITY_FIELDS.iter().any(|field| pointer.contains(field))
        && quantity(desired).is_some_and(|it| Some(it) == quantity(live))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_declared_fields_that_differ_are_suspects() {
        let cpu = |cpu: Value| json!({"spec": {"resources": {"limits": {"cpu": cpu}}}});
        let cases: [(&str, Value, Value, &[&str]); 12] = [
            ("an added field", json!({"data": {"a": "1"}}), json!({"data": {"a": "1", "b": "2"}}), &[]),
            ("an edit", json!({"data": {"a/b": "1"}}), json!({"data": {"a/b": "2"}}), &["/data/a~1b"]),
            ("a removed map", json!({"data": {"a": "1"}}), json!({}), &["/data/a"]),
            ("empty things", json!({"a": [], "b": {}, "c": null}), json!({"c": 1}), &[]),
            ("a shorter list", json!({"a": [1, 2]}), json!({"a": [1]}), &["/a"]),
            ("a quantity", cpu(json!(0.5)), cpu(json!("500m")), &[]),
            ("another quantity", cpu(json!("1")), cpu(json!("2")), &["/spec/resources/limits/cpu"]),
            ("text like a quantity", json!({"data": {"cpu": "1000m"}}), json!({"data": {"cpu": "1"}}), &["/data/cpu"]),
            ("an omitted zero", json!({"spec": {"hostNetwork": false}}), json!({"spec": {}}), &[]),
            ("a zero that counts", json!({"spec": {"replicas": 0}}), json!({"spec": {}}), &["/spec/replicas"]),
            (
                "a narrower selector",
                json!({"selector": {"a": "1"}}),
                json!({"selector": {"a": "1", "b": "2"}}),
                &["/selector"],
            ),
            ("another type", json!({"a": {"b": 1}}), json!({"a": "b"}), &["/a"]),
        ];
        for (situation, desired, live, expected) in cases {
            assert_eq!(suspects(&desired, &live), expected, "{situation}");
        }
    }
}
