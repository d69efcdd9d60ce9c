//! The rules of `default-merge`.

use crate::merge::{Merged, Patch};
use crate::{Mode, Value, Values};

/// Applies the patches in the order given. Maps merge, anything else is replaced, and a key `-name` deletes `name`.
pub fn merge(mode: Mode, values: Values, patches: Vec<Patch>) -> Merged {
    merge_with(mode, values, patches, &|_, patch| patch)
}

/// Decides the result where both the values so far and a patch have a list.
pub type ListRule<'a> = &'a dyn Fn(Vec<Value>, Vec<Value>) -> Vec<Value>;

/// Like [`merge`], with another rule for lists.
pub fn merge_with(mode: Mode, values: Values, patches: Vec<Patch>, lists: ListRule) -> Merged {
    let mut merged = Merged { mode, mode_set_by: None, values, applied: Vec::new() };
    for patch in patches {
        overlay(&mut merged.values, patch.values, lists);
        // Most patches repeat `mode: auto`; the one to name is the one that changed it.
        if let Some(mode) = patch.mode.filter(|mode| *mode != merged.mode) {
            merged.mode = mode;
            merged.mode_set_by = Some(patch.name.clone());
        }
        merged.applied.push(patch.name);
    }
    merged
}

/// Applies one patch's values to `base`.
pub fn overlay(base: &mut Values, patch: Values, lists: ListRule) {
    for deleted in patch.keys().filter_map(|key| deletion(key)) {
        base.remove(deleted);
    }
    for (key, new) in patch.into_iter().filter(|(key, _)| deletion(key).is_none()) {
        let value = match (base.remove(&key), new) {
            (Some(Value::Object(mut old)), Value::Object(new)) => {
                overlay(&mut old, new, lists);
                Some(Value::Object(old))
            }
            // Deleting what is not there must change nothing, or it would cause an upgrade.
            (old, Value::Object(new)) if only_deletes(&new) => old,
            (_, Value::Object(new)) => {
                let mut fresh = Values::new();
                overlay(&mut fresh, new, lists);
                Some(Value::Object(fresh))
            }
            (Some(Value::Array(old)), Value::Array(new)) => Some(Value::Array(lists(old, new))),
            (_, new) => Some(new),
        };
        base.extend(value.map(|value| (key, value)));
    }
}

fn deletion(key: &str) -> Option<&str> {
    key.strip_prefix('-').filter(|name| !name.is_empty())
}

fn only_deletes(patch: &Values) -> bool {
    !patch.is_empty()
        && patch.iter().all(|(key, value)| deletion(key).is_some() || value.as_object().is_some_and(only_deletes))
}
