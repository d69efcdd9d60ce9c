//! Asks the API server whether a snapshot is still true. The watches may lag, and a needless upgrade, a wrong
//! uninstall or the repair of a manual service cannot be taken back.

use std::collections::BTreeSet;

use kube::ResourceExt;
use kube::core::ObjectMeta;
use shturval_api::{Kind, Patch, Service, ShturvalPlugin, names};
use shturval_cluster::{ApiResult, BriefMetadata, Cluster, Lenient, Reads, found};
use shturval_engine::{Pass, Tracker, values_from};
use shturval_policy::release::Labels;
use shturval_policy::snapshot::Snapshot;

use crate::controller::context::Context;

/// Whether the inputs and the release are still what the pass has seen, so that it may write to the release.
pub async fn may_write(context: &Context, pass: &Pass<'_>, tracker: &mut Tracker) -> ApiResult<bool> {
    let (is_fresh, is_unchanged) = tokio::join!(is_fresh(context, pass), tracker.confirm(&context.engine.cluster));
    Ok(is_fresh? && is_unchanged.unwrap_or(false))
}

/// Changes the labels of a revision, if the pass [may write](may_write). Returns whether it has.
pub async fn label(
    context: &Context,
    pass: &Pass<'_>,
    tracker: &mut Tracker,
    revision: u32,
    labels: &Labels,
) -> ApiResult<bool> {
    if !may_write(context, pass, tracker).await? {
        return Ok(false);
    }
    tracker.set_labels(&pass.engine.cluster, revision, labels).await.map(|()| true)
}

/// Whether the service, its patches, their `valuesFrom` and the plugins are still what the pass has seen.
pub async fn is_fresh(context: &Context, Pass { snapshot, selection, .. }: &Pass<'_>) -> ApiResult<bool> {
    let (service, patches, plugins) = tokio::try_join!(
        is_service_fresh(&context.engine.cluster, &snapshot.service),
        are_patches_fresh(context, snapshot),
        are_plugins_fresh(context)
    )?;
    let layers =
        values_from::read(Some(&Reads::once(&context.engine.cluster)), &[], &snapshot.service, &snapshot.patches).await;
    Ok(service
        && patches
        && plugins
        && layers.id() == snapshot.layers.id()
        && context.selection(&snapshot.service).id == selection.id)
}

/// Whether the service and its patches still give it the mode, drift policy and suspension that they did.
pub async fn is_mode_fresh(context: &Context, snapshot: &Snapshot) -> ApiResult<bool> {
    let (known, address) = (&snapshot.service, Kind::of::<Service>(false).at("", snapshot.service.name()));
    let (live, patches) =
        tokio::try_join!(context.engine.cluster.metadata(&address), are_patches_fresh(context, snapshot))?;
    let is_same = |live: BriefMetadata| {
        live.version() == version(&known.metadata)
            && [names::DRIFT, names::SUSPEND].into_iter().all(|key| live.annotation(key) == known.annotation(key))
    };
    Ok(patches && live.is_some_and(is_same))
}

fn version(metadata: &ObjectMeta) -> (Option<String>, Option<i64>) {
    (metadata.uid.clone(), metadata.generation)
}

async fn is_service_fresh(cluster: &Cluster, known: &Service) -> ApiResult<bool> {
    let live = cluster.metadata(&Kind::of::<Service>(false).at("", known.name())).await?;
    Ok(live.is_some_and(|live| {
        live.version() == version(&known.metadata)
            && &live.labels == known.labels()
            && &live.annotations == known.annotations()
    }))
}

async fn are_patches_fresh(context: &Context, Snapshot { service, patches, .. }: &Snapshot) -> ApiResult<bool> {
    let (cluster, kind) = (&context.engine.cluster, Kind::of::<Patch>(false));
    let mut current = BTreeSet::new();
    // With their CRD gone, there are none.
    for listed in found(cluster.list_metadata(&kind, "", "").await)?.unwrap_or_default() {
        let is_ours =
            match context.patches.get(&listed.name).filter(|known| version(&known.metadata) == listed.version()) {
                Some(known) => known.target() == service.name(),
                None => {
                    let patch: Option<Lenient<Patch>> = cluster.get_as(&kind.at("", &listed.name)).await?;
                    patch.is_some_and(|patch| patch.0.target() == service.name())
                }
            };
        current.extend(is_ours.then(|| listed.version()));
    }
    Ok(current == patches.iter().map(|patch| version(&patch.metadata)).collect())
}

async fn are_plugins_fresh(context: &Context) -> ApiResult<bool> {
    let (cluster, kind) = (&context.engine.cluster, Kind::of::<ShturvalPlugin>(false));
    let listed = match found(cluster.list_metadata(&kind, "", "").await) {
        Err(_) if cluster.kind(&kind.api_version, &kind.name).await?.is_none() => None,
        other => other?,
    };
    let known: BTreeSet<_> = context.plugins.all().iter().map(|plugin| version(&plugin.metadata)).collect();
    Ok(known == listed.iter().flatten().map(BriefMetadata::version).collect())
}
