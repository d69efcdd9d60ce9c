//! A StatefulSet is healthy while a majority of its Pods is ready.

use shturval_plugin_sdk::health::{Health, Opinion, Scope};
use shturval_plugin_sdk::{Result, Service, Value, condition_holds, export_health, group_and_kind, host, items};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Quorum {
    /// How many ready Pods are enough. A majority of the replicas if unset.
    minimum: Option<u64>,
}

impl Health for Quorum {
    fn scope(&self) -> Scope {
        Scope::OBJECTS
    }

    fn check_object(&self, _: &Service, object: &Value) -> Result<Opinion> {
        let replicas = object["spec"]["replicas"].as_u64().unwrap_or(1);
        if group_and_kind(object) != ("apps", "StatefulSet") || replicas == 0 {
            return Ok(Opinion::none());
        }
        let labels = object["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let selector: Vec<_> = labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or(""))).collect();
        let counts = |pod: &&Value| {
            let owners = items(&pod["metadata"]["ownerReferences"]);
            owners.iter().any(|owner| owner["name"] == object["metadata"]["name"])
                && pod["metadata"]["deletionTimestamp"].is_null()
                && condition_holds(pod, "Ready")
        };
        let ready = host::list("v1", "Pod", &selector.join(","))?.iter().filter(counts).count() as u64;
        let needed = self.minimum.unwrap_or(replicas / 2 + 1);
        let message = format!("{ready} of {replicas} Pods are ready; a quorum is {needed}");
        Ok(if ready >= needed { Opinion::healthy(message) } else { Opinion::degraded(message) })
    }
}

export_health!(Quorum);
