use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shturval_plugin_sdk::defaults::merge::merge;
use shturval_plugin_sdk::merge::Patch;
use shturval_plugin_sdk::{Mode, Value, Values, json};

fn patched(base: &Values, patches: &[&Values]) -> Values {
    let patches = patches.iter().map(|values| Patch { values: (*values).clone(), ..Patch::default() }).collect();
    merge(Mode::Auto, base.clone(), patches).values
}

#[test]
fn values_merge_by_the_documented_rules() {
    let cases = [
        ("maps merge", json!({"a": {"x": 1}}), json!({"a": {"y": 2}}), json!({"a": {"x": 1, "y": 2}})),
        ("lists are replaced", json!({"a": [1, 2]}), json!({"a": [3]}), json!({"a": [3]})),
        ("a map replaces a scalar", json!({"a": 1}), json!({"a": {"b": 1, "-c": 0}}), json!({"a": {"b": 1}})),
        ("null is kept", json!({"a": {"b": 1}}), json!({"a": {"b": null}}), json!({"a": {"b": null}})),
        ("deletion at depth", json!({"a": {"b": 1, "c": 2}}), json!({"a": {"-b": "any"}}), json!({"a": {"c": 2}})),
        ("deletions come first", json!({"a": {"x": 1}}), json!({"a": {"y": 2}, "-a": ""}), json!({"a": {"y": 2}})),
        (
            "deleting nothing adds nothing",
            json!({"s": 1}),
            json!({"a": {"b": {"-c": ""}}, "s": {"-d": ""}}),
            json!({"s": 1}),
        ),
        ("an empty map is a value", json!({}), json!({"a": {}}), json!({"a": {}})),
        ("no marker in the base", json!({"-v": 1, "v": 2}), json!({}), json!({"-v": 1, "v": 2})),
        ("no marker in lists", json!({}), json!({"a": [{"-b": 1}]}), json!({"a": [{"-b": 1}]})),
        ("a dashed key can be deleted", json!({"-v": 1}), json!({"--v": ""}), json!({})),
    ];
    for (name, base, patch, expected) in cases {
        let merged = patched(base.as_object().unwrap(), &[patch.as_object().unwrap()]);
        assert_eq!(Value::Object(merged), expected, "{name}");
    }
}

#[test]
fn the_patch_that_changed_the_mode_is_named() {
    let patch = |name: &str, mode| Patch { name: name.into(), mode, ..Patch::default() };
    let patches = vec![patch("on", Some(Mode::Auto)), patch("tune", Some(Mode::Auto)), patch("silent", None)];
    let merged = merge(Mode::Manual, Values::new(), patches);
    assert_eq!((merged.mode, merged.mode_set_by.as_deref()), (Mode::Auto, Some("on")));
    assert_eq!(merged.applied, ["on", "tune", "silent"]);
}

fn values(keys: &'static str) -> impl Strategy<Value = Values> {
    let map = move |value| prop::collection::btree_map(keys, value, 0..4).prop_map(Values::from_iter);
    let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), Just(json!([1])), Just(json!("s"))];
    map(leaf.prop_recursive(3, 16, 3, move |inner| map(inner).prop_map(Value::Object)).boxed())
}

fn has_marker(values: &Values) -> bool {
    values.iter().any(|(key, value)| key.starts_with('-') || value.as_object().is_some_and(has_marker))
}

fn holds_every_leaf(result: &Values, patch: &Values) -> bool {
    patch.iter().all(|(key, value)| match (result.get(key), value) {
        (Some(Value::Object(result)), Value::Object(patch)) => holds_every_leaf(result, patch),
        (found, value) => found == Some(value),
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn applying_a_patch_twice_changes_nothing_more(base in values("[a-c]"), patch in values("-?[a-c]")) {
        prop_assert_eq!(patched(&base, &[&patch]), patched(&base, &[&patch, &patch]));
    }

    #[test]
    fn no_marker_reaches_helm(base in values("[a-c]"), first in values("-?[a-c]"), second in values("-?[a-c]")) {
        prop_assert!(!has_marker(&patched(&base, &[&first, &second])));
    }

    #[test]
    fn the_last_patch_wins(base in values("[a-c]"), first in values("-?[a-c]"), last in values("[a-c]")) {
        prop_assert!(holds_every_leaf(&patched(&base, &[&first, &last]), &last));
    }

    #[test]
    fn keys_that_no_patch_names_are_untouched(base in values("[a-c]"), patch in values("-?[x-z]")) {
        prop_assert!(holds_every_leaf(&patched(&base, &[&patch]), &base));
    }
}
