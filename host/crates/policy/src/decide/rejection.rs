//! Rejected inputs: how they come to be, for how long they stay so, and the way back to the revision before them.

use std::time::Duration;

use kube::ResourceExt;
use shturval_api::{Blocker, ExtraArgs, Reason, RolloutPhase, RolloutStatus, names};
use shturval_util::text;

use super::facts::Facts;
use super::install::{UNINSTALL_GRACE, corrects_drift, is_forced, is_wanted, resume, wait_for_helm};
use crate::action::{Action, Change, Comparison, Keep, Recovery, Rollback, Rollout};
use crate::desired::Desired;
use crate::history::Writer;
use crate::marks::{self, Cause, Rejection};
use crate::release::{Labels, State};
use crate::snapshot::Snapshot;

/// Leaves room in a condition for the rest of its message.
const MAX_VERDICT: usize = 1500;

/// The rejection that is in force.
pub(super) struct Rejected {
    /// The revision to go back to.
    target: u32,
    rejection: Rejection,
    /// Which revision is rejected and why, for a person.
    verdict: String,
}

/// The stored rejection, unless the inputs have changed or somebody has asked for another try.
pub(super) fn in_force(Facts { snapshot, memory, .. }: &Facts, desired: &Desired) -> Option<Rejected> {
    let (target, rejection) = snapshot.history.rejection()?;
    // There is no telling what the inputs are without a Secret, or without both a merge plugin and its last result.
    let lacks_merge = desired.merge.skipped.is_some() && memory.lacks_values();
    let is_in_doubt = lacks_merge || desired.merge.layers.failure().is_some();
    let has_changed = rejection.inputs != desired.merge.rejected_inputs(rejection.cause) && !is_in_doubt;
    let is_retried = marks::is_new(&snapshot.service, names::RETRY, &rejection.retry) || is_forced(snapshot);
    if has_changed || is_retried || is_being_overcome(snapshot, desired) {
        return None;
    }
    let headline = headline(rejection, target);
    let verdict = memory.verdict(&headline).map_or(headline, String::from);
    Some(Rejected { target, rejection: rejection.clone(), verdict })
}

/// Whether a later upgrade is under way, or is to be tried again. It ends the rejection once it touches the release.
fn is_being_overcome(snapshot @ Snapshot { history, .. }: &Snapshot, desired: &Desired) -> bool {
    let Some(newest) = history.rejection_ended_by_newest().and(history.newest.as_ref()) else { return false };
    let has_failed = history.records.last().is_some_and(|record| record.progress.is_some());
    let is_still_wanted = || desired.values.as_ref().ok().is_none_or(|it| is_wanted(newest, snapshot, it, desired));
    history.own_pending().is_some() || (has_failed && is_still_wanted())
}

/// Whether the inputs were rejected, but the revision with the record of that has been deleted.
pub(super) fn is_only_remembered(Facts { snapshot, memory, .. }: &Facts, desired: &Desired) -> bool {
    snapshot.history.rejection().is_none() && memory.has_rejected(&snapshot.service, &desired.merge)
}

/// For such inputs. There is no revision to go back to.
pub(super) fn hold(snapshot: &Snapshot, rollout: &mut Rollout) -> Action {
    rollout.status = None;
    let mut message = "this chart and these values were rejected, and the revision to go back to is gone; take the \
                       change back, because a retry would deploy it with no rollback"
        .to_owned();
    if snapshot.current().is_none() {
        message +=
            "; there is no release meanwhile, so any objects that are left are not judged, repaired or uninstalled";
    }
    Action::Blocked(Blocker::new(Reason::RolloutRejected, message))
}

fn headline(Rejection { revision, cause, .. }: &Rejection, target: u32) -> String {
    let subject = if *revision == target { "any change from it".into() } else { format!("revision {revision}") };
    format!("{subject} is rejected: {}", cause.describe())
}

/// The revision that the annotation `rollback-to` asks for, if it has yet to act. Fails if it cannot.
pub(super) fn requested(Snapshot { service, history, .. }: &Snapshot) -> Result<Option<u32>, String> {
    if !marks::is_new(service, names::ROLLBACK_TO, &history.requests().rollback) {
        return Ok(None);
    }
    let Some(target) = service.rollback_target()? else { return Ok(None) };
    let refusal = history.refusal_to_go_back(service, target);
    refusal.map_or(Ok(Some(target)), |refusal| Err(format!("annotation {}: {refusal}", names::ROLLBACK_TO)))
}

/// Rejects the present inputs, in favour of the revision `target`.
pub(super) fn reject(
    snapshot: &Snapshot,
    desired: &Desired,
    target: u32,
    (cause, details): (Cause, &str),
    rollout: &mut Rollout,
) -> Rejected {
    let Snapshot { service, history, .. } = snapshot;
    // `atomic` has made a rollback after the revision that failed.
    let is_to_blame = |state: State| cause != Cause::Atomic || state == State::Failed;
    let rejection = Rejection {
        revision: history.records.iter().rfind(|it| is_to_blame(it.state)).map_or(target, |it| it.revision),
        cause,
        inputs: desired.merge.rejected_inputs(cause),
        retry: marks::retry_hash(service),
    };
    for record in history.own_records().iter().filter(|record| record.revision != target) {
        let is_disowned = record.marks.is_verified() && record.revision > target;
        let outdated = [(names::ROLLOUT_LABEL, is_disowned), (names::REJECTED_LABEL, record.marks.rejection.is_some())];
        let labels: Labels = outdated.into_iter().filter(|(_, is)| *is).map(|(key, _)| (key.into(), None)).collect();
        rollout.marks.extend((!labels.is_empty()).then_some((record.revision, labels)));
    }
    // The rollback inherits these. The uid tells a patch that is lost from one that is deleted, and so has to stay.
    let uid = history.current().and_then(|it| it.labels.get(names::SERVICE_UID_LABEL)).cloned().or(service.uid());
    let inherited = [history.requests().with_those_of(service).label(), (names::SERVICE_UID_LABEL.into(), uid)];
    rollout.marks.push((target, inherited.into_iter().chain([rejection.label(target)]).collect()));

    rollout.is_blaming = !matches!(cause, Cause::Request | Cause::Atomic | Cause::Helm);
    let separator = if details.is_empty() { "" } else { ": " };
    let verdict = text::one_line(&format!("{}{separator}{details}", headline(&rejection, target)), MAX_VERDICT);
    Rejected { target, rejection, verdict }
}

/// The next action towards the target of a rejection.
pub(super) fn next_action(facts: &Facts, rejected: Rejected, extra: ExtraArgs, rollout: &mut Rollout) -> Action {
    let (Facts { snapshot, timing, .. }, Rejected { target, rejection, verdict }) = (facts, rejected);
    let status =
        RolloutStatus { phase: RolloutPhase::Rejected, revision: rejection.revision, message: verdict.clone() };
    rollout.status = Some(status);
    let roll_back = |verdict| {
        Action::Change(Change::RollBack(Rollback {
            target,
            rejected: rejection.revision,
            verdict,
            extra: extra.clone().without_waiting(),
        }))
    };
    let Some(newest) = &snapshot.history.newest else { return roll_back(verdict) };
    let is_later = newest.revision > rejection.revision;
    let is_restored = newest.revision == target || (is_later && newest.rolled_back_to == Some(target));

    let patience = match newest.state {
        State::Deployed if is_restored || (is_later && !corrects_drift(snapshot)) => {
            let reason =
                if rejection.cause == Cause::Atomic { Reason::RetriesExhausted } else { Reason::RolloutRejected };
            let place = if is_restored { format!("is back at revision {target}") } else { "stays as it is".into() };
            let message = format!("the release {place} until a new chart, new values or a retry, because {verdict}");
            let (release, hold) = (newest.clone(), Some(Blocker::new(reason, message)));
            return Action::Keep(Keep { release, comparison: Comparison::Rejected, warnings: Vec::new(), hold });
        }
        State::Uninstalling => UNINSTALL_GRACE,
        State::PendingRollback if is_restored && snapshot.history.writer.is_some() => {
            return resume(facts, newest, extra, true);
        }
        _ if snapshot.history.writer == Some(Writer::Gone) => Duration::ZERO,
        state if state.is_pending() => timing.pending_timeout,
        _ => Duration::ZERO,
    };
    match timing.patience_left(newest, patience.min(timing.pending_timeout)) {
        Some(left) => wait_for_helm(newest, left),
        None if newest.state.is_pending() => Action::Change(Change::Recover(Recovery::MarkFailed(newest.revision))),
        None => roll_back(verdict),
    }
}
