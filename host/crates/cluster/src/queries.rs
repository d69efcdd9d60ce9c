//! Reads that tell their reader when the answer may have changed.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use anyhow::{Result, ensure};
use kube::ResourceExt;
use kube::api::{Api, DynamicObject, ListParams, PartialObjectMeta};
use parking_lot::Mutex;
use serde_json::Value;
use shturval_api::{Address, Kind};
use shturval_util::json::map_at;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::client::Cluster;
use crate::watch::{Event, Scope, WatchState, watch};

/// Distinct reads in one computation. Each distinct read costs the API server a watch.
const MAX_READS: usize = 64;
/// Objects in one list. More is an error, since a list is held in memory whole.
const MAX_LISTED: usize = 5000;

#[derive(Default)]
struct Changes {
    count: AtomicU64,
    /// Why the watch is lost.
    loss: Mutex<Option<String>>,
    listeners: Mutex<Vec<Weak<Notify>>>,
}

impl Changes {
    fn note(&self) {
        self.count.fetch_add(1, Ordering::SeqCst);
        self.listeners.lock().retain(|listener| listener.upgrade().map(|it| it.notify_one()).is_some());
    }
}

struct QueryWatch {
    changes: Arc<Changes>,
    _task: AbortOnDropHandle<Infallible>,
}

/// The running watches, shared by everyone who asks the same question.
pub struct Queries {
    cluster: Cluster,
    watches: Mutex<HashMap<Scope, Weak<QueryWatch>>>,
}

impl Queries {
    /// No watch starts until something is read.
    pub fn new(cluster: Cluster) -> Arc<Self> {
        Arc::new(Self { cluster, watches: Mutex::default() })
    }

    fn watch(&self, query: &Scope) -> Arc<QueryWatch> {
        let mut watches = self.watches.lock();
        watches.get(query).and_then(Weak::upgrade).unwrap_or_else(|| {
            let changes = Arc::<Changes>::default();
            let task = tokio::spawn(run(self.cluster.clone(), query.clone(), changes.clone()));
            let watch = Arc::new(QueryWatch { changes, _task: AbortOnDropHandle::new(task) });
            watches.retain(|_, watch| watch.strong_count() > 0);
            watches.insert(query.clone(), Arc::downgrade(&watch));
            watch
        })
    }
}

/// The resource version of each object, by its uid.
type Versions = HashMap<Option<String>, Option<String>>;

async fn run(cluster: Cluster, query: Scope, changes: Arc<Changes>) -> Infallible {
    let resource = query.kind.resource();
    let api = |client| match query.kind.namespaced {
        true => Api::<PartialObjectMeta<DynamicObject>>::namespaced_with(client, &query.namespace, &resource),
        false => Api::all_with(client, &resource),
    };
    // The first list always counts: something may have changed between the read and the start of the watch.
    let (known, listed) = (Mutex::new(None::<Versions>), Mutex::new(Versions::new()));
    let absorb = |event: Event<PartialObjectMeta<DynamicObject>>| {
        let is_news = match event {
            Event::ListBegun => return listed.lock().clear(),
            Event::Listed(object) => return drop(listed.lock().insert(object.uid(), object.resource_version())),
            Event::ListEnded => {
                let listed = std::mem::take(&mut *listed.lock());
                known.lock().replace(listed.clone()) != Some(listed)
            }
            Event::Applied(object) => {
                known.lock().get_or_insert_default().insert(object.uid(), object.resource_version());
                true
            }
            Event::Deleted(object) => {
                known.lock().get_or_insert_default().remove(&object.uid());
                true
            }
            Event::State(state) => {
                let old = std::mem::replace(&mut *changes.loss.lock(), state.loss().map(String::from));
                old.as_deref() != state.loss() || state == WatchState::NotServed
            }
        };
        if is_news {
            changes.note();
        }
    };
    watch(&cluster, &query, api, absorb).await
}

/// What one computation has read. Keep it beside the result, and drop it only once its successor has read again.
pub struct Reads {
    cluster: Cluster,
    /// None for a command that reads once.
    following: Option<(Arc<Queries>, Arc<Notify>)>,
    seen: Mutex<Vec<(Arc<QueryWatch>, u64)>>,
}

impl Reads {
    /// Reads that are watched: `listener` is notified whenever one of their answers may have changed.
    pub fn followed(queries: &Arc<Queries>, listener: &Arc<Notify>) -> Self {
        let following = Some((queries.clone(), listener.clone()));
        Self { cluster: queries.cluster.clone(), following, seen: Mutex::default() }
    }

    /// Reads that start no watch, and so never go stale.
    pub fn once(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), following: None, seen: Mutex::default() }
    }

    /// The connection, for requests that need not be watched.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Whether any answer may have changed since it was read.
    pub fn are_stale(&self) -> bool {
        self.seen.lock().iter().any(|(watch, count)| watch.changes.count.load(Ordering::SeqCst) != *count)
    }

    /// Why some answer could change unnoticed: its watch is lost.
    pub fn watch_loss(&self) -> Option<String> {
        self.seen.lock().iter().find_map(|(watch, _)| watch.changes.loss.lock().clone())
    }

    /// Fetches one object. None if it does not exist.
    pub async fn get(&self, address: &Address) -> Result<Option<Value>> {
        let Address { kind, namespace, name } = address.clone();
        self.follow(&Scope { kind, namespace, name: Some(name), labels: String::new() })?;
        Ok(self.cluster.get(address).await?)
    }

    /// The objects that match `labels`, each with its `apiVersion` and `kind`. Fails if there are too many.
    pub async fn list(&self, kind: &Arc<Kind>, namespace: &str, labels: &str) -> Result<Vec<Value>> {
        self.follow(&Scope { kind: kind.clone(), namespace: namespace.into(), name: None, labels: labels.into() })?;
        let filter = ListParams::default().labels(labels).limit(MAX_LISTED as u32 + 1);
        let mut objects: Vec<Value> = self.cluster.list(kind, namespace, &filter).await?;
        ensure!(objects.len() <= MAX_LISTED, "more than the limit of {MAX_LISTED} objects match");
        for object in &mut objects {
            map_at(object, &[]).extend(
                [("apiVersion", &kind.api_version), ("kind", &kind.name)]
                    .map(|(key, it)| (key.into(), it.as_str().into())),
            );
        }
        Ok(objects)
    }

    fn follow(&self, query: &Scope) -> Result<()> {
        let Some((queries, listener)) = &self.following else { return Ok(()) };
        let (watch, mut seen) = (queries.watch(query), self.seen.lock());
        if seen.iter().any(|(known, _)| Arc::ptr_eq(known, &watch)) {
            return Ok(());
        }
        ensure!(seen.len() < MAX_READS, "more than the limit of {MAX_READS} different reads");
        let mut listeners = watch.changes.listeners.lock();
        if !listeners.iter().any(|known| known.as_ptr() == Arc::as_ptr(listener)) {
            listeners.push(Arc::downgrade(listener));
        }
        seen.push((watch.clone(), watch.changes.count.load(Ordering::SeqCst)));
        Ok(())
    }
}
