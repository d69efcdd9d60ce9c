//! Which revisions a release has, from the metadata of Helm's Secrets.

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::PartialObjectMeta;
use kube::core::ObjectMeta;

use super::State;
use crate::api::names;
use crate::cluster::{self, Address, BriefMetadata, Cluster, Kind, METADATA, METADATA_LIST};

pub(super) type SecretMeta = PartialObjectMeta<Secret>;

/// Up to this many revisions, fetching each by name is cheaper than a list, which reads the whole namespace.
const MAX_PROBED: usize = 4;

/// Which release is meant.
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

    /// The same from an object's metadata alone.
    pub fn in_metadata(metadata: &BriefMetadata) -> Option<Self> {
        Some(Self::new(metadata.annotation(names::RELEASE_NAMESPACE)?, metadata.annotation(names::RELEASE_NAME)?))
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

    /// Whether the API server still has exactly these records.
    pub async fn is_unchanged(&self, cluster: &Cluster, known: &[Record]) -> Result<bool> {
        Ok(self.probe(cluster, known).await? == known)
    }

    /// The records, given roughly what to expect: Helm numbers its revisions without gaps, from 1.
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
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub revision: u32,
    pub state: State,
    /// To the second.
    pub modified: Timestamp,
    pub resource_version: u64,
    /// Only once the uninstall has begun.
    pub uninstall: Option<UninstallMark>,
    /// Whether objects that only earlier revisions had are still to be removed.
    pub has_leftovers: bool,
}

impl Record {
    /// Whether a release with this newest revision may have objects: it is installed, or they may still be going.
    pub fn is_present(&self) -> bool {
        self.state != State::Uninstalled || self.uninstall.is_some()
    }

    pub(super) fn of(secret: &ObjectMeta) -> Option<(ReleaseName, Self)> {
        let label = |name: &str| secret.labels.as_ref()?.get(name);
        let modified = label("modifiedAt").and_then(|second| Timestamp::from_second(second.parse().ok()?).ok());
        let state = serde_json::from_value(label("status")?.as_str().into()).ok()?;
        let uninstall = label(names::UNINSTALL_LABEL).and_then(|label| UninstallMark::parse(label));
        let record = Self {
            revision: label("version")?.parse().ok()?,
            state,
            modified: modified.or(secret.creation_timestamp.as_ref().map(|time| time.0)).unwrap_or_default(),
            resource_version: cluster::resource_version(secret),
            uninstall: uninstall.filter(|_| matches!(state, State::Uninstalling | State::Uninstalled)),
            has_leftovers: label(names::LEFTOVERS_LABEL).is_some(),
        };
        let release = ReleaseName::new(secret.namespace.as_ref()?, label("name")?);
        // A copy that somebody made under another name is not a revision.
        (secret.name.as_ref()? == &release.secret(record.revision).name).then_some((release, record))
    }
}

/// What the operator notes on a release before it uninstalls it, since Helm overwrites the newest revision's state.
#[derive(Clone, Debug, PartialEq)]
pub struct UninstallMark {
    /// The last revision that worked, or 0.
    pub worked: u32,
    /// What the hooks know this uninstall by.
    pub key: String,
}

impl UninstallMark {
    fn parse(label: &str) -> Option<Self> {
        let (worked, key) = label.split_once('.')?;
        Some(Self { worked: worked.parse().ok()?, key: key.into() })
    }

    pub fn label(&self) -> String {
        format!("{}.{}", self.worked, self.key)
    }
}
