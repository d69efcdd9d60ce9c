//! Tells a chart about the cluster when Helm does not ask it.

use anyhow::Result;
use shturval_cluster::Cluster;
use shturval_helm::Capabilities;

/// What a chart would learn about the cluster from `.Capabilities`.
pub async fn capabilities(cluster: &Cluster) -> Result<Capabilities> {
    let served = cluster.discover().await?.kinds.into_iter().map(|kind| (kind.api_version.clone(), kind.name.clone()));
    let kube_version = Some(cluster.client().apiserver_version().await?.git_version);
    let mut capabilities = Capabilities { kube_version, ..Default::default() };
    capabilities.add_kinds(served);
    Ok(capabilities)
}
