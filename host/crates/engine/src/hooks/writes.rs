//! Carries out the writes that hooks return.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use shturval_api::{Address, Blocker, ObjectRef, Reason, Writes};
use shturval_cluster::{Cluster, Reads, Writer};
use shturval_helm::redact;
use shturval_util::json::{self, Values};

use crate::pass::Pass;

/// Makes the writes of each plugin. Returns an object that is still being deleted, which the pass then follows.
pub async fn apply(pass: &Pass<'_>, all: Vec<(&Arc<str>, &Writes)>) -> Result<Option<Address>, Blocker> {
    let mut lingering = None;
    for (plugin, writes) in all {
        let outcome = write(&pass.reads, &pass.snapshot.release.namespace, plugin, writes, pass.spare).await;
        let failed = |error| {
            let message = redact::message(&format!("plugin {plugin}: {error:#}"), &Values::new(), &pass.secrets);
            Blocker::new(Reason::PluginFailed, message)
        };
        lingering = lingering.or(outcome.map_err(failed)?);
    }
    Ok(lingering)
}

async fn write(
    reads: &Reads,
    namespace: &str,
    plugin: &str,
    writes: &Writes,
    spare: &(dyn Fn(&Address) + Sync),
) -> Result<Option<Address>> {
    let cluster = reads.cluster();
    for object in &writes.apply {
        let (address, mut object) = (locate(cluster, &ObjectRef::of(object), namespace).await?, object.clone());
        json::remove(&mut object, "/metadata/namespace");
        // One manager per plugin, so that two of them can share an object. The server allows 128 characters.
        let manager: String = format!("shturval-plugin-{plugin}").chars().take(128).collect();
        let applied = cluster.apply(&address, &object, Writer { manager: &manager, dry_run: false }).await;
        applied.map_err(|error| anyhow!("cannot apply {address}: {error}"))?;
    }
    let mut lingering = None;
    for reference in &writes.delete {
        let Some(kind) = cluster.kind(&reference.api_version, &reference.kind).await? else { continue };
        let address = kind.at(namespace, &reference.name);
        spare(&address);
        let deleted = match (kind.group(), kind.name.as_str()) {
            // The next Job must not start while the Pods of this one are still at work.
            ("batch", "Job") => cluster.delete_in_foreground(&address, None).await,
            _ => cluster.delete(&address).await,
        };
        deleted.with_context(|| format!("cannot delete {address}"))?;
        if lingering.is_none() && cluster.get(&address).await?.is_some() && reads.get(&address).await?.is_some() {
            lingering = Some(address);
        }
    }
    Ok(lingering)
}

/// The grant has made sure that the object names no other namespace.
async fn locate(cluster: &Cluster, reference: &ObjectRef, namespace: &str) -> Result<Address> {
    Ok(cluster.served_kind(&reference.api_version, &reference.kind).await?.at(namespace, &reference.name))
}
