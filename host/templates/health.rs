//! A health check: a Deployment is healthy while enough of its replicas are ready.

use shturval_plugin_sdk::health::{Health, Opinion};
use shturval_plugin_sdk::{Result, Service, Value, export_health, group_and_kind};

/// The ShturvalPlugin's `spec.settings`.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// 1 if unset.
    minimum: Option<u64>,
}

impl Health for Settings {
    fn check_object(&self, _service: &Service, object: &Value) -> Result<Opinion> {
        if group_and_kind(object) != ("apps", "Deployment") {
            // The next plugin decides, and in the end default-health.
            return Ok(Opinion::none());
        }
        let ready = object["status"]["readyReplicas"].as_u64().unwrap_or(0);
        let minimum = self.minimum.unwrap_or(1);
        let message = format!("ready replicas: {ready}, needed: {minimum}");
        Ok(if ready >= minimum { Opinion::healthy(message) } else { Opinion::degraded(message) })
    }
}

export_health!(Settings);
