//! Ties a patch to its service, and reports whether it is applied. The merge is the service's own work.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use serde_json::json;
use shturval_api::condition::{ACCEPTED, APPLIED, PATCH};
use shturval_api::{Blocker, Kind, Patch, PatchStatus, Reason, Service, names, rules};
use shturval_cluster::ApiResult;
use tokio::sync::Notify;

use super::actor::Actor;
use super::context::Context;
use super::intake::CustomKind;
use super::status::{StatusWriter, patch_metadata, stamp};
use super::store::Store;

/// The task of one patch.
pub struct PatchActor {
    context: Arc<Context>,
    status: PatchStatus,
    writer: StatusWriter,
}

impl CustomKind for Patch {
    fn store(context: &Context) -> &Store<Patch> {
        &context.patches
    }

    fn changed(context: &Context, old: Option<&Patch>, new: Option<&Patch>) {
        old.into_iter().chain(new).for_each(|patch| context.services.wake(patch.target()));
    }
}

impl Actor for PatchActor {
    type Object = Patch;

    fn new(context: Arc<Context>, patch: &Patch, _: Arc<Notify>) -> Self {
        let status = patch.status.clone().unwrap_or_default();
        Self { context, writer: StatusWriter::new(patch.status.as_ref(), &status.conditions), status }
    }

    fn pass(&mut self, patch: Arc<Patch>) -> BoxFuture<'_, ApiResult<Option<Duration>>> {
        Box::pin(async move {
            if patch.metadata.deletion_timestamp.is_none() {
                let service = self.context.services.get(patch.target());
                self.tie(&patch, service.as_deref()).await?;
                self.conclude(&patch, service.as_deref());
                self.writer.write(&self.context, &*patch, &self.status, &self.status.conditions).await?;
            }
            Ok(None)
        })
    }
}

impl PatchActor {
    async fn tie(&self, patch: &Patch, service: Option<&Service>) -> ApiResult<()> {
        let is_ours =
            |owner: &OwnerReference| owner.kind == Service::kind(&()) && owner.api_version.starts_with(names::GROUP);
        // The patch of a service that is gone keeps its reference, and so is collected.
        let is_current = |owner: &OwnerReference| {
            owner.name == patch.target() && service.is_none_or(|it| it.uid().as_ref() == Some(&owner.uid))
        };
        let mut owners: Vec<_> =
            patch.owner_references().iter().filter(|owner| !is_ours(owner) || is_current(owner)).cloned().collect();
        if patch.owner_references().iter().any(|it| is_ours(it) && it.name == patch.target() && !is_current(it)) {
            *self.context.last_stale_owner.lock() = Some(Instant::now());
        }
        if !owners.iter().any(is_ours) {
            match service.filter(|service| !service.is_deleted()) {
                Some(service) if self.still_exists(service).await? => owners.extend(service.owner_ref(&())),
                // The watch lags, and wakes this patch when it has caught up.
                Some(_) => owners = patch.owner_references().to_vec(),
                None => {}
            }
        }
        let label = Some(patch.target()).filter(|target| rules::is_label_value(target));
        if owners != patch.owner_references() || patch.labels().get(names::TARGET_LABEL).map(String::as_str) != label {
            patch_metadata(
                &self.context,
                patch,
                json!({"ownerReferences": owners, "labels": {names::TARGET_LABEL: label}}),
            )
            .await?;
        }
        Ok(())
    }

    /// Asks the API server, since Kubernetes deletes a patch that is tied to a service that has gone.
    async fn still_exists(&self, service: &Service) -> ApiResult<bool> {
        let live = self.context.engine.cluster.metadata(&Kind::of::<Service>(false).at("", service.name())).await?;
        Ok(live.is_some_and(|live| live.uid == service.metadata.uid && live.deletion_timestamp.is_none()))
    }

    fn conclude(&mut self, patch: &Patch, service: Option<&Service>) {
        let (target, generation) = (patch.target(), patch.metadata.generation.unwrap_or_default());
        let found = format!(
            "service {target} exists{}",
            patch.lost_nulls().map(|lost| format!("; {lost}")).unwrap_or_default()
        );
        let missing = Blocker::new(Reason::SSCNotFound, format!("there is no ShturvalServiceConfig {target}"));
        self.status.conditions.report(
            ACCEPTED,
            service.map(|_| (Reason::Accepted, found.as_str())).ok_or(&missing),
            stamp(patch),
        );

        let status = service.and_then(|service| service.status.as_ref());
        let is_seen = match self.context.peers.report(target) {
            Some(report) => report.sources.includes(patch),
            None => self.status.observed_generation == generation,
        };
        let failure = status.and_then(|status| status.conditions.failing(PATCH));
        let is_listed = status.is_some_and(|status| status.applied_patches.contains(&patch.name_any()));
        let was_applied =
            self.status.conditions.get(APPLIED).is_some_and(|it| it.holds() && it.observed_generation == generation);
        let cause = failure.map(|failure| format!(": {}", failure.message)).unwrap_or_default();
        let pending = Blocker::new(Reason::NotAppliedYet, format!("service {target} has not applied it yet{cause}"));
        let applied = format!("part of the values of service {target}");
        let is_applied = is_listed && (was_applied || (is_seen && failure.is_none()));
        self.status.conditions.report(
            APPLIED,
            is_applied.then_some((Reason::Applied, applied.as_str())).ok_or(&pending),
            stamp(patch),
        );
        self.status.observed_generation = generation;
    }
}
