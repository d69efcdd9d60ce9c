//! Reads the Secrets whose content a message about a release may quote.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use serde_json::Value;
use shturval_api::{Kind, namespace_of};
use shturval_cluster::{ApiResult, Cluster};
use shturval_helm::StoredRevision;
use shturval_helm::redact::{is_setting, passwords_of};
use shturval_policy::release::{Record, ReleaseName};
use shturval_policy::snapshot::Snapshot;
use shturval_util::json::{self, Values, text};
use shturval_util::secrets::held_by;

use crate::survey::in_parallel;

/// How many revisions are searched for secrets.
pub(crate) const MAX_REVISIONS: usize = 5;
/// How long a message waits for Secrets to be read.
const READ_TIMEOUT: Duration = Duration::from_secs(5);

/// The Secrets of a release's last revisions. An old Pod may quote a former password. The live ones are read as well,
/// since a controller or a revision that is long gone may have filled them. None if the cluster does not answer.
pub(crate) async fn of_release(cluster: &Cluster, release: &ReleaseName, records: &[Record]) -> Option<Vec<Value>> {
    let mut secrets = stored(cluster, release, records).await?;
    secrets.extend(as_they_are(cluster, release, &secrets).await?);
    Some(secrets)
}

/// Only those that the revisions have.
pub(crate) async fn stored(cluster: &Cluster, release: &ReleaseName, records: &[Record]) -> Option<Vec<Value>> {
    let read = async {
        let mut secrets = Vec::new();
        for record in records.iter().rev().take(MAX_REVISIONS) {
            // It may be damaged, or have been pruned just now.
            let Ok(stored) = StoredRevision::fetch(cluster, &release.secret(record.revision)).await else { continue };
            secrets.extend(stored.payload.secrets());
        }
        secrets
    };
    tokio::time::timeout(READ_TIMEOUT, Box::pin(read)).await.ok()
}

/// Those of these `secrets` that exist, as they are now. None if the cluster does not answer.
pub(crate) async fn as_they_are(cluster: &Cluster, release: &ReleaseName, secrets: &[Value]) -> Option<Vec<Value>> {
    let place = |it: &Value| Kind::secret().at(namespace_of(it, &release.namespace), text(&it["metadata"]["name"]));
    let places: HashSet<_> = secrets.iter().map(place).filter(|place| !place.name.is_empty()).collect();
    let read = in_parallel(places.iter().map(|address| cluster.get(address)).collect());
    let found = tokio::time::timeout(READ_TIMEOUT, Box::pin(read)).await.ok()?;
    Some(found.into_iter().collect::<ApiResult<Vec<_>>>().ok()?.into_iter().flatten().collect())
}

/// [`of_release`] for a command, which fails without them.
pub(crate) async fn of_snapshot(cluster: &Cluster, snapshot: &Snapshot) -> Result<Vec<Value>> {
    let secrets = of_release(cluster, &snapshot.release, &snapshot.history.records).await;
    secrets.context("the Secrets of the release cannot be read")
}

/// What these Secrets hold, other than settings such as a user or a host.
pub(crate) fn possible_passwords(secrets: &[Value]) -> Vec<String> {
    secrets.iter().flat_map(|secret| passwords_of(secret, |key| !is_setting(key))).collect()
}

/// What the Secrets of the release hold, and have held. None if the cluster does not answer.
pub async fn secret_texts(cluster: &Cluster, snapshot: &Snapshot) -> Option<BTreeSet<String>> {
    let secrets = of_snapshot(cluster, snapshot).await.ok()?;
    Some(secrets.iter().flat_map(held_by).collect())
}

/// The Secrets of each of these namespaces, without Helm's own.
async fn list_each(cluster: &Cluster, namespaces: &[&str]) -> Vec<ApiResult<Vec<Value>>> {
    let list = async |namespace: &&str| {
        let no_releases = ListParams::default().labels("owner!=helm");
        let mut secrets = cluster.list::<Value>(&Kind::secret(), namespace, &no_releases).await?;
        // The items of a list do not say what they are.
        secrets.iter_mut().for_each(|secret| _ = json::map_at(secret, &[]).insert("kind".into(), "Secret".into()));
        Ok(secrets)
    };
    in_parallel(namespaces.iter().map(list).collect()).await
}

/// Empty if the credentials may not list them.
async fn namespaces(cluster: &Cluster) -> Vec<String> {
    let listed = cluster.list_metadata(&Kind::of::<Namespace>(false), "", "").await.unwrap_or_default();
    listed.into_iter().map(|namespace| namespace.name).collect()
}

/// What a chart's `lookup` may have found: the Secrets in the release's namespace, and in those that its values name.
/// None if they cannot be read.
pub async fn secret_texts_nearby(cluster: &Cluster, home: &str, values: &[&Values]) -> Option<BTreeSet<String>> {
    let named: BTreeSet<_> = values.iter().flat_map(|values| values.values()).flat_map(json::scalars).collect();
    let all = namespaces(cluster).await;
    let others = all.iter().map(String::as_str).filter(|it| *it != home && named.contains(*it));
    let lists = list_each(cluster, &others.chain([home]).collect::<Vec<_>>()).await;
    let lists: Vec<_> = lists.into_iter().collect::<ApiResult<_>>().ok()?;
    Some(lists.iter().flatten().flat_map(held_by).collect())
}
