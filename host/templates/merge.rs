//! A merge: the default rules, except that patches cannot change some top-level keys.

use shturval_plugin_sdk::merge::{Merge, Merged, Patch};
use shturval_plugin_sdk::{Mode, Result, Service, Values, defaults, export_merge};

/// The ShturvalPlugin's `spec.settings`.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(default)]
    locked: Vec<String>,
}

impl Merge for Settings {
    fn merge(&self, _service: &Service, mode: Mode, values: Values, mut patches: Vec<Patch>) -> Result<Merged> {
        for patch in &mut patches {
            patch.values.retain(|key, _| !self.locked.iter().any(|locked| locked == key.trim_start_matches('-')));
        }
        Ok(defaults::merge::merge(mode, values, patches))
    }
}

export_merge!(Settings);
