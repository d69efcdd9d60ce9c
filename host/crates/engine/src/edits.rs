//! Tells whether a service still asks for the change that a pass is making.

use std::sync::Arc;

use shturval_api::{Constraint, Interface, Patch, Service};
use shturval_cluster::Reads;
use shturval_policy::settling;
use shturval_policy::values_from::Layers;
use shturval_sandbox::Selection;
use shturval_util::json::{self, Values};

use crate::pass::{Latest, Pass};
use crate::resolve::merge_patches;
use crate::values_from;

/// Whether the service now asks for another chart, other values or other transforms, or no longer allows this version.
/// Without one, any edit of the version counts. An edit that is taken back while it settles does not, nor do values
/// that cannot be put together.
pub(crate) async fn asks_for_something_else(pass: &Pass<'_>, version: Option<&str>) -> bool {
    let Some(latest) = (pass.latest)() else { return false };
    if !differs(pass, &latest, version).await {
        return false;
    }
    let has_lost_input = latest.patches.len() < pass.snapshot.patches.len()
        || latest.selection.selected.len() < pass.snapshot.plugins.len();
    tokio::time::sleep(settling::patience(latest.settle_time, has_lost_input)).await;
    match (pass.latest)() {
        Some(latest) => differs(pass, &latest, version).await,
        None => false,
    }
}

async fn differs(Pass { engine, snapshot, selection, .. }: &Pass<'_>, latest: &Latest, version: Option<&str>) -> bool {
    let (former, spec) = (&snapshot.service.spec, &latest.service.spec);
    let excludes_version =
        Constraint::parse(&spec.version).is_ok_and(|range| !version.is_some_and(|it| range.keeps(it)));
    let has_other_version = spec.version != former.version && excludes_version;
    if spec.chart != former.chart || has_other_version || latest.selection.transforms() != selection.transforms() {
        return true;
    }
    let layers = values_from::read(Some(&Reads::once(&engine.cluster)), &[], &latest.service, &latest.patches).await;
    let before = values(&snapshot.service, &snapshot.patches, selection, &snapshot.layers).await;
    let now = values(&latest.service, &latest.patches, &latest.selection, &layers).await;
    before.zip(now).is_some_and(|(before, now)| !json::same_values(&before, &now))
}

/// None if a plugin or a source of values is out of order.
async fn values(service: &Service, patches: &[Arc<Patch>], selection: &Selection, layers: &Layers) -> Option<Values> {
    selection.require(Interface::Merge).ok()?;
    let (merged, failure) = merge_patches(service, patches, selection).await.ok()?;
    let layers = layers.applied(&merged.applied, None);
    (failure.is_none() && layers.failure().is_none()).then(|| layers.lay_around(&merged.values))
}
