//! The parts of a CRD that stored objects use. The API server prunes a field that the schema lacks, and the next write
//! of the object makes that final.

use serde_json::{Value, json};
use shturval_util::json::{entries, items, map_at, text};
use shturval_util::text::listed;

use super::compare::{KEEPS_UNKNOWN, SCHEMA, covering, first_loss, has_webhook, keeps_unknown, lost_property, version};

/// The fields that the API server keeps in every resource, whatever its schema says.
const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];
/// How many kept parts a message has room for.
const MAX_PARTS_SHOWN: usize = 5;

/// An object of a CRD's kind for each field that a new definition would prune, or why they cannot be read.
pub type Stored = Result<Vec<Value>, String>;

/// Edits `new` so that it loses nothing of what is `stored` under `live`. Says what it has kept, if anything.
pub fn retain(live: &Value, new: &mut Value, stored: &Stored) -> Option<String> {
    let properties: Vec<_> = match stored {
        Ok(objects) => objects.iter().flat_map(|object| make_room(live, new, object)).collect(),
        Err(cause) => {
            let loss = first_loss(live, new).unwrap_or("its schema".into());
            *new = covering(live, new);
            return Some(format!("keeps {loss} and all else that the chart drops, because {cause}"));
        }
    };
    let parts = [(keep_stored_versions(live, new), "status.storedVersions has"), (properties, "stored objects use")];
    let parts = parts.into_iter().filter(|(kept, _)| !kept.is_empty());
    let parts: Vec<_> =
        parts.map(|(kept, why)| format!("{}, which {why}", listed(kept, MAX_PARTS_SHOWN, ", "))).collect();
    (!parts.is_empty()).then(|| format!("keeps {}", parts.join(", and ")))
}

/// The versions of `live` in which objects may have a field that `new` would prune.
pub fn versions_at_risk<'a>(live: &'a Value, new: &Value) -> Vec<&'a Value> {
    let loses = |(before, position): &(&Value, usize)| {
        lost_property(schema(before), schema(&new["spec"]["versions"][position])).is_some()
    };
    let mut versions: Vec<_> = successions(live, new).into_iter().filter(loses).map(|(before, _)| before).collect();
    versions.dedup();
    versions
}

/// Gives `new` back the properties of `live` that this object uses. Returns those that it has lacked.
pub fn make_room(live: &Value, new: &mut Value, object: &Value) -> Vec<String> {
    let (mut kept, own) = (Vec::new(), text(&object["apiVersion"]).rsplit('/').next().unwrap_or_default());
    for (before, position) in successions(live, new).into_iter().filter(|(before, _)| before["name"] == own) {
        let after = &mut new["spec"]["versions"][position];
        let path = format!("property {}", text(&after["name"]));
        if let Some(after) = after.pointer_mut(SCHEMA) {
            fit_fields(object, true, schema(before), after, &path, &mut kept);
        }
    }
    kept
}

fn schema(version: &Value) -> &Value {
    version.pointer(SCHEMA).unwrap_or(&Value::Null)
}

/// Each version of `live` that is in use, with the position of a version of `new` that its objects will be pruned by.
fn successions<'a>(live: &'a Value, new: &Value) -> Vec<(&'a Value, usize)> {
    let is_stored = |version: &Value| items(&live["status"]["storedVersions"]).contains(&version["name"]);
    let is_in_use = |version: &Value| version["served"] == true || version["storage"] == true || is_stored(version);
    let mut pairs = Vec::new();
    for before in items(&live["spec"]["versions"]).iter().filter(|it| is_in_use(it)) {
        for (position, after) in items(&new["spec"]["versions"]).iter().enumerate().filter(|(_, it)| is_in_use(it)) {
            // Without a webhook, an object moves to a new storage version with the fields that it has.
            let is_moved = before["storage"] == true && after["storage"] == true && !has_webhook(new);
            pairs.extend((is_moved || before["name"] == after["name"]).then_some((before, position)));
        }
    }
    pairs
}

/// The API server takes no CRD that lacks one of these.
fn keep_stored_versions(live: &Value, new: &mut Value) -> Vec<String> {
    let stored = items(&live["status"]["storedVersions"]).iter().filter_map(|name| version(live, text(name)));
    let dropped: Vec<_> = stored.filter(|it| version(new, text(&it["name"])).is_none()).collect();
    if dropped.is_empty() {
        return Vec::new();
    }
    let mut versions = items(&new["spec"]["versions"]).to_vec();
    for mut version in dropped.iter().copied().cloned() {
        map_at(&mut version, &[]).insert("storage".into(), false.into());
        versions.push(version);
    }
    if has_webhook(live) && !has_webhook(new) {
        map_at(new, &["spec"]).insert("conversion".into(), live["spec"]["conversion"].clone());
    }
    map_at(new, &["spec"]).insert("versions".into(), versions.into());
    dropped.iter().map(|version| format!("version {}", text(&version["name"]))).collect()
}

/// Edits the schema `new` so that the API server keeps all of a value that `old` has let through.
fn fit(value: &Value, old: &Value, new: &mut Value, path: &str, kept: &mut Vec<String>) {
    match value {
        Value::Object(_) if new["type"] == "object" || new["properties"].is_object() => {
            fit_fields(value, new["x-kubernetes-embedded-resource"] == true, old, new, path, kept);
        }
        Value::Array(items) if new["items"].is_object() => {
            let path = format!("{path}[]");
            items.iter().for_each(|item| fit(item, &old["items"], &mut new["items"], &path, kept));
        }
        _ if keeps_unknown(new) => {}
        // The property has another type now, under which no field is known.
        _ if has_fields(value) => {
            *new = if old.is_object() { old.clone() } else { json!({KEEPS_UNKNOWN: true}) };
            kept.push(path.into());
        }
        _ => {}
    }
}

/// The same for the fields of a map.
fn fit_fields(map: &Value, is_resource: bool, old: &Value, new: &mut Value, path: &str, kept: &mut Vec<String>) {
    for (key, field) in entries(map).filter(|(key, _)| !is_resource || !RESOURCE_FIELDS.contains(&key.as_str())) {
        let named = old["properties"].get(key);
        let before = named.unwrap_or(&old["additionalProperties"]);
        // The key of a free map is a user's text, which no message shows.
        let path = format!("{path}.{}", if named.is_some() { key } else { "*" });
        if is_default(field, before) {
            continue;
        }
        if let Some(after) = new.get_mut("properties").and_then(|properties| properties.get_mut(key)) {
            fit(field, before, after, &path, kept);
        } else if new["additionalProperties"].is_object() {
            fit(field, before, &mut new["additionalProperties"], &path, kept);
        } else if !keeps_unknown(new) {
            match named {
                Some(before) => map_at(new, &["properties"]).insert(key.clone(), before.clone()),
                None => map_at(new, &[]).insert(KEEPS_UNKNOWN.into(), true.into()),
            };
            kept.push(path);
        }
    }
}

/// Whether the API server would fill in just this by itself, once the schema is back.
fn is_default(value: &Value, schema: &Value) -> bool {
    let Some(default) = schema.get("default") else { return false };
    let is_filled_in = |(key, field): (&String, &Value)| {
        default.get(key).map_or_else(|| is_default(field, &schema["properties"][key]), |given| given == field)
    };
    let has_all = || entries(default).all(|(key, _)| value.get(key).is_some());
    default == value || (value.is_object() && has_all() && entries(value).all(is_filled_in))
}

fn has_fields(value: &Value) -> bool {
    entries(value).next().is_some() || items(value).iter().any(has_fields)
}

#[cfg(test)]
mod tests {
    use shturval_util::yaml;

    use super::*;

    /// The first version is the one that is stored.
    fn crd(versions: &[(&str, &str)]) -> Value {
        let version = |(index, (name, fields)): (usize, &(&str, &str))| {
            let fields = fields.replace("ANY", &format!("{KEEPS_UNKNOWN}: true")).replace("MAP", "type: object");
            let spec = yaml::parse(&format!("{{type: object, {fields}}}")).unwrap();
            let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
            json!({"name": name, "served": true, "storage": index == 0, "schema": schema})
        };
        let stored = [versions[0].0];
        let versions: Value = versions.iter().enumerate().map(version).collect();
        json!({"spec": {"versions": versions}, "status": {"storedVersions": stored}})
    }

    /// What is said of `new` over an object with this spec, after which it has to lose nothing.
    fn kept(live: &Value, mut new: Value, spec: &str) -> String {
        let object =
            json!({"apiVersion": "a.example/v1", "metadata": {"name": "a"}, "spec": yaml::parse(spec).unwrap()});
        let stored = Ok(versions_at_risk(live, &new).iter().map(|_| object.clone()).collect());
        let said = retain(live, &mut new, &stored).unwrap_or_default();
        assert_eq!(retain(live, &mut new, &Ok(vec![object])), None, "{new}");
        said.trim_start_matches("keeps ")
            .trim_end_matches(", which stored objects use")
            .replace(", which status.storedVersions has", "")
    }

    #[test]
    fn only_what_an_object_uses_is_kept() {
        let (a, ab) = ("properties: {a: {}}", "properties: {a: {}, b: {}}");
        let list = |fields: &str| format!("properties: {{l: {{type: array, items: {{MAP, {fields}}}}}}}");
        let nested = |fields: &str| format!("properties: {{m: {{MAP, {fields}}}}}");
        let lax = |fields: &str| list(fields).replace("array", "array, ANY");
        for (old, new, spec, expected) in [
            (ab, a, "{a: 1}", ""),
            (ab, a, "{a: 1, b: 2}", "property v1.spec.b"),
            (ab, "ANY", "{b: 2}", ""),
            ("properties: {b: {default: 2}}", a, "{b: 2}", ""),
            ("properties: {b: {default: 2}}", a, "{b: 3}", "property v1.spec.b"),
            (&nested("default: {}, properties: {b: {default: 2}}"), a, "{m: {b: 2}}", ""),
            (&list(ab), &list(a), "{l: [{a: 1}, {b: 2}]}", "property v1.spec.l[].b"),
            (&lax(&nested(ab)), &lax(&nested(a)), "{l: [{m: {b: 2}}]}", "property v1.spec.l[].m.b"),
            ("ANY", a, "{a: 1}", ""),
            ("ANY", a, "{private: 1}", "property v1.spec.*"),
            ("ANY", &format!("ANY, {}", nested(a)), "{m: {b: 2}}", "property v1.spec.*.*"),
            ("additionalProperties: {}", a, "{b: 2}", "property v1.spec.*"),
            (&nested(a), "properties: {m: {type: string}}", "{m: {a: 1}}", "property v1.spec.m"),
        ] {
            assert_eq!(kept(&crd(&[("v1", old)]), crd(&[("v1", new)]), spec), expected, "{old} -> {new}");
        }
    }

    #[test]
    fn a_stored_version_stays_and_its_fields_move_along_unless_a_webhook_converts_them() {
        let (a, ab) = ("properties: {a: {}}", "properties: {a: {}, b: {}}");
        let (live, mut new) = (crd(&[("v1", ab), ("v0", ab)]), crd(&[("v2", a)]));
        assert_eq!(kept(&live, new.clone(), "{b: 2}"), "version v1, and property v2.spec.b");
        new["spec"]["conversion"] = json!({"strategy": "Webhook"});
        assert_eq!(kept(&live, new, "{b: 2}"), "version v1");
    }

    #[test]
    fn all_is_kept_if_the_objects_cannot_be_read() {
        let live = crd(&[("v1", "properties: {m: {MAP, properties: {a: {}}}}")]);
        let mut new = crd(&[("v1", "properties: {m: {type: string}}")]);
        let said = retain(&live, &mut new, &Err("it is down".into())).unwrap();
        assert!(said.ends_with("because it is down") && first_loss(&live, &new).is_none(), "{said}: {new}");
    }
}
