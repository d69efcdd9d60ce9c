//! Deletes the namespace's LoadBalancer Services before an uninstall, while the controller that has to release their
//! addresses is still running.

use shturval_plugin_sdk::hooks::{Decision, Event, Hooks, Operation, Steps, Writes};
use shturval_plugin_sdk::{ObjectRef, Result, Service, export_hooks, host};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Cleanup {
    /// Limits the clean-up to some Services, as for `kubectl get -l`.
    #[serde(default)]
    label_selector: String,
}

impl Hooks for Cleanup {
    fn steps(&self) -> Steps {
        Steps::BEFORE
    }

    fn before(&self, _: &Service, event: &Event, writes: &mut Writes) -> Result<Decision> {
        if event.operation == Operation::Uninstall {
            for found in host::list("v1", "Service", &self.label_selector)? {
                if found["spec"]["type"] == "LoadBalancer" {
                    writes.delete(ObjectRef::new("v1", "Service", found["metadata"]["name"].as_str().unwrap_or("")));
                }
            }
        }
        // The operator waits until they are gone.
        Ok(Decision::Proceed)
    }
}

export_hooks!(Cleanup);
