//! The changes of mode auto: install, upgrade, and recovery from an operation that was cut off.

use std::time::Instant;

use anyhow::anyhow;
use futures::FutureExt;
use serde_json::Value;
use shturval_api::condition::INSTALL;
use shturval_api::{Blocker, Reason};
use shturval_artifacts::Repository;
use shturval_engine::hooks::Said;
use shturval_engine::outside::ChartSource;
use shturval_engine::shared::Held;
use shturval_engine::{Change, ChartCrds, Goal, Inputs, Intent, Situation, Stage, Step};
use shturval_helm::post_render::Transform;
use shturval_helm::{Deployment, ErrorKind, Target};
use shturval_policy::release::{State, Verb};
use shturval_sandbox::CallError;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::permit::{CATCH_UP, Order};
use super::{ServiceActor, Stop};

impl ServiceActor {
    pub(super) async fn deploy(
        &mut self,
        situation: &Situation,
        intent: &Intent,
        goal: &Goal,
        attempt: &str,
    ) -> Result<(), Stop> {
        let (context, service) = (self.context.clone(), &situation.service);
        // A repository that was applied together with the service is usually there in a moment.
        if context.is_registering(&service.spec.reponame)
            && self.attempts.awaited_since.get_or_insert_with(Instant::now).elapsed() < CATCH_UP
        {
            return Err(Stop::Again(CATCH_UP));
        }
        let repository = context.repository(&service.spec.reponame)?;
        self.await_order(situation, Order::AfterDependencies)?;
        // A new index may have the missing version, and new credentials may be the right ones.
        let with_index = || format!("{attempt} {}", repository.revision());
        self.attempts.hold(&with_index())?;
        let change = self.prepare(situation, intent, goal, &repository, &with_index()).await;
        let retried = with_index();
        let change = change.map_err(|blocker| self.attempts.fail(&retried, blocker))?;
        change.said.verdict(&situation.selection)?;

        let (chart, version) = (&service.spec.chart, &change.event.version);
        let meanwhile = match goal.step {
            Step::Upgrade(difference) => self.attempts.meanwhile(
                &retried,
                Reason::Upgrading,
                format!("upgrading to {chart} {version}: {difference}"),
            ),
            _ => self.attempts.meanwhile(&retried, Reason::Installing, format!("installing {chart} {version}")),
        };
        if self.status.settled_inputs != intent.inputs {
            self.status.settled_inputs.clear();
        }
        let _permit = self.permit(situation, INSTALL, meanwhile, Order::AfterDependencies).await?;
        let result = self.carry_out(situation, goal, &change, &repository).await;
        self.is_changing = false;
        result.map_err(|blocker| self.attempts.fail(&retried, blocker))?;

        let successes = if self.attempts.successes.0 == attempt { self.attempts.successes.1 + 1 } else { 1 };
        self.attempts =
            super::Attempts { successes: (attempt.into(), successes), has_changed_objects: true, ..Default::default() };
        let (reason, done) = if change.verb == Verb::Install {
            (Reason::Installed, "installed")
        } else {
            (Reason::Upgraded, "upgraded to")
        };
        context.events.emit(&**service, false, reason, &format!("{done} {chart} {version}"));
        Ok(())
    }

    async fn prepare(
        &mut self,
        situation: &Situation,
        intent: &Intent,
        goal: &Goal,
        repository: &Repository,
        attempt: &str,
    ) -> Result<Change, Blocker> {
        let known = self.attempts.archive.as_ref().filter(|(known, ..)| known == attempt);
        let archive = match known {
            Some((_, archive, _)) => archive.clone(),
            None => goal.fetch(repository, &self.context.charts, &situation.service.spec.chart).await?,
        };
        let folder = archive.folder(self.context.charts.scratch()).await.map_err(goal.failure().because())?;
        self.attempts.archive = Some((attempt.into(), archive.clone(), folder));
        Inputs { situation, status: &self.status, intent, history: &self.observed.history }.change(goal, archive).await
    }

    /// Helm, with what has to come before and after it.
    async fn carry_out(
        &mut self,
        situation: &Situation,
        goal: &Goal,
        change: &Change,
        repository: &Repository,
    ) -> Result<(), Blocker> {
        if change.verb == Verb::Install && !goal.extra.never_create_namespace {
            self.create_namespace(&situation.release.namespace).await.map_err(goal.failure().because())?;
        }
        self.heed(situation, &change.said).await?;
        if goal.extra.skip_crds {
            return self.apply(situation, goal, change).await;
        }
        let (context, service) = (self.context.clone(), &*situation.service);
        let deployed = self.observed.history.deployed.clone().filter(|_| change.verb == Verb::Upgrade);
        let sharing = context.sharing(service, &situation.release);
        let crds = ChartCrds { sharing, change, deployed: deployed.as_deref(), repository, cache: &context.charts };
        let applied = crds.apply(Stage::BeforeHelm).await.map_err(goal.failure().because())?;
        applied.skipped.iter().for_each(|skipped| context.events.emit(service, true, Reason::CrdSkipped, skipped));
        self.apply(situation, goal, change).await?;
        if applied.is_partial
            && let Err(error) = crds.apply(Stage::AfterSuccess).await
        {
            context.events.emit(service, true, Reason::CrdSkipped, &format!("{error:#}"));
        }
        Ok(())
    }

    async fn apply(&mut self, situation: &Situation, goal: &Goal, change: &Change) -> Result<(), Blocker> {
        let held = &Mutex::<Held>::default();
        let (this, hooks) = (&*self, situation.hooks(ChartSource::Archive(change.archive.clone())));
        let hooks = &hooks;
        let transform = move |objects: Vec<Value>| {
            async move {
                let mut said = Said::default();
                let objects = hooks.transform_objects(&change.transformers, objects, &mut said).await?;
                said.carry_out(&situation.reads, &situation.release.namespace)
                    .await
                    .map_err(|blocker| anyhow!(blocker.message))?;
                this.tell_of_skipped(situation, &said);
                let sharing = this.context.sharing(&situation.service, &situation.release);
                sharing.take_over(&objects, &mut *held.lock().await).await?;
                Ok(objects)
            }
            .boxed()
        };
        let mut extra = goal.extra.clone();
        extra.skip_crds = true;
        let interrupt = &CancellationToken::new();
        let deployment = Deployment {
            target: Target { release: &situation.release, extra: &extra, values: &change.event.values, interrupt },
            verb: change.verb,
            archive: &change.archive,
            labels: change.labels.clone(),
        };
        let transform: Option<Transform> = if change.transformers.is_empty() { None } else { Some(&transform) };
        let mut guard = self.guard(situation);
        let result = self.until_retried(interrupt, guard.deploy(deployment, transform)).await;
        self.absorb(situation, guard.finish());
        // The shared objects stay locked until the other services know that this release has them.
        let _ = self.observe(&situation.service).await;
        result.map_err(|error| {
            let retry = (ErrorKind::of(&error) == ErrorKind::TooLarge).then_some(crate::backoff::LONGEST);
            Blocker {
                retry,
                ..Blocker::new(
                    if error.is::<CallError>() { Reason::ErrorRenderManifests } else { goal.failure() },
                    error,
                )
            }
        })
    }

    pub(super) async fn recover(
        &mut self,
        situation: &Situation,
        intent: &Intent,
        goal: &Goal,
        attempt: &str,
    ) -> Result<(), Stop> {
        self.attempts.hold(attempt)?;
        // When a hook fails a rollback, Helm leaves it pending. An upgrade is then the only way on.
        let has_failed =
            self.attempts.failures.last(attempt).is_some_and(|last| last.reason == Reason::ErrorRollbackService);
        let step = if has_failed { &Step::MarkFailed } else { &goal.step };
        let message = match *step {
            Step::RollBack(revision) => format!("an operation was cut off; rolling back to revision {revision}"),
            _ => "an operation was cut off with nothing to go back to; it is tried again".into(),
        };
        let meanwhile = self.attempts.meanwhile(attempt, Reason::ReleaseRollback, message);
        let _permit = self.permit(situation, INSTALL, meanwhile, Order::Any).await?;
        let result = if matches!(step, Step::RollBack(_)) {
            let (extra, interrupt) = (&goal.extra.clone().without_waiting(), &CancellationToken::new());
            let target = Target { release: &situation.release, extra, values: &intent.merged.values, interrupt };
            let mut guard = self.guard(situation);
            let result = self.until_retried(interrupt, guard.roll_back(target)).await;
            self.absorb(situation, guard.finish());
            result
        } else {
            let newest = self.observed.history.records.last().map_or(0, |newest| newest.revision);
            shturval_helm::set_state(&self.context.cluster, &situation.release.secret(newest), State::Failed).await
        };
        self.attempts.has_changed_objects = true;
        result.map_err(|error| self.attempts.fail(attempt, Blocker::new(Reason::ErrorRollbackService, error)))
    }
}
