//! The operator's finalizer and labels on a service.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::{CustomResourceExt, ResourceExt};
use serde_json::json;
use shturval_api::{Kind, Reason, Service, names, rules};
use shturval_cluster::{ApiError, ApiResult, Cluster};
use shturval_engine::{Pass, Tracker};
use shturval_policy::notices::Notice;
use shturval_policy::schedule::CATCH_UP;

use super::state::ServiceState;
use crate::controller::context::Context;
use crate::controller::status::{finalizers, has_finalizer, patch_metadata};

/// Puts them in place, which has to happen before anything is installed. Returns the service with them.
pub async fn mark(context: &Context, service: Arc<Service>, state: &ServiceState) -> ApiResult<Arc<Service>> {
    let failures = state.attempts.failures_label(&service);
    let labels = BTreeMap::from([
        (names::CLASS_LABEL, rules::class_label(&service)),
        (names::LOCATION_LABEL, Some(state.tracker.release().namespace.as_str())),
        (names::FAILURES_LABEL, failures.as_deref()),
    ]);
    let is_labelled = labels.iter().all(|(key, value)| service.labels().get(*key).map(String::as_str) == *value);
    if has_finalizer(&*service) && is_labelled {
        return Ok(service);
    }
    patch_metadata(context, &*service, json!({"finalizers": finalizers(&*service, true), "labels": labels})).await
}

/// Deleting the CRD deletes every service, and asks for no uninstall.
pub async fn is_crd_deleted(cluster: &Cluster) -> ApiResult<bool> {
    match cluster.metadata(&Kind::crd().at("", Service::crd_name())).await {
        Err(error) if error.code == 403 => Ok(false),
        crd => Ok(crd?.is_none_or(|crd| crd.is_deleted())),
    }
}

/// Drops the finalizer. Unless there is a reason to `keep` the release, it has to be gone for sure. Returns when to try
/// again.
pub async fn remove_finalizer(
    context: &Context,
    pass: &Pass<'_>,
    tracker: &mut Tracker,
    keep: Option<&str>,
) -> ApiResult<Option<Duration>> {
    // Nobody is left to wait for the objects of an uninstall that has begun.
    if tracker.history().uninstalled().is_some() {
        shturval_engine::purge(pass, tracker)
            .await
            .map_err(|error| ApiError { code: 0, message: format!("{error:#}") })?;
    }
    if keep.is_none() && !tracker.confirm_gone(&pass.engine.cluster).await {
        return Ok(Some(CATCH_UP));
    }
    let service = &*pass.snapshot.service;
    patch_metadata(context, service, json!({"finalizers": finalizers(service, false)})).await?;
    if let Some(why) = keep.filter(|_| tracker.history().current().is_some()) {
        (pass.notify)(Notice::normal(Reason::ReleaseKept, format!("the release is kept, because {why}")));
    }
    Ok(None)
}
