//! The one decision of a pass. This file picks the goal, and `install` and `uninstall` the next action towards theirs.
//! `rollout` and `rejection` stand between it and `install`, `withdrawal` or `after_hooks` may go first, and
//! `suspension` has the last word.

mod after_hooks;
mod facts;
mod install;
mod rejection;
mod rollout;
mod suspension;
mod uninstall;
mod version;
mod withdrawal;

use std::time::Duration;

use shturval_api::{Blocker, DeletionPolicy, Mode, Reason};
use shturval_util::units::sooner;

use crate::action::{Action, Change, Comparison, Decision, Goal, Keep, Monitoring, RECHECK, Rollout};
use crate::desired::{Desired, Merge};
use crate::history::{History, Writer};
use crate::memory::Memory;
use crate::provenance::{self, Missing};
use crate::snapshot::Snapshot;
use crate::verification::TICK;

pub use self::facts::{Facts, Timing};
pub use self::uninstall::uninstall_event;
pub use self::version::kept_revision;

/// How often the Lease of another operator is read while its change is waited for.
const WRITER_POLL: Duration = Duration::from_secs(2);

/// What to do about a service. `desired` is an error if its patches could not be merged.
pub fn decide(facts: &Facts, desired: Result<&Desired, &Blocker>) -> Decision {
    let Course { goal, monitoring, action } = course(facts, desired.ok().map(|it| (&it.merge, &it.missing)));
    let is_left_alone = action == Some(Action::LeaveAlone) && facts.snapshot.unreadable.is_none();
    let mut rollout = if is_left_alone { rollout::forget(&facts.snapshot.history) } else { Rollout::default() };
    let action = action.unwrap_or_else(|| match desired {
        Err(failure) => Action::Blocked(failure.clone()),
        Ok(desired) if goal == Goal::Uninstalled => uninstall::next_action(facts, desired),
        Ok(desired) => withdrawal::next_action(facts, desired)
            .unwrap_or_else(|| rollout::next_action(facts, desired, &mut rollout).unwrap_or_else(Action::Blocked)),
    });
    let action = yield_to_writer(&facts.snapshot.history, action);
    // With no change to come, there is nothing for repairs to wait for.
    let monitoring = if matches!(action, Action::Keep(_)) { Monitoring::Follow } else { monitoring };
    suspension::restrain(&facts.snapshot.service, Decision { goal, action, monitoring, rollout })
}

/// Another process of the operator is left to finish its change, or to judge a failed rollout, however long that takes.
fn yield_to_writer(history: &History, action: Action) -> Action {
    match (&action, history.records.last()) {
        (Action::Change(_), Some(newest)) if history.writer == Some(Writer::Alive) => {
            let message =
                format!("revision {} is {}; another operator is at work on it", newest.revision, newest.state);
            Action::Blocked(Blocker::new(Reason::ReleasePending, message).retry_in(WRITER_POLL))
        }
        _ => action,
    }
}

/// The part of the decision that is about drift and health, which must not wait for the hooks that the rest needs.
/// `merged` is none if the patches could not be merged.
pub fn monitoring(facts: &Facts, merged: Option<(&Merge, &Missing)>) -> Monitoring {
    suspension::monitoring(&facts.snapshot.service, course(facts, merged).monitoring)
}

/// What can be decided without asking a hook.
struct Course {
    goal: Goal,
    monitoring: Monitoring,
    /// None if it is the next step towards the goal.
    action: Option<Action>,
}

fn course(facts: &Facts, merged: Option<(&Merge, &Missing)>) -> Course {
    let Facts { snapshot, memory, timing, .. } = facts;
    let undecided = |action, monitoring| Course { goal: Goal::Unknown, action, monitoring };
    if let Some(refusal) = &snapshot.barred {
        let action = match snapshot.service.is_deleted() {
            true => Action::RemoveFinalizer(Some("it is not this service's")),
            false => Action::Blocked(refusal.clone()),
        };
        return Course { goal: Goal::Installed, monitoring: Monitoring::Stop, action: Some(action) };
    }
    if let Some(action) = deletion_without_merge(snapshot, memory) {
        return undecided(Some(action), Monitoring::Pause);
    }
    let if_repairs_go_on = |monitoring| if was_followed(snapshot, memory) { monitoring } else { Monitoring::Pause };
    if let Some(left) = timing.plugins_loading {
        return undecided(Some(Action::Postpone(left)), if_repairs_go_on(Monitoring::RepairOnly));
    }
    let Some((merge, missing)) = merged else { return undecided(None, if_repairs_go_on(Monitoring::Follow)) };
    // The patch that made it manual may only be being replaced, or be the first to go of a folder that has the service.
    if let Some(left) = timing.input_gone.filter(|_| memory.leaves_manual(merge)) {
        return undecided(Some(Action::Postpone(left)), Monitoring::Pause);
    }

    // Without the patch that made it manual, not even drift may be repaired.
    let manual_hold = missing.blocker().filter(|_| snapshot.current().is_some_and(|it| provenance::was_manual(it)));
    let (goal, monitoring, action) = match (merge.merged.mode, snapshot.service.is_deleted()) {
        (Mode::Manual, true) => {
            (Goal::Manual, Monitoring::Stop, Some(Action::RemoveFinalizer(Some("a patch sets the mode to manual"))))
        }
        (Mode::Manual, false) => (Goal::Manual, Monitoring::Stop, Some(Action::LeaveAlone)),
        (Mode::Auto, false) => match (snapshot.read_failure(Reason::ErrCheckSscStatus), manual_hold) {
            (Some(failure), _) => (Goal::Installed, Monitoring::Pause, Some(Action::Blocked(failure))),
            (None, Some(hold)) => (Goal::Installed, Monitoring::Stop, Some(Action::Blocked(hold.clone()))),
            // What was done by hand may be just what the upgrade does, and a repair would undo it in between.
            (None, None) if memory.was_left_alone() => (Goal::Installed, Monitoring::JudgeOnly, None),
            (None, None) => (Goal::Installed, Monitoring::Follow, None),
        },
        _ if is_staying(snapshot, memory) && manual_hold.is_none() => (Goal::Uninstalled, Monitoring::Follow, None),
        _ => (Goal::Uninstalled, Monitoring::Stop, None),
    };
    Course { goal, monitoring, action }
}

/// When to decide again even if nothing changes, because a fault that was worked around cannot announce its end.
pub fn recheck(Facts { snapshot, timing, .. }: &Facts, merge: Option<&Merge>, decision: &Decision) -> Option<Duration> {
    let is_unverified = matches!(decision.action, Action::Keep(Keep { comparison: Comparison::Unverified(_), .. }));
    let is_merge_partial = merge.is_some_and(|merge| merge.skipped.is_some());
    let fault = (snapshot.unreadable.is_some() || is_merge_partial || is_unverified).then_some(RECHECK);
    // A rollout's clock goes on while `after` hooks are waited for.
    let tick = (decision.rollout.reading.is_some() && matches!(decision.action, Action::Change(Change::FollowUp(_))))
        .then_some(TICK);
    // A rejection is not ended while the inputs may be incomplete.
    sooner(sooner(fault, tick), timing.caution.filter(|_| snapshot.history.rejection().is_some()))
}

/// For a deleted service that can go whatever its patches and plugins say now.
fn deletion_without_merge(snapshot: &Snapshot, memory: &Memory) -> Option<Action> {
    let service = &snapshot.service;
    if !service.is_deleted() {
        return None;
    }
    let keep = if service.deletion_policy() == Ok(DeletionPolicy::Orphan) {
        "the deletion policy is Orphan"
    } else if service.mode() == Mode::Manual || memory.mode() == Some(Mode::Manual) {
        "the mode is manual"
    } else if snapshot.has_successor && snapshot.current().is_some() {
        "another service names it, and takes it over"
    } else if snapshot.is_crd_deleted {
        "the service was only deleted along with its CRD"
    } else {
        let is_gone = snapshot.unreadable.is_none() && !snapshot.history.is_present();
        return (is_gone && memory.owed_after_hooks().is_none()).then_some(Action::RemoveFinalizer(None));
    };
    Some(Action::RemoveFinalizer(Some(keep)))
}

/// Whether drift is repaired while the mode cannot be worked out.
fn was_followed(snapshot @ Snapshot { service, unreadable, .. }: &Snapshot, memory: &Memory) -> bool {
    let was_followed = match memory.mode() {
        Some(Mode::Auto) if !service.is_deleted() => !memory.was_left_alone(),
        Some(Mode::Auto | Mode::Absent) => is_staying(snapshot, memory),
        Some(Mode::Manual) | None => false,
    };
    was_followed && unreadable.is_none() && service.mode() != Mode::Manual
}

/// Whether the release is looked after although it is asked to go, because its uninstall is refused or suspended. One
/// that was last manual may have edits by hand, which nobody has asked to undo.
fn is_staying(snapshot: &Snapshot, memory: &Memory) -> bool {
    let is_held = snapshot.service.is_protected() || snapshot.service.suspension().is_some();
    is_held && snapshot.current().is_some() && !memory.was_left_alone()
}

#[cfg(test)]
mod rollout_tests;
#[cfg(test)]
mod story;
#[cfg(test)]
mod tests;
