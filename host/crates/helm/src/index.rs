//! A watch on the metadata of Helm's Secrets, which says when to read a release again.

use std::collections::HashMap;

use futures::StreamExt;
use kube::api::Api;
use kube::runtime::watcher::{Config, Event};
use parking_lot::RwLock;
use shturval_cluster::Cluster;
use shturval_policy::release::{Record, ReleaseName};
use tokio_util::sync::CancellationToken;

use crate::storage::SecretMeta;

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

    /// Follows the cluster for ever, and reports the name of each release that changes.
    pub async fn run(&self, cluster: &Cluster, changed: impl Fn(&str)) {
        let mut events = shturval_cluster::watch(
            Api::<SecretMeta>::all(cluster.client.clone()),
            Config::default().labels("owner=helm").page_size(200),
        );
        let mut listed = HashMap::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(secret)) => drop(put(&mut listed, &secret, true)),
                Ok(Event::InitDone) => {
                    let before = std::mem::replace(&mut *self.records.write(), listed.clone());
                    let names = before.keys().chain(listed.keys()).filter(|name| before.get(name) != listed.get(name));
                    names.for_each(|release| changed(&release.name));
                    listed = HashMap::new();
                    self.synced.cancel();
                }
                Ok(ref event @ (Event::Apply(ref secret) | Event::Delete(ref secret))) => {
                    let name = put(&mut self.records.write(), secret, matches!(event, Event::Apply(_)));
                    name.inspect(|name| changed(name));
                }
                Err(error) => tracing::warn!(%error, "cannot watch Helm's release Secrets"),
            }
        }
    }
}

fn put(index: &mut HashMap<ReleaseName, Vec<Record>>, secret: &SecretMeta, exists: bool) -> Option<String> {
    let (release, record) = Record::of(&secret.metadata)?;
    let records = index.entry(release.clone()).or_default();
    records.retain(|known| known.revision != record.revision);
    records.extend(exists.then_some(record));
    records.sort_by_key(|record| record.revision);
    if records.is_empty() {
        index.remove(&release);
    }
    Some(release.name)
}
