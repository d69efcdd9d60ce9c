//! The words that all other crates share: the custom resources with their conditions and rules, the names of
//! Kubernetes objects, and what plugins are told and answer. Nothing here does I/O.

#![deny(missing_docs)]

mod builtin;
pub mod condition;
mod contract;
pub mod crds;
mod extra_args;
mod fields;
mod ignore;
mod interface;
mod kept;
mod limits;
pub mod names;
pub mod nulls;
mod object;
mod patch;
mod plugin;
mod reason;
mod repo;
mod rollout;
pub mod rules;
pub mod schema;
mod service;
mod syntax;
pub mod urls;
mod values_from;
mod verdict;
mod version;

pub use self::builtin::Builtin;
pub use self::contract::{Gate, HookAnswer, HookEvent, Installed, Judged, Merged, Operation, Opinion, Writes};
pub use self::extra_args::ExtraArgs;
pub use self::ignore::IgnoreRules;
pub use self::interface::Interface;
pub use self::kept::KeptObject;
pub use self::limits::{Limits, MAX_LIMITS};
pub use self::object::{
    Address, Identity, Kind, ObjectRef, group_of, has_finalizer, namespace_of, qualified, resource_version,
};
pub use self::patch::{PatchStatus, ShturvalServicePatch as Patch};
pub use self::plugin::{
    Enforcement, FailurePolicy, Grants, KindGrant, PluginSpec, PluginStatus, Selector, ShturvalPlugin, Source,
};
pub use self::reason::{Blocker, Reason};
pub use self::repo::{RepoSpec, RepoStatus, SecretRef, ShturvalRepoConfig as Repo, Verify};
pub use self::rollout::{RollbackPolicy, RolloutSettings};
pub use self::service::{
    CheckStatus, DeletionPolicy, DriftPolicy, Mode, PrunePolicy, RolloutPhase, RolloutStatus, ServiceSpec,
    ServiceStatus, ShturvalServiceConfig as Service, UnhealthyObject,
};
pub use self::values_from::{ReferentKind, TargetPath, ValuesReference};
pub use self::verdict::{Status, Verdict};
pub use self::version::{Constraint, Version};
