//! Checks an object against its CRD without an API server.

use serde_json::Value;
use shturval_util::json::{self, entries, items, text};
use shturval_util::text::did_you_mean;

use super::crds;
use crate::rules::Finding;

/// The fields of `metadata` that Kubernetes knows, which a CRD's schema does not list.
const METADATA_FIELDS: &str = "name generateName namespace labels annotations finalizers ownerReferences uid \
    resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds managedFields selfLink";

/// Checks an object's kind, version, metadata and spec. Unknown fields are errors, and `status` is not looked at.
pub fn check(object: &Value) -> Vec<Finding> {
    let mut findings = Vec::new();
    let kind = text(&object["kind"]);
    let Some(crd) = crds::for_kind(kind) else {
        let kinds = crds::ALL.iter().map(|crd| text(&crd["spec"]["names"]["kind"]));
        return vec![Finding::error("/kind", format!("there is no kind {kind:?}{}", did_you_mean(kind, kinds)))];
    };
    let versions = items(&crd["spec"]["versions"]);
    let name = |version: &Value| format!("{}/{}", super::names::GROUP, text(&version["name"]));
    let Some(version) = versions.iter().find(|version| object["apiVersion"] == name(version)) else {
        let served = versions.iter().map(name).collect::<Vec<_>>().join(" or ");
        return vec![Finding::error("/apiVersion", format!("must be {served}"))];
    };
    let mut body = object.clone();
    json::map_at(&mut body, &[]).retain(|key, _| !["apiVersion", "kind", "metadata", "status"].contains(&key.as_str()));
    metadata(&object["metadata"], &mut findings);
    value(&body, &version["schema"]["openAPIV3Schema"], "", &mut findings);
    findings
}

fn metadata(metadata: &Value, findings: &mut Vec<Finding>) {
    let name = serde_json::json!({"type": "string", "maxLength": 253, "pattern": r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"});
    let strings = serde_json::json!({"type": "object", "additionalProperties": {"type": "string"}});
    let label = serde_json::json!({"type": "string", "maxLength": 63, "pattern": r"^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$"});
    let labels = serde_json::json!({"type": "object", "additionalProperties": label});
    let field = |field| match field {
        "name" => (field, name.clone()),
        "labels" => (field, labels.clone()),
        "annotations" => (field, strings.clone()),
        _ => (field, Value::Null),
    };
    let properties: Value = METADATA_FIELDS.split_whitespace().map(field).collect();
    let schema = serde_json::json!({"type": "object", "required": ["name"], "properties": properties});
    value(metadata, &schema, "/metadata", findings);
}

fn value(found: &Value, schema: &Value, pointer: &str, findings: &mut Vec<Finding>) {
    let mut fail = |message: String| findings.push(Finding::error(pointer, message));
    match (text(&schema["type"]), found) {
        ("string", Value::String(string)) => string_faults(string, schema).into_iter().for_each(fail),
        ("", _) | ("boolean", Value::Bool(_)) => {}
        ("integer", Value::Number(number)) if number.is_i64() => {}
        ("array", Value::Array(list)) if list.is_empty() && schema["minItems"] == 1 => fail("must not be empty".into()),
        ("array", Value::Array(list)) if schema["maxItems"].as_u64().is_some_and(|most| list.len() as u64 > most) => {
            fail(format!("must have at most {} entries", schema["maxItems"]))
        }
        ("array", Value::Array(list)) => {
            for (index, item) in list.iter().enumerate() {
                value(item, &schema["items"], &format!("{pointer}/{index}"), findings);
            }
        }
        ("object", Value::Object(_)) => object(found, schema, pointer, findings),
        ("string", Value::Bool(_) | Value::Number(_)) => {
            fail(format!("must be a string, but YAML reads it as {found}; quote it"))
        }
        (expected, _) => fail(format!("must be of type {expected}")),
    }
}

fn string_faults(string: &str, schema: &Value) -> Option<String> {
    let choices: Vec<_> = items(&schema["enum"]).iter().map(text).collect();
    let (pattern, length) = (text(&schema["pattern"]), string.chars().count() as u64);
    if !choices.is_empty() && !choices.contains(&string) {
        Some(format!("must be one of {}{}", choices.join(", "), did_you_mean(string, choices.iter().copied())))
    } else if schema["maxLength"].as_u64().is_some_and(|most| length > most) {
        Some(format!("must be at most {} characters long", schema["maxLength"]))
    } else if schema["minLength"].as_u64().is_some_and(|least| length < least) {
        Some("must not be empty".into())
    } else if regex_lite::Regex::new(pattern).is_ok_and(|pattern| !pattern.is_match(string)) {
        Some(format!("must match {pattern}"))
    } else {
        None
    }
}

fn object(found: &Value, schema: &Value, pointer: &str, findings: &mut Vec<Finding>) {
    for required in items(&schema["required"]).iter().map(text).filter(|required| found[required].is_null()) {
        findings.push(Finding::error(&json::child(pointer, required), "is required"));
    }
    if schema["x-kubernetes-preserve-unknown-fields"] == true {
        return;
    }
    for (key, field) in entries(found) {
        let pointer = json::child(pointer, key);
        match schema["properties"].get(key).or(schema.get("additionalProperties")) {
            // The API server drops a null.
            Some(_) if field.is_null() => {}
            Some(schema) => value(field, schema, &pointer, findings),
            None => {
                let known = entries(&schema["properties"]).map(|(name, _)| name.as_str());
                findings.push(Finding::error(&pointer, format!("unknown field{}", did_you_mean(key, known))));
            }
        }
    }
}

/// Drops nulls as the API server does: everywhere but in free-form values.
pub fn drop_nulls(object: &mut Value) {
    object.as_array_mut().into_iter().flatten().for_each(drop_nulls);
    if let Value::Object(fields) = object {
        fields.retain(|_, field| !field.is_null());
        let typed = fields.iter_mut().filter(|(key, _)| *key != "customvalues" && *key != "settings");
        typed.for_each(|(_, field)| drop_nulls(field));
    }
}
