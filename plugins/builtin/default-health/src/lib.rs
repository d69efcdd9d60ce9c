//! Judges the objects on which no other health plugin has an opinion.

mod claim;

use shturval_plugin_sdk::health::{Health, Opinion, Scope};
use shturval_plugin_sdk::{Result, Service, Value, defaults, export_health};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct DefaultHealth {}

impl Health for DefaultHealth {
    fn scope(&self) -> Scope {
        Scope::OBJECTS
    }

    fn check_object(&self, _: &Service, object: &Value) -> Result<Opinion> {
        if claim::waits_for_consumer(object) {
            return Ok(Opinion::suspended("the claim waits for its first consumer"));
        }
        Ok(defaults::health::check_object(object))
    }

    fn check_missing(&self, _: &Service, declared: &Value) -> Result<Opinion> {
        Ok(defaults::health::check_missing(declared))
    }
}

export_health!(DefaultHealth);
