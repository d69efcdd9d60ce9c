//! `ShturvalServiceConfig`: one Helm release, and the policies that its annotations set.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use shturval_util::json::Values;

use super::names;
use crate::condition::Conditions;
use crate::kept::KeptObject;
use crate::object::ObjectRef;
use crate::values_from::ValuesReference;
use crate::verdict::Status;
use crate::{nulls, syntax};

/// One Helm release, by default named after this object.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(group = "ops.shturval.tech", version = "v1beta2", kind = "ShturvalServiceConfig", status = "ServiceStatus")]
#[kube(doc = "One Helm release, by default named after this object.", shortname = "ssc", category = "shturval")]
pub struct ServiceSpec {
    /// auto keeps the release up to date, manual leaves it alone, absent uninstalls it.
    #[serde(default, deserialize_with = "mode_or_unset")]
    pub mode: Option<Mode>,
    /// The chart's name in the repository.
    #[schemars(pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"), length(max = 250))]
    pub chart: String,
    /// Exact or a range, by Helm's rules. Empty is the newest stable version.
    #[serde(default)]
    #[schemars(length(max = 512))]
    pub version: String,
    /// The release's namespace. It is created if it is missing, and never deleted.
    #[schemars(pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"), length(max = 63))]
    pub namespace: String,
    /// The name of a ShturvalRepoConfig.
    #[schemars(length(min = 1, max = 253))]
    pub reponame: String,
    /// Services that must all be ready before this one is installed or upgraded.
    #[serde(default)]
    pub dependency: Vec<String>,
    /// Classes that each need one ready service other than this one.
    #[serde(default)]
    pub dependencyclass: Vec<String>,
    /// The class that this service provides. Mirrored to the label shturval.tech/class.
    #[serde(default)]
    pub serviceclass: String,
    /// Extra Helm arguments, from an allow-list.
    #[serde(default)]
    pub extraargs: BTreeMap<String, String>,
    /// Helm values.
    #[serde(default)]
    #[schemars(schema_with = "crate::fields::free_form")]
    pub customvalues: Values,
    /// Helm values from Secrets and ConfigMaps, in order. What a Secret holds is shown nowhere.
    #[serde(default, rename = "valuesFrom", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub values_from: Vec<ValuesReference>,
    /// The release may not be uninstalled.
    #[serde(default)]
    pub iscritical: bool,
}

/// What the operator does about a release: auto, manual or absent.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Keep it installed and up to date, repair drift and judge health.
    #[schemars(description = "")]
    #[default]
    Auto,
    /// Change and check nothing.
    #[schemars(description = "")]
    Manual,
    /// Keep it uninstalled.
    #[schemars(description = "")]
    Absent,
}

impl fmt::Display for Mode {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

/// A laxer CRD than ours may let any text through. Only `manual` is sure to do no harm.
pub(super) fn mode_or_unset<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Mode>, D::Error> {
    let text = Option::<String>::deserialize(input)?.filter(|text| !text.is_empty());
    Ok(text.map(|text| serde_json::from_value(text.into()).unwrap_or(Mode::Manual)))
}

/// What the operator reports about a service.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceStatus {
    /// The same as the Ready condition.
    pub ready: bool,
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// The mode that was last carried out.
    #[serde(deserialize_with = "mode_or_unset", skip_serializing_if = "Option::is_none")]
    pub current_mode: Option<Mode>,
    /// The chart that the current version belongs to.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub current_chart: String,
    /// The chart version of the release. If the release is removed by hand, this is the version that comes back.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub current_version: String,
    /// The Helm revision of the release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<i64>,
    /// The newest stable version of the chart in its repository, if that is newer than the current one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub available_version: String,
    /// The verification of the last upgrade, or the rejection of the current inputs.
    #[serde(deserialize_with = "crate::fields::or_default", skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutStatus>,
    /// A hash of the annotations retry, force, rollback-to, suspend and approve as this status has seen them.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub observed_requests: String,
    /// The mode after patches.
    #[serde(deserialize_with = "mode_or_unset", skip_serializing_if = "Option::is_none")]
    pub applied_mode: Option<Mode>,
    /// The values after patches. Empty if they are over 512 KiB, which the Patch condition then says.
    #[serde(deserialize_with = "crate::fields::or_default")]
    #[schemars(schema_with = "crate::fields::free_form")]
    pub applied_custom_values: Values,
    /// The patches that were used, in order.
    #[serde(deserialize_with = "crate::fields::or_default")]
    pub applied_patches: Vec<String>,
    /// A hash of the spec, patches and plugins that the applied fields come from.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub merged_inputs: String,
    /// A hash of the spec, patches and plugins that the release last matched.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub settled_inputs: String,
    /// Hashes of the inputs that a rollout has rejected. They stay rejected even if the release's Secrets are lost.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub rejected_inputs: String,
    /// The worst of the objects that are not healthy, at most 20.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unhealthy_objects: Vec<UnhealthyObject>,
    /// The objects that have left the release and were spared, until they go or come back. At most 200.
    #[serde(deserialize_with = "crate::fields::or_default", skip_serializing_if = "Vec::is_empty")]
    pub kept_objects: Vec<KeptObject>,
    /// The named checks, and the plugins that are observed or have a delay. At most 1000, the worst if there are more.
    #[serde(deserialize_with = "crate::fields::or_default", skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckStatus>,
    /// Ready, Progressing and Degraded sum up Patch, Install, Sync, Healthy, UpdateNamespace and Uninstall.
    #[serde(deserialize_with = "crate::fields::or_default")]
    pub conditions: Conditions,
}

/// Where a rollout stands.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct RolloutStatus {
    /// Verifying, Verified or Rejected.
    #[schemars(with = "String")]
    pub phase: RolloutPhase,
    /// The Helm revision that the phase is about.
    #[schemars(with = "i64")]
    pub revision: u32,
    /// What is awaited, or why the revision is rejected.
    #[serde(default)]
    pub message: String,
}

/// The stages of a rollout.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum RolloutPhase {
    /// The revision has yet to prove itself.
    Verifying,
    /// It has, and is the one to go back to.
    Verified,
    /// It is taken back, and its inputs are not tried again.
    Rejected,
}

impl fmt::Display for RolloutPhase {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

/// An object of the release that is not healthy.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UnhealthyObject {
    /// The API version of the object.
    pub api_version: String,
    /// The kind of the object.
    pub kind: String,
    /// The namespace of the object. Left out if it is cluster-scoped.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The name of the object.
    pub name: String,
    /// The verdict: Suspended, Progressing, Missing, Degraded or Unknown.
    pub status: String,
    /// What is wrong, or what is awaited.
    pub message: String,
    /// The plugin that gave the verdict.
    pub plugin: String,
}

impl UnhealthyObject {
    /// Whether it is the entry of this object.
    pub fn is_about(&self, object: &ObjectRef) -> bool {
        (&self.kind, &self.name) == (&object.kind, &object.name)
            && self.namespace == object.namespace.as_deref().unwrap_or_default()
    }
}

/// The result of one check of a service.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckStatus {
    /// The name of the check.
    pub name: String,
    /// The plugin that runs it.
    pub plugin: String,
    /// The verdict: Healthy, Suspended, Progressing, Missing, Degraded or Unknown.
    #[schemars(with = "String")]
    pub status: Status,
    /// What was found when a verdict last changed.
    #[serde(default)]
    pub message: String,
    /// False if the plugin's enforcement is Observe.
    pub enforced: bool,
    /// When a bad verdict began that does not count yet, because it has not lasted as long as the plugin's `for`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerated_since: Option<Time>,
}

impl CheckStatus {
    /// Whether its bad verdict will count if it lasts.
    pub fn is_about_to_count(&self) -> bool {
        self.enforced && self.tolerated_since.is_some()
    }

    /// Whether it is the entry of this plugin's check of this name.
    pub fn is_about(&self, plugin: &str, name: &str) -> bool {
        self.plugin == plugin && self.name == name
    }
}

/// What deleting a service does to its release.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
pub enum DeletionPolicy {
    /// Uninstall it once the releases that depend on it are gone. The default.
    Block,
    /// Uninstall it without waiting for dependents.
    Delete,
    /// Leave it in place.
    Orphan,
}

/// What the operator does when a release or its objects are changed by hand.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum DriftPolicy {
    /// Put them back. The default.
    Correct,
    /// Put them back, and also remove what people have added.
    Strict,
    /// Report the change, and leave it.
    Warn,
    /// Neither report nor repair it.
    Ignore,
}

/// What a change may delete when the chart no longer renders it.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum PrunePolicy {
    /// Nothing that going back could not bring back.
    #[default]
    Safe,
    /// Volumes, claims, Namespaces and CRDs too, unless something else protects them.
    All,
}

impl ShturvalServiceConfig {
    /// The service that a plugin is told about when there is none.
    pub fn example(namespace: Option<&str>) -> Self {
        let mut service = Self::new("example", Default::default());
        (service.spec.chart, service.spec.namespace) = ("example".into(), namespace.unwrap_or("default").into());
        service
    }

    /// The service's name.
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// `metadata.generation`, or 0 for an object that has not been stored.
    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    /// The mode in the spec, before patches. `auto` if unset.
    pub fn mode(&self) -> Mode {
        self.spec.mode.unwrap_or_default()
    }

    /// Whether deletion has been asked for, so that only finalizers keep the object.
    pub fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether this service's release is the operator itself.
    pub fn is_operator(&self) -> bool {
        [self.name(), self.release_name()].contains(&names::OWN_SERVICE)
    }

    /// Whether its uninstall is refused.
    pub fn is_protected(&self) -> bool {
        self.spec.iscritical || self.is_operator()
    }

    /// The namespace in which the release was last known to be.
    pub fn location(&self) -> &str {
        self.labels().get(names::LOCATION_LABEL).filter(|label| !label.is_empty()).unwrap_or(&self.spec.namespace)
    }

    /// Whether the operator has noted where its release is.
    pub fn is_located(&self) -> bool {
        self.labels().get(names::LOCATION_LABEL).is_some_and(|label| !label.is_empty())
    }

    /// The name that the release was last known to have.
    pub fn release_name(&self) -> &str {
        match self.labels().get(names::RELEASE_LABEL).filter(|label| !label.is_empty()) {
            _ if !self.is_located() => self.wanted_release_name().unwrap_or(self.name()),
            label => label.map_or(self.name(), String::as_str),
        }
    }

    /// The name that the release should have: the annotated one, or the service's own. Fails if Helm would refuse it.
    pub fn wanted_release_name(&self) -> Result<&str, String> {
        match self.annotation(names::WANTED_RELEASE) {
            Some(name) if !syntax::is_release_name(name) => Err(format!(
                "annotation {}: a release name has at most {} lower-case letters, digits, dashes and dots",
                names::WANTED_RELEASE,
                syntax::MAX_NAME
            )),
            name => Ok(name.unwrap_or(self.name())),
        }
    }

    /// The annotated deletion policy, or `Block`. A misspelt one is an error, because the default would uninstall.
    pub fn deletion_policy(&self) -> Result<DeletionPolicy, String> {
        self.policy(names::DELETION_POLICY, DeletionPolicy::Block)
    }

    /// The annotated drift policy, or `Correct`. A misspelt one is an error.
    pub fn drift_policy(&self) -> Result<DriftPolicy, String> {
        self.policy(names::DRIFT, DriftPolicy::Correct)
    }

    /// The annotated prune policy, or `Safe`. A misspelt one is an error.
    pub fn prune_policy(&self) -> Result<PrunePolicy, String> {
        self.policy(names::PRUNE, PrunePolicy::Safe)
    }

    /// Whether its changes may do nothing that going back could not undo.
    pub fn spares_data(&self) -> bool {
        self.prune_policy() != Ok(PrunePolicy::All)
    }

    /// Names the nulls that were typed and never arrived.
    pub fn lost_nulls(&self) -> Option<String> {
        nulls::warning(&nulls::lost(&self.metadata, &self.spec.customvalues))
    }

    /// What its changes have spared, oldest first. An annotation has them, since that outlasts the release and no CRD
    /// prunes it.
    pub fn kept_objects(&self) -> Vec<KeptObject> {
        self.annotation(names::KEPT).and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default()
    }

    /// The value of the retry annotation. Each new value asks for one more try.
    pub fn retry_token(&self) -> Option<&str> {
        self.annotations().get(names::RETRY).map(String::as_str)
    }

    /// Its status, if that is about its current spec. A standard CRD prunes the generation, and is believed.
    pub fn current_status(&self) -> Option<&ServiceStatus> {
        self.status.as_ref().filter(|status| [0, self.generation()].contains(&status.observed_generation))
    }

    /// Its mode after its patches, as far as its status tells.
    pub fn reported_mode(&self) -> Mode {
        self.status.as_ref().and_then(|status| status.applied_mode).unwrap_or(self.mode())
    }

    pub(crate) fn policy<T: serde::de::DeserializeOwned>(&self, annotation: &str, default: T) -> Result<T, String> {
        let Some(text) = self.annotations().get(annotation) else { return Ok(default) };
        serde_json::from_value(text.as_str().into()).map_err(|error| format!("annotation {annotation}: {error}"))
    }
}
