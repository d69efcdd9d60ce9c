//! Mode auto: take the next step towards the wanted release, and look after the one that is there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use shturval_api::condition::{HEALTHY, INSTALL, SYNC};
use shturval_api::{Blocker, DriftPolicy, HookEvent, Mode, Operation, Reason, names};
use shturval_artifacts::{Archive, ChartFolder};
use shturval_engine::hooks::Said;
use shturval_engine::{Goal, Inputs, Intent, Situation, Step, Timing, health};
use shturval_policy::release::{Release, State};
use shturval_util::digest;

use super::{ServiceActor, Stop};
use crate::backoff::Backoff;

/// One more than it takes: a transform sees the archive first, and the stored chart afterwards.
const MAX_UPGRADES_IN_A_ROW: u32 = 3;

/// After a change, the next pass observes what has come of it.
pub const AT_ONCE: Stop = Stop::Again(Duration::ZERO);

/// What is remembered between the attempts at one change.
#[derive(Default)]
pub struct Attempts {
    pub failures: Backoff<Blocker>,
    /// What an attempt was last found waiting for, after its turn had come.
    pub waiting: Option<(String, Blocker)>,
    /// Kept while the change waits for its turn, so that it is not fetched and unpacked on every pass.
    pub archive: Option<(String, Arc<Archive>, Arc<ChartFolder>)>,
    /// The attempt that last succeeded, and how often it has without settling the release.
    pub successes: (String, u32),
    /// When the service first found its repository not yet tried.
    pub awaited_since: Option<Instant>,
    /// Set when the watches may not have caught up with Helm.
    pub has_changed_objects: bool,
}

impl Attempts {
    pub fn hold(&self, attempt: &str) -> Result<(), Blocker> {
        self.failures.holding(attempt).map_or(Ok(()), |(blocker, left)| Err(blocker.clone().retry_in(left)))
    }

    /// Gives a failure its delay. Waiting for something is no failure.
    pub fn fail(&mut self, attempt: &str, blocker: Blocker) -> Stop {
        if blocker.reason.is_progress() {
            self.waiting = Some((attempt.into(), blocker.clone()));
            return blocker.into();
        }
        (self.archive, self.waiting) = (None, None);
        let at_least = blocker.retry.unwrap_or_default();
        let delay = self.failures.fail(attempt, blocker.clone(), at_least);
        blocker.retry_in(delay).into()
    }

    /// A retry goes on showing what held it up, instead of flickering.
    pub fn meanwhile(&self, attempt: &str, reason: Reason, message: String) -> Blocker {
        let waiting = self.waiting.as_ref().filter(|(known, _)| known == attempt).map(|(_, blocker)| blocker);
        waiting.or(self.failures.last(attempt)).cloned().unwrap_or(Blocker::new(reason, message))
    }
}

impl ServiceActor {
    pub(super) async fn converge(
        &mut self,
        situation: &Situation,
        intent: &Intent,
        seen: anyhow::Result<()>,
        missing: Option<Blocker>,
    ) -> Result<(), Stop> {
        if let Err(error) = seen {
            let blocker = Blocker::new(Reason::ErrCheckSscStatus, error.context("cannot read the release"));
            self.note(situation, INSTALL, Err(blocker.retry_in(health::RETRY)));
            return Ok(());
        }
        let (outcome, doubt) = match self.step(situation, intent, missing).await {
            Ok((message, doubt)) => (Ok(message), doubt),
            Err(Stop::Blocked(blocker)) => (Err(blocker), None),
            Err(stop) => return Err(stop),
        };
        self.note(
            situation,
            INSTALL,
            outcome.as_deref().map(|message| (Reason::Installed, message)).map_err(Clone::clone),
        );
        self.note_release();
        self.look_after(situation, doubt).await
    }

    /// Drift, health and the namespace's label. `doubt` is about the values, if the objects are in sync.
    pub(super) async fn look_after(&mut self, situation: &Situation, doubt: Option<Blocker>) -> Result<(), Stop> {
        let Some(deployed) =
            self.observed.history.deployed.clone().filter(|_| self.observed.history.current().is_some())
        else {
            self.watched = None;
            self.status.conditions.remove(&[SYNC, HEALTHY]);
            self.status.unhealthy_objects.clear();
            return Ok(());
        };
        let mut watched = self.watch(&deployed).await;
        let synced = self.sync(situation, &mut watched).await.and_then(|found| doubt.map_or(Ok(found), Err));
        self.note(situation, SYNC, synced);
        self.assess(situation, &mut watched).await;
        self.watched = Some(watched);
        self.label_namespace(situation).await;
        Ok(())
    }

    /// Succeeds if the release is as wanted, with a message and perhaps a doubt. `missing` holds a change back.
    async fn step(
        &mut self,
        situation: &Situation,
        intent: &Intent,
        missing: Option<Blocker>,
    ) -> Result<(String, Option<Blocker>), Stop> {
        let timing = Timing { now: Timestamp::now(), pending_timeout: self.context.settings.pending_timeout };
        let inputs = Inputs { situation, status: &self.status, intent, history: &self.observed.history };
        let goal = inputs
            .goal(timing)
            .await
            .map_err(|it| if it.reason == Reason::PluginFailed { it.retry_in(health::RETRY) } else { it })?;
        let attempt = digest::fingerprint(&json!([situation.sources, intent.inputs, situation.selection.id]));
        let newest = self.observed.history.newest.clone();
        // Before the next change, which would overwrite the label.
        if let Some(release) =
            newest.as_ref().filter(|newest| newest.state == State::Deployed && goal.unverified.is_none())
        {
            self.follow_up(situation, release, &attempt).await?;
        }
        let is_looping = self.attempts.successes.0 == attempt && self.attempts.successes.1 >= MAX_UPGRADES_IN_A_ROW;
        match (&goal.step, newest) {
            (Step::Settled, Some(release)) => {
                self.clean_up(situation, &release).await;
                if goal.unverified.is_none() && goal.tolerated.is_none() {
                    self.record_inputs(situation, Mode::Auto).await;
                }
                Ok(self.settle(situation, intent, &goal, &release, missing))
            }
            (Step::Upgrade(difference), Some(release)) if is_looping && release.state == State::Deployed => {
                let message = format!(
                    "{difference} after every upgrade, so upgrades are stopped; a values transform must be deterministic"
                );
                Ok((installed(&release), Some(Blocker::new(Reason::ErrorCheckValuesDrift, message))))
            }
            (Step::Wait(left), Some(release)) => {
                let message =
                    format!("revision {} is {}; it is recovered if it stays so", release.revision, release.state);
                Err(Blocker::new(Reason::ReleasePending, message).retry_in(*left).into())
            }
            (Step::RollBack(_) | Step::MarkFailed, _) => {
                self.recover(situation, intent, &goal, &attempt).await.and(Err(AT_ONCE))
            }
            _ => match missing {
                Some(blocker) => Err(blocker.into()),
                None => self.deploy(situation, intent, &goal, &attempt).await.and(Err(AT_ONCE)),
            },
        }
    }

    fn settle(
        &mut self,
        situation: &Situation,
        intent: &Intent,
        goal: &Goal,
        release: &Release,
        missing: Option<Blocker>,
    ) -> (String, Option<Blocker>) {
        self.attempts = Attempts { has_changed_objects: self.attempts.has_changed_objects, ..Attempts::default() };
        self.status.current_mode = Some(Mode::Auto);
        // `missing` holds nothing back yet, but a later edit would lift it unseen.
        let ignored = goal.extra.warning().map(|warning| Blocker::new(Reason::ExtraArgIgnored, warning));
        let warnings: Vec<_> = ignored.into_iter().chain(missing).collect();
        for Blocker { reason, message, .. } in &warnings {
            if !self.status.conditions.get(INSTALL).is_some_and(|old| old.message.contains(message)) {
                self.context.events.emit(&*situation.service, true, *reason, message);
            }
        }
        let warnings = warnings.into_iter().map(|warning| warning.message);
        let unverified = goal.unverified.as_ref().map(|why| format!("it is left as it is while {why}"));
        let message = [installed(release)].into_iter().chain(warnings).chain(unverified).collect::<Vec<_>>().join("; ");
        if goal.unverified.is_some() {
            self.retry_in(Some(health::RETRY));
            return (message, None);
        }
        if let Some(difference) = goal.tolerated {
            let doubt = Blocker::new(Reason::DriftDetected, format!("the release was changed by hand: {difference}"));
            return (message, Some(doubt).filter(|_| situation.service.drift_policy() != Ok(DriftPolicy::Ignore)));
        }
        self.status.settled_inputs = intent.inputs.clone();
        self.note_version(release);
        (message, None)
    }

    /// The label on the release is what makes `after` run at least once, whenever the operator dies.
    async fn follow_up(&mut self, situation: &Situation, release: &Release, attempt: &str) -> Result<(), Stop> {
        let Some((operation, key)) =
            release.labels.get(names::AFTER_HOOKS_LABEL).and_then(|label| label.split_once('.'))
        else {
            return Ok(());
        };
        let operation = if operation == "install" { Operation::Install } else { Operation::Upgrade };
        let event =
            HookEvent { operation, key: key.into(), version: release.version.clone(), values: release.values.clone() };
        self.attempts.hold(attempt)?;
        let mut said = Said::default();
        let result = match situation.hooks(situation.stored_chart(release)).after(&event, &mut said).await {
            Ok(()) => self.heed(situation, &said).await,
            Err(error) => Err(error.into()),
        };
        result.map_err(|blocker| self.attempts.fail(attempt, blocker))?;
        let (secret, done) = (situation.release.secret(release.revision), [(names::AFTER_HOOKS_LABEL.into(), None)]);
        self.observed.is_outdated = true;
        shturval_helm::set_labels(&self.context.cluster, &secret, &done.into()).await.map_err(Stop::Api)?;
        Err(AT_ONCE)
    }

    /// Carries out the hooks' writes.
    pub(super) async fn heed(&self, situation: &Situation, said: &Said) -> Result<(), Blocker> {
        if let Some(address) = said.carry_out(&situation.reads, &situation.release.namespace).await? {
            return Err(Blocker::new(
                Reason::HookWaiting,
                format!("waiting until {address}, which a hook has deleted, is gone"),
            ));
        }
        self.tell_of_skipped(situation, said);
        Ok(())
    }

    pub(super) fn tell_of_skipped(&self, situation: &Situation, said: &Said) {
        for error in &said.skipped {
            self.context.events.emit(&*situation.service, true, Reason::PluginSkipped, &error.to_string());
        }
    }

    /// A version that was put there by hand is not reported as current, since that is the one to go back to.
    /// For the same reason, the version outlasts a release that was removed by hand.
    pub(super) fn note_release(&mut self) {
        let history = &self.observed.history;
        self.status.revision = history.current().and(history.newest.as_ref()).map(|newest| newest.revision.into());
        let deployed = history.current().and(history.deployed.clone());
        if let Some(deployed) = deployed.filter(|_| self.status.settled_inputs.is_empty()) {
            self.note_version(&deployed);
        }
    }

    pub(super) fn note_version(&mut self, release: &Release) {
        (self.status.current_chart, self.status.current_version) = (release.chart.clone(), release.version.clone());
    }

    pub(super) fn forget_version(&mut self) {
        (self.status.current_chart, self.status.current_version) = Default::default();
    }
}

fn installed(release: &Release) -> String {
    format!("{} {} is installed as revision {}", release.chart, release.version, release.revision)
}
