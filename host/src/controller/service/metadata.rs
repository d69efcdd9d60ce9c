//! The operator's finalizer and labels on a service.

use std::sync::Arc;
use std::time::Duration;

use kube::{CustomResourceExt, ResourceExt};
use serde_json::json;
use shturval_api::{Kind, Reason, Service, has_finalizer, names, rules};
use shturval_cluster::{ApiError, ApiResult, Cluster};
use shturval_engine::{Pass, Tracker};
use shturval_policy::notices::Notice;
use shturval_policy::release::Labels;
use shturval_policy::schedule::CATCH_UP;

use super::state::ServiceState;
use crate::controller::context::Context;
use crate::controller::status::{finalizers, patch_metadata};

/// The labels that the service should have, and with None those that it should not.
fn labels(service: &Service, state: &ServiceState) -> Labels {
    let mut labels = state.tracker.release().labels_for(service);
    labels.values_mut().filter(|_| !has_release(state)).for_each(|value| *value = None);
    labels.insert(names::CLASS_LABEL.into(), rules::class_label(service).map(String::from));
    labels.insert(names::FAILURES_LABEL.into(), state.attempts.failures_label(service));
    labels
}

/// A service without a right to its release has no finalizer either, so that its deletion can never uninstall that.
fn has_release(state: &ServiceState) -> bool {
    state.tracker.barred().is_none()
}

/// Whether the finalizer and the labels are as they should be.
pub fn is_marked(service: &Service, state: &ServiceState) -> bool {
    has_finalizer(service) == has_release(state)
        && labels(service, state).iter().all(|(key, value)| service.labels().get(key) == value.as_ref())
}

/// Puts them in place, which has to happen before anything is installed. Returns the service with them.
pub async fn mark(context: &Context, service: Arc<Service>, state: &ServiceState) -> ApiResult<Arc<Service>> {
    if is_marked(&service, state) {
        return Ok(service);
    }
    let metadata = json!({"finalizers": finalizers(&*service, has_release(state)), "labels": labels(&service, state)});
    patch_metadata(context, &*service, metadata).await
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
        shturval_engine::purge(pass, tracker, &context.authority.mandate().await)
            .await
            .map_err(|failure| ApiError { code: 0, message: failure.message })?;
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
