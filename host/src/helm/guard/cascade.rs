//! What Kubernetes would delete along with an object.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::rules;
use crate::api::names;
use crate::cluster::{Address, Cluster, Kind};
use crate::helm::ReleaseName;
use crate::json::{items, text};

/// By uid, the objects whose deletion the garbage collector would pass on to a claim, each with one such claim.
pub async fn claim_owners(cluster: &Cluster, namespaces: BTreeSet<&str>) -> Result<HashMap<String, String>> {
    let (claims, mut owners) = (Kind::of::<PersistentVolumeClaim>(true), HashMap::new());
    for namespace in namespaces {
        let listed = cluster.list_metadata(&claims, namespace, "").await;
        for claim in listed.with_context(|| format!("cannot list the claims in namespace {namespace}"))? {
            let (claim_name, mut pending) = (claims.at(namespace, &claim.name).to_string(), claim.owner_references);
            while let Some(owner) = pending.pop() {
                // A Pod's own claim is an ephemeral volume, which is meant to go with it.
                let is_pod = owner.api_version == "v1" && owner.kind == "Pod";
                if is_pod || owners.insert(owner.uid, claim_name.clone()).is_some() {
                    continue;
                }
                if let Some(kind) = cluster.kind(&owner.api_version, &owner.kind).await? {
                    let live = cluster.metadata(&kind.at(namespace, &owner.name)).await?;
                    pending.extend(live.into_iter().flat_map(|live| live.owner_references));
                }
            }
        }
    }
    Ok(owners)
}

/// Something of another release that is in this Namespace, or is of the kind that this CRD defines.
pub async fn foreign_content(cluster: &Cluster, address: &Address, release: &ReleaseName) -> Result<Option<String>> {
    if rules::is_crd(&address.kind) {
        let crd = cluster.get(address).await?.unwrap_or_default();
        let spec = &crd["spec"];
        // The stored version needs no conversion webhook, which may be down.
        let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
        let Some(version) = served.max_by_key(|version| version["storage"] == true) else { return Ok(None) };
        let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
        let kind = cluster.kind(&api_version, text(&spec["names"]["kind"])).await?;
        return foreign_object(cluster, kind.as_slice(), "", release).await;
    }
    if !rules::is_namespace(&address.kind) {
        return Ok(None);
    }
    let records = cluster.list_metadata(&Kind::secret(), &address.name, "owner=helm").await?;
    match records.iter().find_map(|record| record.labels.get("name")) {
        Some(name) => Ok(Some(format!("release {name}"))),
        None => foreign_object(cluster, &cluster.namespaced_kinds().await?, &address.name, release).await,
    }
}

async fn foreign_object(
    cluster: &Cluster,
    kinds: &[Arc<Kind>],
    namespace: &str,
    release: &ReleaseName,
) -> Result<Option<String>> {
    let made_by_helm = format!("{}=Helm", names::MANAGED_BY);
    for kind in kinds {
        let objects = match cluster.list_metadata(kind, namespace, &made_by_helm).await {
            // Some kinds can only be created.
            Err(error) if matches!(error.code, 404 | 405) => continue,
            listed => listed.with_context(|| format!("cannot list {}", kind.plural))?,
        };
        for object in objects {
            if let Some(owner) = ReleaseName::in_metadata(&object).filter(|owner| owner != release) {
                return Ok(Some(format!("{} of release {}", kind.at(&object.namespace, &object.name), owner.name)));
            }
        }
    }
    Ok(None)
}
