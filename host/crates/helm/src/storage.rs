//! Reads a release from Helm's Secrets. Their metadata says which revisions there are, and few are fetched whole.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use shturval_api::Kind;
use shturval_cluster::Cluster;
use shturval_policy::history::{self, History};
use shturval_policy::release::{Record, Release, ReleaseName};

use crate::revision::{SecretMeta, StoredRevision};

/// Up to this many revisions, fetching each by name is cheaper than a list, which reads the whole namespace.
const MAX_PROBED: usize = 4;
/// How often a release is read that keeps changing meanwhile.
const MAX_READINGS: usize = 5;

/// The Secrets of one release.
#[derive(Clone, Copy)]
pub struct Storage<'a> {
    cluster: &'a Cluster,
    release: &'a ReleaseName,
}

impl<'a> Storage<'a> {
    /// Nothing is read yet.
    pub fn new(cluster: &'a Cluster, release: &'a ReleaseName) -> Self {
        Self { cluster, release }
    }

    /// The release as it is now.
    pub async fn history(&self) -> Result<History> {
        let mut records = self.list().await?;
        for _ in 1..MAX_READINGS {
            let history = self.load_history(records.clone(), &History::default()).await;
            let Err(error) = history else { return history };
            // A revision may have been pruned or replaced since the list was made.
            let current = self.list().await?;
            if current == records {
                return Err(error);
            }
            records = current;
        }
        self.load_history(records, &History::default()).await
    }

    /// The history that these records stand for. Revisions that `known` has are not fetched again.
    pub async fn load_history(&self, records: Vec<Record>, known: &History) -> Result<History> {
        let load = async |record: Option<&Record>| match record {
            Some(record) => self.load(record, known).await?.map(Some),
            None => Ok(None),
        };
        let worked = history::last_worked(&records);
        let newest = load(records.last()).await?;
        let deployed = if worked == records.last() { newest.clone() } else { load(worked).await? };
        let mut history = History { records, newest, deployed, ..History::default() };
        for record in history.records.iter().filter(|record| record.has_secrets) {
            let values = match known.secret_values.get(&record.revision).filter(|_| known.records.contains(record)) {
                Some(values) => Some(values.clone()),
                None => self.load(record, &history).await?.ok().map(|revision| revision.values.clone().into()),
            };
            history.secret_values.extend(values.map(|values| (record.revision, values)));
        }
        Ok(history)
    }

    /// Every revision that may still have objects in the cluster, oldest first. Helm passes over a damaged one too.
    pub async fn inventory(&self, history: &History) -> Result<Vec<Arc<Release>>> {
        let mut revisions = Vec::new();
        for record in history::with_objects(&history.records) {
            revisions.extend(self.load(record, history).await?.ok());
        }
        Ok(revisions)
    }

    /// The revision with this number.
    pub async fn revision(&self, revision: u32, history: &History) -> Result<Arc<Release>> {
        let record = history.records.iter().find(|record| record.revision == revision);
        self.load(record.with_context(|| format!("there is no revision {revision}"))?, history).await?
    }

    /// The outer error is the API server's, and the inner one says that the Secret is damaged.
    async fn load(&self, record: &Record, known: &History) -> Result<Result<Arc<Release>>> {
        let mut loaded = [&known.newest, &known.deployed].into_iter().flatten();
        if let Some(release) = loaded.find(|it| it.revision == record.revision && known.records.contains(record)) {
            return Ok(Ok(release.clone()));
        }
        let stored = StoredRevision::fetch_or_damage(self.cluster, &self.release.secret(record.revision)).await?;
        Ok(tokio::task::spawn_blocking(move || stored?.release().map(Arc::new)).await?)
    }

    /// The records from the API server, oldest first.
    pub async fn list(&self) -> Result<Vec<Record>> {
        let secrets: Vec<SecretMeta> =
            self.cluster.list_metadata_as(&Kind::secret(), &self.release.namespace, &self.selector()).await?;
        let mut records: Vec<_> = secrets.iter().filter_map(|secret| Some(Record::of(&secret.metadata)?.1)).collect();
        records.sort_by_key(|record| record.revision);
        Ok(records)
    }

    /// Whether the release may exist, wherever it is stored: Flux keeps the Secrets in another namespace, and Helm can
    /// be told to use ConfigMaps. A namesake counts too, unless it is `asker`.
    pub async fn may_exist(&self, asker: &ReleaseName) -> Result<bool> {
        let (selector, mut newest) = (self.selector(), HashMap::new());
        for kind in [Kind::secret(), Kind::of::<ConfigMap>(true)] {
            let stored: Vec<SecretMeta> = self.cluster.list_metadata_as(&kind, "", &selector).await?;
            let mut records: Vec<_> = stored.iter().filter_map(|object| Record::of(&object.metadata)).collect();
            records.sort_by_key(|(_, record)| record.revision);
            newest.extend(records);
        }
        Ok(newest.iter().any(|(release, record)| release != asker && record.is_present()))
    }

    fn selector(&self) -> String {
        format!("owner=helm,name={}", self.release.name)
    }

    /// Whether the API server still has exactly these records.
    pub async fn is_unchanged(&self, known: &[Record]) -> Result<bool> {
        Ok(self.probe(known).await? == known)
    }

    /// The records, given roughly what to expect: Helm numbers its revisions without gaps, from 1.
    pub async fn probe(&self, expected: &[Record]) -> Result<Vec<Record>> {
        if expected.len() > MAX_PROBED {
            return self.list().await;
        }
        let fetch = async |revision| {
            let secret: Option<SecretMeta> = self.cluster.metadata_as(&self.release.secret(revision)).await?;
            anyhow::Ok(secret.and_then(|secret| Some(Record::of(&secret.metadata)?.1)))
        };
        let newest = expected.last().map_or(0, |record| record.revision);
        let known = try_join_all(expected.iter().map(|record| fetch(record.revision)));
        let (known, next) = tokio::try_join!(known, fetch(newest.saturating_add(1)))?;
        let mut records: Vec<_> = known.into_iter().flatten().collect();
        // After any change, the next revision has to be asked for last, or it could have come in between.
        if next.is_none() && records == expected {
            return Ok(records);
        }
        if records.last().map_or(0, |record| record.revision) != newest {
            return self.list().await;
        }
        for revision in newest.saturating_add(1)..u32::MAX {
            let Some(record) = fetch(revision).await? else { break };
            records.push(record);
        }
        Ok(records)
    }
}
