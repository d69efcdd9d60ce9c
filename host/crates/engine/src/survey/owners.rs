//! The objects whose deletion the garbage collector would pass on to one that holds data.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use shturval_api::{Address, Kind, group_of, qualified};
use shturval_cluster::{ApiResult, Cluster};
use shturval_policy::crds;
use shturval_util::json::{items, text};

use super::cascade::list;

/// The owners of data, direct or not.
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
    /// Since when that owner's API is down, if that is known. It cannot have been given a younger owner.
    down_since: Option<Timestamp>,
    message: String,
}

/// An owner reference on the way to an object that holds data.
struct Link {
    owner: OwnerReference,
    /// The object that has it.
    dependent: Address,
    /// Its uid, if it is a Pod.
    pod: Option<String>,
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
                owners.follow(cluster, &kind.at(&object.namespace, &object.name), object.owner_references).await;
            }
        }
        Ok(owners)
    }

    /// Why the object at this address, which was `created` then, may be among them without being known.
    pub fn doubt_about(&self, address: &Address, created: Timestamp) -> Option<String> {
        let applies = |doubt: &&Doubt| {
            ["", &doubt.namespace].contains(&&*address.namespace) && doubt.down_since.is_none_or(|it| created <= it)
        };
        self.doubts.iter().find(applies).map(|doubt| doubt.message.clone())
    }

    /// The references by which the object with this uid would take data along: who has each, and the uid that it names.
    /// A Pod has to end with its Job, so those to the Pod count instead of its own.
    pub fn references_to(&self, uid: &str) -> Vec<(&Address, &str)> {
        let links_to = |uid: &str| self.links.iter().filter(|link| link.owner.uid == uid).collect::<Vec<_>>();
        let links = links_to(uid).into_iter().flat_map(|link| link.pod.as_deref().map_or(vec![link], links_to));
        links.map(|link| (&link.dependent, link.owner.uid.as_str())).collect()
    }

    async fn follow(&mut self, cluster: &Cluster, data: &Address, owners: Vec<OwnerReference>) {
        // A Pod's own claim is an ephemeral volume, which is meant to go with it.
        let lasting = owners.into_iter().filter(|owner| !is_pod(owner));
        let mut pending: Vec<_> = lasting.map(|owner| Link { owner, dependent: data.clone(), pod: None }).collect();
        while let Some(link) = pending.pop() {
            if self.known.insert(link.owner.uid.clone(), data.to_string()).is_none() {
                match links_of(cluster, &link.owner, &data.namespace).await {
                    Ok(links) => pending.extend(links),
                    // An API that is down must not block an upgrade, which may be its repair.
                    Err(error) => {
                        let OwnerReference { kind, name, api_version, .. } = &link.owner;
                        self.doubts.push(Doubt {
                            namespace: data.namespace.clone(),
                            down_since: down_since(cluster, api_version).await,
                            message: format!(
                                "{data} might go with it: its owner {kind} {name} cannot be read ({error})"
                            ),
                        });
                    }
                }
            }
            self.links.push(link);
        }
    }
}

fn is_pod(owner: &OwnerReference) -> bool {
    let pods = Kind::of::<Pod>(true);
    (&owner.api_version, &owner.kind) == (&pods.api_version, &pods.name)
}

/// The references that an owner has itself.
async fn links_of(cluster: &Cluster, object: &OwnerReference, namespace: &str) -> ApiResult<Vec<Link>> {
    let cluster = cluster.impatient();
    let Some(kind) = cluster.kind_in_any_version(&object.api_version, &object.kind).await? else {
        return Ok(Vec::new());
    };
    let mut address = kind.at(namespace, &object.name);
    let mut read = cluster.metadata(&address).await;
    // The version in which it is stored needs no conversion webhook, which may be down.
    let others = if read.is_err() { other_versions(&cluster, &kind).await? } else { Vec::new() };
    for other in others.iter().map(|kind| kind.at(namespace, &object.name)) {
        if let found @ Ok(Some(_)) = cluster.metadata(&other).await {
            (address, read) = (other, found);
            break;
        }
    }
    let link = |owner| Link { owner, dependent: address.clone(), pod: is_pod(object).then(|| object.uid.clone()) };
    Ok(read?.into_iter().flat_map(|live| live.owner_references).map(link).collect())
}

/// A custom resource in the other versions that are served.
async fn other_versions(cluster: &Cluster, kind: &Kind) -> ApiResult<Vec<Arc<Kind>>> {
    let crd = cluster.get(&Kind::crd().at("", &qualified(kind.group(), &kind.plural))).await?.unwrap_or_default();
    let others = crds::served_versions(&crd).into_iter().filter(|version| *version != kind.api_version);
    Ok(others.map(|api_version| Arc::new(Kind { api_version, ..kind.clone() })).collect())
}

/// Since when the API server refuses all requests to this aggregated API.
async fn down_since(cluster: &Cluster, api_version: &str) -> Option<Timestamp> {
    let name = qualified(group_of(api_version), api_version.rsplit('/').next()?);
    let service = cluster.get(&Kind::of::<APIService>(false).at("", &name)).await.ok()??;
    let available = items(&service["status"]["conditions"]).iter().find(|it| it["type"] == "Available")?;
    text(&available["lastTransitionTime"]).parse().ok().filter(|_| available["status"] == "False")
}
