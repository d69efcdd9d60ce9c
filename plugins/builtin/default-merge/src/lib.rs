//! Merges patches for every service that no other merge plugin selects.

use shturval_plugin_sdk::merge::{Merge, Merged, Patch};
use shturval_plugin_sdk::{Mode, Result, Service, Values, defaults, export_merge};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct DefaultMerge {}

impl Merge for DefaultMerge {
    fn merge(&self, _: &Service, mode: Mode, values: Values, patches: Vec<Patch>) -> Result<Merged> {
        Ok(defaults::merge::merge(mode, values, patches))
    }
}

export_merge!(DefaultMerge);
