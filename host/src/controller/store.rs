//! The objects of one of our kinds, kept current by a watch.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

/// The objects of one kind, with the means to wake their actors.
pub struct Store<K> {
    pub(super) objects: RwLock<BTreeMap<String, Arc<K>>>,
    /// The objects that were stored before the latest list began. That list outranks them.
    pub(super) predating_list: Mutex<HashSet<String>>,
    /// The objects that have gone back in time, and whose actors have yet to start over.
    pub(super) rewound: Mutex<HashSet<String>>,
    /// One for each living actor.
    wakers: Mutex<HashMap<String, Arc<Notify>>>,
    /// Cancelled once the first list is in.
    pub synced: CancellationToken,
}

impl<K> Default for Store<K> {
    fn default() -> Self {
        let (objects, predating_list, rewound, wakers, synced) = Default::default();
        Self { objects, predating_list, rewound, wakers, synced }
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

    pub fn begin_list(&self) {
        let objects = self.objects.read();
        *self.predating_list.lock() = objects.keys().cloned().collect();
    }

    pub fn wake(&self, name: &str) {
        self.wakers.lock().get(name).inspect(|wake| wake.notify_one());
    }

    pub fn wake_in(&self, name: &str, delay: Duration) {
        let Some(wake) = self.wakers.lock().get(name).cloned() else { return };
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            wake.notify_one();
        });
    }

    pub fn wake_matching(&self, is_wanted: impl Fn(&K) -> bool) {
        let names: Vec<_> =
            self.objects.read().iter().filter(|(_, object)| is_wanted(object)).map(|(name, _)| name.clone()).collect();
        names.iter().for_each(|name| self.wake(name));
    }

    /// The means to wake a new actor, if the object has none.
    pub fn register_actor(&self, name: &str) -> Option<Arc<Notify>> {
        let mut wakers = self.wakers.lock();
        (!wakers.contains_key(name)).then(|| wakers.entry(name.into()).or_default().clone())
    }

    /// Returns false if the object has come back, and its actor has to go on.
    pub fn unregister_actor(&self, name: &str) -> bool {
        let mut wakers = self.wakers.lock();
        self.get(name).is_none() && wakers.remove(name).is_some()
    }
}
