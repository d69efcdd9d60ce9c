//! The release's namespace: created if it is missing, labelled, and never deleted.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;
use shturval_api::names::SYSTEM_NAMESPACE_LABEL;
use shturval_api::{Address, Blocker, Kind, Reason};
use shturval_cluster::Cluster;

fn address(namespace: &str) -> Address {
    Kind::of::<Namespace>(false).at("", namespace)
}

pub async fn create(cluster: &Cluster, namespace: &str) -> Result<()> {
    let address = address(namespace);
    if cluster.metadata(&address).await?.is_some() {
        return Ok(());
    }
    // Helm gives it the label `name`, by which charts select it.
    let object =
        json!({"metadata": {"name": namespace, "labels": {"name": namespace, SYSTEM_NAMESPACE_LABEL: "true"}}});
    match cluster.create(&address.kind, "", &object).await {
        Err(error) if error.code == 409 => Ok(()),
        created => created.map(drop).with_context(|| format!("cannot create {address}")),
    }
}

/// Whether it is sure that nothing can be written into the namespace any more.
pub async fn is_gone(cluster: &Cluster, namespace: &str) -> bool {
    cluster.metadata(&address(namespace)).await.is_ok_and(|found| found.is_none_or(|it| it.is_deleted()))
}

pub async fn label(cluster: &Cluster, namespace: &str) -> Result<(), Blocker> {
    let address = address(namespace);
    let found = cluster.metadata(&address).await.map_err(anyhow::Error::from);
    let found = found.and_then(|found| found.context("it does not exist"));
    let found =
        found.with_context(|| format!("cannot read {address}")).map_err(Reason::GetNamespaceFailed.because())?;
    if !found.labels.contains_key(SYSTEM_NAMESPACE_LABEL) {
        let patched = cluster.patch(&address, &json!({"metadata": {"labels": {SYSTEM_NAMESPACE_LABEL: "true"}}})).await;
        patched.with_context(|| format!("cannot label {address}")).map_err(Reason::UpdateNamespaceFailed.because())?;
    }
    Ok(())
}
