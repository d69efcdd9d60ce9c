//! What Kubernetes would delete along with an object.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use shturval_api::{Address, Kind, names};
use shturval_cluster::{ApiResult, BriefMetadata, Cluster, Discovered};
use shturval_policy::deletion::{self, KeepReason};
use shturval_policy::release::ReleaseName;
use shturval_util::json::{items, text};

/// The objects whose deletion the garbage collector would pass on to one that holds data.
#[derive(Default)]
pub struct DataOwners {
    /// By uid, each with the object that holds data.
    pub known: HashMap<String, String>,
    doubts: Vec<Doubt>,
    links: Vec<Link>,
}

/// An object that holds data, and has an owner that cannot be read. Anything may own that one in turn.
struct Doubt {
    namespace: String,
    message: String,
}

/// An owner reference on the way to an object that holds data.
struct Link {
    /// The uid that it names.
    owner: String,
    /// The object that has it.
    dependent: Address,
}

impl DataOwners {
    /// Finds at least those that are among `suspects`.
    pub async fn find(cluster: &Cluster, suspects: Vec<&Address>) -> Result<Self> {
        let (claims, mut owners) = (Kind::of::<PersistentVolumeClaim>(true), Self::default());
        let namespaces: BTreeSet<_> = suspects.iter().map(|address| address.namespace.as_str()).collect();
        let everywhere =
            [claims.clone(), Kind::of::<PersistentVolume>(false), Kind::of::<Namespace>(false), Kind::crd()];
        // An owner in a namespace can own nothing outside it.
        let places: Vec<_> = match namespaces.contains("") {
            true => everywhere.iter().map(|kind| (kind, "")).collect(),
            false => namespaces.into_iter().map(|namespace| (&claims, namespace)).collect(),
        };
        for (kind, namespace) in places {
            for object in list(cluster, kind, namespace, "").await? {
                owners.follow(cluster, &kind.at(&object.namespace, &object.name), object).await;
            }
        }
        Ok(owners)
    }

    /// Why the object at this address may be among them without being known.
    pub fn doubt_about(&self, address: &Address) -> Option<String> {
        let is_within_reach = |doubt: &&Doubt| ["", &doubt.namespace].contains(&&*address.namespace);
        self.doubts.iter().find(is_within_reach).map(|doubt| doubt.message.clone())
    }

    /// The dependents of the object with this uid that hold data, or own some.
    pub fn dependents_of(&self, uid: &str) -> Vec<&Address> {
        self.links.iter().filter(|link| link.owner == uid).map(|link| &link.dependent).collect()
    }

    async fn follow(&mut self, cluster: &Cluster, data: &Address, live: BriefMetadata) {
        let mut pending: Vec<_> = live.owner_references.into_iter().map(|owner| (owner, data.clone())).collect();
        while let Some((owner, dependent)) = pending.pop() {
            // A Pod's own claim is an ephemeral volume, which is meant to go with it.
            if owner.api_version == "v1" && owner.kind == "Pod" && dependent == *data {
                continue;
            }
            self.links.push(Link { owner: owner.uid.clone(), dependent });
            if self.known.insert(owner.uid.clone(), data.to_string()).is_some() {
                continue;
            }
            match owners_of(cluster, &owner, &data.namespace).await {
                Ok(owners) => pending.extend(owners),
                // An API that is down must not block an upgrade, which may be its repair.
                Err(error) => {
                    let OwnerReference { kind, name, .. } = owner;
                    let message = format!("{data} might go with it: its owner {kind} {name} cannot be read ({error})");
                    self.doubts.push(Doubt { namespace: data.namespace.clone(), message });
                }
            }
        }
    }
}

/// The owners of an owner, each with the address of the latter.
async fn owners_of(
    cluster: &Cluster,
    object: &OwnerReference,
    namespace: &str,
) -> ApiResult<Vec<(OwnerReference, Address)>> {
    let Some(kind) = cluster.kind_in_any_version(&object.api_version, &object.kind).await? else {
        return Ok(Vec::new());
    };
    let address = kind.at(namespace, &object.name);
    let owners = cluster.metadata(&address).await?.map(|live| live.owner_references).unwrap_or_default();
    Ok(owners.into_iter().map(|owner| (owner, address.clone())).collect())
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
