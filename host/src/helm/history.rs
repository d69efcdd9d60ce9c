//! Which revisions a release has. A watch on the metadata of Helm's Secrets says when to look again.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, PartialObjectMeta};
use kube::core::ObjectMeta;
use kube::runtime::watcher::{Config, Event};
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

use super::{Release, State};
use crate::api::names;
use crate::cluster::{self, Address, Cluster, Kind, METADATA, METADATA_LIST};

type SecretMeta = PartialObjectMeta<Secret>;

/// Up to this many revisions, fetching each by name is cheaper than a list, which reads the whole namespace.
const MAX_PROBED: usize = 4;

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct ReleaseName {
    pub namespace: String,
    pub name: String,
}

impl ReleaseName {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The release that Helm's annotations on an object name.
    pub fn owning(object: &serde_json::Value) -> Option<Self> {
        let annotation = |key| object["metadata"]["annotations"][key].as_str();
        Some(Self::new(annotation(names::RELEASE_NAMESPACE)?, annotation(names::RELEASE_NAME)?))
    }

    pub fn secret(&self, revision: u32) -> Address {
        Kind::secret().at(&self.namespace, &format!("sh.helm.release.v1.{}.v{revision}", self.name))
    }

    /// The records from the API server, oldest first.
    pub async fn list(&self, cluster: &Cluster) -> Result<Vec<Record>> {
        let selector = format!("owner=helm,name={}", self.name);
        let secrets: Vec<SecretMeta> =
            cluster.list_as(&Kind::secret(), &self.namespace, &[("labelSelector", &selector)], METADATA_LIST).await?;
        let mut records: Vec<_> = secrets.iter().filter_map(|secret| Some(Record::of(&secret.metadata)?.1)).collect();
        records.sort_by_key(|record| record.revision);
        Ok(records)
    }

    /// The same, given roughly what to expect: Helm numbers its revisions without gaps, from 1.
    pub async fn probe(&self, cluster: &Cluster, expected: &[Record]) -> Result<Vec<Record>> {
        if expected.len() > MAX_PROBED {
            return self.list(cluster).await;
        }
        let fetch = async |revision| {
            let secret: Option<SecretMeta> =
                cluster::found(cluster.read(&self.secret(revision).path(), METADATA).await)?;
            anyhow::Ok(secret.and_then(|secret| Some(Record::of(&secret.metadata)?.1)))
        };
        let mut records = Vec::new();
        for record in expected {
            records.extend(fetch(record.revision).await?);
        }
        let newest = expected.last().map_or(0, |record| record.revision);
        if records.last().map_or(0, |record| record.revision) != newest {
            return self.list(cluster).await;
        }
        for revision in newest.saturating_add(1)..u32::MAX {
            let Some(record) = fetch(revision).await? else { break };
            records.push(record);
        }
        Ok(records)
    }
}

/// What the labels of one revision's Secret say.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub revision: u32,
    pub state: State,
    /// To the second.
    pub modified: Timestamp,
    pub resource_version: u64,
}

impl Record {
    fn of(secret: &ObjectMeta) -> Option<(ReleaseName, Self)> {
        let label = |name: &str| secret.labels.as_ref()?.get(name);
        let modified = label("modifiedAt").and_then(|second| Timestamp::from_second(second.parse().ok()?).ok());
        let record = Self {
            revision: label("version")?.parse().ok()?,
            state: serde_json::from_value(label("status")?.as_str().into()).ok()?,
            modified: modified.or(secret.creation_timestamp.as_ref().map(|time| time.0)).unwrap_or_default(),
            resource_version: cluster::resource_version(secret),
        };
        let release = ReleaseName::new(secret.namespace.as_ref()?, label("name")?);
        // A copy that somebody made under another name is not a revision.
        (secret.name.as_ref()? == &release.secret(record.revision).name).then_some((release, record))
    }
}

/// A release as it was read at one moment.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// Oldest first.
    pub records: Vec<Record>,
    pub newest: Option<Arc<Release>>,
    /// The last revision that worked, which may be the newest.
    pub deployed: Option<Arc<Release>>,
}

impl History {
    /// Fetches the revisions that matter, unless `self` has them already.
    pub async fn updated(&self, cluster: &Cluster, release: &ReleaseName, records: Vec<Record>) -> Result<Self> {
        let load = async |record: Option<&Record>| {
            let Some(record) = record else { return anyhow::Ok(None) };
            let mut known = [&self.newest, &self.deployed].into_iter().flatten();
            if let Some(known) = known.find(|known| known.revision == record.revision && self.records.contains(record))
            {
                return Ok(Some(known.clone()));
            }
            let address = release.secret(record.revision);
            let secret = cluster.get(&address).await?.with_context(|| format!("{address} has just been deleted"))?;
            Ok(Some(Arc::new(tokio::task::spawn_blocking(move || Release::decode(&secret)).await??)))
        };
        let since_uninstall = || records.iter().rev().take_while(|record| record.state != State::Uninstalled);
        let last = |state| since_uninstall().find(|record| record.state == state);
        let worked = last(State::Deployed).or(last(State::Superseded));
        let newest = load(records.last()).await?;
        let deployed = if worked == records.last() { newest.clone() } else { load(worked).await? };
        Ok(Self { records, newest, deployed })
    }

    pub async fn read(cluster: &Cluster, release: &ReleaseName) -> Result<Self> {
        Self::default().updated(cluster, release, release.list(cluster).await?).await
    }

    /// The revision that stands for the release. None if there is no release.
    pub fn current(&self) -> Option<&Arc<Release>> {
        let newest = self.newest.as_ref().filter(|newest| newest.state != State::Uninstalled)?;
        self.deployed.as_ref().filter(|_| newest.state != State::Uninstalling).or(Some(newest))
    }

    /// The revisions whose objects may be in the cluster.
    pub fn live_revisions(&self) -> Vec<&Arc<Release>> {
        let mut revisions: Vec<_> =
            self.current().into_iter().chain(self.current().and(self.newest.as_ref())).collect();
        revisions.dedup_by_key(|release| release.revision);
        revisions
    }
}

#[derive(Default)]
pub struct ReleaseIndex {
    records: RwLock<HashMap<ReleaseName, Vec<Record>>>,
    /// Cancelled once the first list is in.
    pub synced: CancellationToken,
}

impl ReleaseIndex {
    pub fn records(&self, release: &ReleaseName) -> Vec<Record> {
        self.records.read().get(release).cloned().unwrap_or_default()
    }

    pub fn exists(&self, release: &ReleaseName) -> bool {
        self.records(release).last().is_some_and(|newest| newest.state != State::Uninstalled)
    }

    /// Follows the cluster for ever, and reports the name of each release that changes.
    pub async fn run(&self, cluster: &Cluster, changed: impl Fn(&str)) {
        let mut events = cluster::watch(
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
