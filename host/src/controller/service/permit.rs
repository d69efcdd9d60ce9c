//! The last checks before Helm runs. The watches may lag, and a needless upgrade or a wrong uninstall is the worst
//! thing that can happen, so what the decision rests on is read once more from the API server.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::core::ObjectMeta;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{ServiceActor, Stop};
use crate::api::{Patch, Reason, Service, Setback, ShturvalPlugin, names};
use crate::cluster::{ApiResult, Brief, Kind, Lenient, METADATA, METADATA_LIST, found};
use crate::controller::Context;
use crate::helm::ReleaseName;
use crate::release::Situation;

/// The event that is missing wakes the service sooner.
pub const CATCH_UP: Duration = Duration::from_millis(500);

/// The right to run Helm. The operator does not exit while one exists.
pub struct Permit {
    _slot: Option<OwnedSemaphorePermit>,
    _work: TaskTrackerToken,
}

impl ServiceActor {
    /// `meanwhile` is what `condition` says while the change is queued and while it runs.
    pub(super) async fn permit(
        &mut self,
        situation: &Situation,
        condition: &str,
        meanwhile: Setback,
    ) -> Result<Permit, Stop> {
        let context = self.context.clone();
        let is_operator = situation.service.is_operator();
        context.board.wait_unless(&self.name, &self.wake, || {
            let has_all_claims = context.has_all_claims().then_some(()).ok_or(Stop::Again(CATCH_UP));
            if is_operator {
                has_all_claims
            } else {
                has_all_claims.and(context.self_update_pause().map_err(Stop::Blocked))
            }
        })?;
        if !self.slot.is_granted(
            &context.slots,
            if is_operator { context.settings.max_concurrent } else { 1 },
            &self.wake,
        ) {
            return Err(meanwhile.into());
        }
        let permit = Permit { _slot: self.slot.take(), _work: context.helm_work.token() };
        let (release, known) = (&situation.release, &self.observed.history.records);
        let (is_fresh, records) = tokio::join!(context.is_fresh(situation), release.probe(&context.cluster, known));
        self.observed.is_outdated = !records.is_ok_and(|records| records == *known);
        if !is_fresh.map_err(Stop::Api)? || self.observed.is_outdated || context.stopping.is_cancelled() {
            return Err(Stop::Again(CATCH_UP));
        }
        self.note(situation, condition, Err(meanwhile));
        self.report(situation).await?;
        self.observed.is_outdated = true;
        Ok(permit)
    }
}

fn version(metadata: &ObjectMeta) -> (Option<String>, Option<i64>) {
    (metadata.uid.clone(), metadata.generation)
}

impl Context {
    /// Without them, an object that another release shares could be deleted.
    fn has_all_claims(&self) -> bool {
        let known = &self.board.has_all_claims;
        known.load(Ordering::Relaxed) || {
            let has_all = self.services.matching(|service| !self.claims.knows(service.name())).is_empty();
            known.fetch_or(has_all, Ordering::Relaxed) || has_all
        }
    }

    /// Derived from the release's own timestamps, so that it outlives the Pod that made the change.
    fn self_update_pause(&self) -> Result<(), Setback> {
        let own = self.services.get(names::OWN_SERVICE).map(|own| ReleaseName::new(own.location(), own.name()));
        let Some(newest) = own.and_then(|own| self.releases.records(&own).pop()) else { return Ok(()) };
        let pause = match self.settings.self_update_pause {
            pause if newest.state.is_pending() => pause + self.settings.pending_timeout,
            Duration::ZERO => return Ok(()),
            // The timestamp is rounded down.
            pause => pause + Duration::from_secs(1),
        };
        let age = Duration::try_from(Timestamp::now().duration_since(newest.modified)).unwrap_or_default();
        let message = format!("changes are paused while the operator's own release, {}, changes", names::OWN_SERVICE);
        pause
            .checked_sub(age)
            .map_or(Ok(()), |left| Err(Setback::new(Reason::SelfUpdateInProgress, message).retry_in(left)))
    }

    async fn metadata_of_all<K: kube::Resource<DynamicType = ()>>(&self) -> ApiResult<Vec<Brief>> {
        self.cluster.list_as(&Kind::of::<K>(false), "", &[], METADATA_LIST).await
    }

    /// Whether the service, its patches and the plugins are still what the situation says.
    pub(super) async fn is_fresh(&self, situation: &Situation) -> ApiResult<bool> {
        let (service, patches, plugins) = tokio::try_join!(
            self.is_service_fresh(&situation.service),
            self.are_patches_fresh(situation),
            self.are_plugins_fresh()
        )?;
        Ok(service && patches && plugins && self.selection(&situation.service).id == situation.selection.id)
    }

    async fn is_service_fresh(&self, known: &Service) -> ApiResult<bool> {
        let path = Kind::of::<Service>(false).at("", known.name()).path();
        let live: Option<Brief> = found(self.cluster.read(&path, METADATA).await)?;
        Ok(live.is_some_and(|live| {
            live.version() == version(&known.metadata)
                && &live.metadata.labels == known.labels()
                && &live.metadata.annotations == known.annotations()
        }))
    }

    async fn are_patches_fresh(&self, situation: &Situation) -> ApiResult<bool> {
        let mut current = BTreeSet::new();
        for listed in self.metadata_of_all::<Patch>().await? {
            let name = &listed.metadata.name;
            let is_ours = match self.patches.get(name).filter(|known| version(&known.metadata) == listed.version()) {
                Some(known) => known.target() == situation.service.name(),
                None => {
                    let path = Kind::of::<Patch>(false).at("", name).path();
                    let patch: Option<Lenient<Patch>> = found(self.cluster.read(&path, "application/json").await)?;
                    patch.is_some_and(|patch| patch.0.target() == situation.service.name())
                }
            };
            current.extend(is_ours.then(|| listed.version()));
        }
        Ok(current == situation.patches.iter().map(|patch| version(&patch.metadata)).collect())
    }

    async fn are_plugins_fresh(&self) -> ApiResult<bool> {
        let kind = Kind::of::<ShturvalPlugin>(false);
        let listed = match found(self.metadata_of_all::<ShturvalPlugin>().await) {
            Err(_) if self.cluster.kind(&kind.api_version, &kind.name).await?.is_none() => None,
            other => other?,
        };
        let known: BTreeSet<_> = self.plugins.all().iter().map(|plugin| version(&plugin.metadata)).collect();
        Ok(known == listed.iter().flatten().map(Brief::version).collect())
    }
}
