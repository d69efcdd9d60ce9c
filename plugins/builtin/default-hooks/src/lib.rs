//! Gates first and transforms last, for every service.

use shturval_plugin_sdk::defaults::hooks::{OWNERSHIP, gate, mark_shared};
use shturval_plugin_sdk::hooks::{Decision, Event, Hooks, Steps, Writes};
use shturval_plugin_sdk::{Result, Service, Value, Values, export_hooks, host, serde_json};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct DefaultHooks {}

impl Hooks for DefaultHooks {
    fn steps(&self) -> Steps {
        Steps::BEFORE | Steps::TRANSFORM_OBJECTS
    }

    fn before(&self, service: &Service, event: &Event, _: &mut Writes) -> Result<Decision> {
        Ok(gate(service, event.operation))
    }

    /// Post-rendering costs time and reformats the manifest, so it is kept to charts that can have shared objects.
    fn needs_objects(&self, _: &Service, values: &Values) -> Result<bool> {
        // The domain alone, in case a template puts the name together.
        let domain = OWNERSHIP.split('/').next().unwrap_or(OWNERSHIP);
        if serde_json::to_string(values)?.contains(domain) {
            return Ok(true);
        }
        for path in host::chart_files()? {
            if String::from_utf8_lossy(&host::chart_file(&path)?).contains(domain) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn transform_objects(&self, _: &Service, objects: &mut Vec<Value>, _: &mut Writes) -> Result<()> {
        objects.iter_mut().try_for_each(mark_shared)
    }
}

export_hooks!(DefaultHooks);
