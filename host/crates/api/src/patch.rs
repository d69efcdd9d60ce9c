//! `ShturvalServicePatch`: a change to one service's mode or values.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use shturval_util::json::Values;

use crate::condition::Conditions;
use crate::nulls;
use crate::service::Mode;
use crate::values_from::ValuesReference;

/// Changes the mode or values of one ShturvalServiceConfig.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(group = "ops.shturval.tech", version = "v1beta2", kind = "ShturvalServicePatch", status = "PatchStatus")]
#[kube(doc = "Changes the mode or values of one ShturvalServiceConfig.", shortname = "ssp", category = "shturval")]
#[serde(rename_all = "camelCase")]
pub struct PatchSpec {
    /// The service to patch.
    #[schemars(length(min = 1, max = 253))]
    pub shturval_service_config_name: String,
    /// Lower is applied first, so higher wins. Ties go by name.
    #[serde(default)]
    pub patch_order: i64,
    /// Replaces the service's mode.
    #[serde(default, deserialize_with = "super::service::mode_or_unset")]
    pub mode: Option<Mode>,
    /// Merged into the service's values. A key "-name" deletes "name".
    #[serde(default)]
    #[schemars(schema_with = "crate::fields::free_form")]
    pub customvalues: Values,
    /// Helm values from Secrets and ConfigMaps. They follow those of the service and of earlier patches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub values_from: Vec<ValuesReference>,
}

/// What the operator reports about a patch.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PatchStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Accepted is true if the service exists, and Applied once the service has merged this patch.
    #[serde(deserialize_with = "crate::fields::or_default")]
    pub conditions: Conditions,
}

impl ShturvalServicePatch {
    /// The name of the service that it patches, which need not exist.
    pub fn target(&self) -> &str {
        &self.spec.shturval_service_config_name
    }

    /// Names the nulls that were typed and never arrived.
    pub fn lost_nulls(&self) -> Option<String> {
        nulls::warning(&nulls::lost(&self.metadata, &self.spec.customvalues))
    }
}
