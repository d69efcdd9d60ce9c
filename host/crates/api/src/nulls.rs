//! Client-side `kubectl apply` drops every key whose value is null, and in Helm values a null means something. So
//! those are taken from the copy of the manifest that kubectl leaves in an annotation.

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

/// The values that have `arrived`, with the nulls that were lost on the way. None if there are none.
pub fn restored(metadata: &ObjectMeta, arrived: &Values) -> Option<Values> {
    let (lost, mut tree) = (lost(metadata, arrived), Value::from(arrived.clone()));
    lost.iter()
        .for_each(|pointer| put_null(&mut tree, &pointer.split('/').skip(1).map(json::unescape).collect::<Vec<_>>()));
    Some(std::mem::take(json::map_at(&mut tree, &[]))).filter(|restored| restored != arrived)
}

/// kubectl also drops a map that has nothing but nulls. What has since been given another shape stays as it is.
fn put_null(value: &mut Value, path: &[String]) {
    let Some((key, rest)) = path.split_first() else { return };
    let inner = match value {
        Value::Array(items) => key.parse().ok().and_then(|index: usize| items.get_mut(index)),
        Value::Object(fields) if rest.is_empty() => Some(fields.entry(key).or_insert(Value::Null)),
        Value::Object(fields) if rest.iter().any(|key| key.parse::<usize>().is_ok()) => fields.get_mut(key),
        Value::Object(fields) => Some(fields.entry(key).or_insert(Values::new().into())),
        _ => None,
    };
    inner.into_iter().for_each(|inner| put_null(inner, rest));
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

/// Says what becomes of these nulls, with the cure. None if there are none.
pub fn warning(nulls: &[String]) -> Option<String> {
    let dotted = |pointer: &String| {
        let keys: Vec<_> = pointer.split('/').skip(1).map(json::unescape).collect();
        json::dotted(&keys.iter().map(String::as_str).collect::<Vec<_>>())
    };
    let keys = text::listed(nulls.iter().map(dotted), 5, ", ");
    (!keys.is_empty()).then(|| {
        format!(
            "client-side kubectl apply drops a key that has no value, so {keys} counts only through kubectl's \
             annotation, from the next change on at the latest; apply with --server-side to have it in the spec"
        )
    })
}

/// The [`warning`] for the `customvalues` of a file that has yet to be applied.
pub fn fragile(values: &Values) -> Option<String> {
    warning(&pointers(&values.clone().into()))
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
        assert!(warning(&lost).unwrap().contains(r#"so a.-d, a."b/c", list.1.e counts"#));
        for (arrived, expected) in [
            (arrived, values),
            (json!({"list": 1}), json!({"a": {"b/c": null, "-d": null}, "kept": null, "list": 1})),
            (json!({"a": 1, "kept": 1, "other": 1}), Value::Null),
        ] {
            assert_eq!(json!(restored(&metadata, arrived.as_object().unwrap())), expected);
        }
    }
}
