//! Asks the API server by dry runs whether it would take a write.

use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use serde_json::Value;
use shturval_api::Kind;
use shturval_policy::plan::{Method, Objection, ObjectionKind, Write, is_already_allocated};
use shturval_util::json::map_at;

use crate::client::Cluster;
use crate::error::ApiError;
use crate::write::{self, Written};

/// The parts of a refusal that is about the one who asks, and not about the object.
const NO_VERDICT: [&str; 5] = [
    " cannot create resource ",
    " cannot patch resource ",
    " cannot update resource ",
    "attempting to grant RBAC permissions",
    "does not support dry run",
];

/// What would come of the write. Nothing is written.
pub async fn attempt(cluster: &Cluster, write: &Write) -> Result<Written, Objection> {
    let mut error = match write::send(cluster, write, true).await {
        Ok(written) => return Ok(written),
        Err(error) => error,
    };
    let kind = if error.code == 404 && error.message.starts_with("namespaces ") {
        // Only its form is the same elsewhere. Policies and quotas are not.
        match flaw(cluster, &in_default_namespace(write)).await {
            Some(flaw) => {
                error = flaw;
                invalidity(cluster, write).await
            }
            None => ObjectionKind::NoNamespace,
        }
    } else if error.is_passing() || error.code == 404 || NO_VERDICT.iter().any(|it| error.message.contains(it)) {
        ObjectionKind::Untried(error.code)
    } else if is_denial(&error) {
        error.message += &parameters(cluster, &error.message).await.unwrap_or_default();
        ObjectionKind::Denied
    } else if write.live.is_some() && error.code == 422 && flaw(cluster, write).await.is_none() {
        ObjectionKind::Immutable
    } else {
        invalidity(cluster, write).await
    };
    Err(Objection { kind, message: error.message })
}

/// The same for an object that is deleted first, as that of a hook is.
pub async fn attempt_anew(cluster: &Cluster, write: &Write) -> Result<Written, Objection> {
    attempt(cluster, &creation(write)).await
}

/// The API server checks a new object before it finds that the name is taken.
fn creation(write: &Write) -> Write {
    Write { live: None, method: Method::Merge, ..write.clone() }
}

fn is_denial(error: &ApiError) -> bool {
    error.code == 403 || error.message.contains("denied")
}

/// A ValidatingAdmissionPolicy does not name the object with its parameters, though a change to that may be the cure.
async fn parameters(cluster: &Cluster, denial: &str) -> Option<String> {
    let (binding, _) = denial.split_once("' with binding '")?.1.split_once('\'')?;
    let binding = cluster.get(&Kind::of::<ValidatingAdmissionPolicyBinding>(false).at("", binding)).await.ok()??;
    Some(format!(" (the policy's parameters are in {})", binding["spec"]["paramRef"]["name"].as_str()?))
}

/// Why the object could not even be created.
async fn flaw(cluster: &Cluster, write: &Write) -> Option<ApiError> {
    let error = write::send(cluster, &creation(write), true).await.err()?;
    // The object that is there may have the port itself.
    (matches!(error.code, 400 | 422) && !is_denial(&error) && !is_already_allocated(&error.message)).then_some(error)
}

async fn invalidity(cluster: &Cluster, write: &Write) -> ObjectionKind {
    let kind = &write.address.kind;
    let crd = Kind::crd().at("", &format!("{}.{}", kind.plural, kind.group()));
    let is_built_in = !kind.group().contains('.') || matches!(cluster.metadata(&crd).await, Ok(None));
    if is_built_in { ObjectionKind::Invalid } else { ObjectionKind::InvalidForCrd }
}

fn in_default_namespace(write: &Write) -> Write {
    let mut object = Value::clone(&write.object);
    map_at(&mut object, &["metadata"]).insert("namespace".into(), "default".into());
    Write { address: write.address.kind.at("default", &write.address.name), object: object.into(), ..write.clone() }
}
