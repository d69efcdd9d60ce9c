//! Rollouts, around the way to an installed release: which changes are verified, and what comes of the verdict.

use std::time::Duration;

use shturval_api::condition::MAX_MESSAGE;
use shturval_api::{Blocker, ExtraArgs, Reason, RolloutPhase, RolloutSettings, RolloutStatus, names};
use shturval_util::text;

use super::facts::Facts;
use super::{after_hooks, install, rejection};
use crate::action::{Action, Change, Comparison, Deploy, Keep, RECHECK, Rollout};
use crate::desired::Desired;
use crate::history::History;
use crate::marks::{self, Cause, Stage};
use crate::reading::Reading;
use crate::release::{Labels, Record, State, Verb};
use crate::verification::{Judgement, TICK};

/// How often `atomic` may undo the same inputs.
const MAX_ATOMIC_ATTEMPTS: u32 = 3;

/// What the rules of one decision share.
struct Rules<'a> {
    facts: &'a Facts<'a>,
    history: &'a History,
    desired: &'a Desired,
    extra: ExtraArgs,
    /// None if upgrades are not verified.
    settings: Result<Option<RolloutSettings>, String>,
    rollout: &'a mut Rollout,
}

/// The next action towards a release that matches its spec, or its last good revision. It fills in `rollout`.
pub(super) fn next_action(facts: &Facts, desired: &Desired, rollout: &mut Rollout) -> Result<Action, Blocker> {
    let (snapshot, history) = (facts.snapshot, &facts.snapshot.history);
    let settings = snapshot.rollout_settings();
    if history.current().is_none() {
        // An install would make the revisions of an uninstalled release a part of the new one.
        *rollout = forget(history);
    } else if settings == Ok(None) {
        rollout.marks = removal(history, names::ROLLOUT_LABEL, |record| record.marks.stage.is_some());
    } else {
        rollout.status = history.own_records().last().and_then(status_of);
    }
    let (extra, _) = install::parse_spec(snapshot)?;
    let mut rules = Rules { facts, history, desired, extra, settings, rollout };

    let request = rejection::requested(snapshot);
    let mut action = match (&request, rejection::in_force(facts, desired)) {
        (Ok(Some(target)), _) => rules.reject(*target, Cause::Request, ""),
        (_, Some(rejected)) => rejection::next_action(facts, rejected, rules.extra.clone(), rules.rollout),
        (_, None) => match install::next_action(facts, desired)? {
            Action::Change(Change::Deploy(_)) if rejection::is_only_remembered(facts, desired) => {
                rejection::hold(snapshot, rules.rollout)
            }
            Action::Change(Change::Deploy(deploy)) => rules.before_deploy(deploy)?,
            Action::Keep(keep) => rules.while_kept(keep),
            other => other,
        },
    };
    if let Action::Keep(keep) = &mut action {
        rules.accept_if_healthy(Some(keep));
        let is_unwell = !matches!(facts.reading, None | Some(Reading::Healthy | Reading::Pending));
        rules.rollout.replaces_pods = is_unwell && snapshot.awaits_verdict() && snapshot.service.suspension().is_none();
        keep.warnings.extend(request.err().map(|refusal| Blocker::new(Reason::RollbackRefused, refusal)));
        keep.warnings.extend(rules.settings.err().map(|error| Blocker::new(Reason::ErrConvertParams, error)));
    }
    Ok(after_hooks::put_first(facts, desired, action))
}

/// Takes every mark off a release. If it is left to somebody else, a rollback would undo their work.
pub(super) fn forget(history: &History) -> Rollout {
    let mut marks = removal(history, names::ROLLOUT_LABEL, |record| record.marks.stage.is_some());
    marks.extend(removal(history, names::REJECTED_LABEL, |record| record.marks.rejection.is_some()));
    Rollout { marks, ..Rollout::default() }
}

fn removal(history: &History, label: &str, has_it: impl Fn(&Record) -> bool) -> Vec<(u32, Labels)> {
    let labelled = history.records.iter().filter(|record| has_it(record));
    labelled.map(|record| (record.revision, Labels::from([(label.into(), None)]))).collect()
}

fn status_of(Record { revision, marks, .. }: &Record) -> Option<RolloutStatus> {
    let (phase, message) = match marks.stage.as_ref()? {
        Stage::Verifying { .. } => {
            (RolloutPhase::Verifying, format!("revision {revision} is not verified yet, and its clock is stopped"))
        }
        Stage::Verified { .. } => (RolloutPhase::Verified, format!("revision {revision} is verified")),
    };
    Some(RolloutStatus { phase, revision: *revision, message })
}

impl Rules<'_> {
    fn reject(&mut self, target: u32, cause: Cause, details: &str) -> Action {
        let rejected = rejection::reject(self.facts.snapshot, self.desired, target, (cause, details), self.rollout);
        rejection::next_action(self.facts, rejected, self.extra.clone(), self.rollout)
    }

    fn mark(&mut self, revision: u32, stage: Stage) {
        self.rollout.marks.push((revision, Labels::from([stage.label(revision)])));
    }

    /// The newest revision, if it is deployed and nobody has set out to verify it.
    fn unmarked(&self) -> Option<u32> {
        let newest = self.history.records.last().filter(|_| matches!(self.settings, Ok(Some(_))))?;
        (newest.state == State::Deployed && newest.marks.stage.is_none()).then_some(newest.revision)
    }

    /// The mark for a release that has proved itself. It tells a later return to it, if it is what is desired now.
    fn verified(&self, keep: Option<&Keep>) -> Stage {
        let desired = keep.filter(|keep| keep.comparison == Comparison::Same);
        Stage::Verified {
            inputs: desired.map_or(marks::NONE.into(), |it| self.desired.outcome_at(&it.release.version)),
        }
    }

    /// A revision that was no rollout counts as verified once it is healthy, and its hooks are through.
    fn accept_if_healthy(&mut self, keep: Option<&Keep>) {
        if !matches!(self.settings, Ok(Some(_))) || after_hooks::are_owed(self.facts) {
            return;
        }
        let (verified, is_desired) = (self.verified(keep), keep.is_some_and(|it| it.comparison == Comparison::Same));
        let is_outdated =
            |newest: &&Record| newest.marks.is_verified() && newest.marks.stage.as_ref() != Some(&verified);
        let outdated = self.history.records.last().filter(|_| is_desired);
        let healthy = self.unmarked().filter(|_| self.facts.reading == Some(&Reading::Healthy));
        if let Some(revision) = healthy.or(outdated.filter(is_outdated).map(|newest| newest.revision)) {
            self.mark(revision, verified);
        }
    }

    /// Fails if there is no telling whether the change is to be verified.
    fn before_deploy(&mut self, mut deploy: Deploy) -> Result<Action, Blocker> {
        let settings = self.settings.clone().map_err(Reason::ErrConvertParams.because())?;
        let base = self.history.last_verified().filter(|_| settings.is_some() && deploy.verb() == Verb::Upgrade);
        // The option may have come with this very change.
        if base.is_none() && self.unmarked().is_some() {
            if self.facts.reading == Some(&Reading::Pending) {
                return Ok(Action::Postpone(RECHECK));
            }
            self.accept_if_healthy(None);
        }
        // Back to what has been verified is where a failure would lead anyway.
        let verified = Some(Stage::Verified { inputs: self.desired.outcome_at(deploy.versions.text()) });
        let is_return =
            base.is_some_and(|base| base.marks.stage == verified) && !install::is_forced(self.facts.snapshot);
        let base = base.filter(|_| !is_return);
        deploy.stamp.is_rollout =
            settings.is_some_and(|settings| !is_return && (deploy.verb() == Verb::Upgrade || settings.runs_tests));

        let has_failed =
            self.history.records.last().is_some_and(|it| it.state == State::Failed && it.marks.is_verifying());
        match (self.facts.attempts.broken(self.desired, deploy.verb()), base) {
            (Some(broken), Some(base)) if has_failed => {
                return Ok(self.reject(base.revision, Cause::Helm, broken.message.as_deref().unwrap_or_default()));
            }
            (_, Some(_)) => deploy.extra = deploy.extra.without_rollback(),
            (Some(broken), None) if deploy.extra.rollback_on_failure && broken.count >= MAX_ATOMIC_ATTEMPTS => {
                return Ok(self.give_up(broken.message.as_deref()));
            }
            (_, None) => {}
        }
        Ok(Action::Change(Change::Deploy(deploy)))
    }

    /// An install leaves no revision to note it on. After a restart, only the status still has its `failure`.
    fn give_up(&mut self, failure: Option<&str>) -> Action {
        if let Some(worked) = self.history.current().and(self.history.deployed.as_ref()) {
            return self.reject(worked.revision, Cause::Atomic, failure.unwrap_or_default());
        }
        let cause = Cause::Atomic.describe();
        let verdict = match failure {
            Some(failure) => format!("{cause}: {failure}"),
            None => self.facts.memory.verdict(cause).unwrap_or(cause).into(),
        };
        let message = format!("it is not installed until the service is changed or retried, because {verdict}");
        Action::Blocked(Blocker::new(Reason::RetriesExhausted, message))
    }

    fn while_kept(&mut self, keep: Keep) -> Action {
        // Inputs that are only half there must not end a rejection for good.
        if keep.comparison == Comparison::Same && self.facts.timing.caution.is_none() {
            let ended = removal(self.history, names::REJECTED_LABEL, |record| record.marks.rejection.is_some());
            self.rollout.marks.extend(ended);
        }
        let stage = self.history.records.last().and_then(|newest| newest.marks.stage.as_ref());
        match (stage, self.settings.clone()) {
            (Some(Stage::Verifying { spent }), Ok(Some(settings))) => self.verify(keep, *spent, &settings),
            (Some(Stage::Verifying { .. }), Err(error)) => self.hold(keep, &Reading::Unknown(error), None, TICK),
            _ => Action::Keep(keep),
        }
    }

    /// `stored` is how much of the time-out the revision's mark says is spent.
    fn verify(&mut self, keep: Keep, stored: Duration, settings: &RolloutSettings) -> Action {
        let (Facts { snapshot, verification, .. }, revision) = (self.facts, keep.release.revision);
        let reading = match &keep.comparison {
            _ if snapshot.service.suspension().is_some() => Reading::Unknown("the service is suspended".into()),
            Comparison::Unverified(fault) => Reading::Unknown(fault.clone()),
            _ => self.facts.reading.cloned().unwrap_or_default(),
        };
        match verification.judge(&reading, settings) {
            Judgement::Wait(left) => {
                let spent = verification.spent(settings.timeout);
                if spent > stored {
                    self.mark(revision, Stage::Verifying { spent });
                }
                self.hold(keep, &reading, Some(settings), left)
            }
            Judgement::RunTests => Action::Change(Change::Test(keep.release, self.extra.clone())),
            Judgement::Pass if after_hooks::are_owed(self.facts) => self.hold(keep, &reading, Some(settings), TICK),
            Judgement::Pass => {
                self.mark(revision, self.verified(Some(&keep)));
                Action::Keep(keep)
            }
            Judgement::Fail(cause, details) => match self.history.last_verified() {
                Some(base) => self.reject(base.revision, cause, &details),
                None => {
                    let cause = cause.describe();
                    let message =
                        format!("revision {revision} has no verified one to go back to, and {cause}: {details}");
                    self.wait(keep, Blocker::new(Reason::RolloutFailed, message).retry_in(TICK), reading)
                }
            },
        }
    }

    /// Says what the verification waits for.
    fn hold(&mut self, keep: Keep, reading: &Reading, settings: Option<&RolloutSettings>, left: Duration) -> Action {
        let awaited = match (reading, settings) {
            (Reading::Unknown(why) | Reading::Excused(why), _) => format!("the clock is stopped, because {why}"),
            (Reading::Healthy, Some(it)) => format!("it is healthy, and has to stay so for {:?}", it.soak),
            (Reading::Unhealthy(why) | Reading::Degraded(why), Some(it)) => {
                format!("it has {:?} to become healthy: {why}", it.timeout)
            }
            _ => "its health is being judged".into(),
        };
        let message = format!("verifying revision {}: {awaited}", keep.release.revision);
        self.wait(keep, Blocker::new(Reason::RolloutVerifying, message).retry_in(left), reading.clone())
    }

    fn wait(&mut self, keep: Keep, hold: Blocker, reading: Reading) -> Action {
        let (revision, message) = (keep.release.revision, text::one_line(&hold.message, MAX_MESSAGE));
        self.rollout.status = Some(RolloutStatus { phase: RolloutPhase::Verifying, revision, message });
        self.rollout.reading = Some(reading);
        Action::Keep(Keep { hold: Some(hold), ..keep })
    }
}
