//! Mode absent, and the deletion of the object.

use anyhow::Result;
use kube::CustomResourceExt;
use serde_json::json;
use shturval_api::condition::UNINSTALL;
use shturval_api::{Blocker, DeletionPolicy, ExtraArgs, HookEvent, Interface, Kind, Mode, Reason, Service};
use shturval_cluster::ApiResult;
use shturval_engine::hooks::Said;
use shturval_engine::outside::ChartSource;
use shturval_engine::{Situation, health, refuse_self_removal, uninstall_event, uninstall_key};
use shturval_helm::{Storage, Target};
use shturval_policy::deletion::Purpose;
use shturval_policy::release::Release;
use shturval_util::{digest, text};
use tokio_util::sync::CancellationToken;

use super::converge::AT_ONCE;
use super::permit::{CATCH_UP, Order};
use super::{ServiceActor, Stop};
use crate::controller::status::{finalizers, patch_metadata};

impl ServiceActor {
    /// Returns true if the object has been let go. `missing` holds the uninstall back.
    pub(super) async fn remove(
        &mut self,
        situation: &Situation,
        seen: Result<()>,
        missing: Option<Blocker>,
    ) -> Result<bool, Stop> {
        let attempt = digest::fingerprint(&json!([situation.sources, situation.selection.id, UNINSTALL]));
        let history = self.observed.history.clone();
        let outcome = if let Err(error) = seen {
            Err(Blocker::new(Reason::ErrorCheckSscStatus, error.context("cannot read the release")).into())
        } else if let Some(blocker) = missing {
            Err(blocker.into())
        } else if let Some(release) = history.current() {
            self.take_down(situation, release, &attempt).await.and(Err(AT_ONCE))
        } else if let Some((release, key)) = history.uninstalled() {
            self.finish_uninstall(situation, release, key, &attempt).await
        } else {
            self.wind_up(situation, &attempt).await
        };
        match outcome {
            Ok(()) if situation.service.is_deleted() => return self.let_go(situation, None).await.map(|()| true),
            Ok(()) => {
                (self.status.current_mode, self.status.revision) = (Some(Mode::Absent), None);
                self.note(situation, UNINSTALL, Ok((Reason::Uninstalled, "there is no release")));
            }
            Err(Stop::Blocked(blocker)) => self.note(situation, UNINSTALL, Err(blocker)),
            Err(stop) => return Err(stop),
        }
        Ok(false)
    }

    /// Everything up to the end of `helm uninstall`.
    async fn take_down(&mut self, situation: &Situation, release: &Release, attempt: &str) -> Result<(), Stop> {
        let service = &situation.service;
        // Also what says that the `after` hooks are still to run, should the release's Secrets vanish.
        self.note_version(release);
        refuse_self_removal(service)?;
        let policy = service.deletion_policy().map_err(Reason::ErrorConvertParams.because())?;
        let extra = ExtraArgs::parse(&service.spec.extraargs).map_err(Reason::ErrorConvertParams.because())?;
        situation.selection.require(Interface::Hooks)?;
        self.attempts.hold(attempt)?;
        let event = uninstall_event(&uninstall_key(&situation.sources), &release.version, &release.values);
        let mut said = Said::default();
        let asked = situation.hooks(situation.stored_chart(release)).before(&event, &mut said).await;
        asked.map_err(|error| self.attempts.fail(attempt, error.into()))?;
        said.verdict(&situation.selection)?;
        let order = if policy == DeletionPolicy::Delete { Order::Any } else { Order::AfterDependents };
        self.await_order(situation, order)?;
        // Asked here, it costs no back-off, and the service goes on as soon as it can.
        let allowed = self.context.board.wait_unless(&self.name, &self.wake, || self.guard(situation).may_uninstall());
        allowed.map_err(Reason::ErrorCheckSscStatus.because())?;
        let message = format!("uninstalling {} {}", release.chart, release.version);
        let meanwhile = self.attempts.meanwhile(attempt, Reason::ServiceUninstalling, message);
        let _permit = self.permit(situation, UNINSTALL, meanwhile, order).await?;
        self.heed(situation, &said).await.map_err(|blocker| self.attempts.fail(attempt, blocker))?;

        let interrupt = &CancellationToken::new();
        let target = Target { release: &situation.release, extra: &extra, values: &release.values, interrupt };
        let mut guard = self.guard(situation);
        let result = self.until_retried(interrupt, guard.uninstall(target, Purpose::Uninstall, &event.key)).await;
        self.absorb(situation, guard.finish());
        result.map_err(|error| self.attempts.fail(attempt, Blocker::new(Reason::ErrorRemoveService, error)))?;
        self.attempts = Default::default();
        Ok(())
    }

    /// The uninstall is over once the objects are gone and the `after` hooks have run. Only then do the revisions go.
    async fn finish_uninstall(
        &mut self,
        situation: &Situation,
        release: &Release,
        key: &str,
        attempt: &str,
    ) -> Result<(), Stop> {
        if !self.context.has_all_claims() {
            return Err(Stop::Again(CATCH_UP));
        }
        self.attempts.hold(attempt)?;
        let failed = |error| Blocker::new(Reason::ErrorRemoveService, error);
        let remaining = self.guard(situation).remaining(Purpose::Uninstall).await;
        let remaining = remaining.map_err(|error| self.attempts.fail(attempt, failed(error)))?;
        let waits = !matches!(situation.service.deletion_policy(), Ok(DeletionPolicy::Delete | DeletionPolicy::Orphan));
        if let Some(first) = remaining.first().filter(|_| waits) {
            // One watch is enough: when its object has gone, the next pass takes another.
            if situation.reads.get(first).await.is_ok_and(|live| live.is_none()) {
                return Err(AT_ONCE);
            }
            let message = format!("waiting until these are gone: {}", text::listed(&remaining, 10, ", "));
            return Err(Blocker::new(Reason::ServiceUninstalling, message).retry_in(health::RETRY).into());
        }
        self.run_after_hooks(situation, &uninstall_event(key, &release.version, &release.values), attempt).await?;
        // Stored first, or a restart would run the hooks again without the release's values.
        self.forget_version();
        let done = format!("{} {}", release.chart, release.version);
        self.note(situation, UNINSTALL, Err(Blocker::new(Reason::ServiceUninstalling, format!("uninstalling {done}"))));
        self.report(situation).await?;
        self.purge(situation).await.map_err(|error| self.attempts.fail(attempt, failed(error)))?;
        self.context.events.emit(&*situation.service, false, Reason::Uninstalled, &format!("uninstalled {done}"));
        Ok(())
    }

    async fn purge(&mut self, situation: &Situation) -> Result<()> {
        let mut guard = self.guard(situation);
        let result = guard.purge().await;
        self.absorb(situation, guard.finish());
        result
    }

    /// For a release that somebody else has removed.
    async fn wind_up(&mut self, situation: &Situation, attempt: &str) -> Result<(), Stop> {
        let (version, values) = (&self.status.current_version, &self.status.applied_custom_values);
        if !version.is_empty() {
            let event = uninstall_event(&uninstall_key(&situation.sources), version, values);
            self.run_after_hooks(situation, &event, attempt).await?;
            self.forget_version();
        }
        Ok(())
    }

    async fn run_after_hooks(&mut self, situation: &Situation, event: &HookEvent, attempt: &str) -> Result<(), Stop> {
        situation.selection.require(Interface::Hooks)?;
        self.attempts.hold(attempt)?;
        let mut said = Said::default();
        let result = match situation.hooks(ChartSource::None).after(event, &mut said).await {
            // Nothing can be written into a namespace that is gone, and the object must still go away.
            Ok(()) if !said.writes.is_empty() && !self.has_namespace(&situation.release.namespace).await => Ok(()),
            Ok(()) => self.heed(situation, &said).await,
            Err(error) => Err(error.into()),
        };
        result.map_err(|blocker| self.attempts.fail(attempt, blocker))
    }

    /// Deleting the CRD deletes every service, and asks for no uninstall.
    pub(super) async fn is_crd_deleted(&self) -> ApiResult<bool> {
        match self.context.cluster.metadata(&Kind::crd().at("", Service::crd_name())).await {
            Err(error) if error.code == 403 => Ok(false),
            crd => Ok(crd?.is_none_or(|crd| crd.is_deleted())),
        }
    }

    /// Drops the finalizer. Unless the release is to be kept, for a reason, it has to be gone for sure.
    pub(super) async fn let_go(&mut self, situation: &Situation, keep: Option<&str>) -> Result<(), Stop> {
        // Nobody is left to wait for the objects of an uninstall that has begun.
        if self.observed.history.uninstalled().is_some() {
            self.purge(situation).await.map_err(Reason::ErrorRemoveService.because())?;
        }
        let (context, service) = (&self.context, &situation.service);
        if keep.is_none()
            && !Storage::new(&context.cluster, &situation.release)
                .history()
                .await
                .is_ok_and(|history| !history.is_present())
        {
            self.observed.is_outdated = true;
            return Err(Stop::Again(CATCH_UP));
        }
        patch_metadata::<Self>(context, service, json!({"finalizers": finalizers(&**service, false)}))
            .await
            .map_err(Stop::Api)?;
        if let Some(why) = keep.filter(|_| self.observed.history.current().is_some()) {
            context.events.emit(&**service, false, Reason::ReleaseKept, &format!("the release is kept, because {why}"));
        }
        Ok(())
    }
}
