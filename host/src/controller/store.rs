//! The objects of one of our kinds, kept current by a watch.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use kube::core::ObjectMeta;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Resource, ResourceExt};
use parking_lot::{Mutex, RwLock};
use shturval_api::{Kind, resource_version};
use shturval_cluster::Lenient;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Context;
use super::actor::{self, Actor};

pub struct Store<K> {
    objects: RwLock<BTreeMap<String, Arc<K>>>,
    /// One for each living actor.
    wakers: Mutex<HashMap<String, Arc<Notify>>>,
    /// Cancelled once the first list is in.
    pub synced: CancellationToken,
}

impl<K> Default for Store<K> {
    fn default() -> Self {
        Self { objects: RwLock::default(), wakers: Mutex::default(), synced: CancellationToken::new() }
    }
}

impl<K> Store<K> {
    pub fn get(&self, name: &str) -> Option<Arc<K>> {
        self.objects.read().get(name).cloned()
    }

    /// By name.
    pub fn all(&self) -> Vec<Arc<K>> {
        self.matching(|_| true)
    }

    pub fn matching(&self, is_wanted: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        self.objects.read().values().filter(|object| is_wanted(object)).cloned().collect()
    }

    pub fn wake(&self, name: &str) {
        self.wakers.lock().get(name).inspect(|wake| wake.notify_one());
    }

    pub fn wake_matching(&self, is_wanted: impl Fn(&K) -> bool) {
        let names: Vec<_> =
            self.objects.read().iter().filter(|(_, object)| is_wanted(object)).map(|(name, _)| name.clone()).collect();
        names.iter().for_each(|name| self.wake(name));
    }

    /// Returns false if the object has come back, and its actor has to go on.
    pub fn dismiss(&self, name: &str) -> bool {
        let mut wakers = self.wakers.lock();
        self.get(name).is_none() && wakers.remove(name).is_some()
    }
}

/// Whether more than the status and the finalizers has changed.
fn differs(old: &ObjectMeta, new: &ObjectMeta) -> bool {
    (&old.uid, old.generation, &old.deletion_timestamp, &old.labels, &old.annotations)
        != (&new.uid, new.generation, &new.deletion_timestamp, &new.labels, &new.annotations)
}

/// Takes in the reply to a write, so that the next pass does not start from an older version.
pub fn offer<A: Actor>(context: &Arc<Context>, object: A::Object) -> Arc<A::Object> {
    put::<A>(context, object, false)
}

fn put<A: Actor>(context: &Arc<Context>, mut object: A::Object, is_event: bool) -> Arc<A::Object> {
    object.meta_mut().managed_fields = None;
    let (store, name, new) = (A::store(context), object.name_any(), Arc::new(object));
    let old = {
        let mut objects = store.objects.write();
        let same = objects.get(&name).filter(|known| known.meta().uid == new.meta().uid);
        let is_news = match same {
            Some(known) => {
                resource_version(known.meta()) < resource_version(new.meta()) || resource_version(new.meta()) == 0
            }
            // A reply must not bring back what the watch has seen deleted.
            None => is_event,
        };
        if !is_news {
            return new;
        }
        let is_edit = same.is_none_or(|known| {
            (known.meta().generation, &known.meta().deletion_timestamp)
                != (new.meta().generation, &new.meta().deletion_timestamp)
        });
        // First, so that no pass sees the object without its time.
        if is_edit {
            note_edit::<A>(context);
        }
        objects.insert(name.clone(), new.clone())
    };
    let is_significant = old.as_ref().is_none_or(|old| differs(old.meta(), new.meta()));
    if is_significant {
        A::changed(context, old.as_deref(), Some(&new));
    }
    if is_significant || is_event {
        let mut wakers = store.wakers.lock();
        match wakers.get(&name) {
            Some(wake) => wake.notify_one(),
            None => drop(tokio::spawn(actor::live::<A>(
                context.clone(),
                name.clone(),
                wakers.entry(name).or_default().clone(),
            ))),
        }
    }
    new
}

fn note_edit<A: Actor>(context: &Context) {
    if A::MUST_SETTLE {
        *context.last_edit.lock() = Instant::now();
    }
}

fn remove<A: Actor>(context: &Context, name: &str) {
    note_edit::<A>(context);
    let removed = A::store(context).objects.write().remove(name);
    if let Some(old) = removed {
        A::changed(context, Some(&old), None);
        A::store(context).wake(name);
    }
}

pub async fn follow<A: Actor>(context: &Arc<Context>) {
    let (store, kind) = (A::store(context), Kind::of::<A::Object>(false));
    let api = Api::<Lenient<A::Object>>::all(context.cluster.client.clone());
    let (mut events, mut listed, mut complaint) =
        (shturval_cluster::watch(api, Config::default().page_size(200)), HashSet::new(), String::new());
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => drop(listed.insert(put::<A>(context, object.0, true).name_any())),
            Ok(Event::InitDone) => {
                store
                    .matching(|object| !listed.contains(&object.name_any()))
                    .iter()
                    .for_each(|gone| remove::<A>(context, &gone.name_any()));
                (listed, complaint) = Default::default();
                store.synced.cancel();
            }
            Ok(Event::Apply(object)) => drop(put::<A>(context, object.0, true)),
            Ok(Event::Delete(object)) => remove::<A>(context, &object.name_any()),
            // Discovery tells a missing CRD from a missing permission, which must not pass for "no plugins".
            Err(_)
                if A::IS_OPTIONAL && matches!(context.cluster.kind(&kind.api_version, &kind.name).await, Ok(None)) =>
            {
                store.synced.cancel()
            }
            Err(error) => {
                if std::mem::replace(&mut complaint, error.to_string()) != complaint {
                    tracing::warn!(kind = kind.name, %error, "cannot watch; are the CRDs installed, and is the API server up?");
                }
            }
        }
    }
}
