//! The custom resources, their conditions, and the rules that they must obey.

pub mod condition;
pub mod crds;
pub mod names;
mod patch;
mod plugin;
mod reason;
mod repo;
pub mod rules;
pub mod schema;
mod service;

pub use patch::{PatchStatus, ShturvalServicePatch as Patch};
pub use plugin::{
    FailurePolicy, Grants, Interface, KindGrant, PluginSpec, PluginStatus, Selector, ShturvalPlugin, Source,
};
pub use reason::{Reason, Setback};
pub use repo::{RepoSpec, RepoStatus, SecretRef, ShturvalRepoConfig as Repo};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
pub use service::{
    DeletionPolicy, DriftPolicy, Mode, PrunePolicy, ServiceStatus, ShturvalServiceConfig as Service, UnhealthyObject,
};

/// The schema of a map that the API server must not prune.
fn free_form(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// A status is only a report, and another operator may have written it: what does not fit reads as empty, instead of
/// failing the watch of every object.
fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(input: D) -> Result<T, D::Error> {
    Ok(T::deserialize(serde_json::Value::deserialize(input)?).unwrap_or_default())
}
