//! The last checks before Helm runs. The watches may lag, and a needless upgrade or a wrong uninstall is the worst
//! thing that can happen, so what the decision rests on is read once more from the API server.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::core::ObjectMeta;
use shturval_api::{Blocker, Kind, Patch, Reason, Service, ShturvalPlugin, names};
use shturval_cluster::{ApiResult, BriefMetadata, Lenient, found};
use shturval_engine::Situation;
use shturval_helm::Storage;
use shturval_policy::release::ReleaseName;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{ServiceActor, Stop};
use crate::controller::Context;

/// The event that is missing wakes the service sooner.
pub const CATCH_UP: Duration = Duration::from_millis(500);

/// The right to run Helm. The operator does not exit while one exists.
pub struct Permit {
    _slot: Option<OwnedSemaphorePermit>,
    _work: TaskTrackerToken,
}

/// Which other services a change comes after.
#[derive(Clone, Copy)]
pub enum Order {
    AfterDependencies,
    AfterDependents,
    Any,
}

impl ServiceActor {
    /// `meanwhile` is what `condition` says while the change is queued and while it runs. `order` is what the other
    /// services have to allow.
    pub(super) async fn permit(
        &mut self,
        situation: &Situation,
        condition: &str,
        mut meanwhile: Blocker,
        order: Order,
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
        let last_edit = *context.last_edit.lock();
        if let Some((left, caution)) = self.settling.delay(context.settings.settle_time, last_edit, Instant::now()) {
            if let Some(caution) = caution.filter(|_| meanwhile.reason.is_progress()) {
                meanwhile.message += &format!("; {caution}");
            }
            return Err(meanwhile.retry_in(left).into());
        }
        if !self.slot.is_granted(
            &context.slots,
            if is_operator { context.settings.max_concurrent } else { 1 },
            &self.wake,
        ) {
            return Err(meanwhile.into());
        }
        let permit = Permit { _slot: self.slot.take(), _work: context.helm_work.token() };
        let (release, known) = (&situation.release, &self.observed.history.records);
        let storage = Storage::new(&context.cluster, release);
        let (is_fresh, is_unchanged) = tokio::join!(context.is_fresh(situation), storage.is_unchanged(known));
        self.observed.is_outdated = !is_unchanged.unwrap_or(false);
        if !is_fresh.map_err(Stop::Api)? || self.observed.is_outdated || context.stopping.is_cancelled() {
            return Err(Stop::Again(CATCH_UP));
        }
        self.note(situation, condition, Err(meanwhile));
        // A service says that it is coming before it looks at those that may be going, so one always sees the other.
        self.is_changing = true;
        self.report(situation).await?;
        self.await_order(situation, order).inspect_err(|_| self.is_changing = false)?;
        self.settling.end_wait();
        self.observed.is_outdated = true;
        Ok(permit)
    }

    /// Fails while the service has to wait for another, which then wakes it.
    pub(super) fn await_order(&self, situation: &Situation, order: Order) -> Result<(), Blocker> {
        let (context, service) = (&self.context, &situation.service);
        let has_dependencies = !service.spec.dependency.is_empty() || !service.spec.dependencyclass.is_empty();
        context.board.wait_unless(&self.name, &self.wake, || match order {
            Order::AfterDependencies if has_dependencies => context.with_fleet(|fleet| fleet.may_install(service)),
            Order::AfterDependents => context.with_fleet(|fleet| fleet.may_uninstall(service)),
            Order::AfterDependencies | Order::Any => Ok(()),
        })
    }
}

fn version(metadata: &ObjectMeta) -> (Option<String>, Option<i64>) {
    (metadata.uid.clone(), metadata.generation)
}

impl Context {
    /// Without them, an object that another release shares could be deleted.
    pub(super) fn has_all_claims(&self) -> bool {
        let known = &self.board.has_all_claims;
        known.load(Ordering::Relaxed) || {
            let has_all = self.services.matching(|service| !self.claims.knows(service.name())).is_empty();
            known.fetch_or(has_all, Ordering::Relaxed) || has_all
        }
    }

    /// Derived from the release's own timestamps, so that it outlives the Pod that made the change.
    fn self_update_pause(&self) -> Result<(), Blocker> {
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
            .map_or(Ok(()), |left| Err(Blocker::new(Reason::SelfUpdateInProgress, message).retry_in(left)))
    }

    async fn metadata_of_all<K: kube::Resource<DynamicType = ()>>(&self) -> ApiResult<Vec<BriefMetadata>> {
        self.cluster.list_metadata(&Kind::of::<K>(false), "", "").await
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
        let live = self.cluster.metadata(&Kind::of::<Service>(false).at("", known.name())).await?;
        Ok(live.is_some_and(|live| {
            live.version() == version(&known.metadata)
                && &live.labels == known.labels()
                && &live.annotations == known.annotations()
        }))
    }

    async fn are_patches_fresh(&self, situation: &Situation) -> ApiResult<bool> {
        let mut current = BTreeSet::new();
        // With their CRD gone, there are none.
        for listed in found(self.metadata_of_all::<Patch>().await)?.unwrap_or_default() {
            let name = &listed.name;
            let is_ours = match self.patches.get(name).filter(|known| version(&known.metadata) == listed.version()) {
                Some(known) => known.target() == situation.service.name(),
                None => {
                    let patch: Option<Lenient<Patch>> =
                        self.cluster.get_as(&Kind::of::<Patch>(false).at("", name)).await?;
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
        Ok(known == listed.iter().flatten().map(BriefMetadata::version).collect())
    }
}
