//! Objects that several releases render. Each release keeps them in its own manifest, so Helm's records remain the
//! only inventory. What is left to us is to know who has what.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use anyhow::Result;
use parking_lot::{Mutex, RwLock};
use serde_json::{Value, json};
use shturval_api::{Identity, Service, names};
use shturval_artifacts::ChartCache;
use shturval_cluster::{ApiError, Cluster};
use shturval_helm::Storage;
use shturval_policy::drift::Claim;
use shturval_policy::history::History;
use shturval_policy::release::ReleaseName;
use shturval_sandbox::{Plugin, Subject};
use shturval_util::json;
use tokio::sync::OwnedMutexGuard;

use crate::outside::Canned;

/// Whether `default-hooks` has marked the object as shared, or would: an adopted manifest has never been through it.
/// In doubt it is, since that is what keeps it from being deleted.
pub async fn is_shared(default_hooks: &Plugin, service: &Service, object: &Value) -> bool {
    let annotations = &object["metadata"]["annotations"];
    if is_marked(object) || json::entries(annotations).next().is_none() {
        return is_marked(object);
    }
    let outline =
        json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": {"annotations": annotations}});
    let subject = Subject { service, outside: Arc::new(Canned::default()) };
    default_hooks
        .transform_objects(&subject, &[outline])
        .await
        .map_or(true, |(objects, _)| objects.iter().any(is_marked))
}

pub fn is_marked(object: &Value) -> bool {
    object["metadata"]["annotations"][names::SHARED] == "true"
}

#[derive(Default)]
struct Index {
    by_object: HashMap<Identity, Vec<(Arc<str>, Claim)>>,
    by_service: HashMap<Arc<str>, Vec<Identity>>,
    /// The services whose releases have never been read, and so may have any object.
    unreadable: BTreeSet<String>,
}

/// Which services have which objects.
#[derive(Default)]
pub struct Claims {
    index: RwLock<Index>,
    locks: Mutex<HashMap<Identity, Weak<tokio::sync::Mutex<()>>>>,
}

impl Claims {
    /// Replaces the service's claims, and returns the other services that have one of the objects, before or now.
    pub fn publish(&self, service: &str, claims: Option<Vec<(Identity, Claim)>>) -> Vec<Arc<str>> {
        let (index, service, mut others) = (&mut *self.index.write(), Arc::<str>::from(service), Vec::new());
        index.unreadable.remove(&*service);
        for identity in index.by_service.remove(&service).unwrap_or_default() {
            let mut claimants = index.by_object.remove(&identity).unwrap_or_default();
            claimants.retain(|(name, _)| *name != service);
            others.extend(claimants.iter().map(|(name, _)| name.clone()));
            index.by_object.extend((!claimants.is_empty()).then_some((identity, claimants)));
        }
        let Some(claims) = claims else { return others };
        index.by_service.insert(service.clone(), claims.iter().map(|(identity, _)| identity.clone()).collect());
        for (identity, claim) in claims {
            let claimants = index.by_object.entry(identity).or_insert_with(|| Vec::with_capacity(1));
            others.extend(claimants.iter().map(|(name, _)| name.clone()).filter(|name| *name != service));
            claimants.push((service.clone(), claim));
        }
        others
    }

    /// Notes that the service may have any object, until its claims are published.
    pub fn mark_unreadable(&self, service: &str) {
        self.index.write().unreadable.insert(service.into());
    }

    /// Whether there has been an attempt to read the service's release.
    pub fn knows(&self, service: &str) -> bool {
        let index = self.index.read();
        index.by_service.contains_key(service) || index.unreadable.contains(service)
    }

    /// The group and kind of every object that these services have.
    pub fn kinds<'a>(&self, services: impl IntoIterator<Item = &'a str>) -> BTreeSet<(String, String)> {
        let index = self.index.read();
        let objects = services.into_iter().filter_map(|service| index.by_service.get(service)).flatten();
        let kinds: BTreeSet<_> = objects.map(Identity::group_and_kind).collect();
        kinds.into_iter().map(|(group, kind)| (group.into(), kind.into())).collect()
    }

    /// The services that have this object.
    pub fn on(&self, object: &Identity) -> Vec<(Arc<str>, Claim)> {
        self.index.read().by_object.get(object).cloned().unwrap_or_default()
    }

    /// Whether some release's change is at work on the object, and has yet to say what it wants of it.
    pub fn is_changing(&self, object: &Identity) -> bool {
        self.locks.lock().get(object).is_some_and(|lock| lock.strong_count() > 0)
    }

    pub(crate) async fn lock(&self, object: &Identity) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.locks.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(object).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(object.clone(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }
}

/// Keeps the repairs of other releases from undoing what a change writes into the objects that they share.
pub type Held = Vec<OwnedMutexGuard<()>>;

/// One release's dealings with shared objects.
#[derive(Clone, Copy)]
pub struct Sharing<'a> {
    /// The API server.
    pub cluster: &'a Cluster,
    /// Which services have which objects.
    pub claims: &'a Claims,
    /// For the charts of other services.
    pub charts: &'a ChartCache,
    /// The release.
    pub release: &'a ReleaseName,
    /// It says which objects are shared.
    pub default_hooks: &'a Plugin,
    /// The release's service.
    pub service: &'a Service,
}

impl Sharing<'_> {
    /// The release's claims, and whether the kind of every object could be looked up.
    pub async fn claims_of(&self, history: &History) -> (Vec<(Identity, Claim)>, bool) {
        let (mut claims, mut is_whole) = (Vec::new(), true);
        for object in history.live_revisions().into_iter().flat_map(|revision| revision.known_objects()) {
            let identities = match self.cluster.locate(&object, &self.release.namespace).await {
                Ok(Some(address)) => vec![address.identity()],
                // Another service may be able to look the kind up a moment later.
                Ok(None) | Err(_) => Identity::possible(&object, &self.release.namespace).into(),
            };
            is_whole &= identities.len() == 1;
            let is_shared = is_shared(self.default_hooks, self.service, &object).await;
            let claim = Claim::new(object, is_shared);
            claims.extend(identities.into_iter().map(|identity| (identity, claim.clone())));
        }
        (claims, is_whole)
    }

    /// Publishes the claims of another service, for a command, in which no actor does. Fails if the API server does not
    /// show its release.
    pub async fn read_claims_of(&self, service: &Service) -> Result<()> {
        let release = &ReleaseName::of(service);
        match Storage::new(self.cluster, release).history().await {
            Ok(history) => {
                let (claims, _) = Sharing { service, release, ..*self }.claims_of(&history).await;
                self.claims.publish(service.name(), Some(claims));
            }
            Err(error) if error.is::<ApiError>() => return Err(error),
            Err(_) => self.claims.mark_unreadable(service.name()),
        }
        Ok(())
    }

    /// The other release that a live object names as its owner, unless that release is gone.
    pub async fn living_owner(&self, live: &Value) -> Result<Option<ReleaseName>> {
        let Some(owner) = ReleaseName::owning(live).filter(|owner| owner != self.release) else { return Ok(None) };
        let may_exist = Storage::new(self.cluster, &owner).may_exist(self.release).await?;
        Ok(may_exist.then_some(owner))
    }

    /// Locks the shared ones among these objects.
    pub(crate) async fn lock_shared(&self, objects: &[Arc<Value>]) -> Held {
        let mut identities = BTreeSet::new();
        for object in objects.iter().filter(|object| is_marked(object)) {
            let address = self.cluster.locate(object, &self.release.namespace).await;
            identities.extend(address.ok().flatten().map(|address| address.identity()));
        }
        // In order, so that two releases never hold what the other waits for.
        let mut held = Held::new();
        for identity in identities {
            held.push(self.claims.lock(&identity).await);
        }
        held
    }

    /// Another service whose release has this object.
    pub(crate) fn claimant(&self, object: &Identity) -> Option<String> {
        self.claims.on(object).into_iter().map(|(name, _)| name.to_string()).find(|name| name != self.service.name())
    }

    /// Another service whose release has never been read.
    pub fn unreadable(&self) -> Option<String> {
        self.claims.index.read().unreadable.iter().find(|name| *name != self.service.name()).cloned()
    }
}
