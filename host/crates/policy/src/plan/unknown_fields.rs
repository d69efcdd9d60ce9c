//! Tells a user's typo from a chart's own misplaced field. Dropping the latter is what Helm 3 has always done, whereas a
//! selector without its misspelt key selects everything.

use std::collections::BTreeSet;

use serde_json::Value;
use shturval_util::json::{Values, entries, items};

/// Every key of the values, at any depth.
pub fn value_keys(values: &Values) -> BTreeSet<String> {
    let mut keys: BTreeSet<_> = values.keys().cloned().collect();
    values.values().for_each(|value| visit(value, "", &mut |_, key| _ = keys.insert(key.into())));
    keys
}

/// The first field that the API server calls unknown, that `worked` lacks, and that is named like one of `value_keys`.
pub(super) fn typo(
    refusal: &str,
    object: &Value,
    worked: Option<&Value>,
    value_keys: &BTreeSet<String>,
) -> Option<String> {
    let unknown: BTreeSet<_> =
        refusal.split("unknown field \"").skip(1).filter_map(|it| it.split('"').next()).collect();
    let (mut accepted, mut typo) = (BTreeSet::new(), None);
    visit(worked.unwrap_or(&Value::Null), "", &mut |path, _| _ = accepted.insert(without_positions(path)));
    // A key may have dots, so only the object says where the last one of a path begins.
    visit(object, "", &mut |path, key| {
        if unknown.contains(path) && value_keys.contains(key) && !accepted.contains(&without_positions(path)) {
            typo.get_or_insert_with(|| path.to_owned());
        }
    });
    typo
}

/// Calls `found` with the path of each field as the API server spells it, and with its key.
fn visit(value: &Value, path: &str, found: &mut dyn FnMut(&str, &str)) {
    for (key, field) in entries(value) {
        let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        found(&path, key);
        visit(field, &path, found);
    }
    for (position, item) in items(value).iter().enumerate() {
        visit(item, &format!("{path}[{position}]"), found);
    }
}

/// A field is not new because its container has moved in the list.
fn without_positions(path: &str) -> String {
    path.split('[').map(|part| part.split_once(']').map_or(part, |(_, rest)| rest)).collect()
}

#[cfg(test)]
mod tests {
    use shturval_util::yaml;

    use super::*;

    #[test]
    fn only_a_new_field_that_is_named_like_a_value_is_a_typo() {
        let object = yaml::parse("{from: [{}, {matchLabel: {}, app.io/name: a}]}").unwrap();
        for (path, worked, values, is_typo) in [
            ("from[1].matchLabel", "{}", "{clients: [{matchLabel: {}}]}", true),
            ("from[1].app.io/name", "{}", "{clients: {app.io/name: a}}", true),
            ("from[1].matchLabel", "{}", "{clients: matchLabel}", false),
            ("from[1].matchLabel", "{from: [{matchLabel: {}}]}", "{matchLabel: {}}", false),
        ] {
            let refusal = format!("strict decoding error: unknown field \"other\", unknown field \"{path}\"");
            let keys = value_keys(yaml::parse(values).unwrap().as_object().unwrap());
            let found = typo(&refusal, &object, Some(&yaml::parse(worked).unwrap()), &keys);
            assert_eq!(found.as_deref(), is_typo.then_some(path), "{path} after {worked} with {values}");
        }
    }
}
