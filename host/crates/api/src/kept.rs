//! The objects that have left a service's release, and that `prune: safe` has spared.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::names;
use crate::object::ObjectRef;

/// All annotations of an object have 256 KiB together, and kubectl's may take much of that.
const MAX_LISTED: usize = 200;

/// An object that has left the release, but not the cluster.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KeptObject {
    /// The API version of the object.
    pub api_version: String,
    /// The kind of the object.
    pub kind: String,
    /// The namespace of the object. Left out if it is cluster-scoped.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The name of the object.
    pub name: String,
    /// Tells it from a later object of the same name.
    pub uid: String,
    /// Why it was not deleted.
    pub reason: String,
}

impl KeptObject {
    /// The entry of the object with this uid.
    pub fn new(object: ObjectRef, uid: String, reason: String) -> Self {
        let ObjectRef { api_version, kind, namespace, name } = object;
        Self { api_version, kind, namespace: namespace.unwrap_or_default(), name, uid, reason }
    }

    /// As much of a manifest as says which object it is.
    pub fn outline(&self) -> Value {
        let metadata = json!({"namespace": self.namespace, "name": self.name});
        json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata})
    }

    /// The object, for a message.
    pub fn reference(&self) -> ObjectRef {
        ObjectRef::of(&self.outline())
    }

    /// The annotations of a service that has kept these objects, as a merge patch. The oldest make way.
    pub fn annotations(kept: &[Self]) -> Value {
        let listed = &kept[kept.len().saturating_sub(MAX_LISTED)..];
        json!({names::KEPT: (!kept.is_empty()).then(|| json!(listed).to_string())})
    }
}
