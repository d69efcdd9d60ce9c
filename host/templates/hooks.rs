//! Hooks: no upgrade while the service has the annotation `example.com/freeze`.

use shturval_plugin_sdk::hooks::{Decision, Event, Hooks, Operation, Steps, Writes};
use shturval_plugin_sdk::{Result, Service, export_hooks};

/// The ShturvalPlugin's `spec.settings`.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {}

impl Hooks for Settings {
    fn steps(&self) -> Steps {
        Steps::BEFORE
    }

    fn before(&self, service: &Service, event: &Event, _writes: &mut Writes) -> Result<Decision> {
        Ok(match service.annotation("example.com/freeze") {
            Some(why) if event.operation == Operation::Upgrade => Decision::refuse(format!("frozen: {why}")),
            _ => Decision::Proceed,
        })
    }
}

export_hooks!(Settings);
