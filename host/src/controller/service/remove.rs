//! Mode absent, and the deletion of the object.

use anyhow::Result;
use serde_json::json;

use super::converge::AT_ONCE;
use super::permit::CATCH_UP;
use super::{ServiceActor, Stop};
use crate::api::condition::UNINSTALL;
use crate::api::{DeletionPolicy, Interface, Mode, Reason, Setback};
use crate::controller::status::{finalizers, patch_metadata};
use crate::helm::{ExtraArgs, History, Release, Target};
use crate::release::hooks::Said;
use crate::release::{Situation, refuse_self_removal, uninstall_event};
use crate::wasm::ChartSource;
use crate::{digest, health};

impl ServiceActor {
    /// Returns true if the object has been let go.
    pub(super) async fn remove(&mut self, situation: &Situation, seen: Result<()>) -> Result<bool, Stop> {
        let attempt = digest::fingerprint(&json!([situation.sources, situation.selection.id, UNINSTALL]));
        let outcome = match (seen, self.observed.history.current().cloned()) {
            (Err(error), _) => Err(Setback::new(Reason::ErrorCheckSscStatus, error.context("cannot read the release"))
                .retry_in(health::RETRY)
                .into()),
            (Ok(()), Some(release)) => self.take_down(situation, &release, &attempt).await.and(Err(AT_ONCE)),
            (Ok(()), None) => self.wind_up(situation, &attempt).await,
        };
        match outcome {
            Ok(()) if situation.service.is_deleted() => return self.let_go(situation, None).await.map(|()| true),
            Ok(()) => {
                self.status.current_mode = Some(Mode::Absent);
                self.note(situation, UNINSTALL, Ok((Reason::Uninstalled, "there is no release")));
            }
            Err(Stop::Blocked(setback)) => self.note(situation, UNINSTALL, Err(setback)),
            Err(stop) => return Err(stop),
        }
        Ok(false)
    }

    async fn take_down(&mut self, situation: &Situation, release: &Release, attempt: &str) -> Result<(), Stop> {
        let (context, service) = (self.context.clone(), &situation.service);
        // Also what says, after a crash, that the `after` hooks are still to run.
        self.status.current_version = release.version.clone();
        refuse_self_removal(service)?;
        let policy = service.deletion_policy().map_err(Reason::ErrorConvertParams.because())?;
        let extra = ExtraArgs::parse(&service.spec.extraargs).map_err(Reason::ErrorConvertParams.because())?;
        situation.selection.require(Interface::Hooks)?;
        self.attempts.hold(attempt)?;
        let (event, mut said) =
            (uninstall_event(&situation.sources, &release.version, &release.values), Said::default());
        let asked = situation.hooks(situation.stored_chart(release)).before(&event, &mut said).await;
        asked.map_err(|error| self.attempts.fail(attempt, error.into()))?;
        said.verdict(&situation.selection)?;
        if policy != DeletionPolicy::Delete {
            context
                .board
                .wait_unless(&self.name, &self.wake, || context.with_fleet(|fleet| fleet.may_uninstall(service)))?;
        }
        let meanwhile = self.attempts.meanwhile(
            attempt,
            Reason::ServiceUninstalling,
            format!("uninstalling {} {}", release.chart, release.version),
        );
        let _permit = self.permit(situation, UNINSTALL, meanwhile).await?;
        let target = Target { release: &situation.release, extra: &extra, values: &release.values };
        let result = match self.heed(situation, &said).await {
            Ok(()) => self.uninstall(situation, target).await.map_err(Reason::ErrorRemoveService.because()),
            failure => failure,
        };
        result.map_err(|setback| self.attempts.fail(attempt, setback))?;
        self.attempts = Default::default();
        context.events.emit(
            &**service,
            false,
            Reason::Uninstalled,
            &format!("uninstalled {} {}", release.chart, release.version),
        );
        Ok(())
    }

    pub(super) async fn uninstall(&self, situation: &Situation, target: Target<'_>) -> Result<()> {
        if let Some(newest) = &self.observed.history.newest {
            self.sharing(situation).protect_from_uninstall(newest).await?;
        }
        self.context.helm.uninstall(target).await
    }

    /// Runs the `after` hooks of an uninstall that has happened.
    async fn wind_up(&mut self, situation: &Situation, attempt: &str) -> Result<(), Stop> {
        if !self.status.current_version.is_empty() {
            situation.selection.require(Interface::Hooks)?;
            self.attempts.hold(attempt)?;
            let event =
                uninstall_event(&situation.sources, &self.status.current_version, &self.status.applied_custom_values);
            let mut said = Said::default();
            let result = match situation.hooks(ChartSource::None).after(&event, &mut said).await {
                // Nothing can be written into a namespace that is gone, and the object must still go away.
                Ok(()) if !said.writes.is_empty() && !self.has_namespace(&situation.release.namespace).await => Ok(()),
                Ok(()) => self.heed(situation, &said).await,
                Err(error) => Err(error.into()),
            };
            result.map_err(|setback| self.attempts.fail(attempt, setback))?;
        }
        self.note_release();
        Ok(())
    }

    /// Drops the finalizer. Unless the release is to be kept, for a reason, it has to be gone for sure.
    pub(super) async fn let_go(&mut self, situation: &Situation, keep: Option<&str>) -> Result<(), Stop> {
        let (context, service) = (&self.context, &situation.service);
        if keep.is_none()
            && !History::read(&context.cluster, &situation.release)
                .await
                .is_ok_and(|history| history.current().is_none())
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
