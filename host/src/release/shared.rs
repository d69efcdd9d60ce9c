//! Objects that several releases render. Each release keeps them in its own manifest, so Helm's records remain the
//! only inventory. What is left to us is to get Helm past its ownership check, and to stop it from deleting them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use parking_lot::{Mutex, RwLock};
use serde_json::{Value, json};
use tokio::sync::OwnedMutexGuard;

use crate::api::{Service, names};
use crate::cluster::{Address, Cluster, Identity, found};
use crate::digest;
use crate::helm::{self, Release, ReleaseName, manifest};
use crate::json::{self, map_at, text};
use crate::wasm::{Canned, Plugin, Subject};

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

/// None if the cluster does not serve the object's kind.
pub async fn locate(cluster: &Cluster, object: &Value, namespace: &str) -> Result<Option<Address>> {
    let own = object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty());
    let kind = cluster.kind(text(&object["apiVersion"]), text(&object["kind"])).await?;
    Ok(kind.map(|kind| kind.at(own.unwrap_or(namespace), text(&object["metadata"]["name"]))))
}

/// That a release has an object in its manifest.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub is_shared: bool,
    /// A hash, without what depends on who wrote the object.
    content: String,
}

impl Claim {
    pub fn new(mut object: Value, is_shared: bool) -> Self {
        map_at(&mut object, &["metadata"]).remove("namespace");
        map_at(&mut object, &["metadata", "labels"]).remove(names::MANAGED_BY);
        map_at(&mut object, &["metadata", "annotations"])
            .retain(|key, _| key != names::SHARED && key != names::RESOURCE_POLICY);
        Self { is_shared, content: digest::fingerprint(&object) }
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.content == other.content
    }
}

#[derive(Default)]
struct Index {
    by_object: HashMap<Identity, Vec<(Arc<str>, Claim)>>,
    by_service: HashMap<Arc<str>, Vec<Identity>>,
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

    pub fn knows(&self, service: &str) -> bool {
        self.index.read().by_service.contains_key(service)
    }

    pub fn on(&self, object: &Identity) -> Vec<(Arc<str>, Claim)> {
        self.index.read().by_object.get(object).cloned().unwrap_or_default()
    }

    /// Whether some release's Helm is at work on the object, and has yet to say what it wants of it.
    pub fn is_changing(&self, object: &Identity) -> bool {
        self.locks.lock().get(object).is_some_and(|lock| lock.strong_count() > 0)
    }

    async fn lock(&self, object: &Identity) -> OwnedMutexGuard<()> {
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

/// Keeps other releases from taking an object between our taking it and Helm's ownership check.
pub type Held = BTreeMap<Identity, OwnedMutexGuard<()>>;

/// One release's dealings with shared objects.
pub struct Sharing<'a> {
    pub cluster: &'a Cluster,
    pub claims: &'a Claims,
    pub release: &'a ReleaseName,
    pub default_hooks: &'a Plugin,
    pub service: &'a Service,
}

impl Sharing<'_> {
    /// Makes the shared ones among rendered objects this release's, if they are shared in the cluster too.
    pub async fn take_over(&self, rendered: &[Value], held: &mut Held) -> Result<()> {
        let mut addresses = BTreeMap::new();
        for object in rendered.iter().filter(|object| is_marked(object)) {
            addresses
                .extend(locate(self.cluster, object, &self.release.namespace).await?.map(|it| (it.identity(), it)));
        }
        // In order, so that two releases never hold what the other waits for.
        for (identity, address) in addresses {
            if !held.contains_key(&identity) {
                held.insert(identity.clone(), self.claims.lock(&identity).await);
            }
            let Some(live) = self.cluster.get(&address).await? else { continue };
            if ReleaseName::owning(&live).as_ref() != Some(self.release)
                && is_shared(self.default_hooks, self.service, &live).await
            {
                let annotations =
                    json!({names::RELEASE_NAME: self.release.name, names::RELEASE_NAMESPACE: self.release.namespace});
                let patch = json!({"metadata": {"labels": {names::MANAGED_BY: "Helm"}, "annotations": annotations}});
                self.cluster
                    .patch(&address, &patch)
                    .await
                    .with_context(|| format!("cannot take over the shared {address}"))?;
            }
        }
        Ok(())
    }

    async fn must_stay(&self, object: &Value, address: &Address) -> bool {
        self.claims.on(&address.identity()).iter().any(|(name, _)| **name != self.release.name)
            || is_shared(self.default_hooks, self.service, object).await
    }

    /// An upgrade or rollback deletes what it drops, unless the live object says `keep`.
    pub async fn protect_from_upgrade(&self, revision: &Release) -> Result<()> {
        for object in revision.parsed_objects() {
            let Some(address) = locate(self.cluster, &object, &self.release.namespace).await? else { continue };
            if self.must_stay(&object, &address).await
                && self.cluster.get(&address).await?.is_some_and(|live| !is_kept(&live))
            {
                let patch = json!({"metadata": {"annotations": {names::RESOURCE_POLICY: "keep"}}});
                found(self.cluster.patch(&address, &patch).await)
                    .with_context(|| format!("cannot protect the shared {address}"))?;
            }
        }
        Ok(())
    }

    /// An uninstall deletes what the stored manifest does not say to `keep`, and fails on a kind that is not served.
    pub async fn protect_from_uninstall(&self, newest: &Release) -> Result<()> {
        self.cluster.forget_kinds();
        let (mut objects, mut is_changed) = (Vec::new(), false);
        for mut object in newest.parsed_objects() {
            let must_stay = match locate(self.cluster, &object, &self.release.namespace).await? {
                Some(address) => self.must_stay(&object, &address).await,
                None => true,
            };
            if must_stay && !is_kept(&object) {
                map_at(&mut object, &["metadata", "annotations"]).insert(names::RESOURCE_POLICY.into(), "keep".into());
                is_changed = true;
            }
            objects.push(format!("---\n{}\n", crate::yaml::as_json(&object)));
        }
        let edit = |stored: &mut Value| {
            let unreadable = manifest::documents(text(&stored["manifest"])).filter(|it| manifest::objects(it).is_err());
            let manifest =
                objects.concat() + &unreadable.map(|document| format!("---\n{document}\n")).collect::<String>();
            map_at(stored, &[]).insert("manifest".into(), manifest.into());
        };
        if is_changed { helm::rewrite(self.cluster, &self.release.secret(newest.revision), edit).await } else { Ok(()) }
    }
}

pub fn is_kept(object: &Value) -> bool {
    object["metadata"]["annotations"][names::RESOURCE_POLICY] == "keep"
}
