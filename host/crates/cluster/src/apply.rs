//! Where server-side apply and a plain write differ.

use serde_json::{Value, json};
use shturval_api::{Address, names};
use shturval_policy::managers;
use shturval_util::json::map_at;

use crate::client::Cluster;
use crate::error::{ApiError, ApiResult, found};
use crate::request::Writer;

/// How often an object may change between its reading and a write that depends on it.
const MAX_CONFLICTS: usize = 5;
pub(crate) const TRIAL: Writer = Writer { manager: names::HELM_MANAGER, dry_run: true };

/// Why server-side apply would refuse an object that is valid otherwise. Nothing is written.
pub async fn sole_objection(cluster: &Cluster, address: &Address, object: &Value) -> Option<ApiError> {
    let objection = cluster.apply(address, object, TRIAL).await.err()?;
    let create = || cluster.create_as(&address.kind, &address.namespace, object, TRIAL);
    let is_writable = async || match cluster.get(address).await {
        Ok(Some(live)) => cluster.replace(address, &at_version_of(object.clone(), &live), TRIAL).await.is_ok(),
        Ok(None) => create().await.is_ok(),
        Err(_) => false,
    };
    let is_sole = if objection.defies_apply() {
        // A plain write passes over an unknown field or a repeated key. A second copy of a valid object may be
        // invalid, as one with a fixed node port is.
        !create().await.is_err_and(|error| matches!(error.code, 400 | 422)) || is_writable().await
    } else if objection.code == 422 {
        // If the object is valid by itself, the fault is in what the apply has merged it with.
        is_writable().await
    } else {
        false
    };
    is_sole.then_some(objection)
}

/// Makes Helm's apply the owner of all that Helm has written into `live`, and of the field set that `more` gives.
pub async fn unite_owners(
    cluster: &Cluster,
    address: &Address,
    mut live: Value,
    more: impl Fn(&Value) -> Option<Value>,
) -> ApiResult<()> {
    let mut conflicts = 0;
    while let Some(entries) = managers::united(&live, more(&live)) {
        let patch = at_version_of(json!({"metadata": {"managedFields": entries}}), &live);
        match found(cluster.patch(address, &patch).await) {
            Err(error) if error.code == 409 && conflicts < MAX_CONFLICTS => conflicts += 1,
            other => return other.map(drop),
        }
        live = cluster.get(address).await?.unwrap_or_default();
    }
    Ok(())
}

/// A write of the result fails with a conflict unless the object is still `live`.
pub(crate) fn at_version_of(mut body: Value, live: &Value) -> Value {
    map_at(&mut body, &["metadata"]).insert("resourceVersion".into(), live["metadata"]["resourceVersion"].clone());
    body
}
