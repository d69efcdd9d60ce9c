//! Asks the API server by dry runs whether it would take what Helm is going to write.

use serde_json::Value;
use shturval_api::Address;
use shturval_policy::managers;
use shturval_util::json::{entries, map_at};

use crate::apply::TRIAL;
use crate::client::Cluster;
use crate::error::{ApiError, ApiResult};
use crate::repair::clear_rolling_update;

/// Why a write may not go through. The text of an error may quote a secret.
pub enum Objection {
    /// The object is refused whatever there is.
    Invalid(ApiError),
    /// The object that is there cannot be changed into it.
    Immutable(ApiError),
    /// It is valid, but its namespace does not exist.
    NoNamespace,
    /// The API server has not said, as for a user who may not write.
    Untried(ApiError),
}

/// The parts of a refusal that is about the user, or about something that Helm may create first.
const NO_VERDICT: [&str; 7] = [
    " cannot create resource ",
    " cannot patch resource ",
    "attempting to grant RBAC permissions",
    "does not support dry run",
    "error looking up service account",
    "no PriorityClass with name",
    "RuntimeClass",
];

fn judge(outcome: ApiResult<Value>) -> Option<Objection> {
    let error = outcome.err().filter(|error| error.code != 409)?;
    let is_verdict = matches!(error.code, 400 | 403 | 422) && !NO_VERDICT.iter().any(|it| error.message.contains(it));
    Some(if is_verdict { Objection::Invalid(error) } else { Objection::Untried(error) })
}

/// For an object that does not exist.
pub async fn create(cluster: &Cluster, address: &Address, object: &Value) -> Option<Objection> {
    match cluster.create_as(&address.kind, &address.namespace, object, TRIAL).await {
        Err(error) if error.code == 404 && error.message.starts_with("namespaces ") => {
            let mut elsewhere = object.clone();
            map_at(&mut elsewhere, &["metadata"]).insert("namespace".into(), "default".into());
            // Only its form is the same there. Policies and quotas are not.
            match cluster.create_as(&address.kind, "default", &elsewhere, TRIAL).await {
                Err(error) if matches!(error.code, 400 | 422) && !error.message.contains("denied") => {
                    Some(Objection::Invalid(error))
                }
                _ => Some(Objection::NoNamespace),
            }
        }
        outcome => judge(outcome),
    }
}

/// For the change from the manifest `old` to `new`. The operator falls back on a client-side apply, so it is enough if
/// either kind works.
pub async fn update(cluster: &Cluster, address: &Address, [old, new]: [&Value; 2], live: &Value) -> Option<Objection> {
    // Where Helm does not own the fields yet, an apply would remove none, and pass for that reason alone.
    if managers::is_applied_by_helm(live, "") && cluster.apply(address, new, TRIAL).await.is_ok() {
        return None;
    }
    let mut patch = merge_patch(old, new);
    clear_rolling_update(&mut patch, live);
    match judge(cluster.merge(address, &patch, TRIAL).await)? {
        Objection::Invalid(error) => Some(match create(cluster, address, new).await {
            Some(invalid @ Objection::Invalid(_)) => invalid,
            _ => Objection::Immutable(error),
        }),
        other => Some(other),
    }
}

/// `new`, with a null for each key that only `old` has.
fn merge_patch(old: &Value, new: &Value) -> Value {
    if !old.is_object() || !new.is_object() {
        return new.clone();
    }
    let removed = entries(old).map(|(key, _)| (key, Value::Null));
    removed.chain(entries(new).map(|(key, field)| (key, merge_patch(&old[key], field)))).collect()
}
