//! Reads the Secrets whose content a message about a release may quote.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use serde_json::Value;
use shturval_api::{Kind, namespace_of};
use shturval_cluster::{ApiResult, Cluster};
use shturval_helm::StoredRevision;
use shturval_policy::release::{Record, ReleaseName};
use shturval_policy::snapshot::Snapshot;
use shturval_util::json::{self, Values, text};
use shturval_util::secrets::held_by;

use crate::survey::in_parallel;

/// How many revisions are searched for Secrets.
const MAX_REVISIONS: usize = 5;
/// How long a message waits for Secrets to be read.
const READ_TIMEOUT: Duration = Duration::from_secs(5);

/// The Secrets of a release's last revisions. An old Pod may quote a former password. The live ones are read as well,
/// since a controller or a revision that is long gone may have filled them. None if the cluster does not answer.
pub(crate) async fn of_release(cluster: &Cluster, release: &ReleaseName, records: &[Record]) -> Option<Vec<Value>> {
    let read = async {
        let mut secrets = Vec::new();
        for record in records.iter().rev().take(MAX_REVISIONS) {
            // It may be damaged, or have been pruned just now.
            let Ok(stored) = StoredRevision::fetch(cluster, &release.secret(record.revision)).await else { continue };
            secrets.extend(stored.payload.secrets());
        }
        let place = |it: &Value| Kind::secret().at(namespace_of(it, &release.namespace), text(&it["metadata"]["name"]));
        let places: HashSet<_> = secrets.iter().map(place).filter(|place| !place.name.is_empty()).collect();
        for live in in_parallel(places.iter().map(|address| cluster.get(address)).collect()).await {
            secrets.extend(live.ok()?);
        }
        Some(secrets)
    };
    tokio::time::timeout(READ_TIMEOUT, Box::pin(read)).await.ok()?
}

/// What the Secrets of the release hold, and have held. None if the cluster does not answer.
pub async fn secret_texts(cluster: &Cluster, snapshot: &Snapshot) -> Option<BTreeSet<String>> {
    let secrets = of_release(cluster, &snapshot.release, &snapshot.history.records).await?;
    Some(secrets.iter().flat_map(held_by).collect())
}

/// The Secrets of the namespace `home` and of each other one that `is_wanted`, without Helm's own.
async fn by_namespace(cluster: &Cluster, home: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<ApiResult<Vec<Value>>> {
    let namespaces = cluster.list_metadata(&Kind::of::<Namespace>(false), "", "").await.unwrap_or_default();
    let others = namespaces.iter().map(|it| &*it.name).filter(|it| *it != home && is_wanted(it));
    let list = async |namespace| {
        let no_releases = ListParams::default().labels("owner!=helm");
        let mut secrets = cluster.list::<Value>(&Kind::secret(), namespace, &no_releases).await?;
        // The items of a list do not say what they are.
        secrets.iter_mut().for_each(|secret| _ = json::map_at(secret, &[]).insert("kind".into(), "Secret".into()));
        Ok(secrets)
    };
    in_parallel(others.chain([home]).map(list).collect()).await
}

/// What a chart's `lookup` may have found: the Secrets in the release's namespace, and in those that its values name.
/// None if they cannot be read.
pub async fn secret_texts_nearby(cluster: &Cluster, home: &str, values: &[&Values]) -> Option<BTreeSet<String>> {
    let named: BTreeSet<_> = values.iter().flat_map(|values| values.values()).flat_map(json::scalars).collect();
    let lists = by_namespace(cluster, home, |namespace| named.contains(namespace)).await;
    let lists: Vec<_> = lists.into_iter().collect::<ApiResult<_>>().ok()?;
    Some(lists.iter().flatten().flat_map(held_by).collect())
}

/// The Secrets of the namespace `home` and of each other one that `is_wanted`, as far as the credentials may list them.
/// None if the cluster does not answer.
pub(crate) async fn in_reach(cluster: &Cluster, home: &str, is_wanted: impl Fn(&str) -> bool) -> Option<Vec<Value>> {
    let lists = tokio::time::timeout(READ_TIMEOUT, Box::pin(by_namespace(cluster, home, is_wanted))).await.ok()?;
    let allowed = lists.into_iter().filter(|list| !list.as_ref().is_err_and(|error| error.code == 403));
    Some(allowed.collect::<ApiResult<Vec<_>>>().ok()?.concat())
}
