//! A watch on the metadata of Helm's Secrets, which says when to read a release again.

use std::collections::HashMap;
use std::convert::Infallible;

use kube::api::Api;
use parking_lot::{Mutex, RwLock};
use shturval_api::Kind;
use shturval_cluster::{Cluster, Event, Scope, WatchState};
use shturval_policy::release::{Record, ReleaseName};
use tokio_util::sync::CancellationToken;

use crate::revision::SecretMeta;

/// The revisions of every release in the cluster.
#[derive(Default)]
pub struct ReleaseIndex {
    records: RwLock<HashMap<ReleaseName, Vec<Record>>>,
    /// Cancelled once the first list is in.
    pub synced: CancellationToken,
}

impl ReleaseIndex {
    /// The revisions that the watch has seen, oldest first. Empty if there is no such release.
    pub fn records(&self, release: &ReleaseName) -> Vec<Record> {
        self.records.read().get(release).cloned().unwrap_or_default()
    }

    /// Whether the release is installed, or its uninstall has yet to be finished.
    pub fn exists(&self, release: &ReleaseName) -> bool {
        self.records(release).last().is_some_and(Record::is_present)
    }

    /// Follows the cluster for ever, and reports each release that changes, and each state of the watch.
    pub async fn run(
        &self,
        cluster: &Cluster,
        changed: impl Fn(&ReleaseName) + Sync,
        entered: impl Fn(WatchState) + Sync,
    ) -> Infallible {
        let listed = Mutex::new(HashMap::new());
        let absorb = |event| match event {
            Event::ListBegun => listed.lock().clear(),
            Event::Listed(secret) => drop(put(&mut listed.lock(), &secret, true)),
            Event::ListEnded => {
                let listed = std::mem::take(&mut *listed.lock());
                let before = std::mem::replace(&mut *self.records.write(), listed.clone());
                let names = before.keys().chain(listed.keys()).filter(|name| before.get(name) != listed.get(name));
                names.for_each(&changed);
                self.synced.cancel();
            }
            ref event @ (Event::Applied(ref secret) | Event::Deleted(ref secret)) => {
                let name = put(&mut self.records.write(), secret, matches!(event, Event::Applied(_)));
                name.inspect(&changed);
            }
            Event::State(state) => entered(state),
        };
        shturval_cluster::watch(cluster, &Scope::new(Kind::secret(), "owner=helm"), Api::<SecretMeta>::all, absorb)
            .await
    }
}

fn put(index: &mut HashMap<ReleaseName, Vec<Record>>, secret: &SecretMeta, exists: bool) -> Option<ReleaseName> {
    let (release, record) = Record::of(&secret.metadata)?;
    let records = index.entry(release.clone()).or_default();
    records.retain(|known| known.revision != record.revision);
    records.extend(exists.then_some(record));
    records.sort_by_key(|record| record.revision);
    if records.is_empty() {
        index.remove(&release);
    }
    Some(release)
}
