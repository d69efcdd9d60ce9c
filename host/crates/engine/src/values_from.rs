//! Reads what `valuesFrom` refers to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;
use shturval_api::{Blocker, Kind, Patch, Reason, ReferentKind, Service, ValuesReference};
use shturval_cluster::{Cluster, Reads};
use shturval_policy::action::{Decision, Goal, RECHECK};
use shturval_policy::release::Labels;
use shturval_policy::snapshot::Snapshot;
use shturval_policy::values_from::{Layer, Layers, record, secrecy};
use shturval_util::json;

use crate::pass::Pass;

/// Reads each object once, so that two of its keys are never from different versions. `files` are looked at first,
/// and without `reads` they are all there is.
pub async fn read(reads: Option<&Reads>, files: &[Value], service: &Service, patches: &[Arc<Patch>]) -> Layers {
    let (mut objects, mut layers) = (BTreeMap::new(), Vec::new());
    for layer in Layer::all_of(service, patches) {
        let name = layer.reference.object();
        if !objects.contains_key(&name) {
            objects.insert(name.clone(), fetch(reads, files, &layer.reference).await);
        }
        layers.push(layer.read(objects[&name].as_ref().map(Option::as_ref).map_err(String::as_str)));
    }
    layers.into_iter().collect()
}

async fn fetch(reads: Option<&Reads>, files: &[Value], reference: &ValuesReference) -> Result<Option<Value>, String> {
    if let Some(object) = files.iter().rfind(|object| reference.refers_to(object)) {
        return Ok(Some(object.clone()));
    }
    let Some(reads) = reads else { return Ok(None) };
    let kind = match reference.kind {
        ReferentKind::Secret => Kind::secret(),
        ReferentKind::ConfigMap => Kind::of::<ConfigMap>(true),
    };
    reads.get(&kind.at(&reference.namespace, &reference.name)).await.map_err(|error| format!("{error:#}"))
}

/// The CRDs that drop the field from an object which has had it. Fails if there is no telling.
pub(crate) async fn pruning_crds(cluster: &Cluster, snapshot: &Snapshot) -> Result<BTreeSet<&'static str>, Blocker> {
    let mut pruning = BTreeSet::new();
    for name in record::crds_to_ask(snapshot) {
        let crd = cluster.get(&Kind::crd().at("", name)).await.map_err(|error| {
            Blocker::new(Reason::ValuesNotFound, format!("cannot tell why valuesFrom has gone: {error}"))
                .retry_in(RECHECK)
        })?;
        pruning.extend(crd.is_none_or(|crd| prunes(&crd)).then_some(name));
    }
    Ok(pruning)
}

fn prunes(crd: &Value) -> bool {
    json::items(&crd["spec"]["versions"]).iter().any(|version| {
        let spec = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
        let keeps_all = spec.is_null() || spec["x-kubernetes-preserve-unknown-fields"] == true;
        !keeps_all && spec["properties"]["valuesFrom"].is_null()
    })
}

/// The labels about `valuesFrom` that have to change on the current revision.
pub async fn upkeep(Pass { engine, snapshot, secrets, .. }: &Pass<'_>, decision: &Decision) -> Labels {
    let (Some(release), Goal::Installed) = (snapshot.current(), decision.goal) else { return Labels::new() };
    let Ok(pruning) = pruning_crds(&engine.cluster, snapshot).await else { return Labels::new() };
    let mut labels = record::upkeep(snapshot, &pruning, decision);
    // A password can move into a Secret without a new revision.
    let (key, value) = secrecy::label(secrets, &release.values);
    labels.extend((value.is_some() && !release.labels.contains_key(&key)).then_some((key, value)));
    labels
}
