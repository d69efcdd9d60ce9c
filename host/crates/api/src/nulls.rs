//! Client-side `kubectl apply` drops every key whose value is null, and in Helm values a null means something.

use kube::core::ObjectMeta;
use serde_json::Value;
use shturval_util::json::{self, Values, child, entries, items};
use shturval_util::text;

use crate::names;

/// The JSON pointers of the keys with a null, at any depth.
pub fn pointers(value: &Value) -> Vec<String> {
    let fields = entries(value).map(|(key, field)| (child("", key), field));
    let listed = items(value).iter().enumerate().filter(|(_, item)| !item.is_null());
    let below = |(step, inner): (String, &Value)| match inner {
        Value::Null => vec![step],
        _ => pointers(inner).into_iter().map(|rest| format!("{step}{rest}")).collect(),
    };
    fields.chain(listed.map(|(index, item)| (format!("/{index}"), item))).flat_map(below).collect()
}

/// The nulls that an object's `customvalues` were typed with, and that never `arrived`. Only kubectl's annotation has
/// them.
pub fn lost(metadata: &ObjectMeta, arrived: &Values) -> Vec<String> {
    let typed = metadata.annotations.as_ref().and_then(|all| all.get(names::LAST_APPLIED));
    let Some(typed) = typed.filter(|typed| typed.contains("null")) else { return Vec::new() };
    let (typed, arrived) = (serde_json::from_str::<Value>(typed).unwrap_or_default(), Value::from(arrived.clone()));
    let mut lost = pointers(&typed["spec"]["customvalues"]);
    lost.retain(|pointer| arrived.pointer(pointer).is_none());
    lost
}

/// The values without those of these nulls that they have.
pub fn without(values: &Values, nulls: &[String]) -> Values {
    let mut tree = Value::from(values.clone());
    for pointer in nulls {
        if tree.pointer(pointer).is_some_and(Value::is_null) {
            json::remove(&mut tree, pointer);
        }
    }
    std::mem::take(json::map_at(&mut tree, &[]))
}

/// Says what becomes of these nulls, with the cure. None if there are none. A patch's `-name` has a cure of its own.
pub fn warning(nulls: &[String], is_patch: bool) -> Option<String> {
    let keys = |pointer: &String| -> Vec<String> { pointer.split('/').skip(1).map(json::unescape).collect() };
    let is_deletion = |keys: &Vec<String>| is_patch && keys.last().is_some_and(|key| key.starts_with('-'));
    let (deletions, others): (Vec<_>, Vec<_>) = nulls.iter().map(keys).partition(is_deletion);
    let [deletions, others] = [deletions, others].map(|paths| {
        let dotted = |keys: &Vec<String>| json::dotted(&keys.iter().map(String::as_str).collect::<Vec<_>>());
        text::listed(paths.iter().map(dotted), 5, ", ")
    });
    let effect = match (&*deletions, &*others) {
        ("", "") => return None,
        (_, "") => format!("{deletions} deletes nothing; write `-name: \"\"` or"),
        ("", _) => format!("the null at {others} cancels no default;"),
        _ => format!("{deletions} deletes nothing and the null at {others} cancels no default;"),
    };
    Some(format!("client-side kubectl apply drops a key that has no value, so {effect} apply with --server-side"))
}

/// The [`warning`] for the `customvalues` of a file that has yet to be applied.
pub fn fragile(values: &Values, is_patch: bool) -> Option<String> {
    warning(&pointers(&values.clone().into()), is_patch)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_null_is_lost_if_it_was_typed_and_has_not_arrived() {
        let values = json!({"a": {"b/c": null, "-d": null}, "kept": null, "list": [null, {"e": null}]});
        let typed = json!({"spec": {"customvalues": values}}).to_string();
        let metadata =
            ObjectMeta { annotations: Some([(names::LAST_APPLIED.into(), typed)].into()), ..Default::default() };
        let arrived = json!({"a": {}, "kept": null, "list": [null, {}]});
        let lost = lost(&metadata, arrived.as_object().unwrap());
        assert_eq!(Value::from(without(values.as_object().unwrap(), &lost)), arrived);
        let said = warning(&lost, true).unwrap();
        assert!(said.contains(r#"a.-d deletes nothing and the null at a."b/c", list.1.e cancels"#), "{said}");
        assert!(!warning(&lost, false).unwrap().contains("deletes"));
    }
}
