//! One watch per kind over released objects. It keeps only the objects that some service is interested in, and runs
//! only while there is one.
//!
//! The watch is a short cut, never the proof: an object that it has not delivered, or has reported gone, is fetched.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Weak};

use kube::api::{Api, DynamicObject};
use parking_lot::Mutex;
use serde_json::{Value, json};
use shturval_api::{Address, Kind, names, resource_version};
use shturval_util::json;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::client::Cluster;
use crate::error::ApiResult;
use crate::watch::{Event, Scope, WatchState, watch};

/// An object as compact JSON, which is a fraction of the size of its tree.
#[derive(Debug)]
pub struct Live {
    /// Tells this state of the object from others. A resource version does not, once etcd has been restored.
    pub hash: u64,
    /// The object without `managedFields` and kubectl's last applied configuration.
    pub json: Box<str>,
    /// 0 if it is not a number.
    resource_version: u64,
}

impl Live {
    /// Drops the bulky metadata that nobody reads, and compacts the rest.
    pub fn new(mut object: Value) -> Self {
        json::remove(&mut object, "/metadata/managedFields");
        json::remove(&mut object, &json::child("/metadata/annotations", names::LAST_APPLIED));
        let resource_version = json::text(&object["metadata"]["resourceVersion"]).parse().unwrap_or(0);
        let json: Box<str> = object.to_string().into();
        Self { hash: BuildHasherDefault::<DefaultHasher>::new().hash_one(&json), json, resource_version }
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
    /// Whether that is from before the list in progress, which then outranks it.
    predates_list: bool,
    /// Counts events, to tell whether one overtook a fetch.
    events: u64,
    listeners: Vec<Arc<Notify>>,
}

impl Entry {
    fn is_older_than(&self, other: &Live) -> bool {
        let Some(Some(known)) = &self.known else { return true };
        self.predates_list || other.resource_version == 0 || known.resource_version < other.resource_version
    }

    /// Notifies the listeners unless they know this already.
    fn set(&mut self, live: Option<Arc<Live>>) {
        let hash = |live: &Option<Arc<Live>>| live.as_ref().map(|live| live.hash);
        if self.known.as_ref().map(hash) != Some(hash(&live)) {
            self.known = Some(live);
            self.notify();
        }
        self.predates_list = false;
    }

    /// Makes the next reader fetch the object.
    fn forget(&mut self) {
        (self.known, self.events) = (None, self.events + 1);
        self.notify();
    }

    fn notify(&self) {
        self.listeners.iter().for_each(|listener| listener.notify_one());
    }
}

#[derive(Default)]
struct State {
    entries: HashMap<(String, String), Entry>,
    /// What the list in progress has delivered so far.
    listed: HashSet<(String, String)>,
    watch: WatchState,
    has_worked: bool,
}

struct KindWatch {
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<Infallible>,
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
                && fetched.as_ref().is_some_and(|it| entry.is_older_than(it));
            if entry.events == events || is_newer {
                entry.set(fetched.clone());
            }
        });
        Ok(fetched)
    }

    /// Why the watch on this kind is lost, or has never worked.
    pub fn watch_failure(&self) -> Option<String> {
        let state = self.watch.state.lock();
        match &state.watch {
            WatchState::Failing(cause) if !state.has_worked => Some(cause.clone()),
            other => other.loss().map(String::from),
        }
    }

    /// Why the watch on this kind has been out for so long that no verdict may rest on it.
    pub fn watch_loss(&self) -> Option<String> {
        self.watch.state.lock().watch.loss().map(String::from)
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

async fn run(cluster: Cluster, kind: Arc<Kind>, state: Arc<Mutex<State>>) -> Infallible {
    let scope = Scope::new(kind.clone(), &format!("{}=Helm", names::MANAGED_BY));
    let api = |client| Api::<DynamicObject>::all_with(client, &kind.resource());
    watch(&cluster, &scope, api, |event| state.lock().absorb(event, &kind)).await
}

fn key_of(object: &DynamicObject) -> (String, String) {
    (object.metadata.namespace.clone().unwrap_or_default(), object.metadata.name.clone().unwrap_or_default())
}

impl State {
    fn absorb(&mut self, event: Event<DynamicObject>, kind: &Kind) {
        match event {
            Event::ListBegun => {
                self.listed.clear();
                self.entries.values_mut().for_each(|entry| entry.predates_list = true);
            }
            Event::Listed(object) => {
                self.listed.extend(Some(key_of(&object)).filter(|key| self.entries.contains_key(key)));
                self.take_in(object, kind);
            }
            // One that lacks Helm's label is never listed, so this also has it fetched at every resync.
            Event::ListEnded => {
                let listed = std::mem::take(&mut self.listed);
                self.entries.iter_mut().filter(|(key, _)| !listed.contains(*key)).for_each(|(_, entry)| entry.forget());
            }
            Event::Applied(object) => self.take_in(object, kind),
            // It may only have lost Helm's label.
            Event::Deleted(object) => self.entries.get_mut(&key_of(&object)).into_iter().for_each(Entry::forget),
            Event::State(state) => {
                for entry in self.entries.values_mut() {
                    if state == WatchState::NotServed { entry.forget() } else { entry.notify() }
                }
                self.has_worked |= state == WatchState::Working;
                self.watch = state;
            }
        }
    }

    fn take_in(&mut self, mut object: DynamicObject, kind: &Kind) {
        let Some(entry) = self.entries.get_mut(&key_of(&object)) else { return };
        // Most of a resync's list is known. After an interruption, though, a version may stand for other content.
        let is_known = |known: &Arc<Live>| known.resource_version == resource_version(&object.metadata).max(1);
        if self.watch == WatchState::Working && entry.known.iter().flatten().any(is_known) {
            entry.predates_list = false;
            return;
        }
        object.metadata.managed_fields = None;
        let mut object = json!(object);
        // The items of a list of a built-in kind do not say what they are.
        (object["apiVersion"], object["kind"]) = (kind.api_version.clone().into(), kind.name.clone().into());
        let live = Live::new(object);
        if entry.is_older_than(&live) {
            entry.events += 1;
            entry.set(Some(Arc::new(live)));
        }
    }
}
