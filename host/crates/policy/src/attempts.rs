//! What this process has tried for one service, and how it went. A restart forgets it, which costs at most a retry.
//! Only the count of `atomic`'s failures is kept, in a label of the service.

use std::time::{Duration, Instant};

use serde_json::json;
use shturval_api::{Blocker, Reason, Service};

use crate::action::{Action, Change, Comparison, Decision, FollowUp, Outcome};
use crate::backoff::Backoff;
use crate::desired::Desired;
use crate::failures::Failures;
use crate::marks;
use crate::release::Verb;

/// One more than it takes: a transform sees the archive first, and the stored chart afterwards.
const MAX_UPGRADES_IN_A_ROW: u32 = 3;

/// What makes one try at a change the same as another.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    edit_id: String,
    inputs: String,
    /// A hash of the annotation `force`.
    force: Option<String>,
    approval: Option<String>,
    repository: Option<String>,
}

impl Attempt {
    /// `repository` is the revision of the one that the chart comes from: a new index may have a version that was
    /// missing, and new credentials may be the right ones.
    pub fn new(desired: &Desired, repository: Option<String>) -> Self {
        let force = desired.force.as_ref().map(|force| marks::hash(&json!(force)));
        let (edit_id, approval) = (desired.edit_id.clone(), desired.approval.clone());
        Self { edit_id, inputs: desired.attempted_inputs(), force, approval, repository }
    }

    /// A failed install says nothing about an upgrade, so the two are counted apart.
    fn inputs_of(&self, verb: Verb) -> String {
        marks::hash(&json!([self.inputs, verb == Verb::Upgrade]))
    }

    /// Whether it tries again what has failed. A new `force` makes a difference, and its removal does not.
    fn repeats(&self, failures: &Failures, verb: Verb) -> bool {
        failures.inputs == self.inputs_of(verb) && self.force.as_ref().is_none_or(|force| *force == failures.force)
    }
}

/// The back-offs of one service, and the results that its next decision depends on.
#[derive(Default)]
pub struct Attempts {
    /// Of merges, by what was merged.
    pub merges: Backoff<String>,
    /// Of the clean-up after a change, by revision.
    pub clean_ups: Backoff<u32>,
    /// Of the dry run that shows what transforms do, by revision.
    pub trials: Backoff<u32>,
    changes: Changes,
    /// The last value of the annotation `retry` that has acted.
    retry_token: Option<String>,
}

#[derive(Default)]
struct Changes {
    failures: Backoff<Attempt>,
    /// What an attempt was found waiting for, after its turn had come.
    waiting: Option<(Attempt, Blocker)>,
    /// An edit, and how often it has been deployed without settling the release.
    deployed: (String, u32),
    /// The deployments of the same inputs that have failed after making a revision.
    broken: Option<Failures>,
    /// The key of a change whose `after` hooks wait or refuse, and which of the two.
    after_hooks: Option<(String, Reason)>,
    /// The key of an uninstall whose `after` hooks have run.
    finished_uninstall: Option<String>,
}

impl Attempts {
    /// The annotation `retry` that the service has now has acted already.
    pub fn new(service: &Service) -> Self {
        let changes = Changes { broken: Failures::load(service), ..Changes::default() };
        Self { changes, retry_token: service.retry_token().map(String::from), ..Self::default() }
    }

    /// The label that carries the count of `atomic`'s failures over a restart.
    pub fn failures_label(&self, service: &Service) -> Option<String> {
        self.changes.broken.as_ref()?.label(service)
    }

    /// Whether the annotation `retry` has a value that has not acted yet.
    pub fn is_retry_asked(&self, service: &Service) -> bool {
        service.retry_token().is_some_and(|token| Some(token) != self.retry_token.as_deref())
    }

    /// The last failure of this attempt, for as long as it has to wait.
    pub fn hold(&self, attempt: &Attempt, now: Instant) -> Option<Blocker> {
        self.changes.failures.hold(attempt, now)
    }

    /// What to report while an attempt is queued and runs. A retry goes on showing what held it up, instead of
    /// flickering.
    pub fn meanwhile(&self, attempt: &Attempt, progress: Blocker) -> Blocker {
        let waiting = self.changes.waiting.as_ref().filter(|(known, _)| known == attempt).map(|(_, blocker)| blocker);
        waiting.or(self.changes.failures.last(attempt)).cloned().unwrap_or(progress)
    }

    /// Takes in what has come of a change. A failure comes back with its delay, which grows unless it has asked for none.
    pub fn note_outcome(&mut self, attempt: Attempt, change: &Change, outcome: Outcome, now: Instant) -> Outcome {
        let changes = &mut self.changes;
        if let Some((verb, extra)) = change.deployment() {
            changes.broken.take_if(|failures| !attempt.repeats(failures, verb));
            if let Outcome::Broken(blocker) = &outcome {
                let failures = changes.broken.get_or_insert_with(|| Failures {
                    inputs: attempt.inputs_of(verb),
                    force: attempt.force.clone().unwrap_or_else(|| marks::NONE.into()),
                    ..Failures::default()
                });
                failures.count = failures.count.saturating_add(1);
                failures.is_undone = extra.rollback_on_failure;
                failures.message = Some(blocker.message.clone());
            }
        }
        match (&outcome, change) {
            (Outcome::Broken(blocker), _) => {
                return self.note_outcome(attempt, change, Outcome::Failed(blocker.clone()), now);
            }
            (Outcome::Failed(blocker), _) => {
                changes.waiting = None;
                if blocker.retry == Some(Duration::ZERO) {
                    changes.failures.clear();
                }
                // A plugin that fails stops a rollout's clock.
                changes.after_hooks.take_if(|_| matches!(change, Change::FollowUp(_)));
                return Outcome::Failed(changes.failures.fail(attempt, blocker.clone(), now));
            }
            (Outcome::Waiting(blocker), Change::FollowUp(FollowUp::AfterDeploy(_, event))) => {
                let answer = Some((event.key.clone(), blocker.reason));
                // The next decision depends on it.
                if std::mem::replace(&mut changes.after_hooks, answer.clone()) != answer {
                    return Outcome::Waiting(blocker.clone().retry_in(Duration::ZERO));
                }
            }
            (Outcome::Waiting(blocker), _) => changes.waiting = Some((attempt, blocker.clone())),
            (Outcome::Changed, Change::Deploy(_)) => {
                let before = if changes.deployed.0 == attempt.edit_id { changes.deployed.1 } else { 0 };
                *changes = Changes { deployed: (attempt.edit_id, before + 1), ..Changes::default() };
            }
            (Outcome::Changed, Change::FollowUp(FollowUp::FinishUninstall { event, .. })) => {
                *changes = Changes { finished_uninstall: Some(event.key.clone()), ..Changes::default() };
            }
            (Outcome::Changed, Change::Uninstall(_) | Change::FollowUp(FollowUp::Purge(_))) => {
                *changes = Changes::default();
            }
            _ => {}
        }
        outcome
    }

    /// A release that has settled owes nothing to the attempts before. Modes `manual` and `absent` end the count of
    /// failures too.
    pub fn note_decision(&mut self, decision: &Decision) {
        match &decision.action {
            // Tests that cannot be run have a back-off too.
            Action::Keep(keep)
                if !matches!(keep.comparison, Comparison::Unstable(_)) && decision.rollout.reading.is_none() =>
            {
                self.changes = Changes::default();
            }
            Action::LeaveAlone | Action::ConfirmAbsent => self.changes.broken = None,
            _ => {}
        }
    }

    /// Whether this edit has been deployed so often that one more upgrade would not settle it either.
    pub(crate) fn is_looping(&self, desired: &Desired) -> bool {
        self.changes.deployed.0 == desired.edit_id && self.changes.deployed.1 >= MAX_UPGRADES_IN_A_ROW
    }

    /// How Helm has failed at what is desired now.
    pub(crate) fn broken(&self, desired: &Desired, verb: Verb) -> Option<&Failures> {
        self.changes.broken.as_ref().filter(|failures| Attempt::new(desired, None).repeats(failures, verb))
    }

    pub(crate) fn has_rollback_failed(&self, desired: &Desired) -> bool {
        let last = self.changes.failures.last(&Attempt::new(desired, None));
        last.is_some_and(|last| last.reason == Reason::ErrorRollbackService)
    }

    /// Whether the `after` hooks of the change with this key have last said wait or refuse.
    pub(crate) fn after_hooks_answer(&self, key: &str) -> Option<Reason> {
        self.changes.after_hooks.as_ref().filter(|(known, _)| known == key).map(|(_, reason)| *reason)
    }

    pub(crate) fn has_finished_uninstall(&self, key: &str) -> bool {
        self.changes.finished_uninstall.as_deref() == Some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{Case, start};

    #[test]
    fn a_failure_holds_back_only_the_same_attempt_and_is_shown_while_that_is_retried() {
        let failure = Blocker::new(Reason::ErrorInstallService, "no");
        let (now, case) = (start(), Case::new("").tried(Outcome::Failed(failure.clone())));
        let progress = Blocker::new(Reason::Installing, "");
        for (what, attempt, is_same) in [
            ("the same", Attempt::new(&case.desired(), None), true),
            ("a new index", Attempt::new(&case.desired(), Some("new".into())), false),
            ("an edit", Attempt::new(&Case::new("").other_values().desired(), None), false),
        ] {
            assert_eq!(case.attempts.hold(&attempt, now).is_some(), is_same, "{what}");
            assert_eq!(
                &case.attempts.meanwhile(&attempt, progress.clone()),
                if is_same { &failure } else { &progress },
                "{what}"
            );
        }
        let settled = case.history("deployed").passed();
        assert_eq!(settled.attempts.hold(&Attempt::new(&settled.desired(), None), now), None);
    }

    #[test]
    fn only_a_new_value_of_the_annotation_asks_for_a_retry() {
        let service = |token: Option<&str>| {
            token
                .into_iter()
                .fold(Case::new(""), |it, token| it.annotate(shturval_api::names::RETRY, token))
                .snapshot
                .service
        };
        for (known, now, is_asked) in [
            (None, Some("1"), true),
            (Some("1"), Some("2"), true),
            (Some("1"), Some("1"), false),
            (Some("1"), None, false),
        ] {
            assert_eq!(Attempts::new(&service(known)).is_retry_asked(&service(now)), is_asked, "{known:?} -> {now:?}");
        }
    }
}
