//! The rules of `default-hooks`: critical services stay, and shared objects outlive their releases.

use crate::hooks::{Decision, Operation};
use crate::{Error, Result, Service, Value};

/// With the value `anyone`, any number of releases may render the object.
pub const OWNERSHIP: &str = "werf.io/ownership";
/// Tells the operator to let another release take the object over instead of failing.
pub const SHARED: &str = "ops.shturval.tech/shared";
const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

pub fn gate(service: &Service, operation: Operation) -> Decision {
    if operation == Operation::Uninstall && service.critical {
        return Decision::refuse(format!(
            "{} is critical, so its release is not uninstalled; set spec.iscritical to false first",
            service.name
        ));
    }
    Decision::Proceed
}

/// Marks an object that is annotated as shared, and tells Helm never to delete it.
pub fn mark_shared(object: &mut Value) -> Result<()> {
    match &object["metadata"]["annotations"][OWNERSHIP] {
        Value::Null => {}
        ownership if ownership == "release" => {}
        ownership if ownership == "anyone" => {
            let annotations = &mut object["metadata"]["annotations"];
            annotations[RESOURCE_POLICY] = "keep".into();
            annotations[SHARED] = "true".into();
        }
        other => {
            return Err(Error::failed(format!(
                "{} {}: annotation {OWNERSHIP} is {other}, but must be \"anyone\" or \"release\"",
                object["kind"].as_str().unwrap_or_default(),
                object["metadata"]["name"].as_str().unwrap_or_default(),
            )));
        }
    }
    Ok(())
}
