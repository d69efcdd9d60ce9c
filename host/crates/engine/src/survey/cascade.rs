//! What Kubernetes would delete along with a Namespace or a CRD.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;
use shturval_api::{Address, Kind, names};
use shturval_cluster::{BriefMetadata, Cluster, Discovered};
use shturval_policy::crds;
use shturval_policy::deletion::{self, KeepReason, Purpose};
use shturval_policy::release::ReleaseName;
use shturval_util::json::text;

/// Why this Namespace has to stay for what is in it, or this CRD for the objects of its kind.
pub async fn kept_content(cluster: &Cluster, address: &Address, release: &ReleaseName) -> Result<Option<KeepReason>> {
    if deletion::is_crd(&address.kind) {
        let kind = stored_kind(cluster, &cluster.get(address).await?.unwrap_or_default()).await?;
        return Ok(kept_object(cluster, kind.as_slice(), "", release).await?.map(KeepReason::Contains));
    }
    if !deletion::is_namespace(&address.kind) {
        return Ok(None);
    }
    let records = cluster.list_metadata(&Kind::secret(), &address.name, "owner=helm").await?;
    if let Some(name) = records.iter().find_map(|record| record.labels.get("name")) {
        return Ok(Some(KeepReason::Contains(format!("release {name}"))));
    }
    let Discovered { mut kinds, unavailable } = cluster.discover().await?;
    kinds.retain(|kind| kind.namespaced);
    if let Some(object) = kept_object(cluster, &kinds, &address.name, release).await? {
        return Ok(Some(KeepReason::Contains(object)));
    }
    // Waiting costs nothing, since Kubernetes cannot finish deleting a Namespace while any API is down.
    let doubt = |api| KeepReason::Unreadable(format!("its objects in {api} cannot be read until that API is back"));
    Ok(unavailable.first().map(doubt))
}

/// The kind that a CRD defines. None if no version of it is served.
pub(super) async fn stored_kind(cluster: &Cluster, crd: &Value) -> Result<Option<Arc<Kind>>> {
    let Some(api_version) = crds::served_versions(crd).into_iter().next() else { return Ok(None) };
    Ok(cluster.kind(&api_version, text(&crd["spec"]["names"]["kind"])).await?)
}

async fn kept_object(
    cluster: &Cluster,
    kinds: &[Arc<Kind>],
    namespace: &str,
    release: &ReleaseName,
) -> Result<Option<String>> {
    let made_by_helm = format!("{}=Helm", names::MANAGED_BY);
    for kind in kinds {
        // People also mark claims that no chart has made.
        let labels = if deletion::is_storage(kind) { "" } else { &made_by_helm };
        for object in list(cluster, kind, namespace, labels).await? {
            let address = kind.at(&object.namespace, &object.name);
            if let Some(owner) = object.release().filter(|owner| owner != release) {
                return Ok(Some(format!("{address} of release {}", owner.name)));
            }
            let sync_options = object.annotation(names::ARGO_SYNC_OPTIONS).unwrap_or_default();
            if object.says_keep() || Purpose::Uninstall.forbidding_option(sync_options).is_some() {
                return Ok(Some(address.to_string()));
            }
        }
    }
    Ok(None)
}

pub(super) async fn list(cluster: &Cluster, kind: &Kind, namespace: &str, labels: &str) -> Result<Vec<BriefMetadata>> {
    match cluster.list_metadata(kind, namespace, labels).await {
        // Some kinds can only be created.
        Err(error) if matches!(error.code, 404 | 405) => Ok(Vec::new()),
        listed => listed.with_context(|| format!("cannot list {}", kind.plural)),
    }
}
