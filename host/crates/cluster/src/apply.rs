//! Hands the fields that Helm has written in any way over to its server-side apply.

use serde_json::{Value, json};
use shturval_api::Address;
use shturval_policy::managers;
use shturval_util::json::map_at;

use crate::client::Cluster;
use crate::error::{ApiResult, found};

/// How often an object may change between its reading and a write that depends on it.
const MAX_CONFLICTS: usize = 5;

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
