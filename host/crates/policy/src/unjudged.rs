//! Custom resources that no plugin judges count as fine. The user is told which they are.

use std::collections::BTreeSet;

use shturval_api::{ObjectRef, group_of, qualified};
use shturval_util::text;

use crate::findings::{Check, Health};

/// Kubernetes' own groups that end in `.k8s.io`. Others with that ending, such as the Gateway API's, are custom.
const OWN_GROUPS: &str = "admissionregistration apiextensions apiregistration certificates coordination discovery \
    events flowcontrol.apiserver networking node rbac.authorization resource scheduling storage storagemigration";

/// Whether an object is a custom resource. Those of Kubernetes' own kinds that get no verdict have no health.
pub fn is_custom(object: &ObjectRef) -> bool {
    let group = group_of(&object.api_version);
    let is_own = |name: &str| OWN_GROUPS.split_whitespace().any(|own| own == name);
    group.contains('.') && !group.strip_suffix(".k8s.io").is_some_and(is_own)
}

impl Health {
    /// Has a healthy service's message name the custom kinds among these objects, on which there is no verdict.
    pub fn with_unjudged<'a>(mut self, service: &str, objects: impl IntoIterator<Item = &'a ObjectRef>) -> Self {
        let custom = objects.into_iter().filter(|object| is_custom(object));
        let kinds: BTreeSet<_> = custom.map(|object| qualified(group_of(&object.api_version), &object.kind)).collect();
        if let Check::Met(_, message) = &mut self.check
            && !kinds.is_empty()
        {
            let kinds = text::listed(kinds, 5, ", ");
            *message += &format!("; no plugin judges {kinds}: see `shturval-operator health {service}`");
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_custom_kinds_are_named() {
        let versions = ["v1", "apps/v1", "networking.k8s.io/v1", "gateway.networking.k8s.io/v1", "a.io/v1", "a.io/v2"];
        let objects = versions.map(|version| ObjectRef::of(&json!({"apiVersion": version, "kind": "K"})));
        let Check::Met(_, message) = Health::sum_up(Vec::new(), None).with_unjudged("shop", &objects).check else {
            panic!("it is not healthy")
        };
        assert!(message.contains("; no plugin judges K.a.io, K.gateway.networking.k8s.io: see"), "{message}");
    }
}
