//! What Kubernetes would delete along with an object.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim};
use shturval_api::{Address, Kind, names};
use shturval_cluster::{ApiResult, BriefMetadata, Cluster, Discovered};
use shturval_policy::deletion::{self, KeepReason};
use shturval_policy::release::ReleaseName;
use shturval_util::json::{items, text};

/// By uid, the objects whose deletion the garbage collector would pass on to one that holds data, each with that one.
pub type DataOwners = HashMap<String, String>;

/// Finds at least those that are among `suspects`.
pub async fn data_owners(cluster: &Cluster, suspects: Vec<&Address>) -> Result<DataOwners> {
    let (claims, mut owners) = (Kind::of::<PersistentVolumeClaim>(true), DataOwners::new());
    let namespaces: BTreeSet<_> = suspects.iter().map(|address| address.namespace.as_str()).collect();
    // An owner in a namespace can own nothing outside it.
    for namespace in namespaces.iter().filter(|namespace| !namespace.is_empty()) {
        for claim in list(cluster, &claims, namespace, "").await? {
            add_owners(cluster, &claims, claim, &mut owners).await?;
        }
    }
    if !namespaces.contains("") {
        return Ok(owners);
    }
    for kind in [claims, Kind::of::<PersistentVolume>(false), Kind::of::<Namespace>(false), Kind::crd()] {
        for object in list(cluster, &kind, "", "").await? {
            // An API that is down somewhere in the cluster must not block every upgrade, its own repair included.
            if let Err(error) = add_owners(cluster, &kind, object, &mut owners).await {
                tracing::warn!(%error, "cannot follow the owners of a {}", kind.name);
            }
        }
    }
    Ok(owners)
}

async fn add_owners(
    cluster: &Cluster,
    kind: &Arc<Kind>,
    object: BriefMetadata,
    owners: &mut DataOwners,
) -> ApiResult<()> {
    let (address, mut pending) = (kind.at(&object.namespace, &object.name), object.owner_references);
    while let Some(owner) = pending.pop() {
        // A Pod's own claim is an ephemeral volume, which is meant to go with it.
        let is_pod = owner.api_version == "v1" && owner.kind == "Pod";
        if is_pod || owners.insert(owner.uid, address.to_string()).is_some() {
            continue;
        }
        if let Some(kind) = cluster.kind(&owner.api_version, &owner.kind).await? {
            let live = cluster.metadata(&kind.at(&address.namespace, &owner.name)).await?;
            pending.extend(live.into_iter().flat_map(|live| live.owner_references));
        }
    }
    Ok(())
}

/// Why this Namespace has to stay for what is in it, or this CRD for the objects of its kind.
pub async fn kept_content(cluster: &Cluster, address: &Address, release: &ReleaseName) -> Result<Option<KeepReason>> {
    if deletion::is_crd(&address.kind) {
        let crd = cluster.get(address).await?.unwrap_or_default();
        let spec = &crd["spec"];
        // The stored version needs no conversion webhook, which may be down.
        let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
        let Some(version) = served.max_by_key(|version| version["storage"] == true) else { return Ok(None) };
        let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
        let kind = cluster.kind(&api_version, text(&spec["names"]["kind"])).await?;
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
            if object.says_keep() {
                return Ok(Some(address.to_string()));
            }
        }
    }
    Ok(None)
}

async fn list(cluster: &Cluster, kind: &Kind, namespace: &str, labels: &str) -> Result<Vec<BriefMetadata>> {
    match cluster.list_metadata(kind, namespace, labels).await {
        // Some kinds can only be created.
        Err(error) if matches!(error.code, 404 | 405) => Ok(Vec::new()),
        listed => listed.with_context(|| format!("cannot list {}", kind.plural)),
    }
}
