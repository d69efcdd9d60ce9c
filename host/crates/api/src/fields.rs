//! How fields of the custom resources are described and read.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

/// The schema of a map that the API server must not prune.
pub fn free_form(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// A status is only a report, and another operator may have written it: what does not fit reads as empty, instead of
/// failing the watch of every object.
pub fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(input: D) -> Result<T, D::Error> {
    Ok(T::deserialize(serde_json::Value::deserialize(input)?).unwrap_or_default())
}
