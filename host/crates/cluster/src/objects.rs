//! One watch per kind over released objects. It keeps only the objects that some service is interested in, and runs
//! only while there is one.
//!
//! The watch is a short cut, never the proof: an object that it has not delivered, or has reported gone, is fetched.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use futures::StreamExt;
use kube::api::{Api, DynamicObject};
use kube::runtime::watcher::{Config, Event};
use parking_lot::Mutex;
use serde_json::{Value, json};
use shturval_api::{Address, Kind, names, resource_version};
use shturval_util::json;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::client::Cluster;
use crate::error::ApiResult;
use crate::watch::watch;

/// Bounds the memory of a list of large objects, such as CRDs.
const PAGE_SIZE: u32 = 100;

/// An object as compact JSON, which is a fraction of the size of its tree.
#[derive(Debug)]
pub struct Live {
    /// Its `resourceVersion`, or 0 if that is not a number.
    pub version: u64,
    /// The object without `managedFields` and kubectl's last applied configuration.
    pub json: Box<str>,
}

impl Live {
    /// Drops the bulky metadata that nobody reads, and compacts the rest.
    pub fn new(mut object: Value) -> Self {
        json::remove(&mut object, "/metadata/managedFields");
        json::remove(&mut object, &json::child("/metadata/annotations", names::LAST_APPLIED));
        let version = json::text(&object["metadata"]["resourceVersion"]).parse().unwrap_or(0);
        Self { version, json: object.to_string().into() }
    }

    /// The object as a tree, parsed anew on every call. Null if it nests too deep to be read.
    pub fn parse(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

#[derive(Default)]
struct Entry {
    /// None until it is known whether the object exists.
    known: Option<Option<Arc<Live>>>,
    /// Counts events, to tell whether one overtook a fetch.
    events: u64,
    listeners: Vec<Arc<Notify>>,
}

impl Entry {
    fn is_older_than(&self, version: u64) -> bool {
        !matches!(&self.known, Some(Some(live)) if version != 0 && live.version >= version)
    }

    fn update(&mut self, known: Option<Option<Arc<Live>>>) {
        (self.known, self.events) = (known, self.events + 1);
        self.listeners.iter().for_each(|listener| listener.notify_one());
    }
}

#[derive(Default)]
struct State {
    entries: HashMap<(String, String), Entry>,
    /// What the list in progress has delivered so far.
    listed: HashSet<(String, String)>,
    has_synced: bool,
    /// Why the watch has never worked.
    failure: Option<String>,
}

struct KindWatch {
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

/// The watches on released objects, shared by all services.
pub struct Objects {
    cluster: Cluster,
    watches: Mutex<HashMap<Arc<Kind>, Weak<KindWatch>>>,
}

impl Objects {
    /// No watch starts until an object is followed.
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, watches: Mutex::default() }
    }

    /// Notifies `listener` of every change to the object for as long as the interest lives.
    pub fn follow(&self, address: Address, listener: &Arc<Notify>) -> Interest {
        let mut watches = self.watches.lock();
        let watch = watches.get(&address.kind).and_then(Weak::upgrade).unwrap_or_else(|| {
            let state = Arc::<Mutex<State>>::default();
            let task = tokio::spawn(run(self.cluster.clone(), address.kind.clone(), state.clone()));
            let watch = Arc::new(KindWatch { state, _task: AbortOnDropHandle::new(task) });
            watches.retain(|_, watch| watch.strong_count() > 0);
            watches.insert(address.kind.clone(), Arc::downgrade(&watch));
            watch
        });
        let interest = Interest { address, watch, listener: listener.clone() };
        interest.with_entry(|entry| entry.listeners.push(listener.clone()));
        interest
    }
}

/// A subscription to one object. Dropping the last one of a kind ends that kind's watch.
pub struct Interest {
    /// The object that is followed, which need not exist.
    pub address: Address,
    watch: Arc<KindWatch>,
    listener: Arc<Notify>,
}

impl Interest {
    fn key(&self) -> (String, String) {
        (self.address.namespace.clone(), self.address.name.clone())
    }

    fn with_entry<T>(&self, body: impl FnOnce(&mut Entry) -> T) -> T {
        body(self.watch.state.lock().entries.entry(self.key()).or_default())
    }

    /// The object, or none if it does not exist.
    pub async fn live(&self, cluster: &Cluster) -> ApiResult<Option<Arc<Live>>> {
        if let Some(known) = self.with_entry(|entry| entry.known.clone()) {
            return Ok(known);
        }
        self.fetch(cluster).await
    }

    /// The same from the API server, for when the watch may lag behind a write.
    pub async fn fetch(&self, cluster: &Cluster) -> ApiResult<Option<Arc<Live>>> {
        let events = self.with_entry(|entry| entry.events);
        let fetched = cluster.get(&self.address).await?.map(|object| Arc::new(Live::new(object)));
        // An event that came meanwhile has notified the listeners, who will ask again.
        self.with_entry(|entry| {
            let is_newer = entry.known.as_ref().is_some_and(Option::is_some)
                && fetched.as_ref().is_some_and(|it| entry.is_older_than(it.version));
            if entry.events == events || is_newer {
                entry.known = Some(fetched.clone());
            }
        });
        Ok(fetched)
    }

    /// Why the watch on this kind has never worked. None while it starts, and once it has listed the objects.
    pub fn watch_failure(&self) -> Option<String> {
        self.watch.state.lock().failure.clone()
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        let (mut state, key) = (self.watch.state.lock(), self.key());
        let Some(entry) = state.entries.get_mut(&key) else { return };
        if let Some(index) = entry.listeners.iter().position(|listener| Arc::ptr_eq(listener, &self.listener)) {
            entry.listeners.swap_remove(index);
        }
        if entry.listeners.is_empty() {
            state.entries.remove(&key);
        }
    }
}

async fn run(cluster: Cluster, kind: Arc<Kind>, state: Arc<Mutex<State>>) {
    let config = Config::default().labels(&format!("{}=Helm", names::MANAGED_BY)).page_size(PAGE_SIZE);
    let mut events = watch(Api::<DynamicObject>::all_with(cluster.client, &kind.resource()), config);
    while let Some(event) = events.next().await {
        let mut state = state.lock();
        match event {
            Ok(event) => state.absorb(event, &kind),
            Err(error) if !state.has_synced && state.failure.is_none() => {
                state.failure = Some(format!("cannot watch {} in {}: {error}", kind.name, kind.api_version));
                state.entries.values_mut().for_each(|entry| entry.update(None));
            }
            Err(error) => tracing::debug!(kind = kind.name, %error, "a watch failed and is retried"),
        }
    }
}

impl State {
    fn absorb(&mut self, event: Event<DynamicObject>, kind: &Kind) {
        let key = |object: &DynamicObject| {
            (object.metadata.namespace.clone().unwrap_or_default(), object.metadata.name.clone().unwrap_or_default())
        };
        if let Event::InitApply(object) = &event
            && self.entries.contains_key(&key(object))
        {
            self.listed.insert(key(object));
        }
        match event {
            Event::Init => self.listed.clear(),
            Event::InitApply(object) | Event::Apply(object) => {
                let Some(entry) = self.entries.get_mut(&key(&object)) else { return };
                if entry.is_older_than(resource_version(&object.metadata)) {
                    let mut object = json!(object);
                    // The items of a list of a built-in kind do not say what they are.
                    (object["apiVersion"], object["kind"]) =
                        (kind.api_version.clone().into(), kind.name.clone().into());
                    entry.update(Some(Some(Arc::new(Live::new(object)))));
                }
            }
            // It may only have lost Helm's label.
            Event::Delete(object) => {
                self.entries.get_mut(&key(&object)).into_iter().for_each(|entry| entry.update(None))
            }
            Event::InitDone => {
                let (listed, recovered) = (std::mem::take(&mut self.listed), self.failure.take().is_some());
                let unseen = self.entries.iter_mut().filter(|(key, _)| recovered || !listed.contains(*key));
                unseen.for_each(|(_, entry)| entry.update(None));
                self.has_synced = true;
            }
        }
    }
}
