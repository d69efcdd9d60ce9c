//! Finds data that a release's Secrets may be the key to.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::ListParams;
use serde::de::IgnoredAny;
use serde_json::Value;
use shturval_api::{Address, Kind, ObjectRef};
use shturval_cluster::{BriefMetadata, Cluster};
use shturval_policy::release::ReleaseName;
use shturval_policy::{deletion, holding};

use super::cascade::stored_kind;

/// The labels by which charts name their release. A workload passes them on to its claims.
const INSTANCE_LABELS: [&str; 2] = ["app.kubernetes.io/instance", "release"];

/// One of the release's `objects` that holds data, or else a claim in one of these namespaces. A workload, a Job or a
/// controller may have made that, so it counts unless it is plainly another release's.
pub(crate) async fn data_near(
    cluster: &Cluster,
    release: &ReleaseName,
    objects: Vec<&Value>,
    namespaces: BTreeSet<&str>,
) -> Result<Option<Address>> {
    for object in objects {
        let found = holder(cluster, object, &release.namespace).await;
        if let Some(address) = found.with_context(|| format!("cannot read {}", ObjectRef::of(object)))? {
            return Ok(Some(address));
        }
    }
    for namespace in namespaces {
        let found = claim_in(cluster, release, namespace).await;
        if let Some(address) = found.with_context(|| format!("cannot list the claims in {namespace}"))? {
            return Ok(Some(address));
        }
    }
    Ok(None)
}

/// Where this object is, if it is there and holds data.
async fn holder(cluster: &Cluster, object: &Value, home: &str) -> Result<Option<Address>> {
    let is_crd = object["kind"] == "CustomResourceDefinition";
    if !is_crd && !holding::stores_data(object) && !holding::may_stand_for_data(object) {
        return Ok(None);
    }
    let Some((address, Some(live))) = cluster.find(object, home, true).await? else { return Ok(None) };
    if !deletion::is_crd(&address.kind) {
        return Ok((holding::stores_data(&live) || holding::finalizer(&live).is_some()).then_some(address));
    }
    let Some(kind) = stored_kind(cluster, &live).await? else { return Ok(None) };
    let first: Vec<IgnoredAny> = cluster.list(&kind, "", &ListParams::default().limit(1)).await?;
    Ok((!first.is_empty()).then_some(address))
}

async fn claim_in(cluster: &Cluster, release: &ReleaseName, namespace: &str) -> Result<Option<Address>> {
    let kind = Kind::of::<PersistentVolumeClaim>(true);
    let claims = cluster.list_metadata(&kind, namespace, "").await?;
    if claims.is_empty() {
        return Ok(None);
    }
    let revisions = cluster.list_metadata(&Kind::secret(), namespace, "owner=helm").await?;
    let releases: BTreeSet<_> = revisions.iter().filter_map(|revision| revision.labels.get("name")).collect();
    let is_neighbours = |claim: &BriefMetadata| {
        let labelled = INSTANCE_LABELS.iter().find_map(|key| claim.labels.get(*key).cloned());
        let owner = claim.release().map(|owner| owner.name).or(labelled);
        owner.is_some_and(|owner| owner != release.name && releases.contains(&owner))
    };
    Ok(claims.iter().find(|claim| !is_neighbours(claim)).map(|claim| kind.at(namespace, &claim.name)))
}
