//! The default merge, except that lists whose entries all have a `name` are merged entry by entry.

use shturval_plugin_sdk::defaults::merge::{merge_with, overlay};
use shturval_plugin_sdk::merge::{Merge, Merged, Patch};
use shturval_plugin_sdk::{Mode, Result, Service, Value, Values, export_merge};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct ByName {}

impl Merge for ByName {
    fn merge(&self, _: &Service, mode: Mode, values: Values, patches: Vec<Patch>) -> Result<Merged> {
        Ok(merge_with(mode, values, patches, &by_name))
    }
}

fn by_name(mut base: Vec<Value>, patch: Vec<Value>) -> Vec<Value> {
    // An empty list in a patch still clears the list.
    if patch.is_empty() || !base.iter().chain(&patch).all(|entry| entry["name"].is_string()) {
        return patch;
    }
    for entry in patch {
        match (base.iter_mut().find(|old| old["name"] == entry["name"]), entry) {
            (Some(Value::Object(old)), Value::Object(new)) => overlay(old, new, &by_name),
            (_, entry) => base.push(entry),
        }
    }
    base
}

export_merge!(ByName);
