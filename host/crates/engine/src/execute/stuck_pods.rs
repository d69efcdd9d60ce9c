//! Deletes the Pods that keep a StatefulSet from following a rollback or a fix.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use serde_json::Value;
use shturval_api::{Kind, Reason, group_of};
use shturval_policy::notices::Notice;
use shturval_policy::pods::Workload;
use shturval_policy::release::Release;
use shturval_policy::stuck_pods::{is_stuck, is_updating};
use shturval_policy::verification::TICK;
use shturval_util::json::text;

use crate::pass::Pass;

/// Returns when to look again, since Pods are not watched.
pub async fn replace_stuck_pods(pass: &Pass<'_>, release: &Release) -> Option<Duration> {
    let is_set = |it: &Value| it["kind"] == "StatefulSet" && group_of(text(&it["apiVersion"])) == "apps";
    let mut is_over = true;
    for declared in release.known_objects().filter(is_set) {
        let result = replace_those_of(pass, &declared, release.is_rollback).await;
        is_over &= result.inspect_err(|error| tracing::warn!(%error, "cannot replace a stuck Pod")).unwrap_or(false);
    }
    (!is_over).then_some(TICK)
}

/// Returns whether the set has nothing left to replace.
async fn replace_those_of(pass: &Pass<'_>, declared: &Value, is_rollback: bool) -> Result<bool> {
    let (cluster, kind) = (&pass.engine.cluster, Kind::of::<Pod>(true));
    let Some(address) = cluster.locate(declared, &pass.snapshot.release.namespace).await? else { return Ok(true) };
    let Some(set) = cluster.get(&address).await?.filter(is_updating) else { return Ok(true) };
    let Some(workload) = Workload::of(&set) else { return Ok(true) };
    let pods: Vec<Value> =
        cluster.list(&kind, &address.namespace, &ListParams::default().labels(&workload.selector())).await?;
    for pod in pods.iter().filter(|pod| is_stuck(&set, pod, is_rollback)) {
        let pod = kind.at(&address.namespace, text(&pod["metadata"]["name"]));
        cluster.delete(&pod).await?;
        let message =
            format!("{pod} is deleted, because it is not ready and has a template that {address} has given up");
        (pass.notify)(Notice::normal(Reason::PodReplaced, message));
    }
    Ok(false)
}
