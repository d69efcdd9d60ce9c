//! What one CRD has that another lacks, whether or not anything uses it.

use serde_json::Value;
use shturval_util::json::{entries, items, map_at, text};

pub(super) const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
/// The JSON pointer of a version's schema.
pub(super) const SCHEMA: &str = "/schema/openAPIV3Schema";

/// The API versions in which a CRD's objects can be read. The one that is stored comes first, since it needs no
/// conversion webhook, which may be down.
pub fn served_versions(crd: &Value) -> Vec<String> {
    let mut served: Vec<_> = items(&crd["spec"]["versions"]).iter().filter(|it| it["served"] == true).collect();
    served.sort_by_key(|version| version["storage"] != true);
    served.iter().map(|version| format!("{}/{}", text(&crd["spec"]["group"]), text(&version["name"]))).collect()
}

/// A version in which objects are stored, and that `new` does not have.
pub fn dropped_storage<'a>(live: &'a Value, new: &Value) -> Option<&'a str> {
    items(&live["status"]["storedVersions"]).iter().map(text).find(|name| version(new, name).is_none())
}

/// A served version or a property that `old` has and `new` lacks.
pub fn first_loss(old: &Value, new: &Value) -> Option<String> {
    items(&old["spec"]["versions"]).iter().find_map(|before| {
        let name = text(&before["name"]);
        let Some(after) = version(new, name).filter(|after| after["served"] == true || before["served"] != true) else {
            return Some(format!("version {name}"));
        };
        let path = lost_property(&before["schema"]["openAPIV3Schema"], &after["schema"]["openAPIV3Schema"])?;
        Some(format!("property {name}{path}"))
    })
}

/// `new`, with the versions and properties that only `old` has.
pub fn widened(old: &Value, new: &Value) -> Value {
    let mut versions = items(&new["spec"]["versions"]).to_vec();
    for before in items(&old["spec"]["versions"]) {
        match versions.iter_mut().find(|after| after["name"] == before["name"]) {
            Some(after) => {
                map_at(after, &[]).extend((before["served"] == true).then(|| ("served".into(), true.into())));
                after.pointer_mut(SCHEMA).into_iter().for_each(|it| widen(&before["schema"]["openAPIV3Schema"], it));
            }
            None => {
                let mut kept = before.clone();
                map_at(&mut kept, &[]).insert("storage".into(), false.into());
                versions.push(kept);
            }
        }
    }
    let mut widened = new.clone();
    map_at(&mut widened, &["spec"]).insert("versions".into(), versions.into());
    widened
}

/// The same, or else `new` with just the versions of `old`, where the two cannot be joined without a loss.
pub fn covering(old: &Value, new: &Value) -> Value {
    let mut covering = widened(old, new);
    if dropped_storage(old, new).is_some() || first_loss(old, &covering).is_some() {
        let fields = ["versions", "conversion"].into_iter();
        map_at(&mut covering, &["spec"])
            .extend(fields.filter_map(|key| Some((key.into(), old["spec"].get(key)?.clone()))));
    }
    covering
}

pub(super) fn has_webhook(crd: &Value) -> bool {
    crd["spec"]["conversion"]["strategy"] == "Webhook"
}

pub(super) fn keeps_unknown(schema: &Value) -> bool {
    schema[KEEPS_UNKNOWN] == true || schema["additionalProperties"] == true
}

fn widen(old: &Value, new: &mut Value) {
    if old["type"] == new["type"] {
        for (name, before) in
            entries(&old["properties"]).filter(|_| new["additionalProperties"].is_null()).collect::<Vec<_>>()
        {
            widen(before, map_at(new, &["properties"]).entry(name).or_insert_with(|| before.clone()));
        }
        for key in ["additionalProperties", "items"] {
            new.get_mut(key).into_iter().filter(|it| it.is_object()).for_each(|after| widen(&old[key], after));
        }
    }
    // Where the two shapes cannot be joined, this keeps the data at least.
    if new["type"] == "object" && lost_property(old, new).is_some() {
        map_at(new, &[]).insert(KEEPS_UNKNOWN.into(), true.into());
    }
}

pub(super) fn version<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    items(&crd["spec"]["versions"]).iter().find(|version| version["name"] == name)
}

/// The path of a field that the API server keeps under the schema `old`, and would prune under `new`.
pub(super) fn lost_property(old: &Value, new: &Value) -> Option<String> {
    let prunes = |schema: &Value| matches!(text(&schema["type"]), "object" | "array") && !keeps_unknown(schema);
    let is_newly_typed = |(name, schema): (&String, &Value)| old["properties"].get(name).is_none() && prunes(schema);
    if keeps_unknown(old) && (!keeps_unknown(new) || entries(&new["properties"]).any(is_newly_typed)) {
        return Some(".*".into());
    }
    let named = entries(&old["properties"]).map(|(name, schema)| {
        (format!(".{name}"), schema, new["properties"].get(name).unwrap_or(&new["additionalProperties"]))
    });
    let unnamed =
        [(".*", "additionalProperties"), ("[]", "items")].map(|(step, key)| (step.into(), &old[key], &new[key]));
    named.chain(unnamed).filter(|(_, before, _)| before.is_object()).find_map(|(step, before, after)| {
        match after.is_object() {
            true => Some(step + &lost_property(before, after)?),
            false => (!keeps_unknown(new)).then_some(step),
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use shturval_util::yaml;

    fn crd(versions: &[(&str, bool)], schema: &str) -> Value {
        let schema = json!({"openAPIV3Schema": yaml::parse(&schema.replace("ANY", KEEPS_UNKNOWN)).unwrap()});
        let versions = versions.iter().map(|(name, served)| json!({"name": name, "served": served, "schema": schema}));
        json!({"spec": {"versions": versions.collect::<Value>()}})
    }

    #[test]
    fn a_property_is_lost_if_the_api_server_would_prune_it() {
        for (old, new, lost) in [
            ("properties: {a: {}}", "properties: {a: {description: other}, b: {}}", None),
            ("properties: {a: {}, b: {}}", "properties: {a: {}}", Some(".b")),
            ("properties: {a: {items: {properties: {b: {}}}}}", "properties: {a: {items: {}}}", Some(".a[].b")),
            ("additionalProperties: {properties: {a: {}}}", "additionalProperties: {}", Some(".*.a")),
            ("additionalProperties: {}", "properties: {a: {}}", Some(".*")),
            ("properties: {a: {}}", "additionalProperties: {}", None),
            ("properties: {a: {}}", "ANY: true", None),
            ("ANY: true", "properties: {a: {}}", Some(".*")),
        ] {
            let found = first_loss(&crd(&[("v1", true)], old), &crd(&[("v1", true)], new));
            assert_eq!(found, lost.map(|path| format!("property v1{path}")), "{old} -> {new}");
        }
    }

    #[test]
    fn a_widened_crd_loses_nothing_of_either() {
        let object = |fields: &str| format!("{{type: object, {fields}}}");
        let list = |item: &str| object(&format!("properties: {{a: {{type: array, items: {}}}}}", object(item)));
        for (old, new) in [
            (object("properties: {a: {}, b: {}}"), object("properties: {a: {}, c: {}}")),
            (list("properties: {b: {}}"), list("properties: {c: {}}")),
            (object("ANY: true"), object("properties: {a: {}}")),
            (object("additionalProperties: {}"), object("properties: {a: {}}")),
        ] {
            let (old, new) = (crd(&[("v1", true), ("v2", true)], &old), crd(&[("v2", false), ("v3", true)], &new));
            let both = widened(&old, &new);
            assert_eq!([first_loss(&old, &both), first_loss(&new, &both)], [None, None], "{both}");
        }
    }

    #[test]
    fn a_version_is_lost_if_it_goes_or_is_no_longer_served() {
        let old = crd(&[("v1", false), ("v2", true)], "{}");
        for (versions, lost) in [
            (&[("v1", false), ("v2", true), ("v3", true)][..], None),
            (&[("v1", true), ("v2", false)], Some("version v2")),
            (&[("v2", true)], Some("version v1")),
        ] {
            assert_eq!(first_loss(&old, &crd(versions, "{}")).as_deref(), lost, "{versions:?}");
        }
    }
}
