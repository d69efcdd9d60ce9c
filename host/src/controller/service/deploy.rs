//! The changes of mode auto: install, upgrade, and recovery from an operation that was cut off.

use std::time::Instant;

use anyhow::{Result, anyhow};
use futures::FutureExt;
use serde_json::Value;
use tokio::sync::Mutex;

use super::permit::CATCH_UP;
use super::{ServiceActor, Stop};
use crate::api::condition::INSTALL;
use crate::api::{Reason, Setback};
use crate::helm::{self, Deployment, Target, Verb};
use crate::json::map_at;
use crate::release::hooks::Said;
use crate::release::shared::{Held, Sharing};
use crate::release::{self, Change, Goal, Inputs, Intent, Situation, Step};
use crate::repo::Repository;
use crate::wasm::{CallError, ChartSource};

impl ServiceActor {
    pub(super) async fn deploy(
        &mut self,
        situation: &Situation,
        intent: &Intent,
        goal: &Goal,
        attempt: &str,
    ) -> Result<(), Stop> {
        let (context, service) = (self.context.clone(), &situation.service);
        if goal.step == Step::FinishUninstall {
            release::refuse_self_removal(service)?;
        }
        // A repository that was applied together with the service is usually there in a moment.
        if context.is_registering(&service.spec.reponame)
            && self.attempts.awaited_since.get_or_insert_with(Instant::now).elapsed() < CATCH_UP
        {
            return Err(Stop::Again(CATCH_UP));
        }
        let repository = context.repository(&service.spec.reponame)?;
        if !service.spec.dependency.is_empty() || !service.spec.dependencyclass.is_empty() {
            context
                .board
                .wait_unless(&self.name, &self.wake, || context.with_fleet(|fleet| fleet.may_install(service)))?;
        }
        // A new index may have the missing version, and new credentials may be the right ones.
        let with_index = || format!("{attempt} {}", repository.revision());
        self.attempts.hold(&with_index())?;
        let change = self.prepare(situation, intent, goal, &repository, &with_index()).await;
        let retried = with_index();
        let change = change.map_err(|setback| self.attempts.fail(&retried, setback))?;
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
        let _permit = self.permit(situation, INSTALL, meanwhile).await?;
        let held = Mutex::default();
        let result = self.apply(situation, goal, &change, &held).await;
        // The shared objects stay locked until the other services know that this release has them.
        let _ = self.observe(service).await;
        drop(held);
        result.map_err(|setback| self.attempts.fail(&retried, setback))?;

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
    ) -> Result<Change, Setback> {
        let known = self.attempts.archive.as_ref().filter(|(known, ..)| known == attempt);
        let archive = match known {
            Some((_, archive, _)) => archive.clone(),
            None => goal.fetch(repository, &self.context.charts, &situation.service.spec.chart).await?,
        };
        let folder = archive.folder(self.context.charts.scratch()).await.map_err(goal.failure().because())?;
        self.attempts.archive = Some((attempt.into(), archive.clone(), folder));
        Inputs { situation, status: &self.status, intent, history: &self.observed.history }.change(goal, archive).await
    }

    pub(super) fn sharing<'a>(&'a self, situation: &'a Situation) -> Sharing<'a> {
        let context = &self.context;
        Sharing {
            cluster: &context.cluster,
            claims: &context.claims,
            release: &situation.release,
            default_hooks: &context.defaults.hooks,
            service: &situation.service,
        }
    }

    async fn apply(
        &mut self,
        situation: &Situation,
        goal: &Goal,
        change: &Change,
        held: &Mutex<Held>,
    ) -> Result<(), Setback> {
        if change.verb == Verb::Install && !goal.extra.never_create_namespace {
            self.create_namespace(&situation.release.namespace).await.map_err(goal.failure().because())?;
        }
        self.heed(situation, &change.said).await?;
        self.make_way(situation, goal, change).await.map_err(goal.failure().because())?;

        let (this, hooks) = (&*self, situation.hooks(ChartSource::Archive(change.archive.clone())));
        let hooks = &hooks;
        let transform = move |objects: Vec<Value>| {
            async move {
                let mut said = Said::default();
                let objects = hooks.transform_objects(&change.transformers, objects, &mut said).await?;
                said.carry_out(&situation.reads, &situation.release.namespace)
                    .await
                    .map_err(|setback| anyhow!(setback.message))?;
                this.tell_of_skipped(situation, &said);
                this.sharing(situation).take_over(&objects, &mut *held.lock().await).await?;
                Ok(objects)
            }
            .boxed()
        };
        let mut extra = goal.extra.clone();
        extra.skip_crds = true;
        let deployment = Deployment {
            target: Target { release: &situation.release, extra: &extra, values: &change.event.values },
            verb: change.verb,
            archive: &change.archive.path,
            labels: change.labels.clone(),
            transform: if change.transformers.is_empty() { None } else { Some(&transform) },
        };
        let result = self.context.helm.deploy(deployment).await;
        result.map_err(|error| {
            Setback::new(if error.is::<CallError>() { Reason::ErrorRenderManifests } else { goal.failure() }, error)
        })
    }

    async fn make_way(&self, situation: &Situation, goal: &Goal, change: &Change) -> Result<()> {
        let (cluster, history) = (&self.context.cluster, &self.observed.history);
        // Only now that the install is sure to follow: until then, what is left of the release may still be serving.
        if goal.step == Step::FinishUninstall {
            self.uninstall(
                situation,
                Target { release: &situation.release, extra: &goal.extra, values: &change.event.values },
            )
            .await?;
        }
        if !goal.extra.skip_crds {
            for skipped in
                release::apply_crds(cluster, &change.archive, &change.event.values, &situation.release).await?
            {
                self.context.events.emit(&*situation.service, true, Reason::CrdSkipped, &skipped);
            }
        }
        if change.verb == Verb::Upgrade {
            return self.protect_shared_objects(situation).await;
        }
        // `helm install` has no limit on history, and each failed attempt adds to it.
        let excess = (history.records.len() + 1).saturating_sub(self.context.settings.max_history as usize);
        for record in history.records.iter().rev().skip(1).rev().take(excess) {
            cluster.delete(&situation.release.secret(record.revision)).await?;
        }
        Ok(())
    }

    async fn protect_shared_objects(&self, situation: &Situation) -> Result<()> {
        for revision in self.observed.history.live_revisions() {
            self.sharing(situation).protect_from_upgrade(revision).await?;
        }
        Ok(())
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
        let _permit =
            self.permit(situation, INSTALL, self.attempts.meanwhile(attempt, Reason::ReleaseRollback, message)).await?;
        let (extra, newest) =
            (goal.extra.clone().without_waiting(), self.observed.history.records.last().map_or(0, |it| it.revision));
        let (context, target) =
            (&self.context, Target { release: &situation.release, extra: &extra, values: &intent.merged.values });
        let result = match *step {
            Step::RollBack(revision) => match self.protect_shared_objects(situation).await {
                Ok(()) => context.helm.roll_back(target, revision).await,
                failure => failure,
            },
            _ => {
                let fail =
                    |stored: &mut Value| drop(map_at(stored, &["info"]).insert("status".into(), "failed".into()));
                helm::rewrite(&context.cluster, &situation.release.secret(newest), fail).await
            }
        };
        self.attempts.has_changed_objects = true;
        result.map_err(|error| self.attempts.fail(attempt, Setback::new(Reason::ErrorRollbackService, error)))
    }
}
