//! Merges an object into the live one without server-side apply: what a revision has declared and the new one lacks
//! goes, and what others have added stays.
//!
//! Helm's own merge tells list entries apart by keys from Go's types, and removes all entries that share one. This one
//! pairs entries only by a `name` that is unique, and otherwise replaces the list.

use std::collections::HashSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use shturval_util::json::{self, entries, items, map_at, text};

/// `live` with the change from any of the `former` copies to `new`.
pub(super) fn merge(former: &[Arc<Value>], new: &Value, live: &Value) -> Value {
    let former: Vec<_> = former.iter().map(AsRef::as_ref).collect();
    let mut merged = merge_value(&former, new, live);
    // Others' keys in these maps stay even if the chart drops the map. Any other map goes whole, since the server's
    // defaults in it are not valid alone.
    for key in ["data", "binaryData"].into_iter().filter(|key| live["apiVersion"] == "v1" && new[key].is_null()) {
        let former: Vec<_> = former.iter().map(|it| &it[key]).collect();
        let of_others = Some(merge_value(&former, &json!({}), &live[key])).filter(|it| entries(it).next().is_some());
        map_at(&mut merged, &[]).extend(of_others.map(|entries| (key.into(), entries)));
    }
    // A manifest may mention what the API server keeps, as in `creationTimestamp: null`.
    for key in ["creationTimestamp", "managedFields", "uid"] {
        map_at(&mut merged, &["metadata"]).extend(live["metadata"].get(key).map(|kept| (key.into(), kept.clone())));
    }
    if live["kind"] == "Secret" {
        drop_string_data(&former, new, &mut merged);
    }
    // The server adds `rollingUpdate` to a strategy of that type, and refuses it in any other.
    for strategy in ["/spec/strategy", "/spec/updateStrategy"] {
        let declared = new.pointer(strategy).unwrap_or(&Value::Null);
        if declared["type"].as_str().is_some_and(|it| it != "RollingUpdate") && declared["rollingUpdate"].is_null() {
            json::remove(&mut merged, &format!("{strategy}/rollingUpdate"));
        }
    }
    merged
}

fn merge_value(former: &[&Value], new: &Value, live: &Value) -> Value {
    match (new, live) {
        (Value::Object(fields), Value::Object(current)) => {
            let is_foreign = |key: &String| !fields.contains_key(key) && former.iter().all(|it| it[key].is_null());
            let foreign = current.iter().filter(|(key, _)| is_foreign(key)).map(|(key, field)| (key, field.clone()));
            let declared = fields.iter().filter(|(_, field)| !field.is_null()).map(|(key, field)| {
                let former: Vec<_> = former.iter().map(|it| &it[key]).collect();
                (key, merge_value(&former, field, &live[key]))
            });
            foreign.chain(declared).collect()
        }
        (Value::Array(_), Value::Array(_)) if [new, live].iter().chain(former).all(|it| has_unique_names(it)) => {
            let declared = items(new).iter().map(|item| {
                let former: Vec<_> = former.iter().map(|list| namesake(list, item)).collect();
                merge_value(&former, item, namesake(live, item))
            });
            let is_foreign = |item: &&Value| former.iter().chain([&new]).all(|list| namesake(list, item).is_null());
            declared.chain(items(live).iter().filter(is_foreign).cloned()).collect()
        }
        _ => new.clone(),
    }
}

fn has_unique_names(list: &Value) -> bool {
    let mut seen = HashSet::new();
    items(list).iter().all(|item| item["name"].as_str().is_some_and(|name| seen.insert(name)))
}

fn namesake<'a>(list: &'a Value, item: &Value) -> &'a Value {
    items(list).iter().find(|other| other["name"] == item["name"]).unwrap_or(&Value::Null)
}

/// A key that has left `stringData` leaves `data`. One that has another value by now is somebody else's.
fn drop_string_data(former: &[&Value], new: &Value, merged: &mut Value) {
    for (key, value) in former.iter().flat_map(|copy| entries(&copy["stringData"])) {
        let is_dropped = new["stringData"].get(key).is_none() && new["data"].get(key).is_none();
        if is_dropped && merged["data"][key] == BASE64_STANDARD.encode(text(value)) {
            map_at(merged, &["data"]).remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use shturval_util::yaml;

    use super::*;

    #[test]
    fn what_was_declared_goes_and_what_others_have_added_stays() {
        for (former, new, live, expected) in [
            ("{a: 1, b: 1}", "{a: 2}", "{a: 1, b: 1, c: 1}", "{a: 2, c: 1}"),
            ("{data: {a: x}}", "{}", "{apiVersion: v1, data: {a: x, b: z}}", "{apiVersion: v1, data: {b: z}}"),
            ("{probe: {path: x}}", "{}", "{probe: {path: x, timeout: 1}}", "{}"),
            ("{}", "{a: null}", "{a: 1}", "{}"),
            ("{l: [1, 2]}", "{l: [2]}", "{l: [1, 2, 3]}", "{l: [2]}"),
            (
                "{l: [{name: a, x: 1}, {name: b}]}",
                "{l: [{name: a}]}",
                "{l: [{name: a, x: 1, ca: z}, {name: b}, {name: c}]}",
                "{l: [{name: a, ca: z}, {name: c}]}",
            ),
            // Twins, of which Helm's merge would remove both.
            (
                "{l: [{name: t, port: 53}, {name: u, port: 53}]}",
                "{l: [{name: u, port: 53}]}",
                "{l: [{name: t, port: 53}, {name: u, port: 53}]}",
                "{l: [{name: u, port: 53}]}",
            ),
            ("{l: [{name: a}, {name: a}]}", "{l: [{name: a}]}", "{l: [{name: a}, {name: a}]}", "{l: [{name: a}]}"),
            (
                "{}",
                "{spec: {strategy: {type: Recreate}}}",
                "{spec: {strategy: {type: RollingUpdate, rollingUpdate: {}}}}",
                "{spec: {strategy: {type: Recreate}}}",
            ),
            (
                "{stringData: {old: t, filled: ''}}",
                "{}",
                "{kind: Secret, data: {old: dA==, filled: Zg==}}",
                "{kind: Secret, data: {filled: Zg==}}",
            ),
        ] {
            let [former, new, live, expected] = [former, new, live, expected].map(|it| yaml::parse(it).unwrap());
            let mut merged = merge(&[former.into()], &new, &live);
            json::remove(&mut merged, "/metadata");
            assert_eq!(merged, expected, "{new} over {live}");
        }
    }
}
