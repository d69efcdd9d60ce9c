//! What a client-side apply loses. It tells the entries of a list apart by one field, and removes all that share it:
//! when port 53 for UDP leaves a Service, so does port 53 for TCP.

use serde_json::Value;
use shturval_util::json::{child, entries, items};

use crate::drift;

/// The lists of built-in kinds in which charts repeat a merge key, each with that key.
const MERGE_KEYS: [(&str, &str); 8] = [
    ("env", "name"),
    ("hostAliases", "ip"),
    ("imagePullSecrets", "name"),
    ("ports", "containerPort"),
    ("ports", "port"),
    ("topologySpreadConstraints", "topologyKey"),
    ("volumeMounts", "mountPath"),
    ("volumes", "name"),
];

/// Describes entries that `new` declares, and that a client-side apply from `old` would remove all the same.
pub fn first_loss(old: &Value, new: &Value) -> Option<String> {
    drift::is_built_in(new).then(|| search(old, new, "")).flatten()
}

fn search(old: &Value, new: &Value, pointer: &str) -> Option<String> {
    let in_fields = entries(new).find_map(|(name, list)| {
        let pointer = child(pointer, name);
        let mut keys = MERGE_KEYS.iter().filter(|(known, _)| known == name);
        let thinned = keys.find_map(|(_, key)| Some((key, thinned(&old[name], list, key)?)));
        thinned
            .map(|(key, value)| format!("every entry with {key} {value} in {pointer}"))
            .or_else(|| search(&old[name], list, &pointer))
    });
    // The lists that lead to such lists are those of containers, which go by name.
    in_fields.or_else(|| {
        items(new).iter().enumerate().find_map(|(index, item)| {
            let former = items(old).iter().find(|former| former["name"] == item["name"])?;
            search(former, item, &format!("{pointer}/{index}"))
        })
    })
}

/// A value of `key` that fewer entries have than before, but still some.
fn thinned<'a>(old: &Value, new: &'a Value, key: &str) -> Option<&'a Value> {
    let count = |list: &Value, value: &Value| items(list).iter().filter(|item| item[key] == *value).count();
    items(new).iter().filter_map(|item| item.get(key)).find(|value| count(new, value) < count(old, value))
}

#[cfg(test)]
mod tests {
    use shturval_util::yaml;

    use super::*;

    #[test]
    fn an_entry_is_lost_only_if_its_twin_leaves() {
        let pod = |version: &str, env: &str| {
            yaml::parse(&format!("{{apiVersion: {version}, containers: [{{name: c, env: [{env}]}}]}}")).unwrap()
        };
        let twins = "{name: A}, {name: B}, {name: A}";
        for (version, new, loss) in [
            ("v1", "{name: A}, {name: B}", Some(r#"every entry with name "A" in /containers/0/env"#)),
            ("v1", "{name: A}, {name: A}", None),
            ("v1", "{name: B}", None),
            ("example.test/v1", "{name: A}", None),
        ] {
            assert_eq!(first_loss(&pod(version, twins), &pod(version, new)).as_deref(), loss, "{new}");
        }
    }
}
