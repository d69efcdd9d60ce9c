//! `ShturvalPlugin`: a WebAssembly component, the services that it applies to, and what it may do.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::SelectorExt;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use shturval_util::json::Values;
use shturval_util::units;

use crate::Service;
use crate::builtin::Builtin;
use crate::condition::Conditions;
use crate::interface::Interface;
use crate::repo::{SecretRef, Verify};

/// A WebAssembly component that merges, judges or hooks the services that it selects.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "ops.shturval.tech", version = "v1alpha1", kind = "ShturvalPlugin", status = "PluginStatus")]
#[kube(
    doc = "A WebAssembly component that merges, judges or hooks services.",
    shortname = "spl",
    category = "shturval"
)]
#[serde(rename_all = "camelCase")]
pub struct PluginSpec {
    /// Where the component is: exactly one of builtin, configMap, url and oci.
    pub source: Source,
    /// The services that the plugin applies to. Every part that is given must match, so {} is every service.
    pub selector: Selector,
    /// Lower runs first. Ties go by name.
    #[serde(default)]
    pub order: i64,
    /// Handed to the plugin, which checks them when it loads.
    #[serde(default)]
    #[schemars(schema_with = "crate::fields::free_form")]
    pub settings: Values,
    /// Fail stops the service when the plugin fails; Ignore skips the plugin.
    #[serde(default)]
    pub failure_policy: FailurePolicy,
    /// The time and memory that each call to the plugin may use.
    #[serde(default)]
    pub limits: LimitsSpec,
    /// What the plugin may reach. Nothing by default.
    #[serde(default)]
    pub grants: Grants,
    /// For a health plugin. Enforce lets its verdicts count; Observe only shows them.
    #[serde(default)]
    pub enforcement: Enforcement,
    /// For a health plugin. After a good verdict, a bad one counts only once it has lasted this long, such as 2m.
    #[serde(default, rename = "for")]
    pub grace: Option<String>,
    /// The interfaces that the component may export. Any, if unset.
    #[serde(default)]
    #[schemars(length(min = 1, max = 4))]
    pub interfaces: Option<Vec<Interface>>,
}

impl PluginSpec {
    /// `for` as a duration. Zero if it is unset.
    pub fn grace(&self) -> anyhow::Result<Duration> {
        self.grace.as_deref().map_or(Ok(Duration::ZERO), units::parse_duration)
    }

    /// The built-in that it names, if there is one of that name.
    pub fn builtin(&self) -> Option<Builtin> {
        Builtin::named(self.source.builtin.as_deref()?).ok()
    }

    /// `grants`, with what a built-in needs in order to work at all.
    pub fn effective_grants(&self) -> Grants {
        let mut grants = self.grants.clone();
        if self.builtin() == Some(Builtin::Job) {
            let jobs = KindGrant { group: "batch".into(), kind: "Job".into(), names: None };
            grants.read.push(jobs.clone());
            grants.write.push(jobs);
        }
        grants
    }

    /// Fails if `interfaces` lacks one of these.
    pub fn allows(&self, exported: impl IntoIterator<Item = Interface>) -> Result<(), String> {
        let Some(allowed) = &self.interfaces else { return Ok(()) };
        let forbidden = exported.into_iter().find(|interface| !allowed.contains(interface));
        forbidden.map_or(Ok(()), |it| Err(format!("the component exports {it}, which spec.interfaces does not list")))
    }
}

impl ShturvalPlugin {
    /// Whether its status says that it exports `merge` or `hooks`.
    pub fn is_known_to_change_releases(&self) -> bool {
        let mut reported = self.status.iter().flat_map(|status| &status.interfaces);
        reported.any(|interface| matches!(interface, Interface::Merge | Interface::Hooks))
    }

    /// The status, if what it says about the component is about the current spec.
    pub fn loaded_status(&self) -> Option<&PluginStatus> {
        self.status.as_ref().filter(|status| Some(status.loaded_generation) == self.metadata.generation)
    }
}

/// Where the component is: exactly one of builtin, configMap, url and oci.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    /// A plugin that the operator has built in: probe, cel, lua, gate, patch, job, notify, default-merge, default-health or default-hooks.
    pub builtin: Option<String>,
    /// A key of a ConfigMap's binaryData that holds the component. It may be gzipped.
    pub config_map: Option<ConfigMapKey>,
    /// An HTTP or HTTPS address. Needs sha256.
    pub url: Option<String>,
    /// registry/repository:tag or registry/repository@sha256:digest.
    pub oci: Option<String>,
    /// The digest of the component, checked before it is compiled.
    #[schemars(pattern(r"^(sha256:)?[0-9a-fA-F]{64}$"))]
    pub sha256: Option<String>,
    /// A Secret for the download, with the same keys as a repository's secretRef, or a docker config.
    pub secret_ref: Option<SecretRef>,
    /// Skips TLS verification, and allows plain HTTP for an OCI registry.
    pub insecure: bool,
    /// Refuses an artifact that none of these Cosign keys has signed. Only for oci.
    pub verify: Option<Verify>,
}

/// A key of a ConfigMap's binaryData. It may be gzipped.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ConfigMapKey {
    /// The namespace of the ConfigMap.
    pub namespace: String,
    /// The name of the ConfigMap.
    pub name: String,
    /// The key in its binaryData.
    pub key: String,
}

/// Which services a plugin applies to. Every part that is given must match, so {} is every service.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct Selector {
    /// Names of services.
    pub services: Option<Vec<String>>,
    /// Names of charts.
    pub charts: Option<Vec<String>>,
    /// Labels of the ShturvalServiceConfig.
    pub labels: Option<LabelSelector>,
}

impl Selector {
    /// `labels` in a form that can be matched, or why it is invalid. Without `labels` it matches everything.
    pub fn label_selector(&self) -> Result<kube::core::Selector, String> {
        self.labels.clone().unwrap_or_default().try_into().map_err(|error| format!("{error}"))
    }

    /// Whether the plugin applies to this service.
    /// A label selector that cannot be understood matches, so that the plugin's failure stops the services.
    pub fn matches(&self, service: &Service) -> bool {
        let allows =
            |list: &Option<Vec<String>>, name: &str| list.as_ref().is_none_or(|it| it.iter().any(|it| it == name));
        // The operator mirrors the class, and its first install must not depend on having done so yet.
        let labels = || {
            let mut labels = service.labels().clone();
            let class = Some(&service.spec.serviceclass).filter(|class| !class.is_empty());
            labels.extend(class.map(|class| (super::names::CLASS_LABEL.to_owned(), class.clone())));
            labels
        };
        allows(&self.services, service.name())
            && allows(&self.charts, &service.spec.chart)
            && (self.labels.is_none() || self.label_selector().map_or(true, |selector| selector.matches(&labels())))
    }
}

/// What happens to a service when the plugin fails.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub enum FailurePolicy {
    /// The service is held up, and reports the failure.
    #[schemars(description = "")]
    #[default]
    Fail,
    /// The service goes on without the plugin.
    #[schemars(description = "")]
    Ignore,
}

/// Whether a health plugin's verdicts count.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub enum Enforcement {
    /// They decide whether the service is ready.
    #[schemars(description = "")]
    #[default]
    Enforce,
    /// They are shown, and count for nothing.
    #[schemars(description = "")]
    Observe,
}

/// The time and memory that each call to a plugin may use.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct LimitsSpec {
    /// The time that a call may take: at most 1m. If unset, 2s, or 10s for probe and patch.
    pub timeout: Option<String>,
    /// The memory that a call may use: from 1Mi to 1Gi. If unset, 64Mi, or 256Mi for probe and patch.
    pub memory: Option<String>,
}

/// What the plugin may reach. Nothing by default.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct Grants {
    /// Kinds to get and list, in the service's namespace or cluster-scoped.
    pub read: Vec<KindGrant>,
    /// Kinds that a hook may apply or delete, in the same scope.
    pub write: Vec<KindGrant>,
    /// Addresses, as host:port, to which requests and connections may go.
    pub http: Vec<String>,
    /// Secrets in the service's namespace that the operator uses for the plugin's checks. The plugin never sees them.
    /// The Secret of a notify plugin is listed as NAMESPACE/NAME.
    pub secrets: Vec<String>,
}

/// A kind of object that the plugin may reach, in any API version.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct KindGrant {
    /// The API group, such as apps. Empty for the core group.
    #[serde(default)]
    pub group: String,
    /// The kind, such as Deployment.
    pub kind: String,
    /// Only the objects with these names. Nothing else reaches Helm's release Secrets or a repository's password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub names: Option<Vec<String>>,
}

/// What the operator reports about a plugin.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PluginStatus {
    /// Whether the current spec is loaded.
    pub ready: bool,
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// The generation that digest, interfaces and resolvedOci belong to.
    pub loaded_generation: i64,
    /// The SHA-256 digest of the component that was last loaded.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub digest: String,
    /// The manifest digest that an OCI tag resolved to. A restart loads the same one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resolved_oci: String,
    /// The interfaces that the component that was last loaded exports.
    #[schemars(with = "Vec<Interface>")]
    pub interfaces: BTreeSet<Interface>,
    /// Whether that component exports the WIT interface lifecycle, so that a rollback has to wait for it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lifecycle: bool,
    /// The services that the selector matches, at most 200.
    pub services: Vec<String>,
    /// Why the current spec is not loaded, or else the last call that failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_error: String,
    /// What the plugin names that can never match, or matches nothing, each with its cure. At most 20.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Ready is true if the current spec is loaded.
    pub conditions: Conditions,
}
