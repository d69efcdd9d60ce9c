//! `ShturvalRepoConfig`: where charts come from.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::Conditions;

/// A Helm chart repository, over HTTP or OCI.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "ops.shturval.tech", version = "v1beta2", kind = "ShturvalRepoConfig", status = "RepoStatus")]
#[kube(doc = "A Helm chart repository, over HTTP or OCI.", category = "shturval")]
#[serde(rename_all = "camelCase")]
pub struct RepoSpec {
    /// A base URL, the URL of an index.yaml, or oci://host/path.
    #[schemars(length(min = 1, max = 2048))]
    pub url: String,
    /// The user name for basic authentication.
    #[serde(default)]
    pub username: String,
    /// The password for basic authentication. Readable by whoever can read this object, so prefer secretRef.
    #[serde(default)]
    pub password: String,
    /// Skips TLS verification, and allows plain HTTP for an OCI registry.
    #[serde(default)]
    pub insecure: bool,
    /// A Secret with any of the keys username, password, ca.crt, tls.crt and tls.key, or a docker config.
    pub secret_ref: Option<SecretRef>,
    /// Refuses every chart that none of these keys has signed.
    pub verify: Option<Verify>,
}

/// The keys that are trusted to sign.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verify {
    /// A Secret with public keys: Cosign's in keys named *.pub, and PGP's in keys named *.gpg or *.asc.
    pub secret_ref: SecretRef,
}

impl std::fmt::Display for SecretRef {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Secret {}/{}", self.namespace, self.name)
    }
}

/// Names a Secret.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct SecretRef {
    /// The namespace of the Secret.
    pub namespace: String,
    /// The name of the Secret.
    pub name: String,
}

/// What the operator reports about a repository.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RepoStatus {
    /// Whether the repository is registered and answers.
    pub ready: bool,
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Install is true if the repository is registered, Sync if it answers, and Ready if both are.
    #[serde(deserialize_with = "crate::fields::or_default")]
    pub conditions: Conditions,
}
