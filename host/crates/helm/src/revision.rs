//! Reads and writes the Secret of one revision.
//!
//! While a change is under way, two annotations on it name the writer and the progress. Helm neither copies nor keeps
//! annotations, so they never end up on a revision of somebody else's. Every write names the resource version that it
//! follows, so that of two processes only one can go on.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use k8s_openapi::jiff::Timestamp;
use kube::core::{ObjectMeta, PartialObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};
use shturval_api::{Address, names};
use shturval_cluster::{ApiError, ApiResult, Cluster, Writer};
use shturval_policy::plan::{Fault, FaultKind, Progress};
use shturval_policy::release::{Labels, Record, Release, ReleaseName};

use crate::manifest;
use crate::payload::Payload;

pub(crate) type SecretMeta = PartialObjectMeta<k8s_openapi::api::core::v1::Secret>;

/// In bytes: what a Secret holds.
const MAX_SIZE: usize = 1 << 20;
/// How often the labels may change between the reading of a Secret and a write.
const MAX_CONFLICTS: usize = 5;

/// What a revision says about a change to it. The default says that there is none.
#[derive(Clone, Copy, Default)]
pub struct Claim<'a> {
    /// The process that makes the change.
    pub writer: Option<&'a str>,
    /// How far it has come.
    pub progress: Option<&'a Progress>,
}

impl Claim<'_> {
    fn annotations(self) -> Value {
        json!({names::WRITER: self.writer, names::PROGRESS: self.progress.map(|it| json!(it).to_string())})
    }
}

/// A revision in its Secret.
pub struct StoredRevision {
    /// An edit to it is written by [`StoredRevision::store`].
    pub payload: Payload,
    address: Address,
    /// As it was last read or written.
    metadata: ObjectMeta,
}

#[derive(Deserialize)]
struct Secret {
    metadata: ObjectMeta,
    #[serde(default)]
    data: BTreeMap<String, String>,
}

impl StoredRevision {
    /// Reads the Secret at this address.
    pub async fn fetch(cluster: &Cluster, address: &Address) -> Result<Self> {
        Self::fetch_or_damage(cluster, address).await?
    }

    /// The outer error is the API server's, and the inner one says that the Secret is damaged.
    pub(super) async fn fetch_or_damage(cluster: &Cluster, address: &Address) -> Result<Result<Self>> {
        let secret: Option<Secret> = cluster.get_as(address).await?;
        let Secret { metadata, mut data } = secret.with_context(|| format!("{address} has just been deleted"))?;
        let decode = move || Payload::decode(&data.remove("release").unwrap_or_default());
        let payload = tokio::task::spawn_blocking(decode).await?.with_context(|| damage(address));
        Ok(payload.map(|payload| Self { payload, address: address.clone(), metadata }))
    }

    /// Stores a new revision. `labels` are those besides Helm's own.
    pub async fn create(
        cluster: &Cluster,
        release: &ReleaseName,
        payload: Payload,
        mut labels: BTreeMap<String, String>,
        claim: Claim<'_>,
    ) -> Result<Self, Fault> {
        let (address, data) = (release.secret(payload.version), encode(&payload).await?);
        labels.extend([
            ("name".into(), release.name.clone()),
            ("owner".into(), "helm".into()),
            ("status".into(), payload.state().to_string()),
            ("version".into(), payload.version.to_string()),
            ("createdAt".into(), Timestamp::now().as_second().to_string()),
        ]);
        let metadata = json!({"name": address.name, "labels": labels, "annotations": claim.annotations()});
        let secret = json!({"metadata": metadata, "type": "helm.sh/release.v1", "data": {"release": data}});
        match cluster.create_briefly(&address, &secret, Writer::helm(false)).await {
            Ok(metadata) => Ok(Self { payload, address, metadata }),
            Err(error) if error.code == 409 => Err(FaultKind::Lost.because(format!("{address} exists already"))),
            Err(error) => Err(refusal(error, &address)),
        }
    }

    /// Writes the claim, and nothing else.
    pub async fn note(&mut self, cluster: &Cluster, claim: Claim<'_>) -> Result<(), Fault> {
        self.update(cluster, json!({"metadata": {"annotations": claim.annotations()}})).await
    }

    /// Writes the payload, with these changes to the labels and this claim.
    pub async fn store(&mut self, cluster: &Cluster, labels: &Labels, claim: Claim<'_>) -> Result<(), Fault> {
        let mut labels = json!(labels);
        labels["status"] = json!(self.payload.state());
        (labels["createdAt"], labels["modifiedAt"]) = (Value::Null, Timestamp::now().as_second().to_string().into());
        let metadata = json!({"labels": labels, "annotations": claim.annotations()});
        self.update(cluster, json!({"metadata": metadata, "data": {"release": encode(&self.payload).await?}})).await
    }

    async fn update(&mut self, cluster: &Cluster, mut patch: Value) -> Result<(), Fault> {
        let lost = || FaultKind::Lost.because(format!("somebody else has changed {}", self.address));
        let (known, mut version) = (standing(&self.metadata), self.metadata.resource_version.clone());
        let status = patch["metadata"]["labels"].get("status").unwrap_or(&known[0]).clone();
        let wanted = [status, patch["metadata"]["annotations"][names::WRITER].clone(), known[2].clone()];
        for _ in 0..MAX_CONFLICTS {
            patch["metadata"]["resourceVersion"] = json!(version);
            match cluster.merge_briefly(&self.address, &patch, Writer::helm(false)).await {
                Ok(metadata) => {
                    self.metadata = metadata;
                    return Ok(());
                }
                Err(error) if error.code == 404 => return Err(lost()),
                Err(error) if error.code != 409 => return Err(refusal(error, &self.address)),
                Err(_) => {}
            }
            // Another label does no harm, nor does a write of our own whose answer was lost.
            let live = cluster.metadata_as::<SecretMeta>(&self.address).await.map_err(ApiError::fault)?;
            let live = live.filter(|live| [&known, &wanted].contains(&&standing(&live.metadata))).ok_or_else(lost)?;
            version = live.metadata.resource_version;
        }
        Err(FaultKind::Passing.because(format!("{} keeps changing", self.address)))
    }

    /// What its labels say.
    pub fn record(&self) -> Record {
        Record::of(&self.metadata).map(|(_, record)| record).unwrap_or_default()
    }

    /// How far the change has come that somebody has begun on it.
    pub fn progress(&self) -> Option<Progress> {
        serde_json::from_str(self.metadata.annotations.as_ref()?.get(names::PROGRESS)?).ok()
    }

    /// The parts that the operator goes by.
    pub fn release(&self) -> Result<Release> {
        let mut release = self.release_without_objects()?;
        for document in manifest::documents(&self.payload.manifest) {
            match manifest::objects(document) {
                Ok(objects) => release.objects.extend(objects.iter().map(|object| object.to_string().into())),
                Err(error) => {
                    release.unreadable = Some(format!("{error:#}"));
                    release.outlines.push(manifest::outline(document));
                }
            }
        }
        Ok(release)
    }

    /// The same, for a caller that has parsed the manifest already.
    pub fn release_without_objects(&self) -> Result<Release> {
        self.payload.summary(&self.metadata).with_context(|| damage(&self.address))
    }
}

/// Sets or removes labels on a revision's Secret. Helm carries a revision's labels along when it rewrites it.
/// With a resource `version`, it fails with a conflict unless the Secret is still at that.
pub async fn set_labels(cluster: &Cluster, address: &Address, labels: &Labels, version: Option<u64>) -> ApiResult<()> {
    let mut patch = json!({"metadata": {"labels": labels}});
    if let Some(version) = version {
        patch["metadata"]["resourceVersion"] = version.to_string().into();
    }
    cluster.merge_briefly(address, &patch, shturval_cluster::OPERATOR).await.map(drop)
}

/// The status, the writer and the uid: if any of them changes, somebody else is at work.
fn standing(secret: &ObjectMeta) -> [Value; 3] {
    let entry = |map: &Option<BTreeMap<String, String>>, key| json!(map.as_ref().and_then(|map| map.get(key)));
    [entry(&secret.labels, "status"), entry(&secret.annotations, names::WRITER), json!(secret.uid)]
}

fn damage(address: &Address) -> String {
    format!("Secret {} holds no Helm release", address.name)
}

fn refusal(error: ApiError, address: &Address) -> Fault {
    let is_too_large = error.is_too_large() || error.message.contains(&MAX_SIZE.to_string());
    let cure = "Helm keeps a release in one Secret of at most 1 MiB; make the chart or its values smaller";
    let fault = error.fault().during(format!("cannot write {address}"));
    match fault.kind {
        _ if is_too_large => FaultKind::TooLarge.because(format!("{fault} ({cure})")),
        FaultKind::Refused => FaultKind::Inconclusive.because(fault),
        _ => fault,
    }
}

/// As the data of a Secret. The best compression is slow, and so only for what would not fit otherwise.
async fn encode(payload: &Payload) -> Result<String, Fault> {
    let payload = payload.clone();
    let encode = move || match payload.encode(Compression::new(2))? {
        encoded if encoded.len() > MAX_SIZE => payload.encode(Compression::best()),
        encoded => Ok(encoded),
    };
    let encoded = tokio::task::spawn_blocking(encode).await.map_err(anyhow::Error::from).flatten();
    encoded.map(|encoded| BASE64_STANDARD.encode(encoded)).map_err(|error| FaultKind::Inconclusive.because(error))
}
