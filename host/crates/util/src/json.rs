//! Small tools for JSON trees.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// Helm values.
pub type Values = Map<String, Value>;

/// The string, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The list's elements, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The map's entries, or none.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The JSON pointer of a child.
pub fn child(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// The key that one step of a pointer stands for.
pub fn unescape(step: &str) -> String {
    step.replace("~1", "/").replace("~0", "~")
}

/// The map at this path. Whatever is in the way is replaced, where indexing would panic.
pub fn map_at<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Values {
    if !value.is_object() {
        *value = Value::Object(Map::new());
    }
    let Value::Object(map) = value else { unreachable!("it was just made an object") };
    match path.split_first() {
        Some((key, rest)) => map_at(map.entry(*key).or_insert(Value::Null), rest),
        None => map,
    }
}

/// Removes a map's key or a list's item by its pointer.
pub fn remove(value: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, key) = pointer.rsplit_once('/')?;
    match value.pointer_mut(parent)? {
        Value::Array(items) => key.parse().ok().filter(|index| *index < items.len()).map(|index| items.remove(index)),
        other => other.as_object_mut()?.remove(&unescape(key)),
    }
}

/// Equality as Helm sees it: it stores every number as a float.
pub fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => same_values(a, b),
        _ => a == b,
    }
}

/// Whether two maps are equal as Helm sees it. See [`same`].
pub fn same_values(a: &Values, b: &Values) -> bool {
    a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
}

/// Everything that is not a map with entries, by its path of keys.
pub fn leaves(values: &Values) -> Vec<(Vec<&str>, &Value)> {
    let mut found = Vec::new();
    for (key, value) in values {
        match value {
            Value::Object(inner) if !inner.is_empty() => {
                found.extend(
                    leaves(inner).into_iter().map(|(path, leaf)| ([&[key.as_str()], &path[..]].concat(), leaf)),
                );
            }
            leaf => found.push((vec![key.as_str()], leaf)),
        }
    }
    found
}

/// A path of keys as people write it. A key that is not a plain word is quoted.
pub fn dotted(path: &[&str]) -> String {
    let is_plain = |key: &str| !key.is_empty() && key.chars().all(|it| it.is_alphanumeric() || "_-".contains(it));
    path.iter()
        .map(|key| if is_plain(key) { key.to_string() } else { format!("{key:?}") })
        .collect::<Vec<_>>()
        .join(".")
}

/// The text of every string and number in a tree.
pub fn scalars(value: &Value) -> BTreeSet<String> {
    match value {
        Value::String(text) => [text.clone()].into(),
        Value::Number(number) => [number.to_string()].into(),
        Value::Array(items) => items.iter().flat_map(scalars).collect(),
        Value::Object(fields) => fields.values().flat_map(scalars).collect(),
        Value::Null | Value::Bool(_) => BTreeSet::new(),
    }
}

/// The keys of a tree, at any depth.
pub fn keys(value: &Value) -> Vec<String> {
    let own = entries(value).flat_map(|(key, field)| keys(field).into_iter().chain([key.clone()]));
    own.chain(items(value).iter().flat_map(keys)).collect()
}

/// Lays `over` on `values`, as Helm does with a later file: maps are merged, and anything else is replaced.
pub fn overlay(values: &mut Values, over: &Values) {
    for (key, new) in over {
        match (values.get_mut(key), new) {
            (Some(Value::Object(old)), Value::Object(new)) => overlay(old, new),
            _ => drop(values.insert(key.clone(), new.clone())),
        }
    }
}

/// Puts the `original` back wherever `edited` is the same as `stand_in`, the form of it from which it was made.
pub fn restore(edited: &mut Value, stand_in: &Value, original: &Value) {
    if same(edited, stand_in) {
        return original.clone_into(edited);
    }
    match edited {
        Value::Object(fields) => {
            let known = fields.iter_mut().filter(|(key, _)| stand_in.get(key).and(original.get(key)).is_some());
            known.for_each(|(key, field)| restore(field, &stand_in[key], &original[key]));
            // Keys may have been replaced too, and there is no telling which by which.
            let only_in = |one, other: &Value| entries(one).filter(|(key, _)| other.get(key).is_none()).collect();
            let (made_up, replaced): (Vec<_>, Vec<_>) = (only_in(stand_in, original), only_in(original, stand_in));
            let is_unedited = |(key, field): &(&String, &Value)| fields.get(*key).is_some_and(|it| same(it, field));
            if made_up.len() == replaced.len() && made_up.iter().all(is_unedited) {
                made_up.iter().for_each(|(key, _)| drop(fields.remove(*key)));
                replaced.into_iter().for_each(|(key, field)| _ = fields.entry(key).or_insert_with(|| field.clone()));
            }
        }
        Value::Array(list) if items(stand_in).len() == items(original).len() => {
            for (own, item) in list.iter_mut().enumerate() {
                let (name, known) = (name_of(item), items(stand_in));
                let equal = known.iter().position(|other| same(other, item) && name.is_none());
                let equal = Some(own).filter(|own| known.get(*own) == Some(item)).or(equal);
                let namesake = || known.iter().position(|other| name.is_some() && name_of(other) == name);
                let unnamed = || Some(own).filter(|own| name.is_none() && *own < known.len());
                if let Some(position) = equal.or_else(namesake).or_else(unnamed) {
                    restore(item, &stand_in[position], &original[position]);
                }
            }
        }
        Value::String(edited) => {
            let [stand_ins, originals] =
                [stand_in, original].map(|it| text(it).split_inclusive('\n').collect::<Vec<_>>());
            let original_of = |line| stand_ins.iter().position(|it| *it == line).map_or(line, |at| originals[at]);
            if stand_ins.len() == originals.len() {
                *edited = edited.clone().split_inclusive('\n').map(original_of).collect();
            }
        }
        _ => {}
    }
}

/// What tells a Kubernetes object from others, or an item of a list in one.
fn name_of(item: &Value) -> Option<[Value; 4]> {
    let name = [&item["kind"], &item["metadata"]["namespace"], &item["metadata"]["name"], &item["name"]];
    name.iter().any(|part| !part.is_null()).then(|| name.map(Value::clone))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_an_edit_has_left_alone_is_restored() {
        let list = |password: &str| json!([{"name": "a", "value": password}, {"name": "b", "value": password}]);
        let edited = |password: &str| {
            let moved = json!({"name": "b", "value": password, "more": "***"});
            json!([{"name": "new", "value": "***"}, moved, {"name": "a", "value": 1}])
        };
        let mut found = edited("***");
        restore(&mut found, &list("***"), &list("hunter2"));
        assert_eq!(found, edited("hunter2"));
    }
}
